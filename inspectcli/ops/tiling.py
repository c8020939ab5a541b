"""Where to cut a picture, and which labels each cut takes along."""

import math
from dataclasses import replace

import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.records import PIECE, Findings, Window, column
from inspectcli.ops.warps import place_window

STRIDE = 32
"""The coarsest grid of any network. The sides of their inputs are multiples of it."""
PLACEMENTS = 12


def round_up(number: int, step: int = STRIDE) -> int:
    return -(-number // step) * step


def spread(length: int, most: int, overlap: int, step: int = STRIDE) -> tuple[int, list[int]]:
    """The side and the starts of the fewest equal tiles that cover a length, for a network.

    They start on its grid, so neighbours see a pixel alike. Their side is `most` or a smaller multiple of `step`.
    """
    padded, most, overlap = round_up(length), most // STRIDE * STRIDE, round_up(overlap)
    count = max(1, -(-(padded - overlap) // (most - overlap)))
    side = min(most, round_up(-(-(padded + (count - 1) * overlap) // count), step))
    return side, [(padded - side) // STRIDE * number // max(1, count - 1) * STRIDE for number in range(count)]


def grid(width: int, height: int, tile: tuple[int, int], overlap: int) -> list[Window]:
    """Tiles that cover a picture, row by row. The last of a row or column moves back to keep its full size."""

    def spans(length: int, side: int) -> list[tuple[int, int]]:
        starts = [*range(0, length - side, side - overlap), max(0, length - side)]
        return [(start, min(length, start + side)) for start in starts]

    return [
        (left, top, right, bottom) for top, bottom in spans(height, tile[1]) for left, right in spans(width, tile[0])
    ]


def holds(window: Window, objects: np.ndarray) -> np.ndarray:
    """Which boxes lie whole in the window."""
    return (objects[:, :2] >= window[:2]).all(axis=1) & (objects[:, 2:] <= window[2:]).all(axis=1)


def containing(
    rng: np.random.Generator, objects: np.ndarray, index: int, width: int, height: int, tile: tuple[int, int]
) -> Window | None:
    """A random window that holds one object whole and cuts as few others as it can; None if the object is too large."""
    box = [*np.floor(objects[index, :2]), *np.ceil(objects[index, 2:])]
    across, down = min(tile[0], width), min(tile[1], height)
    if box[2] - box[0] > across or box[3] - box[1] > down:
        return None
    tried = []
    for _ in range(PLACEMENTS):
        left, top = map(round, place_window(rng, [0, 0, width, height], across, down, box))
        window = left, top, left + across, top + down
        tried.append(
            (int(((boxes.overlaps(np.array([window]), objects)[0] > 0) & ~holds(window, objects)).sum()), window)
        )
        if not tried[-1][0]:
            break
    return min(tried, key=lambda entry: entry[0])[1]


def around(box: np.ndarray, width: int, height: int, margin: float, least: tuple[int, int]) -> Window:
    """A box with a margin on each side, as a share of its size, grown to at least `least` and kept on the picture."""
    spans = []
    for low, high, limit, wanted in zip(box[:2], box[2:], (width, height), least, strict=True):
        start, end = (
            max(0, math.floor(low - margin * (high - low))),
            min(limit, math.ceil(high + margin * (high - low))),
        )
        side = min(limit, max(end - start, wanted, 1))
        start = min(max(0, start - (side - (end - start)) // 2), limit - side)
        spans.append((start, start + side))
    return spans[0][0], spans[1][0], spans[0][1], spans[1][1]


class Cutter:
    """Cuts one picture's labels to windows. `offset` is where that picture lies on its root photo."""

    def __init__(self, findings: Findings, width: int, height: int, offset: tuple[float, float]) -> None:
        inside = boxes.clip(findings.boxes, width, height)
        self.patches = [masks.patch(mask) if mask and masks.area(mask) else None for mask in findings.masks]
        self.reach = inside.copy()
        for index, patch in enumerate(self.patches):
            if patch:
                self.reach[index] = masks.box(findings.masks[index])
        # A label with no area, or off the picture, is given a speck to stand on, so that some tile takes it.
        self.reach[:, :2] = np.minimum(self.reach[:, :2], (width - 1e-3, height - 1e-3))
        self.reach[:, 2:] = np.maximum(self.reach[:, 2:], self.reach[:, :2] + 1e-4)
        wholes = (findings.boxes + offset * 2).round(boxes.DECIMALS).tolist()
        marked = [
            {PIECE: {"of": index, "box": whole}} | (own or {})
            for index, (whole, own) in enumerate(zip(wholes, findings.attributes, strict=True))
        ]
        self.findings = replace(findings, attributes=column(marked))

    def cut(self, window: Window) -> Findings:
        """Every part of a label that lies in the window, in the window's pixels."""
        left, top, right, bottom = window
        chosen = np.flatnonzero(boxes.overlaps(np.array([window]), self.reach)[0] > 0)
        found = self.findings[chosen]
        moved = (found.boxes - (left, top, left, top)).round(boxes.DECIMALS)
        found = replace(found, boxes=boxes.clip(moved, right - left, bottom - top))
        kept = np.ones(len(found), bool)
        for row in np.flatnonzero(found.masks):
            inside, x, y = self.patches[chosen[row]] or (np.zeros((0, 0), bool), 0, 0)
            found.masks[row] = masks.paste(inside, x - left, y - top, right - left, bottom - top)
            if (area := masks.area(found.masks[row])) < inside.sum():
                kept[row], found.boxes[row] = area > 0, masks.box(found.masks[row])
        return found[kept]
