"""The pictures of a report: close-ups, and a copy of each photo that has a defect."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from inspectcli.core import masks
from inspectcli.core.pixels import fitted_size, resize, to_rgb8
from inspectcli.core.records import Record, Rle
from inspectcli.io import pictures
from inspectcli.io.loading import load_scaled
from inspectcli.io.report.contents import View
from inspectcli.io.report.folder import PictureStore
from inspectcli.ops import tiling

CLOSE_UP, PHOTO = 640, 1600
"""Their longest sides."""
LEAST_WINDOW = 128
STAND_OFF = 0.018
QUALITY, FULL_QUALITY = 85, 95
COPIED_BYTES = 1 << 20
START_OF_SCAN, JFIF, ADOBE = b"\xff\xda", b"\xff\xe0", b"\xff\xee"


class Evidence:
    """Makes the JPEG files. It may be used from several threads."""

    def __init__(self, store: PictureStore) -> None:
        self._add = store.add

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
        copy = _bare_jpeg(record) if whole else None
        if whole and not copy:
            shrinks.append(max(record.width, record.height) / PHOTO)
        pixels = to_rgb8(*load_scaled(record, min(shrinks)))
        scale = pixels.shape[1] / record.width
        views = []
        for box, window in zip(boxes, windows, strict=True):
            left, top, right, bottom = (round(edge * scale) for edge in window)
            part = pixels[min(top, len(pixels) - 1) : max(bottom, top + 1), left : max(right, left + 1)]
            views.append(View(self._encoded(part, CLOSE_UP), window, box))
        if not whole:
            return views, None
        if is_kept_whole(record):
            return views, self._encoded(pixels, max(pixels.shape), FULL_QUALITY)
        return views, self._add(copy) if copy else self._encoded(pixels, PHOTO)


def _bare_jpeg(record: Record) -> bytes | None:
    """A small upright JPEG needs no encoding, but its tags and embedded previews are not for the client."""
    if not record.path or record.pixels is not None or record.window or record.frame is not None:
        return None
    try:
        data = record.path.read_bytes() if record.path.stat().st_size <= COPIED_BYTES else b""
    except OSError as error:
        raise pictures.unreadable(record.path, error) from error
    if not data.startswith(b"\xff\xd8") or (b"Exif\0" in data and pictures.probe(record.path)[0].orientation != 1):
        return None
    kept, at = [data[:2]], 2
    while (marker := data[at : at + 2]) != START_OF_SCAN:
        if not b"\xff\xc0" <= marker <= b"\xff\xfe":
            return None
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if marker <= JFIF or marker == ADOBE:
            kept.append(data[at:end])
        at = end
    return b"".join([*kept, data[at : data.find(pictures.JPEG_END, at) + 2]])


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
