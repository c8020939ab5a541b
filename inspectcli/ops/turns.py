"""How far a bolt has turned between two sightings, in degrees, anticlockwise."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from inspectcli.ops import surfaces
from inspectcli.ops.sightings import Sighting

MATCHES = np.array([0.36, 0.44])
"""The correlations, on a bolt's top and on its outer band, that chance rarely reaches."""
MARGIN = 0.12
FAINT, PLAIN, CLEAR = 0.15, 0.21, 0.27
"""The clarity from which flats are worth trying, are enough alone, and need no second opinion."""
SAME_SIZE = 4.5
SIXTHS = 60.0 * np.arange(6)
ALL_ROUND = np.arange(-180.0, 180, 5)


@dataclass(frozen=True, slots=True)
class Turn:
    degrees: float
    error: float
    """The standard error."""
    shown_by: Literal["outline", "surface"]
    """An outline alone cannot tell a turn from one 60 degrees greater."""
    doubt: str | None = None
    """Why the turn might be quite another."""


def wrapped(degrees: float, period: float = 360) -> float:
    return float((degrees + period / 2) % period - period / 2)


def measure(before: Sighting, after: Sighting) -> Turn | None:
    """The turn, or None if neither outline nor surface shows one. The sightings' patches must be aligned."""
    if abs(before.flats.apothem - after.flats.apothem) > SAME_SIZE:  # The fainter has found some other edges.
        if before.flats.worth < after.flats.worth:
            before = Sighting(before.spot, after.flats.apothem)
        else:
            after = Sighting(after.spot, before.flats.apothem)
    clarity, best = sorted([before.flats.clarity, after.flats.clarity])
    shortness = max(1, 20 / after.flats.apothem)
    outline = _by_outline(before, after, 0.3 * shortness / min(clarity, 0.45)) if clarity > FAINT else None
    if outline and (outline.shown_by == "surface" or clarity > CLEAR):
        return outline
    surface = _by_surface(before, after)
    # Flats that are much fainter than they were may be the edge of something that covers the bolt.
    if not outline or clarity < max(0.175, 2 * PLAIN - best, best / 2):
        return surface
    if surface and abs(wrapped(surface.degrees - outline.degrees, 60)) > 4 * outline.error:
        return replace(outline, doubt="its outline and its surface have turned differently")
    return surface or outline


def _by_outline(before: Sighting, after: Sighting, error: float) -> Turn:
    """The flats give six answers. The least stands unless the surface speaks for another."""
    angles = wrapped(after.flats.angle - before.flats.angle, 60) + SIXTHS
    found = after.search(before.marks, before.middle, angles)
    scores = found.max(axis=2)
    merit = scores - MATCHES
    lead = np.minimum(merit[1:], scores[1:] - scores[0] - MARGIN)
    rival, zone = divmod(int(lead.argmax()), 2)
    sixth, doubt = 0, None
    if lead[rival, zone] > -0.05:
        other = angles[rival + 1]
        # Marks match at one angle only, while shading that has moved with the lamp matches over many.
        beside = after.search(before.marks, before.middle, [other - 18, other + 18])[:, zone].max()
        if scores[rival + 1, zone] - beside > MARGIN:
            if lead[rival, zone] > 0 and (zone == 0 or merit[0, 1] < -0.1 or lead[rival, zone] > 0.05):
                sixth = rival + 1
            elif merit[0, zone] < 0:
                doubt = f"its surface hints at a turn of {wrapped(other):.0f} degrees"
    degrees = wrapped(angles[sixth])
    fit = merit[sixth].max() > -0.08 and _polish(before, after, degrees, found[sixth])
    if not fit or fit[1] < 0.33 or abs(change := wrapped(fit[0] - degrees)) > 4 * error:
        return Turn(degrees, error, "surface" if sixth else "outline", doubt)
    own = _error(fit[1])
    share = error**2 / (error**2 + own**2)
    shown = sixth or merit[0].max() > 0
    return Turn(wrapped(degrees + share * change), own * share**0.5, "surface" if shown else "outline", doubt)


def _by_surface(before: Sighting, after: Sighting) -> Turn | None:
    """For any shape: the angle at which the tops match best, outer band included."""
    found = after.search(before.marks, before.middle, ALL_ROUND)
    scores = found.mean(axis=1).max(axis=1)
    beside = np.maximum(np.roll(scores, 4), np.roll(scores, -4))
    peaks = (scores > MATCHES[0]) & (scores > beside + MARGIN)
    peaks &= (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
    if not peaks.any():
        return None
    # A square or a star matches itself at several angles, of which the least stands.
    alike = np.flatnonzero(peaks & (scores > scores[peaks].max() - 0.05))
    best = alike[np.abs(ALL_ROUND[alike]).argmin()]
    fit = _polish(before, after, ALL_ROUND[best], found[best])
    if not fit or fit[1] < 0.45 or abs(wrapped(fit[0] - ALL_ROUND[best])) > 5:  # Chance has many angles to try.
        return None
    rivals = ALL_ROUND[peaks & (scores > scores[best] - MARGIN)]
    agreed = all(abs(wrapped(angle - ALL_ROUND[best], 30)) < 7 for angle in rivals)
    return Turn(wrapped(fit[0]), _error(fit[1]), "surface", None if agreed else "parts of it have turned differently")


def _polish(before: Sighting, after: Sighting, degrees: float, found: np.ndarray) -> tuple[float, float] | None:
    """The turn near `degrees` at which the outer bands match best, and their correlation."""
    end = after.middle + after.search.shift(int((found[0] + 2 * found[1]).argmax()))
    fit = surfaces.polished(before.marks, after.marks, after.band, degrees, before.middle, end)
    return fit and (surfaces.turn_of(fit[0]), fit[1])


def _error(correlation: float) -> float:
    return 0.22 / correlation**1.5
