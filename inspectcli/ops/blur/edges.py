"""How wide a picture's edges are: a measure of blur that takes a millisecond or two.

Smoothing lowers the slope of a sharp edge a lot and that of a blurred one hardly at all, so the ratio of the steepest
slopes under two smoothings gives the edge's sigma, whatever its contrast.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from inspectcli.ops.blur.patches import CLIPPED

FINE, COARSE = 0.7, 2.5
OWN = 0.45
"""The variance that taking a slope adds."""
BORDER = 8
ANGLES = np.arange(12) * np.pi / 12
DIRECTIONS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]).astype(np.float32)
FAINTEST = 0.25
"""The slope, in grey levels a pixel, under which there is no edge."""
NOISE_RANGE = 10


@dataclass(frozen=True, slots=True)
class Edges:
    """Sigmas in pixels, beyond that of a perfect step."""

    widest: float
    """In the most blurred direction, on the median patch."""
    narrowest: float
    """In the least blurred direction, on the median patch."""
    finest: float
    """In any direction, on any patch."""
    cleanest: float
    """The same among strong edges alone, which noise cannot imitate."""
    abruptness: float
    """The share of a patch's range that one pixel can climb, in the most blurred direction, on the median patch. It
    is no sigma, and fine texture cannot imitate it: under a smear it stays below about one over the length."""

    @property
    def extent(self) -> float:
        """The length of the smear that would widen edges as much."""
        return math.sqrt(12 * self.widest**2 + 1)


def measure(patches: np.ndarray) -> Edges | None:
    """The edges of (N, H, W) patches on a scale of 0 to 255, or None if there are none."""
    fine = cv2.GaussianBlur(patches.reshape(-1, patches.shape[2]), (5, 5), FINE)
    coarse = cv2.GaussianBlur(fine, (15, 15), math.sqrt(COARSE**2 - FINE**2))
    steep, gentle = _steepest(fine, len(patches), 1), _steepest(coarse, len(patches), 2)
    if gentle.max() < FAINTEST:
        return None
    ratio = (steep / (gentle + 1e-6)).clip(1.01, 4) ** 2
    sigmas = np.sqrt(((COARSE**2 + OWN - ratio * (FINE**2 + OWN)) / (ratio - 1)).clip(0))
    cleanest = float(sigmas[gentle >= gentle.max() / 3].min())
    # Along a plain bar or a lone wire nothing changes, which says nothing about blur.
    sigmas[gentle < np.maximum(0.03 * gentle.max(axis=0), FAINTEST / 4)] = 0
    usual = _median(sigmas)
    darkest, brightest = np.array([cv2.minMaxLoc(each)[:2] for each in fine.reshape(patches.shape)]).T
    # A glint that is clipped keeps its hard edges under any blur.
    abruptness = float(_median(steep * (brightest < CLIPPED) / (brightest - darkest + NOISE_RANGE)).min())
    return Edges(float(usual.max()), float(usual.min()), float(sigmas.min()), cleanest, abruptness)


def _median(rows: np.ndarray) -> np.ndarray:
    """Of each row. numpy's own takes ten times as long on so few numbers."""
    rows, count = np.sort(rows), rows.shape[1]
    return (rows[:, count // 2] + rows[:, (count - 1) // 2]) / 2


def _steepest(stacked: np.ndarray, count: int, step: int) -> np.ndarray:
    """The steepest slope in each direction on each patch."""
    inner = np.s_[:, BORDER:-BORDER:step, BORDER:-BORDER:step]
    slopes = [
        cv2.Scharr(stacked, -1, *axis, scale=1 / 32).reshape(count, -1, stacked.shape[1])[inner]
        for axis in ((1, 0), (0, 1))
    ]
    steepest = np.empty((len(DIRECTIONS), count), np.float32)
    for number in range(count):  # One patch at a time stays in the cache.
        along = DIRECTIONS @ np.stack([each[number] for each in slopes]).reshape(2, -1)
        steepest[:, number] = np.abs(along, out=along).max(axis=1)
    return steepest
