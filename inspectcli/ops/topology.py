"""How one region lies against another, after the missing-pin paper of Yu, Han and Jia.

An outline is the pixel edges between a region and the rest, holes included. All is worked out on run lengths, so the
cost follows the outlines and not the picture.
"""

from functools import cached_property

import numpy as np

from inspectcli.core import masks
from inspectcli.core.records import Rle

RELATIONS = ("disjoint", "bordering", "invaded", "surrounded")
COLUMN = 1 << 32
"""A pixel's place is its column times this, plus its row: no step up or down reaches another column."""


def memberships(shared: float) -> dict[str, float]:
    """How far a share of the outline fits each relation. The paper's formulas are lost; these trapezoids are ours."""

    def ramp(zero: float, one: float) -> float:
        return min(1, max(0, (shared - zero) / (one - zero)))

    return {
        "disjoint": float(shared == 0),
        "bordering": ramp(0.55, 0.40) if shared else 0,
        "invaded": min(ramp(0.40, 0.50), ramp(0.95, 0.80)),
        "surrounded": ramp(0.80, 0.95),
    }


def relation(shared: float) -> str:
    """The relation with the largest membership."""
    fits = memberships(shared)
    return max(fits, key=fits.__getitem__)


class Shape:
    """A finding's mask, or its box if it has none. It is unpacked when it is first needed."""

    def __init__(self, mask: Rle | None, box: np.ndarray) -> None:
        self.mask = mask if mask and masks.area(mask) else None
        if self.mask:  # The box that a file states may be stale.
            self.box: list[int] = masks.box(self.mask).astype(int).tolist()
        else:
            left, top, right, bottom = (round(edge) for edge in box.clip(-(1 << 17), 1 << 17).tolist())
            self.box = [left, top, max(right, left + 1), max(bottom, top + 1)]

    @cached_property
    def edges(self) -> np.ndarray:
        """The places at which it starts and stops, in order."""
        left, top, right, bottom = self.box
        columns, rows = masks.spans(self.mask) if self.mask else (np.arange(left, right), np.array([top, bottom]))
        return (columns[:, None] * COLUMN + rows).ravel()

    def holds(self, places: np.ndarray) -> np.ndarray:
        return self.edges.searchsorted(places, "right") & 1

    @cached_property
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """For each edge of the outline, the pixel just inside it and the step that leads out."""
        tops, bottoms = self.edges[::2], self.edges[1::2]
        # The upright edges are where a column differs from the one before it.
        changes = np.sort(np.concatenate([self.edges, self.edges + COLUMN]))
        owners, steps = masks.expand(changes[1::2] - changes[::2])
        leaving = 1 - self.holds(changes[::2])[owners]
        inside = np.concatenate([tops, bottoms - 1, changes[::2][owners] + steps - leaving * COLUMN])
        return inside, np.concatenate([np.array([-1, 1]).repeat(len(tops)), (2 * leaving - 1) * COLUMN])


def shared(target: Shape, context: Shape, gap: int) -> float:
    """The share of the target's outline that lies inside the context, or faces it across at most `gap` pixels.

    Regions that come that near in another way, corner to corner or with the context inside the target, share one edge.
    """
    (left, top, right, bottom), other = target.box, context.box
    if max(left - other[2], other[0] - right, top - other[3], other[1] - bottom) > gap:
        return 0.0
    inside, outward = target.outline
    count = np.count_nonzero(context.holds(inside + np.arange(gap + 2)[:, None] * outward).any(axis=0))
    if not count:
        columns = np.arange(-gap - 1, gap + 2)[:, None] * COLUMN
        before = context.edges[1::2].searchsorted(target.edges[::2] - gap + columns)
        count = (context.edges[::2].searchsorted(target.edges[1::2] + gap + columns, "right") > before).any()
    return int(count) / len(inside)
