"""Training batches for a segmenter: augmented windows with their class numbers, most of them on a region."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch

from inspectcli.core.errors import InputError, PictureError
from inspectcli.core.masks import IGNORE, index_map
from inspectcli.core.pixels import PADDING
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures
from inspectcli.ops import warps
from inspectcli.ops.topology import Shapes, located
from inspectcli.stages.enhance import model_input
from inspectcli.training.data import CACHE_BYTES, Dataset
from inspectcli.training.mask_plan import MaskPlan

ON_REGION = 0.6
SPLICE = 0.5
"""How often part of a window shows another picture."""
UNWARPED = 0.4
"""How often a window with pixel-sized cells is only mirrored, since resampling blurs a hairline and its label."""
ZOOM, STRETCH, TILT = 0.35, 0.15, 12
LIGHT, TINT = 0.3, 0.08
RECOLOURED, SATURATION, GAMMA = 0.8, 0.4, 0.4
OVERHANG = 0.1
SPOTS = 16


@dataclass(frozen=True, slots=True)
class Sheet:
    """A picture at the model's scale, or a piece of a large one."""

    pixels: np.ndarray
    labels: np.ndarray
    spots: list[np.ndarray]
    """For each class on it, some (x, y) points on its regions."""


class MaskWindows:
    """A sample depends on the seed and its number alone, so a resumed training sees what an unbroken one would."""

    def __init__(self, data: Dataset, plan: MaskPlan, seed: int, failures: Failures) -> None:
        self.data, self.plan, self.seed, self.failures = data, plan, seed, failures
        self._order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(len(data.train)))
        self._sheets: dict[int, list[Sheet]] = {}
        self._unreadable: set[Record] = set()
        self._room = CACHE_BYTES
        self._lock = threading.Lock()

    def picture(self, record: Record) -> np.ndarray | None:
        """The RGB picture at the model's scale, or None if it cannot be read."""
        try:
            return model_input(record, self.plan.tiling.longest(record, self.plan.size), self.data.enhanced)
        except PictureError as error:
            with self._lock:
                if record not in self._unreadable:
                    self.failures.add(error)
                self._unreadable.add(record)
            if self._unreadable.issuperset(self.data.train):
                raise InputError("no training picture can be read; restore the pictures named above") from error
            return None

    def batch(self, first: int, count: int, upright: float = 0) -> Sequence[torch.Tensor]:
        """(B, side, side, 3) uint8 pictures, and (B, side / cell, side / cell) uint8 class numbers.

        The share `upright` of them are not turned over, even if the plan allows it.
        """
        side, cell = self.plan.window, self.plan.tiling.cell
        pictures = np.full((count, side, side, 3), PADDING, np.uint8)
        labels = np.full((count, side // cell, side // cell), IGNORE, np.uint8)
        for slot in range(count):
            rng = np.random.default_rng([self.seed, 1, first + slot])
            epoch, place = divmod(first + slot, len(self.data.train))
            owners, views = [int(self._order(epoch)[place])], [(pictures[slot], labels[slot])]
            if rng.random() < SPLICE:
                # A part's place in the whole tells what it is, so upright scenes are only spliced side by side.
                at, axis = int(rng.uniform(0.3, 0.7) * side) // cell, int(rng.random() >= 0.5 * self.plan.mirror[1])
                owners.append(int(rng.integers(len(self.data.train))))
                halves = np.split(pictures[slot], [at * cell], axis), np.split(labels[slot], [at], axis)
                views = list(zip(*halves, strict=True))
            for owner, (pixels, numbers) in zip(owners, views, strict=True):
                if sheets := self._sheets_of(owner):
                    matrix = self._turn(rng, self.plan.mirror[1] and rng.random() >= upright)
                    self._paint(pixels, numbers, _any(sheets, rng), matrix, rng)
        return torch.from_numpy(pictures), torch.from_numpy(labels)

    def _paint(
        self, pixels: np.ndarray, labels: np.ndarray, sheet: Sheet, matrix: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Fill part of a sample with a random part of a sheet, seen through a map about the origin."""
        (height, width), cell = pixels.shape[:2], self.plan.tiling.cell
        down, across = sheet.labels.shape
        # The window's centre may go as far as keeps it on the sheet, give or take the overhang.
        reach = np.abs(np.linalg.inv(matrix[:2, :2])) @ (width, height) * (0.5 - OVERHANG)
        reach = np.minimum(reach, (across - reach[0], down - reach[1])).clip(0)
        if sheet.spots and rng.random() < ON_REGION:
            centre = _any(_any(sheet.spots, rng), rng) + rng.uniform(-0.3, 0.3, 2) * min(width, height)
            reach = np.minimum(reach, 0.35 * min(width, height))
        else:
            centre = reach / 2 + rng.random(2) * ((across, down) - reach)  # Or the picture's edges are seldom seen.
        centre = centre.clip(reach, (across, down) - reach)
        matrix[:2, 2] = np.round((width / 2, height / 2) - matrix[:2, :2] @ centre)
        view = warps.relight(warps.warp(sheet.pixels, matrix, width, height), rng, LIGHT, TINT)
        pixels[:] = _recoloured(view, rng) if rng.random() < RECOLOURED * self.plan.variety else view
        centres = warps.shifting(-0.5, -0.5) @ warps.scaling(1 / cell, 1 / cell) @ matrix @ warps.shifting(0.5, 0.5)
        size = labels.shape[::-1]
        labels[:] = cv2.warpAffine(sheet.labels, centres[:2], size, flags=cv2.INTER_NEAREST, borderValue=(IGNORE,))

    def _turn(self, rng: np.random.Generator, over: bool) -> np.ndarray:
        """A random map about the origin."""
        matrix = warps.scaling(
            *(-1 if allowed and rng.random() < 0.5 else 1 for allowed in (self.plan.mirror[0], over))
        )
        if (free := self.plan.mirror[0] and over) and rng.random() < 0.5:
            matrix = matrix[[1, 0, 2]]
        if self.plan.tiling.cell == 1 and rng.random() < UNWARPED:
            return matrix
        tilt = 45 if free and rng.random() < 0.5 else TILT
        zoom = ZOOM * (1 + self.plan.variety * (self.plan.tiling.cell > 1))  # A hairline bears no more shrinking.
        return warps.turning(rng.uniform(-tilt, tilt)) @ warps.zooming(rng, zoom, STRETCH) @ matrix

    def _sheets_of(self, index: int) -> list[Sheet]:
        if (sheets := self._sheets.get(index)) is None:
            sheets = self._read(self.data.train[index], np.random.default_rng([self.seed, 2, index]))
            with self._lock:
                if (size := sum(4 * sheet.labels.size for sheet in sheets)) <= self._room:
                    self._sheets[index] = sheets
                    self._room -= size
        return sheets

    def _read(self, record: Record, rng: np.random.Generator) -> list[Sheet]:
        """A picture whole if its share of the cache holds it. Otherwise pieces of it, as decoding a 20 MP photo for
        each window would take a hundred times as long as learning from it."""
        if (pixels := self.picture(record)) is None:
            return []
        labels = index_map(record.findings, record.width, record.height, self.data.classes)
        labels = cv2.resize(labels, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        spots = self._spots(record, labels.shape[1] / record.width, rng)
        side = 2 * self.plan.window
        count = max(2, CACHE_BYTES // (4 * len(self.data.train) * side**2))
        if labels.size <= count * side**2:
            return [Sheet(pixels, labels, spots)]
        sheets, room = [], np.maximum(np.array(labels.shape[::-1]) - side, 0)
        for number in range(count):
            # Every other piece lies on a region, and the classes take turns.
            on_region = spots and number % 2 == 0
            corner = _any(spots[number // 2 % len(spots)], rng) - side / 2 if on_region else rng.random(2) * room
            left, top = np.clip(corner, 0, room).astype(int).tolist()
            piece, moved = np.s_[top : top + side, left : left + side], (own - (left, top) for own in spots)
            shown = (own[((own >= 0) & (own < side)).all(axis=1)] for own in moved)
            sheets.append(Sheet(pixels[piece].copy(), labels[piece].copy(), [own for own in shown if len(own)]))
        return sheets

    def _spots(self, record: Record, scale: float, rng: np.random.Generator) -> list[np.ndarray]:
        """For each class, points on its outlines. Each region has as many, so a small one is not passed over."""
        found = record.findings[~record.findings.crowd]
        owners, x, y = located(Shapes(found.masks, found.boxes).edges(np.arange(len(found))))
        bounds = owners.searchsorted(np.arange(len(found) + 1))[:, None]
        spots = np.column_stack([x, y])[rng.integers(bounds[:-1], bounds[1:], (len(found), SPOTS))] * scale
        return [spots[found.labels == name].reshape(-1, 2) for name in self.data.classes if name in found.labels]


def _recoloured(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another camera would render it: with its own saturation and tone curve."""
    saturation, gamma = np.exp(rng.uniform(-1, 1, 2) * (SATURATION, GAMMA))
    curve = (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)
    return cv2.LUT(cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) / 3), curve)


def _any[T](items: Sequence[T] | np.ndarray, rng: np.random.Generator) -> T:
    return items[int(rng.random() * len(items))]
