"""Figures for masks, pixel by pixel. Pictures are kept as runs, so the cost follows the outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from inspectcli.core.masks import BACKGROUND, IGNORE, distinct, layers
from inspectcli.core.records import Findings
from inspectcli.metrics.shares import mean, share


@dataclass(frozen=True, slots=True)
class Overlay:
    """The true and the found class numbers of a picture on the same pieces, as `masks.layers` gives them."""

    edges: np.ndarray
    true: np.ndarray
    found: np.ndarray
    """Both are 0 where the truth is ignored."""
    confusion: np.ndarray
    """The pixels of each true number (rows) that were given each number (columns). They add up over pictures."""

    @classmethod
    def of(cls, truth: Findings, findings: Findings, width: int, height: int, classes: Sequence[str]) -> Self:
        sides, size = [layers(own, width, height, classes) for own in (truth, findings)], len(classes) + 1
        edges = distinct(*(own for own, _ in sides))
        true, found = (numbers.repeat(np.diff(edges.searchsorted(own))) for own, numbers in sides)
        counted = true != IGNORE
        true, found = true * counted, found * (counted & (found != IGNORE))  # A prediction cannot excuse itself.
        confusion = np.bincount(true.astype(int) * size + found, np.diff(edges) * counted, size**2)
        return cls(edges, true, found, confusion.astype(np.int64).reshape(size, size))


def overlap_figures(confusion: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """`miou` with the background, `miou_foreground` without it, and each class's `iou` and `dice`.

    `names` are the classes without the background. One that is in neither the truth nor the predictions is left out
    of the means.
    """
    shared, both = confusion.diagonal(), confusion.sum(axis=0) + confusion.sum(axis=1)
    rows = [
        {"iou": share(shared[k], both[k] - shared[k]), "dice": share(2 * shared[k], both[k])} for k in range(len(both))
    ]
    return {
        "miou": mean(row["iou"] for row in rows),
        "miou_foreground": mean(row["iou"] for row in rows[1:]),
        "dice": mean(row["dice"] for row in rows),
        "pixel_accuracy": share(shared.sum(), confusion.sum()),
        "classes": dict(zip([BACKGROUND, *names], rows, strict=True)),
    }
