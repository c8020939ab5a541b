"""`evaluate`: score predictions against the truth."""

import logging
from dataclasses import replace
from typing import Any

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.metrics.detection import Scores
from inspectcli.metrics.pairing import pair_up

log = logging.getLogger(__name__)


def evaluate(
    predictions: Stream,
    truth: Stream,
    *,
    min_score: float | None = None,
    partial: bool = False,
    failures: Failures | None = None,
) -> dict[str, Any]:
    """The figures that `inspect evaluate --json` prints.

    Precision and recall use the thresholds that came with the predictions, or `min_score`. With `partial`, a picture
    that has no prediction is scored as having no findings. So is one that failed; that raises `PicturesFailed`,
    unless the caller collects `failures` itself.
    """
    noted = failures or Failures()
    found = [_without_pixels(record) for record in noted.watch(predictions.records()) if not record.placeholder]
    listed = [_without_pixels(record) for record in noted.watch(truth.records()) if not record.placeholder]
    known = [record for record in listed if record.status == "checked"]
    if not known:
        raise InputError("the truth has no labelled picture; give --truth a labelled set")
    if unlabelled := [record.id for record in listed if record.status == "unlabelled"]:
        log.warning("left out, as the truth has no labels for them: %s", some(unlabelled))
    own = _predictions_for(known, found, partial)
    if failures is None:
        noted.raise_any()

    findings = [record.findings if record and record.status == "checked" else Findings.of() for record in own]
    true_names = truth.header.with_classes(label for record in known for label in record.findings.labels).names
    used = set().union(*(each.labels.tolist() for each in findings))
    if strange := sorted(used.difference(true_names)):
        message = f"the truth has no class {some(strange)}, only {some(true_names, 20) or 'clean pictures'}"
        if used.isdisjoint(true_names) and true_names:
            raise InputError(f"{message}; classes are matched by name, so rename them or check --truth")
        log.warning("%s; those findings count as false alarms", message)
    classes = true_names + strange
    thresholds = predictions.header.thresholds if min_score is None else dict.fromkeys(classes, min_score)
    figures = Scores([record.findings for record in known], findings, classes).figures(thresholds)
    last = predictions.header.stages[-1] if predictions.header.stages else {}
    if "min_score" in last and last["min_score"] is None:
        log.info("AP is understated, as findings below the thresholds are gone; run detect with --min-score 0.001")
    per_class = figures.pop("classes")
    return (
        {"task": "detect"} | figures | {"failed": len(noted.errors), "unchecked": own.count(None), "classes": per_class}
    )


def _predictions_for(known: list[Record], found: list[Record], partial: bool) -> list[Record | None]:
    own: list[Record | None] = []
    for record, indices in zip(known, pair_up(known, found), strict=True):
        if len(indices) > 1:
            raise InputError(
                f"{record.id}: matches several predictions ({some([found[index].path for index in indices])}); "
                "predict each picture once, from the truth file itself"
            )
        other = found[indices[0]] if indices else None
        sizes = (record.width, record.height), (other.width, other.height) if other else (0, 0)
        if other and other.status == "checked" and all(sizes[0] + sizes[1]) and sizes[0] != sizes[1]:
            raise InputError(
                f"{record.id}: is {record.width} x {record.height} in the truth but {other.width} x {other.height} "
                "in the predictions; use the pictures that were labelled"
            )
        own.append(other if other and other.status != "unlabelled" else None)
    if missing := [record.id for record, other in zip(known, own, strict=True) if other is None]:
        message = f"no prediction for {counted(len(missing), 'picture')} of the truth: {some(missing)}"
        if not partial:
            raise InputError(
                f"{message}; run detect on the truth file, or count their objects as missed with --partial"
            )
        log.warning("%s; their objects count as missed", message)
    if extra := sum(record.status == "checked" for record in found) - sum(o.status == "checked" for o in own if o):
        log.warning("%s in the predictions but not labelled in the truth, left out", counted(extra, "picture"))
    return own


def _without_pixels(record: Record) -> Record:
    """Scoring holds every record at once, which must not mean every picture."""
    return record if record.pixels is None and record.decoder is None else replace(record, pixels=None, decoder=None)
