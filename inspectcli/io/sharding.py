"""Taking one shard of a stream, and joining shards in their order."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, pairwise
from pathlib import Path

from inspectcli.core import shards
from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.shards import RUN_UP, Shard
from inspectcli.core.stream import Header, Stream
from inspectcli.io import jsonl
from inspectcli.io.facts import encode
from inspectcli.io.spool import Spool

HELD_BYTES = 256 << 20
"""A shard that brings more raw pixels than this through a pipe is passed on as it comes, so no other may follow it."""
SAMPLE_BYTES = 1 << 20


def shard(stream: Stream, which: str) -> Stream:
    """Part `which`, written 'i/n', of a stream. The crops of a photo stay in one shard."""
    wanted, header = Shard.parse(which), stream.header
    if header.shards == (str(wanted),):
        return stream
    if header.shards:
        raise InputError(
            f"--shard {wanted}: SOURCE is shard {header.shards[0]} already; "
            "give --shard to the first stage only, and raise its n for smaller parts"
        )
    if not (media := stream.media):
        return _counted_shard(stream, wanted)
    own, items = wanted.within(media.starts[-1]), media.items
    facts = encode([media.starts, media.every])
    header = _marked(header, wanted, [item.id for item in items], facts, [items[0].path, items[-1].path])
    return media.between(own.start, own.stop).stream(header, media.before(own.start) if own else ())


def _counted_shard(stream: Stream, wanted: Shard) -> Stream:
    """Where a shard starts is known only once the stream has ended."""
    spool, ids, labels = Spool(), [], hashlib.blake2b()
    ends: list[Path | None] = []
    cuts: list[tuple[int, int]] = []
    for _, group in groupby(stream.records(), _photo_of):
        cuts.append((spool.count, spool.end))
        for record in group:
            spool.add(record)
            ids.append(record.id)
            # A class folder's labels are in its names, and a damaged picture loses its own.
            if len(found := record.findings) and found.boxes.tolist() != [[0, 0, record.width, record.height]]:
                labels.update(encode([found.labels, found.boxes]))
            ends[1:] = [record.path]
    own, last = wanted.within(spool.count), (spool.count, spool.end)
    start, stop = (next((cut for cut in cuts if cut[0] >= place), last) for place in (own.start, own.stop))
    header = _marked(stream.header, wanted, ids, labels.digest(), ends)
    part = Stream(header, spool.between(start[1], stop[1]), stop[0] - start[0])
    if part.total:
        part.before = spool.between(next(offset for place, offset in cuts if place >= start[0] - RUN_UP), start[1])
    return part


def _photo_of(record: Record) -> object:
    return (record.origin.id, record.origin.path) if record.origin and record.origin.kind == "crop" else object()


def _marked(header: Header, wanted: Shard, ids: Sequence[str], facts: bytes, ends: Iterable[Path | None]) -> Header:
    """A shard's header, with what tells its source from another on any machine and mount.

    Two visits may have the same names, so the first and last file count too. The others do not, so that a shard opens
    no more files than that, and a damaged picture can be replaced and its shard alone be run again.
    """
    digest = hashlib.blake2b("\0".join(ids).encode(errors="replace") + facts, digest_size=8)
    for path in filter(None, ends):
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(file.read(SAMPLE_BYTES) + str(path.stat().st_size).encode())
    root = shards.common_folder(ids).encode(errors="replace").decode()
    return replace(header, shards=(str(wanted),), shard_source=digest.hexdigest(), shard_root=root)


class Gathering:
    """Shards that wait until all have come, as the last to come may be the first."""

    def __init__(self) -> None:
        self.spool = Spool()
        self._headers: list[Header] = []
        self._starts = [0]

    def add(self, stream: Stream) -> None:
        for record in stream.records():
            self.spool.add(record)
        self._end([*self._headers, stream.header])

    def read(self, reader: jsonl.Reader, records: Iterator[Record], most_bytes: float = math.inf) -> bool:
        """Take the shards in a reader's `records`, or give up on a first one that brings too many raw pixels."""
        known = self._headers
        for record in records:
            if len(known) + len(reader.earlier) > len(self._headers):
                self._end([*known, *reader.earlier])
            self.spool.add(record)
            if reader.raw_bytes > most_bytes and not reader.earlier:
                return False
        self._end([*known, *reader.earlier, reader.header])
        return True

    def _end(self, headers: list[Header]) -> None:
        self._starts += [self.spool.end] * (len(headers) - len(self._headers))
        self._headers = headers

    def joined(self, name: object, partial: bool) -> Stream:
        if not all(header.shards for header in self._headers):
            raise InputError(f"{name}: mixes shards with results that are no shards; join the shards on their own")
        parts = zip(self._headers, pairwise(self._starts), strict=True)
        headers, spans = zip(*sorted(parts, key=lambda part: Shard.of(part[0]).number), strict=True)
        records = shards.end_to_end(self.spool.between(*span) for span in spans)
        return Stream(shards.union(headers, name, partial), records, self.spool.count)


def from_reader(reader: jsonl.Reader, records: Iterator[Record]) -> Stream:
    """The shards that come end to end in `records`, which are the reader's."""
    held = Gathering()
    if held.read(reader, records, HELD_BYTES):
        return held.joined(reader.name, reader.partial)
    reader.takes_shards = False
    return Stream(lambda: reader.header, chain(held.spool.between(0, held.spool.end), records))
