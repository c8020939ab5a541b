"""How far a bolt has turned between two sightings, in degrees, anticlockwise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from inspectcli.ops import surfaces
from inspectcli.ops.faces import NO_MATCH, Face, Match, Trials
from inspectcli.ops.sightings import Sighting, Spot

HINT, LIKELY, CERTAIN = 4.3, 4.8, 6.0
"""Strengths of a match. Among six angles, chance reaches the first now and then, and the last hardly ever."""
LEAD = 1.0
"""By how much a greater turn must match better than the least."""
FAINT, PLAIN, CLEAR = 0.1, 0.21, 0.27
"""The clarity from which flats are worth trying, are enough alone, and need no second opinion."""
PRECISE = 0.6
"""A standard error with which a match needs no help from the outline."""
SAME_SIZE = 4.5
STILL = 12
"""Within this many degrees of no turn, the middle of a top may match because it is a stud, or the lamp's reflection."""
SIXTHS = 60.0 * np.arange(6)
ALL_ROUND = np.arange(-180.0, 180, 4)


@dataclass(frozen=True, slots=True)
class Turn:
    degrees: float
    error: float
    """The standard error."""
    shown_by: Literal["outline", "surface"]
    """An outline alone cannot tell a turn from one 60 degrees greater."""
    doubt: str | None = None
    """Why the turn might be quite another."""
    firm: bool = False
    """Whether the surface matches so well that both pictures must show the same thing."""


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
    if clarity <= FAINT:
        return _by_surface(before, after)
    error = 0.3 * max(1, 20 / after.flats.apothem) / min(clarity, 0.55)
    flats = Turn(wrapped(after.angle - before.angle, 60), error, "outline")
    outline = _by_outline(before, after, flats)
    if outline.firm and (clarity > PLAIN or outline.error < PRECISE):
        return outline
    surface = _by_surface(before, after)
    if surface and _apart(surface, flats) < max(6, 3 * error) and (clarity <= CLEAR or surface.error < 1):
        return _joined(flats, surface)
    if clarity > CLEAR or (outline.shown_by == "surface" and not (surface and surface.firm)):
        return outline
    # Flats that are much fainter than they were may be the edge of something that covers the bolt.
    if outline.shown_by == "surface" or clarity < max(0.175, 2 * PLAIN - best, best / 2):
        return surface
    return replace(outline, doubt="its outline and its surface have turned differently") if surface else outline


def confirm(before: Spot, after: Sighting, expected: Turn) -> Turn | None:
    """The turn since another visit, if the surface shows precisely that it is near `expected`.

    Most bolts stand at one visit as at the last, and this takes a third of the time that `measure` does.
    """
    match = after.band.found_on(surfaces.marks(before.patch()), expected.degrees)
    agrees = match.strength > LIKELY and match.error < PRECISE and abs(match.degrees - expected.degrees) < 3
    return replace(_turn(match), firm=expected.firm) if agrees else None


def _by_outline(before: Sighting, after: Sighting, flats: Turn) -> Turn:
    """The flats give six answers. The least stands unless the surface speaks for another."""
    least = rival = NO_MATCH
    for earlier, later in _faces(before, after):
        trials = Trials(earlier, later, flats.degrees + SIXTHS)
        best = int(trials.strengths.argmax())
        if later is not after.whole or abs(flats.degrees) > STILL:
            least = max(least, trials.refined(0))
        if best and trials.strengths[best] > max(HINT - 1, trials.strengths[0] + LEAD / 2):
            rival = max(rival, trials.refined(best))
        if max(least, rival).strength > CERTAIN:
            break
    if rival.strength > max(HINT, least.strength + LEAD) and _apart(rival, flats) < 4 * flats.error:
        # Where the flats show a turn anyway, only the figure is at stake, and the least is never an overstatement.
        enough = CERTAIN - 0.5 if abs(flats.degrees) < 4 else CERTAIN
        if rival.strength > (LIKELY if rival.correlation > 0.45 else enough):
            return _joined(flats, _turn(rival))
        if least.strength < LIKELY:
            return replace(flats, doubt=f"its surface hints at a turn of {wrapped(rival.degrees):.0f} degrees")
    if least.strength > LIKELY and _apart(least, flats) < 4 * flats.error:
        return _joined(flats, _turn(least))
    return flats


def _by_surface(before: Sighting, after: Sighting) -> Turn | None:
    """For any shape: the angle, all the way round, at which the tops match best."""
    best, rivals, shows = NO_MATCH, ALL_ROUND, np.abs(ALL_ROUND) > STILL
    for earlier, later in _faces(before, after):
        trials = Trials(earlier, later, ALL_ROUND)
        strengths = trials.strengths * shows if later is after.whole else trials.strengths
        shows |= strengths > HINT - 0.5
        peaks = (strengths >= np.roll(strengths, 1)) & (strengths >= np.roll(strengths, -1))
        # A square or a star matches itself at several angles, of which the least stands.
        alike = np.flatnonzero(peaks & (strengths >= 0.9 * strengths.max()))
        if (match := trials.refined(int(alike[np.abs(ALL_ROUND[alike]).argmin()]))) > best:
            best, rivals = match, ALL_ROUND[peaks & (strengths > max(CERTAIN - 0.5, strengths.max() - LEAD))]
        if best.strength > CERTAIN + LEAD:
            break
    if best.strength < CERTAIN - 0.3:  # Chance has many angles to try.
        return None
    agreed = all(abs(wrapped(angle - best.degrees, 30)) < 7 for angle in rivals)
    return replace(_turn(best), doubt=None if agreed else "parts of it have turned differently")


def _faces(before: Sighting, after: Sighting) -> Iterator[tuple[Face, Face]]:
    """The parts of the two tops to match, from the one that most often settles it."""
    yield before.band, after.band
    yield before.whole, after.whole
    if before.band_about_bore is not before.band or after.band_about_bore is not after.band:
        yield before.band_about_bore, after.band_about_bore
    elif max(abs(before.middle - before.boxed), abs(after.middle - after.boxed)) > 3:
        yield before.band_in_box, after.band_in_box


def _turn(match: Match) -> Turn:
    return Turn(wrapped(match.degrees), match.error, "surface", firm=match.strength > CERTAIN)


def _apart(surface: Turn | Match, flats: Turn) -> float:
    return abs(wrapped(surface.degrees - flats.degrees, 60))


def _joined(flats: Turn, surface: Turn) -> Turn:
    """The mean of both measurements, each weighted by its precision."""
    share = surface.error**2 / (surface.error**2 + flats.error**2)
    degrees = wrapped(surface.degrees + share * wrapped(flats.degrees - surface.degrees, 60))
    return replace(surface, degrees=degrees, error=flats.error * share**0.5)
