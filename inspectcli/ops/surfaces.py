"""Matching the marks on a bolt's top, or on the part around it, under a turn."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from inspectcli.ops.texture import blur


def distances(side: int) -> np.ndarray:
    """Each pixel's distance from the middle of a square."""
    axis = np.arange(side, dtype=np.float32) - (side - 1) / 2
    return np.hypot(axis, axis[:, None])


def marks(patch: np.ndarray, middle: complex = 0j) -> np.ndarray:
    """How the grey changes around `middle`, at even contrast.

    Chamfers, studs and washers are circles that look the same at any turn, and their shading follows the lamp and not
    the bolt. They change across the radius only, and so drop out.
    """
    detail = blur(patch, 0.7) - blur(patch, 2)
    across, down = cv2.Sobel(detail, cv2.CV_32F, 1, 0), cv2.Sobel(detail, cv2.CV_32F, 0, 1)
    axis = np.arange(len(patch), dtype=np.float32) - (len(patch) - 1) / 2
    x, y = axis - middle.real, axis[:, None] - middle.imag
    around = (across * y - down * x) / (np.sqrt(x * x + y * y) + 1)
    steepness = cv2.magnitude(across, down)
    return around / (np.maximum(cv2.blur(steepness, (5, 5)), steepness) + 2)


def turned(patch: np.ndarray, degrees: float, side: int, middle: complex = 0j, scale: float = 1) -> np.ndarray:
    """A `side` square around `middle`, an offset from the patch's own, with the picture turned anticlockwise."""
    centre = middle + (len(patch) - 1) / 2 * (1 + 1j)
    matrix = cv2.getRotationMatrix2D((centre.real, centre.imag), degrees, scale)
    matrix[0, 2] += (side - 1) / 2 - centre.real
    matrix[1, 2] += (side - 1) / 2 - centre.imag
    return cv2.warpAffine(patch, matrix, (side, side))


class Search:
    """Correlates turned copies of other patches with this one, in each of some zones, at every small shift."""

    def __init__(self, patch: np.ndarray, middle: complex, zones: np.ndarray, reach: int) -> None:
        # Every second pixel says nearly as much as all of them, as the patches are smooth.
        self.side, self.reach, width = (zones.shape[1] + 1) // 2, reach, zones.shape[1]
        self.zones = zones[:, ::2, ::2].reshape(len(zones), -1).astype(np.float32)
        windows = sliding_window_view(turned(patch, 0, width + 2 * reach, middle), (width, width))
        self.shifted = windows[..., ::2, ::2].reshape(-1, self.side**2)
        self.norms = np.sqrt(self.zones @ (self.shifted * self.shifted).T + 1e-6)

    def __call__(self, other: np.ndarray, middle: complex, angles: Sequence[float] | np.ndarray) -> np.ndarray:
        """(angles, zones, shifts) correlations."""
        copies = (
            np.array([turned(other, angle, self.side, middle, 0.5).ravel() for angle in angles])[:, None] * self.zones
        )
        copies = copies.reshape(-1, self.side**2)
        products = (copies @ self.shifted.T) / np.sqrt(np.einsum("ij,ij->i", copies, copies) + 1e-6)[:, None]
        return products.reshape(len(angles), len(self.zones), -1) / self.norms

    def shift(self, index: int) -> complex:
        y, x = divmod(index, 2 * self.reach + 1)
        return complex(x - self.reach, y - self.reach)


def polished(
    before: np.ndarray,
    after: np.ndarray,
    zone: np.ndarray,
    degrees: float,
    start: complex,
    end: complex,
    *,
    affine: bool = False,
) -> tuple[np.ndarray, float] | None:
    """Refine a match in which `before`, turned about its offset `start`, lies on `after` at `end`.

    Gives the 2 x 2 map from offsets in `after` to those in `before`, and the correlation within `zone`.
    """
    side = len(zone)
    ours, theirs = turned(after, 0, side, end), turned(before, degrees, side, start)
    motion = cv2.MOTION_AFFINE if affine else cv2.MOTION_EUCLIDEAN
    try:
        score, matrix = cv2.findTransformECC(
            ours,
            theirs,
            np.eye(2, 3, dtype=np.float32),
            motion,
            (3, 20 if affine else 6, 2e-3),
            zone.astype(np.uint8),
            1,
        )
    except cv2.error:  # Its way of saying that the two do not match.
        return None
    if np.abs(matrix[:, :2] - np.eye(2)).max() > 0.25:
        return None
    return cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2] @ matrix[:, :2], score


def turn_of(matrix: np.ndarray) -> float:
    """The anticlockwise turn from before to after, given the 2 x 2 map from after to before."""
    return float(np.degrees(np.arctan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1])))
