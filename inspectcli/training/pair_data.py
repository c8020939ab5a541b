"""The pairs that `train pair` learns from and is validated on: labelled ones, and ones made from single bolts."""

from dataclasses import dataclass, replace

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import InputError, PictureError
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.loading import picture_record
from inspectcli.io.pair_table import PAIR
from inspectcli.ops import made_pairs, surroundings
from inspectcli.ops.made_pairs import Cutout
from inspectcli.ops.sightings import Sighting
from inspectcli.stages.crop import crop
from inspectcli.stages.pair import CLOSE_UP, load_grey

VALIDATION_PAIRS, FEWEST_LABELLED = 200, 10
KEPT = 12_000
"""How many bolts are kept in memory, at about 150 kB each."""


@dataclass(frozen=True, slots=True)
class Material:
    """What one record gives to learn from."""

    cutout: Cutout
    before: np.ndarray | None
    """The earlier patch of a labelled pair. The later one is the cutout's."""


class Pairs:
    """Network inputs of `side` pixels. Each depends on the seed and its number alone."""

    def __init__(self, train: list[Record], val: list[Record], side: int, seed: int, failures: Failures) -> None:
        self.train, self.val, self.side, self.seed, self.failures = train, val, side, seed, failures
        self.made = 0 if enough_labels(val) else -(-VALIDATION_PAIRS // 2 // len(val)) * 2
        """How many pairs are made of each validation picture."""
        self._kept: dict[Record, Material | None] = {}
        self._validation: dict[Record, list[tuple[np.ndarray, bool]]] = {}

    def sample(self, number: int) -> tuple[np.ndarray, bool, float]:
        """A pair to learn from, whether it is loose, and its turn, which is NaN if the label does not give it."""
        rng = np.random.default_rng([self.seed, number])
        # Finding a bolt's outline takes many samples' time, so new bolts join gradually.
        among = 16 + number // 16
        record, material = self._drawn(rng, among)
        if material.before is not None and rng.random() < 0.5:
            facts, patches = record.attributes[PAIR], (material.before, material.cutout.bolt)
            loose, turn = facts["loose"], facts["rotation_deg"]
            turn = turn if turn is not None else np.nan if loose else 0
        else:
            loose = bool(rng.integers(2))
            turn, other = made_pairs.random_turn(rng, loose), self._drawn(rng, among)[1]
            ground = (other if rng.random() < 0.3 else material).cutout.ground
            patches = made_pairs.made_pair(material.cutout, ground, turn, rng)
        picture, mirrored = made_pairs.augmented(*patches, self.side, rng)
        return picture, loose, -turn if mirrored else turn

    def validation(self, record: Record) -> list[tuple[np.ndarray, bool]]:
        """The pairs of a validation picture, and whether each is loose."""
        if record not in self._validation and (material := self._material(record)):
            rng, cutout, pairs = np.random.default_rng([self.seed, self.val.index(record), 1]), material.cutout, []
            if material.before is not None:
                picture = made_pairs.plain(material.before, cutout.bolt, self.side)
                pairs.append((picture, record.attributes[PAIR]["loose"]))
            for loose in (False, True) * (self.made // 2):
                patches = made_pairs.made_pair(cutout, cutout.ground, made_pairs.random_turn(rng, loose), rng)
                pairs.append((made_pairs.augmented(*patches, self.side, rng)[0], loose))
            self._validation[record] = pairs
        return self._validation.get(record, [])

    def _drawn(self, rng: np.random.Generator, among: int) -> tuple[Record, Material]:
        start = int(rng.integers(min(among, len(self.train))))
        for step in range(len(self.train)):
            if material := self._material(record := self.train[(start + step) % len(self.train)]):
                return record, material
        raise InputError("no training picture can be read; restore the pictures named above")

    def _material(self, record: Record) -> Material | None:
        if record in self._kept:
            return self._kept[record]
        try:
            after, before = _sighting(record), None
            if facts := record.attributes.get(PAIR):
                earlier, _ = surroundings.aligned(_sighting(picture_record("", facts["before"])[0]), after)
                before = made_pairs.patch_of(earlier, after.top)
        except PictureError as error:
            self.failures.add(error)
            self._kept[record] = None
            return None
        material = Material(Cutout.of(after), before)
        if len(self._kept) < KEPT:
            self._kept[record] = material
        return material


def enough_labels(records: list[Record]) -> bool:
    labels = [record.attributes[PAIR]["loose"] for record in records if PAIR in record.attributes]
    return min(labels.count(True), labels.count(False)) >= FEWEST_LABELLED


def bolts_of(stream: Stream, failures: Failures) -> list[Record]:
    """A record for each bolt: each box where there are boxes, and else each picture."""
    records = [record for record in failures.watch(stream.collect().records()) if record.status != "failed"]
    if any((boxes.areas(each.findings.boxes) < 0.5 * each.width * each.height).any() for each in records):
        records = list(crop(Stream(stream.header, records), "objects", margin=0.45).records())
    if not (records := [replace(each, findings=Findings.of()) for each in records if not each.placeholder]):
        name = stream.header.inputs[0] if stream.header.inputs else "DATA"
        raise InputError(f"{name}: holds no readable bolt; give close-ups, photos with boxes, or a CSV of pairs")
    return records


def _sighting(record: Record) -> Sighting:
    if record.status == "failed":
        raise PictureError(record.error)
    return surroundings.close_up(load_grey(record, min(record.width, record.height) / CLOSE_UP))
