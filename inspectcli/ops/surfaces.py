"""Matching the marks on a bolt's top, or on the part around it, under a turn."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from inspectcli.ops.texture import blur, vertex

type Angles = Sequence[float] | np.ndarray

NUDGE, TWIST = 0.8, 2.5
NUDGES, TWISTS = NUDGE * np.array([0, -1, 1, -1j, 1j, 0, 0]), TWIST * np.array([0, 0, 0, 0, 0, -1, 1])


def distances(side: int) -> np.ndarray:
    """Each pixel's distance from the middle of a square."""
    axis = np.arange(side, dtype=np.float32) - (side - 1) / 2
    return np.hypot(axis, axis[:, None])


def marks(patch: np.ndarray) -> np.ndarray:
    """The slopes of the grey as complex64, each divided by the spread of the slopes around it in its direction.

    Outlines, chamfers, studs, shadows and dirt have edges that are steep in one direction, and that follow the lamp or
    stay behind when the bolt turns. They drop out, and the faint grain of the metal beside them is left.
    """
    smooth = blur(patch, 0.8)
    x, y = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = blur(x * x, 1.7), blur(x * y, 1.7), blur(y * y, 1.7)
    middle = np.s_[len(patch) // 3 : -len(patch) // 3 : 3]
    a, b, c = (each[middle, middle].ravel() for each in (xx, xy, yy))
    grain = 0.15 + 0.3 * float(np.sort(a + c - np.hypot(a - c, 2 * b))[len(a) // 2])  # From the slopes along edges.
    xx, yy = xx + grain, yy + grain
    spread = xx * yy - xy * xy
    even = [(yy * x - xy * y) / spread, (xx * y - xy * x) / spread]
    return cv2.merge([each - cv2.blur(each, (11, 11)) for each in even]).view(np.complex64)[..., 0]


def grain(patch: np.ndarray) -> np.ndarray:
    """The `marks` as one float32 a pixel: their divergence."""
    slopes = marks(patch)
    return blur(cv2.Sobel(slopes.real, cv2.CV_32F, 1, 0) + cv2.Sobel(slopes.imag, cv2.CV_32F, 0, 1), 0.7)


def turned(patch: np.ndarray, degrees: float, side: int, middle: complex = 0j, scale: float = 1) -> np.ndarray:
    """A `side` square around `middle`, an offset from the patch's own, with the picture turned anticlockwise."""
    centre = middle + (len(patch) - 1) / 2 * (1 + 1j)
    matrix = cv2.getRotationMatrix2D((centre.real, centre.imag), degrees, scale)
    matrix[0, 2] += (side - 1) / 2 - centre.real
    matrix[1, 2] += (side - 1) / 2 - centre.imag
    return cv2.warpAffine(patch, matrix, (side, side))


def offsets(mask: np.ndarray, step: int = 1) -> np.ndarray:
    """The complex offsets from the middle of a square mask to its pixels, in every `step`-th row and column."""
    y, x = np.nonzero(mask[::step, ::step])
    return (step * (x + 1j * y) - (len(mask) - 1) / 2 * (1 + 1j)).astype(np.complex64)


def sampled(patch: np.ndarray, middles: complex | np.ndarray, points: np.ndarray, angles: Angles) -> np.ndarray:
    """(angles, values): a patch at the offsets `points`, once it has been turned about each middle by each angle.

    A complex patch holds directions, which turn with it and give two values a point.
    """
    spin = np.exp(1j * np.radians(angles)).astype(np.complex64)[:, None]
    at = spin * points + np.reshape(middles + (len(patch) - 1) / 2 * (1 + 1j), (-1, 1)).astype(np.complex64)
    values = cv2.remap(patch[..., None].view(np.float32), at[..., None].view(np.float32), None, cv2.INTER_LINEAR)
    return values if values.ndim == 2 else (values.view(np.complex64)[..., 0] * spin.conj()).view(np.float32)


@cache
def _shifts(reach: int) -> np.ndarray:
    return offsets(distances(2 * reach + 1) < reach + 0.5)


class Search:
    """Correlates turned copies of other patches with a zone of this one, at every shift within `reach`."""

    def __init__(self, patch: np.ndarray, middle: complex, zone: np.ndarray, reach: int) -> None:
        # Every second pixel says nearly as much as all of them, as the patches are smooth.
        self.points, self.shifts, side = offsets(zone, 2), _shifts(reach), len(zone) + 2 * reach
        window = turned(patch[..., None].view(np.float32), 0, side, middle).view(patch.dtype).ravel()
        points, shifts = ((each.real + side * each.imag).astype(np.intp) for each in (self.points, self.shifts))
        self.shifted = _unit(window.take(shifts[:, None] + (points + side * side // 2)).view(np.float32)).T

    def __call__(self, other: np.ndarray, middle: complex, angles: Angles) -> np.ndarray:
        """(angles, shifts) correlations."""
        return _unit(sampled(other, middle, self.points, angles)) @ self.shifted


def _unit(rows: np.ndarray) -> np.ndarray:
    rows *= 1 / np.sqrt(np.vecdot(rows, rows) + 1e-6)[:, None]
    return rows


def refined(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, degrees: float, start: complex, end: complex
) -> tuple[float, float]:
    """The turn near `degrees` at which `before` about `start` best matches `after` about `end`, and the correlation."""
    ours = _unit(sampled(after, end, points, [0]))[0]
    for _ in range(4):
        scores = (_unit(sampled(before, start + NUDGES, points, degrees + TWISTS)) @ ours).tolist()
        x, y, twist = (_uphill(scores[at], scores[0], scores[at + 1]) for at in (1, 3, 5))
        start, degrees = start + NUDGE * complex(x, y), degrees + TWIST * twist
        if max(abs(x), abs(y), abs(twist)) < 0.4:
            break
    return degrees, max(scores)


def _uphill(left: float, middle: float, right: float) -> float:
    return vertex(left, middle, right) if 2 * middle > left + right else float(np.sign(right - left))


def polished(
    before: np.ndarray, after: np.ndarray, zone: np.ndarray, degrees: float, end: complex
) -> tuple[np.ndarray, float] | None:
    """Refine a match in which `before`, turned about its middle, lies on `after` at `end`, allowing for a new tilt.

    Gives the 2 x 2 map from offsets in `after` to those in `before`, and the correlation within `zone`.
    """
    ours, theirs = turned(after, 0, len(zone), end), turned(before, degrees, len(zone))
    try:
        score, matrix = cv2.findTransformECC(
            ours, theirs, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, (3, 20, 2e-3), zone.astype(np.uint8), 1
        )
    except cv2.error:  # Its way of saying that the two do not match.
        return None
    if np.abs(matrix[:, :2] - np.eye(2)).max() > 0.25:
        return None
    return cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2] @ matrix[:, :2], score


def turn_of(matrix: np.ndarray) -> float:
    """The anticlockwise turn from before to after, given the 2 x 2 map from after to before."""
    return float(np.degrees(np.arctan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1])))
