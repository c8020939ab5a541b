"""Training a segmenter: its samples, its losses and its validation."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import msgspec
import numpy as np
from torch import Tensor

from inspectcli.core import masks
from inspectcli.core.errors import InputError, counted
from inspectcli.core.masks import BACKGROUND, IGNORE, IGNORE_NAME
from inspectcli.core.pixels import fitted_size
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.model_file import Manifest
from inspectcli.metrics.masks import Overlay, overlap_figures
from inspectcli.metrics.regions import score_masks
from inspectcli.nets.segmenter import mask_losses
from inspectcli.runtime.engines import Engine
from inspectcli.runtime.segmenter import LOWEST_SCORE, Segmenter
from inspectcli.training import job
from inspectcli.training.data import CACHE_BYTES, Dataset, Pictures, prepare
from inspectcli.training.mask_plan import MaskPlan, plan_for
from inspectcli.training.mask_windows import MaskWindows
from inspectcli.training.settings import Phase, Preset, Recipe, Settings

log = logging.getLogger(__name__)

THRESHOLDS = (LOWEST_SCORE, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
"""Few, and none near 1, since a handful of validation pictures would otherwise set a threshold that drops defects."""
SETTLING, UPRIGHT = 0.6, 0.85
"""From this progress on, most samples are the right way up: light comes from above, and shades a defect's one side."""
SPARED = 0.99
"""A threshold keeps this share of the pixels that were rightly found. F2 alone would trade a defect for specks."""
AGREEING = 0.25
"""The share of a region that must lie on the other side's. It is low, as no two outlines of a hairline agree."""


type Outcome = tuple[Findings, np.ndarray]
"""What was found on one validation picture, and its confusion of pixels."""
type Outcomes = list[tuple[Record, Outcome]]


class Job(job.Job[MaskPlan, Outcomes]):
    TASK = "segment"
    ARCHITECTURES = ("plain-segmenter", "deeplabv3plus")
    PRESETS: ClassVar[Mapping[str, Preset]] = {
        "missing-pin": Preset(Settings(arch="deeplabv3plus"), Recipe("sgd", (Phase(1, 1e-4),), weight_decay=4e-5))
    }
    OPTIONS = frozenset({"classes"})
    PLAN = MaskPlan
    OUTPUTS: ClassVar[Mapping[str, Sequence[str]]] = {"logits": ("batch", "classes", "rows", "columns")}
    MAX_LOSS = 0.005

    @classmethod
    def prepare(cls, data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Dataset:
        dataset = prepare(data, val, settings, failures, _outlined)
        if not 0 < len(classes := [name for name in dataset.classes if name != BACKGROUND]) < IGNORE:
            raise InputError(f"a segmenter learns 1 to {IGNORE - 1} classes, not {len(classes)}; choose with --classes")
        return replace(dataset, classes=classes)

    @classmethod
    def plan_for(cls, data: Dataset, settings: Settings, earlier: Manifest | None) -> MaskPlan:
        return plan_for(data, settings, earlier)

    def __init__(self, run: job.Run) -> None:
        super().__init__(run)
        self.windows = MaskWindows(self.data, self.plan, self.seed, self.failures)
        self.pictures = Pictures(self._longest, self.failures, enhanced=self.data.enhanced, room=CACHE_BYTES // 4)
        self.shapes = len({self._shape(record) for record in self.val})

    def _longest(self, record: Record) -> int:
        return self.plan.tiling.longest(record, self.plan.size)

    def _shape(self, record: Record) -> tuple[int, ...]:
        sides = fitted_size(record.width, record.height, self._longest(record))
        return tuple(self.plan.tiling.tiler.spans(side)[0] for side in sides)

    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        return self.windows.batch(first, count, UPRIGHT * (self.state.progress > SETTLING))

    def losses(self, net: Any, *batch: Tensor) -> dict[str, Tensor]:
        with self.hardware.autocast():
            (logits,) = net(batch[0])
        return mask_losses(logits, batch[1], dice=not self.settings.preset)

    def score(self, engine: Engine) -> Outcomes:
        classes = self.data.classes
        segmenter = Segmenter(engine, classes, self.plan.tiling, {})

        def find(record: Record) -> Outcome | None:
            if (pixels := self.pictures[record]) is None:
                return None
            found = segmenter(record, pixels)
            return found, Overlay.of(record.findings, found, record.width, record.height, classes).confusion

        outcomes = self.validated(find, lambda record: int((~record.findings.crowd).sum()))
        if not any(confusion[1:].any() for _, (_, confusion) in outcomes):
            raise InputError("no validation picture with a region can be read; restore the pictures named above")
        return outcomes

    def headlines(self, scores: Outcomes) -> dict[str, float]:
        confusion = np.sum([confusion for _, (_, confusion) in scores], axis=0)
        return {"miou": overlap_figures(confusion, self.data.classes)["miou"]}

    def reserve(self) -> float:
        return super().reserve() + self.validation_seconds  # For the figures in the manifest.

    def examples(self) -> Iterator[np.ndarray]:
        """Training windows: they are rich in defects, whose peaks the 8-bit ranges must hold."""
        for first in range(0, 64, 8):
            yield from self.windows.batch(first, 8)[0].numpy()[:, None]

    def describe(self, manifest: Manifest, scores: Outcomes) -> str:
        manifest.tiling = msgspec.to_builtins(self.plan.tiling)
        truth, found = [record for record, _ in scores], [own for _, (own, _) in scores]
        manifest.thresholds = {name: _threshold(name, truth, found) for name in manifest.classes}
        figures = score_masks(truth, found, manifest.classes, manifest.thresholds).figures
        manifest.validation = figures
        return (
            f"miou {figures['miou']:.3f} on {counted(figures['pictures'], 'validation picture')}; of the regions, "
            f"recall {figures['recall']:.3f} with {figures['false_alarms_per_picture']:.2f} false alarms a picture"
        )


def _threshold(name: str, truth: Sequence[Record], found: Sequence[Findings]) -> float:
    """The lowest of the thresholds with the best F2 over one class's regions."""
    (hits, false_alarms, pixels), objects = np.zeros((3, len(THRESHOLDS))), 0
    for record, findings in zip(truth, found, strict=True):
        true = record.findings[(record.findings.labels == name) & ~record.findings.crowd]
        ours = findings[findings.labels == name]
        outlines = [
            mask or masks.from_box(box, record.width, record.height)
            for mask, box in zip(true.masks, true.boxes, strict=True)
        ]
        shared = masks.overlaps(outlines, ours.masks.tolist())
        kept = ours.scores[:, None] >= THRESHOLDS
        hits += (shared @ kept > AGREEING * np.array([masks.area(mask) for mask in outlines])[:, None]).sum(axis=0)
        false_alarms += kept[shared.sum(axis=0) <= [AGREEING * masks.area(mask) for mask in ours.masks]].sum(axis=0)
        pixels += shared.sum(axis=0) @ kept
        objects += len(true)
    f2 = 5 * hits / np.maximum(4 * objects + hits + false_alarms, 1)
    return THRESHOLDS[int(np.argmax(f2 * (pixels >= SPARED * pixels[0])))]


def _outlined(records: list[Record], name: object) -> list[Record]:
    """The records, with regions called `ignore` marked as such. Boxes alone are refused."""
    records = [
        replace(
            each, findings=replace(each.findings, crowd=each.findings.crowd | (each.findings.labels == IGNORE_NAME))
        )
        for each in records
    ]
    outlines = [bool(mask) for each in records for mask in each.findings.masks[~each.findings.crowd]]
    if not any(outlines):
        raise InputError(f"{name}: has no masks or polygons, which a segmenter learns from; for boxes use train detect")
    if bare := outlines.count(False):
        log.warning("%s: %s with no outline will be learnt as filled", name, counted(bare, "box"))
    return records
