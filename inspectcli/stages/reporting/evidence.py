"""The pictures of a report: close-ups, and a copy of each photo that has a defect."""

import hashlib
import math
from collections.abc import Sequence

import cv2
import numpy as np

from inspectcli.core import masks
from inspectcli.core.pixels import fitted_size, resize, to_rgb8
from inspectcli.core.records import Record, Rle
from inspectcli.io.files import read_bytes
from inspectcli.io.loading import load_scaled
from inspectcli.io.report.contents import View
from inspectcli.io.report.folder import PICTURES
from inspectcli.ops import tiling

CLOSE_UP, PHOTO = 640, 1600
"""Their longest sides."""
LEAST_WINDOW = 128
STAND_OFF = 0.015
QUALITY, FULL_QUALITY = 85, 95
PLAIN_JPEG_BYTES = 1 << 20


class Evidence:
    """Makes JPEG files in memory. Each is named by its content, so a page never shows another run's picture."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def _add(self, data: bytes) -> str:
        name = f"{PICTURES}/{hashlib.sha256(data).hexdigest()[:20]}.jpg"
        self.files[name] = data
        return name

    def _encoded(self, pixels: np.ndarray, longest: int, quality: int = QUALITY) -> str:
        if max(pixels.shape[:2]) > longest:
            pixels = resize(pixels, *fitted_size(pixels.shape[1], pixels.shape[0], longest))
        settings = [cv2.IMWRITE_JPEG_QUALITY, quality]
        return self._add(cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), settings)[1].tobytes())

    def close_ups(
        self, record: Record, boxes: Sequence[list[float]], spans: Sequence[float], *, whole: bool = False
    ) -> tuple[list[View], str | None]:
        """A 4:3 view of each box, `spans` pixels across, and with `whole` the name of the picture's own copy."""
        windows = [
            tiling.around(np.array(box), record.width, record.height, 0, (round(span), round(0.75 * span)))
            for box, span in zip(boxes, spans, strict=True)
        ]
        shrinks = [max(right - left, bottom - top) / CLOSE_UP for left, top, right, bottom in windows]
        pixels = to_rgb8(*load_scaled(record, min(*shrinks, max(record.width, record.height) / PHOTO)))
        scale = pixels.shape[1] / record.width
        views = []
        for box, window in zip(boxes, windows, strict=True):
            left, top, right, bottom = (round(edge * scale) for edge in window)
            part = pixels[min(top, len(pixels) - 1) : max(bottom, top + 1), left : max(right, left + 1)]
            views.append(View(self._encoded(part, CLOSE_UP), window, box))
        return views, self._whole(record, pixels) if whole else None

    def _whole(self, record: Record, pixels: np.ndarray) -> str:
        if is_kept_whole(record):
            return self._encoded(pixels, max(pixels.shape), FULL_QUALITY)
        is_file = record.path and record.pixels is None and record.frame is None and not record.window
        if record.path and is_file and max(record.width, record.height) <= PHOTO:
            data = read_bytes(record.path)
            # A JPEG with EXIF or XMP is encoded anew: its tags and its embedded preview are not for the client.
            if len(data) <= PLAIN_JPEG_BYTES and data.startswith(b"\xff\xd8") and b"\xff\xe1" not in data:
                return self._add(data)
        return self._encoded(pixels, PHOTO)


def is_kept_whole(record: Record) -> bool:
    """Whether the report's copy is the only file of this picture, which its review must then be trained on."""
    return (record.pixels is not None or bool(record.window)) and max(record.width, record.height) <= 65500


def span_of(box: list[float]) -> float:
    """How wide a close-up is that shows a box with some of its surroundings."""
    return max(LEAST_WINDOW, 1.5 * (box[2] - box[0]), 2 * (box[3] - box[1]))


def outline(rle: Rle, span: float) -> str | None:
    """A line round a mask, as an SVG path. It stands off a little, or it would hide a hairline crack."""
    if not masks.area(rle):
        return None
    inside, left, top = masks.patch(rle)
    gap = math.ceil(STAND_OFF * span)
    canvas = np.pad(inside, gap + 1).view(np.uint8)
    edges = cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(canvas, edges, -1, (1,), 2 * gap)
    corner = (left - gap - 1, top - gap - 1)
    edges = cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner)[0]
    lines = (cv2.approxPolyDP(edge, max(0.8, gap / 5), True).ravel().tolist() for edge in edges)
    return "".join(f"M{' '.join(map(str, line))}z" for line in lines)
