"""Choosing the score from which a picture or a block counts as defective."""

import math

import numpy as np

STEPS = np.arange(5, 96) / 100


def best_threshold(doubts: np.ndarray, defective: np.ndarray, weights: np.ndarray, *, scanning: bool) -> float:
    """The threshold with the best F2, and of equals the nearest to 0.5. Each score stands for its weight in blocks.

    For whole pictures it stays at 0.5 or below, and may not make more mistakes in all than 0.5 does.
    """
    if defective.all() or not defective.any():
        return 0.5
    flagged = doubts >= STEPS[:, None]
    hits, misses, alarms = (
        (each @ weights) for each in (flagged & defective, ~flagged & defective, flagged & ~defective)
    )
    f2 = 5 * hits / (5 * hits + 4 * misses + alarms)
    if not scanning:
        f2[(STEPS > 0.5) | (misses + alarms > (misses + alarms)[STEPS == 0.5])] = -1
    best = STEPS[f2 >= f2.max() - 1e-12]
    return float(best[np.abs(best - 0.5).argmin()])


def threshold_for_recall(doubts: np.ndarray, recall: float) -> float:
    """The highest threshold that this share of the defects' scores reaches."""
    return float(np.sort(doubts)[::-1][math.ceil(round(recall * len(doubts), 9)) - 1]) if len(doubts) else 1.0
