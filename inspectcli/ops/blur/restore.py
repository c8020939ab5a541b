"""Undoing a known blur without ringing.

Gradients are shrunk by the energy round them, which flattens ripples and noise and leaves wires and edges alone.
Where the result, blurred again, does not give back the picture, the kernel does not hold: at a glint, a burnt-in time
stamp or a still background. There the picture stays as it was.
"""

from itertools import product

import cv2
import numpy as np

from inspectcli.core.pixels import Levels, without_alpha
from inspectcli.core.pool import ordered_map
from inspectcli.ops.blur.grid import Grid, gradients, spans
from inspectcli.ops.blur.patches import CLIPPED, best_patches

WEIGHTS = (0.005, 0.011, 0.023, 0.048, 0.1)
"""How hard each round pulls towards the shrunk gradients, for noise of one grey level."""
COLOUR_WEIGHTS = (0.03, 0.1)
SHRINKAGE, CURVATURE = 1.5, 0.002
FITS, MISFITS = 2.7, 4.2
"""Between these local misfits, in sigmas of the noise, the result fades into the input."""
GLINTS = 0.01
"""The share of clipped pixels, in the detailed parts, that makes a picture full of glints."""
UNDERSHOOT = 12
"""How far below black a sound result dips beside an edge."""
LOOSE = 3.0, 4.5
"""Between these ratios of what is unexplained to the noise, new pits and ripples go from free to barred."""
QUIETEST = 0.6
TILE = 768
TO_OPPONENTS = np.array([[0.299, 0.587, 0.114], [0.5, 0, -0.5], [-0.25, 0.5, -0.25]], np.float32)
FROM_OPPONENTS = np.linalg.inv(TO_OPPONENTS)


def misfit_under(grey: np.ndarray, kernel: np.ndarray) -> float:
    """What a kernel cannot explain in the parts of a picture that suit it, as a sigma: noise, and its own error."""
    patches = best_patches(grey, max(96, 3 * len(kernel)), 6, unclipped=True)
    return float(np.quantile(_deconvolved(patches, kernel, 1, WEIGHTS[::2])[1].std(axis=(1, 2)), 0.25))


def noise_under(grey: np.ndarray, kernel: np.ndarray, noise: float) -> tuple[float, float]:
    """The sigma to deconvolve with, given that of the noise alone, and how loosely the kernel fits, from 0 to 1.

    Glints were far brighter than they are stored, which no kernel knows, so a picture full of them is handled gently.
    """
    glints = min(1, float(np.median((best_patches(grey, 128, 8) >= CLIPPED).mean(axis=(1, 2)))) / GLINTS)
    sigma = max(QUIETEST, 0.9 * noise, 1.2 * misfit_under(grey, kernel)) * (1 + 1.2 * glints)
    return sigma, float(np.interp(sigma / max(QUIETEST, noise), LOOSE, (0, 1)))


def restore(
    pixels: np.ndarray, scale: Levels, kernel: np.ndarray, noise: float, loose: float = 0, threads: int = 1
) -> tuple[np.ndarray, float]:
    """The deblurred picture at its own depth, and the share of its detail that was restored and not left as it was."""
    result = pixels.copy()
    source, target = without_alpha(pixels), without_alpha(result)
    black, unit = scale[0], (scale[1] - scale[0]) / 255

    def work(place: tuple[tuple[slice, slice], ...]) -> tuple[float, float]:
        outer, inner = zip(*place, strict=True)
        shades = (source[outer].astype(np.float32) - black) / unit
        if measured := pixels.dtype.kind == "f":
            shades = np.nan_to_num(shades, posinf=255, neginf=0)
        sharp, trust, detail = (each[inner] for each in _tile(shades, kernel, noise, loose))
        sharp = sharp.clip(0, 255) * unit + black
        kept = source[outer][inner]
        target[outer][inner] = np.where(np.isfinite(kept), sharp, kept) if measured else sharp.round()
        return float((trust * detail).sum()), float(detail.sum())

    places = product(*(spans(length, TILE, 2 * len(kernel) + 8) for length in pixels.shape[:2]))
    restored, whole = np.sum(list(ordered_map(work, places, threads, ahead=threads)), axis=0)
    return result, float(restored / whole) if whole else 1.0


def without_pits(sharp: np.ndarray, blurred: np.ndarray, kernel: np.ndarray, loose: float) -> np.ndarray:
    """A `loose` kernel digs black holes beside every glint, and they look like pits in the steel."""
    if not loose:
        return sharp
    trail = (kernel > 0.1 * kernel.max()).astype(np.uint8)
    darkest, brightest = cv2.erode(blurred, trail), cv2.dilate(blurred, trail)
    held = cv2.min(cv2.max(sharp, darkest), cv2.addWeighted(brightest, 2, darkest, -1, 0))
    return cv2.addWeighted(held, loose, sharp, 1 - loose, 0)


def _tile(
    shades: np.ndarray, kernel: np.ndarray, noise: float, loose: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The result, how far it is trusted at each pixel, and how much detail there is."""
    colour = shades.ndim == 3
    planes = np.array(cv2.split(cv2.transform(shades, TO_OPPONENTS))) if colour else shades[None]
    sharp, misfit = _deconvolved(planes[:1], kernel, noise, WEIGHTS)
    # Nothing is darker than black.
    trust = _trust(misfit[0] ** 2 + 4 * np.minimum(sharp[0] + UNDERSHOOT, 0) ** 2, kernel, noise)
    sharp[0] = without_pits(sharp[0], planes[0], kernel, loose)
    change = (sharp[0] - planes[0]) * trust
    if colour:  # The eye and JPEG both keep little fine colour, so it gets fewer rounds.
        hues = (_deconvolved(planes[1:], kernel, noise, COLOUR_WEIGHTS)[0] - planes[1:]) * trust
        change = cv2.transform(cv2.merge([change, *hues]), FROM_OPPONENTS)
    detail = np.maximum(abs(planes[0] - cv2.blur(planes[0], (9, 9))) - 2 * noise, 0)
    return shades + change, trust, detail


def _deconvolved(
    planes: np.ndarray, kernel: np.ndarray, noise: float, weights: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Sharp (N, H, W) planes and their misfit, by half-quadratic splitting."""
    grid, clipped = Grid(planes, kernel), planes >= CLIPPED
    sharp = None
    for weight in weights:
        slopes = None if sharp is None else _shrunk(*gradients(sharp), SHRINKAGE / weight)
        sharp = grid.solve(weight * noise**2, slopes, CURVATURE * noise**2)
        misfit = grid.predict(clipped if clipped.any() else None)
    assert sharp is not None
    return sharp[grid.inside], misfit


def _shrunk(across: np.ndarray, down: np.ndarray, half: float) -> tuple[np.ndarray, np.ndarray]:
    energy = across * across + down * down
    energy = cv2.GaussianBlur(energy.reshape(-1, energy.shape[2]), (5, 5), 0.8).reshape(energy.shape)
    energy /= energy + half
    across *= energy
    down *= energy
    return across, down


def _trust(errors: np.ndarray, kernel: np.ndarray, noise: float) -> np.ndarray:
    window = max(9, len(kernel) // 2 | 1)
    local = np.sqrt(abs(cv2.blur(errors, (window, window))))
    trust = ((MISFITS - local / noise) / (MISFITS - FITS)).clip(0, 1)
    return cv2.blur(cv2.erode(trust, np.ones((len(kernel),) * 2, np.uint8)), (window, window))
