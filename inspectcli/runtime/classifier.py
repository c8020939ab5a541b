"""From a picture to its class, or to the defects that a scan finds, on any engine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from inspectcli.core import boxes as geometry
from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import resize
from inspectcli.core.records import Findings, Record
from inspectcli.ops import blocks, tiling
from inspectcli.runtime.engines import Engine

type Side = Annotated[int, msgspec.Meta(gt=1)]
type Layout = tuple[int, int]
"""The columns and rows of blocks on a frame."""

EVEN_ODDS = 0.5
BATCH_PIXELS = 80_000
"""Blocks are run in batches small enough for a core's cache."""
TILE = 1100
SUSPECT = 0.3
"""A block that gets this share of the threshold in the shared pass is scored again by itself."""


class Blocks(msgspec.Struct, frozen=True, kw_only=True):
    """What a classifier takes for one block. It is the manifest's `tiling`."""

    size: tuple[Side, Side]
    """The width and height of the network's input."""
    block: tuple[Side, Side]
    """The same in the pixels of the pictures that it learnt from."""
    scales: tuple[float, ...]
    """A scan sees the frame at each of these. At 0.5 a block covers twice the width."""
    across: int | None = None
    """Blocks grow until no more than this many lie side by side along a frame's longer side."""
    shared: bool = False
    """Whether the graph can score all the blocks of a frame in one pass."""
    cut: bool = False
    """Whether it learnt from blocks cut out of photos, rather than from whole pictures."""

    def growth(self, record: Record) -> float:
        longer = max(record.width / self.block[0], record.height / self.block[1])
        return max(1, longer / self.across) if self.across else 1

    def layouts(self, record: Record) -> list[Layout]:
        """One for each scale that differs from the others, finest first."""
        width, height = (side * self.growth(record) for side in self.block)
        scales = sorted(self.scales, reverse=True)
        return list(dict.fromkeys(blocks.layout(record.width, record.height, (width / s, height / s)) for s in scales))

    def frame(self, layout: Layout) -> tuple[int, int]:
        """The width and height to which a picture is brought for a layout."""
        return (layout[0] + 1) * self.size[0] // 2, (layout[1] + 1) * self.size[1] // 2

    def longest(self, record: Record, layout: Layout) -> int:
        """The longer side at which to decode a picture for a layout."""
        width, height = self.frame(layout)
        return math.ceil(max(record.width, record.height) * min(1, max(width / record.width, height / record.height)))


def verdicts(scores: np.ndarray, sound: int | None, threshold: float) -> np.ndarray:
    """The class of each row of scores. It is `sound` only if all defects together score less than the threshold."""
    if sound is None:
        return scores.argmax(axis=-1)
    likeliest = np.where(np.arange(scores.shape[-1]) == sound, -1, scores).argmax(axis=-1)
    return np.where(doubt(scores, sound) >= threshold, likeliest, sound)


def doubt(scores: np.ndarray, sound: int) -> np.ndarray:
    """The score for there being a defect of any class."""
    return (1 - scores[..., sound].astype(np.float64)).round(6).clip(0, 1)


def score_blocks(engine: Engine, stack: np.ndarray, chosen: tuple[np.ndarray, ...]) -> np.ndarray:
    """(N, classes) for the blocks `stack[chosen]`, of which there must be some, each seen by itself."""
    count, (height, width) = len(chosen[0]), stack.shape[-3:-1]
    batch = 1 if count == 1 else max(1, BATCH_PIXELS // (width * height))
    rows = np.resize(np.arange(count), (-(-count // batch), batch))  # Each shape is compiled, so batches are all full.
    return np.concatenate([engine(stack[tuple(axis[row] for axis in chosen)])[0][:, 0] for row in rows])[:count]


@dataclass(frozen=True, slots=True)
class Classifier:
    """Its methods take a record's picture as RGB, at the size that `Blocks.longest` gives for its finest layout."""

    engine: Engine
    blocks: Blocks
    classes: Sequence[str]
    sound: int | None
    threshold: float

    def whole(self, record: Record, pixels: np.ndarray, layouts: Sequence[Layout]) -> Findings:
        """One finding for the picture. Of several blocks, the worst decides."""
        scores = np.concatenate([grid.reshape(-1, len(self.classes)) for grid in self._grids(record, pixels, layouts)])
        own = scores[scores.max(axis=1).argmax() if self.sound is None else scores[:, self.sound].argmin()]
        label = self.classes[int(verdicts(own, self.sound, self.threshold))]
        by_class = dict(zip(self.classes, own.astype(np.float64).round(6).tolist(), strict=True))
        box = 0, 0, record.width, record.height
        return Findings.of([box], [label], [by_class[label]], attributes=[{"scores": by_class}])

    def scan(self, record: Record, pixels: np.ndarray, layouts: Sequence[Layout], floor: float) -> Findings:
        """The defects that score from `floor` up, best first. Coarser scales add only what finer ones left unseen."""
        assert self.sound is not None
        found, weak = Findings.of(), []
        for grid in self._grids(record, pixels, layouts):
            windows = blocks.windows(record.width, record.height, *grid.shape[1::-1])
            # A block that holds only the edge of a defect often mistakes its class, so its neighbours have a say.
            scores, kinds = doubt(grid, self.sound), verdicts(blocks.with_neighbours(grid), self.sound, 0)
            new = (scores >= self.threshold) & _clear(windows.reshape(-1, 4), found).reshape(scores.shape)
            cell = np.tile(windows[0, 0, 2:] / 2, 2)
            for kind in np.unique(kinds[new]).tolist():
                boxes, best = zip(*blocks.regions(scores, new & (kinds == kind)), strict=True)
                found = Findings.join([found, Findings.of(boxes * cell, [self.classes[kind]] * len(best), best)])
            # Below the threshold blocks are not joined: from a low floor they would all become one.
            own = blocks.peaks(scores) & (scores >= floor) & (scores < self.threshold)
            weak.append(Findings.of(windows[own], [self.classes[kind] for kind in kinds[own]], scores[own]))
        for each in weak:
            found = Findings.join([found, each[_clear(each.boxes, found)]])
        found = Findings.of(found.boxes.round(2), list(found.labels), found.scores)[found.scores >= floor]
        return found[np.argsort(-found.scores, kind="stable")]

    def _grids(self, record: Record, pixels: np.ndarray, layouts: Sequence[Layout]) -> Iterator[np.ndarray]:
        """(rows, columns, classes) scores for each layout."""
        for columns, rows in layouts:
            frame = resize(pixels, *self.blocks.frame((columns, rows)))
            if self.blocks.shared and self.sound is not None and columns * rows > 1:
                # In a shared pass a block sees its neighbours, as none did in training. So that pass only screens.
                grid = self._shared(frame, columns, rows)
                alone = doubt(grid, self.sound) >= SUSPECT * self.threshold
            else:
                grid, alone = np.zeros((rows, columns, len(self.classes)), np.float32), np.ones((rows, columns), bool)
            if alone.any():
                grid[alone] = score_blocks(self.engine, blocks.views(frame, self.blocks.size), alone.nonzero())
            if not np.isfinite(grid).all():
                raise PictureError(f"{record.path}: the model's scores are not numbers; train it again")
            yield grid

    def _shared(self, frame: np.ndarray, columns: int, rows: int) -> np.ndarray:
        across, down = (side // 2 for side in self.blocks.size)
        wide, high = (-(-count // -(-count * step // TILE)) for count, step in ((columns, across), (rows, down)))
        grid = np.empty((rows, columns, len(self.classes)), np.float32)
        for left, top, right, bottom in tiling.grid(columns, rows, (wide, high), 0):
            tile = np.ascontiguousarray(
                frame[None, top * down : (bottom + 1) * down, left * across : (right + 1) * across]
            )
            grid[top:bottom, left:right] = self.engine(tile)[0].reshape(high, wide, -1)
        return grid


def _clear(boxes: np.ndarray, found: Findings) -> np.ndarray:
    """Which boxes overlap no finding."""
    return ~geometry.overlaps(boxes, found.boxes).any(axis=1)
