"""Working on several pictures at once, in order and in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """How many cores this process may use."""
    return os.process_cpu_count() or 1


def ordered_map[A, B](
    work: Callable[[A], B], items: Iterable[A], threads: int | None = None, ahead: int = 0
) -> Iterator[B]:
    """`map` on threads. Decoding, warping and inference all release the interpreter lock."""
    threads = threads or cores()
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items, buffersize=ahead or 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)
