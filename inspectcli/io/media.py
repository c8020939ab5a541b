"""Pictures and videos that are listed but not yet opened, so that a run can pass over those that are not its own."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from inspectcli.core.records import Record
from inspectcli.core.shards import RUN_UP
from inspectcli.core.stream import Header, Stream
from inspectcli.io import video
from inspectcli.io.loading import is_playable, media_records


@dataclass(frozen=True, slots=True)
class Item:
    """A picture, or the frames of a video from `start` to before `stop`."""

    id: str
    path: Path
    start: int = 0
    stop: int | None = None

    @property
    def is_video(self) -> bool:
        return is_playable(self.path)


class Media:
    """Gives the records of its items, with one frame in `every` of a video. A position counts those records."""

    def __init__(self, items: Iterable[Item], every: int) -> None:
        self._items, self.every = items, every

    def __iter__(self) -> Iterator[Record]:
        for item in self._items:
            yield from media_records(item.id, item.path, self.every, item.start, item.stop)

    @property
    def items(self) -> list[Item]:
        """Asking for them reads a piped list to its end."""
        if not isinstance(self._items, list):
            self._items = list(self._items)
        return self._items

    def stream(self, header: Header, before: Iterable[Record] = ()) -> Stream:
        counted = isinstance(self._items, list) and not any(item.is_video for item in self.items)
        stream = Stream(header, iter(self), len(self.items) if counted else None)
        stream.media, stream.before = self, before
        return stream

    @cached_property
    def starts(self) -> list[int]:
        """Each item's first position, and then the total.

        A video's stated length need only be near the truth, as its last part runs on to whatever end it has.
        """

        def length(item: Item) -> int:
            frames = (item.stop or video.length(item.path)) - item.start if item.is_video else 1
            return max(1, -(-frames // self.every))

        return list(accumulate(map(length, self.items), initial=0))

    def between(self, start: int, stop: int) -> Media:
        chosen, starts, stop = [], self.starts, min(stop, self.starts[-1])
        for index in range(bisect(starts, start) - 1, bisect(starts, stop - 1) if start < stop else 0):
            item = self.items[index]
            first, last = (item.start + max(place - starts[index], 0) * self.every for place in (start, stop))
            chosen.append(replace(item, start=first, stop=last if stop < starts[index + 1] else item.stop))
        return Media(chosen, self.every)

    def before(self, position: int) -> Media:
        """The run-up to a position."""
        return self.between(max(position - RUN_UP, 0), position)
