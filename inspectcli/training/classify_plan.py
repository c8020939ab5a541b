"""What a classifier is to learn from its labels, and the network and blocks that suit them."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inspectcli import nets
from inspectcli.core.errors import InputError, some
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.model_file import Manifest
from inspectcli.nets import shallow
from inspectcli.ops.block_labels import girths
from inspectcli.runtime.classifier import Blocks
from inspectcli.training import data as sets
from inspectcli.training.settings import Plan, Settings

log = logging.getLogger(__name__)

SOUND = "sound"
SOUND_NAMES = re.compile(
    r"sound|good|ok|okay|normal|clean|intact|healthy|pass|negative|background|undamaged|uncracked|defectfree"
    r"|non?(defect|crack|damage|corrosion|rust)(s|e?d|ive)?"
)
"""Class names that mean no defect, in lower case and without what is not a letter."""
SHALLOW = "shallow-cnn"
SHALLOW_WIDTHS = 8, 16, 32, 64
PLAIN_WIDTHS = {0: (32, 48, 64, 96), 25_000: (48, 64, 96, 128), 100_000: (64, 96, 160, 192)}
"""From how many samples the time must allow for. Where it is short, it goes to pixels rather than to channels."""
HIDDEN = 128
BLOCK, SHALLOW_BLOCK = 96, 100
PAPER_COLUMNS = 10
SMALL_OBJECT, THIN_OBJECT = 32, 4
"""The side and the thickness in pixels that a block's scale leaves to small objects, those at the tenth percentile."""
MEASURED_OBJECTS = 300
PIXELS_PER_MINUTE = 8e8
"""About what two cores without bf16 train the narrowest network on. It is fixed, so that a plan can be repeated."""
USUAL_MINUTES = 2
"""What a training with only `--epochs` is planned for."""
FEWEST_SAMPLES = 5000
"""Whole pictures are shrunk until the time allows for this many."""
LARGEST_SIDE = 1024


@dataclass(frozen=True, slots=True)
class Classes(sets.Dataset):
    background: str | None
    cut: bool
    """Whether the labels are objects to cut blocks round, rather than classes of whole pictures."""


class ClassifyPlan(Plan, kw_only=True):
    blocks: Blocks


def prepare(data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Classes:
    data = data.collect()
    records = list(data.records())
    if all(record.status != "checked" for record in records) and any(each.status != "failed" for each in records):
        raise InputError(
            "DATA has no labels; give boxes, masks, or two or more class folders with no picture outside them "
            "(add --from classes if they have folders inside)"
        )
    cut = not all(_is_whole(record) for record in records)
    names = data.header.with_classes(label for record in records for label in record.findings.labels).names
    has_clean = cut or any(record.status == "checked" and not len(record.findings) for record in records)
    background = _background(names, settings.background, cut, has_clean)

    def check(own: list[Record], source: object) -> list[Record]:
        if unknown := {label for record in own for label in record.findings.labels} - {*names, background}:
            raise InputError(f"{source}: has {some(sorted(unknown))}, but the classes of DATA are {some(names, 30)}")
        if cut:
            return [replace(each, findings=each.findings[each.findings.labels != background]) for each in own]
        return [_with_class(record, background) for record in own]

    found = sets.prepare(data, val, settings, failures, check)
    classes = [*found.classes, background] if cut and background else found.classes
    if len(classes) < 2:
        raise InputError(f"DATA shows only {some(classes)}; add a second class, such as a folder of sound pictures")
    if background not in (None, *classes):
        raise InputError(f"no training picture shows {background}, the sound class; add some")
    if background is None and settings.recall:
        raise InputError(
            f"--recall needs the class that is no defect; name one of {some(classes, 30)} with --background"
        )
    if background is None:
        log.info("no class is known to be sound; if one of %s is, name it with --background", some(classes))
    elif not settings.background:
        log.info("%s is the class that is no defect", background)
    return Classes(classes, found.train, found.val, found.held_out, background, cut)


def _is_whole(record: Record) -> bool:
    return bool((np.abs(record.findings.boxes - (0, 0, record.width, record.height)) <= 1).all())


def _background(names: Sequence[str], given: str | None, cut: bool, has_clean: bool) -> str | None:
    """The sound class. What carries no label is sound too, and then the class may be a new one."""
    if given and given not in names and not has_clean:
        raise InputError(f"--background: there is no class called {given}; the classes are {some(names, 30)}")
    alike = [name for name in names if SOUND_NAMES.fullmatch(re.sub(r"[^a-z]", "", name.lower()))]
    if cut and not given:  # A box round a "good" part says nothing of the rest of the picture.
        return next((name for name in alike if name.lower() == "background"), SOUND)
    return given or (alike[0] if len(alike) == 1 else SOUND if has_clean else None)


def _with_class(record: Record, background: str | None) -> Record:
    labels = list(dict.fromkeys(record.findings.labels)) or [background]
    if not _is_whole(record):
        raise InputError(f"{record.path}: has boxes, but DATA has classes of whole pictures; give --val of that kind")
    if len(labels) > 1 or labels[0] is None:
        has = some(labels) if len(labels) > 1 else "none"
        raise InputError(f"{record.path}: needs one class but has {has}; give it one")
    return replace(record, findings=Findings.of([[0, 0, record.width, record.height]], [labels[0]]))


def plan_for(data: Classes, settings: Settings, earlier: Manifest | None) -> ClassifyPlan:
    if earlier and settings.size not in (None, earlier.input_size):
        raise InputError(f"--init keeps the earlier model's size of {earlier.input_size} px, so leave out --size")
    usual = np.median([(record.width, record.height) for record in data.train], axis=0)
    size = tuple(earlier.architecture["size"]) if earlier else _input_size(usual, settings, data.cut)
    architecture = earlier.architecture if earlier else _architecture(settings, size)
    if data.cut and settings.preset:
        block = np.multiply(size, max(1, usual.max() / PAPER_COLUMNS / max(size)))
    else:
        block = np.multiply(size, _shrinkage(data.train, usual, size)) if data.cut else usual
    stride = (4 if "hidden" in architecture else 1) << len(architecture.get("widths", ()))
    plain = architecture["name"] != SHALLOW and "backbone" not in architecture
    blocks = Blocks(
        size=(size[0], size[1]),
        block=(max(2, round(block[0])), max(2, round(block[1]))),
        # Whole pictures are learnt at one scale, give or take the zoom of augmentation.
        scales=(1, 0.5) if data.cut or settings.preset else (1, 0.75),
        across=PAPER_COLUMNS if settings.preset else None,
        shared=plain and not any(side % (2 * stride) for side in size),
        cut=data.cut,
    )
    by_time = _pixels(settings) / math.prod(size) if settings.minutes else math.inf
    samples = min(by_time, (settings.epochs or math.inf) * len(data.train) * (20 if data.cut else 1))
    # Larger batches run faster, but a short training needs its steps more.
    batch = 32 if samples > 60_000 else 16 if samples > 10_000 or not plain else 8
    return ClassifyPlan(architecture=architecture, size=max(size), window=max(size), batch=batch, blocks=blocks)


def _pixels(settings: Settings) -> float:
    return (settings.minutes or USUAL_MINUTES) * PIXELS_PER_MINUTE


def _input_size(usual: np.ndarray, settings: Settings, cut: bool) -> tuple[int, ...]:
    """Whole pictures keep their shape, and as many of their pixels as the time allows: a defect may be small."""
    if settings.arch == SHALLOW:
        if (side := settings.size or SHALLOW_BLOCK) < shallow.SMALLEST:
            raise InputError(f"--size must be {shallow.SMALLEST} or more for {SHALLOW}")
        return (side + side % 2,) * 2
    if cut or settings.size:
        wanted = (settings.size or BLOCK) * (np.ones(2) if cut else usual / usual.max())
    else:
        pixels = np.clip(
            _pixels(settings) / FEWEST_SAMPLES / (14 if settings.backbone else 1), BLOCK**2, LARGEST_SIDE**2
        )
        wanted = usual * np.clip(1, 64 / usual.max(), math.sqrt(pixels / usual.prod()))
    return tuple(max(32, round(side / 32) * 32) for side in wanted.tolist())


def _architecture(settings: Settings, size: Sequence[int]) -> dict[str, Any]:
    named: dict[str, Any] = {"name": settings.arch, "size": list(size)}
    if settings.backbone and settings.arch != SHALLOW:
        if settings.width:
            raise InputError("--width cannot change a pretrained --backbone; leave one of them out")
        return named | {"backbone": settings.backbone}
    if settings.arch == SHALLOW:
        return named | {"widths": [nets.widened(channels, settings.width) for channels in SHALLOW_WIDTHS]}
    widths = PLAIN_WIDTHS[max(least for least in PLAIN_WIDTHS if least * math.prod(size) <= _pixels(settings))]
    # A larger picture gets more stages, so that the last sees a good part of it.
    stages = 2 + (max(size) > 160) + (max(size) > 448)
    return named | {"widths": [nets.widened(width, settings.width) for width in widths[:stages]], "hidden": HIDDEN}


def _shrinkage(records: Sequence[Record], usual: np.ndarray, size: Sequence[int]) -> float:
    """How far photos can be shrunk before small or thin objects suffer, and with three blocks to the shorter side."""
    found = Findings.join([record.findings[~record.findings.crowd] for record in records])
    areas, thickness = girths(found[:: -(-len(found) // MEASURED_OBJECTS)])
    allowed = np.quantile(np.minimum(np.sqrt(areas) / SMALL_OBJECT, thickness / THIN_OBJECT), 0.1)
    return max(0.5, min(max(1, allowed), usual.min() / 3 / max(size)))
