"""What registration needs of one picture."""

from functools import cached_property

import cv2
import numpy as np

from inspectcli.core.pixels import fitted_size, resize
from inspectcli.ops.constellations import centres
from inspectcli.ops.texture import texture

SIZE = 384
"""The longer side at which pictures are compared."""
CELL = 16
"""The side of the squares in which their agreement is judged."""
HALF = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
"""From OpenCV's pixel centres to pixel edges."""

type Features = tuple[np.ndarray, np.ndarray | None]


class Scene:
    """A picture made ready for `register`, which pays when it is registered more than once.

    `pixels` are 8-bit, grey or RGB. They may be a smaller copy of a picture whose width and height are `size`. The
    `boxes` of objects that are fixed to the scene, such as bolts, help where its surface shows little.
    """

    def __init__(self, pixels: np.ndarray, size: tuple[int, int] | None = None, boxes: np.ndarray | None = None):
        width, height = size or (pixels.shape[1], pixels.shape[0])
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
        longest = min(SIZE, max(width, height) * 3 // 2)
        columns, rows = (max(2 * CELL, side) for side in fitted_size(width, height, longest))
        self.grey = resize(grey, columns, rows)
        self.to_picture = np.diag([width / columns, height / rows, 1]) @ HALF
        self.boxes = (np.empty((0, 4)) if boxes is None else boxes) * np.tile([columns / width, rows / height], 2) - 0.5
        self.texture = texture(self.grey, 1.0, 3.0, 0.7)
        self.even = cv2.convertScaleAbs(self.texture.clip(-3, 3), alpha=42, beta=128)

    @cached_property
    def bare(self) -> np.ndarray:
        """A mask of all but the boxes. An object that has turned must not be taken for a camera that has rolled."""
        mask = np.ones(self.grey.shape, np.uint8)
        for left, top, right, bottom in (self.boxes + (0, 0, 2, 2)).clip(0).astype(int):
            mask[top:bottom, left:right] = 0
        return mask

    @cached_property
    def corners(self) -> Features:
        finder = cv2.ORB.create(600, 1.25, 3, edgeThreshold=16, scoreType=cv2.ORB_FAST_SCORE)
        return _features(finder, self.even, self.bare)

    @cached_property
    def blobs(self) -> Features:
        """Slower than corners, but they outlast a larger change of view."""
        return _features(cv2.SIFT.create(1500, contrastThreshold=0.01), self.grey, self.bare)

    @cached_property
    def anchors(self) -> np.ndarray:
        """The point of each part of the picture that is easiest to follow, and the middle of each box."""
        strength = cv2.cornerMinEigenVal(cv2.pyrDown(self.even), 5) * self.bare[::2, ::2]
        side = max(4, round(strength.size**0.5 / 9))
        rows, columns = strength.shape[0] // side, strength.shape[1] // side
        parts = strength[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
        y, x = np.divmod(parts.reshape(rows, columns, -1).argmax(axis=2), side)
        points = np.stack([x + side * np.arange(columns), y + side * np.arange(rows)[:, None]], axis=2)
        return np.vstack([2 * points[parts.max(axis=(2, 3)) > 0], centres(self.boxes)]).astype(np.float32)


def _features(finder: cv2.Feature2D, pixels: np.ndarray, mask: np.ndarray) -> Features:
    points, descriptions = finder.detectAndCompute(pixels, mask)
    return np.asarray(cv2.KeyPoint.convert(points), np.float32).reshape(-1, 2), descriptions
