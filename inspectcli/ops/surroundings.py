"""What the part around a bolt tells: how a close-up lies, and whether a bolt is gone or only hidden."""

import cv2
import numpy as np

from inspectcli.ops import outlines, surfaces
from inspectcli.ops.outlines import RADIUS, SIDE
from inspectcli.ops.sightings import Sighting, Spot
from inspectcli.ops.texture import blur, texture

APOTHEM = 21
"""The size, on its patch, to which a close-up's hexagon is brought."""
WIDE = 121
ROLLS = np.arange(-180.0, 180, 4)


def close_up(photo: np.ndarray) -> Sighting:
    """The one bolt near the middle of a grey picture, of whose width it takes from a third to all."""
    whole = Spot(photo, np.array(photo.shape[::-1]) / 2, np.eye(2) * np.mean(photo.shape) / 2 / RADIUS)
    best = max((Sighting(whole.moved(scale=scale)) for scale in (0.85, 0.55)), key=lambda each: each.flats.clarity)
    if not best.is_hexagon:
        rim = outlines.find_rim(whole.moved(scale=0.6).patch(), 14, 42, 14)
        return Sighting(whole.moved(0.6 * rim.offset, 0.6 * rim.radius / RADIUS))
    spot = best.spot.moved(best.middle, best.flats.apothem / APOTHEM)
    head = _outer_rim(spot)
    return Sighting(spot.moved(scale=head / RADIUS) if head > 1.65 * APOTHEM else spot)  # Then it is a socket.


def _outer_rim(spot: Spot) -> float:
    """The radius of a washer, a flange or a round head around a hexagon, or 0."""
    rim = outlines.find_rim(spot.moved(scale=1.5).patch(), 19, 30, 4)
    return 1.5 * rim.radius if rim.strength > 0.55 else 0


def aligned(before: Sighting, after: Sighting) -> Spot | None:
    """`before`'s spot with the axes that lay its surroundings on `after`'s, or None if they show too little."""
    inner = max(1.25 * RADIUS, 1.12 * _outer_rim(after.spot))  # A washer may have turned with its bolt.
    away = surfaces.distances(WIDE + 12)
    masks = [each.spot.inside(WIDE + 12) & (away > inner) for each in (before, after)]
    earlier, later = (
        texture(each.spot.patch(WIDE + 12), 1.2, 3.5, 0.5) * mask
        for each, mask in zip((before, after), masks, strict=True)
    )
    zone = (masks[1] & (away < WIDE / 2))[6:-6, 6:-6]
    if (area := min(zone.sum(), masks[0].sum())) < 500:
        return None
    search = surfaces.Search(later, 0j, zone[None], 6)
    found = search(earlier, 0j, ROLLS)[:, 0]
    scores = found.max(axis=1)
    best = int((scores - 0.1 * (np.abs(ROLLS) > 45)).argmax())  # Edges and rows look the same upside down.
    zone &= surfaces.turned(cv2.erode(masks[0].astype(np.uint8), np.ones((7, 7))), ROLLS[best], WIDE) > 0
    fit = surfaces.polished(earlier, later, zone, ROLLS[best], 0j, search.shift(found[best].argmax()), affine=True)
    if (
        not fit
        or fit[1] < max(0.35, 22 / max(zone.sum(), 1) ** 0.5)
        or scores[best] < np.median(scores) + 4 / area**0.5
    ):
        return None
    return Spot(before.spot.photo, before.spot.point, before.spot.axes @ fit[0])


def is_empty(before: Spot, after: Spot) -> bool:
    """Whether a bolt's place shows bare metal or a hole, amid the surroundings that it had."""
    away, earlier, later = surfaces.distances(SIDE), before.patch(), after.patch()
    ring = (away > 1.3 * RADIUS) & (away < 1.75 * RADIUS) & after.inside(SIDE) & before.inside(SIDE)
    if ring.sum() < 200:
        return False
    shades = [float(np.median(patch[ring])) + 5 for patch in (earlier, later)]
    plain = all(
        np.median(np.abs(blur(patch, 1.2) - blur(patch, 3.5))[ring]) < 0.008 * shade
        for patch, shade in zip((earlier, later), shades, strict=True)
    )
    search = surfaces.Search(texture(later, 1.2, 3.5), 0j, ring[None, :-1, :-1], 6)
    same = search(texture(earlier, 1.2, 3.5), 0j, [-4, 0, 4]).max() > 0.35
    if not same and not (plain and _as_bright(before, after, shades)):
        return False
    seat = float(np.median(later[(away > 0.68 * RADIUS) & (away < 0.85 * RADIUS)])) + 5
    hole = outlines.find_rim(later, 0.35 * RADIUS, 0.7 * RADIUS)
    return 0.8 < seat / shades[1] < 1.25 or hole.strength > 0.9


def _as_bright(before: Spot, after: Spot, shades: list[float]) -> bool:
    """Whether the surroundings have kept their grey, allowing for the photos' exposure. A cover would change it."""
    earlier, later = (float(np.median(spot.photo[::8, ::8])) + 5 for spot in (before, after))
    return 0.8 < shades[1] / later / (shades[0] / earlier) < 1.25
