"""Figures for masks, from pictures of class numbers: 0 is background, class k is k + 1, and 255 is ignored."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from inspectcli.core.masks import BACKGROUND, IGNORE
from inspectcli.core.masks import index_map as index_map
from inspectcli.metrics.shares import mean, share

EXACT = 1 << 24
"""OpenCV's histograms are float32, which counts this far without loss."""


def pixel_counts(truth_map: np.ndarray, found_map: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """The (classes + 1, classes + 1) pixels of each true number (rows) that were given each number (columns).

    Pixels that the truth ignores are left out. These counts add up over pictures.
    """
    size = len(classes) + 1
    truth, found = (numbers.astype(np.uint8, copy=False).reshape(1, -1) for numbers in (truth_map, found_map))
    counts = np.zeros((size, 256), np.int64)
    for start in range(0, truth.size, EXACT):
        parts = [truth[:, start : start + EXACT], found[:, start : start + EXACT]]
        counts += cv2.calcHist(parts, [0, 1], None, [size, 256], [0, size, 0, 256]).reshape(size, 256).astype(np.int64)
    counts[:, 0] += counts[:, IGNORE]  # A prediction cannot excuse itself.
    return counts[:, :size]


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
