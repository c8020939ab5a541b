"""Masks as COCO run lengths: runs go down columns and start with background."""

import re
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as coco

from inspectcli.core import boxes
from inspectcli.core.records import Findings, Rle, Window

IGNORE, IGNORE_NAME = 255, "ignore"
BACKGROUND = "background"
PACKED = re.compile(r"(?:[P-o]{0,11}+[0-O])++")


def _text(rle: Any) -> Rle:
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


def encode(mask: np.ndarray) -> Rle:
    """Encode an (H, W) array in which non-zero is inside."""
    return _text(coco.encode(np.asfortranarray(mask != 0).view(np.uint8)))


def decode(rle: Rle) -> np.ndarray:
    """An (H, W) uint8 array of 0 and 1."""
    return coco.decode(dict(rle))


def from_runs(runs: Sequence[int], width: int, height: int) -> Rle:
    """Pack a plain list of runs."""
    _check(runs, width, height)
    return _text(coco.frPyObjects({"size": [height, width], "counts": list(runs)}, height, width))


def from_polygons(polygons: Sequence[Sequence[float]], width: int, height: int) -> Rle | None:
    """The union of [x, y, x, y, ...] outlines, or None if none has three corners."""
    reach = max((abs(number) for polygon in polygons for number in polygon), default=0)
    if not reach <= 10 * max(width, height) or width * height >= 1 << 31:  # Its edges would be walked pixel by pixel.
        raise ValueError(f"an outline lies far outside the {width} x {height} picture")
    parts = [coco.fr_poly(polygon, height, width) for polygon in polygons if len(polygon) >= 6]
    return _text(coco.merge(parts)) if parts else None


def area(rle: Rle) -> int:
    """The number of pixels inside."""
    return coco.area(dict(rle))


def box(rle: Rle) -> np.ndarray:
    """The xyxy box around the mask."""
    return boxes_of([rle])[0]


def boxes_of(rles: Sequence[Rle]) -> np.ndarray:
    """The xyxy boxes around masks; that of an empty one is all 0."""
    result = np.array(coco.to_bbox([dict(rle) for rle in rles]), float).reshape(-1, 4)
    result[:, 2:] += result[:, :2]
    return result


def union(parts: Sequence[Rle]) -> Rle:
    return _text(coco.merge([dict(part) for part in parts]))


def overlaps(first: Sequence[Rle], second: Sequence[Rle]) -> np.ndarray:
    """The (N, M) pixels that masks share."""
    if not first or not second:
        return np.zeros((len(first), len(second)))
    ious = np.asarray(coco.iou([dict(rle) for rle in first], [dict(rle) for rle in second], [False] * len(second)))
    return (ious / (1 + ious) * np.add.outer(list(map(area, first)), list(map(area, second)))).round()


def from_box(xyxy: Sequence[float], width: int, height: int) -> Rle:
    left, top, right, bottom = boxes.clip(np.array([xyxy], float), width, height)[0]
    return _text(coco.fr_poly([left, top, right, top, right, bottom, left, bottom], height, width))


def paste(inside: np.ndarray, left: int, top: int, width: int, height: int) -> Rle:
    """The mask of a `width` x `height` picture that is `inside` from (left, top) on. The cost follows the patch."""
    inside = inside[max(0, -top) : max(0, height - top), max(0, -left) : max(0, width - left)]
    columns, rows = np.nonzero(np.diff(inside.T != 0, prepend=False, append=False))
    return from_edges((columns + max(0, left)) * height + rows + max(0, top), width, height)


def region(rle: Rle, window: Window) -> np.ndarray:
    """An xyxy part of a mask as booleans, without decoding the rest. Outside the picture it is empty."""
    left, top, right, bottom = window
    width, height = max(0, right - left), max(0, bottom - top)
    if not width * height:
        return np.zeros((height, width), bool)
    _, columns, rows = spans([rle])
    shown = (columns >= left) & (columns < right)
    edges = ((columns[shown, None] - left) * height + (rows[shown] - top).clip(0, height)).ravel()
    inside = (np.arange(len(edges) + 1) % 2).astype(np.uint8).repeat(np.diff(edges, prepend=0, append=width * height))
    return cv2.transpose(inside.reshape(width, height)).view(bool)


def spans(rles: Sequence[Rle]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unbroken stretches of masks down their columns, in order: (N,) indices of masks, (N,) columns, and (N, 2)
    top and bottom edges. All are unpacked at once, which costs little more than one does."""
    texts = [rle["counts"] for rle in rles]
    numbers, ends = _numbers("".join(texts))
    firsts = ends.searchsorted(np.cumsum([0, *map(len, texts)]))
    owners, steps = expand((firsts[1:] - firsts[:-1]) // 2)
    runs = numbers[(firsts[owners] + 2 * steps)[:, None] + (0, 1)]
    origins = np.arange(len(steps)) - steps

    def summed(values: np.ndarray) -> np.ndarray:
        totals = values.cumsum()
        return totals - (totals - values)[origins]

    lengths = summed(runs[:, 1])
    stops = summed(np.where(steps, summed(runs[:, 0]) - runs[origins, 0], runs[:, 0]) + lengths)
    heights = np.array([rle["size"][0] for rle in rles], int)[owners]
    columns, tops = np.divmod(stops - lengths, heights)
    rows = np.column_stack([tops, tops + lengths])
    if lengths.all() and (rows[:, 1] <= heights).all():
        return owners, columns, rows
    which, steps = expand((lengths > 0) * -(-rows[:, 1] // heights))  # A run may go on into the next columns.
    heights = heights[which, None]
    return owners[which], columns[which] + steps, (rows[which] - steps[:, None] * heights).clip(0, heights)


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as many times as its count, and beside it 0, 1, 2 and so on."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def from_edges(edges: np.ndarray, width: int, height: int) -> Rle:
    """The mask that starts and stops at these places, counted down the columns and in order."""
    bounds = np.concatenate([[0], edges, [width * height]])
    runs = bounds[1:] - bounds[:-1]
    if not runs[1:-1].all():  # A run goes on from the foot of a column to the next.
        places, times = np.unique(edges, return_counts=True)
        return from_edges(places[times % 2 == 1], width, height)
    counts = (runs if runs[-1] else runs[:-1]).tolist()
    return _text(coco.frPyObjects({"size": [height, width], "counts": counts}, height, width))


def patch(rle: Rle) -> tuple[np.ndarray, int, int]:
    """A mask within its own box, and that box's left and top."""
    left, top, right, bottom = box(rle).astype(int).tolist()
    return region(rle, (left, top, right, bottom)), left, top


def layers(findings: Findings, width: int, height: int, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """A picture of class numbers in pieces: their N + 1 edges, counted down the columns, and their N uint8 numbers.

    0 is background, `classes[k]` is k + 1, and 255 is ignored. Only background goes on from one column to the next.
    A box without a mask is filled. Smaller regions lie on top, and findings of other classes are left out.
    """
    values = {BACKGROUND: 0, IGNORE_NAME: IGNORE} | {name: number for number, name in enumerate(classes, 1)}
    numbers = np.where(findings.crowd, IGNORE, np.array([values.get(label, -1) for label in findings.labels], int))
    shapes = [mask or from_box(xyxy, width, height) for mask, xyxy in zip(findings.masks, findings.boxes, strict=True)]
    owners, columns, rows = spans(shapes)
    areas = np.bincount(owners, rows[:, 1] - rows[:, 0], len(shapes))
    order, shown = np.lexsort([-areas, ~findings.crowd]), numbers[owners] >= 0
    places = (columns[:, None] * height + rows)[shown]
    edges = distinct(places.ravel(), np.array([0, width * height]))
    first, last = edges.searchsorted(places.T)
    which, steps = expand(last - first)
    top = np.full(len(edges) - 1, -1)
    np.maximum.at(top, first[which] + steps, order.argsort()[owners[shown][which]])
    return edges, np.append(numbers[order], 0).astype(np.uint8)[top]


def distinct(*places: np.ndarray) -> np.ndarray:
    """The places that occur, in order. `np.unique` would hash them, which takes ten times as long."""
    ordered = np.sort(np.concatenate(places))
    return ordered[np.diff(ordered, prepend=-1) != 0]


def index_map(findings: Findings, width: int, height: int, classes: Sequence[str]) -> np.ndarray:
    """`layers` as an (H, W) uint8 picture."""
    edges, numbers = layers(findings, width, height, classes)
    return cv2.transpose(numbers.repeat(np.diff(edges)).reshape(width, height))


def outline(rle: Rle) -> np.ndarray:
    """(N, 2) corners of a polygon along a mask's pixel edges. Lines of no width join its parts; holes are lost."""
    inside, left, top = patch(rle)
    doubled = inside.repeat(2, axis=0).repeat(2, axis=1).view(np.uint8)  # Contours pass through pixel centres.
    contours = [
        each.reshape(-1, 2) for each in cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ]
    points = (np.vstack([part for each in contours for part in (each, each[:1], contours[0][:1])]) + 1) // 2
    return points[(points != np.roll(points, 1, axis=0)).any(axis=1)] + (left, top)


def _numbers(text: str) -> tuple[np.ndarray, np.ndarray]:
    """The signed numbers that are packed in 5-bit groups, and where each ends. They are a mask's runs, from the
    fourth on relative to the run two before."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    lengths = ends - np.concatenate([[-1], ends[:-1]])
    numbers = (codes[ends] ^ 16) - 16
    for place in range(1, lengths.max(initial=0)):  # From the highest group down.
        longer = np.flatnonzero(lengths > place)
        numbers[longer] = numbers[longer] << 5 | codes[ends[longer] - place] & 31
    return numbers, ends


def from_text(counts: str, width: int, height: int) -> Rle:
    """A packed mask from a file, checked."""
    runs = _numbers(counts)[0] if PACKED.fullmatch(counts) else np.array([-1])
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    _check(runs, width, height)
    return {"size": [height, width], "counts": counts}


def _check(runs: Sequence[int] | np.ndarray, width: int, height: int) -> None:
    if np.sum(runs) != width * height or np.min(runs) < 0:
        raise ValueError(f"the mask's runs do not cover {width} x {height} pixels")
