"""Pairs to train on, made from single pictures of bolts.

A bolt is cut out along its outline and pasted back at a random angle, in both pictures of every pair, and each picture
is lit afresh. So seams, resampling and shadows are the same whether or not the bolt turned between the two.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from inspectcli.ops.close_ups import REACH, framed, stacked
from inspectcli.ops.sightings import Sighting
from inspectcli.ops.surfaces import distances, turned
from inspectcli.ops.texture import blur

SIDE, TOP = 96, 26
"""The side of the patches that pairs are made on, and the radius of a bolt's top there."""
CENTRE_CROPS = (0.9, 1.0, 1.1)


def patch_of(sighting: Sighting, top: float) -> np.ndarray:
    return framed(sighting, top, SIDE, SIDE / 2 / TOP).patch(SIDE)


@dataclass(frozen=True, slots=True)
class Cutout:
    """A bolt, its mask from 0 to 1, and its surroundings without it."""

    bolt: np.ndarray
    mask: np.ndarray
    ground: np.ndarray

    @classmethod
    def of(cls, sighting: Sighting) -> Self:
        patch, away = patch_of(sighting, sighting.top), distances(SIDE)
        x, y = np.meshgrid(*[np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2] * 2)
        level = away
        if sighting.is_hexagon and not sighting.is_socket:
            facing = np.radians(sighting.flats.angle + np.array([0, 60, 120], np.float32))
            level = np.abs(x * np.cos(facing)[:, None, None] - y * np.sin(facing)[:, None, None]).max(axis=0)
        # Mirroring the surroundings inwards fills the place of the bolt's corners.
        stretch = np.where(away < 1.25 * TOP, np.minimum(2.5 * TOP - away, 1.7 * TOP) / away, 1).astype(np.float32)
        ground = cv2.remap(patch, x * stretch + (SIDE - 1) / 2, y * stretch + (SIDE - 1) / 2, cv2.INTER_LINEAR)
        return cls(patch, ((TOP + 2 - level) / 1.5).clip(0, 1).astype(np.float32), ground)

    def pasted(self, degrees: float, ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The bolt on a ground at an angle, with a shadow and sides as a new lamp and viewpoint would give it."""
        lean, cast = (complex(*rng.normal(0, spread, 2)) for spread in (1.5, 4))
        bolt, mask = (turned(each, degrees, SIDE) for each in (self.bolt, self.mask))
        picture = ground * (1 - rng.uniform(0, 0.5) * blur(turned(mask, 0, SIDE, cast), 2))
        picture += turned(mask, 0, SIDE, 1.5 * lean) * (rng.uniform(0.2, 1.1) * float(bolt.mean()) - picture)
        return picture + mask * (bolt * rng.uniform(0.75, 1.3) - picture)


def random_turn(rng: np.random.Generator, loose: bool) -> float:
    """Mostly small turns, which are the hard ones."""
    size = rng.uniform(5, rng.choice([15, 55, 180], p=[0.5, 0.35, 0.15])) if loose else rng.uniform(0, 1.5)
    return float(size * rng.choice([-1, 1]))


def made_pair(
    cutout: Cutout, ground: np.ndarray, degrees: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    start = rng.uniform(0, 360)
    return cutout.pasted(start, ground, rng), cutout.pasted(start + degrees, ground, rng)


def augmented(before: np.ndarray, after: np.ndarray, side: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """A network's input, and whether it is mirrored.

    As in the paper, each patch gets its own brightness and grey curve, and the two are turned, shifted, flipped and cut
    to a centre crop together. Each also gets its own error of location.
    """
    degrees, shift = rng.uniform(0, 360), complex(*rng.normal(0, 0.7, 2))
    scale, mirrored = side / (2 * REACH * TOP * rng.choice(CENTRE_CROPS)), bool(rng.integers(2))
    patches = [
        turned(
            _relit(patch, rng), degrees, side, shift + complex(*rng.normal(0, 0.9, 2)), scale * rng.uniform(0.96, 1.04)
        )
        for patch in (before, after)
    ]
    return stacked(*(patch[:, ::-1] if mirrored else patch for patch in patches)), mirrored


def plain(before: np.ndarray, after: np.ndarray, side: int) -> np.ndarray:
    """A network's input, as `pair --model` frames it."""
    return stacked(*(turned(patch, 0, side, 0j, side / (2 * REACH * TOP)) for patch in (before, after)))


def _relit(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    def clouds(cells: int) -> np.ndarray:
        return cv2.resize(rng.standard_normal((cells, cells), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)

    # Adding a slope in some direction brightens the edges that face a lamp, and darkens the others.
    relief = patch - turned(patch, 0, SIDE, complex(*rng.normal(0, 0.8, 2)))
    lit = (patch + 0.6 * relief * (distances(SIDE) < SIDE / 2 - 3)) * np.exp(0.13 * clouds(5))
    lit *= 1 - (clouds(12) - rng.uniform(1.2, 2.5)).clip(0, 0.4)
    lit = 255 * (blur(lit, rng.uniform(0.3, 1.4)).clip(1, 400) / 255) ** rng.uniform(0.7, 1.4)
    return lit + rng.uniform(0, 3) * rng.standard_normal(lit.shape, np.float32)
