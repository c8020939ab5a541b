"""The decoded pixels that a detector's windows are cut from, in bounded memory however large the set is.

Decoding a large photo costs as much as learning from dozens of windows. So photos come into stock one by one, at a
rate that leaves most of the time for learning, and of a close view only the parts round objects and some background
are kept. Which photos are in stock depends on the sample's number alone, so a training is repeatable.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import fitted_size, resize
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures
from inspectcli.ops import tiling as cuts
from inspectcli.ops import warps
from inspectcli.ops.views import Tiling
from inspectcli.stages.enhance import model_input

STOCK_BYTES = 1400 << 20
FEW_PIXELS = 4e9
"""A set this small is decoded at once, if it fits."""
PATCH = 2
"""The side of a kept part, in windows."""
OBJECT_PATCHES, BACKGROUND_PATCHES = 32, 16
FIRST_VISITS = 8
PIXELS_PER_PIXEL = 6
"""How many pixels of photos are decoded in full for each pixel that is learnt from. Reduced, three times as many."""


@dataclass(frozen=True, slots=True, eq=False)
class Sheet:
    """A view of a photo, or a part of one."""

    pixels: np.ndarray
    from_photo: np.ndarray
    """The 3 x 3 map from the photo's pixels."""
    view: int
    whole: bool


@dataclass(frozen=True, slots=True)
class Visit:
    """What is kept of one decoding of a photo."""

    record: Record
    around: list[tuple[int, Sheet]]
    """Objects, each with the sheet that shows it at its own scale."""
    anywhere: list[Sheet]


class Stock:
    def __init__(
        self, records: Sequence[Record], size: int, tiling: Tiling, window: int, enhanced: bool, seed: int,
        failures: Failures,
    ) -> None:  # fmt: skip
        self.records, self.size, self.tiling, self.side = records, size, tiling, PATCH * window
        self.enhanced, self.seed, self.failures = enhanced, seed, failures
        self._order = lru_cache(4)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(len(records)))
        self._visits: dict[int, Future[Visit | None]] = {}
        self._failed: set[Record] = set()
        self._lock, self._decoder = threading.Lock(), ThreadPoolExecutor(1)
        photos = np.array([record.width * record.height for record in records])
        views = np.array([np.prod(self._sizes(record)[0]) for record in records])
        kept = np.minimum(views, [self._patch_pixels(record) for record in records])
        self.room = int(np.clip(STOCK_BYTES / (3 * kept.mean() * sum(np.square(tiling.views))), 2, len(records)))
        self.lasting = self.room == len(records) and bool((kept == views).all())
        """Whether a photo's first visit keeps all of it, for good."""
        self.at_once = self.lasting and photos.sum() <= FEW_PIXELS
        self.samples_a_visit = np.where(views * 4 > photos, photos, photos / 3).mean() / PIXELS_PER_PIXEL / window**2

    def draw(self, number: int, rng: np.random.Generator, *, in_turn: bool) -> Visit | None:
        """A photo for the sample `number`, or None if it cannot be read. Those drawn `in_turn` come round evenly."""
        count = len(self.records)
        arrived = count if self.at_once else FIRST_VISITS + int(number / max(1, self.samples_a_visit))
        if self.lasting and arrived >= count:
            epoch, place = divmod(number, count)
            return self._visit(int(self._order(epoch + 1)[place] if in_turn else rng.integers(count))).result()
        visit = self._visit(int(rng.integers(max(0, arrived - self.room), arrived)))
        with self._lock:
            if arrived not in self._visits:  # The next one is decoded while the network learns.
                self._visits[arrived] = self._decoder.submit(self._decode, arrived)
                for old in [old for old in self._visits if old < arrived - self.room - FIRST_VISITS]:
                    del self._visits[old]
        return visit.result()

    def _visit(self, number: int) -> Future[Visit | None]:
        with self._lock:
            if number in self._visits:
                return self._visits[number]
            future = self._visits[number] = Future()
        try:
            future.set_result(self._decode(number))
        except BaseException as error:  # Another thread may be waiting for this photo.
            future.set_exception(error)
        return future

    def _sizes(self, record: Record) -> list[tuple[int, int]]:
        first = self.tiling.sides(record.width, record.height, self.size)[0]
        return [fitted_size(record.width, record.height, max(1, round(first * view))) for view in self.tiling.views]

    def _patch_pixels(self, record: Record) -> int:
        return (min(len(record.findings), OBJECT_PATCHES) + BACKGROUND_PATCHES) * self.side**2

    def _decode(self, number: int) -> Visit | None:
        epoch, place = divmod(number, len(self.records))
        record, rng = self.records[self._order(epoch)[place]], np.random.default_rng([self.seed, 2, number])
        sizes, found = self._sizes(record), record.findings
        try:
            pixels = model_input(record, max(sizes[0]), self.enhanced)
        except PictureError as error:
            if record not in self._failed:
                self._failed.add(record)
                self.failures.add(error)
            return None
        homes = self.tiling.home(
            boxes.sizes(found.boxes).max(axis=1) * max(sizes[0]) / max(record.width, record.height)
        )
        around: list[tuple[int, Sheet]] = []
        anywhere: list[Sheet] = []
        for view, (width, height) in enumerate(sizes):
            pixels = resize(pixels, width, height)
            whole = Sheet(pixels, warps.scaling(width / record.width, height / record.height), view, True)
            objects = np.flatnonzero((homes == view) & ~found.crowd)
            if width * height <= self._patch_pixels(record):
                around += [(index, whole) for index in objects.tolist()]
                anywhere += [whole] * (1 if view else min(BACKGROUND_PATCHES, round(1 / self.tiling.views[-1])))
                continue
            for index in rng.permutation(objects)[:OBJECT_PATCHES].tolist():
                around.append((index, self._patch(whole, boxes.transform(found.boxes[[index]], whole.from_photo)[0])))
            anywhere += [self._patch(whole, np.tile(spot, 2)) for spot in _spots(pixels, rng)]
        return Visit(record, around, anywhere)

    def _patch(self, whole: Sheet, box: np.ndarray) -> Sheet:
        height, width = whole.pixels.shape[:2]
        left, top, right, bottom = cuts.around(box.clip(0, (width, height) * 2), width, height, 0, (self.side,) * 2)
        pixels = whole.pixels[top:bottom, left:right].copy()
        return Sheet(pixels, warps.shifting(-left, -top) @ whole.from_photo, whole.view, False)


def _spots(pixels: np.ndarray, rng: np.random.Generator, step: int = 8) -> np.ndarray:
    """Places for background. Most of a photo is plain, and false alarms come from where it is busy."""
    busy = np.abs(cv2.Laplacian(np.ascontiguousarray(pixels[::step, ::step, 1]), cv2.CV_32F)).ravel() ** 2
    odds = busy.astype(float) + 0.5 * busy.mean() + 1e-6
    rows, columns = np.divmod(
        rng.choice(len(odds), BACKGROUND_PATCHES, p=odds / odds.sum()), -(-pixels.shape[1] // step)
    )
    return np.column_stack([columns, rows]) * step
