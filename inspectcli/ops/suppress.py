"""From a detector's many overlapping guesses to one box per object."""

import cv2
import numpy as np

from inspectcli.core import boxes as geometry

OVERLAP = 0.45
"""A box goes if its IoU with a better one is above this."""
VOTER_OVERLAP = 0.55
VOTER_SCORE = 0.25
"""Guesses with at least this share of a kept box's score, and that IoU with it, refine its edges."""


def suppress(boxes: np.ndarray, scores: np.ndarray, min_score: float) -> np.ndarray:
    """Non-maximum suppression with box voting (Gidaris and Komodakis, 2015) for one class.

    Returns (N, 5) boxes and scores that reach `min_score`, best first. A box depends only on guesses down to
    `VOTER_SCORE` of its own score, so lowering `min_score` adds boxes and changes none.
    """
    scores = scores.astype(np.float64).round(6)  # As they are written, so that a threshold means the same later.
    kept = np.asarray(cv2.dnn.NMSBoxes(geometry.to_xywh(boxes).tolist(), scores.tolist(), 0, OVERLAP), int)
    kept = kept[scores[kept] >= min_score]
    voters = (geometry.pairwise_iou(boxes[kept], boxes) > VOTER_OVERLAP) & (scores >= VOTER_SCORE * scores[kept, None])
    weights = voters * scores
    return np.column_stack([weights @ boxes / weights.sum(axis=1, keepdims=True), scores[kept]])
