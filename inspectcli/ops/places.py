"""Following each bolt of a photo back through the earlier photos of the same place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspectcli.core import boxes
from inspectcli.ops import surroundings
from inspectcli.ops.constellations import centres, match_boxes, radii
from inspectcli.ops.outlines import RADIUS
from inspectcli.ops.registration import Scene, project, register
from inspectcli.ops.sightings import Sighting, Spot
from inspectcli.ops.turns import CLEAR, FAINT, Turn, measure
from inspectcli.ops.verdicts import Verdict, judge


@dataclass(frozen=True)
class Photo:
    """A grey picture, and the boxes of the bolts that were found on it."""

    grey: np.ndarray
    boxes: np.ndarray

    @cached_property
    def scene(self) -> Scene:
        return Scene(self.grey, boxes=self.boxes)


@dataclass
class Bolt:
    """One bolt, or its place. The lists have an entry for each earlier visit, oldest first."""

    box: np.ndarray
    """On today's photo, or beyond its border."""
    found: int | None
    """Which of today's boxes it is."""
    found_before: list[int | None]
    now: Sighting | None = None
    before: list[Sighting | None] = field(default_factory=list)
    turns: list[Turn | None] = field(default_factory=list)
    verdict: Verdict = field(default=Verdict("unsure", "has no past"))
    upright: bool = False
    """True if nothing showed how the camera had rolled, and it was taken to have stood as before."""


def compare_photos(today: Photo, past: Sequence[Photo | None], limit: float) -> list[Bolt]:
    """Every bolt that today's photo or an earlier one shows, with its verdict."""
    maps = [photo and register(today.scene, photo.scene) for photo in past]
    bolts = [Bolt(box, number, [None] * len(past)) for number, box in enumerate(today.boxes)]
    if all(matrix is None for matrix in maps):
        if not bolts:  # The photo must not pass for one on which all is well.
            bolts = _last_known(today, past)
        for bolt in bolts if any(past) else ():
            bolt.verdict = Verdict("unsure", "its photo cannot be registered with an earlier one")
        return bolts
    for visit, (photo, matrix) in reversed(list(enumerate(zip(past, maps, strict=True)))):
        if photo and matrix is not None:
            _join(bolts, boxes_after(photo.boxes, np.linalg.inv(matrix)), visit, len(past))
    for bolt in bolts:
        here = Spot(today.grey, centres(bolt.box[None])[0], np.eye(2) * radii(bolt.box[None])[0] / RADIUS)
        places = [
            None if matrix is None or not photo else _there(here, photo, matrix)
            for photo, matrix in zip(past, maps, strict=True)
        ]
        bolt.now = Sighting(here)
        for place, photo, found in zip(places, past, bolt.found_before, strict=True):
            if place and photo and found is not None:  # Its own box knows better than the map of a flat scene.
                place = Spot(photo.grey, centres(photo.boxes)[found], place.axes)
            bolt.before.append(Sighting(place) if place and place.shows(0.85 * RADIUS) else None)
        _decide(bolt, here, places, limit)
    return bolts


def compare_crops(today: np.ndarray, past: Sequence[np.ndarray | None], limit: float) -> Bolt:
    """The verdict on the bolt of a grey close-up."""
    now = surroundings.close_up(today)
    bolt = Bolt(np.array([0.0, 0, *today.shape[::-1]]), 0, [None if crop is None else 0 for crop in past], now)
    guessed = []
    for crop in past:
        earlier, shown = (None, False) if crop is None else surroundings.aligned(surroundings.close_up(crop), now)
        bolt.before.append(earlier)
        guessed.append(not shown)
    if first := next(filter(None, bolt.before), None):
        # An empty place has no bolt to be centred on, so it is taken to be framed as the bolt was.
        scale = np.divide(today.shape, first.spot.photo.shape)[::-1]
        here = Spot(today, first.spot.point * scale, np.eye(2) * np.hypot(*first.spot.axes[0]) * scale.mean())
        _decide(bolt, here, [each and each.spot for each in bolt.before], limit)
        bolt.upright = bolt.verdict.since is not None and guessed[bolt.verdict.since]
    return bolt


def boxes_after(found: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The boxes of round things after a map. Unlike the boxes around their boxes, they do not grow when turned."""
    middles, half = centres(found), boxes.sizes(found) / 2
    moved = project(middles, matrix)
    reach = np.hypot(*(project(middles + half * axis, matrix) - moved for axis in np.eye(2)))
    return np.hstack([moved - reach, moved + reach])


def _last_known(today: Photo, past: Sequence[Photo | None]) -> list[Bolt]:
    for visit, photo in reversed(list(enumerate(past))):
        if photo and len(photo.boxes):
            scale = np.tile(np.divide(today.grey.shape, photo.grey.shape)[::-1], 2)
            return [
                Bolt(box * scale, None, [number if each == visit else None for each in range(len(past))])
                for number, box in enumerate(photo.boxes)
            ]
    return []


def _join(bolts: list[Bolt], theirs: np.ndarray, visit: int, visits: int) -> None:
    """Give a visit's boxes, on today's photo, to the bolts they belong to. Those left over are further bolts."""
    owners = {own: bolt for bolt, own in match_boxes(np.array([bolt.box for bolt in bolts]).reshape(-1, 4), theirs)}
    for number, box in enumerate(theirs):
        if number not in owners:
            bolts.append(Bolt(box, None, [None] * visits))
        bolts[owners.get(number, -1)].found_before[visit] = number


def _there(here: Spot, photo: Photo, matrix: np.ndarray) -> Spot:
    point, *ends = project(here.point + np.vstack([(0, 0), here.axes.T]), matrix)
    return Spot(photo.grey, point, (ends - point).T)


def _decide(bolt: Bolt, here: Spot, places: Sequence[Spot | None], limit: float) -> None:
    now, seen = bolt.now, [visit for visit, each in enumerate(bolt.before) if each]
    if not now or not seen:
        return
    if not here.shows(0.85 * RADIUS) and (bolt.found is None or not now.spot.shows(0.85 * RADIUS)):
        bolt.verdict = Verdict("unsure", "out of view", seen[0])
        return
    bolt.turns = [
        _turn(earlier, now, bolt.found is not None and found is not None)
        for earlier, found in zip(bolt.before, bolt.found_before, strict=True)
    ]
    if any(bolt.turns):
        bolt.verdict = judge(bolt.turns, limit)
        return
    known = [visit for visit in seen if bolt.found_before[visit] is not None]
    sharp = [visit for visit in known if (earlier := bolt.before[visit]) and not earlier.is_blurred]
    vacant = now.flats.clarity < (CLEAR if bolt.found is None else FAINT)
    if vacant and any(
        (place := places[visit]) and surroundings.is_empty(place, here) for visit in sharp
    ):
        bolt.verdict = Verdict("missing", "its place is empty", sharp[0])
    elif known:
        reason = "hidden, or shows nothing that turns" if sharp else "blurred in every earlier photo"
        bolt.verdict = Verdict("unsure", "blurred, or hidden" if now.is_blurred else reason, known[0])


def _turn(before: Sighting | None, now: Sighting, both_found: bool) -> Turn | None:
    if not before or before.is_blurred or now.is_blurred or not (turn := measure(before, now)):
        return None
    clarity = min(before.flats.clarity, now.flats.clarity)
    # Where a detector saw no bolt, a faint outline is more likely chance than a bolt that it missed.
    return turn if both_found or turn.shown_by == "surface" or clarity > CLEAR else None
