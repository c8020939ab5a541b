"""Painting findings on a picture."""

import colorsys
import zlib
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from inspectcli.core import masks
from inspectcli.core.records import Findings

type Colour = tuple[int, int, int]

MASK_OPACITY = 0.4


def class_colour(name: str, classes: Sequence[str]) -> Colour:
    """A bright colour. Steps of the golden ratio round the hue circle keep neighbouring classes apart."""
    number = classes.index(name) if name in classes else zlib.crc32(name.encode())
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.12 + number * 0.618034) % 1, 0.75, 1))
    return red, green, blue


@lru_cache(1)
def _font() -> cv2.FontFace:
    return cv2.FontFace("sans")


def overlay(pixels: np.ndarray, findings: Findings, colours: Sequence[Colour], captions: Sequence[str]) -> np.ndarray:
    """A copy of an RGB picture with masks, boxes and captions on it. The first findings lie on top."""
    canvas = pixels.copy()
    height, width = canvas.shape[:2]
    line = max(1, round((width * height) ** 0.5 / 450))
    for mask, colour in zip(findings.masks, colours, strict=True):
        if mask and tuple(mask["size"]) == (height, width):
            inside = masks.decode(mask).view(bool)
            canvas[inside] = canvas[inside] * (1 - MASK_OPACITY) + np.multiply(colour, MASK_OPACITY)
    corners = findings.boxes.clip(-(10**6), 10**6).round().astype(int).tolist()
    drawn = list(zip(corners, colours, captions, strict=True))[::-1]
    for (left, top, right, bottom), colour, _ in drawn:
        cv2.rectangle(canvas, (left, top), (right - 1, bottom - 1), colour, line)
    for (left, top, _, _), colour, caption in drawn:
        _caption(canvas, caption, left, top, colour, size=6 + 6 * line)
    return canvas


def _caption(canvas: np.ndarray, text: str, left: int, top: int, colour: Colour, size: int) -> None:
    """Write above the corner of a box, or as near to it as the picture allows."""
    width, height = cv2.getTextSize((0, 0), text, (0, size), _font(), size)[2] + 4, round(size * 1.3)
    left, top = max(0, min(left, canvas.shape[1] - width)), max(0, top - height)
    cv2.rectangle(canvas, (left, top), (left + width - 1, top + height - 1), colour, cv2.FILLED)
    cv2.putText(canvas, text, (left + 2, top + size), (0, 0, 0), _font(), size)
