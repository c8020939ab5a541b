"""Training batches for a detector: small augmented windows, most of them around an object.

Defects cover little of a photo, so a window teaches nearly as much as the whole photo does, at a fraction of its cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from inspectcli.core import boxes as geometry
from inspectcli.core.pixels import PADDING
from inspectcli.core.records import Window
from inspectcli.nets.losses import Targets
from inspectcli.ops import warps
from inspectcli.ops.views import SLACK
from inspectcli.training.stock import Sheet, Stock, Visit

AROUND_OBJECT = 0.7
MOSAIC = 0.5
ZOOM, STRETCH = 0.35, 0.15
TURN = 15
LIGHT, TINT = 0.25, 0.15
OCTAGON = np.array([(1, 0), (3, 0), (4, 1), (4, 3), (3, 4), (1, 4), (0, 3), (0, 1)]) / 4
OVERHANG = 0.05
"""How far a window may reach beyond the picture, as a share of its side."""
SPECK = 8
"""In a coarse view, an object shorter than this is left to a closer one."""


@dataclass(frozen=True, slots=True)
class Windows:
    """A batch depends on the seed and its place alone, so a resumed training sees what an unbroken one would."""

    stock: Stock
    classes: Sequence[str]
    width: int
    height: int
    turning: bool = True
    sideways: bool = False
    """Whether pictures may be turned on their side."""
    perspective: float = 0
    mosaic: float = MOSAIC

    def batch(self, first: int, count: int) -> tuple[torch.Tensor, Targets]:
        """(count, height, width, 3) uint8 pictures and their objects."""
        rng = np.random.default_rng([self.stock.seed, 1, first])
        canvas = np.empty((count, self.height, self.width, 3), np.uint8)
        rows = [np.empty((0, 6))]
        for slot in range(count):
            for part, (left, top, right, bottom) in enumerate(self._layout(rng)):
                cell = canvas[slot, top:bottom, left:right]
                if visit := self.stock.draw(first + slot, rng, in_turn=not part):
                    boxes, classes = self._paint(cell, visit, rng)
                    rows.append(np.column_stack([np.full(len(boxes), slot), classes, boxes + (left, top, left, top)]))
                else:
                    cell[:] = PADDING
        table = torch.from_numpy(np.concatenate(rows))
        return torch.from_numpy(canvas), Targets(table[:, 0].long(), table[:, 1].long(), table[:, 2:].float())

    def _layout(self, rng: np.random.Generator) -> Sequence[Window]:
        """The parts of a window that different pictures fill: all of it, or a mosaic of four."""
        width, height = self.width, self.height
        if rng.random() >= self.mosaic:
            return [(0, 0, width, height)]
        x, y = (rng.uniform(0.3, 0.7, 2) * (width, height)).astype(int).tolist()
        return (0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)

    def _paint(self, cell: np.ndarray, visit: Visit, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Fill `cell` with a random look at a picture, and return the boxes and classes in it."""
        (height, width), record, found = cell.shape[:2], visit.record, visit.record.findings
        chosen: int | None = None
        if visit.around and rng.random() < AROUND_OBJECT:
            chosen, sheet = visit.around[rng.integers(len(visit.around))]
        else:
            sheet = visit.anywhere[rng.integers(len(visit.anywhere))]
        down, across = sheet.pixels.shape[:2]
        matrix = warps.mirroring(rng) @ warps.zooming(rng, ZOOM, STRETCH)
        if self.turning and rng.random() < 0.5:
            matrix = warps.turning(rng.uniform(-TURN, TURN)) @ matrix
        if self.sideways and rng.random() < 0.5:
            matrix = matrix[[1, 0, 2]]
        matrix = matrix @ warps.tilting(rng, across, down, self.perspective)
        photo = np.vstack(
            [geometry.clip(found.boxes, record.width, record.height), (0, 0, record.width, record.height)]
        )
        on_sheet = geometry.transform(photo, sheet.from_photo[:2])
        lengths = geometry.sizes(on_sheet[:-1]).max(axis=1)
        cut = geometry.clip(on_sheet, across, down)
        moved = _follow(cut, matrix)
        boxes, reach = moved[:-1], moved[-1] + np.multiply((-width, -height, width, height), OVERHANG)
        holding = None if chosen is None else boxes[chosen].tolist()
        left, top = warps.place_window(rng, reach.tolist(), width, height, holding)
        view = warps.warp(sheet.pixels, warps.shifting(-left, -top) @ matrix, width, height)
        cell[:] = view = warps.relight(view, rng, LIGHT, TINT)
        boxes, shown = warps.in_view(boxes - (left, top, left, top), width, height)
        shown &= ~found.crowd & self._belong(lengths, sheet)
        if found.crowd.any():  # A crowd is neither object nor background: hide it, but not the objects inside it.
            for x1, y1, x2, y2 in boxes[found.crowd].astype(int):
                cell[y1:y2, x1:x2] = PADDING
            for x1, y1, x2, y2 in boxes[shown].astype(int):
                cell[y1:y2, x1:x2] = view[y1:y2, x1:x2]
        return boxes[shown], np.array([self.classes.index(label) for label in found.labels[shown]], int)

    def _belong(self, lengths: np.ndarray, sheet: Sheet) -> np.ndarray:
        """Which objects a view learns. For the others it has another view, so here they are background."""
        tiling = self.stock.tiling
        coarsest = sheet.view == len(tiling.views) - 1
        return (coarsest | (lengths <= SLACK**2 * tiling.reach)) & ((sheet.view == 0) | (lengths >= SPECK))


def _follow(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Boxes after a 3 x 3 map. Objects seldom fill the corners, so a box around the turned corners would be loose."""
    points = (boxes[:, None, :2] + OCTAGON * geometry.sizes(boxes)[:, None]) @ matrix[:, :2].T + matrix[:, 2]
    points = points[..., :2] / points[..., 2:]
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
