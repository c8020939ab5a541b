"""What boxes and masks say about the blocks of a scan."""

from collections.abc import Sequence

import cv2
import numpy as np

from inspectcli.core import boxes as geometry
from inspectcli.core import masks
from inspectcli.core.records import Findings

UNCLEAR = -1
RIM = 0.1
"""The share of a block's side, at each edge, that augmentation may cut off. What lies there does not count."""
CROSSING = 0.4
"""A large object counts if it runs this far through a block."""


def girths(found: Findings) -> tuple[np.ndarray, np.ndarray]:
    """Each object's area and its thickness: a box's shorter side, or about twice a mask's area over its outline."""
    areas, thickness = geometry.areas(found.boxes), geometry.sizes(found.boxes).min(axis=1)
    for row, mask in enumerate(found.masks):
        if mask and (area := masks.area(mask)):
            inside = masks.patch(mask)[0]
            outline = sum(np.count_nonzero(np.diff(inside, axis=axis, prepend=False, append=False)) for axis in (0, 1))
            areas[row], thickness[row] = area, 2.5 * area / outline  # Steps along pixels overstate an outline.
    return areas, thickness


def label_blocks(windows: np.ndarray, found: Findings, classes: Sequence[str], sound: int) -> np.ndarray:
    """The class of each of (N, 4) windows that cover a picture.

    A block has the class of the object that it shows most of: at least half of a small one, or a stretch of a large
    one. It is `sound` if it touches no object, and else `UNCLEAR`.
    """
    sizes, far = np.tile(geometry.sizes(windows), 2), windows.max(axis=0)
    on_edge = np.isclose(windows, (0, 0, far[2], far[3]))
    cores = np.where(on_edge, windows, windows + RIM * sizes * (1, 1, -1, -1))
    sides = np.sqrt(geometry.areas(windows))
    labels, best = np.full(len(windows), sound), np.zeros(len(windows))
    for row, (area, thickness) in enumerate(zip(*girths(found), strict=True)):
        touched = np.flatnonzero(geometry.overlaps(windows, found.boxes[[row]])[:, 0])
        whole, core = _shown(np.stack([windows[touched], cores[touched]]), found[[row]])
        needed = np.minimum(area / 2, CROSSING * sides[touched] * np.minimum(thickness, sides[touched]))
        labels[touched[(whole > 0) & (best[touched] == 0)]] = UNCLEAR
        if not found.crowd[row] and found.labels[row] in classes:
            share = np.where(core >= needed, core / needed, 0)
            labels[touched[share > best[touched]]] = classes.index(found.labels[row])
            best[touched] = np.maximum(best[touched], share)
    return labels


def _shown(windows: np.ndarray, one: Findings) -> np.ndarray:
    """The area of one object in each of (..., 4) windows."""
    if not (mask := one.masks[0]) or not masks.area(mask):
        return geometry.overlaps(windows.reshape(-1, 4), one.boxes).reshape(windows.shape[:-1])
    inside, left, top = masks.patch(mask)
    sums = cv2.integral(inside.view(np.uint8))
    edges = (windows - (left, top, left, top)).round().clip(0, inside.shape[::-1] * 2).astype(int)
    x1, y1, x2, y2 = np.moveaxis(edges, -1, 0)
    return sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]
