"""Gathering the sightings of each defect, and holding back frames until its best one is known."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from inspectcli.core.errors import InputError, counted
from inspectcli.core.records import Findings, Record, column
from inspectcli.ops.motion import Motion
from inspectcli.ops.tracking import EDGE, Follower, Trail
from inspectcli.stages.motion import follows, is_usable, source_of

log = logging.getLogger(__name__)

HELD_FRAMES, HELD_BYTES = 2000, 256 << 20
"""The most that waits for a defect to leave the picture. Past that, its best frame is chosen among the later ones."""


@dataclass(slots=True, eq=False)
class Frame:
    """A record that waits to be passed on."""

    record: Record
    number: int = 0
    seconds: float | None = None
    kept: dict[int, Findings] = field(default_factory=dict)
    """By the index of a sighting, the finding that it has become."""


@dataclass(slots=True, eq=False)
class Defect:
    id: str
    first: tuple[int, float | None]
    last: tuple[int, float | None]
    views: deque[tuple[float, Frame, int]] = field(default_factory=deque)
    """The quality, frame and index of each sighting that is better than all later ones."""
    scores: dict[str, float] = field(default_factory=dict)
    """The best under each label."""
    central: tuple[float, float | None] = (math.inf, None)
    """The least distance from the middle of the picture, and when that was."""

    def see(self, frame: Frame, index: int) -> None:
        record = frame.record
        left, top, right, bottom = record.findings.boxes[index].tolist()
        label, score = record.findings.labels[index], float(record.findings.scores[index])
        distance = math.hypot((left + right) / record.width - 1, (top + bottom) / record.height - 1)
        whole = min(left, top, record.width - right, record.height - bottom) > EDGE
        quality = (1 if math.isnan(score) else score) * (1 if whole else 0.5) * (1 - 0.05 * distance)
        while self.views and self.views[-1][0] < quality:
            self.views.pop()
        self.views.append((quality, frame, index))
        self.scores[label] = float(np.fmax(score, self.scores.get(label, score)))
        self.last = frame.number, frame.seconds
        if distance < self.central[0]:
            self.central = distance, frame.seconds


class Tracker:
    """Takes frames one by one, and lets each go once no defect in view can still choose it."""

    def __init__(self, speed: float | None, fps: float | None, gap: int, background: str | None) -> None:
        self.speed, self.fps, self.gap, self.background = speed, fps, gap, background
        self.thresholds: Mapping[str, float] = {}
        self.follower = Follower(1, 1, gap, False)
        self.previous: Record | None = None
        self.defects: dict[Trail, Defect] = {}
        self.waiting: deque[Frame] = deque()
        self.bytes = self.sightings = self.single = 0
        self.numbered: Counter[str] = Counter()
        self.frames: Counter[str] = Counter()

    def take(self, record: Record, motion: Motion | None, thresholds: Mapping[str, float]) -> Iterator[Record]:
        self.thresholds, source = thresholds, source_of(record)
        number = self.frames[source] if record.frame is None else record.frame
        self.frames[source] += 1
        seconds = number / self.fps if record.seconds is None and self.fps else record.seconds
        attributes = {key: value for key, value in record.attributes.items() if key != "motion"}
        frame = Frame(replace(record, seconds=seconds, attributes=attributes, decoder=None), number, seconds)
        self.waiting.append(frame)
        self.bytes += 0 if record.pixels is None else record.pixels.nbytes
        if is_usable(record):
            if self.speed and seconds is None:
                raise InputError(f"{record.id}: has no time in a video, which --speed needs; give the rate with --fps")
            if not follows(self.previous, record):
                self._end(list(self.defects))
                self.follower = Follower(record.width, record.height, self.gap, record.frame is not None)
            self.previous = record
            self._follow(frame, motion, source)
        return self._released()

    def finish(self) -> Iterator[Record]:
        self._end(list(self.defects))
        yield from self._released()
        log.info(
            "%s are %s, of which %d showed in one frame only",
            *(counted(self.sightings, "finding"), counted(self.numbered.total(), "defect"), self.single),
        )

    def _follow(self, frame: Frame, motion: Motion | None, source: str) -> None:
        found = frame.record.findings
        if not len(found) and not self.defects:
            return
        untouched = found.crowd | (found.labels == self.background)
        frame.kept = {index: found[[index]] for index in np.flatnonzero(untouched).tolist()}
        indices = np.flatnonzero(~untouched)
        followed = found[indices]
        weak = followed.scores < [self.thresholds.get(label, 0) for label in followed.labels]
        trails, ended = self.follower.step(motion, followed, weak)
        for number, trail in trails.items():
            if trail not in self.defects:
                self.numbered[source] += 1
                when = frame.number, frame.seconds
                self.defects[trail] = Defect(f"{source}{':' if source else ''}{self.numbered[source]}", when, when)
            self.defects[trail].see(frame, int(indices[number]))
        self.sightings += len(followed)
        self._end(ended)

    def _end(self, trails: Iterable[Trail]) -> None:
        for trail in trails:
            defect = self.defects.pop(trail)
            _, frame, index = defect.views[0]
            best = frame.record.findings[[index]]
            # A class that reached its threshold wins over one that was guessed more often.
            label = max(
                defect.scores,
                key=lambda name: (not defect.scores[name] < self.thresholds.get(name, 0), trail.votes[name]),
            )
            facts = self._facts(defect, trail.sightings)
            if others := sorted(defect.scores.keys() - {label}):
                facts["other_labels"] = others
            attributes = column([(best.attributes[0] or {}) | facts])
            frame.kept[index] = replace(
                best, labels=column([label]), scores=np.array([defect.scores[label]]), attributes=attributes
            )
            self.single += trail.sightings == 1

    def _facts(self, defect: Defect, sightings: int) -> dict[str, Any]:
        facts = {"id": defect.id, "frames": sightings, "first_frame": defect.first[0], "last_frame": defect.last[0]}
        if defect.first[1] is not None:
            facts |= {"first_seconds": defect.first[1], "last_seconds": defect.last[1]}
        if self.speed and defect.central[1] is not None:
            facts["metres"] = round(self.speed * defect.central[1], 3)
        return facts | ({"single_frame": True} if sightings == 1 else {})

    def _released(self) -> Iterator[Record]:
        while self.waiting:
            frame = self.waiting[0]
            holders = [defect for defect in self.defects.values() if defect.views[0][1] is frame]
            full = len(self.waiting) > HELD_FRAMES or self.bytes > HELD_BYTES
            if holders and (not full or any(len(defect.views) == 1 for defect in holders)):
                return
            for defect in holders:
                defect.views.popleft()
            self.waiting.popleft()
            self.bytes -= 0 if frame.record.pixels is None else frame.record.pixels.nbytes
            yield _passed(frame)


def _passed(frame: Frame) -> Record:
    record, found = frame.record, frame.record.findings
    if not len(found) or not is_usable(record):
        return record
    others = [
        {"label": label, "box": box}
        for index, (label, box) in enumerate(zip(found.labels, found.boxes.tolist(), strict=True))
        if index not in frame.kept
    ]
    findings = Findings.join([frame.kept[index] for index in sorted(frame.kept)])
    return replace(record, findings=findings, attributes=record.attributes | {"also_seen": others})
