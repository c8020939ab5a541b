"""Perspective maps, as 3 x 3 matrices."""

import numpy as np


def project(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(N, 2) points after a 3 x 3 map."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def is_plausible(matrix: np.ndarray, points: np.ndarray) -> bool:
    """Whether a camera could have moved so: no mirror, no horizon among the points, and no extreme stretch."""
    depths = points @ matrix[2, :2] + matrix[2, 2]
    if not np.isfinite(matrix).all() or depths.min() <= depths.max() / 3:
        return False
    middle = points.mean(axis=0)
    near = project(middle + np.array([[0, 0], [1, 0], [0, 1]]), matrix)
    most, least = np.linalg.svd(near[1:] - near[0], compute_uv=False)
    return bool(np.linalg.det(near[1:] - near[0]) > 0 and 0.25 < least <= most < min(4, 2 * least))
