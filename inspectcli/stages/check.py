"""`check`: what a labelled set holds, and what is wrong with it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import counted, some
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Stream
from inspectcli.ops import likeness
from inspectcli.ops.split import components, groups_of
from inspectcli.stages.split import signed

OVERHANG = 1
"""Rounding can put a box this many pixels beyond the edge."""

type Fault = dict[str, Any]


def check(parts: Stream | Mapping[str, Stream], *, threads: int | None = None) -> dict[str, Any]:
    """Counts, box sizes and a list of `faults`, for one set or for several named parts of one."""
    streams = {"": parts} if isinstance(parts, Stream) else parts
    listed = [
        replace(record, decoder=None, attributes=record.attributes | ({"part": name} if len(streams) > 1 else {}))
        for name, stream in streams.items()
        for record in stream.whole("check").records()
        if not record.placeholder
    ]
    records, signatures = signed(listed, threads)
    found = Findings.join([record.findings for record in records])
    names = list(dict.fromkeys([*(name for stream in streams.values() for name in stream.header.names), *found.labels]))
    pictures = Counter(label for record in records for label in set(record.findings.labels))
    statuses = Counter(
        "clean" if record.status == "checked" and not len(record.findings) else record.status for record in records
    )
    faults = [_fault("unreadable", record.error, [record]) for record in records if record.status == "failed"]
    faults += [fault for record in records for fault in _box_faults(record)]
    return {
        "pictures": len(records),
        **{status: statuses[status] for status in ("clean", "unlabelled", "failed")},
        "objects": len(found),
        "classes": {name: _class(found.boxes[found.labels == name], pictures[name]) for name in names},
        "faults": [*faults, *_name_faults(names), *_copy_faults(records, signatures)],
    }


def _class(own: np.ndarray, pictures: int) -> dict[str, Any]:
    sides = np.quantile(boxes.sizes(own), (0, 0.5, 1), axis=0).round(1).T.tolist() if len(own) else [[None] * 3] * 2
    spreads = {
        side: dict(zip(("min", "median", "max"), values, strict=True))
        for side, values in zip(("width", "height"), sides, strict=True)
    }
    return {"objects": len(own), "pictures": pictures} | spreads


def _fault(kind: str, message: str | None, records: Sequence[Record] = ()) -> Fault:
    return {"kind": kind, "message": message, "pictures": [record.id for record in records]}


def _box_faults(record: Record) -> Iterator[Fault]:
    seen = set()
    for label, box in zip(record.findings.labels, record.findings.boxes.tolist(), strict=True):
        left, top, right, bottom = box
        if right <= left or bottom <= top:
            kind, fault = "empty_box", "is empty"
        elif record.width and max(-left, -top, right - record.width, bottom - record.height) > OVERHANG:
            kind, fault = "out_of_frame", f"reaches outside the {record.width} x {record.height} picture"
        elif (label, *box) in seen:
            kind, fault = "repeated_box", "is there twice"
        else:
            seen.add((label, *box))
            continue
        yield _fault(kind, f"{record.id}: the {label} box [{', '.join(f'{edge:g}' for edge in box)}] {fault}", [record])


def _name_faults(names: Sequence[str]) -> Iterator[Fault]:
    spellings = defaultdict(list)
    for name in names:
        spellings[re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()].append(name)
    for alike in spellings.values():
        if len(alike) > 1:
            yield _fault(
                "class_names", f"the classes {' and '.join(map(repr, alike))} differ only in case, spacing or encoding"
            )


def _copy_faults(records: Sequence[Record], signatures: np.ndarray) -> Iterator[Fault]:
    """A scene in several parts is a leak. Within a part, copies are a fault unless they are known to be kin."""
    pairs = list(likeness.near_duplicates(signatures))
    kin, parts = groups_of(records), [record.attributes.get("part") for record in records]
    for members in _sets(groups_of(records, pairs)):
        if len(sides := {parts[index]: records[index] for index in members if parts[index] is not None}) > 1:
            examples = " and ".join(f"{record.id} in {part}" for part, record in sides.items())
            message = (
                f"{examples} are copies, or from one photo, video or group ({counted(len(members), 'picture')} in all)"
            )
            yield _fault("leak", message, [records[index] for index in members])
    strangers = [
        (first, second) for first, second in pairs if parts[first] == parts[second] and kin[first] != kin[second]
    ]
    for members in _sets(components(len(records), strangers)):
        copies = [records[index] for index in members]
        yield _fault("near_duplicates", f"{some([record.id for record in copies])} are near-duplicates", copies)


def _sets(groups: np.ndarray) -> list[list[int]]:
    """The members of each group that has more than one."""
    members = defaultdict(list)
    for index, group in enumerate(groups.tolist()):
        members[group].append(index)
    return [own for own in members.values() if len(own) > 1]
