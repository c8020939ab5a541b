"""The decoded pixels that training windows are cut from, in bounded memory however large the set is.

Decoding a large photo costs as much as learning from dozens of windows. So photos come into stock one by one, at a
rate that leaves most of the time for learning, and of a close view only the parts round objects and some background
are kept. Which photos are in stock depends on the sample's number alone, so a training is repeatable.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import InputError, PictureError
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
    view: int = 0
    labels: np.ndarray | None = None
    """A segmenter's class number for each pixel."""

    def around(self, box: np.ndarray, side: int) -> Sheet:
        """A copy of the part round a box of this sheet, of at least `side` each way."""
        height, width = self.pixels.shape[:2]
        left, top, right, bottom = cuts.around(box.clip(0, (width, height) * 2), width, height, 0, (side, side))
        part, moved = np.s_[top:bottom, left:right], warps.shifting(-left, -top) @ self.from_photo
        labels = None if self.labels is None else self.labels[part].copy()
        return Sheet(self.pixels[part].copy(), moved, self.view, labels)


@dataclass(frozen=True, slots=True)
class Visit[T = int]:
    """What is kept of one decoding of a photo."""

    record: Record
    around: list[tuple[T, Sheet]]
    """Objects, each with the sheet that shows it at its own scale."""
    anywhere: list[Sheet]


class Supply[T](ABC):
    """Decides when photos are decoded and which parts are kept. A task says what its objects `T` are."""

    PIXEL_BYTES = 3

    def __init__(self, records: Sequence[Record], window: int, enhanced: bool, seed: int, failures: Failures) -> None:
        self.records, self.side = records, PATCH * window
        self.enhanced, self.seed, self.failures = enhanced, seed, failures
        self._order = lru_cache(4)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(len(records)))
        self._visits: dict[int, Future[Visit[T] | None]] = {}
        self._failed: set[Record] = set()
        self._lock, self._decoder = threading.Lock(), ThreadPoolExecutor(1)
        photos = np.array([record.width * record.height for record in records])
        areas = np.array([self._sizes(record) for record in records]).prod(axis=2)
        views = areas[:, 0]
        kept = np.minimum(views, [self._patch_pixels(record) for record in records])
        usual_bytes = self.PIXEL_BYTES * (kept * areas.sum(axis=1) / views).mean()
        self.room = int(np.clip(STOCK_BYTES / usual_bytes, 2, len(records)))
        self.lasting = self.room == len(records) and bool((kept == views).all())
        """Whether a photo's first visit keeps all of it, for good."""
        self.at_once = self.lasting and photos.sum() <= FEW_PIXELS
        self.samples_a_visit = np.where(views * 4 > photos, photos, photos / 3).mean() / PIXELS_PER_PIXEL / window**2

    @abstractmethod
    def _sizes(self, record: Record) -> list[tuple[int, int]]:
        """The width and height of each view of a photo, the closest first."""

    @abstractmethod
    def _keep(self, record: Record, pixels: np.ndarray, rng: np.random.Generator) -> Visit[T]:
        """What is kept of a photo, given its closest view. It goes through `_cut`."""

    def draw(self, number: int, rng: np.random.Generator, *, in_turn: bool) -> Visit[T] | None:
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

    def _visit(self, number: int) -> Future[Visit[T] | None]:
        with self._lock:
            if number in self._visits:
                return self._visits[number]
            future = self._visits[number] = Future()
        try:
            future.set_result(self._decode(number))
        except BaseException as error:  # Another thread may be waiting for this photo.
            future.set_exception(error)
        return future

    def _decode(self, number: int) -> Visit[T] | None:
        epoch, place = divmod(number, len(self.records))
        record = self.records[self._order(epoch)[place]]
        try:
            pixels = model_input(record, max(self._sizes(record)[0]), self.enhanced)
        except PictureError as error:
            self.failures.add(error)
            self._failed.add(record)
            if self._failed.issuperset(self.records):
                raise InputError("no training picture can be read; restore the pictures named above") from error
            return None
        return self._keep(record, pixels, np.random.default_rng([self.seed, 2, number]))

    def _objects(self, record: Record) -> int:
        return len(record.findings)

    def _patch_pixels(self, record: Record) -> int:
        return (min(self._objects(record), OBJECT_PATCHES) + BACKGROUND_PATCHES) * self.side**2

    def _cut(
        self, record: Record, whole: Sheet, objects: list[T], places: np.ndarray, rng: np.random.Generator, times: int
    ) -> Visit[T]:
        """A small view whole, as that many `times` a background. Of a large one, the parts round some of the objects,
        whose `places` are boxes on the photo, and some others."""
        if whole.pixels[..., 0].size <= self._patch_pixels(record):
            return Visit(record, [(each, whole) for each in objects], [whole] * times)
        places, chosen = boxes.transform(places, whole.from_photo), rng.permutation(len(objects)).tolist()
        around = [(objects[index], whole.around(places[index], self.side)) for index in chosen[:OBJECT_PATCHES]]
        return Visit(record, around, [whole.around(np.tile(spot, 2), self.side) for spot in _spots(whole.pixels, rng)])


class Stock(Supply[int]):
    """A detector's supply. An object is an index into the findings, and is kept in the view that learns it."""

    def __init__(
        self, records: Sequence[Record], size: int, tiling: Tiling, window: int, enhanced: bool, seed: int,
        failures: Failures,
    ) -> None:  # fmt: skip
        self.size, self.tiling = size, tiling
        super().__init__(records, window, enhanced, seed, failures)

    def _sizes(self, record: Record) -> list[tuple[int, int]]:
        first = self.tiling.sides(record.width, record.height, self.size)[0]
        return [fitted_size(record.width, record.height, max(1, round(first * view))) for view in self.tiling.views]

    def _keep(self, record: Record, pixels: np.ndarray, rng: np.random.Generator) -> Visit:
        sizes, found, visit = self._sizes(record), record.findings, Visit(record, [], [])
        homes = self.tiling.home(
            boxes.sizes(found.boxes).max(axis=1) * max(sizes[0]) / max(record.width, record.height)
        )
        for view, (width, height) in enumerate(sizes):
            pixels = resize(pixels, width, height)
            whole = Sheet(pixels, warps.scaling(width / record.width, height / record.height), view)
            objects = np.flatnonzero((homes == view) & ~found.crowd)
            times = 1 if view else min(BACKGROUND_PATCHES, round(1 / self.tiling.views[-1]))
            own = self._cut(record, whole, objects.tolist(), found.boxes[objects], rng, times)
            visit.around.extend(own.around)
            visit.anywhere.extend(own.anywhere)
        return visit


def _spots(pixels: np.ndarray, rng: np.random.Generator, step: int = 8) -> np.ndarray:
    """Places for background. Most of a photo is plain, and false alarms come from where it is busy."""
    busy = np.abs(cv2.Laplacian(np.ascontiguousarray(pixels[::step, ::step, 1]), cv2.CV_32F)).ravel() ** 2
    odds = busy.astype(float) + 0.5 * busy.mean() + 1e-6
    rows, columns = np.divmod(
        rng.choice(len(odds), BACKGROUND_PATCHES, p=odds / odds.sum()), -(-pixels.shape[1] // step)
    )
    return np.column_stack([columns, rows]) * step
