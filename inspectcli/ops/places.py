"""Following each bolt of a photo back through the earlier photos of the same place."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspectcli.core import boxes
from inspectcli.ops import surroundings
from inspectcli.ops.constellations import centres, match_boxes, radii
from inspectcli.ops.outlines import RADIUS
from inspectcli.ops.registration import Scene, project, register
from inspectcli.ops.sightings import Sighting, Spot
from inspectcli.ops.turns import CLEAR, PLAIN, Turn, confirm, measure
from inspectcli.ops.verdicts import Verdict, judge

UNMISTAKABLE = 0.33
"""A clarity of flats that holes and covers do not reach."""


@dataclass(frozen=True)
class Photo:
    """A grey picture, and the boxes of the bolts that were found on it."""

    grey: np.ndarray
    boxes: np.ndarray
    gone: Container[int] = ()
    """Which of the boxes are the empty places of missing bolts."""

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
    gone: set[int] = field(default_factory=set)
    """The visits at which it was found to be missing."""
    now: Sighting | None = None
    before: list[Sighting | None] = field(default_factory=list)
    turns: list[Turn | None] = field(default_factory=list)
    verdict: Verdict = field(default=Verdict("unsure", "has no past"))
    upright: bool = False
    """True if nothing showed how the camera had rolled, and it was taken to have stood as before."""


def compare_photos(today: Photo, past: Sequence[Photo | None], limit: float) -> list[Bolt]:
    """Every bolt that today's photo or an earlier one shows, with its verdict."""
    maps = [register(today.scene, photo.scene) if photo else None for photo in past]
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
        _follow(bolt, today, past, maps, limit)
    return bolts


def _follow(
    bolt: Bolt, today: Photo, past: Sequence[Photo | None], maps: Sequence[np.ndarray | None], limit: float
) -> None:
    here = Spot(today.grey, centres(bolt.box[None])[0], np.eye(2) * radii(bolt.box[None])[0] / RADIUS)
    places = [
        None if matrix is None or not photo else _there(here, photo, matrix)
        for photo, matrix in zip(past, maps, strict=True)
    ]
    bolt.now = Sighting(here)
    for visit, (place, photo, found) in enumerate(zip(places, past, bolt.found_before, strict=True)):
        if place and photo and found is not None:  # Its own box knows better than the map of a flat scene.
            place = Spot(photo.grey, centres(photo.boxes)[found], place.axes)
            bolt.gone |= {visit} if found in photo.gone else set()
        bolt.before.append(Sighting(place) if place and place.shows(0.85 * RADIUS) else None)
    _decide(bolt, here, places, limit)


def compare_crops(today: np.ndarray, past: Sequence[Photo | None], limit: float) -> Bolt:
    """The verdict on the bolt of a grey close-up."""
    now = surroundings.close_up(today)
    earlier = [None if crop is None else surroundings.close_up(crop.grey) for crop in past]
    if first := next(filter(None, earlier), None):
        now = surroundings.checked(now, first)
    bolt = Bolt(np.array([0.0, 0, *today.shape[::-1]]), 0, [None if crop is None else 0 for crop in past], now=now)
    bolt.gone = {visit for visit, crop in enumerate(past) if crop and 0 in crop.gone}
    laid = [surroundings.aligned(each, now) if each else None for each in earlier]
    bolt.before = [each[0] if each else None for each in laid]
    if first:  # An empty place has no bolt to be centred on, so it is taken to be framed as the bolt was.
        _decide(
            bolt, surroundings.framed_alike(first.spot, today), [each.spot if each else None for each in earlier], limit
        )
    if bolt.verdict.since is not None and (used := laid[bolt.verdict.since]):
        bolt.upright = not used[1]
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
    """`here` and `places` are where the bolt belongs, today and at each visit, whatever is there."""
    now = bolt.now
    known = {visit: each for visit, each in enumerate(bolt.before) if each and bolt.found_before[visit] is not None}
    if not now or not any(bolt.before):
        return
    if not here.shows(0.85 * RADIUS) and (bolt.found is None or not now.spot.shows(0.85 * RADIUS)):
        bolt.verdict = Verdict("unsure", "out of view", min(known, default=None))
        return
    bolt.turns = _turns(bolt, now)
    # Against a detector that sees a bolt, it takes more.
    most = UNMISTAKABLE if bolt.found is None else CLEAR
    enough = ("certain", "likely") if bolt.found is None and now.flats.clarity < PLAIN else ("certain",)
    if now.flats.clarity < most and not any(turn and turn.firm for turn in bolt.turns):
        for visit in known:
            if (place := places[visit]) and surroundings.emptiness(place, here) in enough:
                bolt.turns, bolt.verdict = [], Verdict("missing", "its place is empty", visit)
                return
    if any(bolt.turns):
        bolt.verdict = judge(bolt.turns, limit)
    elif known:
        bolt.verdict = Verdict("unsure", _why_unmeasured(now, known, bolt.gone), min(known))


def _why_unmeasured(now: Sighting, known: dict[int, Sighting], gone: set[int]) -> str:
    if known.keys() <= gone:
        return "was missing at the earlier visits"
    if now.is_blurred:
        return "blurred, or hidden"
    if all(each.is_blurred for each in known.values()):
        return "blurred in every earlier photo"
    return "hidden, or shows nothing that turns"


def _turns(bolt: Bolt, now: Sighting) -> list[Turn | None]:
    turns: list[Turn | None] = []
    lost_its_flats = False
    for visit, before in enumerate(bolt.before):
        if not before or visit in bolt.gone or now.is_blurred:
            turns.append(None)
            continue
        last = next((turn for turn in reversed(turns) if turn), None)
        if last and last.firm and not last.doubt and (same := confirm(before.given, now, last)):
            turns.append(same)
            continue
        if before.is_blurred:
            turns.append(None)
            continue
        turn, found = measure(before, now), (bolt.found is not None) + (bolt.found_before[visit] is not None)
        # Where a detector saw no bolt, a faint match is more likely chance, and a hole matches itself perfectly.
        if turn and min(before.flats.clarity, now.flats.clarity) < UNMISTAKABLE and found < (1 if turn.firm else 2):
            turn = None
        lost_its_flats |= not turn and before.flats.clarity > UNMISTAKABLE > now.flats.clarity
        turns.append(None if lost_its_flats and before.flats.clarity < UNMISTAKABLE else turn)
    return turns
