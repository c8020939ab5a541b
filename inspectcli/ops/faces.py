"""Matching the top of a bolt with its past, and telling a match from chance."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from inspectcli.ops import surfaces

REACH = 9
"""How far apart, in a patch's pixels, two guesses at the middle of one top may lie."""
BESIDE = np.array([-15, 15])
BY_CHANCE, UNMISTAKABLE = 3.2, 8
"""The strength that the best shift has at a wrong angle, and one that nothing but marks reach."""


@dataclass(frozen=True, slots=True, order=True)
class Match:
    strength: float
    """The correlation in standard deviations of chance."""
    correlation: float
    degrees: float

    @property
    def error(self) -> float:
        """Of the angle. It rises steeply, since a poor match is drawn towards the shading, which has not turned."""
        return 0.11 / max(self.correlation, 0.1) ** 3


NO_MATCH = Match(0, 0, 0)


@cache
def _zone(radius: int, hole: int) -> tuple[np.ndarray, np.ndarray]:
    """A ring as a mask, and as the offsets of every other one of its pixels."""
    away = surfaces.distances(2 * radius + 1)
    ring = (away < radius - 1.5) & (away >= hole)
    return ring, surfaces.offsets(ring & (np.indices(ring.shape).sum(axis=0) % 2 == 0))


@dataclass(frozen=True)
class Face:
    """The `surfaces.marks` of a patch, and the part that is matched: within `radius` of `middle`, outside `hole`."""

    marks: np.ndarray
    middle: complex
    radius: int
    hole: int

    @cached_property
    def search(self) -> surfaces.Search:
        return surfaces.Search(self.marks, self.middle, _zone(self.radius, self.hole)[0], REACH)

    def found_on(self, marks: np.ndarray, degrees: float) -> Match:
        """The match with an earlier patch's marks near a known turn, with no need to find the bolt on them first."""
        found = self.search(marks, 0j, [degrees])[0]
        start = -self.search.shifts[found.argmax()] * np.exp(1j * np.radians(degrees))
        turn, score = surfaces.refined(marks, self.marks, _zone(self.radius, self.hole)[1], degrees, start, self.middle)
        return Match(score / _chance(found), score, float(turn))


def _chance(found: np.ndarray) -> float:
    """Nearly all angles and shifts are wrong, so the spread of their correlations is that of chance for these two
    tops, however smooth or striped they are."""
    return 1.25 * float(np.abs(found).mean()) + 1e-6


class Trials:
    """How well one face matches a later one when it is turned by each of some angles."""

    def __init__(self, before: Face, after: Face, angles: np.ndarray) -> None:
        self.before, self.after, self.angles = before, after, angles
        self.found = after.search(before.marks, before.middle, angles)
        self.chance = _chance(self.found)
        self.strengths = self.found.max(axis=1) / self.chance

    def refined(self, index: int) -> Match:
        """The match near one of the angles, to a fraction of a degree."""
        before, after = self.before, self.after
        points, end = _zone(after.radius, after.hole)[1], after.middle + after.search.shifts[self.found[index].argmax()]
        degrees, score = surfaces.refined(before.marks, after.marks, points, self.angles[index], before.middle, end)
        strength = score / self.chance
        if strength < UNMISTAKABLE:  # Marks match at one angle only, whereas a stud's rim or a highlight does at many.
            beside = after.search(before.marks, before.middle, degrees + BESIDE).max(axis=1).mean() / self.chance
            strength -= max(0, float(beside) - BY_CHANCE)
        return Match(strength, score, float(degrees))
