"""Training a detector: its samples, its losses and its validation."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.pixels import fitted_size
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.model_file import Manifest
from inspectcli.metrics.detection import UNTUNED_THRESHOLD, Scores
from inspectcli.nets.losses import Targets
from inspectcli.ops.views import tiles
from inspectcli.runtime.detector import Detector, pad, padded_shape
from inspectcli.runtime.engines import Engine
from inspectcli.training import detectors, job
from inspectcli.training.data import Dataset, Pictures, prepare
from inspectcli.training.plan import DetectPlan, Objects, plan_for
from inspectcli.training.settings import Settings
from inspectcli.training.stock import Stock
from inspectcli.training.windows import Windows

log = logging.getLogger(__name__)

VALIDATION_SCORE = 0.001
VALIDATION_BYTES = 600 << 20
LOSS_SAMPLES = 64
EXAMPLE_SIDE = 640


class Job(job.Job[DetectPlan, Scores]):
    TASK = "detect"
    ARCHITECTURES = detectors.ARCHITECTURES
    PRESETS = detectors.PRESETS
    OPTIONS = frozenset({"classes", "recall", "anchors", "perspective"})
    PLAN = DetectPlan
    OUTPUTS = {"boxes": ("batch", "cells"), "scores": ("batch", "cells")}

    @classmethod
    def prepare(cls, data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Dataset:
        return prepare(data, val, settings, failures, _refuse_whole_pictures)

    @classmethod
    def plan_for(cls, data: Dataset, settings: Settings, earlier: Manifest | None) -> DetectPlan:
        plan = plan_for(data.train, settings, None if settings.size else earlier)
        if not earlier:
            plan.architecture = detectors.architecture_for(settings, Objects.of(data.train), plan)
        if len(plan.tiling.views) > 1 or plan.tiling.fixed:
            views = " and ".join(f"{round(plan.size * view)}" for view in plan.tiling.views)
            log.info("the objects' sizes call for views of %s px of a usual picture, in tiles where need be", views)
        return plan

    def __init__(self, run: job.Run) -> None:
        super().__init__(run)
        self.windows = self._windows(self.data.train)
        self.pictures = Pictures(
            lambda record: self._sides(record)[0], self.failures, enhanced=self.data.enhanced, room=VALIDATION_BYTES
        )
        views = {fitted_size(each.width, each.height, side) for each in self.val for side in self._sides(each)}
        self.shapes = len({padded_shape(*tiles(*view, self.plan.tiling.overlap)[0][2:]) for view in views})

    def _sides(self, record: Record) -> list[int]:
        return self.plan.tiling.sides(record.width, record.height, self.plan.size)

    def _windows(self, records: list[Record]) -> Windows:
        plan = self.plan
        stock = Stock(records, plan.size, plan.tiling, plan.window, self.data.enhanced, self.seed, self.failures)
        windows = Windows(
            stock, self.data.classes, *plan.shape, plan.turning, plan.sideways, self.settings.perspective or 0
        )
        return replace(windows, mosaic=0) if self.settings.preset else windows

    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        pictures, targets = self.windows.batch(first, count)
        return pictures, *targets

    def losses(self, net: Any, *batch: Tensor) -> dict[str, Tensor]:
        with self.hardware.autocast():
            guesses = net.predict(batch[0])
        return net.losses(guesses, Targets(*batch[1:]))

    @torch.no_grad()
    def validation_loss(self) -> float:
        known = [
            replace(each, findings=each.findings[np.isin(each.findings.labels, self.data.classes)]) for each in self.val
        ]
        windows, total = self._windows(known[:LOSS_SAMPLES]), 0.0
        for first in range(0, min(LOSS_SAMPLES, 2 * len(known)), self.batch):
            pictures, targets = windows.batch(first, self.batch)
            batch = (tensor.to(self.hardware.device) for tensor in (pictures, *targets))
            total += sum(loss.item() for loss in self.losses(self.modules["average"], *batch).values())
        return total

    def score(self, engine: Engine) -> Scores:
        classes = self.data.classes
        thresholds = dict.fromkeys(classes, UNTUNED_THRESHOLD)
        detector = Detector(engine, classes, thresholds, VALIDATION_SCORE, self.plan.tiling)

        def find(record: Record) -> Findings | None:
            pixels = self.pictures[record]
            return None if pixels is None else detector(record, pixels, self._sides(record)[1:])

        results = self.validated(find, lambda record: int((~record.findings.crowd).sum()))
        truth = [record.findings for record, _ in results]
        if (objects := Findings.join(truth)).crowd.all():
            raise InputError("no validation picture with an object can be read; restore the pictures named above")
        return Scores(truth, [found for _, found in results], list(dict.fromkeys([*classes, *objects.labels])))

    def headlines(self, scores: Scores) -> dict[str, float]:
        figures = scores.figures({})
        return {"ap50": figures["ap50"], "ap": figures["ap"]}

    def examples(self) -> Iterator[np.ndarray]:
        """Whole pictures, or windows where those are mostly background: the 8-bit ranges must hold the objects."""
        if self.plan.size > EXAMPLE_SIDE:
            return iter(self.windows.batch(self.state.seen, 64)[0].numpy()[:, None])
        readable = (pixels for record in self.val + self.data.train if (pixels := self.pictures[record]) is not None)
        return (pad(pixels[:EXAMPLE_SIDE, :EXAMPLE_SIDE]) for pixels in readable)

    def describe(self, manifest: Manifest, scores: Scores) -> str:
        recall = self.settings.recall
        thresholds = scores.thresholds_for_recall(recall) if recall else scores.best_thresholds()
        manifest.thresholds = {name: thresholds[name] for name in manifest.classes}
        manifest.tiling = msgspec.to_builtins(self.plan.tiling)
        figures = manifest.validation = scores.figures(manifest.thresholds)
        recalls = {name: own["recall"] for name, own in figures["classes"].items() if own["recall"] is not None}
        if short := [f"{name} ({reached:.2f})" for name, reached in recalls.items() if reached < (recall or 0)]:
            log.warning("no threshold reaches --recall %g for %s; train for longer, or label more", recall, some(short))
        return (
            f"ap50 {figures['ap50']:.3f} and ap {figures['ap']:.3f} on "
            f"{counted(figures['pictures'], 'validation picture')}; at its thresholds, recall {figures['recall']:.3f} "
            f"with {figures['false_alarms_per_picture']:.2f} false alarms a picture"
        )


def _refuse_whole_pictures(records: list[Record], name: object) -> list[Record]:
    if all(record.findings.boxes.tolist() == [[0, 0, record.width, record.height]] for record in records):
        raise InputError(f"{name}: has a class for each whole picture and no boxes; a detector needs boxes or masks")
    return records
