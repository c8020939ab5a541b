"""Anchor sizes by k-means with the distance 1 - IoU (Redmon and Farhadi, YOLO9000, 2017)."""

import numpy as np

SAMPLE = 10_000
"""Restarts are run on this many boxes at most."""
ROUNDS = 100


def shape_iou(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(N, K) IoU of (N, 2) and (K, 2) sizes that share a corner."""
    shared = np.minimum(sizes[:, :1], anchors[:, 0]) * np.minimum(sizes[:, 1:], anchors[:, 1])
    return shared / (sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)


def fit_anchors(sizes: np.ndarray, count: int, rng: np.random.Generator, restarts: int) -> np.ndarray:
    """(count, 2) anchors, by area, for sizes of which at least `count` differ."""
    sample = sizes
    if len(sizes) > SAMPLE:
        sample = np.vstack(
            [rng.choice(sizes, SAMPLE, replace=False), rng.choice(np.unique(sizes, axis=0), count, replace=False)]
        )
    best = max((_refined(sample, _spread(sample, count, rng)) for _ in range(restarts)), key=lambda tried: tried[0])[1]
    return best[np.argsort(best.prod(axis=1), kind="stable")]


def _spread(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++: each next anchor is likely to be a box that the others fit badly."""
    anchors = sizes[[rng.integers(len(sizes))]]
    while len(anchors) < count:
        misfit = (1 - shape_iou(sizes, anchors).max(axis=1)) ** 2
        anchors = np.vstack([anchors, rng.choice(sizes, p=misfit / misfit.sum())])
    return anchors


def _refined(sizes: np.ndarray, anchors: np.ndarray) -> tuple[float, np.ndarray]:
    """The best mean IoU on the way, and its anchors: under this distance a step can make things worse."""
    best = (0.0, anchors)
    for _ in range(ROUNDS):
        fit = shape_iou(sizes, anchors)
        best = max(best, (float(fit.max(axis=1).mean()), anchors), key=lambda tried: tried[0])
        nearest = fit.argmax(axis=1)
        moved = np.array(
            [np.median(own, axis=0) if len(own := sizes[nearest == k]) else anchor for k, anchor in enumerate(anchors)]
        )
        if np.array_equal(moved, anchors):
            break
        anchors = moved
    return best
