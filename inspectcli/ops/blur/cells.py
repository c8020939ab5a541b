"""A picture as cells of 4 x 4 pixels: 16 brightnesses, then 4 pairs of colour differences, each in reading order.

Like JPEG and video, that keeps colour at half the resolution. A cell's row is four bytes, and is moved as one number.
"""

from collections.abc import Iterable

import cv2
import numpy as np

SIDE = 4
ZERO = 128
"""The byte that stands for no difference."""

type Planes = tuple[np.ndarray, np.ndarray]
"""(H, W) brightness and (H / 2, W / 2, 2) colour, both uint8."""


def split(pixels: np.ndarray) -> Planes:
    """The planes of an RGB picture, grown to whole cells."""
    below, right = (-length % SIDE for length in pixels.shape[:2])
    if below or right:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REPLICATE)
    light, *hues = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    return light, cv2.merge([cv2.resize(hue, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for hue in hues])


def packed(*planes: np.ndarray) -> np.ndarray:
    """(H / 4, W / 4, 24) cells from a picture's planes, or more values a cell from those of several."""
    rows, columns = (length // SIDE for length in planes[0].shape)
    strips = [strip for plane in planes for strip in plane.reshape(rows, -1, SIDE * columns).swapaxes(0, 1)]
    return cv2.merge([strip.view(np.int32) for strip in strips]).view(np.uint8)


def differences(planes: Iterable[np.ndarray], others: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Each plane less the other, as bytes about `ZERO`."""
    return [cv2.addWeighted(plane, 1, other, -1, ZERO) for plane, other in zip(planes, others, strict=True)]


def changed(planes: Planes, changes: np.ndarray) -> np.ndarray:
    """The RGB picture of these planes, once cells of differences are added to them."""
    strips = cv2.split(changes.view(np.int32))
    light, hues = (
        cv2.addWeighted(plane, 1, np.stack(own, 1).view(np.uint8).reshape(plane.shape), 1, -ZERO)
        for plane, own in zip(planes, (strips[:SIDE], strips[SIDE:]), strict=True)
    )
    whole = [cv2.resize(half, light.shape[::-1], interpolation=cv2.INTER_CUBIC) for half in cv2.split(hues)]
    return cv2.cvtColor(cv2.merge([light, *whole]), cv2.COLOR_YCrCb2RGB)
