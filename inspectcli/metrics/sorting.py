"""Scoring the class of whole pictures, from findings of any kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings, Record
from inspectcli.metrics.classes import class_figures
from inspectcli.metrics.results import Result, from_tallies, mistaken
from inspectcli.metrics.shares import mean, share

CLEAN = "(clean)"
"""The class of a picture with no findings, where no class is known to be the sound one."""


def score_classes(
    truth: Sequence[Record], found: Sequence[Findings | None], classes: Sequence[str], background: str | None
) -> Result:
    """A picture is of the class of its best finding. None stands for one that was not checked."""
    sound = background or CLEAN
    given = [None if own is None else own.labels[own.confidence.argmax()] if len(own) else sound for own in found]
    true = [_true_class(record.findings, label, sound) for record, label in zip(truth, given, strict=True)]
    figures = class_figures(true, given, classes)
    names = list(figures["classes"])
    if sound in names:
        figures |= _defect_figures(true, given, sound)
    is_true, is_given = (np.equal.outer(np.array(own, object), np.array(names, object)) for own in (true, given))

    def mistakes() -> list[Findings]:
        return [_mistake(*row, sound) for row in zip(truth, true, given, found, strict=True)]

    return Result(figures, from_tallies(np.stack([is_true & is_given, is_true, is_given], 1), _headlines), mistakes)


def _true_class(findings: Findings, given: str | None, sound: str) -> str:
    """Of several classes on a picture any is right; otherwise the largest object's counts."""
    real = findings[~findings.crowd]
    if given is not None and given in real.labels.tolist():
        return given
    return real.labels[boxes.areas(real.boxes).argmax()] if len(real) else sound


def _defect_figures(true: Sequence[str], given: Sequence[str | None], sound: str) -> dict[str, Any]:
    """Defective against sound, whatever the kind of defect."""
    defective = np.array([label != sound for label in true])
    flagged = np.array([label not in (sound, None) for label in given])
    hits = int((defective & flagged).sum())
    return {
        "defect_precision": share(hits, flagged.sum()),
        "defect_recall": share(hits, defective.sum()),
        "defects_missed": int(defective.sum()) - hits,
    }


def _headlines(tally: np.ndarray) -> dict[str, float | None]:
    hits, objects, claimed = tally
    return {
        "accuracy": share(hits.sum(), objects.sum()),
        "precision": mean((hits / np.maximum(claimed, 1))[objects + claimed > 0].tolist()),
        "recall": mean(map(share, hits, objects, strict=True)),
    }


def _mistake(record: Record, true: str, given: str | None, found: Findings | None, sound: str) -> Findings:
    whole = [[0, 0, record.width, record.height]]
    if given == true or (given is None and true == sound):
        return Findings.of()
    if true == sound and given is not None and found is not None:
        return mistaken(Findings.of(whole, [given], [found.confidence.max()]), "false alarm", [f"is {true}"])
    return mistaken(Findings.of(whole, [true]), "miss", [f"taken for {given}" if given else "given no class"])
