"""The settings of a detector's training, worked out from the data and the budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings, Record
from inspectcli.io.model_file import Manifest
from inspectcli.ops.tiling import STRIDE
from inspectcli.ops.views import TILE, WIDEST_STEP, Tiling
from inspectcli.training.settings import Plan, Settings

SMALL_OBJECT = 20
"""The side in pixels that the closest view gives to the small objects of the smallest class."""
CHEAP_OBJECT, CHEAP_SIZE = 28, 640
"""Fine detail, such as a broken wire in its box, gains from more pixels, so they are given where they cost little."""
SHARED_WINDOW = 192
"""The window where there are several views."""
FILL = 0.8
"""The share of that window which an object may take before it goes to a coarser view."""
WHOLE_SIZE = 1024
"""Above this input size, a picture is more a surface to be searched than a scene."""
TURNING_FROM = 30
"""Turning blurs the boxes a little, which pays only once each object comes up this many times."""
PIXELS_PER_MINUTE = 8e8
"""About what two cores train on. A fixed figure, so that a plan does not depend on the machine's mood."""


class DetectPlan(Plan):
    tiling: Tiling
    shape: tuple[int, int]
    """The window's width and height: less than its side where the pictures are strips."""
    turning: bool
    sideways: bool


@dataclass(frozen=True, slots=True)
class Objects:
    """The objects of a set, one row each."""

    sizes: np.ndarray
    labels: np.ndarray
    longest: np.ndarray
    """The longer side of each one's picture."""

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        found = Findings.join([record.findings for record in records])
        longest = np.repeat(
            [max(each.width, each.height) for each in records], [len(each.findings) for each in records]
        )
        return cls(boxes.sizes(found.boxes)[~found.crowd], found.labels[~found.crowd], longest[~found.crowd])

    def by_class(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[self.labels == label] for label in dict.fromkeys(self.labels)]

    def seen(self, size: int, tiling: Tiling) -> np.ndarray:
        """Each one's width and height in its own view."""
        closest = self.sizes * (tiling.scale if tiling.fixed else size / self.longest[:, None])
        return closest * np.take(tiling.views, tiling.home(closest.max(axis=1)))[:, None]


def plan_for(records: Sequence[Record], settings: Settings, earlier: Manifest | None = None) -> DetectPlan:
    """Look at the pictures as closely as the small objects need, and from as far as the large ones do.

    The plan's architecture is left empty. A paper's preset has one view, and learns from whole pictures.
    """
    objects, minutes = Objects.of(records), settings.minutes
    sides = np.array([(record.width, record.height) for record in records])
    native, largest = np.median(sides.max(axis=1)), sides.max()
    size = settings.size or _size(objects, native)
    fixed = not settings.size and size > WHOLE_SIZE and not _framed_alike(objects)
    if earlier:  # A network that is fine-tuned keeps the scale that it knows, unless new objects are far smaller.
        kept = earlier.tiling if earlier.tiling and earlier.tiling.get("fixed") else None
        known = round(native * kept["scale"]) if kept else earlier.input_size
        size, fixed = (known, bool(kept)) if size < 2 * known else (size, fixed)
    scale = size / native if fixed else size / largest
    lengths = objects.sizes.max(axis=1) * (scale if fixed else size / objects.longest)
    large, huge = np.quantile(lengths, 0.9), np.quantile(lengths, 0.99, method="higher")

    widest = 320 if not minutes else 256 if minutes < 5 else 320 if minutes < 30 else 448
    views: tuple[float, ...] = (1.0,)
    if settings.preset:
        window = _in_strides(size + STRIDE / 2 - 1, STRIDE, TILE)
    elif huge <= 1.25 * widest:
        # A window that cuts most of the large objects teaches their extent badly, whatever it saves.
        window = _in_strides(1.5 * large + STRIDE / 2, 160, max(widest, _in_strides(large, 0, TILE)))
    else:
        window = SHARED_WINDOW
        shrink = max(2, np.quantile(lengths[lengths > FILL * window], 0.9) / (FILL * window), huge / (1.5 * window))
        views = tuple(np.geomspace(1, 1 / shrink, 1 + math.ceil(math.log(shrink, WIDEST_STEP))).round(4).tolist())
    reach = round(FILL * window) if len(views) > 1 else max(window, round(huge))
    overlap = _in_strides(min(huge, reach) + 1.5 * STRIDE, 2 * STRIDE, TILE // 2)
    seen = (sides * (scale if fixed else size / sides.max(axis=1, keepdims=True))).max(axis=0)
    width, height = (min(window, _in_strides(side + STRIDE / 2 - 1, 2 * STRIDE, TILE)) for side in seen.tolist())
    samples = min(
        minutes * PIXELS_PER_MINUTE / (width * height) if minutes else math.inf,
        settings.epochs * len(records) if settings.epochs else math.inf,
    )
    return DetectPlan(
        architecture={},
        size=size,
        window=max(width, height),
        # Larger batches run faster, but a short training needs its steps more.
        batch=32 if samples > 24_000 else 16 if samples > 6_000 else 8,
        tiling=Tiling(round(float(scale), 6), fixed, views, reach, overlap),
        shape=(width, height),
        turning=samples > TURNING_FROM * len(lengths),
        sideways=width == height and not _told_by_direction(objects),
    )


def _size(objects: Objects, native: float) -> int:
    shares = np.sqrt(objects.sizes.prod(axis=1)) / objects.longest
    # A class with a handful of labels counts too, but one slip of the mouse does not.
    small = min(np.quantile(own, 0.15, method="higher") for own in objects.by_class(shares))
    small = max(small, np.partition(shares, min(2, len(shares) - 1))[min(2, len(shares) - 1)])
    # Textures need their own pixels however large their boxes are, and enlarging helps only tiny objects.
    wanted = max(SMALL_OBJECT / small, min(CHEAP_OBJECT / small, CHEAP_SIZE))
    size = np.clip(wanted, min(native, 256), np.clip(SMALL_OBJECT / 2 / small, native, 2 * native))
    # Within a third of the photo's own size, resizing would cost about what it saves.
    return round(native) if WHOLE_SIZE < size <= native < size * 4 / 3 else _in_strides(size, 96, 1 << 20)


def _framed_alike(objects: Objects) -> bool:
    """Whether objects grow with their pictures, as they do when the same scenes are taken with different cameras."""
    sides = np.log(objects.sizes.prod(axis=1)) / 2
    in_pixels, in_shares = (
        sum(own.var() * len(own) for own in objects.by_class(values))
        for values in (sides, sides - np.log(objects.longest))
    )
    return bool(in_shares < 0.9 * in_pixels)


def _told_by_direction(objects: Objects) -> bool:
    """Whether one class lies and another stands, as cracks along and across a road do."""
    leanings = [np.median(own) for own in objects.by_class(np.log(objects.sizes[:, 0] / objects.sizes[:, 1]))]
    return bool(min(leanings) < -0.3 and max(leanings) > 0.3)


def _in_strides(side: float, least: int, most: int) -> int:
    return min(max(round(side / STRIDE) * STRIDE, least), most)
