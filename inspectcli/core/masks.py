"""Masks as COCO run lengths: runs go down columns and start with background."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from hotcoco import mask as coco

from inspectcli.core import boxes
from inspectcli.core.records import Rle


def _text(rle: Any) -> Rle:
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


def encode(mask: np.ndarray) -> Rle:
    """Encode an (H, W) array in which non-zero is inside."""
    return _text(coco.encode(np.asfortranarray(mask != 0).view(np.uint8)))


def decode(rle: Rle) -> np.ndarray:
    """An (H, W) uint8 array of 0 and 1."""
    return coco.decode(dict(rle))


def from_runs(runs: Sequence[int], width: int, height: int) -> Rle:
    """Pack a plain list of runs."""
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError(f"the mask's runs do not cover {width} x {height} pixels")
    return _text(coco.frPyObjects({"size": [height, width], "counts": list(runs)}, height, width))


def from_polygons(polygons: Sequence[Sequence[float]], width: int, height: int) -> Rle | None:
    """The union of [x, y, x, y, ...] outlines, or None if none has three corners."""
    parts = [coco.fr_poly(polygon, height, width) for polygon in polygons if len(polygon) >= 6]
    return _text(coco.merge(parts)) if parts else None


def area(rle: Rle) -> int:
    """The number of pixels inside."""
    return coco.area(dict(rle))


def box(rle: Rle) -> np.ndarray:
    """The xyxy box around the mask."""
    return boxes.from_xywh(coco.to_bbox([dict(rle)])).ravel()
