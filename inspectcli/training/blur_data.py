"""The pictures that a deblurring network learns from: pairs, or sharp pictures that are blurred on the way."""

import logging
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np

from inspectcli.core.errors import InputError, PictureError, counted, some
from inspectcli.core.pixels import to_grey8, upright
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.loading import load_rgb
from inspectcli.ops.blur import cells, simulate
from inspectcli.ops.blur.diagnosis import diagnose
from inspectcli.ops.blur.draft import Draft
from inspectcli.ops.blur.patches import best_places
from inspectcli.ops.blur.spectrum import Spectrum
from inspectcli.stages.each import random_for
from inspectcli.training.data import CACHE_BYTES

log = logging.getLogger(__name__)

BLURRED, SHARP = "blurred", "sharp"
SMALLEST = 16
MOST_PICTURES, MOST_TILES = 2000, 8
VALIDATED_SIDE = 384
CONTEXT = 24
"""How much of its surroundings a window is blurred and deconvolved with."""
SHARP_SHARE, STILL_SHARE = 0.08, 0.12
"""Of the samples, these have no blur, or none in one part, so that the network learns to leave sharp parts alone."""
LOOSE_SHARE = 0.08
"""These get the gentle draft that glints and a loose kernel call for."""


class Pair(NamedTuple):
    """Two RGB pictures."""

    blurred: np.ndarray
    sharp: np.ndarray
    draft: Draft | None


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

    def __init__(self, records: list[Record], window: int, seed: int, failures: Failures, *, drafted: bool) -> None:
        self.records, self.window, self.seed, self.failures, self.drafted = records, window, seed, failures, drafted
        self.side = 7 * window // 4 + 2 * CONTEXT
        self.count = max(1, min(MOST_TILES, CACHE_BYTES // (len(records) * 6 * self.side**2)))
        self._tiles: dict[Record, list[Pair]] = {}
        self._validated: dict[Record, Pair | None] = {}

    def _draft(self, blurred: np.ndarray) -> Draft | None:
        return Draft.of(grey := to_grey8(blurred), diagnose(grey, bold=True)) if self.drafted else None

    def _cut(self, record: Record, side: int, count: int) -> list[Pair]:
        """A picture's tiles. Where there is only a sharp picture, their two halves are one and the same."""
        try:
            first = load_rgb(record)
            second = load_rgb(record.attributes[SHARP]) if _is_pair(record) else first
        except PictureError as error:
            self.failures.add(error)
            return []
        places = best_places(to_grey8(second), side, count)
        if len(places) > 2:  # The background has to be learnt too.
            rng = random_for(record, self.seed)
            top, left = (int(rng.integers(max(1, length - side))) for length in second.shape[:2])
            places[-1] = np.s_[top : top + side, left : left + side]
        if first is second:
            return [Pair(tile := first[place].copy(), tile, None) for place in places]
        draft = self._draft(first)
        return [Pair(first[place].copy(), second[place].copy(), draft) for place in places]

    def _tile(self, rng: np.random.Generator) -> Pair:
        for index in np.roll(np.arange(len(self.records)), -rng.integers(len(self.records))):
            if (record := self.records[index]) not in self._tiles:
                self._tiles[record] = self._cut(record, self.side, self.count)
            if tiles := self._tiles[record]:
                return tiles[rng.integers(len(tiles))]
        raise InputError("no training picture can be read; restore the pictures named above")

    def sample(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """A network's input for one window, and what it should make. They depend on the seed and the number alone."""
        rng = np.random.default_rng([self.seed, number])
        tile, side = self._tile(rng), self.window + 2 * CONTEXT
        top, left = (int(rng.integers(max(0, length - side) + 1)) for length in tile.sharp.shape[:2])
        blurred, sharp = (_window(each, top, left, side) for each in (tile.blurred, tile.sharp))
        blurred, sharp, draft = _simulated(sharp, rng) if tile.blurred is tile.sharp else (blurred, sharp, tile.draft)
        if rng.random() < SHARP_SHARE:
            blurred, draft = sharp, draft if rng.random() < 0.3 else Draft()
        if rng.random() < 0.5:  # A rig's smear has its own angle, which half a turn keeps and a mirror would not.
            blurred, sharp = (cv2.flip(each, -1) for each in (blurred, sharp))
        # Most windows keep clear of the ripples at a draft's edges, but a picture has edges too.
        top, left = rng.choice([0, CONTEXT, 2 * CONTEXT], 2, p=[0.1, 0.8, 0.1])
        cell = cells.SIDE if self.drafted else 1
        inner = np.s_[top // cell : (top + self.window) // cell, left // cell : (left + self.window) // cell]
        if draft and self.drafted:
            planes = cells.split(blurred)
            blurred, sharp = draft.cells(planes), cells.packed(*cells.differences(cells.split(sharp), planes))
        return blurred[inner], sharp[inner]

    def validation(self, record: Record) -> Pair | None:
        """A picture's most detailed part, with the same blur every time. Its kernel is found as `deblur` finds it."""
        if record not in self._validated:
            pair = next(iter(self._cut(record, VALIDATED_SIDE, 1)), None)
            if pair and not _is_pair(record):
                rng = random_for(record, 0)
                blurred = simulate.photographed(pair.sharp, simulate.random_kernel(rng), rng)
                pair = Pair(blurred, pair.sharp, self._draft(blurred))
            self._validated[record] = pair
        return self._validated[record]


def _simulated(sharp: np.ndarray, rng: np.random.Generator) -> Pair:
    """A window is too small to find its kernel in, so its draft is told the true one, with an estimate's faults."""
    sharp = upright(sharp, int(rng.integers(1, 9)))
    blurred = simulate.photographed(sharp, kernel := simulate.random_kernel(rng), rng)
    noise = Spectrum(to_grey8(blurred)[None, :64, :64].astype(np.float32)).noise
    if rng.random() < STILL_SHARE:
        corners = rng.integers(-len(sharp), 2 * len(sharp), (3, 2), np.int32)
        cv2.copyTo(sharp, cv2.fillConvexPoly(np.zeros(sharp.shape[:2], np.uint8), corners, 1), blurred)
    loose = float(rng.random() < LOOSE_SHARE)
    return Pair(blurred, sharp, Draft(simulate.misjudged(kernel, rng), noise + loose * rng.uniform(1, 4), loose))


def _is_pair(record: Record) -> bool:
    return isinstance(record.attributes.get(SHARP), Record)


def _window(pixels: np.ndarray, top: int, left: int, side: int) -> np.ndarray:
    part = pixels[top : top + side, left : left + side]
    return cv2.copyMakeBorder(part, 0, side - part.shape[0], 0, side - part.shape[1], cv2.BORDER_REFLECT)
