"""The shapes that labelling programs draw, as boxes and masks. Points are (N, 2) pixel edges; sizes are (w, h)."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from inspectcli.core import masks
from inspectcli.core.records import Findings, Rle

type Size = tuple[int, int]

STROKE = 10
"""The width in pixels that lines and points get, as in labelme's own export."""


@dataclass(frozen=True, slots=True)
class Shape:
    box: Sequence[float]
    mask: Rle | None = None
    label: str = ""
    score: float | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    group: Hashable = None
    """Shapes with one label and one group are parts of one object."""
    crowd: bool = False


def _points(points: Any) -> np.ndarray:
    array = np.asarray(points, np.float64).reshape(-1, 2)
    if not len(array) or not np.isfinite(array).all():
        raise ValueError("a shape has no points, or one that is not a number")
    return array


def rectangle(corners: Any) -> Shape:
    """The box around any corners, in any order."""
    points = _points(corners)
    return Shape([*points.min(axis=0), *points.max(axis=0)])


def whole(size: Size) -> Shape:
    """A class for the whole picture."""
    return Shape([0, 0, *size])


def turned(points: Any, degrees: float, about: Any) -> np.ndarray:
    """Points turned clockwise, as seen on the picture."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return (_points(points) - about) @ [[cos, sin], [-sin, cos]] + about


def turned_rectangle(
    left: float, top: float, right: float, bottom: float, degrees: float, about: Any, size: Size
) -> Shape:
    """A turned box keeps its outline as a mask."""
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return polygon(turned(corners, degrees, about), size) if degrees % 360 else rectangle(corners)


def polygon(points: Any, size: Size) -> Shape:
    outline = _points(points)
    return replace(rectangle(outline), mask=masks.from_polygons([outline.ravel().tolist()], *size))


def ellipse(centre: Sequence[float], radii: Sequence[float], degrees: float, size: Size) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    return polygon(turned(np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre, degrees, centre), size)


def patch(pixels: np.ndarray, left: int, top: int, size: Size) -> Shape:
    """A mask given as a piece of the picture."""
    mask = masks.paste(pixels, left, top, *size)
    return Shape(masks.box(mask).tolist(), mask)


def stroke(points: Any, size: Size, *, joined: bool) -> Shape:
    """A line through the points, or a dot on each."""
    spots = _points(points).clip(-STROKE, np.add(size, STROKE)).astype(np.int32)
    corner = spots.min(axis=0) - STROKE
    canvas = np.zeros((spots.max(axis=0) + STROKE - corner)[::-1], np.uint8)
    lines = [spots - corner] if joined and len(spots) > 1 else [np.array([spot, spot]) for spot in spots - corner]
    cv2.polylines(canvas, lines, False, (1,), STROKE - 1)
    return patch(canvas, int(corner[0]), int(corner[1]), size)


def findings_of(shapes: Sequence[Shape], size: Size) -> Findings:
    groups: dict[Hashable, list[Shape]] = {}
    for number, shape in enumerate(shapes):
        if not shape.label:
            raise ValueError(f"object {number + 1} has no class")
        groups.setdefault(number if shape.group is None else (shape.label, shape.group), []).append(shape)
    objects = [parts[0] if len(parts) == 1 else _joined(parts, size) for parts in groups.values()]
    return Findings.of(
        [shape.box for shape in objects],
        [shape.label for shape in objects],
        [shape.score for shape in objects],
        crowd=[shape.crowd for shape in objects],
        masks=[shape.mask for shape in objects],
        attributes=[shape.attributes or None for shape in objects],
    )


def _joined(parts: list[Shape], size: Size) -> Shape:
    mask = masks.union([part.mask or masks.from_box(part.box, *size) for part in parts])
    return replace(parts[0], box=rectangle([part.box for part in parts]).box, mask=mask)
