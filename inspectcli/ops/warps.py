"""Random changes to a picture. Maps are 3 x 3 matrices on pixel edges, so any number of them cost one resampling."""

import math

import cv2
import numpy as np

from inspectcli.core import boxes as geometry
from inspectcli.core.pixels import PADDING

MIN_VISIBLE = 0.25
"""An object that is cut keeps its label while this share of its box is in view."""


def scaling(x: float, y: float) -> np.ndarray:
    """Scale about the origin. A negative factor mirrors."""
    return np.array([[x, 0, 0], [0, y, 0], [0, 0, 1.0]])


def shifting(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def mirroring(rng: np.random.Generator) -> np.ndarray:
    """Mirror left to right and top to bottom, each half of the time."""
    return scaling(*(1 if draw < 0.5 else -1 for draw in rng.random(2).tolist()))


def zooming(rng: np.random.Generator, zoom: float, stretch: float) -> np.ndarray:
    """Zoom by up to exp(`zoom`) either way, and widen or narrow by up to exp(`stretch`)."""
    both, wider = rng.uniform(-zoom, zoom), rng.uniform(-stretch, stretch)
    return scaling(math.exp(both + wider), math.exp(both - wider))


def place_window(
    rng: np.random.Generator, picture: list[float], width: int, height: int, holding: list[float] | None = None
) -> tuple[float, float]:
    """The corner of a random window on the xyxy box `picture`, or round it if the window is the larger.

    With `holding`, the window contains that box whole, as far as its size allows.
    """
    corner = []
    for axis, side in enumerate((width, height)):
        low, high = sorted((picture[axis], picture[axis + 2] - side))
        first, last = (holding[axis + 2] - side, holding[axis]) if holding else (low, high)
        first, last = min(max(first, low), high), min(max(last, low), high)
        corner.append(first + rng.random() * (last - first))
    return corner[0], corner[1]


def warp(pixels: np.ndarray, matrix: np.ndarray, width: int, height: int, fill: float = PADDING) -> np.ndarray:
    """Resample a picture through a map."""
    centres = shifting(-0.5, -0.5) @ matrix @ shifting(0.5, 0.5)  # OpenCV counts from pixel centres.
    if matrix[2, 0] or matrix[2, 1]:
        return cv2.warpPerspective(pixels, centres, (width, height), borderValue=(fill,) * 4)
    return cv2.warpAffine(pixels, centres[:2], (width, height), borderValue=(fill,) * 4)


def in_view(boxes: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Boxes cut to a window, and which of them still show enough of their object, or fill much of the window."""
    cut = geometry.clip(boxes, width, height)
    shown = geometry.areas(cut)
    return cut, (shown > 0) & (shown >= np.minimum(MIN_VISIBLE * geometry.areas(boxes), 0.4 * width * height))


def relight(pixels: np.ndarray, rng: np.random.Generator, strength: float, tint: float = 0) -> np.ndarray:
    """Change an 8-bit picture's contrast and brightness by up to `strength`, and each channel's gain by `tint`."""
    contrast, brightness = math.exp(rng.uniform(-strength, strength)), rng.uniform(-strength, strength)
    offset = PADDING * (1 - contrast + brightness)
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    matrix = np.full((channels, channels + 1), offset)
    matrix[:, :-1] = np.diag(contrast * (1 + rng.uniform(-tint, tint, channels)))
    return cv2.transform(pixels, matrix)
