"""Finding each picture's counterparts in earlier visits."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.records import Record
from inspectcli.core.shards import common_folder
from inspectcli.core.stream import Stream

log = logging.getLogger(__name__)

type Namer = Callable[[Record], str | None]

AHEAD_BYTES = 400 << 20


@dataclass(frozen=True, slots=True)
class Place:
    """One of today's pictures, with the pictures of the same place in the past."""

    key: str
    today: Record
    past: list[Record | None]
    """One for each visit, oldest first; None where a visit has none. A record may have failed."""


class Visits:
    """Earlier visits, oldest first. Pictures belong together by relative name, or by what `key` takes from it."""

    def __init__(self, history: Sequence[Stream], key: str | None = None) -> None:
        if not history:
            raise InputError("there is no earlier visit to compare with; name one with --history")
        try:
            self.pattern = None if key is None else re.compile(key)
        except re.error as error:
            raise InputError(f"--key {key}: {error}; give a regular expression such as 'car\\d+_cam\\d+'") from error
        self.streams = [visit.whole("--history").collect() for visit in history]
        self.inputs = tuple(path for visit in self.streams for path in visit.header.inputs)
        self.names = [
            _shown(visit.header.inputs[0]) if visit.header.inputs else f"visit {number}"
            for number, visit in enumerate(self.streams, 1)
        ]
        self.not_photographed: dict[str, Record] = {}
        """Once `match` has ended: by key, the latest picture of each place that today's visit lacks."""
        self.unshared: list[int] = []
        """Likewise the visits, from 1, that share no picture with a shard. Only all the shards can tell a fault."""

    def match(self, stream: Stream, *, must_share: bool = True) -> Iterator[Place]:
        """A place for each record. At the end, pictures with no counterpart are logged.

        A visit that shares no picture with the stream is an error if it `must_share` one.
        """
        records, namers = self._namers(stream)
        indexes = [
            _index(visit.records(), theirs, name)
            for visit, (_, theirs), name in zip(self.streams, namers, self.names, strict=True)
        ]
        met: list[dict[str, Record]] = [{} for _ in indexes]
        alone, example = [], None
        for record in records:
            example = example or record.id
            keys = [ours(record) for ours, _ in namers]
            past = [None if key is None else index.get(key) for key, index in zip(keys, indexes, strict=True)]
            for key, earlier, seen in zip(keys, past, met, strict=True):
                if key is not None and earlier:
                    seen[key] = earlier
            if not any(past):
                alone.append(record.id)
            yield Place(keys[0] or record.id, record, past)
        is_shard = stream.header.is_part
        self.unshared = [number for number, seen in enumerate(met, 1) if is_shard and not seen]
        for visit, index, seen, name in zip(self.streams, indexes, met, self.names, strict=True):
            if must_share and not seen and not is_shard:
                theirs = next((record.id for record in visit.records()), "nothing")
                raise InputError(
                    f"{name}: shares no picture with SOURCE, which has {example or 'nothing'} where this has {theirs}; "
                    "name the pictures alike, or give a --key that takes the same part from both names"
                )
            self.not_photographed |= {key: record for key, record in index.items() if key not in seen}
        if alone:
            log.warning("no earlier visit has a counterpart of %s: %s", counted(len(alone), "picture"), some(alone))
        if not is_shard and (lacking := [record.id for record in self.not_photographed.values()]):
            log.warning(
                "SOURCE has no counterpart of %s, so those places are unchecked: %s",
                counted(len(lacking), "earlier picture"),
                some(lacking),
            )

    def _namers(self, stream: Stream) -> tuple[Iterable[Record], list[tuple[Namer, Namer]]]:
        """The stream's records, and for each visit what names ours and what names its own."""
        records = stream.records()
        if self.pattern:
            return records, [(self._keyed, self._keyed)] * len(self.streams)
        pasts = [list(visit.records()) for visit in self.streams]
        ahead = _read_ahead(records, pasts)
        root = stream.header.shard_root if stream.header.shards else common_folder(list(map(_id, ahead)))
        namers: list[tuple[Namer, Namer]] = []
        for visit, past in zip(self.streams, pasts, strict=True):
            choices = [(_id, _id), (_below(root), _below(common_folder(list(map(_id, past)))))]
            if _is_one_file(stream, ahead) and _is_one_file(visit, past):
                choices.append((_id, _called(ahead[0].id)))
            fitting = (each for each in choices if not set(map(each[0], ahead)).isdisjoint(map(each[1], past)))
            # A shard may have no picture that fits, but must name its places as the other shards do.
            apart = stream.header.is_part and not any(record.id.startswith(root) for record in past)
            namers.append(next(fitting, choices[apart]))
        return chain(ahead, records), namers

    def _keyed(self, record: Record) -> str | None:
        if not self.pattern or not (found := self.pattern.search(record.id)):
            return None
        return "/".join(found.groups("")) if found.groups() else found[0]


def _id(record: Record) -> str:
    return record.id


def _called(name: str) -> Namer:
    return lambda _: name


def _read_ahead(records: Iterator[Record], pasts: list[list[Record]]) -> list[Record]:
    """The first records, until each visit has a name of theirs. Else all that fit in memory, since only all the names
    can tell that visits differ just by their folders."""
    ahead, held, unmet = [], 0, [set(map(_id, past)) for past in pasts]
    for record in records:
        ahead.append(replace(record, decoder=None))
        held += 0 if record.pixels is None else record.pixels.nbytes
        unmet = [names for names in unmet if record.id not in names]
        if not unmet or held > AHEAD_BYTES:
            break
    return ahead


def _is_one_file(stream: Stream, records: list[Record]) -> bool:
    return len(records) == 1 and stream.header.inputs[:1] == (records[0].path,)


def _below(folder: str) -> Namer:
    """Names without the folder that all of them lie in, and without their suffix."""
    return lambda record: re.sub(r"\.\w+(?=$|#)", "", record.id.removeprefix(folder))


def _index(records: Iterable[Record], namer: Namer, visit: str) -> dict[str, Record]:
    index: dict[str, Record] = {}
    for record in records:
        if (key := namer(record)) in index:
            raise InputError(
                f"{visit}: {index[key].id} and {record.id} both stand for {key}; "
                "keep one picture of a place in a visit, or give a --key that tells them apart"
            )
        index[record.id if key is None else key] = record
    return index


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def reference(today: Record, earlier: Record, box: Sequence[float]) -> dict[str, Any]:
    """A finding's `before` attribute. It names the picture twice, so that it is found after the visits have moved."""
    facts: dict[str, Any] = {"path": earlier.path and earlier.path.as_posix(), "box": [round(x, 1) for x in box]}
    if earlier.path and today.path:
        facts["relative"] = Path(os.path.relpath(earlier.path, today.path.parent)).as_posix()
    facts["size"] = [earlier.width, earlier.height]
    return facts | {name: value for name in ("window", "seconds") if (value := getattr(earlier, name)) is not None}


def referred(today: Record, before: dict[str, Any]) -> Record:
    """The earlier picture that a `before` attribute names, for `load_rgb`. Its `box` lies on that picture."""
    homes = [path.parent for path in (today.path, today.origin and today.origin.path) if path]
    paths = [Path(os.path.normpath(home / before["relative"])) for home in homes if "relative" in before]
    stated = Path(before["path"]) if before.get("path") else None
    # The stated path comes first: a copy of today's picture may have another visit's file at the relative one.
    path = next((path for path in (stated, *paths[::-1]) if path and path.is_file()), stated)
    window = before.get("window")
    width, height = before.get("size", (0, 0))
    return Record(str(path), path, width, height, window=window and tuple(window), seconds=before.get("seconds"))
