"""At which scales a detector looks at a picture, in which tiles, and how what it finds there is put together.

Small objects need a close view, which for a large photo is cut into tiles. Objects too large for the network to take
in there are left to coarser views of the same picture.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec
import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings, Window
from inspectcli.ops.suppress import OVERLAP
from inspectcli.ops.tiling import spread

TILE = 1280
"""A tile has at most the area of a square this wide."""
LONGEST_TILE = 4096
WIDEST_STEP = 4.5
"""One view is at most this many times coarser than the last."""
UNUSUAL = 2
"""A picture this many times longer than any in training may be a sharper photo of the same, or show much more."""
SEAM_SLACK = 8
SLACK = 1.25
"""Objects within this factor of the border between two views are reported by both."""
PIECE_INSIDE = 0.8
PIECE_SCORES = 0.5, 1.5
"""A finding inside a larger one of its class is a piece of it, if that scores this many times as much: the first where
the finding is too long for its view, the second where it could well be an object of its own."""


class Tiling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A detector's `tiling`, as its manifest holds it."""

    scale: Annotated[float, msgspec.Meta(gt=0)]
    """The scale of the closest view for the largest training picture."""
    fixed: bool
    """Whether every picture is seen at that scale, rather than scaled to the input size."""
    views: tuple[float, ...]
    """The scales of the views as shares of the closest one's, from 1 down."""
    reach: int
    """The longest object that a view keeps for itself if there is a coarser one, in its pixels."""
    overlap: Annotated[int, msgspec.Meta(ge=0, le=TILE // 2)]

    def sides(self, width: int, height: int, size: int, *, exactly: bool = False) -> list[int]:
        """The longer side of each view of a picture, closest first. `exactly` makes the first of them `size`."""
        longest = max(width, height)
        own = longest * self.scale
        first = own if self.fixed and not exactly else size
        sides = [first * view for view in self.views]
        if own > UNUSUAL * first and not exactly:  # Look both ways, and at the scales between.
            steps = math.ceil(math.log(own / first, WIDEST_STEP))
            sides = [*np.geomspace(own, first, steps, endpoint=False), *sides]
        return [max(1, round(side)) for side in sides]

    def home(self, lengths: np.ndarray) -> np.ndarray:
        """The view of each object, from its longer side in the closest view's pixels."""
        return (np.multiply.outer(lengths, self.views[:-1]) > self.reach).sum(axis=-1)


def tiles(width: int, height: int, overlap: int) -> list[Window]:
    """The fewest equal tiles that cover a view."""

    def spans(length: int, most: int) -> list[tuple[int, int]]:
        side, starts = spread(length, most, overlap)
        return [(start, min(length, start + side)) for start in starts]

    def most(other: int) -> int:
        return min(LONGEST_TILE, TILE**2 // min(TILE, other))

    return [(x1, y1, x2, y2) for y1, y2 in spans(height, most(width)) for x1, x2 in spans(width, most(height))]


def owned(found: Findings, tile: Window, width: int, height: int, overlap: int) -> Findings:
    """A tile's findings, less those so near a seam that the neighbour sees them better."""
    inner = np.not_equal(tile, (0, 0, width, height)) * max(0, overlap / 2 - SEAM_SLACK)
    centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2 + tile[:2]
    return found[((centres >= inner[:2] + tile[:2]) & (centres <= tile[2:] - inner[2:])).all(axis=1)]


def combine(
    parts: Sequence[Findings], scales: Sequence[float], tiling: Tiling, thresholds: Mapping[str, float]
) -> Findings:
    """One finding per object from those of all views, closest first, whose boxes are in the photo's pixels."""
    found, reach = Findings.of(), tiling.reach
    for view in reversed(range(len(parts))):
        lengths = boxes.sizes(parts[view].boxes).max(axis=1)
        # A small object is left to the closer view, if the network learnt at that scale.
        large_enough = (view <= len(parts) - len(tiling.views)) | (lengths * scales[view - 1] >= reach / SLACK)
        # What is too long for its view still stands if no coarser view sees it, as happens with a thin crack.
        part, fits = parts[view][large_enough], lengths[large_enough] * scales[view] <= SLACK * reach
        kin = part.labels[:, None] == found.labels
        same = kin & (boxes.pairwise_iou(part.boxes, found.boxes) > OVERLAP)
        stands = found.scores >= np.array([thresholds.get(label, 0) for label in found.labels])
        beaten = same & ((found.scores >= part.scores[:, None]) | (stands & ~fits[:, None]))
        inside = (
            kin & ~same & (boxes.overlaps(part.boxes, found.boxes) > PIECE_INSIDE * boxes.areas(part.boxes)[:, None])
        )
        piece = inside & stands & (found.scores >= (np.take(PIECE_SCORES, fits) * part.scores)[:, None])
        kept = ~(beaten | piece).any(axis=1)
        found = Findings.join([found[~same[kept].any(axis=0)], part[kept]])
    return found
