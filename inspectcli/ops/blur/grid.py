"""Deconvolution by Fourier transforms, for a stack of pictures whose edges do not really wrap round."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import fft

from inspectcli.ops.blur import kernels


class Grid:
    """Solves for the sharp (N, H, W) pictures that explain blurred ones and have given gradients.

    The pictures get a margin on the right and below that stands for all that lies outside them. Nothing is known
    there, so `predict` fills it with whatever the last solution implies, and it then pulls no further.
    """

    def __init__(self, blurred: np.ndarray, kernel: np.ndarray) -> None:
        self.blurred = blurred
        height, width = blurred.shape[1:]
        self.shape = tuple(fft.next_fast_len(side + len(kernel) + 4, real=True) for side in (height, width))
        self.inside = np.s_[:, :height, :width]
        self.observed = _bridged(_bridged(blurred, self.shape[0], 1), self.shape[1], 2)
        down, across = np.sin(np.pi * fft.fftfreq(self.shape[0])), np.sin(np.pi * fft.rfftfreq(self.shape[1]))
        self.roughness = (4 * down[:, None] ** 2 + 4 * across**2).astype(np.float32)
        self.use(kernel)

    def use(self, kernel: np.ndarray) -> None:
        # A kernel has few rows, so a product with their phases is quicker than a transform of all columns.
        steps = np.arange(len(kernel)) - len(kernel) // 2
        turns = np.outer(fft.fftfreq(self.shape[0]), -2 * np.pi * steps).astype(np.float32)
        rows = kernels.wrapped(kernel, (len(kernel), self.shape[1]))[steps]
        self.transfer = (np.cos(turns) + 1j * np.sin(turns)) @ fft.rfft(rows)
        self.power = self.transfer.real**2 + self.transfer.imag**2
        self._matched: np.ndarray | None = None

    def taper(self, kernel: np.ndarray) -> None:
        """Blur the margins too. That does most of what `predict` would, without a solution."""
        reach = len(kernel) // 2
        for axis in (0, 1):
            start, end = self.blurred.shape[axis + 1], self.shape[axis]
            for plane in self.observed:
                strip = kernels.blurred(plane.take(np.arange(start - reach, end + reach), axis, mode="wrap"), kernel)
                plane.swapaxes(0, axis)[start:] = strip.swapaxes(0, axis)[reach : reach + end - start]

    def solve(self, weight: float, slopes: tuple[np.ndarray, np.ndarray] | None, curvature: float = 0) -> np.ndarray:
        """Minimise the misfit, plus `weight` x the gradients' distance from `slopes`, plus `curvature` x theirs."""
        if self._matched is None:
            self._matched = fft.rfft2(self.observed) * self.transfer.conj()
        total = self._matched
        if slopes:
            across, down = slopes
            pull = np.roll(across, 1, 2) + np.roll(down, 1, 1)
            pull -= across
            pull -= down
            pull *= weight
            total = fft.rfft2(pull) + total
        self._solution = total * (1 / (self.power + (weight + curvature * self.roughness) * self.roughness))
        return fft.irfft2(self._solution, self.shape)

    def predict(self, clipped: np.ndarray | None = None) -> np.ndarray:
        """Blur the last solution and return its misfit. What is `clipped` may be brighter than it looks."""
        self.observed, self._matched = fft.irfft2(self._solution * self.transfer, self.shape), None
        known = self.observed[self.inside]
        misfit = self.blurred - known
        if clipped is not None:
            misfit[clipped & (misfit < 0)] = 0
        known += misfit
        return misfit


def spans(length: int, tile: int, margin: int) -> Iterator[tuple[slice, slice]]:
    """Along one axis: each tile, and the part of it that is kept."""
    cuts = np.linspace(0, length, math.ceil(length / max(tile, 4 * margin)) + 1).astype(int).tolist()
    for start, end in pairwise(cuts):
        first = max(0, start - margin)
        yield slice(first, end + margin), slice(start - first, end - first)


def gradients(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The differences across and down, wrapping round."""
    return np.roll(pictures, -1, 2) - pictures, np.roll(pictures, -1, 1) - pictures


def _bridged(pictures: np.ndarray, length: int, axis: int) -> np.ndarray:
    """Lengthen an axis with a ramp from its last values back to its first."""
    first, last = pictures.take([0], axis), pictures.take([-1], axis)
    ramp = np.linspace(0, 1, length - pictures.shape[axis] + 2, dtype=np.float32)[1:-1]
    return np.concatenate([pictures, last + (first - last) * (ramp[:, None] if axis == 1 else ramp)], axis)
