"""Working on several pictures at once, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from inspectcli.core.records import Record

SMALL = 100_000
"""The pixels below which changing or saving a picture is mostly Python, which threads only slow down."""


_limits: list[int] = []


def cores() -> int:
    """How many cores this process may use."""
    return min([os.process_cpu_count() or 1, *_limits])


@contextmanager
def limited(count: int) -> Iterator[None]:
    """For a process that a scheduler has granted so many cores, without binding it to them."""
    _limits.append(count)
    try:
        yield
    finally:
        _limits.remove(count)


def is_large(record: Record) -> bool:
    return record.width * record.height >= SMALL


def ordered_map[A, B](
    work: Callable[[A], B],
    items: Iterable[A],
    threads: int | None = None,
    *,
    ahead: int = 0,
    heavy: Callable[[A], object] = lambda _: True,
) -> Iterator[B]:
    """`map`, on threads for the items that are `heavy`: decoding and inference release the interpreter lock."""
    threads = threads or cores()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[B]] = deque()
    try:
        for item in items:
            if not pending and not heavy(item):
                yield work(item)
                continue
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) > (ahead or 2 * threads)):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
