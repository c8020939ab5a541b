"""The length, greatest width and area of a finding, in pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from inspectcli.core import masks
from inspectcli.core.records import Rle

PATH_WIDTH = 12
"""A wider region is shrunk to about this mean width before its middle is followed."""
STEPS = np.array([(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right])


class Size(NamedTuple):
    length: float
    width: float
    area: float


def of_box(box: np.ndarray) -> Size:
    """The longer side, the shorter side and their product."""
    width, length = sorted((float(box[2] - box[0]), float(box[3] - box[1])))
    return Size(length, width, length * width)


def of_mask(rle: Rle) -> Size:
    """The length along the middle from tip to tip, and the width of the largest disc that fits inside.

    Of a branched region the longest way through it counts. The lengths of separate pieces add up.
    """
    if not (area := masks.area(rle)):
        return Size(0, 0, 0)
    inside = np.pad(masks.patch(rle)[0], 1).view(np.uint8)
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(inside)
    pieces = [
        _of_piece((numbers[top - 1 : top + height + 1, left - 1 : left + width + 1] == number).view(np.uint8))
        for number, (left, top, width, height, _) in enumerate(stats[1:].tolist(), 1)
    ]
    return Size(sum(length for length, _ in pieces), max(width for _, width in pieces), area)


def _of_piece(inside: np.ndarray) -> tuple[float, float]:
    """The length and width of one connected region with an empty border round it."""
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    width = _greatest_width(depth)
    *holes, outline = sorted(cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    across, along = (side + 1 for side in sorted(cv2.minAreaRect(outline)[1]))  # Contours pass through pixel centres.
    if across <= 1.25 * width + 1.5:
        return max(along, width), width
    if holes and cv2.contourArea(holes[-1]) > 4 * width**2:  # Of a ring, the longest path would be only half.
        along = max(along, cv2.arcLength(cv2.approxPolyDP(holes[-1], 1.0, True), True) + np.pi * (width - 1))
    factor = max(1, int(2 * cv2.countNonZero(inside) / cv2.arcLength(outline, True) / PATH_WIDTH))
    if factor > 1:
        inside = np.pad(inside, [(0, -side % factor) for side in inside.shape])
        shares = cv2.resize(inside.astype(np.float32), None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        inside = np.pad(shares > 0, 1).view(np.uint8)  # Any share counts, so that a thin tail stays on.
        depth = cv2.distanceTransform(inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return max(along, factor * _length(_middle(depth), depth) - (factor - 1)), width


def _greatest_width(depth: np.ndarray) -> float:
    """Depths run to the centres of pixels outside, so two neighbours across the ridge add up to the width."""
    y, x = np.divmod(np.flatnonzero(depth > max(0, depth.max() - 1)), depth.shape[1])
    beside = np.minimum(np.maximum(depth[y, x - 1], depth[y, x + 1]), np.maximum(depth[y - 1, x], depth[y + 1, x]))
    return float((depth[y, x] + beside).max())


def _middle(depth: np.ndarray) -> np.ndarray:
    """(N, 2) x and y of a path between the two pixels that are furthest apart within a region, along its ridge."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    columns, depths = depth.shape[1], depth.ravel()
    places = np.flatnonzero(depths > 0)
    around = places[:, None] + STEPS @ (columns, 1)
    linked = depths[around] > 0
    start, step = np.nonzero(linked)
    end = np.searchsorted(places, around[linked]).astype(np.int32)
    offsets = np.searchsorted(start, np.arange(len(places) + 1)).astype(np.int32)
    graph = csr_array((np.hypot(*STEPS.T)[step], end, offsets), (len(places), len(places)))
    first = int(dijkstra(graph, indices=0).argmax())
    path = [int(dijkstra(graph, indices=first).argmax())]
    # The shortest way would cut every bend. Steps far from the edge are made cheaper.
    graph.data /= (depths[places][start] + depths[places][end]) ** 2
    previous = dijkstra(graph, indices=first, return_predecessors=True)[1].tolist()
    while path[-1] != first:
        path.append(previous[path[-1]])
    return np.stack(np.divmod(places[path], columns)[::-1], axis=1)


def _length(path: np.ndarray, depth: np.ndarray) -> float:
    """The length of a path of pixels, without its staircase and without the turns into the corners at its ends."""
    depths = depth[path[:, 1], path[:, 0]]
    tips = 0.0
    for _ in range(2):
        # The path has reached the ridge once it stops getting deeper.
        reached = min(int((np.diff(depths) < 0.3).argmax()), len(path) // 3)
        heading = path[reached] - path[min(reached + 4 + int(depths[reached]), len(path) - 1)]
        tips += 0.5 + max(0, (path[0] - path[reached]) @ heading / max(1, np.hypot(*heading)))
        path, depths = path[reached:][::-1], depths[reached:][::-1]
    return tips + cv2.arcLength(cv2.approxPolyDP(path.astype(np.int32), 1.0, False), False)
