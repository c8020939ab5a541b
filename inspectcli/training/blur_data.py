"""The pictures that a deblurring network learns from: pairs, or sharp pictures that are blurred on the way."""

import logging
import threading
from dataclasses import replace
from pathlib import PurePosixPath

import cv2
import numpy as np

from inspectcli.core.errors import InputError, PictureError, counted, some
from inspectcli.core.pixels import to_grey8
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.loading import load_rgb
from inspectcli.ops.blur import simulate
from inspectcli.ops.blur.patches import best_places
from inspectcli.stages.each import random_for
from inspectcli.training.data import CACHE_BYTES

log = logging.getLogger(__name__)

type Pair = tuple[np.ndarray, np.ndarray]
"""Blurred and sharp RGB pictures."""

BLURRED, SHARP = "blurred", "sharp"
SMALLEST = 16
MOST_PICTURES, MOST_TILES = 2000, 8
VALIDATED_SIDE = 384
SHARP_SHARE = 0.06
"""Of the samples, these have no blur, so that the network learns to leave sharp parts alone."""


def records_of(stream: Stream, role: str, failures: Failures) -> list[Record]:
    """A source's sharp pictures or, if it has pairs, its blurred ones, each with the attribute `sharp`."""
    records = [record for record in failures.watch(stream.collect().records()) if not record.placeholder]
    source = stream.header.inputs[0] if stream.header.inputs else None
    name = source or role
    if source and source.name == BLURRED and source.with_name(SHARP).is_dir():
        raise InputError(f"{source}: holds the blurred half of the pairs; name {source.parent}, which holds both")
    if any(_key(record, BLURRED) for record in records):
        records = _paired(records, name)
    records = [record for record in records if record.status != "failed"]
    if tiny := [record.id for record in records if min(record.width, record.height) < SMALLEST]:
        log.warning("%s: left out %s under %d px: %s", name, counted(len(tiny), "picture"), SMALLEST, some(tiny, 3))
    if not (records := [record for record in records if min(record.width, record.height) >= SMALLEST]):
        raise InputError(f"{name}: has no picture to learn from; give sharp pictures, or {BLURRED}/ beside {SHARP}/")
    if len(records) > MOST_PICTURES:
        log.info("%s: %d of its %d pictures are used, evenly spread", name, MOST_PICTURES, len(records))
        records = [records[index] for index in np.linspace(0, len(records) - 1, MOST_PICTURES).astype(int)]
    return records


def _key(record: Record, folder: str) -> tuple[object, ...] | None:
    """What the two halves of a pair share, for a picture that lies below `folder`."""
    path = PurePosixPath(record.id.removesuffix(f"#frame={record.frame}"))
    folders = list(path.parts[:-1])
    if folder not in folders:
        return None
    folders.remove(folder)
    return *folders, path.stem, record.frame


def _paired(records: list[Record], name: object) -> list[Record]:
    blurred, sharp = ([(key, each) for each in records if (key := _key(each, half))] for half in (BLURRED, SHARP))
    partners, wanted = dict(sharp), dict(blurred)
    alone = [each.id for key, each in blurred if key not in partners]
    alone += [each.id for key, each in sharp if key not in wanted or partners[key] is not each]
    if alone:
        raise InputError(
            f"{name}: no partner for {some(alone, 10)}; each picture in {BLURRED}/ needs one of the same name in "
            f"{SHARP}/, so add or remove those"
        )
    pairs = [(each, partners[key]) for key, each in blurred if "failed" not in (each.status, partners[key].status)]
    if unlike := [
        f"{first.id} is {first.width} x {first.height} but {second.id} is {second.width} x {second.height}"
        for first, second in pairs
        if (first.width, first.height) != (second.width, second.height)
    ]:
        raise InputError(f"{name}: {some(unlike, 10)}; a pair must match pixel for pixel, so fix or remove those")
    return [replace(first, attributes=first.attributes | {SHARP: second}) for first, second in pairs]


class Tiles:
    """Keeps the most detailed parts of each picture, at its own scale, and cuts samples from them."""

    def __init__(self, records: list[Record], window: int, seed: int, failures: Failures) -> None:
        self.records, self.window, self.seed, self.failures = records, window, seed, failures
        self.side = 2 * window + 2 * simulate.REACH
        self.count = max(1, min(MOST_TILES, CACHE_BYTES // (len(records) * 6 * self.side**2)))
        self._tiles: dict[Record, list[Pair]] = {}
        self._validated: dict[Record, Pair | None] = {}
        self._failed: set[Record] = set()
        self._lock = threading.Lock()

    def _cut(self, record: Record, side: int, count: int) -> list[Pair]:
        """The two halves of each tile. They are one and the same where there is only a sharp picture."""
        try:
            first = load_rgb(record)
            second = load_rgb(record.attributes[SHARP]) if _is_pair(record) else first
        except PictureError as error:
            with self._lock:
                if record not in self._failed:
                    self._failed.add(record)
                    self.failures.add(error)
            return []
        places = best_places(to_grey8(second), side, count)
        if len(places) > 2:  # The background has to be learnt too.
            rng = random_for(record, self.seed)
            top, left = (int(rng.integers(max(1, length - side))) for length in second.shape[:2])
            places[-1] = np.s_[top : top + side, left : left + side]
        tiles = [(first[place], second[place].copy()) for place in places]
        return [(sharp if first is second else blurred.copy(), sharp) for blurred, sharp in tiles]

    def sample(self, number: int) -> Pair:
        """One training window. It depends on the seed and its number alone."""
        rng = np.random.default_rng([self.seed, number])
        for index in (rng.integers(len(self.records)) + np.arange(len(self.records))) % len(self.records):
            if (record := self.records[index]) not in self._tiles:
                self._tiles[record] = self._cut(record, self.side, self.count)
            if tiles := self._tiles[record]:
                break
        else:
            raise InputError("no training picture can be read; restore the pictures named above")
        first, second = tiles[rng.integers(len(tiles))]
        border = 0 if _is_pair(record) else simulate.REACH
        side = self.window + 2 * border
        top, left = (int(rng.integers(max(0, length - side) + 1)) for length in second.shape[:2])
        blurred, sharp = (_window(each, top, left, side) for each in (first, second))
        if rng.random() < SHARP_SHARE:
            blurred = sharp
        elif not _is_pair(record):
            sharp = np.ascontiguousarray(np.rot90(sharp[:: rng.choice([-1, 1])], rng.integers(4)))
            blurred = simulate.photographed(sharp, simulate.random_kernel(rng), rng)
        step = rng.choice([-1, 1])  # A rig's smear has its own angle, which half a turn keeps and a mirror would not.
        inner = np.s_[border : side - border, border : side - border]
        return blurred[inner][::step, ::step], sharp[inner][::step, ::step]

    def validation(self, record: Record) -> Pair | None:
        """A picture's most detailed part, with the same blur every time."""
        if record not in self._validated:
            pair = next(iter(self._cut(record, VALIDATED_SIDE, 1)), None)
            if pair and not _is_pair(record):
                rng = random_for(record, 0)
                pair = simulate.photographed(pair[1], simulate.random_kernel(rng), rng), pair[1]
            self._validated[record] = pair
        return self._validated[record]


def _is_pair(record: Record) -> bool:
    return isinstance(record.attributes.get(SHARP), Record)


def _window(pixels: np.ndarray, top: int, left: int, side: int) -> np.ndarray:
    part = pixels[top : top + side, left : left + side]
    return cv2.copyMakeBorder(part, 0, side - part.shape[0], 0, side - part.shape[1], cv2.BORDER_REFLECT)
