"""Following findings from one photo of a place to a later one. Maps are 3 x 3 matrices on pixel edges."""

from dataclasses import replace

import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.records import Findings
from inspectcli.ops import warps

SLACK = 0.005
"""How far off a registration may be, as a share of the picture's longer side."""
LEAST_OVERLAP = 0.4
"""The share of the smaller box that two sightings of one defect have in common."""
LEAST_IN_VIEW = 0.5
LONGER, LARGER = 1.15, 1.3
"""The growth in length, or in area, that a model's own scatter does not explain."""


def matched(known: np.ndarray, found: np.ndarray, allowed: np.ndarray, slack: float) -> list[tuple[int, int]]:
    """Pairs of known and found boxes in one frame, one to one, among those that the (N, M) `allowed` permits."""
    if not len(known) or not len(found):
        return []
    from scipy.optimize import linear_sum_assignment

    known, found = (each + np.multiply((-1, -1, 1, 1), slack) for each in (known, found))
    # A defect that has grown holds its old box, whatever their IoU.
    shared = boxes.overlaps(known, found) / np.minimum(boxes.areas(known)[:, None], boxes.areas(found))
    fit = np.where(allowed & (shared >= LEAST_OVERLAP), boxes.pairwise_iou(known, found), 0)
    return [(int(a), int(b)) for a, b in zip(*linear_sum_assignment(fit, maximize=True), strict=True) if fit[a, b]]


def scale_at(box: np.ndarray, matrix: np.ndarray) -> float:
    """How many times longer the map makes things at a box."""
    depth = matrix[2] @ (*(box[:2] + box[2:]) / 2, 1)
    return float(abs(np.linalg.det(matrix) / depth**3) ** 0.5)


def in_view(box: np.ndarray, width: int, height: int) -> bool:
    return bool(boxes.areas(boxes.clip(box[None], width, height)) > LEAST_IN_VIEW * boxes.areas(box[None]))


def extent(box: np.ndarray) -> tuple[float, float]:
    """A box's longer side and area, each at least 1."""
    sides = np.maximum(box[2:] - box[:2], 1)
    return float(sides.max()), float(sides.prod())


def has_grown(then: tuple[float, ...], now: tuple[float, ...]) -> bool:
    """Compare a length and an area, allowing a pixel at each end, and one in width."""
    return now[0] > LONGER * then[0] + 2 or now[1] > LARGER * then[1] + then[0]


def carried(found: Findings, matrix: np.ndarray, width: int, height: int) -> Findings:
    """Findings moved onto a `width` x `height` picture."""
    moved = boxes.clip(boxes.transform(found.boxes, matrix), width, height).round(2)
    outlines = np.empty(len(found), object)
    for index in np.flatnonzero(found.masks):
        if masks.area(mask := warps.warp_mask(found.masks[index], matrix, width, height)):
            outlines[index], moved[index] = mask, masks.box(mask)
    return replace(found, boxes=moved, masks=outlines)
