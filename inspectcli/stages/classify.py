"""`classify`: give each picture a class, or scan it in blocks for defects."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.pool import cores
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io.model_file import ENHANCE, Model
from inspectcli.runtime.classifier import EVEN_ODDS, Blocks, Classifier
from inspectcli.runtime.engines import Device, open_engine
from inspectcli.stages.each import each_picture
from inspectcli.stages.enhance import model_input
from inspectcli.stages.predicting import GivenModel, in_use, model_for, named, predicted, to_predict

log = logging.getLogger(__name__)

MOST_ENLARGED = 4


def classify(
    stream: Stream,
    model: GivenModel,
    *,
    scan: bool = False,
    background: str | None = None,
    block: int | None = None,
    scales: Sequence[float] | None = None,
    min_score: float | None = None,
    keep: bool = False,
    precision: str | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Stream:
    """Replace each record's findings with its class, or with `scan` by boxes round its defective blocks.

    `background` is the class that is no defect. It, `block` and `scales` are the model's own unless they are given.
    """
    loaded = model_for("classify", model)
    classes, threads = loaded.manifest.classes, threads or cores()
    sound, threshold = _sound_class(loaded, background, scan)
    learnt = loaded.tiling(Blocks)
    if learnt is None:
        raise InputError(f"{loaded.path}: does not say what size its blocks are; train it again")
    blocks = _adjusted(learnt, block, scales, scan)
    engine, precision = open_engine(loaded, device, precision, threads)
    classifier = Classifier(engine, blocks, classes, None if sound is None else classes.index(sound), threshold)
    warned = False

    def judge(record: Record) -> Record:
        nonlocal warned
        if not warned and (warning := _too_large(record, loaded, blocks, scan)):
            warned = True
            log.warning("%s: %s", record.id, warning)
        layouts = blocks.layouts(record) if scan or blocks.cut else [(1, 1)]
        pixels = model_input(record, blocks.longest(record, layouts[0]), ENHANCE in loaded.manifest.preprocessing)
        if scan:
            found = classifier.scan(record, pixels, layouts, threshold if min_score is None else min_score)
        elif (found := classifier.whole(record, pixels, layouts)).scores[0] < (min_score or 0):
            # With no finding, a checked picture would pass for a clean one.
            guess = {"label": found.labels[0], "score": float(found.scores[0])}
            return replace(record, status="unlabelled", attributes=record.attributes | {"unsure": guess})
        return replace(record, status="checked", findings=Findings.join([record.findings, found]))

    def describe(header: Header) -> Header:
        defects = {name: max(threshold, min_score or 0) for name in classes if name != sound}
        thresholds = defects if scan else dict.fromkeys(classes, 0.0)
        return predicted(header, thresholds, keep, loaded).with_stage(
            "classify",
            **named(loaded),
            precision=precision,
            min_score=min_score,
            background=sound,
            scan=scan,
            **in_use(keep=keep, fixed_block=bool(block)),
            **({"block": list(blocks.block), "scales": list(blocks.scales)} if scan else {}),
        )

    records = map(_fresh, to_predict(stream, keep))
    judged = each_picture(judge, records, threads + (threads > 1), heavy=lambda _: True)
    return stream.then(_counting_unsure(judged), describe)


def _sound_class(model: Model, given: str | None, scan: bool) -> tuple[str | None, float]:
    """The class that is no defect, and the score for all the others together from which a block is defective."""
    manifest, names = model.manifest, some(model.manifest.classes, 30)
    learnt = manifest.training.get("background")
    if given not in (None, *manifest.classes):
        raise InputError(f"--background: {model.path} has no class called {given}; its classes are {names}")
    sound = given or learnt
    if sound is None and scan:
        raise InputError(
            f"{model.path}: knows no sound class, so a scan would call every block a defect; name one of {names} "
            "with --background, or train with a folder of sound pictures"
        )
    if sound is None:
        log.info("%s: knows no sound class, so every picture gets one of %s", model.path, names)
    elif learnt not in (None, sound):
        log.warning(
            "%s: learnt that %s is no defect, but --background makes it one in place of %s", model.path, learnt, sound
        )
    return sound, min(manifest.thresholds.values(), default=EVEN_ODDS) if sound == learnt else EVEN_ODDS


def _adjusted(blocks: Blocks, side: int | None, scales: Sequence[float] | None, scan: bool) -> Blocks:
    if not scan and (side is not None or scales is not None):
        raise InputError("--block and --scales set up a scan; add --scan, or leave them out")
    if scales is not None:
        if not scales or not all(0 < scale < math.inf for scale in scales):
            raise InputError("--scales must be numbers above 0, such as 1,0.5")
        blocks = msgspec.structs.replace(blocks, scales=tuple(scales))
    if side is not None:
        width, height = (round(side * each / max(blocks.block)) for each in blocks.block)
        blocks = msgspec.structs.replace(blocks, block=(width, height), across=None)
    least = max(blocks.size) / MOST_ENLARGED
    if (side is not None or scales) and max(blocks.block) / max(blocks.scales) < least:
        raise InputError(f"this model needs blocks of {math.ceil(least)} px or more; raise --block or lower --scales")
    return blocks


def _too_large(record: Record, model: Model, blocks: Blocks, scan: bool) -> str | None:
    """A warning if the model will see this picture much smaller than it saw those that it learnt from."""
    side, usual = max(record.width, record.height), model.manifest.training.get("largest_side", 0)
    if not scan and not blocks.cut and side > 2 * max(usual, *blocks.size):
        return (
            "is over twice as large as any picture that the model learnt from, and is shrunk to "
            f"{max(blocks.size)} px; small defects may vanish, so add --scan or train on pictures like it"
        )
    if (scan or blocks.cut) and (growth := blocks.growth(record)) > 2:
        learnt = max(blocks.block)
        return (
            f"is scanned in blocks of {round(growth * learnt)} px, but the model learnt from blocks of {learnt} px; "
            f"unless those had been shrunk, small defects may vanish, so give --scan --block {learnt}"
        )
    return None


def _fresh(record: Record) -> Record:
    return replace(record, attributes={key: value for key, value in record.attributes.items() if key != "unsure"})


def _counting_unsure(records: Iterator[Record]) -> Iterator[Record]:
    unsure = 0
    for record in records:
        unsure += "unsure" in record.attributes
        yield record
    if unsure:
        log.warning("%s reached --min-score in no class, and must be looked at by eye", counted(unsure, "picture"))
