"""Which findings are defects. Each gets the attribute `defect`, which stays with it from visit to visit."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Findings, Record, blur_action, column
from inspectcli.core.stream import Header, Stream
from inspectcli.io.facts import encode
from inspectcli.metrics.tasks import last_stage
from inspectcli.ops import measure
from inspectcli.stages.reporting.photos import whole_photos

DEFECT = "defect"
NEW, GROWN, UNCHANGED, NOT_FOUND, NOT_SEEN = "new", "grown", "unchanged", "not found again", "not seen"
CLOSING = ("false", "repaired")
"""The marks of a review that take a defect off the list."""

# Attributes of a record.
CLOSED = "closed_defects"
"""The findings that a review closed. They are saved here, where nothing takes them for labels."""
EARLIER = "earlier_photo_of"
"""On a photo from a past visit that is kept for its open defects: the latest name of its place."""
UNREVIEWED = "unreviewed"
"""On a picture that a model checked, and that the review therefore exported as unlabelled."""


def last_setting(header: Header, stage: str, name: str) -> Any:
    """What the latest stage of a kind was given for a setting, if anything."""
    return last_stage(header, stage).get(name)


@dataclass(frozen=True, slots=True)
class Rules:
    """What is listed, and what is only counted."""

    thresholds: dict[str, float]
    parts: frozenset[str]
    background: str | None
    reported: bool
    """Whether the stream is a report's own file or review, with no later stage."""

    @classmethod
    def of(cls, header: Header, parts: Collection[str], min_score: float | None) -> Self:
        context = [name for stage in header.stages if stage.get("stage") == "topo-filter" for name in stage["context"]]
        return cls(
            header.thresholds if min_score is None else dict.fromkeys(header.names, min_score),
            frozenset([*parts, *context, *(last_setting(header, "report", "parts") or ())]),
            last_setting(header, "classify", "background"),
            bool(header.stages) and header.stages[-1].get("stage") in ("report", "review"),
        )

    def lists(self, label: str, attributes: dict[str, Any]) -> bool:
        return label not in self.parts and label != self.background and attributes.get("status") != "tight"


def defects(stream: Stream, parts: Collection[str], min_score: float | None, threads: int | None) -> Stream:
    """Whole photos with the findings that reach their thresholds, and the defects among those measured."""
    photos = whole_photos(stream)

    def jobs() -> Iterator[tuple[Record, Rules]]:
        header, rules = None, None
        for record in photos.records():
            if rules is None or header != photos.header:  # A joined stream brings its own thresholds.
                header, rules = photos.header, Rules.of(photos.header, parts, min_score)
            yield record, rules

    def has_masks(job: tuple[Record, Rules]) -> bool:
        return any(job[0].findings.masks)

    return photos.then(ordered_map(lambda job: _sorted_out(*job), jobs(), threads, heavy=has_masks))


def _sorted_out(record: Record, rules: Rules) -> Record:
    record = _reopened(record, rules.reported)
    if not len(record.findings):
        return record
    found = record.findings.reaching(rules.thresholds)
    attributes, keys = [], set[str]()
    for index, label in enumerate(found.labels):
        own = dict(found.attributes[index] or {})
        known = own.pop(DEFECT) if _is_defect(own) else {}
        if known.get("review") in CLOSING:
            own[DEFECT] = known
        elif not found.crowd[index] and rules.lists(label, own):
            key = known.get("key") or _key(record, label, found.boxes[index], keys)
            own[DEFECT] = known | {"key": key} | measured(found, index)
        attributes.append(own or None)
    return replace(record, findings=replace(found, attributes=column(attributes)))


def _key(record: Record, label: str, box: np.ndarray, taken: set[str]) -> str:
    """A name for a defect that is the same however often its first sighting is reported."""
    key = hashlib.blake2b(encode([record.id, label, box.round(2)]), digest_size=8).hexdigest()
    while key in taken:
        key += "+"
    taken.add(key)
    return key


def measured(found: Findings, index: int) -> dict[str, float]:
    mask = found.masks[index]
    size = measure.of_mask(mask) if mask else measure.of_box(found.boxes[index])
    return {f"{name}_px": round(float(value), 2) for name, value in size._asdict().items()}


def _is_defect(attributes: dict[str, Any] | None) -> bool:
    return bool(attributes and isinstance(attributes.get(DEFECT), dict) and "key" in attributes[DEFECT])


def defects_of(record: Record, *, closed: bool = False) -> dict[int, dict[str, Any]]:
    """The `defect` of each open defect, or of each closed one, by its place among the findings."""
    return {
        index: attributes[DEFECT]
        for index, attributes in enumerate(record.findings.attributes)
        if _is_defect(attributes) and (attributes[DEFECT].get("review") in CLOSING) == closed
    }


def is_blurred(record: Record) -> bool:
    return blur_action(record.attributes) == "blurred"


def _reopened(record: Record, reported: bool) -> Record:
    """Undo what `saved` and the review's export did. After a later stage, their notes no longer hold."""
    if record.attributes.keys().isdisjoint((CLOSED, EARLIER, UNREVIEWED)):
        return record
    attributes = dict(record.attributes)
    closed, unreviewed = attributes.pop(CLOSED, []), attributes.pop(UNREVIEWED, False)
    if not reported:
        attributes.pop(EARLIER, None)
        return replace(record, attributes=attributes)
    boxes, labels, own = ([each[name] for each in closed] for name in ("box", "label", DEFECT))
    found = Findings.join([record.findings, Findings.of(boxes, labels, attributes=[{DEFECT: each} for each in own])])
    status = "checked" if unreviewed and record.status == "unlabelled" else record.status
    return replace(record, status=status, findings=found, attributes=attributes)


def saved(record: Record) -> Record:
    """The record with its closed defects moved out of its findings."""
    if not (closed := defects_of(record, closed=True)):
        return record
    found = record.findings
    moved = [{"label": found.labels[at], "box": found.boxes[at], DEFECT: defect} for at, defect in closed.items()]
    kept = [index for index in range(len(found)) if index not in closed]
    return replace(record, findings=found[kept], attributes=record.attributes | {CLOSED: moved})


class Numbers:
    """Gives each defect its number. One that was ever used, even by a defect since closed, is not used again."""

    def __init__(self, header: Header) -> None:
        self.last: int = last_setting(header, "report", "last_number") or 0

    def given(self, records: Iterable[Record]) -> Iterator[Record]:
        taken = set()
        for record in records:
            for defect in defects_of(record).values():
                if "number" not in defect or defect["number"] in taken:
                    defect["number"] = self.last + 1
                taken.add(defect["number"])
                self.last = max(self.last, defect["number"])
            yield record
