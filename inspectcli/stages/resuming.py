"""Running a stage into a DEST so that the run can go on after a kill."""

import hashlib
import logging
import os
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from inspectcli.core.errors import InputError, PicturesFailed, counted
from inspectcli.core.pool import is_large, ordered_map
from inspectcli.core.records import Record
from inspectcli.core.shards import RUN_UP, Shard
from inspectcli.core.stream import Header, Stage, Stream
from inspectcli.io import dests, jsonl, video
from inspectcli.io.facts import Paths, encode
from inspectcli.io.files import absolute
from inspectcli.io.journal import Journal, journal_for
from inspectcli.io.media import Item, Media

log = logging.getLogger(__name__)

NOT_ONE_FOR_ONE = "this stage does not give one record for each, so it cannot be resumed; use `write`"
WORTH_KEEPING = 10
"""A run that meets an error within so many seconds leaves nothing behind."""

_PATHS = Paths(None)


def run(
    stage: Stage,
    stream: Stream,
    dest: str | os.PathLike[str] = "-",
    *,
    resume: bool = False,
    format: str | None = None,
    threads: int | None = None,
    watch: Stage = lambda stream: stream,
) -> None:
    """Write `stage(stream)` to `dest`, keeping each result on disk until all are there.

    With `resume`, what a killed run kept is not done again. The stage must give one record for each, in order, and
    name its settings in the header. `watch` gets the whole result on its way to `dest`.
    """
    if str(dest) == "-":
        if resume:
            raise InputError("--resume needs a file or folder as DEST, since what went down a pipe is not kept")
        return dests.write(watch(stage(stream)), format=format)
    header, is_file, started = stream.header, dests.is_file(dest, format), time.monotonic()
    tag = f"-{Shard.of(header).slug}" if header.shards and not is_file else ""
    with journal_for(absolute(dest), tag, lossless=is_file or format == "parts") as journal:
        earlier = journal.stored_job()
        if resume and earlier:
            journal.load()
        plan = _Plan(journal)
        made = stage(plan.rest_of_files(stream, stream.media) if stream.media else plan.rest(stream))
        journal.job = _job(stream, made.header, format)
        _check(earlier, journal, resume, dest)
        result = Stream(lambda: made.header, plan.merged(made.records(), threads), stream.total)
        try:
            dests.write(watch(result), dest, format=format, threads=threads)
        except PicturesFailed:
            journal.remove()
            raise
        except BaseException as error:
            slight = isinstance(error, Exception) and time.monotonic() - started < WORTH_KEEPING
            if not earlier and (slight or not journal.added):
                journal.remove()
            elif journal.added or journal.offsets:
                log.info("what is done so far is kept in %s; add --resume to go on from there", journal.folder)
            raise
        return journal.remove()


def _job(source: Stream, made: Header, format: str | None) -> dict[str, Any]:
    """All that the results depend on besides the pictures, by the names that a user knows."""
    header = source.header
    job = {
        "SOURCE": str(header.inputs[0]).encode(errors="replace").decode() if header.inputs else "-",
        "--shard": ", ".join(header.shards) or None,
        "--every": source.media and source.media.every,
        "--to": format,
        "stages": [{key: value for key, value in stage.items() if key != "model"} for stage in made.stages],
    }
    return msgspec.json.decode(encode(job))


def _check(earlier: dict[str, Any] | None, journal: Journal, resume: bool, dest: object) -> None:
    if not resume:
        if earlier:
            log.warning("%s: starting afresh, as --resume was not given", dest)
    elif not earlier:
        log.info("%s: there is no stopped run to resume, so this one starts at the beginning", dest)
    elif earlier != journal.job:
        raise InputError(
            f"{dest}: cannot resume, as {'; '.join(_changes(earlier, journal.job))}. "
            "Run it as it was started, or leave out --resume to start afresh"
        )
    else:
        log.info("resuming: %s done already", counted(len(journal.offsets), "picture"))


def _changes(then: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in then | now:
        before, after = then.get(key), now.get(key)
        if before == after:
            continue
        if key != "stages":
            was, is_ = ("not given" if value is None else value for value in (before, after))
            yield "the model or kernel is another" if key == "sha256" else f"{key} was {was} and is now {is_}"
        elif [stage["stage"] for stage in then[key]] != [stage["stage"] for stage in now[key]]:
            yield "the stages or the number of models differ"
        else:
            for one, other in zip(then[key], now[key], strict=True):
                yield from _changes(one, other)


@dataclass(slots=True)
class _Step:
    """The source's next result, or next results."""

    key: str | None = None
    """None where the result's own id and file give it."""
    done: bool = False
    id: str | None = None
    video: Path | None = None
    """Stands for as many results as come from this file."""


class _Plan:
    """Takes what is done out of a stream, and puts it back among the stage's results in the source's order."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.steps: deque[_Step] = deque()

    def rest_of_files(self, stream: Stream, media: Media) -> Stream:
        """What is done is not opened, and a video is taken up at the first frame that is not."""
        if not self.journal.offsets:
            return stream
        rest: list[Item] = []
        passed: list[Item] = []
        for item in media.items:
            keys = list(takewhile(self.journal.offsets.__contains__, _keys_of(item, media.every)))
            self.steps += (_Step(key, done=True) for key in keys)
            start = item.start + len(keys) * media.every
            if keys:
                passed.append(replace(item, stop=start) if item.is_video else item)
            if not keys or (item.is_video and start != item.stop):
                self.steps.append(_Step(video=item.path if item.is_video else None))
                rest.append(replace(item, start=start))
        done = Media(passed[-RUN_UP:], media.every)
        before = done.before(total := done.starts[-1])
        return Media(rest, media.every).stream(
            stream.header, before if total >= RUN_UP else chain(stream.before, before)
        )

    def rest(self, stream: Stream) -> Stream:
        source, first = stream.records(), []

        def is_done(record: Record) -> bool:
            key = _key_of_record(record)
            self.steps.append(_Step(key, key in self.journal.offsets, record.id))
            return key in self.journal.offsets

        def passed() -> Iterator[Record]:
            recent: deque[Record] = deque(maxlen=RUN_UP)
            for record in source if self.journal.offsets else ():
                if not is_done(record):
                    first.append(record)
                    break
                if record.pixels is None:  # So many changed pictures would fill the memory.
                    recent.append(record.portable())
                else:
                    recent.clear()
            yield from stream.before if len(self.steps) <= RUN_UP else ()
            yield from recent

        def records() -> Iterator[Record]:
            deque(before, 0)
            yield from first
            yield from (record for record in source if not is_done(record))

        rest, before = Stream(lambda: stream.header, records(), stream.total), passed()
        rest.before = before
        return rest

    def merged(self, results: Iterable[Record], threads: int | None) -> Iterator[Record]:
        def keep(job: tuple[str | None, Record]) -> Record:
            return self.journal.add(job[0], job[1]) if job[0] else job[1]

        def is_heavy(job: tuple[str | None, Record]) -> bool:
            return job[1].pixels is not None and is_large(job[1])

        return ordered_map(keep, self._in_order(results), threads, heavy=is_heavy)

    def _in_order(self, results: Iterable[Record]) -> Iterator[tuple[str | None, Record]]:
        """Each record, after the key to keep it under if it is new."""
        steps = self.steps
        for result in results:
            while steps and (steps[0].done or steps[0].video not in (None, result.path)):
                yield from self._stored(steps.popleft())
            step = steps.popleft() if steps and not steps[0].video else _Step()
            if step.id not in (None, result.id):
                raise InputError(NOT_ONE_FOR_ONE)
            yield step.key or _key(result.id, _stamp(result.path)), result
        while steps:
            if not steps[0].done and not steps[0].video:
                raise InputError(NOT_ONE_FOR_ONE)
            yield from self._stored(steps.popleft())

    def _stored(self, step: _Step) -> list[tuple[None, Record]]:
        return [(None, self.journal.result(step.key))] if step.key else []


def _stamp(path: Path | None) -> str:
    """Changes when a file is replaced, restored or made readable."""
    with suppress(OSError):
        if path:
            status = path.stat()
            return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_mode}"
    return str(path)


def _key(*facts: object) -> str:
    return hashlib.blake2b(repr(facts).encode(), digest_size=12).hexdigest()


def _keys_of(item: Item, every: int) -> Iterator[str]:
    """The keys that an item's results would have, without end if it is a video."""
    stamp = _stamp(item.path)
    frames = count(item.start, every) if item.stop is None else range(item.start, item.stop, every)
    ids = (video.frame_id(item.id, frame) for frame in frames) if item.is_video else [item.id]
    return (_key(id, stamp) for id in ids)


def _key_of_record(record: Record) -> str:
    pixels = None if record.pixels is None else zlib.crc32(np.ascontiguousarray(record.pixels).data)
    return _key(encode(jsonl.line_of(record, _PATHS)), _stamp(record.path), pixels)
