"""`evaluate` for findings: pairing them with the truth, and scoring them as their task asks."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.records import Findings, Record, column
from inspectcli.core.stream import Header
from inspectcli.metrics.bolts import score_bolts
from inspectcli.metrics.box_analysis import score_boxes
from inspectcli.metrics.detection import Scores
from inspectcli.metrics.pairing import pair_up
from inspectcli.metrics.regions import SLACK, score_masks
from inspectcli.metrics.results import Result
from inspectcli.metrics.sorting import score_classes
from inspectcli.metrics.tasks import Task, last_stage

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Paired:
    """The labelled pictures, each with its prediction if it has one."""

    header: Header
    known: list[Record]
    own: list[Record | None]

    @classmethod
    def of(cls, header: Header, found: list[Record], listed: list[Record], partial: bool) -> Paired:
        known = [record for record in listed if record.status == "checked"]
        if not known:
            raise InputError("the truth has no labelled picture; give --truth a labelled set")
        if unlabelled := [record.id for record in listed if record.status == "unlabelled"]:
            log.warning("left out, as the truth has no labels for them: %s", some(unlabelled))
        return cls(header, known, _predictions_for(known, found, partial))

    def score(
        self, task: Task, names: list[str], min_score: float | None, recall: float | None, slack: int | None
    ) -> Result:
        checked = [record.findings if record and record.status == "checked" else None for record in self.own]
        findings = [Findings.of() if own is None else own for own in checked]
        if task == "pair":
            return score_bolts(self.known, findings, last_stage(self.header, "pair").get("max_turn"))
        true_names = list(dict.fromkeys([*names, *(label for each in self.known for label in each.findings.labels)]))
        stage = last_stage(self.header, "detect", "segment", "classify")
        # The parts that `topo-filter` leans on, and a classifier's sound class, are no claim of a defect.
        context = last_stage(self.header, "topo-filter").get("context", ())
        if aside := [name for name in (*context, stage.get("background")) if name and name not in true_names]:
            findings = [own[[label not in aside for label in own.labels]] if len(own) else own for own in findings]
        classes = _classes(true_names, findings)
        thresholds = self.header.thresholds if min_score is None else dict.fromkeys(classes, min_score)
        if task == "classify":
            decided = stage.get("stage") == "classify" and not stage.get("scan") and min_score is None
            standing = [own if decided else own.reaching(thresholds) for own in findings]
            given = [None if own is None else kept for own, kept in zip(checked, standing, strict=True)]
            return score_classes(self.known, given, classes, stage.get("background"))
        scores = Scores([record.findings for record in self.known], findings, classes)
        if task == "segment":
            result = score_masks(self.known, findings, classes, thresholds, SLACK if slack is None else slack)
            of_boxes = scores.figures({})
            return replace(result, figures=result.figures | {key: of_boxes[key] for key in ("ap", "ap50", "ap75")})
        if stage.get("stage") == "detect" and stage.get("min_score", 0) is None:
            log.info("AP is understated, as findings below the thresholds are gone; run detect with --min-score 0.001")
        result = score_boxes(scores, thresholds, recall)
        _warn_of_recall(result.figures.get("for_recall"))
        return result

    def with_mistakes(self, result: Result) -> list[Record]:
        """The true records, with their mistakes for findings."""
        records = []
        for true, own, wrong in zip(self.known, self.own, result.mistakes(), strict=True):
            if own is None or own.status == "failed":
                reason = {"reason": "the picture was not checked"}
                wrong = replace(wrong, attributes=column([each | reason for each in wrong.attributes]))
            records.append(replace(without_pixels(true), findings=wrong))
        return records


def _classes(true_names: list[str], findings: list[Findings]) -> list[str]:
    used = set().union(*(each.labels.tolist() for each in findings))
    if strange := sorted(used.difference(true_names)):
        message = f"the truth has no class {some(strange)}, only {some(true_names, 20) or 'clean pictures'}"
        if used.isdisjoint(true_names) and true_names:
            raise InputError(f"{message}; classes are matched by name, so rename them or check --truth")
        log.warning("%s; those findings count as false alarms", message)
    return true_names + strange


def _warn_of_recall(cost: dict[str, Any] | None) -> None:
    rows = [("all classes together", cost), *cost["classes"].items()] if cost else []
    short = [
        f"{name} ({row['most_recall']:.3f} at most)"
        for name, row in rows
        if row["threshold"] is None and row["most_recall"] is not None
    ]
    if cost and short:
        log.warning(
            "no threshold reaches a recall of %g for %s; run detect with a lower --min-score, or train further",
            *(cost["target"], some(short)),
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
        # A picture that `classify` was unsure of has been looked at, and was given no class.
        own.append(other if other and (other.status != "unlabelled" or "unsure" in other.attributes) else None)
    if missing := [record.id for record, other in zip(known, own, strict=True) if other is None]:
        message = f"no prediction for {counted(len(missing), 'picture')} of the truth: {some(missing)}"
        if not partial:
            raise InputError(
                f"{message}; run the model on the truth file, or count their objects as missed with --partial"
            )
        log.warning("%s; their objects count as missed", message)
    if extra := sum(record.status == "checked" for record in found) - sum(o.status == "checked" for o in own if o):
        log.warning("%s in the predictions but not labelled in the truth, left out", counted(extra, "picture"))
    return own


def without_pixels(record: Record) -> Record:
    """Scoring holds every record at once, which must not mean every picture."""
    return record if record.pixels is None and record.decoder is None else replace(record, pixels=None, decoder=None)
