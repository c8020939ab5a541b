"""Training batches for a detector: small augmented windows, most of them around an object.

Defects cover little of a photo, so a window teaches nearly as much as the whole photo does, at a fraction of its cost.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from inspectcli.core import boxes as geometry
from inspectcli.core.pixels import PADDING
from inspectcli.core.records import Record
from inspectcli.nets.losses import Targets
from inspectcli.ops import warps
from inspectcli.training.data import Pictures

AROUND_OBJECT = 0.7
MOSAIC = 0.5
ZOOM, STRETCH = 0.35, 0.15
LIGHT, TINT = 0.25, 0.08
OVERHANG = 0.05
"""How far a window may reach beyond the picture, as a share of its side."""


class Windows:
    """A batch depends on the seed and its place alone, so a resumed training sees what an unbroken one would."""

    def __init__(
        self, records: Sequence[Record], classes: Sequence[str], pictures: Pictures, side: int, seed: int
    ) -> None:
        self.records, self.pictures, self.side, self.seed = records, pictures, side, seed
        self.classes = [
            np.array(
                [-1 if crowd else classes.index(label) for label, crowd in zip(found.labels, found.crowd, strict=True)],
                int,
            )
            for found in (record.findings for record in records)
        ]
        self._order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(len(records)))

    def batch(self, first: int, count: int) -> tuple[torch.Tensor, Targets]:
        """(B, side, side, 3) uint8 pictures and their objects."""
        rng = np.random.default_rng([self.seed, 1, first])
        cells = [(slot, *cell) for slot in range(count) for cell in self._layout(rng, first + slot)]
        canvas = np.empty((count, self.side, self.side, 3), np.uint8)
        rows = [np.empty((0, 6))]
        for slot, index, (left, top, right, bottom) in cells:
            if (pixels := self.pictures[self.records[index]]) is None:
                canvas[slot, top:bottom, left:right] = PADDING
            else:
                boxes, classes = self._paint(canvas[slot, top:bottom, left:right], index, pixels, rng)
                rows.append(np.column_stack([np.full(len(boxes), slot), classes, boxes + (left, top, left, top)]))
        table = torch.from_numpy(np.concatenate(rows))
        return torch.from_numpy(canvas), Targets(table[:, 0].long(), table[:, 1].long(), table[:, 2:].float())

    def _layout(self, rng: np.random.Generator, draw: int) -> list[tuple[int, tuple[int, int, int, int]]]:
        """Which picture fills which part of a window: the epoch's next one, alone or in a mosaic with three others."""
        side, (epoch, place) = self.side, divmod(draw, len(self.records))
        first = int(self._order(epoch)[place])
        if rng.random() >= MOSAIC:
            return [(first, (0, 0, side, side))]
        x, y = (rng.uniform(0.3, 0.7, 2) * side).astype(int).tolist()
        parts = (0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)
        return list(zip([first, *rng.integers(len(self.records), size=3).tolist()], parts, strict=True))

    def _paint(
        self, cell: np.ndarray, index: int, pixels: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill `cell` with a random view of a picture, and return the boxes and classes in it."""
        record, classes = self.records[index], self.classes[index]
        height, width = cell.shape[:2]
        matrix = warps.mirroring(rng) @ warps.zooming(rng, ZOOM, STRETCH)
        to_cached = warps.scaling(pixels.shape[1] / record.width, pixels.shape[0] / record.height)
        inside = geometry.clip(record.findings.boxes, record.width, record.height)
        moved = geometry.transform(np.vstack([inside, (0, 0, record.width, record.height)]), (matrix @ to_cached)[:2])
        boxes, reach = moved[:-1], moved[-1] + np.multiply((-width, -height, width, height), OVERHANG)
        holding = boxes[rng.integers(len(boxes))].tolist() if len(boxes) and rng.random() < AROUND_OBJECT else None
        left, top = warps.place_window(rng, reach.tolist(), width, height, holding)
        view = warps.relight(warps.warp(pixels, warps.shifting(-left, -top) @ matrix, width, height), rng, LIGHT, TINT)
        boxes, shown = warps.in_view(boxes - (left, top, left, top), width, height)
        shown &= classes >= 0
        cell[:] = view
        if (classes < 0).any():  # A crowd is neither object nor background: hide it, but not the objects inside it.
            for x1, y1, x2, y2 in boxes[classes < 0].astype(int):
                cell[y1:y2, x1:x2] = PADDING
            for x1, y1, x2, y2 in boxes[shown].astype(int):
                cell[y1:y2, x1:x2] = view[y1:y2, x1:x2]
        return boxes[shown], classes[shown]
