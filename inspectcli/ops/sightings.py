"""One bolt as one photo shows it."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from inspectcli.ops import outlines, surfaces
from inspectcli.ops.faces import Face
from inspectcli.ops.outlines import RADIUS, SIDE

HEXAGON = 0.17
"""The clarity from which flats are believed."""
BLURRED = 4.0
"""The `softness` from which a bolt is not judged: about a tenth of its radius."""
BAND = 0.62
"""Where the outer band of a top begins, as a share of its radius."""


class Spot:
    """The surroundings of a point of a grey photo.

    `axes` is the 2 x 2 map from a patch's pixels to the photo's. Giving each visit's own makes their patches alike,
    however the camera stood.
    """

    def __init__(self, photo: np.ndarray, point: np.ndarray, axes: np.ndarray) -> None:
        self.photo, self.point, self.axes = photo, point, axes

    def moved(self, offset: complex = 0j, scale: float = 1) -> Spot:
        return Spot(self.photo, self.point + self.axes @ (offset.real, offset.imag), self.axes * scale)

    def patch(self, side: int = SIDE) -> np.ndarray:
        """A float32 square around the point. The photo's border is repeated beyond it."""
        reach = np.abs(self.axes).sum(axis=1) * side / 2 + 2
        size = np.array(self.photo.shape[::-1])
        near = (self.point - reach).clip(0, size - 1).astype(int)
        far = np.maximum((self.point + reach).clip(0, size).astype(int), near + 1)
        window: np.ndarray = self.photo[near[1] : far[1], near[0] : far[0]].astype(np.float32)
        scale = np.ones(2)
        if (step := np.hypot(*self.axes).min()) > 1.3:
            shrunk = np.maximum((far - near) * 1.1 / step, 1).astype(int)
            window, scale = cv2.resize(window, shrunk.tolist(), interpolation=cv2.INTER_AREA), shrunk / (far - near)
        axes = self.axes * scale[:, None]
        matrix = np.column_stack([axes, (self.point - near) * scale - 0.5 - axes.sum(axis=1) * (side - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(window, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def inside(self, side: int) -> np.ndarray:
        """Which pixels of a patch lie on the photo."""
        axis = np.arange(side) - (side - 1) / 2
        x, y = (at + row[0] * axis + row[1] * axis[:, None] for at, row in zip(self.point, self.axes, strict=True))
        return (x > 1) & (y > 1) & (x < self.photo.shape[1] - 1) & (y < self.photo.shape[0] - 1)

    def box(self, radius: float = RADIUS) -> np.ndarray:
        """The xyxy box, on the photo, of a circle on the patch."""
        reach = np.hypot(*self.axes.T) * radius
        return np.concatenate([self.point - reach, self.point + reach])

    def shows(self, radius: float) -> bool:
        box = self.box(radius)
        return bool(box[:2].min() >= 0 and (box[2:] <= self.photo.shape[::-1]).all())


def _rim(patch: np.ndarray) -> outlines.Rim:
    return outlines.find_rim(patch, 0.68 * RADIUS, 1.15 * RADIUS)


class _View(NamedTuple):
    spot: Spot
    patch: np.ndarray
    flats: outlines.Flats
    boxed: complex
    """The offset, on the patch, of the spot as it was given."""


class Sighting:
    """What is at a spot that is centred on a bolt, or on its place. Nothing is worked out before it is asked for."""

    def __init__(self, spot: Spot, apothem: float | None = None) -> None:
        self.given, self._apothem = spot, apothem

    @cached_property
    def _view(self) -> _View:
        first = self._moved(0j)
        if (is_hexagon := first.flats.clarity > HEXAGON) and abs(first.flats.offset) <= 6:
            return first
        # The box may be too far off for the flats to show.
        second = self._moved(first.flats.offset if is_hexagon else _rim(first.patch).offset)
        return second if second.flats.clarity > first.flats.clarity or not is_hexagon else first

    def _moved(self, offset: complex) -> _View:
        spot = self.given.moved(offset)
        return _View(spot, patch := spot.patch(), outlines.find_flats(patch, self._apothem), -offset)

    @property
    def spot(self) -> Spot:
        return self._view.spot

    @property
    def patch(self) -> np.ndarray:
        return self._view.patch

    @property
    def flats(self) -> outlines.Flats:
        return self._view.flats

    @property
    def boxed(self) -> complex:
        return self._view.boxed

    @property
    def middle(self) -> complex:
        """The bolt's offset on the patch."""
        return self.flats.offset if self.is_hexagon else 0j

    @property
    def is_hexagon(self) -> bool:
        return self.flats.clarity > HEXAGON

    @cached_property
    def angle(self) -> float:
        return outlines.exact_angle(self.patch, self.flats)

    @cached_property
    def is_blurred(self) -> bool:
        return outlines.softness(self.patch, self.middle) > BLURRED

    @cached_property
    def marks(self) -> np.ndarray:
        return surfaces.marks(self.patch)

    @cached_property
    def top(self) -> int:
        """The radius of the largest circle on the bolt's top."""
        if not self.is_hexagon:
            return round(_rim(self.patch).radius) + 1
        return round(self.socket_head or self.flats.apothem)

    @cached_property
    def socket_head(self) -> float:
        """The radius of the round head if the hexagon is a socket in one, and else 0. A washer lies closer."""
        if not self.is_hexagon or self.flats.apothem > 0.68 * RADIUS:
            return 0
        rim = outlines.find_rim(self.patch, round(1.65 * self.flats.apothem), 1.3 * RADIUS)
        return rim.radius if rim.strength > 0.55 else 0

    @property
    def is_socket(self) -> bool:
        return bool(self.socket_head)

    @cached_property
    def whole(self) -> Face:
        return self._face(self.middle, 0)

    @cached_property
    def band(self) -> Face:
        """The outer part of the top, which is all that turns of a nut on a stud."""
        return self._face(self.middle, BAND)

    @cached_property
    def band_about_bore(self) -> Face:
        """Seen aslant, a nut's outline is that of its top and foot together. Its bore lies nearer its top's middle."""
        bore = outlines.find_rim(self.spot.moved(self.middle, 0.5).patch(), self.top, 1.4 * self.top, 8)
        return self._face(self.middle + bore.offset / 2, BAND) if bore.strength > 0.4 else self.band

    @cached_property
    def band_in_box(self) -> Face:
        """For a bolt whose outline is too faint to tell its middle and size."""
        return Face(self.marks, self.boxed, RADIUS - 4, RADIUS // 2)

    def _face(self, middle: complex, inner: float) -> Face:
        # A socket's corners match at every sixth of a turn, and would drown the marks.
        hole = min(1.15 * self.flats.apothem + 2, self.top - 5) if self.is_socket else 0
        return Face(self.marks, middle, self.top, round(max(hole, inner * self.top)))
