"""Which findings hit a true object, by COCO's rule."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from inspectcli.core.records import Findings

IOU = 0.5
PAIRS_AT_ONCE = 1 << 15


class Table:
    """The findings of many pictures as flat columns, with classes as indices."""

    def __init__(self, pictures: Sequence[Findings], classes: Sequence[str]) -> None:
        self.all = Findings.join(pictures)
        self.pictures = np.repeat(np.arange(len(pictures)), [len(findings) for findings in pictures])
        index = {name: number for number, name in enumerate(classes)}
        self.classes = np.fromiter(map(index.__getitem__, self.all.labels.tolist()), int, len(self.all))
        self.groups = self.pictures * len(classes) + self.classes
        """Equal for the findings of one class on one picture."""

    def classless(self, rows: np.ndarray) -> Self:
        """Some of the rows, grouped by picture alone."""
        part = copy(self)
        part.all, part.pictures, part.classes = self.all[rows], self.pictures[rows], self.classes[rows]
        part.groups = part.pictures
        return part


@dataclass(frozen=True, slots=True)
class Match:
    """Columns for the findings. One inside a crowd region is neither a hit nor a false alarm."""

    hit: np.ndarray
    false_alarm: np.ndarray
    partner: np.ndarray
    """The object that each hit, or -1."""


def match(truth: Table, found: Table, iou: float = IOU) -> Match:
    """From the best score down, each finding takes the free object of its class that it overlaps most."""
    rows, columns, overlaps = overlapping(truth, found, iou)
    partner, in_crowd, free = np.full(len(found.all), -1), np.zeros(len(found.all), bool), (~truth.all.crowd).tolist()
    taken: dict[int, int] = {}
    in_crowd[rows[truth.all.crowd[columns]]] = True
    order = np.lexsort((-columns, -overlaps, rows, -found.all.confidence[rows]))
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if free[column] and row not in taken:
            taken[row], free[column] = column, False
    partner[list(taken)] = list(taken.values())
    return Match(partner >= 0, (partner < 0) & ~in_crowd, partner)


def overlapping(truth: Table, found: Table, iou: float = IOU) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Finding, object and overlap for each pair in one group that overlaps enough."""
    by_group = np.argsort(truth.groups, kind="stable")
    sizes = np.bincount(truth.groups, minlength=found.groups.max(initial=-1) + 1)
    firsts, counts = (sizes.cumsum() - sizes)[found.groups], sizes[found.groups]
    cuts = np.searchsorted(counts.cumsum(), np.arange(PAIRS_AT_ONCE, counts.sum(), PAIRS_AT_ONCE))
    parts = []
    for chunk in np.split(np.arange(len(counts)), cuts):
        own = counts[chunk]
        rows = np.repeat(chunk, own)
        columns = by_group[np.arange(len(rows)) + np.repeat(firsts[chunk] - (own.cumsum() - own), own)]
        a, b = found.all.boxes.take(rows, axis=0).T, truth.all.boxes.take(columns, axis=0).T
        width, height = ((np.minimum(a[k + 2], b[k + 2]) - np.maximum(a[k], b[k])).clip(0) for k in (0, 1))
        shared, area = width * height, (a[2] - a[0]) * (a[3] - a[1])
        union = np.where(truth.all.crowd[columns], area, area + (b[2] - b[0]) * (b[3] - b[1]) - shared)
        enough = (overlap := shared / np.maximum(union, 1e-12)) >= iou
        parts.append((rows[enough], columns[enough], overlap[enough]))
    rows, columns, overlaps = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, overlaps
