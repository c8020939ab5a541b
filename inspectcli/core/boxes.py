"""Box geometry. Boxes are (N, 4) xyxy pixel edges counted from 0; N may be 0, and inputs are left untouched."""

import numpy as np

# Rounding after a sum or difference brings back the decimals that were typed, so formats convert without drift.
DECIMALS = 9


def from_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert from corner and size. A negative size, from a box dragged backwards, is put right."""
    result = np.empty(boxes.shape)
    for axis in (0, 1):
        near, far = boxes[:, axis], (boxes[:, axis] + boxes[:, axis + 2]).round(DECIMALS)
        result[:, axis], result[:, axis + 2] = np.minimum(near, far), np.maximum(near, far)
    return result


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert to corner and size."""
    result = boxes.astype(np.float64)
    for axis in (0, 1):
        result[:, axis + 2] = (result[:, axis + 2] - result[:, axis]).round(DECIMALS)
    return result


def sizes(boxes: np.ndarray) -> np.ndarray:
    """(N, 2) widths and heights."""
    return boxes[:, 2:] - boxes[:, :2]


def areas(boxes: np.ndarray) -> np.ndarray:
    """(N,) areas."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def clip(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    """Cut boxes to a picture; one that lies outside ends up empty."""
    return np.minimum(np.maximum(boxes, 0), np.array([width, height, width, height], boxes.dtype))


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) areas of intersection."""
    width = np.minimum(first[:, 2, None], second[:, 2]) - np.maximum(first[:, 0, None], second[:, 0])
    height = np.minimum(first[:, 3, None], second[:, 3]) - np.maximum(first[:, 1, None], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) intersection over union; 0 between empty boxes."""
    shared = overlaps(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def transform(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The boxes around these boxes after a 2 x 3 affine or 3 x 3 perspective map of pixel edges."""
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) @ matrix[:, :2].T + matrix[:, 2]
    if len(matrix) == 3:
        corners = corners[..., :2] / corners[..., 2:]
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
