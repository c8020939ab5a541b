"""Random changes to a picture. Maps are 3 x 3 matrices on pixel edges, so any number of them cost one resampling."""

import math
from functools import cache

import cv2
import numpy as np

from inspectcli.core import boxes as geometry
from inspectcli.core import masks
from inspectcli.core.pixels import PADDING
from inspectcli.core.records import Rle

NOISE_BLOCK = 65521
MIN_VISIBLE = 0.25
"""An object that is cut keeps its label while this share of its box is in view."""


def scaling(x: float, y: float) -> np.ndarray:
    """Scale about the origin. A negative factor mirrors."""
    return np.array([[x, 0, 0], [0, y, 0], [0, 0, 1.0]])


def shifting(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def turning(degrees: float) -> np.ndarray:
    """Turn anticlockwise about the origin."""
    return np.vstack([cv2.getRotationMatrix2D((0, 0), degrees, 1), (0, 0, 1)])


def tilting(rng: np.random.Generator, width: int, height: int, amount: float) -> np.ndarray:
    """The perspective map, solved from four corner pairs, that moves each corner by up to `amount` of the sides."""
    if not amount:
        return np.eye(3)
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    moved = corners + rng.uniform(-amount, amount, (4, 2)) * (width, height)
    return cv2.getPerspectiveTransform(corners, moved.astype(np.float32))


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


def warp_mask(mask: Rle, matrix: np.ndarray, width: int, height: int) -> Rle:
    """A mask on the warped picture. Only its own patch is resampled, and a hairline survives shrinking."""
    inside, x, y = masks.patch(mask)
    target = geometry.clip(geometry.transform(masks.box(mask)[None], matrix) + (-1, -1, 2, 2), width, height)
    left, top, right, bottom = target[0].astype(int).tolist()
    if not inside.size or right <= left or bottom <= top:
        return masks.paste(inside[:0, :0], 0, 0, width, height)
    cover = warp(inside * np.uint8(255), shifting(-left, -top) @ matrix @ shifting(x, y), right - left, bottom - top, 0)
    return masks.paste(cover > cover.max() // 2, left, top, width, height)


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


def smear(pixels: np.ndarray, length: float, degrees: float) -> np.ndarray:
    """Motion blur along a straight line, centred so that labels still fit."""
    side = 2 * math.ceil(length / 2) + 1
    y, x = np.mgrid[:side, :side] - side // 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    kernel = (length / 2 + 0.5 - abs(x * cos + y * sin)).clip(0, 1) * (abs(y * cos - x * sin) <= 0.5)
    return cv2.filter2D(pixels, -1, (kernel / kernel.sum()).astype(np.float32))


@cache
def _noise(sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """A stock of noise as its parts above and below 0, which add to 8-bit pixels without conversion."""
    draws = np.rint(np.random.default_rng(0).standard_normal((1, 2 * NOISE_BLOCK), np.float32) * sigma)
    return draws.clip(0, 255).astype(np.uint8), (-draws).clip(0, 255).astype(np.uint8)


def add_noise(pixels: np.ndarray, rng: np.random.Generator, sigma: float) -> np.ndarray:
    """Gaussian noise on an 8-bit picture. Drawing it afresh would cost more than all the rest of an augmentation,
    so each block of the picture takes its own random stretch of one stock."""
    flat = pixels.reshape(1, -1)
    result = np.empty_like(flat)
    up, down = _noise(round(sigma * 4) / 4)
    for at in range(0, flat.size, NOISE_BLOCK):
        block, start = flat[:, at : at + NOISE_BLOCK], rng.integers(NOISE_BLOCK)
        stretch = np.s_[:, start : start + block.size]
        cv2.subtract(cv2.add(block, up[stretch]), down[stretch], result[:, at : at + NOISE_BLOCK])
    return result.reshape(pixels.shape)
