"""Finding a kernel of any shape from the blurred picture alone.

From a thumbnail up, it alternates between a cartoon of the picture that has only its few strongest edges, perfectly
sharp (an L0 prior on gradients), and the kernel that best blurs those edges into the picture.
"""

import math
from statistics import median

import cv2
import numpy as np
from scipy import fft

from inspectcli.ops.blur import kernels
from inspectcli.ops.blur.grid import Grid, gradients
from inspectcli.ops.blur.patches import best_patches

STEP = math.sqrt(2)
FIRST_REACH = 3
LONGEST = 61
"""A kernel that has grown to this side is only enlarged from there on: the picture has no finer detail to offer."""
PIXELS = 50_000
"""How much of the picture each scale looks at."""
PRICES = (5.0, 2.5, 1.2, 0.6, 0.3)
"""What an edge costs in each round, for gradients whose mean square is 1."""
THRESHOLDS = (100.0, 40.0, 16.0, 6.0, 3.0, 1.5)
RIDGE = 0.005
LENS = 0.6
"""The sigma of a sharp photo's edges. It is left in the picture, where it belongs, and kept out of the kernel."""
MOST_GRAIN = 2.2
"""Grain is 1 for a scene with edges in all directions and 3 or more for parallel wires, which look like a smear along
them and its echoes beside them."""
GRAINY = 1.3, 3.0
"""Between these grains, pruning goes from its lightest to its hardest."""


def estimate(grey: np.ndarray, reach: float, noise: float) -> np.ndarray | None:
    """The kernel that blurred a picture, up to `reach` pixels from its middle, unless the scene has too much grain."""
    levels = max(0, math.ceil(math.log(reach / FIRST_REACH, STEP) - 0.25))
    pyramid = [grey]
    for level in range(1, levels + 1):
        size = [round(side / STEP**level) for side in grey.shape[::-1]]
        source, how = (pyramid[-2], cv2.INTER_AREA) if level > 1 else (grey, cv2.INTER_LINEAR)
        pyramid.append(cv2.resize(source, size, interpolation=how))
    kernel = kernels.disc(1.5)
    if median(_Scale(each, kernel).grain for each in pyramid) > MOST_GRAIN:
        return None
    for level in range(levels, -1, -1):
        kernel = kernels.centred(kernel, margin=2)
        if (excess := len(kernel) // 2 - max(FIRST_REACH, round(reach / STEP**level))) > 0:
            kernel = kernel[excess:-excess, excess:-excess]
        last = level == 0 or len(kernel) > LONGEST
        scale = _Scale(pyramid[level], kernel)
        # At the end, as many more edges are let in as stand above the noise.
        lowest = min(PRICES[-1], max(0.05, 2 * (noise / scale.contrast) ** 2))
        kernel = scale.refined(kernel, (*PRICES[1:], *np.geomspace(PRICES[-1], lowest, 4)[1:]) if last else PRICES)
        if last:
            kernel = scale.without_lens(kernel)
            break
        kernel = kernels.enlarged(kernel, STEP)
    return kernels.enlarged(kernel, STEP**level) if level else kernels.centred(kernel)


class _Scale:
    """The best patches of the picture at one size."""

    def __init__(self, grey: np.ndarray, kernel: np.ndarray) -> None:
        side = max(112, 5 * len(kernel))
        if grey.size <= 1.4 * max(PIXELS, side**2):
            patches = grey[None].astype(np.float32)
        else:
            patches = best_patches(grey, side, math.ceil(PIXELS / side**2), unclipped=True)
        self.contrast = math.sqrt(sum(np.mean(np.diff(patches, axis=axis) ** 2) for axis in (1, 2)) + 1e-6)
        self.grid, self.ridge = Grid(patches / self.contrast, kernel), RIDGE * patches.size
        power = self._smoothed(_power(fft.rfft2(np.stack(gradients(self.grid.observed))))) + 1e-6
        rings = (np.sqrt(self.grid.roughness) * 16).astype(int)
        sums, counts = np.bincount(rings.ravel(), np.log(power).ravel()), np.bincount(rings.ravel())
        usual = np.exp(sums / counts.clip(1)).astype(np.float32)[rings]
        self.grain = float(power.sum() / usual.sum())
        self.weights = 1 / (1 + power / (0.3 * usual))
        """Wires put most of a picture's energy into a few frequencies, which must not outvote the rest."""

    def _smoothed(self, power: np.ndarray) -> np.ndarray:
        down, across = (
            np.exp(-0.5 * (fft.fftfreq(side) * side / 8) ** 2, dtype=np.float32) for side in self.grid.shape
        )
        return abs(fft.rfft2(fft.irfft2(power, self.grid.shape) * down[:, None] * across).real)

    def refined(self, kernel: np.ndarray, prices: tuple[float, ...]) -> np.ndarray:
        grid = self.grid
        for price in prices:
            grid.use(kernel)
            cartoon = grid.observed
            for threshold in THRESHOLDS:
                across, down = gradients(cartoon)
                strong = across * across + down * down > threshold
                across *= strong
                down *= strong
                cartoon = grid.solve(float(price) / threshold, (across, down))
            grid.predict()
            edges, seen = fft.rfft2(np.stack([across, down])), fft.rfft2(np.stack(gradients(grid.observed)))
            self._auto, self._cross = _power(edges), (edges.conj() * seen).sum(axis=(0, 1))
            kernel = self._fitted(self._auto, self._cross, kernel, 15)
        return kernel

    def without_lens(self, kernel: np.ndarray) -> np.ndarray:
        lens = np.exp(-(LENS**2) / 2 * self.grid.roughness)
        return self._fitted(self._auto * lens**2, self._cross * lens, kernel, 40)

    def _fitted(self, auto: np.ndarray, cross: np.ndarray, kernel: np.ndarray, steps: int) -> np.ndarray:
        """Least squares with no negative weight, from the edges' correlations with themselves and with the picture."""
        side = len(kernel)
        auto, cross = (fft.irfft2(each * self.weights, self.grid.shape) for each in (auto, cross))
        shape = (fft.next_fast_len(2 * side - 1, real=True),) * 2
        normal = fft.rfft2(kernels.wrapped(_around_origin(auto, side - 1), shape)).real + self.ridge
        rate = 1 / normal.max()
        normal, target = 1 - rate * normal, rate * _around_origin(cross, side // 2)
        fitted = ahead = kernel
        for step in range(steps):  # Projected gradient descent with Nesterov's momentum.
            moved = np.maximum(fft.irfft2(normal * fft.rfft2(ahead, shape), shape)[:side, :side] + target, 0)
            fitted, ahead = moved, moved + step / (step + 3) * (moved - fitted)
        return _pruned(fitted, float(np.interp(self.grain, GRAINY, (0, 1)))) if fitted.any() else kernel


def _power(waves: np.ndarray) -> np.ndarray:
    return (waves.real**2 + waves.imag**2).sum(axis=(0, 1))


def _around_origin(values: np.ndarray, reach: int) -> np.ndarray:
    steps = np.arange(-reach, reach + 1)
    return values[np.ix_(steps % values.shape[0], steps % values.shape[1])]


def _pruned(kernel: np.ndarray, hardness: float) -> np.ndarray:
    """Without the faint weights and the specks that noise and the scene's own pattern leave."""
    cut = (0.03 + 0.02 * hardness) * kernel.max()
    parts = cv2.connectedComponents((kernel > cut).astype(np.uint8))[1]
    mass = np.bincount(parts.ravel(), kernel.ravel())
    mass[0] = 0
    kept = (kernel - hardness / 2 * cut) * (mass >= 0.04 * mass.max())[parts]
    return kept / kept.sum()
