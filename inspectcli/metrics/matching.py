"""Which findings hit a true object, by COCO's rule."""

from dataclasses import dataclass

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings

IOU = 0.5


@dataclass(frozen=True, slots=True)
class Match:
    """Boolean columns. A finding inside a crowd region is neither a hit nor a false alarm."""

    hit: np.ndarray
    false_alarm: np.ndarray
    missed: np.ndarray
    """One entry per true object."""


def match(truth: Findings, found: Findings) -> Match:
    """From the best score down, each finding takes the free object of its class that it overlaps most."""
    hit, in_crowd, missed = np.zeros(len(found), bool), np.zeros(len(found), bool), ~truth.crowd
    if len(found) and len(truth):
        shared, own = boxes.overlaps(found.boxes, truth.boxes), boxes.areas(found.boxes)[:, None]
        overlap = shared / np.maximum(np.where(truth.crowd, own, own + boxes.areas(truth.boxes) - shared), 1e-12)
        rows, columns = np.nonzero(overlap >= IOU)
        alike = found.labels[rows] == truth.labels[columns]
        rows, columns = rows[alike], columns[alike]
        in_crowd[rows[truth.crowd[columns]]] = True
        order = np.lexsort((-columns, -overlap[rows, columns], rows, -found.confidence[rows]))
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if missed[column] and not hit[row]:
                hit[row], missed[column] = True, False
    return Match(hit, ~hit & ~in_crowd, missed)
