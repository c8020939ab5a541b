"""Training a classifier: its samples, its losses and its validation."""

import copy
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.model_file import Manifest, Model
from inspectcli.metrics.classes import class_figures
from inspectcli.metrics.verdicts import best_threshold, threshold_for_recall
from inspectcli.nets.classifier import Neck
from inspectcli.nets.teachers import Teacher
from inspectcli.runtime.classifier import EVEN_ODDS, doubt, score_blocks, verdicts
from inspectcli.runtime.engines import Engine
from inspectcli.training import classify_plan, job, teaching
from inspectcli.training.block_set import BlockSet
from inspectcli.training.classify_plan import SHALLOW, Classes, ClassifyPlan
from inspectcli.training.data import Dataset
from inspectcli.training.settings import Phase, Preset, Recipe, Settings

log = logging.getLogger(__name__)

PAPER_BETA = 0.2
SMOOTHING = 0.05
KEPT_PIXELS = 370_000_000
VALIDATED_BLOCKS = 1500
SETTLED_STEPS = 200
NORM_PIXELS = 2_600_000


class PaperRecipe(Recipe, frozen=True):
    """The paper counts steps, and does not say how many it takes in all."""

    def rate(self, step: int, progress: float) -> float:
        return 0.1 ** (step // 10_000)


class Scored(NamedTuple):
    """The validation blocks."""

    scores: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class Job(job.Job[ClassifyPlan, Scored]):
    TASK = "classify"
    ARCHITECTURES = ("plain-classifier", SHALLOW)
    PRESETS = {
        "crane-steel": Preset(
            Settings(arch=SHALLOW), PaperRecipe("adam", (Phase(1, 0.001, batch=128),), weight_decay=1e-4)
        )
    }
    OPTIONS = frozenset({"teacher", "beta", "background", "recall"})
    PLAN = ClassifyPlan
    OUTPUTS = {"scores": ("batch", "blocks")}

    @classmethod
    def prepare(cls, data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Dataset:
        if settings.beta and not settings.teacher:
            raise InputError("--beta is a teacher's share of the loss; add --teacher, such as resnet18.a1_in1k")
        if settings.beta == 1:
            raise InputError("with --beta 1 the classes would never be learnt; use less, such as 0.2")
        if settings.preset and not settings.teacher and settings.beta is None:
            log.info("no --teacher is named, so the student learns alone; the paper's teacher is alexnet")
        return classify_plan.prepare(data, val, settings, failures)

    @classmethod
    def plan_for(cls, data: Dataset, settings: Settings, earlier: Manifest | None) -> ClassifyPlan:
        assert isinstance(data, Classes)
        return classify_plan.plan_for(data, settings, earlier)

    def __init__(self, run: job.Run) -> None:
        super().__init__(run)
        assert isinstance(run.data, Classes)
        blocks, self.background = self.plan.blocks, run.data.background
        most = KEPT_PIXELS // math.prod(blocks.size)
        self.blocks = BlockSet(run.data.train, run.data, blocks, most, self.seed, self.failures)
        self.held = BlockSet(self.val, run.data, blocks, VALIDATED_BLOCKS, self.seed, self.failures)
        self.turning = hasattr(self.net, "turned") and blocks.size[0] == blocks.size[1]
        if blocks.cut:
            self.epoch = self._check_cuts()
        self.beta = (PAPER_BETA if self.settings.beta is None else self.settings.beta) if self.settings.teacher else 0
        if self.settings.teacher and self.beta:
            self._add_teacher(self.settings.teacher)

    def _check_cuts(self) -> int:
        """Return the samples in an epoch: the defective blocks, and as many sound ones."""
        counts, side = (
            dict(zip(self.data.classes, self.blocks.counts.tolist(), strict=True)),
            max(self.plan.blocks.block),
        )
        log.info("cut blocks of %d px and up: %s", side, some([f"{n} of {name}" for name, n in counts.items()], 30))
        if lacking := [name for name, count in counts.items() if not count]:
            raise InputError(
                f"no block of {side} px shows {some(lacking)} and nothing else; "
                "label more pictures, clean ones among them, or try a smaller --size"
            )
        return 2 * sum(count for name, count in counts.items() if name != self.background)

    def _add_teacher(self, name: str) -> None:
        """Give the student its branch, and the teacher's lessons unless a checkpoint is about to bring them."""
        self.lessons = self.modules["lessons"] = teaching.Lessons(len(self.blocks.places))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            teacher, credit = teaching.open_teacher(name, len(self.data.classes))
            branch = nn.Linear(self.net.length, teaching.FEATURES).to(self.hardware.device)
        for part in ("net", "average", "best"):
            self.modules[part].branch = copy.deepcopy(branch)
        self.optimisers[-1].add_param_group({"params": list(self.net.branch.parameters())})
        if credit:
            self.pretrained = (self.pretrained or {}) | {
                "teacher": credit["name"],
                "teacher_licence": credit["licence"],
            }
        if self.state.step:
            return
        teacher.to(self.hardware.device).to(memory_format=torch.channels_last)
        if isinstance(teacher, Teacher):
            samples = min(self.settings.epochs or teaching.MOST_EPOCHS, teaching.MOST_EPOCHS) * self.epoch
            teaching.fine_tune(teacher, self.blocks, samples, self.budget, self.hardware, self.shares)
        self.lessons.features = teaching.tell(teacher, self.blocks, self.budget, self.hardware, self.shares)

    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        pictures, indices, turned = self.blocks.samples(first, count, self.turning)
        batch = [torch.from_numpy(each) for each in (pictures, self.blocks.labels[indices], turned)]
        return [*batch, self.lessons.features[indices]] if self.beta else batch

    def losses(self, net: Any, *batch: Tensor) -> dict[str, Tensor]:
        pictures, labels, turned, *lessons = batch
        with self.hardware.autocast():
            features = net.features(pictures)
        features = features.float()
        logits = net.head(features) + (turned[:, None] * net.turned(features) if self.turning else 0)
        losses = {"class": (1 - self.beta) * functional.cross_entropy(logits, labels, label_smoothing=SMOOTHING)}
        if lessons:
            losses["teacher"] = self.beta * teaching.feature_loss(net.branch(features), lessons[0])
        return losses

    def descend(self) -> None:
        if isinstance(neck := getattr(self.net, "neck", None), Neck):
            neck.follow(self.state.step)
        super().descend()

    def validate(self) -> dict[str, float]:
        """Batch norm's running statistics lag behind the weights: early on, and always after sigmoids, whose outputs
        vary little beside their mean. Then they are measured afresh."""
        if self.state.step < SETTLED_STEPS or self.plan.architecture["name"] == SHALLOW:
            count = max(2, min(8, NORM_PIXELS // (32 * math.prod(self.plan.blocks.size))))
            batches = (torch.from_numpy(self.blocks.samples(first, 32, turning=False)[0]) for first in range(count))
            with self.hardware.autocast():
                update_bn(batches, self.modules["average"], torch.device(self.hardware.device))
        return super().validate()

    def score(self, engine: Engine) -> Scored:
        def judge(record: Record) -> np.ndarray | None:
            stack = self.held.pixels(record)
            return None if stack is None else score_blocks(engine, stack, (np.arange(len(stack)),))

        if not (results := self.validated(judge, lambda record: len(self.held.cuts[record].labels))):
            raise InputError("no validation picture can be used; restore any that are named above, or give --val")
        parts = [(scores, self.held.cuts[record].labels, self.held.cuts[record].weights) for record, scores in results]
        return Scored(*map(np.concatenate, zip(*parts, strict=True)))

    def headlines(self, scores: Scored) -> dict[str, float]:
        """Accuracy moves in coarse steps on a small set, so the true class's score, by class, has a say too."""
        own = scores.scores[np.arange(len(scores.labels)), scores.labels]
        return {
            "accuracy": float((verdicts(scores.scores, self.blocks.sound, EVEN_ODDS) == scores.labels).mean()),
            "confidence": float(np.mean([own[scores.labels == label].mean() for label in np.unique(scores.labels)])),
        }

    def examples(self) -> Iterator[np.ndarray]:
        return (self.blocks.samples(number, 1, turning=False)[0] for number in range(len(self.blocks.places) + 16))

    def finish(self, path: Path, training: dict[str, Any]) -> tuple[Model, str]:
        if self.beta:
            del self.modules["best"].branch
            training["beta"] = self.beta
        return super().finish(path, training | {"background": self.background})

    def describe(self, manifest: Manifest, scores: Scored) -> str:
        classes, sound, threshold = self.data.classes, self.blocks.sound, EVEN_ODDS
        if sound is not None:
            doubts, defective = doubt(scores.scores, sound), scores.labels != sound
            threshold = best_threshold(doubts, defective, scores.weights, scanning=self.plan.blocks.cut)
            if self.settings.recall:
                threshold = min(threshold, threshold_for_recall(doubts[defective], self.settings.recall))
            manifest.thresholds = {name: threshold for name in classes if name != self.background}
        manifest.tiling = msgspec.to_builtins(self.plan.blocks)
        given = verdicts(scores.scores, sound, threshold)
        truth, found = ([classes[k] for k in each] for each in (scores.labels, given))
        figures = manifest.validation = class_figures(truth, found, classes)
        unit = "validation block" if self.plan.blocks.cut else "validation picture"
        summary = f"accuracy {figures['accuracy']:.3f} on {counted(len(given), unit)}"
        if sound is None:
            return summary
        missed, alarms = int((defective & (given == sound)).sum()), int((~defective & (given != sound)).sum())
        passing = f"{missed} of {defective.sum()} defects pass as {self.background}"
        return f"{summary}; {passing}, with {counted(alarms, 'false alarm')}"
