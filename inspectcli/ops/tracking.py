"""Following fixed defects through moving pictures: where each should be now, and which finding that is."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings, column
from inspectcli.ops.motion import Motion

REACH = 0.4
"""How far a finding may lie from where it is expected, as a share of its size. Neighbours lie 1 or more apart."""
PICTURE_DOUBT, TRAVEL_DOUBT, GUESS_DOUBT = 0.006, 0.04, 0.3
"""The error of one frame's motion: a share of the picture, and of the travel where that is measured or guessed."""
GUESSES = (0, 0.2, 1)
"""The cost of finding a defect by its own cell's motion, by the main shift, and by its speed alone."""
SIZE_RATIO = 3
OTHER_CLASS_IOU = 0.5
DOUBLE_IOU = 0.4
STEADY = 3
"""The sightings after which a defect's own speed is trusted."""
EDGE = 2


@dataclass(slots=True, eq=False)
class Trail:
    """One defect's way through the picture."""

    box: np.ndarray
    """Where the picture's motion has taken it since it was `seen`."""
    dragged: np.ndarray
    """Where the main shift has, which holds if its own cell was misjudged."""
    seen: np.ndarray
    weak: bool
    """True while no sighting has reached its class's threshold."""
    votes: Counter[str] = field(default_factory=Counter)
    speed: np.ndarray | None = None
    """Pixels a frame."""
    sightings: int = 0
    missed: int = 0
    variance: float = 0
    """Of `box`, in square pixels."""
    lost: bool = False


class Follower:
    """Links the findings of one sequence. `continuous` frames are known to follow on, as a video's do."""

    def __init__(self, width: int, height: int, gap: int, continuous: bool) -> None:
        self.width, self.height, self.gap, self.continuous = width, height, gap, continuous
        self.trails: list[Trail] = []
        self.speed: np.ndarray | None = None
        """That of the last defect which had a steady one."""

    def step(self, motion: Motion | None, found: Findings, weak: np.ndarray) -> tuple[dict[int, Trail], list[Trail]]:
        """Take a frame's findings. Returns the trail of each that is no double, and the trails that have ended."""
        for trail in self.trails:
            self._move(trail, motion)
        own = self._match(found.boxes, found.labels, weak) if self.trails and len(found) else {}
        for index, trail in own.items():
            self._measure_speed(trail, found.boxes[index])
        if len(own) < len(found):
            for index in _newcomers(found, weak, list(own)):
                box = found.boxes[index]
                own[index] = Trail(box, box, box, True)
                self.trails.append(own[index])
        for index, trail in own.items():
            trail.box = trail.dragged = trail.seen = found.boxes[index]
            trail.sightings, trail.missed, trail.variance = trail.sightings + 1, 0, 0
            trail.weak &= bool(weak[index])
            trail.votes[found.labels[index]] += 1
        ended = [trail for trail in self.trails if trail.lost or trail.missed > self.gap or self._has_left(trail)]
        self.trails = [trail for trail in self.trails if trail not in ended]
        return own, ended

    def _move(self, trail: Trail, motion: Motion | None) -> None:
        left, top, right, bottom = trail.box.tolist()
        shift = motion.at((left + right) / 2 / self.width, (top + bottom) / 2 / self.height) if motion else None
        speed, doubt = self._speed_of(trail), TRAVEL_DOUBT
        if shift is None:
            # Between photos that may be unrelated, a guess could make one defect of two.
            trail.lost = speed is None and not self.continuous
            shift, doubt = (0, 0) if speed is None else (speed[0], speed[1]), GUESS_DOUBT
        trail.box = trail.box + shift * 2
        trail.dragged = trail.dragged + (motion.shifts[0] if motion and motion.shifts else shift) * 2
        trail.variance += (PICTURE_DOUBT * max(self.width, self.height)) ** 2 + (doubt * np.hypot(*shift)) ** 2
        trail.missed += 1

    def _speed_of(self, trail: Trail) -> np.ndarray | None:
        return self.speed if trail.speed is None else trail.speed

    def _measure_speed(self, trail: Trail, box: np.ndarray) -> None:
        moved = (box - trail.seen).reshape(2, 2)
        free = ~(self._cut(box) | self._cut(trail.seen)).reshape(2, 2)  # The picture's edge does not move.
        speed = (moved * free).sum(axis=0) / np.maximum(free.sum(axis=0), 1) / trail.missed
        trail.speed = speed if trail.speed is None else (trail.speed + speed) / 2
        if trail.sightings + 1 >= STEADY and not trail.weak:
            self.speed = trail.speed

    def _cut(self, xyxy: np.ndarray) -> np.ndarray:
        """Which sides of boxes lie on the picture's edge."""
        return xyxy * (1, 1, -1, -1) <= (EDGE, EDGE, EDGE - self.width, EDGE - self.height)

    def _has_left(self, trail: Trail) -> bool:
        left, top, right, bottom = trail.box.tolist()
        margin = trail.variance**0.5 + max(right - left, bottom - top)
        return max(-right, -bottom, left - self.width, top - self.height) > margin

    def _match(self, found: np.ndarray, labels: np.ndarray, weak: np.ndarray) -> dict[int, Trail]:
        """The trail of each finding that has one. The best fits choose first, and weak findings last."""
        trails = [trail for trail in self.trails if not trail.lost]
        if not trails:
            return {}
        expected = np.array([[trail.box, trail.dragged, self._coasted(trail)] for trail in trails])
        doubt = np.sqrt([trail.variance for trail in trails])
        same = np.equal.outer(column([trail.votes.most_common(1)[0][0] for trail in trails]), labels)
        cut = self._cut(np.array([trail.seen for trail in trails])).any(axis=1)[:, None] | self._cut(found).any(axis=1)
        costs = (_costs(expected, doubt, found, same, cut) + np.array(GUESSES)[:, None]).min(axis=1)
        costs += 4 * (np.array([trail.weak for trail in trails])[:, None] | weak)
        rows, columns = np.nonzero(np.isfinite(costs))
        order = np.argsort(costs[rows, columns], kind="stable")
        partners: dict[int, Trail] = {}
        taken = set()
        for row, index in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if row not in taken and index not in partners:
                partners[index] = trails[row]
                taken.add(row)
        return partners

    def _coasted(self, trail: Trail) -> np.ndarray:
        speed = self._speed_of(trail)
        return trail.box if speed is None else trail.seen + (speed * trail.missed)[[0, 1, 0, 1]]


def _newcomers(found: Findings, weak: np.ndarray, followed: list[int]) -> list[int]:
    """The other findings, less the second boxes that a detector now and then puts on one defect.

    Masks are never doubles, since the boxes of two cracks can be much the same.
    """
    boxed = np.array([mask is None for mask in found.masks])
    doubles = (boxes.pairwise_iou(found.boxes, found.boxes) >= DOUBLE_IOU) & np.equal.outer(found.labels, found.labels)
    taken, new = np.zeros(len(found), bool), []
    taken[followed] = True
    for index in np.argsort(-found.confidence, kind="stable").tolist():
        if not taken[index] and not (boxed[index] and (doubles[index] & taken & (weak <= weak[index])).any()):
            taken[index] = True
            new.append(index)
    return new


def _costs(expected: np.ndarray, doubt: np.ndarray, found: np.ndarray, same: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """(trails, guesses, findings): under 1 for a fit, 2 more for a fit of another class, and infinite for none."""
    flat, doubt, same = expected.reshape(-1, 4), doubt[:, None, None, None], same[:, None]
    sizes, own = boxes.sizes(flat).reshape(*expected.shape[:2], 1, 2), boxes.sizes(found)
    near, far = found[:, :2] - expected[:, :, None, :2], found[:, 2:] - expected[:, :, None, 2:]
    # A box that is cut by the picture's edge, or drawn short, still agrees on one side.
    gaps = np.minimum(np.abs(near + far) / 2, np.minimum(np.abs(near), np.abs(far)))
    gaps /= REACH * (sizes + own) / 2 + doubt
    distance = np.hypot(gaps[..., 0], gaps[..., 1])
    alike = cut[:, None] | (np.maximum(sizes, own) <= SIZE_RATIO * np.minimum(sizes, own) + doubt).all(axis=3)
    overlap = boxes.pairwise_iou(flat, found).reshape(distance.shape)
    fits = (distance < 1) & alike & (same | (overlap >= OTHER_CLASS_IOU))
    return np.where(fits, (distance + 1 - overlap) / 2 + 2 * ~same, np.inf)
