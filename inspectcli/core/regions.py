"""Connected regions, worked out on runs of pixels. After one pass over the picture the cost follows the outlines."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from inspectcli.core import masks
from inspectcli.core.records import Rle

BLOCK = 1 << 19
"""The pixels that are searched for runs at a time, so that they stay in the cache."""


@dataclass(frozen=True, slots=True)
class Regions:
    """Spans as `masks.spans` gives them. Those of region k run from `starts[k]` to `starts[k + 1]`."""

    columns: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray
    means: np.ndarray
    """Each region's mean value."""

    def masks(self, which: Iterable[int], width: int, height: int) -> list[Rle]:
        """Some of the regions as masks of a `width` x `height` picture."""
        edges, starts = self.columns[:, None] * height + self.rows, self.starts.tolist()
        return [masks.from_edges(edges[starts[k] : starts[k + 1]].ravel(), width, height) for k in which]


def connected(values: np.ndarray, left: int, top: int, least: int = 1) -> Regions:
    """The regions in which bool or uint8 `values` reach `least`; pixels that meet at a corner are joined.

    `values` is a piece of a picture from (left, top) on, **transposed**: [x, y], the order of run lengths.
    """
    pitch = values.shape[1] + 2
    edges, sums = _runs(values.view(np.uint8), least)
    roots = _roots(edges, pitch)
    order = roots.argsort(kind="stable")
    edges, starts = edges[order], np.flatnonzero(roots[order] == order)
    columns = edges[:, 0] // pitch
    rows = edges - (columns[:, None] * pitch - top)
    columns += left
    ends = np.append(starts, len(edges))
    boxes = np.column_stack(
        [
            columns[starts],
            np.minimum.reduceat(rows[:, 0], starts),
            columns[ends[1:] - 1] + 1,
            np.maximum.reduceat(rows[:, 1], starts),
        ]
    )
    areas = np.add.reduceat(rows[:, 1] - rows[:, 0], starts)
    return Regions(columns, rows, ends, boxes.astype(float), areas, np.add.reduceat(sums[order], starts) / areas)


def _runs(values: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) starts and ends, counted down columns that have two empty pixels added, and each run's sum."""
    pitch = values.shape[1] + 2
    count = max(1, min(len(values), BLOCK // pitch))
    flat = np.zeros(count * pitch + 1, np.uint8)
    edges, sums = [np.empty(0, int)], [np.empty(0, int)]
    for first in range(0, len(values), count):
        block = values[first : first + count]
        flat[1:].reshape(count, pitch)[: len(block), :-2] = block
        inside = flat[: len(block) * pitch + 1] >= least
        if len(own := np.flatnonzero(inside[1:] != inside[:-1])):
            edges.append(own + first * pitch)
            lengths = own[1::2] - own[::2]
            sums.append(np.add.reduceat(flat[: len(inside)][inside], lengths.cumsum() - lengths, dtype=np.int64))
    return np.concatenate(edges).reshape(-1, 2), np.concatenate(sums)


def _roots(edges: np.ndarray, pitch: int) -> np.ndarray:
    """For each run, the first run of its region."""
    first = edges[:, 1].searchsorted(edges[:, 0] - pitch)
    ours, steps = masks.expand(edges[:, 0].searchsorted(edges[:, 1] - pitch, "right") - first)
    theirs, roots = first[ours] + steps, np.arange(len(edges))
    while len(ours):  # Hang the later root of each two touching runs under the earlier, then shorten the chains.
        np.minimum.at(roots, np.maximum(ours, theirs), np.minimum(ours, theirs))
        while ((higher := roots[roots]) != roots).any():
            roots = higher
        ours, theirs = roots[ours], roots[theirs]
        ours, theirs = ours[ours != theirs], theirs[ours != theirs]
    return roots
