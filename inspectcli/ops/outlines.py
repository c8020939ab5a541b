"""Finding a bolt's rim, and the six flats of its hexagon.

Angles are in degrees, anticlockwise as the picture is seen. Offsets are complex, x + iy, with y downwards.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from inspectcli.ops.texture import blur, vertex

SIDE = 96
"""The side of the patch on which a bolt is studied."""
RADIUS = 26
"""The bolt's radius on it, in pixels."""
STEP = 6
SIXTH = 60 // STEP
MIDDLE = (SIDE - 1) / 2 * (1 + 1j)
DISTANCES = np.arange(7.0, 37)
APOTHEMS = np.arange(12, 28, 1.5)
STRETCH = 0.18


@dataclass(frozen=True, slots=True)
class Rim:
    """The roughly round edge that stands out most on a patch."""

    offset: complex
    radius: float
    """Both in the patch's pixels."""
    strength: float
    """About 1 for a clean circle, and under 0.3 for chance."""


@dataclass(frozen=True, slots=True)
class Flats:
    """A hexagon."""

    angle: float
    """Which way one of its flats faces."""
    offset: complex
    apothem: float
    """From the middle to a side, in the patch's pixels."""
    clarity: float
    """About 0.4 for a clean hexagon, and rarely over 0.2 for anything else."""

    @property
    def worth(self) -> float:
        return self.clarity - float(_handicap(self.apothem))


def _handicap(apothem: np.ndarray | float) -> np.ndarray:
    """What a small hexagon's clarity counts for less, since short edges are more often chance."""
    return 0.012 * np.maximum(20 - apothem, 0)


@cache
def _rings(least: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    """Radii, and the spectra of the kernels that sum edges facing the middle at each."""
    radii = np.geomspace(least, most, round(np.log(most / least) / 0.09) + 1)[:, None, None]
    axis = np.fft.fftfreq(SIDE // 2, 2 / SIDE)
    places = axis + 1j * axis[:, None]
    rings = np.exp(-(((np.abs(places) - radii) / (0.08 * radii + 0.3)) ** 2) / 2)
    kernels = rings / rings.sum(axis=(1, 2), keepdims=True) * np.exp(-2j * np.angle(places))
    return radii.ravel(), np.fft.fft2(kernels).astype(np.complex64)


@cache
def _inverse(reach: int) -> np.ndarray:
    """The rows of an inverse Fourier transform that give only the middle of a half-size patch."""
    half = SIDE // 2
    places = (half - 1) / 2 + np.arange(-reach, reach + 1)
    return (np.exp(2j * np.pi * places[:, None] * np.fft.fftfreq(half)) / half).astype(np.complex64)


def find_rim(patch: np.ndarray, least: float, most: float, reach: int = 10) -> Rim:
    """The rim whose radius is within bounds, and whose middle is within `reach` of the patch's."""
    small = blur(cv2.resize(patch, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 0.7)
    slope = cv2.Sobel(small, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(small, cv2.CV_32F, 0, 1)
    steepness = np.abs(slope)
    # Squaring makes light-on-dark and dark-on-light the same edge, and dividing keeps one glint from outvoting a rim.
    edges = slope * slope / (steepness * (steepness + 1.5 * steepness.mean() + 8) + 1e-6)
    radii, kernels = _rings(least / 2, most / 2)
    inverse = _inverse(reach // 2)
    votes = (inverse @ (kernels * np.fft.fft2(edges)) @ inverse.T).real
    ring, y, x = np.unravel_index((votes * np.sqrt(radii)[:, None, None]).argmax(), votes.shape)
    best = np.pad(votes[ring], 1, "edge")
    offset = complex(x + vertex(*best[y + 1, x : x + 3]), y + vertex(*best[y : y + 3, x + 1])) - reach // 2 * (1 + 1j)
    return Rim(2 * offset, 2 * float(radii[ring]), 2 * float(votes[ring, y, x]))


@cache
def _chords() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where to sample chords that face every way at every distance, and filters for three stretches of each.

    The filters give the mean, the slope and the bend of the grey along a stretch as long as a hexagon's side.
    """
    along = np.linspace(-0.7, 0.7, 15)
    facing = np.exp(-1j * np.radians(np.arange(0, 360, STEP)))
    points = (1 + 1j * along[:, None]) * (facing[:, None] * DISTANCES).ravel() + MIDDLE
    filters = []
    for at in (along + STRETCH, along, along - STRETCH):
        window = ((0.56 - np.abs(at)) * 8).clip(0, 1)
        shapes = np.array([at**0, at, at**2 - np.average(at**2, weights=window)])
        filters.append(shapes * window / np.sqrt(shapes**2 @ window * window.sum())[:, None])
    return points.real.astype("f4"), points.imag.astype("f4"), np.stack(filters, axis=1).reshape(9, -1).astype("f4")


@cache
def _hexagons() -> tuple[np.ndarray, np.ndarray]:
    """The middles of trial hexagons, in their own frame, and for each side, middle and apothem the chord's cell."""
    axis = np.arange(-7.5, 8, 1.5)
    middles = (axis + 1j * axis[:, None]).ravel()
    middles = middles[np.abs(middles) < 8]
    seen = (middles * np.exp(1j * np.radians(60 * np.arange(6)))[:, None])[..., None]
    away = (APOTHEMS + seen.real - DISTANCES[0]).round().clip(0, len(DISTANCES) - 1)
    stretch = (seen.imag / (APOTHEMS + seen.real) / STRETCH).round().clip(-1, 1) + 1
    return middles, ((stretch * 6 + np.arange(6)[:, None, None]) * len(DISTANCES) + away).astype(np.intp)


def _straightness(patch: np.ndarray) -> np.ndarray:
    """(cells, SIXTH), from 0 to 1: how much each chord lies on an edge along which the grey stays the same."""
    x, y, filters = _chords()
    rows = (filters @ cv2.remap(blur(patch, 0.7), x, y, cv2.INTER_LINEAR)).reshape(-1, len(DISTANCES))
    fine = cv2.filter2D(rows, -1, np.array([[-1, -4, 10, -4, -1]], "f4") / 16, borderType=cv2.BORDER_REPLICATE)
    mean, slope, bend = fine.reshape(3, -1, len(DISTANCES))
    step = cv2.blur(cv2.Sobel(mean, cv2.CV_32F, 1, 0, ksize=1, scale=0.5) ** 2, (3, 1))
    uneven = cv2.blur(slope * slope + bend * bend, (3, 1))
    straight = step / (step + 3 * uneven + (0.5 * float(np.sqrt(step).mean()) ** 2 + 0.02))
    return straight.reshape(3, 6, SIXTH, -1).transpose(0, 1, 3, 2).reshape(-1, SIXTH)


def find_flats(patch: np.ndarray, about: float | None = None) -> Flats:
    """The likeliest hexagon about the middle of a patch, with `about` that apothem if one is given.

    The flats of a nut's top, its foot and its shadow are all parallel, so neither its height nor the light turns them.
    """
    middles, cells = _hexagons()
    scores = _straightness(patch).take(cells, axis=0).sum(axis=0) / 6
    by_size = scores.max(axis=0)
    # A washer or a stud fits as well at any angle, so a hexagon is worth what it scores above the angles between.
    between = by_size[:, (np.arange(SIXTH)[:, None] + SIXTH // 2 + (-1, 0, 1)) % SIXTH].mean(axis=2)
    merit = by_size - 0.9 * between - _handicap(APOTHEMS)[:, None]
    allowed = about is None or np.abs(APOTHEMS - about)[:, None] < 3.1
    size, start = divmod(int(np.where(allowed, merit, -1).argmax()), SIXTH)
    apothem = APOTHEMS[size] + 1.5 * vertex(*merit[:, start].take([size - 1, size, size + 1], mode="clip").tolist())
    near = scores[:, max(0, size - 1) : size + 2].take([start - 1, start, start + 1], axis=2, mode="wrap")
    angle = STEP * (start + vertex(*np.log(np.exp(20 * near).sum(axis=(0, 1))).tolist()))
    offset = middles[scores[:, size, start].argmax()] * np.exp(-1j * np.radians(STEP * start))
    return Flats(angle, complex(offset), float(apothem), float(by_size[size, start] - between[size, start]))


def exact_angle(patch: np.ndarray, flats: Flats) -> float:
    """The angle of a clear hexagon, from a line fitted to each of its flats.

    Seen aslant, each pair of flats is off by its own few degrees. They cancel in the mean of the three pairs, whereas
    the search for a regular hexagon sides with the two that agree.
    """
    if (trust := min(1, flats.clarity / 0.3 - 1)) <= 0:  # Faint flats are better found together than one by one.
        return flats.angle
    tilts, along = np.radians(np.arange(-9, 10, 3)), np.linspace(-0.46, 0.46, 13) * flats.apothem
    strip = flats.apothem + np.arange(-6, 7)[:, None] + (1j + tilts)[:, None, None] * along
    facing = np.exp(-1j * np.radians(flats.angle + 60 * np.arange(6))).astype(np.complex64)
    points = (facing[:, None] * strip.astype(np.complex64).ravel() + (MIDDLE + flats.offset)).view(np.float32)
    grey = cv2.remap(blur(patch, 0.7), points.reshape(6, -1, 2), None, cv2.INTER_LINEAR).reshape(6, *strip.shape)
    edges, mean = grey[:, :, 2:] - grey[:, :, :-2], np.full(len(along), 1 / len(along), np.float32)
    step, total = (a[..., :-2] + a[..., 1:-1] + a[..., 2:] for a in ((edges @ mean) ** 2, edges**2 @ mean))
    straight = (step / (3 * total - 2 * step + 0.5 * step.mean() + 0.05)).max(axis=1, keepdims=True)
    votes = (step / (step.max(axis=1, keepdims=True) + 1e-6) * straight**4).sum(axis=2).reshape(2, 3, -1).sum(axis=0)
    peaks = [at + vertex(*row[at - 1 : at + 2]) for row, at in zip(votes, votes[:, 1:-1].argmax(1) + 1, strict=True)]
    heights = votes.max(axis=1) + 1e-9
    return flats.angle + trust * (3 * float(np.average(peaks, weights=heights / (heights + 0.3 * heights.max()))) - 9)


def softness(patch: np.ndarray, middle: complex) -> float:
    """The sigma, in the patch's pixels, of the bolt's sharpest edges in the direction in which it is most blurred."""
    centre = middle + (SIDE - 1) / 2 * (1 + 1j)
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    rays = cv2.warpPolar(blur(patch, 0.8), (36, 48), (centre.real, centre.imag), 36, flags)[:, 8:]
    edges = rays[:, 2:] - rays[:, :-2]
    wider = cv2.GaussianBlur(edges, (13, 1), 2.5, borderType=cv2.BORDER_REPLICATE)
    fine, coarse = ((each * each).max(axis=1).reshape(2, 4, -1).mean(axis=(0, 2)) for each in (edges, wider))
    ratio = min(float((coarse / (fine + 1e-6)).max()), 0.98) if fine.min() > 0.25 else 0.98
    return 2.5 * (ratio / (1 - ratio)) ** 0.5
