"""What `draw` shows of the bolts that `pair` has judged."""

import logging
from typing import Any

import cv2
import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.palette import Colour
from inspectcli.core.pixels import PADDING
from inspectcli.core.records import Findings, Record
from inspectcli.io.loading import load_rgb
from inspectcli.ops.overlay import captioned
from inspectcli.stages.visits import referred

log = logging.getLogger(__name__)

type Attributes = dict[str, Any] | None

COLOURS = {"missing": (255, 90, 255), "loose": (255, 70, 70), "unsure": (255, 190, 40), "tight": (60, 220, 90)}
"""Gravest first."""
FEWEST_TILES = 8
"""Tight bolts are shown too, up to this many bolts in all."""


def _judged(own: Attributes) -> dict[str, Any]:
    return own if own and "turns_deg" in own and own.get("status") in COLOURS else {}


def colour(own: Attributes, otherwise: Colour) -> Colour:
    return COLOURS[facts["status"]] if (facts := _judged(own)) else otherwise


def caption(own: Attributes) -> str | None:
    if not (facts := _judged(own)):
        return None
    turn = facts.get("rotation_deg")
    return facts["status"] + ("" if turn is None else f" {turn:+.1f}")


def before_and_after(record: Record, picture: np.ndarray, findings: Findings) -> list[np.ndarray]:
    """A tile for each bolt with a past: then on the left, with the camera's roll undone, and now on the right."""
    rows = [
        (box, own) for box, own in zip(findings.boxes, findings.attributes, strict=True) if "before" in _judged(own)
    ]
    rows.sort(key=lambda row: list(COLOURS).index(row[1]["status"]))
    side, tiles = min(max(record.width // 8 - 3, 128), 320), []
    photos: dict[object, np.ndarray | None] = {}
    for box, own in rows[: max(FEWEST_TILES, sum(own["status"] != "tight" for _, own in rows))]:
        earlier = referred(record, own["before"])
        if (key := (earlier.path, earlier.window, earlier.seconds)) not in photos:
            try:
                photos[key] = load_rgb(earlier)
            except PictureError as error:
                log.warning("%s; %s is drawn without it", error, record.id)
                photos[key] = None
        then = _close_up(photos[key], np.array(own["before"]["box"]), side, own["before"].get("roll_deg", 0))
        # A place that is out of view has only a sliver of a box.
        now = _close_up(None if own.get("reason") == "out of view" else picture, box, side)
        number, shade, size = str(own.get("id", "")).rpartition(":")[2], COLOURS[own["status"]], max(14, side // 12)
        halves = captioned(then, f"{number}: before", shade, size), captioned(now, caption(own) or "", shade, size)
        tiles.append(np.hstack(halves))
    return tiles


def _close_up(picture: np.ndarray | None, box: np.ndarray, side: int, roll: float = 0) -> np.ndarray:
    if picture is None:
        return np.full((side, side, 3), PADDING, np.uint8)
    middle, width = (box[:2] + box[2:]) / 2 - 0.5, max(1.0, (box[2:] - box[:2]).max())
    scale = side / min(1.6 * width, max(picture.shape))
    matrix = cv2.getRotationMatrix2D(middle.tolist(), roll, scale)
    matrix[:, 2] += (side - 1) / 2 - middle
    return cv2.warpAffine(picture, matrix, (side, side), borderValue=(PADDING,) * 3)
