"""Running a per-picture stage on Ray Data, which places the parts, and does a dead worker's again."""

import logging
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from logging.handlers import BufferingHandler
from typing import Any

import cv2

from inspectcli.core import pool, shards
from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stage, Stream
from inspectcli.io.media import Media
from inspectcli.runtime import ray_cluster

log = logging.getLogger(__name__)

FEWEST, FEWEST_FRAMES, MOST = 8, 256, 1024
"""Records in a part. Each part opens the model, and one of a video also seeks and takes a run-up."""
MOST_BYTES = 64 << 20
PARTS_A_WORKER = 4
USUAL_TOTAL = 2000
"""Stands in for the length of a piped stream."""
TRIES = 4
"""A picture that kills every worker must end the job."""


@dataclass(frozen=True, slots=True)
class _Part:
    header: Header
    records: Media | list[Record]
    before: Sequence[Iterable[Record]] = ()
    """The run-up, in pieces."""


@dataclass(frozen=True, slots=True)
class _End:
    """Follows a part's records."""

    header: Header
    warnings: list[str]
    error: str | None = None


def on_ray(stage: Stage, stream: Stream, address: str = ray_cluster.LOCAL, *, threads: int | None = None) -> Stream:
    """What `stage(stream)` gives, made by Ray's workers with `threads` cores each, by default one.

    `address` is 'local', 'auto' or a head's 'host:port'; if this process is connected to Ray already, that is used.
    The stage must treat each picture by itself, and every node must find the pictures at the same paths.
    """
    ray, threads = ray_cluster.connected(address), threads or 1
    if threads > (most := max(node["Resources"].get("CPU", 0) for node in ray.nodes())) > 0:
        raise InputError(f"--threads {threads}: no node of Ray has more than {most:g} cores; lower it")
    work, options = partial(_results, stage, threads), {"num_cpus": threads, "max_retries": TRIES - 1}
    warned: set[str] = set()

    def ended(end: _End) -> Header:
        for warning in end.warnings:
            if warning not in warned:
                warned.add(warning)
                log.warning("%s", warning)
        if end.error:
            raise InputError(end.error)
        return end.header

    with _blamed(ray):  # A worker settles the header, as this machine may have other hardware.
        empty = _Part(stream.header, [])
        header = ended(ray.get(ray.remote(lambda: list(work(empty))).options(**options).remote())[-1])

    def each_part() -> Iterator[Iterator[Record]]:
        import pyarrow

        workers = max(1, int(ray.cluster_resources().get("CPU", 0)) // threads)
        parts = [ray.put(pyarrow.table({"part": [pickle.dumps(part)]})) for part in _parts(stream, workers)]
        if not parts:
            return
        with ray_cluster.data_settings(ray), _blamed(ray):
            rows = ray.data.from_arrow_refs(parts).map_batches(
                partial(_rows, work), batch_size=None, batch_format="pyarrow", **options
            )
        with _blamed(ray):
            batches = rows.iter_batches(batch_size=None, batch_format="pyarrow")
            results = (pickle.loads(row) for batch in batches for row in batch["result"].to_pylist())
            for _ in parts:
                yield until_end(results)

    def until_end(results: Iterator[tuple[int, Record | _End]]) -> Iterator[Record]:
        nonlocal header
        with _blamed(ray):
            for expected, (number, result) in enumerate(results):
                if number != expected:  # Ray trusts a second try to cut its output as the first did.
                    break
                if isinstance(result, _End):
                    header = header.joined(replace(ended(result), stages=()))
                    return
                yield result
        raise InputError("Ray lost part of the results, so some pictures are unchecked; run it again")

    return Stream(lambda: header, shards.end_to_end(each_part()), stream.total)


@contextmanager
def _blamed(ray: Any) -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        raise InputError(f"Ray could not finish the job; see its logs, or run it without --ray: {error}") from error


def _parts(stream: Stream, workers: int) -> Iterator[_Part]:
    def size(total: int, frames: bool) -> int:
        return min(max(-(-total // (PARTS_A_WORKER * workers)), FEWEST_FRAMES if frames else FEWEST), MOST)

    if media := stream.media:
        total, earlier = media.starts[-1], [*map(Record.portable, stream.before)]
        for start in range(0, total, step := size(total, any(item.is_video for item in media.items))):
            before = earlier * (start < shards.RUN_UP), media.before(start)
            yield _Part(stream.header, media.between(start, start + step), before)
        return
    recent, held = deque(map(Record.portable, stream.before), shards.RUN_UP), 0
    own: list[Record] = []
    for record in stream.records():
        if len(own) >= size(stream.total or USUAL_TOTAL, record.frame is not None) or held > MOST_BYTES:
            yield _Part(stream.header, own, [list(recent)])
            recent = deque([] if held else [*recent, *own], shards.RUN_UP)
            own, held = [], 0
        own.append(record.portable())
        held += 0 if record.pixels is None else record.pixels.nbytes
    yield _Part(stream.header, own, [list(recent)])


def _rows(work: Callable[[_Part], Iterator[Record | _End]], batch: Any) -> Iterator[Any]:
    """Numbered results leave the worker a few at a time, as a part's changed pictures may not fit in its memory."""
    import pyarrow

    for part in batch["part"].to_pylist():
        rows, held = [], 0
        for number, result in enumerate(work(pickle.loads(part))):
            rows.append(pickle.dumps((number, result)))
            held += len(rows[-1])
            if held > MOST_BYTES or isinstance(result, _End):
                yield pyarrow.table({"result": pyarrow.array(rows, pyarrow.large_binary())})
                rows, held = [], 0


def _results(stage: Stage, threads: int, part: _Part) -> Iterator[Record | _End]:
    """In a worker: a part's records, and then its end."""
    cv2.setNumThreads(1)
    source = Stream(part.header, iter(part.records))
    source.before = chain.from_iterable(part.before)
    header, fault, messages = part.header, None, BufferingHandler(sys.maxsize)
    messages.setLevel(logging.WARNING)
    logging.getLogger("inspectcli").addHandler(messages)
    try:
        with pool.limited(threads):
            made = stage(source)
            yield from map(Record.portable, made.records())
        header = made.header
    except InputError as error:
        fault = str(error)
    finally:
        logging.getLogger("inspectcli").removeHandler(messages)
    yield _End(header, [message.getMessage() for message in messages.buffer], fault)
