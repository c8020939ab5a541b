"""Training a detector: its step, its validation, and the model that comes of it."""

import copy
import logging
import math
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from inspectcli import nets
from inspectcli.core.errors import InputError, some
from inspectcli.core.pixels import fitted_size
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures
from inspectcli.io.model_file import ENHANCE, GRAPH, WEIGHTS, Manifest, Model
from inspectcli.metrics.detection import UNTUNED_THRESHOLD, Scores
from inspectcli.nets.losses import Targets, detection_loss
from inspectcli.runtime.cpu_engine import CpuEngine, native_precisions
from inspectcli.runtime.detector import Detector, pad, padded_shape
from inspectcli.runtime.engines import Engine
from inspectcli.runtime.torch_engine import TorchEngine
from inspectcli.stages.detect import blind_classes
from inspectcli.training import export
from inspectcli.training.budget import Budget
from inspectcli.training.checkpoint import State, weight_bytes
from inspectcli.training.data import Dataset, Pictures
from inspectcli.training.hardware import Hardware
from inspectcli.training.optimisers import optimisers_for, update_average
from inspectcli.training.plan import Plan
from inspectcli.training.shares import Shares
from inspectcli.training.windows import Windows

log = logging.getLogger(__name__)

VALIDATION_SCORE = 0.001
VALIDATION_SHARE = 0.04
"""One pass may take this share of the time, once it has seen `FEWEST_VALIDATED` pictures and objects."""
FEWEST_VALIDATED = 200
MAX_AP50_LOSS = 0.01
EXIT_SECONDS = 0.8
SLOWEST_STARTUP = 8
AVERAGE_EVERY = 4
AVERAGE_SPAN = 0.03
"""The average reaches back over this share of the steps so far."""


class DetectTask:
    def __init__(
        self, data: Dataset, state: State, hardware: Hardware, shares: Shares, budget: Budget, failures: Failures
    ) -> None:
        plan, seed = msgspec.convert(state.plan, Plan), state.settings["seed"]
        self.data, self.plan, self.state, self.hardware, self.budget = data, plan, state, hardware, budget
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.net: Any = nets.build(plan.architecture, len(data.classes))
        self.net.to(hardware.device).to(memory_format=torch.channels_last)
        copies = {name: copy.deepcopy(self.net).eval() for name in ("average", "best")}
        self.modules = nn.ModuleDict({"net": self.net} | copies)
        self.optimisers = optimisers_for(self.net, hardware.dtype, shares.pool)
        self.shares = shares
        self._ahead: dict[int, tuple[torch.Tensor, Targets]] = {}
        self.steps_per_epoch = len(data.train) / plan.batch
        self.pictures = Pictures(plan.size, failures, enhanced=data.enhanced)
        self.windows = Windows(data.train, data.classes, self.pictures, plan.window, plan.batch // shares.count, seed)
        self.val = [data.val[index] for index in np.random.default_rng(seed).permutation(len(data.val))]
        # Importing torch and building the network is much the same work as exporting is, so it gauges the machine.
        self.startup_seconds = time.monotonic() - budget.started
        self.validation_seconds = 0.0
        self.shapes = len({padded_shape(*fitted_size(each.width, each.height, plan.size)) for each in data.val})

    def step(self, number: int) -> dict[str, float]:
        count = self.shares.count

        def losses_of(net: Any, share: int) -> dict[str, torch.Tensor]:
            index = number * count + share
            pictures, targets = self._ahead.pop(index) if index in self._ahead else self.windows[index]
            with self.hardware.autocast():
                centres, boxes, logits = net.predict(pictures.to(self.hardware.device))
            if share % 2:  # Cutting windows holds the interpreter lock, so the shares take turns at it.
                self._ahead[index + count] = self.windows[index + count]
            return detection_loss(centres, boxes, logits, Targets(*(each.to(logits.device) for each in targets)))

        losses = self.shares.backward(self.net, losses_of)
        nn.utils.clip_grad_norm_(self.net.parameters(), 10, foreach=True)
        for optimiser in self.optimisers:
            optimiser.step()
        if number % AVERAGE_EVERY == 0 or number < AVERAGE_EVERY / AVERAGE_SPAN:
            update_average(self.modules["average"], self.net, min(1, AVERAGE_EVERY / (1 + AVERAGE_SPAN * number)))
        return losses

    def validate(self) -> dict[str, float]:
        start = time.monotonic()
        figures = self._score(TorchEngine(self.modules["average"])).figures({})
        self.validation_seconds = min(time.monotonic() - start, self.validation_seconds or math.inf)
        return {"ap50": figures["ap50"], "ap": figures["ap"]}

    def _score(self, engine: Engine) -> Scores:
        """Score the validation pictures. The first time, stop early if they are too many for the budget."""
        detector = Detector(
            engine, self.data.classes, dict.fromkeys(self.data.classes, UNTUNED_THRESHOLD), VALIDATION_SCORE
        )
        records = self.val[: self.state.validation_pictures]
        stop = (
            math.inf
            if self.state.validation_pictures
            else time.monotonic() + VALIDATION_SHARE * (self.budget.seconds or math.inf)
        )

        def find(record: Record) -> Findings | None:
            pixels = self.pictures[record]
            return None if pixels is None else detector(record, pixels)

        truth, found, objects, count = [], [], 0, 0
        for record, findings in zip(records, ordered_map(find, records, self.shares.count), strict=True):
            if min(objects, count) >= FEWEST_VALIDATED and time.monotonic() > stop:
                log.info("to fit the time, validation uses %d of its %d pictures", count, len(records))
                break
            count += 1
            if findings is not None:
                truth.append(record.findings)
                found.append(findings)
                objects += int((~record.findings.crowd).sum())
        if not objects:
            raise InputError("no validation picture with an object can be read; restore the pictures named above")
        self.state.validation_pictures = count
        return Scores(truth, found, list(dict.fromkeys([*self.data.classes, *Findings.join(truth).labels])))

    def _seconds_for(self, precision: str) -> float:
        """What it takes to make and validate one precision's graph."""
        making = {"fp32": 0.5, "bf16": 0, "int8": 1}[precision] + 0.06 * self.shapes
        return making * min(self.startup_seconds, SLOWEST_STARTUP) + self.validation_seconds

    def reserve(self) -> float:
        needed = self.validation_seconds + self._seconds_for("fp32") + 2 * EXIT_SECONDS
        faster = self._seconds_for("bf16") + self._seconds_for("int8")
        return 1.2 * (needed + faster * (faster < (self.budget.seconds or 0) / 5))

    def finish(self, path: Path, training: dict[str, Any]) -> Model:
        """The model of the best weights, with the faster precisions that do no harm and its thresholds."""
        net = self.modules["best"].cpu()
        manifest = Manifest(
            task="detect",
            classes=self.data.classes,
            architecture=self.plan.architecture,
            input_size=self.plan.size,
            preprocessing=[ENHANCE] if self.data.enhanced else [],
            training=training,
        )
        parts = {GRAPH: export.to_onnx(net, ["boxes", "scores"]), WEIGHTS: weight_bytes(net.state_dict())}
        model = Model(path, manifest, parts)
        readable = (pixels for record in self.val + self.data.train if (pixels := self.pictures[record]) is not None)
        samples = [pad(pixels) for pixels in islice(readable, export.CALIBRATION_PICTURES)]
        engine = CpuEngine(model, "fp32", self.shares.count)
        export.check_agreement(engine, TorchEngine(net), samples[0])
        start = time.monotonic()
        scores = self._score(engine)
        self.validation_seconds = min(time.monotonic() - start, self.validation_seconds or math.inf)
        ap50 = {"fp32": scores.figures({})["ap50"]}
        for precision in native_precisions()[-2::-1]:
            if self.budget.left < self._seconds_for(precision) + EXIT_SECONDS:
                log.info("no time is left to validate %s, so the model will not use it", precision)
                continue
            tried = replace(model, parts=model.parts | export.to_int8(model, samples)) if precision == "int8" else model
            its_scores = self._score(CpuEngine(tried, precision, self.shares.count))
            ap50[precision] = its_scores.figures({})["ap50"]
            if ap50["fp32"] - ap50[precision] < MAX_AP50_LOSS:
                model, scores = tried, its_scores
                manifest.precisions.insert(0, precision)
        manifest.thresholds = {
            name: score for name, score in scores.best_thresholds().items() if name in manifest.classes
        }
        manifest.validation = scores.figures(manifest.thresholds) | {
            "held_out": self.data.held_out,
            "ap50_by_precision": ap50,
        }
        if blind := blind_classes(manifest):
            log.warning("the model found no %s in validation; train for longer, or label more", some(blind))
        return model
