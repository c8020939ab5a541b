"""Connected regions, worked out on runs of pixels. After one pass over the picture the cost follows the outlines."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from inspectcli.core import masks
from inspectcli.core.records import Rle

BLOCK = 1 << 19
"""The pixels that are searched for runs at a time, so that they stay in the cache."""
COLUMN, KIND = 1 << 21, 1 << 42


@dataclass(frozen=True, slots=True)
class Runs:
    """Unbroken stretches down a picture's columns, in order: (N,) columns, (N, 2) top and bottom edges, (N,) kinds."""

    columns: np.ndarray
    rows: np.ndarray
    kinds: np.ndarray

    @classmethod
    def between(cls, edges: np.ndarray, kinds: np.ndarray, height: int) -> Self:
        """From a picture in pieces, as `masks.layers` gives it. Kind 0 is left out, and equal neighbours are joined."""
        new = np.flatnonzero((np.diff(kinds, prepend=0) != 0) | (edges[:-1] % height == 0))
        kept = kinds[new] != 0
        starts, stops = edges[new][kept], np.append(edges[new[1:]], edges[-1])[kept]
        columns, tops = np.divmod(starts, height)
        return cls(columns, np.column_stack([tops, tops + stops - starts]), kinds[new][kept])

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.columns[which], self.rows[which], self.kinds[which])

    def places(self) -> np.ndarray:
        """(N, 2) starts and ends on one line, on which columns lie far apart and kinds farther."""
        return (self.kinds.astype(int) * KIND + self.columns * COLUMN)[:, None] + self.rows


@dataclass(frozen=True, slots=True)
class Regions:
    """The runs of region k are those from `starts[k]` to `starts[k + 1]`."""

    runs: Runs
    starts: np.ndarray
    kinds: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray
    sums: np.ndarray
    """Each region's total of what was counted on its runs."""

    def masks(self, which: Iterable[int], width: int, height: int) -> list[Rle]:
        """Some of the regions as masks of a `width` x `height` picture."""
        edges, starts = self.runs.columns[:, None] * height + self.runs.rows, self.starts.tolist()
        return [masks.from_edges(edges[starts[k] : starts[k + 1]].ravel(), width, height) for k in which]


def joined(runs: Runs, counted: np.ndarray) -> Regions:
    """The regions that runs of one kind form where they meet, even at a corner. `counted` has a number for each run."""
    roots = _roots(runs)
    order = roots.argsort(kind="stable")
    runs, starts = runs[order], np.flatnonzero(roots[order] == order)
    ends, (tops, bottoms) = np.append(starts, len(order)), runs.rows.T
    left, right = runs.columns[starts], runs.columns[ends[1:] - 1] + 1
    boxes = np.column_stack([left, np.minimum.reduceat(tops, starts), right, np.maximum.reduceat(bottoms, starts)])
    areas, sums = (np.add.reduceat(each, starts) for each in (bottoms - tops, counted[order]))
    return Regions(runs, ends, runs.kinds[starts], boxes.astype(float), areas, sums)


def numbered(values: np.ndarray) -> Regions:
    """The regions of each value above 0 in a **transposed** picture: [x, y], the order of run lengths."""
    flat, height = values.ravel(), values.shape[1]
    new = np.empty(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=new[1:-1])
    new[::height] = True
    edges = np.flatnonzero(new)
    runs = Runs.between(edges, flat[edges[:-1]], height)
    return joined(runs, np.zeros(len(runs.kinds)))


def connected(values: np.ndarray, left: int, top: int, least: int = 1) -> Regions:
    """The regions in which bool or uint8 `values` reach `least`, with the sums of those values.

    `values` is a piece of a picture from (left, top) on, **transposed**.
    """
    pitch = values.shape[1] + 2
    edges, sums = _reaching(values.view(np.uint8), least)
    columns = edges[:, 0] // pitch
    return joined(Runs(columns + left, edges - (columns[:, None] * pitch - top), np.ones(len(sums), np.uint8)), sums)


def _reaching(values: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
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


def _roots(runs: Runs) -> np.ndarray:
    """For each run, the first run of its region."""
    starts, stops = runs.columns * COLUMN + runs.rows.T
    first = stops.searchsorted(starts - COLUMN)
    ours, steps = masks.expand(starts.searchsorted(stops - COLUMN, "right") - first)
    theirs, roots = first[ours] + steps, np.arange(len(starts))
    apart = runs.kinds[ours] == runs.kinds[theirs]
    while apart.any():  # Hang the later root of each two touching runs under the earlier, then shorten the chains.
        ours, theirs = ours[apart], theirs[apart]
        np.minimum.at(roots, np.maximum(ours, theirs), np.minimum(ours, theirs))
        while ((higher := roots[roots]) != roots).any():
            roots = higher
        ours, theirs = roots[ours], roots[theirs]
        apart = ours != theirs
    return roots
