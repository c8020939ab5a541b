"""The blocks that a classifier learns from or is scored on. A picture that has one class is one block."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.core.pixels import resize
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures
from inspectcli.ops import blocks as grids
from inspectcli.ops import warps
from inspectcli.ops.block_labels import UNCLEAR, label_blocks
from inspectcli.runtime.classifier import Blocks, Layout
from inspectcli.stages.each import random_for
from inspectcli.training.classify_plan import Classes
from inspectcli.training.data import CACHE_BYTES, Pictures

FEWEST_KEPT = 4
MOST_SOUND = 0.55
"""The share of the samples that the sound class gets at most."""
REACH = 10
"""The pixels that each of zooming, turning and shifting may move a sample's edge by. Being the same at every size, it
is bold with a small patch but seldom cuts a small defect off a large picture."""
LIGHT, TINT = 0.2, 0.05
ATTEMPTS = 200


@dataclass(frozen=True, slots=True)
class Cuts:
    """The blocks that are taken from one picture."""

    layouts: list[Layout]
    places: np.ndarray
    """(N, 3): which layout, and the row and column in it."""
    labels: np.ndarray
    weights: np.ndarray
    """How many of the picture's blocks each stands for."""


class BlockSet:
    """Keeps about `most` of the blocks of some records, up to half of them sound. Photos are cut when first needed."""

    def __init__(
        self, records: Sequence[Record], data: Classes, blocks: Blocks, most: int, seed: int, failures: Failures
    ) -> None:
        self.data, self.blocks, self.seed = data, blocks, seed
        self.sound = None if data.background is None else data.classes.index(data.background)
        self.cuts = {record: self._choose(record, max(FEWEST_KEPT, most // len(records) // 2)) for record in records}
        self.places = [(record, row) for record, own in self.cuts.items() for row in range(len(own.labels))]
        self.labels = np.concatenate([own.labels for own in self.cuts.values()])
        self.counts = np.bincount(self.labels, minlength=len(data.classes))
        self._pictures = Pictures(
            lambda record: blocks.longest(record, self.cuts[record].layouts[0]),
            failures,
            enhanced=data.enhanced,
            room=0,
        )
        self._kept: dict[Record, np.ndarray] = {}
        self._room, self._lock = CACHE_BYTES, threading.Lock()
        self._odds = np.cumsum((self._shares() / np.maximum(self.counts, 1))[self.labels])

    def _choose(self, record: Record, quota: int) -> Cuts:
        if not self.blocks.cut:
            own = [self.data.classes.index(label) for label in record.findings.labels if label in self.data.classes]
            return Cuts([(1, 1)], np.zeros((len(own), 3), int), np.array(own, int), np.ones(len(own)))
        assert self.sound is not None
        layouts, rng = self.blocks.layouts(record), random_for(record, self.seed)
        windows = np.vstack([grids.windows(record.width, record.height, *each).reshape(-1, 4) for each in layouts])
        places = np.vstack(
            [np.insert(np.argwhere(np.ones(each[::-1])), 0, n, axis=1) for n, each in enumerate(layouts)]
        )
        labels = label_blocks(windows, record.findings, self.data.classes, self.sound)
        weights = np.zeros(len(labels))
        for kind in (labels == self.sound, (labels != self.sound) & (labels != UNCLEAR)):
            taken = rng.permutation(np.flatnonzero(kind))[:quota]
            weights[taken] = kind.sum() / max(1, len(taken))
        return Cuts(layouts, places[weights > 0], labels[weights > 0], weights[weights > 0])

    def _shares(self) -> np.ndarray:
        """How often each class is drawn. Rare ones come more often than they occur, as a miss costs the most."""
        shares = np.sqrt(self.counts)
        if self.sound is not None:
            others = shares.sum() - shares[self.sound]
            shares[self.sound] = min(shares[self.sound], others * MOST_SOUND / (1 - MOST_SOUND))
        return shares

    def pixels(self, record: Record) -> np.ndarray | None:
        """(N, height, width, 3): a picture's blocks as a scan would see them, or None if it cannot be read."""
        if record in self._kept:
            return self._kept[record]
        own, picture = self.cuts[record], self._pictures[record]
        if picture is None or not len(own.labels):
            return None
        views = [grids.views(resize(picture, *self.blocks.frame(each)), self.blocks.size) for each in own.layouts]
        stack = np.stack([views[layout][row, column] for layout, row, column in own.places.tolist()])
        with self._lock:
            if stack.nbytes <= self._room and record not in self._kept:
                self._kept[record] = stack
                self._room -= stack.nbytes
        return stack

    def block(self, index: int) -> np.ndarray | None:
        record, row = self.places[index]
        return None if (stack := self.pixels(record)) is None else stack[row]

    def samples(self, first: int, count: int, turning: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Augmented blocks, their indices, and which were turned by a right angle, as half are if `turning`."""
        rng = np.random.default_rng([self.seed, 1, first])
        turned = rng.random(count) < 0.5 * turning
        indices, pictures = zip(*(self._draw(rng) for _ in range(count)), strict=True)
        views = [_augment(pixels, rng, turn) for pixels, turn in zip(pictures, turned.tolist(), strict=True)]
        return np.stack(views), np.array(indices), turned

    def _draw(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        for _ in range(ATTEMPTS):
            index = int(self._odds.searchsorted(rng.random() * self._odds[-1]))
            if (pixels := self.block(index)) is not None:
                return index, pixels
        raise InputError("hardly any training picture can be read; restore the pictures named above")


def _augment(pixels: np.ndarray, rng: np.random.Generator, turn: bool) -> np.ndarray:
    """Mirror, zoom, turn, shift and relight. What comes into view is the block's own mirror image."""
    height, width = pixels.shape[:2]
    reach = min(REACH, max(width, height) / 10)
    share = 2 * reach / max(width, height)
    zoom, stretch, angle, x, y, across, down = rng.uniform(-1, 1, 7).tolist()
    zoom = zoom * share if zoom < 0 else zoom * max(share, 0.15)  # Zooming out loses nothing.
    cos, sin = math.cos(angle * share), math.sin(angle * share)
    scale = [
        math.copysign(math.exp(zoom + sign * stretch * share / 2), side) for sign, side in ((1, across), (-1, down))
    ]
    linear = np.array([[cos, -sin], [sin, cos]])[:, :: -1 if turn else 1] * scale
    centre = np.array([width - 1, height - 1]) / 2
    to_block = np.column_stack([linear, centre + (x * reach / 2, y * reach / 2) - linear @ centre])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(pixels, to_block, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT_101)
    return warps.relight(view, rng, LIGHT, TINT)
