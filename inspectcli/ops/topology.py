"""How one region lies against another, after the missing-pin paper of Yu, Han and Jia.

An outline is the pixel edges between a region and the rest, holes included. All is worked out on run lengths, so the
cost follows the outlines and not the picture.
"""

from functools import lru_cache

import numpy as np

from inspectcli.core import masks

RELATIONS = ("disjoint", "bordering", "invaded", "surrounded")
COLUMN, SHAPE = 1 << 21, 1 << 42
ORIGIN = (SHAPE + COLUMN) // 2
"""A pixel's place is this, plus its row, its column times `COLUMN` and its shape's index times `SHAPE`. So no step from
a pixel reaches another column or shape by mistake, and all of a picture's shapes are searched in one go."""
FARTHEST = 1 << 17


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


@lru_cache(4096)
def relation(shared: float) -> str:
    """The relation with the largest membership."""
    fits = memberships(shared)
    return max(fits, key=fits.__getitem__)


class Shapes:
    """Findings' masks, or the boxes of those that have none, laid end to end along one line of places."""

    def __init__(self, outlines: np.ndarray, boxes: np.ndarray) -> None:
        self.outlines, self.boxes = outlines, boxes.clip(-FARTHEST, FARTHEST).round().astype(int)
        self.boxes[:, 2:] = np.maximum(self.boxes[:, 2:], self.boxes[:, :2] + 1)
        self.outlined = outlines.astype(bool)
        own = masks.boxes_of(outlines[self.outlined].tolist())  # The box that a file states may be stale.
        self.outlined[self.outlined] = filled = own[:, 2] > own[:, 0]
        self.boxes[self.outlined] = own[filled]

    def edges(self, which: np.ndarray) -> np.ndarray:
        """The places at which the shapes of some sorted indices start and stop, in order."""
        outlined, bare = which[self.outlined[which]], which[~self.outlined[which]]
        owners, columns, rows = masks.spans(self.outlines[outlined].tolist())
        edges = ((outlined[owners] * SHAPE + columns * COLUMN + ORIGIN)[:, None] + rows).ravel()
        if not len(bare):
            return edges
        owners, steps = masks.expand(self.boxes[bare, 2] - self.boxes[bare, 0])
        boxes = self.boxes[bare[owners]]
        filled = (bare[owners] * SHAPE + (boxes[:, 0] + steps) * COLUMN + ORIGIN)[:, None] + boxes[:, 1::2]
        return np.sort(np.concatenate([edges, filled.ravel()]))


def located(places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shape, x and y of places."""
    return places // SHAPE, places % SHAPE // COLUMN - COLUMN // 2, places % COLUMN - COLUMN // 2


def outline(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each edge of some shapes' outlines, the pixel just inside it and the step that leads out."""
    # The upright edges are where a column differs from the one before it.
    changes = np.sort(np.concatenate([edges, edges + COLUMN]), kind="stable")
    owners, steps = masks.expand(changes[1::2] - changes[::2])
    leaving = (1 - _holds(edges, changes[::2]))[owners] * COLUMN
    inside = np.concatenate([edges[::2], edges[1::2] - 1, changes[::2][owners] + steps - leaving])
    return inside, np.concatenate([np.array([-1, 1]).repeat(len(edges) // 2), 2 * leaving - COLUMN])


def shared(shapes: Shapes, targets: int, gap: int) -> list[tuple[int, int, float]]:
    """(target, context, share) for each of the first `targets` shapes and each later one that it touches.

    The share is that of the target's outline which lies inside the context, or faces it across at most `gap` pixels.
    Shapes that come that near in another way, corner to corner or with the context inside the target, share one edge.
    """
    left, top, right, bottom = shapes.boxes[:targets].T[..., None]
    reach = shapes.boxes[targets:].T + np.array([-gap, -gap, gap, gap])[:, None]
    near = (left <= reach[2]) & (top <= reach[3]) & (reach[0] <= right) & (reach[1] <= bottom)
    first, second = np.nonzero(near)
    if not len(first):
        return []
    second += targets
    edges = shapes.edges(np.flatnonzero(np.concatenate([near.any(axis=1), near.any(axis=0)])))
    own, others = np.split(edges, [edges.searchsorted(targets * SHAPE)])
    moves = (second - first) * SHAPE
    inside, outward = outline(own)
    order = inside.argsort(kind="stable")
    inside, outward = inside[order], outward[order]
    lengths = inside.searchsorted((first + 1) * SHAPE) - inside.searchsorted(first * SHAPE)
    # Only the edges in the columns of the context's box, or within its reach, can meet it.
    columns = reach[::2, second - targets] * COLUMN + np.array([[-3], [1]]) * (COLUMN // 2)
    pairs, chosen = _between(inside, *(first * SHAPE + ORIGIN + columns))
    counts = np.bincount(pairs, _meets(others, inside[chosen] + moves[pairs], outward[chosen], gap), len(first))
    if len(apart := np.flatnonzero(counts == 0)):
        pairs, chosen = _between(own[::2], first[apart] * SHAPE, (first[apart] + 1) * SHAPE)
        moved = moves[apart][pairs] + np.arange(-gap - 1, gap + 2)[:, None] * COLUMN
        before = others[1::2].searchsorted(own[::2][chosen] - gap + moved)
        reached = others[::2].searchsorted(own[1::2][chosen] + gap + moved, "right") > before
        counts[apart[pairs[reached.any(axis=0)]]] = 1
    rows = zip(first.tolist(), second.tolist(), (counts / lengths).tolist(), strict=True)
    return [row for row in rows if row[2]]


def _holds(edges: np.ndarray, places: np.ndarray) -> np.ndarray:
    return edges.searchsorted(places, "right") & 1


def _meets(edges: np.ndarray, places: np.ndarray, steps: np.ndarray, gap: int) -> np.ndarray:
    """Whether a shape holds each place, or one of the `gap` + 1 that follow it at its step."""
    upright = np.abs(steps) == 1
    ends = places + upright * steps * (gap + 1)
    after = edges.searchsorted(np.minimum(places, ends), "right")
    met = (after & 1).astype(bool) | (np.append(edges, 1 << 62)[after] <= np.maximum(places, ends))
    left = np.flatnonzero(~(met | upright))
    met[left] = _holds(edges, places[left] + steps[left] * np.arange(1, gap + 2)[:, None]).any(axis=0)
    return met


def _between(places: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each range in turn, its number and the indices of the sorted places that lie in it."""
    starts = places.searchsorted(lows)
    owners, steps = masks.expand(places.searchsorted(highs) - starts)
    return owners, starts[owners] + steps
