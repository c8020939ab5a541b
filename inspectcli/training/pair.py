"""Training a network to tell turned bolts from unturned ones, on labelled pairs or on pairs that it makes."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from inspectcli.core.errors import InputError, counted
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io import bolt_table, pair_table
from inspectcli.io.model_file import Manifest
from inspectcli.io.pair_table import PAIR
from inspectcli.runtime.engines import Engine
from inspectcli.training import job
from inspectcli.training.data import Dataset, divide
from inspectcli.training.pair_data import FEWEST_LABELLED, Pairs, bolts_of, enough_labels
from inspectcli.training.settings import Phase, Plan, Preset, Recipe, Settings

log = logging.getLogger(__name__)

type Scores = tuple[np.ndarray, np.ndarray]
"""For each validation pair, whether it is loose and the network's score."""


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
        records, given = (bolts_of(each, failures) if each else [] for each in (data, val))
        train, held, held_out = divide(records, given, settings.seed or 0)
        if any(PAIR in record.attributes for record in held) and not enough_labels(held):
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
        self.pairs = Pairs(self.data.train, self.val, self.plan.size, self.seed, self.failures)

    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        pictures, loose, turns = zip(*map(self.pairs.sample, range(first, first + count)), strict=True)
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

    def score(self, engine: Engine) -> Scores:
        def judge(record: Record) -> list[tuple[bool, float]]:
            return [(loose, engine(picture[None])[0].item()) for picture, loose in self.pairs.validation(record)]

        judged = self.validated(judge, lambda record: len(self.pairs.validation(record)))
        if not (rows := [row for _, own in judged for row in own]):
            raise InputError("no validation picture can be read; restore the pictures named above")
        return np.array([loose for loose, _ in rows]), np.array([score for _, score in rows])

    def headlines(self, scores: Scores) -> dict[str, float]:
        loose, values = scores
        ranked = loose[np.lexsort((loose, -values))]
        return {"ap": float((ranked.cumsum() / np.arange(1, len(ranked) + 1)) @ ranked / max(ranked.sum(), 1))}

    def examples(self) -> Iterator[np.ndarray]:
        return (self.pairs.sample(number)[0][None] for number in range(64))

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
            {"task": "pair", "pairs": len(loose), "made_pairs": bool(self.pairs.made)} | best | self.headlines(scores)
        )
        pairs = counted(len(loose), "validation pair") + ", mostly made ones" * bool(self.pairs.made)
        return f"precision {best['precision']:.3f} and recall {best['recall']:.3f} of loose on {pairs}"
