"""Following the defects of an earlier photo onto today's photo of the same place."""

from dataclasses import replace
from typing import Any

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings, Record, column
from inspectcli.ops import changes
from inspectcli.stages.reporting.defects import DEFECT, GROWN, NOT_FOUND, UNCHANGED, defects_of, measured
from inspectcli.stages.visits import reference


def followed(today: Record, old: Record, matrix: np.ndarray) -> tuple[Record, list[int]]:
    """Today's photo with the earlier defects that are in view, and the indices of those that are not."""
    candidates = defects_of(today) | defects_of(today, closed=True)
    free = [index for index, defect in candidates.items() if "change" not in defect]
    moved, found = boxes.transform(old.findings.boxes, matrix), today.findings
    alike = np.array([[bool(_labels(old, a) & _labels(today, b)) for b in free] for a in range(len(moved))], bool)
    slack = changes.SLACK * max(today.width, today.height)
    pairs = {a: free[b] for a, b in changes.matched(moved, found.boxes[free], alike, slack)}
    added, outside = [], []
    for index in range(len(moved)):
        scale = changes.scale_at(old.findings.boxes[index], matrix)
        if index in pairs:
            _continue(today, pairs[index], old, index, moved[index], scale)
        elif changes.in_view(moved[index], today.width, today.height):
            added.append(_not_found(today, old, index, matrix, scale))
        else:
            outside.append(index)
    return replace(today, findings=Findings.join([found, *added])), outside


def _labels(record: Record, index: int) -> set[str]:
    """A defect's class, and the one that the model gave it if a review changed that."""
    label = record.findings.labels[index]
    return {label, record.findings.attributes[index][DEFECT].get("model_label", label)}


def _inherited(today: Record, old: Record, index: int, scale: float) -> dict[str, Any]:
    """What a defect takes along. `baseline` is its size when it was last new or grown, in today's pixels."""
    was = old.findings.attributes[index][DEFECT]
    length, area = was.get("baseline") or (was["length_px"], was["area_px"])
    before = reference(today, old, old.findings.boxes[index].tolist())
    return {name: was[name] for name in ("key", "number", "model_label") if name in was} | {
        "baseline": [round(length * scale, 2), round(area * scale**2, 2)],
        "before": before | {"scale": round(scale, 4), "time": old.time},
    }


def _continue(today: Record, at: int, old: Record, index: int, moved: np.ndarray, scale: float) -> None:
    defect = today.findings.attributes[at][DEFECT]
    defect.update(_inherited(today, old, index, scale), change=UNCHANGED)
    if at not in defects_of(today):
        return
    defect["previous_length_px"] = round(old.findings.attributes[index][DEFECT]["length_px"] * scale, 2)
    now, then = (defect["length_px"], defect["area_px"]), tuple(defect["baseline"])
    if bool(today.findings.masks[at]) != bool(old.findings.masks[index]):  # Only their boxes can be compared.
        now, then = changes.extent(today.findings.boxes[at]), changes.extent(moved)
        del defect["baseline"], defect["previous_length_px"]
    elif not today.findings.masks[at]:  # A rolled camera changes the box round the same thing.
        turned = np.divide(changes.extent(moved), changes.extent(old.findings.boxes[index] * scale))
        then = tuple(np.maximum(turned, 1) * then)
    if changes.has_grown(then, now):
        defect["change"] = GROWN
        defect.pop("baseline", None)


def _not_found(today: Record, old: Record, index: int, matrix: np.ndarray, scale: float) -> Findings:
    """A known defect where it lies on today's photo."""
    found = changes.carried(old.findings[[index]], matrix, today.width, today.height)
    defect = _inherited(today, old, index, scale) | measured(found, 0) | {"change": NOT_FOUND}
    attributes = {name: value for name, value in found.attributes[0].items() if name not in ("before", "reason")}
    return replace(found, scores=np.full(1, np.nan), attributes=column([attributes | {DEFECT: defect}]))
