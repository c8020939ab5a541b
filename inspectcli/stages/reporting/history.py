"""Comparing a visit with the defects that are known from earlier ones."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io.loading import load_rgb
from inspectcli.ops import registration
from inspectcli.stages.reporting.defects import DEFECT, EARLIER, NEW, NOT_SEEN, defects_of, is_blurred
from inspectcli.stages.reporting.following import followed
from inspectcli.stages.visits import Visits

log = logging.getLogger(__name__)

NOT_PHOTOGRAPHED = "its place was not photographed"
NOT_CHECKED_BEFORE = "its place was not checked before"
NO_VIDEO = "frames of videos are not compared"


class Unseen(Exception):
    """Why today's picture says nothing about the defects on an earlier one."""


def compare(stream: Stream, known: Stream, key: str | None, threads: int | None, *, must_share: bool) -> Stream:
    """Mark each defect of `stream` with its `change`, and add the known defects that it lacks.

    One whose place is in view is added to today's photo. The others follow at the end, on their own earlier photos.
    """
    places: dict[str, list[Record]] = defaultdict(list)
    for record in known.records():
        places[record.attributes.get(EARLIER, record.id)].append(record)
    visits = Visits([Stream(known.header, [replace(group[0], id=name) for name, group in places.items()])], key)
    carried: list[Record] = []
    held: set[str] = set()

    def today() -> Iterator[Record]:
        for record in stream.records():
            held.update(_settled(record))
            if EARLIER in record.attributes:
                carried.append(record)
            else:
                yield record

    def jobs() -> Iterator[tuple[Record, list[Record]]]:
        for place in visits.match(stream.then(today()), must_share=must_share):
            past = places.pop(place.past[0].id, []) if place.past[0] else []
            yield place.today, past

    def records() -> Iterator[Record]:
        unseen = []
        for record, left in ordered_map(lambda job: _compared(*job), jobs(), threads, heavy=lambda job: job[1]):
            unseen += left
            yield record
        unseen += [_kept(old, name, NOT_PHOTOGRAPHED) for name, group in places.items() for old in group]
        yield from carried
        for old in unseen:
            if rest := [index for index, defect in defects_of(old).items() if defect["key"] not in held]:
                yield replace(old, findings=old.findings[rest])

    def described() -> Header:
        lacking = list(dict.fromkeys(name.partition("#frame=")[0] for name in places))
        return stream.header.with_classes(known.header.names).with_stage("history", not_photographed=lacking, key=key)

    return Stream(described, records())


def _settled(record: Record) -> set[str]:
    """The keys of the defects that were compared in an earlier run, as those of a report's own file or review were."""
    both = defects_of(record) | defects_of(record, closed=True)
    return {defect["key"] for defect in both.values() if "change" in defect}


def _compared(today: Record, past: list[Record]) -> tuple[Record, list[Record]]:
    """Today's photo with the changes marked, and the earlier photos with the defects that it does not show."""
    unseen, held = [], _settled(today)
    fresh = {index: defect for index, defect in defects_of(today).items() if "change" not in defect}
    note = None if any(old.status == "checked" or EARLIER in old.attributes for old in past) else NOT_CHECKED_BEFORE
    if today.frame is not None:
        note = f"may be a known defect: {NO_VIDEO}"
    for old in past:
        old = replace(
            old, findings=old.findings[[at for at, defect in defects_of(old).items() if defect["key"] not in held]]
        )
        if not len(old.findings):
            continue
        try:
            today, outside = followed(today, old, _registered(old, today))
            unseen.append(_kept(replace(old, findings=old.findings[outside]), today.id, NOT_PHOTOGRAPHED))
        except Unseen as reason:
            unseen.append(_kept(old, today.id, str(reason)))
            note = f"may be a known defect: {reason}"
    for defect in fresh.values():
        if "change" not in defect:
            defect.update({"change": NEW} | ({"why": note} if note else {}))
    return today, unseen


def _registered(old: Record, today: Record) -> np.ndarray:
    if today.status != "checked":
        raise Unseen("today's picture of its place was not checked")
    if is_blurred(today):
        raise Unseen("today's picture of its place is too blurred")
    if today.frame is not None:
        raise Unseen(NO_VIDEO)
    if today.path and len({(each.path, each.window, each.width, each.height) for each in (old, today)}) == 1:
        return np.eye(3)
    try:
        scenes = [
            registration.Scene(load_rgb(record, registration.SIZE), (record.width, record.height))
            for record in (old, today)
        ]
    except PictureError as error:
        log.warning("%s; its defects cannot be compared", error)
        raise Unseen("a picture of its place cannot be read") from error
    if (matrix := registration.register(*scenes)) is None:
        log.warning("%s: cannot be registered with the earlier %s, so their defects are not compared", today.id, old.id)
        raise Unseen("the photos of its place could not be registered")
    return matrix


def _kept(old: Record, place: str, why: str) -> Record:
    """An earlier photo with only its open defects, marked as not seen."""
    found = old.findings[list(defects_of(old))]
    for index, attributes in enumerate(found.attributes):
        defect = {
            name: value
            for name, value in attributes[DEFECT].items()
            if name not in ("review", "before", "previous_length_px")
        }
        found.attributes[index] = attributes | {DEFECT: defect | {"change": NOT_SEEN, "why": why}}
    found = replace(found, scores=np.full(len(found), np.nan))  # No threshold may drop a known defect.
    return replace(old, status="unlabelled", error=None, findings=found, attributes={EARLIER: place})
