"""Painting findings on a picture."""

import io
import lzma
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from threading import Lock

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from inspectcli.core import masks
from inspectcli.core.palette import Colour
from inspectcli.core.records import Findings

MASK_OPACITY = 0.4

_font_lock = Lock()


def overlay(pixels: np.ndarray, findings: Findings, colours: Sequence[Colour], captions: Sequence[str]) -> np.ndarray:
    """A copy of an RGB picture with masks, boxes and captions on it. The first findings lie on top."""
    canvas = pixels.copy()
    height, width = canvas.shape[:2]
    line = max(1, round((width * height) ** 0.5 / 450))
    for mask, colour in zip(findings.masks, colours, strict=True):
        if mask and tuple(mask["size"]) == (height, width):
            inside, left, top = masks.patch(mask)
            view = canvas[top : top + inside.shape[0], left : left + inside.shape[1]]
            view[inside] = view[inside] * (1 - MASK_OPACITY) + np.multiply(colour, MASK_OPACITY)
    corners = findings.boxes.clip(-(10**6), 10**6).round().astype(int).tolist()
    drawn = list(zip(corners, colours, captions, strict=True))[::-1]
    for (left, top, right, bottom), colour, _ in drawn:
        cv2.rectangle(canvas, (left, top), (right - 1, bottom - 1), colour, line)
    for (left, top, _, _), colour, caption in drawn:
        with _font_lock:
            label = _label(caption, colour, 6 + 6 * line)[:height, :width]
        # Above the corner of the box, or as near to it as the picture allows.
        left, top = max(0, min(left, width - label.shape[1])), max(0, min(top, height) - len(label))
        canvas[top : top + len(label), left : left + label.shape[1]] = label
    return canvas


def captioned(pixels: np.ndarray, caption: str, colour: Colour, size: int = 14) -> np.ndarray:
    """An RGB picture under a bar with a caption."""
    with _font_lock:
        label = _label(caption, colour, size)[: round(1.5 * size), : pixels.shape[1]]
    bar = np.full((round(1.5 * size), pixels.shape[1], 3), colour, np.uint8)
    bar[: len(label), : label.shape[1]] = label
    return np.vstack([bar, pixels])


def with_strip(pixels: np.ndarray, tiles: Sequence[np.ndarray], gap: int = 6) -> np.ndarray:
    """An RGB picture with rows of equal tiles below it. It keeps its top left corner, so boxes stay true."""
    down, across = np.add(tiles[0].shape[:2], gap)
    width = max(pixels.shape[1], across - gap)
    columns = (width + gap) // across
    canvas = np.full((len(pixels) + down * -(-len(tiles) // columns), width, 3), 24, np.uint8)
    canvas[: len(pixels), : pixels.shape[1]] = pixels
    for number, tile in enumerate(tiles):
        top, left = len(pixels) + gap + down * (number // columns), across * (number % columns)
        canvas[top : top + len(tile), left : left + tile.shape[1]] = tile
    return canvas


@lru_cache(256)
def _label(text: str, colour: Colour, size: int) -> np.ndarray:
    text = " ".join(text.split())[:100]
    if not text.isascii():
        size = 16 * max(1, round(size / 16))  # Unifont is drawn on a grid of 16.
    font = _font(size, text.isascii())
    image = Image.new("RGB", (round(font.getlength(text)) + 4, round(size * 1.25)), colour)
    ImageDraw.Draw(image).text((2, size), text, "black", font, anchor="ls")
    return np.asarray(image)


@cache
def _font(size: int, plain: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font for ASCII, and GNU Unifont, which has every script, for the rest."""
    if plain:
        return ImageFont.load_default(size)
    return ImageFont.truetype(
        io.BytesIO(lzma.decompress((files(__package__) / "fonts/unifont.otf.xz").read_bytes())), size
    )
