"""What the part around a bolt tells: how a close-up lies, and whether a bolt is gone or only hidden."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import cv2
import numpy as np

from inspectcli.ops import outlines, surfaces
from inspectcli.ops.outlines import RADIUS, SIDE
from inspectcli.ops.sightings import Sighting, Spot
from inspectcli.ops.texture import blur, texture
from inspectcli.ops.turns import wrapped

APOTHEM = 21
"""The size, on its patch, to which a close-up's hexagon is brought."""
WIDE, SLACK = 109, 10
SMALL_ROLLS, LARGE_ROLLS = np.arange(-36.0, 37, 4), np.arange(40.0, 321, 4)


class Look(NamedTuple):
    """A way to see a surface."""

    of: Callable[[np.ndarray], np.ndarray]
    chance: float
    """Two surfaces of N pixels rarely correlate by more than this over the root of N unless they are the same."""


LOOKS = Look(surfaces.grain, 14), Look(lambda patch: texture(patch, 1.0, 3.0, 0.5), 19)
"""The grain outlasts dirt and shadows. A smooth part has none, but may have edges and stains."""


def close_up(photo: np.ndarray) -> Sighting:
    """The one bolt near the middle of a grey picture, of whose width it takes from a third to all."""
    whole = Spot(photo, np.array(photo.shape[::-1]) / 2, np.eye(2) * np.mean(photo.shape) / 2 / RADIUS)
    large, best = (Sighting(whole.moved(scale=scale)) for scale in (0.85, 0.55))
    # Near the picture's border, the edges of a bracket can pass for flats.
    if large.flats.clarity > best.flats.clarity + 0.05 and large.spot.moved(large.middle).shows(large.flats.apothem):
        best = large
    if not best.is_hexagon:
        rim = outlines.find_rim(whole.moved(scale=0.6).patch(), 14, 42, 14)
        return Sighting(whole.moved(0.6 * rim.offset, 0.6 * rim.radius / RADIUS))
    spot = best.spot.moved(best.middle, best.flats.apothem / APOTHEM)
    is_small = spot.axes[0, 0] < 0.38 * whole.axes[0, 0]  # Too small for the bolt itself, so likely its socket.
    head = _outer_rim(spot, 34, 56, 0.4 if is_small else 0.7) if best.flats.clarity > 0.4 else 0
    # The smallest rim that is tried also answers to a washer just within it.
    return Sighting(spot.moved(scale=head / RADIUS) if head > 35 else spot)


def _outer_rim(spot: Spot, least: float, most: float, strength: float = 0.7) -> float:
    """The radius of a washer, a flange or a round head around a hexagon, or 0."""
    scale = most / 32
    rim = outlines.find_rim(spot.moved(scale=scale).patch(), least / scale, most / scale, 6)
    return scale * rim.radius if rim.strength > strength and spot.shows(0.95 * scale * rim.radius) else 0


def checked(now: Sighting, earlier: Sighting) -> Sighting:
    """Today's close-up, unless it has taken a hole, a stud or the edges of a bracket for a bolt of another size."""
    sizes = [each.spot.axes[0, 0] / np.mean(each.spot.photo.shape) for each in (now, earlier)]
    ratio, clarity = sizes[0] / sizes[1], now.flats.clarity
    mistaken = clarity < 0.35 and (ratio > 1.33 or (ratio < 0.75 and clarity < earlier.flats.clarity))
    return Sighting(framed_alike(earlier.spot, now.spot.photo)) if mistaken else now


def framed_alike(spot: Spot, photo: np.ndarray) -> Spot:
    """Where a close-up's bolt would be on another, if the two were framed alike."""
    scale = np.divide(photo.shape, spot.photo.shape)[::-1]
    return Spot(photo, spot.point * scale, spot.axes * scale.mean())


def aligned(before: Sighting, after: Sighting) -> tuple[Sighting, bool]:
    """`before` seen as `after` is, and whether their surroundings showed how. If not, the camera is taken not to have
    rolled."""
    ratio = np.mean(before.spot.photo.shape) / np.mean(after.spot.photo.shape)
    spot = before.spot.moved(before.middle)
    # The crops are usually framed alike, but where they are not, the bolt's own size tells the scale.
    alike = ratio * after.spot.axes[0, 0] / spot.axes[0, 0]
    inner = max(1.25 * RADIUS, 1.12 * _outer_rim(after.spot, 26, 40))  # A washer may have turned with its bolt.
    scales = [alike * step for step in (0.85, 0.92, 1, 1.08, 1.17)] + [1.0]
    surrounds = [_Surround(after.spot, inner, look) for look in LOOKS]
    # Edges and rows of bolts look the same upside down, so a small roll is tried first.
    for rolls, tried in ((SMALL_ROLLS, scales), (LARGE_ROLLS, [alike, 1.0])):
        for surround in surrounds:
            if found := surround.laid([spot.moved(scale=scale) for scale in tried], rolls):
                return Sighting(found), True
    sure = min(before.flats.clarity, after.flats.clarity) > 0.3 and before.is_socket == after.is_socket
    return before if sure or 0.85 < alike < 1.17 else Sighting(spot.moved(scale=alike)), False


@dataclass(frozen=True)
class _Surround:
    """What lies around today's bolt, further than `inner` from its middle."""

    spot: Spot
    inner: float
    look: Look

    def _seen(self, spot: Spot) -> tuple[np.ndarray, np.ndarray]:
        """The texture around a bolt, and where there is any."""
        side = WIDE + 2 * SLACK
        mask = spot.inside(side) & (surfaces.distances(side) > self.inner)
        return self.look.of(spot.patch(side)) * mask, mask

    @cached_property
    def _own(self) -> tuple[np.ndarray, np.ndarray, surfaces.Search | None]:
        later, zone = self._seen(self.spot)
        zone = zone[SLACK:-SLACK, SLACK:-SLACK]
        return later, zone, surfaces.Search(later, 0j, zone, SLACK) if zone.sum() > 500 else None

    def laid(self, spots: list[Spot], rolls: np.ndarray) -> Spot | None:
        """The spot, at one of these scales and rolls, whose surroundings match best, if they match beyond chance."""
        later, zone, search = self._own
        if not search:
            return None
        seen = [self._seen(spot) for spot in spots]
        found = np.array([search(earlier, 0j, rolls) for earlier, _ in seen])
        scale, roll, shift = np.unravel_index(found.argmax(), found.shape)
        earlier, mask = seen[scale]
        zone = zone & (surfaces.turned(cv2.erode(mask.astype(np.uint8), np.ones((5, 5))), rolls[roll], WIDE) > 0)
        fit = surfaces.polished(earlier, later, zone, rolls[roll], search.shifts[shift])
        chance = self.look.chance * (1 if rolls is SMALL_ROLLS else 1.4) / max(zone.sum(), 1) ** 0.5
        if not fit or fit[1] < chance or abs(wrapped(surfaces.turn_of(fit[0]) - rolls[roll])) > 6:
            return None
        return Spot(spots[scale].photo, spots[scale].point, spots[scale].axes @ fit[0])


def emptiness(before: Spot, after: Spot) -> Literal["certain", "likely"] | None:
    """Whether a bolt's place is empty: it shows a hole or bare metal, or both, amid the surroundings that it had."""
    away, earlier, later = surfaces.distances(SIDE + 1), before.patch(SIDE + 1), after.patch(SIDE + 1)
    ring = (away > 1.3 * RADIUS) & (away < 1.8 * RADIUS) & after.inside(SIDE + 1) & before.inside(SIDE + 1)
    if ring.sum() < 200:
        return None
    shades = [float(np.median(patch[ring])) + 5 for patch in (earlier, later)]
    details = [
        float(np.median(np.abs(blur(patch, 1.2) - blur(patch, 3.5))[ring])) / shade
        for patch, shade in zip((earlier, later), shades, strict=True)
    ]
    if max(details) < 0.005:
        if not _as_bright(before, after, shades):
            return None
    elif details[1] < 0.35 * details[0] or not _same_all_round(before, after, ring):
        return None
    hole = outlines.find_rim(after.patch(), 0.3 * RADIUS, 0.72 * RADIUS, 14)
    inner = surfaces.turned(later, 0, int(hole.radius), hole.offset)
    is_hole = hole.strength > 0.8 and not 0.6 < (np.median(inner) + 5) / shades[1] < 1.6
    seat = float(np.median(later[(away > 0.68 * RADIUS) & (away < 0.85 * RADIUS)])) + 5
    is_bare = 0.8 < seat / shades[1] < 1.25
    return "certain" if is_hole and is_bare else "likely" if is_hole or is_bare else None


def _same_all_round(before: Spot, after: Spot, ring: np.ndarray) -> bool:
    """Whether the texture matches on every side but one, where the bolt's shadow may have lain."""
    y, x = np.indices(ring.shape) - SIDE // 2
    sectors = [ring & ((np.arctan2(y, x) // (np.pi / 3)) % 6 == number) for number in range(6)]
    zones = [ring, *(sector for sector in sectors if sector.sum() > 100)]
    earlier, later = (texture(spot.patch(SIDE + 2 * SLACK + 1), 1.2, 3.5, 0.5) for spot in (before, after))
    found = np.array([surfaces.Search(later, 0j, zone, SLACK)(earlier, 0j, [-4, 0, 4]).ravel() for zone in zones])
    whole, *parts = found[:, found[0].argmax()]
    return bool(whole > 0.35 and sum(part < 0.3 for part in parts) < 2)


def _as_bright(before: Spot, after: Spot, shades: list[float]) -> bool:
    """Whether the surroundings have kept their grey, allowing for the photos' exposure. A cover would change it."""
    earlier, later = (float(np.median(spot.photo[::8, ::8])) + 5 for spot in (before, after))
    return 0.8 < shades[1] / later / (shades[0] / earlier) < 1.25
