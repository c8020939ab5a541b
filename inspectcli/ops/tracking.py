"""Following fixed defects through moving pictures: where each should be now, and which finding that is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from inspectcli.core import boxes
from inspectcli.ops.motion import Motion

REACH = 0.4
"""How far a finding may lie from where it is expected, as a share of its size. Neighbours lie 1 or more apart."""
PICTURE_DOUBT, TRAVEL_DOUBT, GUESS_DOUBT = 0.006, 0.04, 0.3
"""The error of one frame's motion: a share of the picture, and of the travel where that is measured or guessed."""
SIZE_RATIO = 3
OTHER_CLASS_IOU = 0.5
STEADY = 3
"""The sightings after which a defect's own speed is trusted."""
EDGE = 2


@dataclass(slots=True, eq=False)
class Trail:
    """One defect's way through the picture."""

    box: np.ndarray
    """Where the picture's motion has taken it since it was `seen`."""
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

    def step(
        self, motion: Motion | None, found: np.ndarray, labels: Sequence[str], weak: np.ndarray
    ) -> tuple[list[Trail], list[Trail]]:
        """Take a frame's boxes. Returns the trail of each, and the trails that have ended."""
        for trail in self.trails:
            self._move(trail, motion)
        partners = self._match(found, labels, weak) if self.trails and len(found) else {}
        own = []
        for index, box in enumerate(found):
            if trail := partners.get(index):
                self._measure_speed(trail, box)
            else:
                self.trails.append(trail := Trail(box, box, True))
            trail.box = trail.seen = box
            trail.sightings, trail.missed, trail.variance = trail.sightings + 1, 0, 0
            trail.weak &= bool(weak[index])
            trail.votes[labels[index]] += 1
            own.append(trail)
        ended = [trail for trail in self.trails if trail.lost or trail.missed > self.gap or self._has_left(trail)]
        self.trails = [trail for trail in self.trails if trail not in ended]
        return own, ended

    def _move(self, trail: Trail, motion: Motion | None) -> None:
        left, top, right, bottom = trail.box.tolist()
        shift = motion and motion.at((left + right) / 2 / self.width, (top + bottom) / 2 / self.height)
        speed, doubt = self._speed_of(trail), TRAVEL_DOUBT
        if shift is None:
            # Between photos that may be unrelated, a guess could make one defect of two.
            trail.lost = speed is None and not self.continuous
            shift, doubt = (0, 0) if speed is None else (speed[0], speed[1]), GUESS_DOUBT
        trail.box = trail.box + shift * 2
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

    def _match(self, found: np.ndarray, labels: Sequence[str], weak: np.ndarray) -> dict[int, Trail]:
        """Best fits first. A defect that the picture's motion does not lead to may still be where its speed does."""
        trails = [trail for trail in self.trails if not trail.lost]
        if not trails:
            return {}
        seen, carried = np.array([trail.seen for trail in trails]), np.array([trail.box for trail in trails])
        speeds = np.array([(np.nan,) * 2 if (speed := self._speed_of(each)) is None else speed for each in trails])
        coasted = seen + np.tile(speeds * [[trail.missed] for trail in trails], 2)
        doubt = np.sqrt([trail.variance for trail in trails])
        same = np.array([trail.votes.most_common(1)[0][0] for trail in trails], object)[:, None] == np.array(
            labels, object
        )
        cut = self._cut(seen).any(axis=1)[:, None] | self._cut(found).any(axis=1)
        costs = np.fmin(*(self._costs(each, doubt, found, same, cut) + k for k, each in enumerate((carried, coasted))))
        costs += 4 * (np.array([trail.weak for trail in trails])[:, None] | weak)
        rows, columns = np.nonzero(np.isfinite(costs))
        order = np.argsort(costs[rows, columns], kind="stable")
        partners: dict[int, Trail] = {}
        taken = set()
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if row not in taken and column not in partners:
                partners[column] = trails[row]
                taken.add(row)
        return partners

    def _costs(
        self, expected: np.ndarray, doubt: np.ndarray, found: np.ndarray, same: np.ndarray, cut: np.ndarray
    ) -> np.ndarray:
        """(trails, findings): under 1 for a fit, 2 more for a fit of another class, and NaN for none."""
        sizes, own = boxes.sizes(expected)[:, None], boxes.sizes(found)
        gaps = found - expected[:, None]
        centres, sides = np.abs(gaps[..., :2] + gaps[..., 2:]) / 2, np.abs(gaps).reshape(*gaps.shape[:2], 2, 2)
        # A box that is cut by the picture's edge, or drawn short, still agrees on one side.
        reach = REACH * (sizes + own) / 2 + doubt[:, None, None]
        distance = np.linalg.norm(np.minimum(centres, sides.min(axis=2)) / reach, axis=2)
        alike = cut | (np.maximum(sizes, own) <= SIZE_RATIO * np.minimum(sizes, own) + doubt[:, None, None]).all(axis=2)
        overlap = boxes.pairwise_iou(expected, found)
        fits = (distance < 1) & alike & (same | (overlap >= OTHER_CLASS_IOU))
        return np.where(fits, (distance + 1 - overlap) / 2 + 2 * ~same, np.nan)
