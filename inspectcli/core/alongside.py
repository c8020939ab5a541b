"""Passing part of each item through a stage."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator


def alongside[A, B, C](
    items: Iterable[A], part: Callable[[A], B], stage: Callable[[Iterable[B]], Iterable[C]]
) -> Iterator[tuple[A, C]]:
    """Each item with what a one-for-one `stage` makes of its `part`. `itertools.tee` would hold dozens of pictures."""
    waiting: deque[A] = deque()

    def parts() -> Iterator[B]:
        for item in items:
            waiting.append(item)
            yield part(item)

    return ((waiting.popleft(), result) for result in stage(parts()))
