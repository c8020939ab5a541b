"""Training a network to tell turned bolts from unturned ones, on labelled pairs or on pairs that it makes."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from inspectcli.core import boxes
from inspectcli.core.errors import InputError, PictureError, counted
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io import bolt_table, pair_table
from inspectcli.io.loading import picture_record
from inspectcli.io.model_file import Manifest
from inspectcli.io.pair_table import PAIR
from inspectcli.ops import made_pairs, surroundings
from inspectcli.ops.made_pairs import Cutout
from inspectcli.ops.sightings import Sighting
from inspectcli.runtime.engines import Engine
from inspectcli.stages.crop import crop
from inspectcli.stages.pair import CLOSE_UP, load_grey
from inspectcli.training import job
from inspectcli.training.data import Dataset, divide
from inspectcli.training.settings import Phase, Plan, Preset, Recipe, Settings

log = logging.getLogger(__name__)

VALIDATION_PAIRS, FEWEST_LABELLED = 200, 10
KEPT = 12_000
"""How many bolts are kept in memory, at about 150 kB each."""

type Scores = tuple[np.ndarray, np.ndarray]
"""For each validation pair, whether it is loose and the network's score."""


@dataclass(frozen=True, slots=True)
class Material:
    """What one record gives to learn from."""

    cutout: Cutout
    before: np.ndarray | None
    """The earlier patch of a labelled pair. The later one is the cutout's."""


class Job(job.Job[Plan, Scores]):
    TASK = "pair"
    ARCHITECTURES = ("plain-pair", "se-resnext50", "siamese-resnet50")
    # The paper names Adam and a stepped rate, but not their values.
    PRESETS = {
        "bolt": Preset(
            Settings(arch="se-resnext50", epochs=100),
            Recipe("adam", (Phase(0.6, 1e-3), Phase(0.85, 1e-4), Phase(1, 1e-5))),
        )
    }
    OUTPUTS = {"loose": ("batch",)}

    @classmethod
    def read(cls, source: str | os.PathLike[str], **options: Any) -> Stream:
        if bolt_table.is_table(source):
            return pair_table.read(Path(source), options.get("images"))
        return super().read(source, **options)

    @classmethod
    def prepare(cls, data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Dataset:
        records, given = (_bolts(each, failures) if each else [] for each in (data, val))
        train, held, held_out = divide(records, given, settings.seed or 0)
        if any(PAIR in record.attributes for record in held) and not _enough_labels(held):
            log.warning("fewer than %d validation pairs have each label, so made pairs are added", FEWEST_LABELLED)
        return Dataset(["loose"], train, held, held_out)

    @classmethod
    def plan_for(cls, data: Dataset, settings: Settings, earlier: Manifest | None) -> Plan:
        architecture: dict[str, Any] = {"name": settings.arch}
        if is_plain := settings.arch == cls.ARCHITECTURES[0]:
            architecture |= {"width": settings.width} if settings.width else {}
        elif settings.width:
            raise InputError(f"{settings.arch} has a fixed width; leave out --width, or name a smaller --backbone")
        elif settings.backbone:
            architecture["backbone"] = settings.backbone
        size = settings.size or (earlier and earlier.input_size) or (64 if is_plain else 96)
        if size > 512:
            raise InputError(f"--size {size} is the side of one bolt's close-up; use at most 512")
        return Plan(architecture=architecture, size=size, window=size, batch=32 if is_plain else 16)

    def __init__(self, run: job.Run) -> None:
        super().__init__(run)
        self._kept: dict[Record, Material | None] = {}
        self._lock = threading.Lock()
        self._validation: dict[Record, list[tuple[np.ndarray, bool]]] = {}
        self.made = 0 if _enough_labels(self.val) else -(-VALIDATION_PAIRS // 2 // len(self.val)) * 2
        """How many pairs are made of each validation picture."""

    def _material(self, record: Record) -> Material | None:
        if record in self._kept:
            return self._kept[record]
        try:
            after, before = _sighting(record), None
            if facts := record.attributes.get(PAIR):
                earlier, _ = surroundings.aligned(_sighting(picture_record("", facts["before"])[0]), after)
                before = made_pairs.patch_of(earlier, after.top)
        except PictureError as error:
            with self._lock:
                if record not in self._kept:
                    self.failures.add(error)
                self._kept[record] = None
            return None
        material = Material(Cutout.of(after), before)
        if len(self._kept) < KEPT:
            self._kept[record] = material
        return material

    def _drawn(self, rng: np.random.Generator, among: int) -> tuple[Record, Material]:
        records = self.data.train
        start = int(rng.integers(min(among, len(records))))
        for step in range(len(records)):
            if material := self._material(record := records[(start + step) % len(records)]):
                return record, material
        raise InputError("no training picture can be read; restore the pictures named above")

    def _sample(self, number: int) -> tuple[np.ndarray, bool, float]:
        rng = np.random.default_rng([self.seed, number])
        # Finding a bolt's outline takes many samples' time, so new bolts join gradually.
        record, material = self._drawn(rng, 16 + number // 16)
        if material.before is not None and rng.random() < 0.5:
            facts, patches = record.attributes[PAIR], (material.before, material.cutout.bolt)
            loose, turn = facts["loose"], facts["rotation_deg"]
            turn = turn if turn is not None else np.nan if loose else 0
        else:
            loose = bool(rng.integers(2))
            turn, other = made_pairs.random_turn(rng, loose), self._drawn(rng, 16 + number // 16)[1]
            patches = made_pairs.made_pair(
                material.cutout, (other if rng.random() < 0.3 else material).cutout.ground, turn, rng
            )
        picture, mirrored = made_pairs.augmented(*patches, self.plan.size, rng)
        return picture, loose, -turn if mirrored else turn

    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        pictures, loose, turns = zip(*map(self._sample, range(first, first + count)), strict=True)
        return torch.from_numpy(np.stack(pictures)), torch.tensor(loose).float(), torch.tensor(turns).float()

    def losses(self, net: Any, *batch: Tensor) -> dict[str, Tensor]:
        pictures, loose, turns = batch
        with self.hardware.autocast():
            logits, by_angle = net.predict(pictures)
        losses = {"loose": functional.binary_cross_entropy_with_logits(logits, loose)}
        if by_angle is not None:
            step = 360 / by_angle.shape[1]
            apart = (step * torch.arange(by_angle.shape[1], device=turns.device) - turns[:, None] + 180) % 360 - 180
            wanted = (1 - apart.abs() / step).clamp(min=0).nan_to_num()  # All 0 where the angle is not known.
            losses["angle"] = functional.cross_entropy(by_angle, wanted)
        return losses

    def _pairs(self, record: Record) -> list[tuple[np.ndarray, bool]]:
        """The validation pairs of a record, which are the same each time."""
        if record not in self._validation and (material := self._material(record)):
            rng, cutout, pairs = np.random.default_rng([self.seed, self.val.index(record), 1]), material.cutout, []
            if material.before is not None:
                pairs.append(
                    (made_pairs.plain(material.before, cutout.bolt, self.plan.size), record.attributes[PAIR]["loose"])
                )
            for loose in (False, True) * (self.made // 2):
                patches = made_pairs.made_pair(cutout, cutout.ground, made_pairs.random_turn(rng, loose), rng)
                pairs.append((made_pairs.augmented(*patches, self.plan.size, rng)[0], loose))
            self._validation[record] = pairs
        return self._validation.get(record, [])

    def score(self, engine: Engine) -> Scores:
        def judge(record: Record) -> list[tuple[bool, float]]:
            return [(loose, engine(picture[None])[0].item()) for picture, loose in self._pairs(record)]

        rows = [row for _, own in self.validated(judge, lambda record: len(self._pairs(record))) for row in own]
        if not rows:
            raise InputError("no validation picture can be read; restore the pictures named above")
        return np.array([loose for loose, _ in rows]), np.array([score for _, score in rows])

    def headlines(self, scores: Scores) -> dict[str, float]:
        loose, values = scores
        ranked = loose[np.lexsort((loose, -values))]
        return {"ap": float((ranked.cumsum() / np.arange(1, len(ranked) + 1)) @ ranked / max(ranked.sum(), 1))}

    def examples(self) -> Iterator[np.ndarray]:
        return (self._sample(number)[0][None] for number in range(64))

    def describe(self, manifest: Manifest, scores: Scores) -> str:
        loose, values = scores

        def figures(threshold: float) -> dict[str, float]:
            hits, alarms = int((loose & (values >= threshold)).sum()), int((values >= threshold).sum())
            counts = {
                "precision": max(alarms, 1),
                "recall": max(loose.sum(), 1),
                "f2": (4 * loose.sum() + alarms) / 5 or 1,
            }
            return {name: float(hits / count) for name, count in counts.items()}

        # Half the validation pairs are loose and few real ones are, so the threshold never goes below even odds.
        threshold = max(np.arange(50, 100, 5) / 100, key=lambda each: (figures(each)["f2"], each))
        manifest.thresholds, best = {"loose": float(threshold)}, figures(threshold)
        manifest.validation = (
            {"task": "pair", "pairs": len(loose), "made_pairs": bool(self.made)} | best | self.headlines(scores)
        )
        pairs = counted(len(loose), "validation pair") + ", mostly made ones" * bool(self.made)
        return f"precision {best['precision']:.3f} and recall {best['recall']:.3f} of loose on {pairs}"


def _enough_labels(records: list[Record]) -> bool:
    labels = [record.attributes[PAIR]["loose"] for record in records if PAIR in record.attributes]
    return min(labels.count(True), labels.count(False)) >= FEWEST_LABELLED


def _sighting(record: Record) -> Sighting:
    if record.status == "failed":
        raise PictureError(record.error)
    return surroundings.close_up(load_grey(record, min(record.width, record.height) / CLOSE_UP))


def _bolts(stream: Stream, failures: Failures) -> list[Record]:
    """A record for each bolt: each box where there are boxes, and else each picture."""
    records = [record for record in failures.watch(stream.collect().records()) if record.status != "failed"]
    if any((boxes.areas(each.findings.boxes) < 0.5 * each.width * each.height).any() for each in records):
        records = list(crop(Stream(stream.header, records), "objects", margin=0.45).records())
    if not (records := [replace(each, findings=Findings.of()) for each in records if not each.placeholder]):
        name = stream.header.inputs[0] if stream.header.inputs else "DATA"
        raise InputError(f"{name}: holds no readable bolt; give close-ups, photos with boxes, or a CSV of pairs")
    return records
