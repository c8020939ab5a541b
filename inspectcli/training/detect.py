"""Training a detector: its samples, its losses and its validation."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.pixels import fitted_size
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.model_file import Manifest
from inspectcli.metrics.detection import UNTUNED_THRESHOLD, Scores
from inspectcli.nets.losses import Targets, detection_loss
from inspectcli.runtime.detector import Detector, pad, padded_shape
from inspectcli.runtime.engines import Engine
from inspectcli.stages.detect import blind_classes
from inspectcli.training import job
from inspectcli.training.data import Dataset, Pictures, prepare
from inspectcli.training.plan import plan_for
from inspectcli.training.settings import Plan, Settings
from inspectcli.training.windows import Windows

log = logging.getLogger(__name__)

VALIDATION_SCORE = 0.001


class Job(job.Job[Plan, Scores]):
    TASK = "detect"
    ARCHITECTURES = ("plain",)
    OPTIONS = frozenset({"classes"})
    OUTPUTS = {"boxes": ("batch", "cells"), "scores": ("batch", "cells")}

    @classmethod
    def prepare(cls, data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Dataset:
        return prepare(data, val, settings, failures, _refuse_whole_pictures)

    @classmethod
    def plan_for(cls, data: Dataset, settings: Settings, earlier: Manifest | None) -> Plan:
        return plan_for(data.train, settings.size, settings.minutes, settings.epochs)

    def __init__(self, run: job.Run) -> None:
        super().__init__(run)
        self.pictures = Pictures(self.plan.size, self.failures, enhanced=self.data.enhanced)
        self.windows = Windows(self.data.train, self.data.classes, self.pictures, self.plan.window, self.seed)
        self.shapes = len({padded_shape(*fitted_size(each.width, each.height, self.plan.size)) for each in self.val})

    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        pictures, targets = self.windows.batch(first, count)
        return pictures, *targets

    def losses(self, net: Any, *batch: Tensor) -> dict[str, Tensor]:
        with self.hardware.autocast():
            centres, boxes, logits = net.predict(batch[0])
        return detection_loss(centres, boxes, logits, Targets(*batch[1:]))

    def score(self, engine: Engine) -> Scores:
        classes = self.data.classes
        detector = Detector(engine, classes, dict.fromkeys(classes, UNTUNED_THRESHOLD), VALIDATION_SCORE)

        def find(record: Record) -> Findings | None:
            pixels = self.pictures[record]
            return None if pixels is None else detector(record, pixels)

        results = self.validated(find, lambda record: int((~record.findings.crowd).sum()))
        truth = [record.findings for record, _ in results]
        if (objects := Findings.join(truth)).crowd.all():
            raise InputError("no validation picture with an object can be read; restore the pictures named above")
        return Scores(truth, [found for _, found in results], list(dict.fromkeys([*classes, *objects.labels])))

    def headlines(self, scores: Scores) -> dict[str, float]:
        figures = scores.figures({})
        return {"ap50": figures["ap50"], "ap": figures["ap"]}

    def examples(self) -> Iterator[np.ndarray]:
        return (pad(pixels) for record in self.val + self.data.train if (pixels := self.pictures[record]) is not None)

    def describe(self, manifest: Manifest, scores: Scores) -> str:
        manifest.thresholds = {
            name: score for name, score in scores.best_thresholds().items() if name in manifest.classes
        }
        figures = manifest.validation = scores.figures(manifest.thresholds)
        if blind := blind_classes(manifest):
            log.warning("the model found no %s in validation; train for longer, or label more", some(blind))
        return (
            f"ap50 {figures['ap50']:.3f} and ap {figures['ap']:.3f} on "
            f"{counted(figures['pictures'], 'validation picture')}; at its thresholds, recall {figures['recall']:.3f} "
            f"with {figures['false_alarms_per_picture']:.2f} false alarms a picture"
        )


def _refuse_whole_pictures(records: list[Record], name: object) -> list[Record]:
    if all(record.findings.boxes.tolist() == [[0, 0, record.width, record.height]] for record in records):
        raise InputError(f"{name}: has a class for each whole picture and no boxes; a detector needs boxes or masks")
    return records
