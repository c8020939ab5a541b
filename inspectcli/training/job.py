"""What the trainings of all tasks share. A task subclasses `Job` in `training/TASK.py`."""

import copy
import logging
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from inspectcli import nets
from inspectcli.core.errors import InputError
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io import sources
from inspectcli.io.model_file import Manifest, Model
from inspectcli.nets.backbones import Backbone, Weights
from inspectcli.runtime.engines import Engine
from inspectcli.runtime.torch_engine import TorchEngine
from inspectcli.training import finishing
from inspectcli.training.budget import Budget
from inspectcli.training.checkpoint import State
from inspectcli.training.data import Dataset
from inspectcli.training.hardware import Hardware
from inspectcli.training.loaders import Loaders, loaders_for
from inspectcli.training.optimisers import optimisers_for, update_average
from inspectcli.training.settings import Plan, Preset, Recipe, Settings
from inspectcli.training.shares import Shares
from inspectcli.training.team import Team
from inspectcli.training.transfer import inherit

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.04
"""Validation may take about this share of the time, once it has seen `FEWEST_VALIDATED` pictures and objects."""
FEWEST_VALIDATED = 200
SLOWEST_STARTUP = 6
AVERAGE_EVERY = 4
AVERAGE_SPAN = 0.03
"""The average reaches back over this share of the steps so far."""


@dataclass(frozen=True, slots=True)
class Run:
    """All that a job is given."""

    data: Dataset
    settings: Settings
    recipe: Recipe
    state: State
    hardware: Hardware
    shares: Shares
    team: Team
    budget: Budget
    failures: Failures
    earlier: Model | None
    """The model of `--init`."""


class Job[P: Plan, S](ABC):
    """One task's training. `P` is its plan, and `S` what scoring the validation pictures gives."""

    TASK: ClassVar[str]
    ARCHITECTURES: ClassVar[Sequence[str]]
    """The first is the default, and is also called `plain`."""
    PRESETS: ClassVar[Mapping[str, Preset]] = {}
    OPTIONS: ClassVar[frozenset[str]] = frozenset()
    """The settings that it takes besides the shared ones."""
    PLAN: ClassVar[type[Plan]] = Plan
    OUTPUTS: ClassVar[Mapping[str, Sequence[str]]]
    """The graph's outputs, each with the names of its leading axes that vary."""
    MAX_LOSS: ClassVar[float] = 0.01
    """How much of the first headline figure a faster precision may cost."""

    @classmethod
    def read(cls, source: str | os.PathLike[str], **options: Any) -> Stream:
        """Open DATA or `--val`."""
        return sources.read(source, **options)

    @classmethod
    @abstractmethod
    def prepare(cls, data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Dataset:
        """Read the labels, and refuse what cannot be trained on before any time is spent."""

    @classmethod
    @abstractmethod
    def plan_for(cls, data: Dataset, settings: Settings, earlier: Manifest | None) -> P:
        """The plan. With `--init`, its architecture is then replaced by that of `earlier`.

        `settings.arch` is set. `settings.backbone` is the timm name of the weights that `net.backbone` will get.
        """

    @abstractmethod
    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        """The samples numbered from `first`, on the CPU. They depend on the seed and these two numbers alone."""

    @abstractmethod
    def losses(self, net: Any, *batch: Tensor) -> dict[str, Tensor]:
        """Named losses for some samples, now on the device. Run the network under `self.hardware.autocast()`."""

    @abstractmethod
    def score(self, engine: Engine) -> S:
        """Run the validation pictures as the task's own stage would, usually through `validated`."""

    @abstractmethod
    def headlines(self, scores: S) -> dict[str, float]:
        """Figures of which more is better. Their sum picks the best weights, and the first judges precisions."""

    @abstractmethod
    def examples(self) -> Iterator[np.ndarray]:
        """Real inputs for the graph, each a batch of one, to trace it and to find its 8-bit ranges."""

    @abstractmethod
    def describe(self, manifest: Manifest, scores: S) -> str:
        """Fill in the manifest's thresholds, validation figures and tiling, and sum the figures up for the user."""

    def __init__(self, run: Run) -> None:
        self.data, self.settings, self.recipe, self.state = run.data, run.settings, run.recipe, run.state
        self.hardware, self.shares, self.budget, self.failures = run.hardware, run.shares, run.budget, run.failures
        self.team, self.workers = run.team, run.hardware.threads if run.hardware.cuda else run.shares.count
        self.plan: P = msgspec.convert(run.state.plan, self.PLAN)  # type: ignore[assignment]
        self.seed = run.settings.seed or 0
        self.inherited = run.earlier is not None
        self.pretrained = run.earlier.manifest.pretrained if run.earlier else None
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            self.net: Any = nets.build(self.plan.architecture, len(self.data.classes))
        if run.earlier:
            inherit(self.net, self.data.classes, run.earlier)
        elif run.settings.backbone:
            if not isinstance(backbone := getattr(self.net, "backbone", None), Backbone):
                raise InputError(f"{self.plan.architecture['name']} has no backbone to replace; leave out --backbone")
            weights = Weights.named(run.settings.backbone)
            backbone.fill(weights)
            self.pretrained = weights.credit()
        self.net.to(self.hardware.device).to(memory_format=torch.channels_last)
        copies = {name: copy.deepcopy(self.net).eval() for name in ("average", "best")}
        self.modules = nn.ModuleDict({"net": self.net} | copies)
        """Everything with weights to save. `average` is validated, and `best` gets its best weights so far."""
        self.optimisers = optimisers_for(
            self.net, self.recipe, self.hardware.dtype, self.shares.pool, inherited=self.inherited
        )
        self.val = [self.data.val[index] for index in np.random.default_rng(self.seed).permutation(len(self.data.val))]
        self.epoch = len(self.data.train)
        """The samples in one pass over the data."""
        self.precisions = ["bf16", "int8"]
        """The faster ones that are worth validating."""
        self.shapes = 1
        """How many input shapes validation has the graph compiled for."""
        self.validation_seconds = 0.0
        processes = loaders_for(self.hardware)
        self.loaders = (
            Loaders(self.samples, self.state, self.failures, processes, self.team.size) if processes else None
        )
        self._ahead: dict[tuple[int, int], Sequence[Tensor]] = {}
        # Importing torch and building the network is much the same work as exporting is, so it gauges the machine.
        self.gauge = min(time.monotonic() - self.budget.started, SLOWEST_STARTUP)

    @property
    def batch(self) -> int:
        """The samples that each process takes in one step."""
        phase = self.recipe.phase(self.state.progress)
        return (phase and phase.batch) or self.plan.batch

    def step(self) -> dict[str, float]:
        """Learn from the next `batch` samples, and return the named losses."""
        batch, count, phase = self.batch, self.batch // self.shares.count, self.recipe.phase(self.state.progress)
        frozen = bool(phase and phase.frozen and (self.inherited or self.pretrained))
        if phase and hasattr(self.net, "backbone"):
            self.net.backbone.requires_grad_(not frozen)

        def losses_of(net: Any, share: int) -> dict[str, Tensor]:
            first = self.state.seen + self.team.rank * batch + share * count
            samples = self._ahead.pop((first, count), None) or (self.loaders or self.samples)(first, count)
            if phase and hasattr(net, "backbone"):
                net.backbone.train(not frozen)
            losses = self.losses(net, *(tensor.to(self.hardware.device) for tensor in samples))
            if share % 2:  # Making samples holds the interpreter lock, so the shares take turns at it.
                first += self.team.size * batch
                self._ahead[first, count] = self.samples(first, count)
            return losses

        losses = self.shares.backward(self.net, losses_of)
        self.descend()
        return losses

    def descend(self) -> None:
        """Follow the gradients, and move the average along."""
        self.team.average([weight.grad for weight in self._weights if weight.grad is not None])
        nn.utils.clip_grad_norm_(self.net.parameters(), 10, foreach=True)
        for optimiser in self.optimisers:
            optimiser.step()
        if (step := self.state.step) % AVERAGE_EVERY == 0 or step < AVERAGE_EVERY / AVERAGE_SPAN:
            update_average(self.modules["average"], self.net, min(1, AVERAGE_EVERY / (1 + AVERAGE_SPAN * step)))

    @cached_property
    def _weights(self) -> list[Tensor]:
        return [weight for each in self.optimisers for group in each.param_groups for weight in group["params"]]

    @cached_property
    def _averaged(self) -> Engine:
        return TorchEngine(self.modules["average"], bf16=self.hardware.bf16).for_threads(self.workers)

    def validate(self) -> dict[str, float]:
        """The averaged network's headline figures."""
        start = time.monotonic()
        scores = self.score(self._averaged)
        self.validation_seconds = min(time.monotonic() - start, self.validation_seconds or math.inf)
        return self.headlines(scores)

    def validation_loss(self) -> float:
        """What a recipe with `patience` watches."""
        raise NotImplementedError

    def validated[R](
        self, work: Callable[[Record], R | None], objects: Callable[[Record], int] = lambda _: 1
    ) -> list[tuple[Record, R]]:
        """Each validation picture with its result, unless that is None. If they are too many for the budget, the
        first pass stops early, and the later ones use the same pictures."""
        records = self.val[: self.state.validation_pictures]
        allowed = math.inf if self.state.validation_pictures else VALIDATION_SHARE * (self.budget.seconds or math.inf)
        start, results, seen, count = time.monotonic(), [], 0, 0
        for record, result in zip(records, ordered_map(work, records, self.workers), strict=True):
            # Large photos are slow enough to use up the budget long before they number `FEWEST_VALIDATED`.
            spent = (time.monotonic() - start) / allowed
            if (spent > 1 and min(seen, count) >= FEWEST_VALIDATED) or (spent > 1.5 and seen >= FEWEST_VALIDATED / 10):
                log.info("to fit the time, validation uses %d of its %d pictures", count, len(records))
                break
            count += 1
            if result is not None:
                results.append((record, result))
                seen += objects(record)
        self.state.validation_pictures = count
        return results

    def reserve(self) -> float:
        """The seconds to keep for the last validation and the export."""
        return finishing.reserve(self)

    def finish(self, path: Path, training: dict[str, Any]) -> tuple[Model, str]:
        """The model of the best weights, and a summary of its figures."""
        return finishing.finish(self, path, training)
