"""Writing down what `pair` found out about the bolts of one picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from inspectcli.core.records import Findings, Record, column
from inspectcli.ops.constellations import centres, radii
from inspectcli.ops.places import Bolt, Photo
from inspectcli.ops.surfaces import turn_of
from inspectcli.stages.visits import reference

LABEL = "bolt"
OWN = ("id", "status", "reason", "rotation_deg", "turns_deg", "shown_by", "assumed_upright", "loose_score", "before")


@dataclass(frozen=True, slots=True)
class Shot:
    """A record with its bolts, and their photo."""

    record: Record
    bolts: Findings
    photo: Photo
    scale: np.ndarray
    """From a box on the record to one on the photo, which may be smaller."""


def findings_of(
    bolts: Sequence[Bolt], scores: Sequence[float | None], key: str, today: Shot, past: Sequence[Shot | None]
) -> Findings:
    """A finding for each bolt, those that were not found today included."""
    parts = []
    for bolt, score, id in zip(bolts, scores, _ids(bolts, key, today, past), strict=True):
        if bolt.found is None:
            shot, number = _boxed(bolt, past)[-1]
            own = Findings.of(_on_picture(bolt.box / today.scale, today.record), [shot.bolts.labels[number]])
        else:
            own = today.bolts[[bolt.found]]
        facts = {name: value for name, value in (own.attributes[0] or {}).items() if name not in OWN}
        facts |= {"id": id} | _facts(bolt, today, past) | ({} if score is None else {"loose_score": score})
        parts.append(replace(own, attributes=column([facts])))
    return Findings.join(parts)


def _facts(bolt: Bolt, today: Shot, past: Sequence[Shot | None]) -> dict[str, Any]:
    verdict, turns = bolt.verdict, bolt.turns or [None] * len(past)
    turn = None if verdict.since is None else turns[verdict.since]
    facts: dict[str, Any] = {
        "status": verdict.status,
        "reason": verdict.reason,
        "rotation_deg": turn and round(turn.degrees, 2),
        "turns_deg": [each and round(each.degrees, 2) for each in turns],
    }
    if turn:
        facts |= {"shown_by": turn.shown_by} | ({"assumed_upright": True} if bolt.upright else {})
    if (
        verdict.since is not None
        and (shot := past[verdict.since])
        and (seen := bolt.before[verdict.since])
        and bolt.now
    ):
        number = bolt.found_before[verdict.since]
        box = seen.spot.box() / shot.scale if number is None else shot.bolts.boxes[number]
        roll = turn_of(seen.spot.axes @ np.linalg.inv(bolt.now.spot.axes))
        facts["before"] = reference(today.record, shot.record, box.tolist()) | {"roll_deg": round(roll, 2)}
    elif boxed := _boxed(bolt, past):
        shot, number = boxed[0]
        facts["before"] = reference(today.record, shot.record, shot.bolts.boxes[number].tolist())
    return facts


def _boxed(bolt: Bolt, past: Sequence[Shot | None]) -> list[tuple[Shot, int]]:
    """The earlier photos on which a bolt was found, oldest first, and which of their bolts it is."""
    return [(shot, number) for shot, number in zip(past, bolt.found_before, strict=True) if shot and number is not None]


def _on_picture(box: np.ndarray, record: Record) -> np.ndarray:
    """A place that is out of view gets a sliver at the nearest border."""
    size = np.array([record.width, record.height])
    return np.concatenate([box[:2].clip(0, size - 2), box[2:].clip(2, size)]).round(2)


def _ids(bolts: Sequence[Bolt], key: str, today: Shot, past: Sequence[Shot | None]) -> list[str]:
    """The id that an earlier `pair` gave, or else a number by where the bolt lies in the first photo to show it."""
    ids: dict[int, str] = {}
    for index, bolt in enumerate(bolts):
        earlier = (shot.bolts.attributes[number] or {} for shot, number in reversed(_boxed(bolt, past)))
        if (id := next((own.get("id") for own in earlier if "turns_deg" in own), None)) and id not in ids.values():
            ids[index] = id

    def first_seen(index: int) -> tuple[float, ...]:
        shots, numbers = [*past, today], [*bolts[index].found_before, bolts[index].found]
        visit, shot, number = next(
            (visit, shot, number)
            for visit, (shot, number) in enumerate(zip(shots, numbers, strict=True))
            if shot and number is not None
        )
        return visit, *_reading_place(shot.bolts.boxes, number)

    taken = {own.get("id") for shot in past if shot for own in shot.bolts.attributes if own and "turns_deg" in own}
    fresh = (id for number in count(1) if (id := f"{key}:{number}") not in taken)
    for index in sorted(set(range(len(bolts))) - set(ids), key=first_seen):
        ids[index] = next(fresh)
    return [ids[index] for index in range(len(bolts))]


def _reading_place(boxes: np.ndarray, number: int) -> tuple[float, float]:
    """A box's row, and its x. Rows part where the middles are more than a bolt's width apart."""
    middles = centres(boxes)
    heights = np.sort(middles[:, 1])
    starts = heights[1:][np.diff(heights) > 2 * np.median(radii(boxes))]
    return float((starts <= middles[number, 1]).sum()), float(middles[number, 0])
