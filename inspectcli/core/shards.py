"""Which part of a source a shard is, and when shards add up to the whole.

A shard is a run of consecutive records, so the shards in order are one run's records in order.
"""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile
from typing import Any, Self

import msgspec

from inspectcli.core.errors import InputError, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Header

log = logging.getLogger(__name__)

RUN_UP = 64
"""How many records before a cut a stage may look at. Measured motion has forgotten anything earlier."""
UNSEEN = ("not_photographed", "unshared_visits")
"""What `pair` lists as absent from its source. It is absent from the whole only if it is so from every shard."""
LOCAL = {"model", "history", "precision", *UNSEEN}
"""The facts of a stage that may differ between machines: the names of files, and what the hardware offers."""


@dataclass(frozen=True, slots=True)
class Shard:
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"{text} is not a shard; write i/n with i from 1 to n, as in --shard 2/4")
        return cls(int(found[1]), int(found[2]))

    @classmethod
    def of(cls, header: Header) -> Self:
        return cls.parse(header.shards[0])

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    @property
    def slug(self) -> str:
        """For the names of files."""
        return f"{self.number}-of-{self.count}"

    def within(self, total: int) -> range:
        """This shard's positions among `total`. The shards' lengths differ by one at most."""
        return range(-(-total * (self.number - 1) // self.count), -(-total * self.number // self.count))


def common_folder(ids: Sequence[str]) -> str:
    """The folder that all these names lie in, with its slash."""
    levels = zip(*(id.split("/")[:-1] for id in (min(ids, default=""), max(ids, default=""))), strict=False)
    return "".join(f"{name}/" for name, _ in takewhile(lambda names: names[0] == names[1], levels))


def difference(first: Header, other: Header) -> str | None:
    """Why two shards are not parts of one job, if they are not."""
    if Shard.of(first).count != Shard.of(other).count:
        return "are of different splits"
    if first.shard_source != other.shard_source:
        return "are of different sources, or of one that changed or was listed in another order"
    if _settings(first) != _settings(other):
        return "went through different stages, models or options"
    return None


def job_of(header: Header) -> str:
    """A name that shards share if there is no `difference` between them."""
    facts = Shard.of(header).count, header.shard_source, _settings(header)
    return hashlib.blake2b(msgspec.json.encode(facts), digest_size=4).hexdigest()


def _settings(header: Header) -> list[dict[str, Any]]:
    return [{key: value for key, value in stage.items() if key not in LOCAL} for stage in header.stages]


def union(headers: Sequence[Header], name: object, partial: bool) -> Header:
    """The header of a lone shard, or of all the shards of one job in order. With `partial`, some may be missing."""
    first = headers[0]
    for other in headers[1:]:
        if fault := difference(first, other):
            raise InputError(f"{name}: shards {first.shards[0]} and {other.shards[0]} {fault}; make them all alike")
    counts, count = Counter(Shard.parse(text) for header in headers for text in header.shards), Shard.of(first).count
    if twice := [shard for shard, times in counts.items() if times > 1]:
        raise InputError(f"{name}: holds shard {some(twice)} more than once; give each shard once")
    if len(counts) == 1 < count:
        return first
    missing = [shard for number in range(1, count + 1) if (shard := Shard(number, count)) not in counts]
    if missing and not partial:
        raise InputError(
            f"{name}: lacks shard {some(missing)}, so some pictures are unchecked; "
            "run and add what is missing, or accept what there is with --partial"
        )
    if missing:
        log.warning("%s: lacks shard %s; the result is marked as partial", name, some(missing))
    stages = tuple(_stage(own, name) for own in zip(*(header.stages for header in headers), strict=True))
    header = reduce(Header.joined, (replace(header, stages=()) for header in headers))
    return replace(header, stages=stages).unsharded(partial=bool(missing))


def _stage(own: Sequence[dict[str, Any]], name: object) -> dict[str, Any]:
    """One run's entry for a stage, from each shard's."""
    stage = {key: value for key, value in own[0].items() if key not in UNSEEN}
    if len(precisions := sorted({str(each.get("precision")) for each in own})) > 1:
        stage["precision"] = " and ".join(precisions)
        log.warning("%s: %s ran in %s; --precision makes shards alike", name, stage["stage"], stage["precision"])
    for key in UNSEEN:
        if everywhere := set.intersection(*(set(map(str, each.get(key) or ())) for each in own)):
            stage[key] = [id for id in own[0][key] if str(id) in everywhere]
    if "unshared_visits" in stage:
        raise InputError(
            f"{name}: no shard shares a picture with earlier visit {some(stage['unshared_visits'])}; "
            "name the pictures alike, or give pair a --key that takes the same part from both names"
        )
    return stage


def end_to_end(parts: Iterable[Iterable[Record]]) -> Iterator[Record]:
    """The records of consecutive parts. Each part past a break in a video reports it; one run does so once."""
    last = None
    for part in parts:
        for number, record in enumerate(part):
            if number or not (last and record.error and (record.id, record.error) == (last.id, last.error)):
                yield record
            last = record
