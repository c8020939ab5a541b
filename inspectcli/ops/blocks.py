"""Scanning a frame in blocks that overlap by half, and joining the defective ones into boxes.

Blocks lie on a grid of cells, half a block each way: R x C blocks cover (R + 1) x (C + 1) cells.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from inspectcli.core import boxes as geometry

KEPT_VOTE = 0.75
"""A defective block's box covers those of its cells that get this share of its best cell's vote."""
MARGIN = 0.25
"""In cells. A block that holds only the tip of a defect seldom sees it."""


def layout(width: int, height: int, block: tuple[float, float]) -> tuple[int, int]:
    """The columns and rows of blocks on a frame. They are stretched a little to end at its edges."""
    return max(1, round(2 * width / block[0]) - 1), max(1, round(2 * height / block[1]) - 1)


def windows(width: int, height: int, columns: int, rows: int) -> np.ndarray:
    """(rows, columns, 4) xyxy pixel boxes of the blocks."""
    corners = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)
    return np.concatenate([corners, corners + 2], axis=-1) * np.tile((width / (columns + 1), height / (rows + 1)), 2)


def views(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(rows, columns, height, width, 3): a frame's blocks of `size`, without a copy."""
    width, height = size
    return sliding_window_view(pixels, (height, width, 3))[:: height // 2, :: width // 2, 0]


def regions(scores: np.ndarray, defective: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Join the `defective` among (R, C) blocks. Each region is an xyxy box in cells, and its best block's score.

    Up to four blocks cover a cell and vote on it, which places a defect more closely than one block could.
    """
    votes = _covering(scores).sum(axis=0) / _covering(np.ones_like(scores)).sum(axis=0)
    own = sliding_window_view(votes, (2, 2))
    kept = (own >= KEPT_VOTE * own.max(axis=(2, 3), keepdims=True)) & defective[..., None, None]
    best = _covering(kept * scores[..., None, None]).max(axis=0)
    count, numbers, stats, _ = cv2.connectedComponentsWithStats((best > 0).astype(np.uint8))
    for number, (left, top, width, height, _) in enumerate(stats[1:count].tolist(), 1):
        inside = np.s_[top : top + height, left : left + width]
        box = np.array([[left - MARGIN, top - MARGIN, left + width + MARGIN, top + height + MARGIN]])
        yield geometry.clip(box, *best.shape[::-1])[0], float(best[inside][numbers[inside] == number].max())


def peaks(scores: np.ndarray) -> np.ndarray:
    """Which blocks score no less than any that they overlap."""
    return scores >= cv2.dilate(scores, np.ones((3, 3), np.uint8))


def with_neighbours(scores: np.ndarray) -> np.ndarray:
    """(R, C, classes) scores, each averaged with those of the blocks that overlap it."""
    padded = np.pad(scores, ((1, 1), (1, 1), (0, 0)))
    return sliding_window_view(padded, (3, 3), axis=(0, 1)).mean(axis=(3, 4))


def _covering(values: np.ndarray) -> np.ndarray:
    """(4, R + 1, C + 1): for each cell, the values of the blocks on it. Values are (R, C), or (R, C, 2, 2) by cell."""
    rows, columns = values.shape[:2]
    values = np.broadcast_to(values if values.ndim == 4 else values[..., None, None], (rows, columns, 2, 2))
    layers = np.zeros((4, rows + 1, columns + 1))
    for layer, (down, across) in zip(layers, np.ndindex(2, 2), strict=True):
        layer[down : down + rows, across : across + columns] = values[..., down, across]
    return layers
