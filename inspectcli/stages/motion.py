"""Each frame's motion, as the record attribute `motion`: noted by a stage that has the pixels, or else by `track`."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from inspectcli.core.alongside import alongside
from inspectcli.core.errors import PictureError
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Record
from inspectcli.io.loading import load_rgb, with_decoders
from inspectcli.ops import motion
from inspectcli.ops.motion import Motion

RELATED = 0.25
"""The share of a picture that must be found again in the next, for a folder to look like frames."""
TRIES = 3
"""After this many pictures in a row that do not follow on, a folder is taken for photos and costs no more time."""
WATCHED, RUN_UP = 20, 4
"""A video's motion is noted for this many frames after a finding, and measured from this many before one."""
READ_SIZE = 360

type Noted = tuple[Record, Motion | None, bool]


def source_of(record: Record) -> str:
    """The video that a frame is from, or the folder that a picture is in, as the record's id names it."""
    name, mark, _ = record.id.rpartition("#frame=")
    return name if mark else record.id.rpartition("/")[0]


def follows(before: Record | None, record: Record) -> bool:
    """Whether two records could be frames of one sequence, in this order."""
    return (
        before is not None
        and (source_of(before), before.width, before.height) == (source_of(record), record.width, record.height)
        and (before.frame is None) == (record.frame is None)
        and (before.frame is None or before.frame < (record.frame or 0))
    )


def is_usable(record: Record) -> bool:
    return record.status != "failed" and not record.placeholder


class Sequence:
    """Measures each record against the one before, where they follow on and both have a sketch."""

    def __init__(self) -> None:
        self.last: Record | None = None
        self._meter: motion.Meter | None = None

    def step(self, record: Record, sketch: np.ndarray | None) -> Motion | None:
        before, self.last = self.last, record
        if self._meter and sketch is not None and follows(before, record):
            return self._meter(sketch)
        self._meter = None if sketch is None else motion.Meter(sketch, record.width, record.height)
        return None


class Recorder:
    """Notes motion within a stage: its workers call `see`, and its records then pass through `noted`."""

    def __init__(self) -> None:
        self._sketches: dict[Hashable, np.ndarray] = {}
        self._unrelated: Counter[str] = Counter()
        self._sequence, self._clean = Sequence(), 0
        self._last: Record | None = None
        self._skipped: deque[tuple[Record, np.ndarray]] = deque(maxlen=RUN_UP)

    def _wants(self, record: Record) -> bool:
        whole = not record.origin or record.origin.kind == "copy"
        return whole and (record.frame is not None or self._unrelated[source_of(record)] < TRIES)

    def run_up(self, records: Iterable[Record], look: Callable[[Iterable[Record]], Iterable[Record]]) -> None:
        """Go through the records before a cut, so that the notes after it are an unbroken run's. `look` must `see`."""
        deque(self.noted(look(filter(self._wants, records))), 0)

    def see(self, record: Record, pixels: np.ndarray) -> None:
        """Take note of a record's RGB picture, at any scale."""
        if self._wants(record):
            self._sketches[record.id, record.path] = motion.sketch(pixels, record.width, record.height)

    def noted(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            sketch = self._sketches.pop((record.id, record.path), None)
            note = self._note(record, sketch) if sketch is not None and is_usable(record) else None
            yield replace(record, attributes=record.attributes | {"motion": note}) if note else record

    def _note(self, record: Record, sketch: np.ndarray) -> dict[str, object] | None:
        if not self._wants(record):
            return None
        before, self._last = self._last, record
        self._clean = 0 if len(record.findings) else self._clean + 1
        if record.frame is not None and self._clean > WATCHED:
            if len(self._skipped) == RUN_UP:
                self._sequence = Sequence()
            self._skipped.append((record, sketch))
            return {"since": before.id} if before else None
        while self._skipped:
            self._sequence.step(*self._skipped.popleft())
        moved = self._sequence.step(record, sketch)
        if before and moved and (record.frame is not None or moved.known >= RELATED):
            self._unrelated.pop(source_of(record), None)
            return {"since": before.id} | msgspec.to_builtins(moved)
        self._unrelated[source_of(record)] += 1
        return None


def motions(records: Iterable[Record], gap: int, threads: int | None) -> Iterator[tuple[Record, Motion | None]]:
    """Each record with its motion since the last usable one. Frames are read only where none was noted."""
    wanted: set[Record] = set()

    def flagged(item: Noted) -> Record:
        if item[2]:
            wanted.add(item[0])
        return item[0]

    def read(item: tuple[Noted, Record]) -> tuple[Record, Motion | None, np.ndarray | None]:
        (record, noted, needed), readable = item
        wanted.discard(record)
        if not needed or readable.status == "failed":
            return readable, noted, None
        try:
            return record, noted, motion.sketch(load_rgb(readable, READ_SIZE), record.width, record.height)
        except PictureError as error:
            return record.failed(error), None, None

    items = alongside(_with_notes(records, gap), flagged, partial(with_decoders, needed=wanted.__contains__))
    sequence = Sequence()
    for record, moved, sketch in ordered_map(read, items, threads, heavy=lambda item: item[0][2]):
        measured = sequence.step(record, sketch) if is_usable(record) else None
        yield record, moved or measured


def _with_notes(records: Iterable[Record], gap: int) -> Iterator[Noted]:
    """Each record, the motion noted on it if that still holds, and whether it or the next needs its picture read."""
    held: list[Noted] = []
    before, clean = None, gap + 1
    for record in records:
        if not is_usable(record):
            held.append((record, None, False))
            continue
        noted = _noted(before, record)
        # The motion of a stretch that was skipped as clean matters only if there is a defect to follow after all.
        skipped = clean > gap and before and record.attributes.get("motion") == {"since": before.id}
        lacking = noted is None and not skipped and follows(before, record)
        clean = 0 if len(record.findings) else clean + 1
        yield from ((each, own, needed or (lacking and each is before)) for each, own, needed in held)
        before, held = record, [(record, noted, lacking)]
    yield from held


def _noted(before: Record | None, record: Record) -> Motion | None:
    """A note holds only if no frame was filtered out since it was made."""
    note = record.attributes.get("motion")
    if before and isinstance(note, dict) and note.get("since") == before.id:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(note, Motion)
    return None
