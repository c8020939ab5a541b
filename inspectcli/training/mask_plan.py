"""The settings of a segmenter's training, worked out from the labelled regions and the budget."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from inspectcli.core.records import Findings, Record
from inspectcli.io.model_file import Manifest
from inspectcli.nets import widened
from inspectcli.ops.tiling import STRIDE
from inspectcli.ops.topology import SHAPE, Shapes, outline
from inspectcli.runtime.segmenter import Cell, Tiling
from inspectcli.training.data import Dataset
from inspectcli.training.settings import Plan, Settings

THICKNESS = 4.5, 7
"""The pixels across that the thinnest class keeps when pictures are shrunk: at least, and if there is room."""
SMALLEST_SIZE = 256
PIXELS_PER_MINUTE = 2.5e8
"""Two cores train on a little less without bf16, and on thrice this with it. It is fixed, so a plan can be repeated."""
VARIED_EPOCHS = 40, 320
SURVEYED = 400
PAPER_WINDOW = 512


class MaskPlan(Plan, kw_only=True):
    tiling: Tiling
    mirror: tuple[bool, bool]
    """Whether samples may be mirrored left to right, and top to bottom. With both, they are also turned freely."""
    variety: float
    """From 0 to 1: how much further samples are changed, in a training long enough to learn its pictures by heart."""


def plan_for(data: Dataset, settings: Settings, earlier: Manifest | None) -> MaskPlan:
    """Shrink pictures as far as the thinnest class bears, and see them through windows that the broad regions fit."""
    sides = [max(record.width, record.height) for record in data.train]
    surveys = [_survey(data.train, name) for name in data.classes]
    # Larger regions count for more, or the specks that overlapping outlines leave would set the scale.
    thinnest = min(np.quantile(own[:, 0], 0.25, weights=own[:, 1], method="inverted_cdf") for own in surveys)
    view = max(_view(own[:, 1]) for own in surveys)
    minutes = settings.minutes or math.inf
    widest = 320 if 30 <= minutes < math.inf else 256
    # Where both cannot be had, thin regions give up some pixels so that broad ones fit a window.
    wanted = np.clip(widest / view, THICKNESS[0] / thinnest, THICKNESS[1] / thinnest)
    wanted = max(SMALLEST_SIZE, STRIDE * math.ceil(wanted / STRIDE))
    size = settings.size or (max(sides) if wanted > 0.75 * max(sides) or settings.preset else wanted)
    seen = min(size, int(np.median(sides))) if size <= max(sides) else size
    cell: Cell = earlier.architecture["cell"] if earlier else _cell(thinnest * seen)
    window = int(np.clip(round(view * seen / STRIDE) * STRIDE, 128, widest))
    window = PAPER_WINDOW if settings.preset else window
    window = max(2 * STRIDE, min(window, STRIDE * math.ceil(seen / STRIDE)))
    samples = min(minutes * PIXELS_PER_MINUTE / window**2, (settings.epochs or math.inf) * len(data.train))
    plain = settings.arch == "plain-segmenter"
    return MaskPlan(
        architecture=(_plain(settings, window) if plain else _deeplab(settings)) | {"cell": cell},
        size=size,
        window=window,
        batch=16 if plain and samples > 24_000 else 8,
        tiling=Tiling(1024 if plain else 768, min(128, window // STRIDE * 16), cell, (min(sides), max(sides))),
        mirror=(_symmetric(surveys, 2), _symmetric(surveys, 3)),
        variety=float(np.interp(math.log2(samples / len(data.train)), np.log2(VARIED_EPOCHS), (0, 1))),
    )


def _cell(thickness: float) -> Cell:
    return 1 if thickness < THICKNESS[0] else 2 if thickness < 14 else 4


def _view(sides: np.ndarray) -> float:
    """The side of a window that shows most regions of a class with their surroundings, and most of its area too."""
    return max(3 * np.quantile(sides, 0.9), 2 * np.quantile(sides, 0.5, weights=sides**2, method="inverted_cdf"))


def _plain(settings: Settings, window: int) -> dict[str, Any]:
    levels = 3 if window <= 160 else 4
    widths = [widened(width, settings.width) for width in (32, 64, 96, 160)[:levels]]
    if settings.backbone:
        return {"name": settings.arch, "decoder": widths[:-1], "backbone": settings.backbone}
    depths = [1, 1, 2] if levels == 3 else [0, 1, 2, 3]
    encoder = {"stem": widened(16, settings.width), "widths": widths, "depths": depths, "marks": True}
    return {"name": settings.arch, "decoder": widths[:-1]} | encoder


def _deeplab(settings: Settings) -> dict[str, Any]:
    backbone, width = settings.backbone or "xception65", widened(256, settings.width)
    return {"name": settings.arch, "backbone": backbone, "rates": [5, 9, 17], "width": width}


def _survey(records: Sequence[Record], name: str) -> np.ndarray:
    """A row for some regions of a class: thickness and the root of the area, as shares of the picture's longer side,
    then the centre's x and y as shares of its width and height."""
    owned = [
        (record, index)
        for record in records
        for index in np.flatnonzero((record.findings.labels == name) & ~record.findings.crowd).tolist()
    ]
    owned = owned[:: 1 + len(owned) // SURVEYED]
    found = Findings.join([record.findings[[index]] for record, index in owned])
    sizes = np.array([(record.width, record.height) for record, _ in owned])
    shapes = Shapes(found.masks, found.boxes)
    edges = shapes.edges(np.arange(len(found)))
    areas = np.bincount(edges[::2] // SHAPE, edges[1::2] - edges[::2])
    lengths = np.column_stack([2 * areas / np.bincount(outline(edges)[0] // SHAPE), np.sqrt(areas)])
    return np.hstack([lengths / sizes.max(axis=1)[:, None], (shapes.boxes[:, :2] + shapes.boxes[:, 2:]) / 2 / sizes])


def _symmetric(surveys: list[np.ndarray], column: int) -> bool:
    """False if some class keeps to one side of another, as wheels lie below windows: mirroring would unteach that."""
    places = [own[:, column] for own in surveys if len(own) >= 10]
    return all(abs(a.mean() - b.mean()) <= math.sqrt(a.var() + b.var()) for a in places for b in places)
