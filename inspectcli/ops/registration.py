"""Laying one photo of a place on another.

Corners, and the pattern of any known objects, propose maps. Each is refined and judged on the pictures' texture, and
must then beat its own copies slid along whatever repeats in the scene.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, repeat

import cv2
import numpy as np

from inspectcli.core.pixels import fitted_size, resize
from inspectcli.ops.constellations import centres, proposals
from inspectcli.ops.texture import texture

SIZE = 384
"""The longer side at which pictures are compared."""
CELL = 16
AGREES = 0.5
"""The correlation from which a cell shows the same thing in both pictures."""
LEAST_CELLS, LEAST_SHARE = 8, 0.12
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


def register(first: Scene | np.ndarray, second: Scene | np.ndarray) -> np.ndarray | None:
    """The 3 x 3 map from the pixel edges of `first` to those of `second`, or None if no map can be trusted."""
    one, other = (each if isinstance(each, Scene) else Scene(each) for each in (first, second))
    if min(len(one.anchors), len(other.anchors)) < 3:
        return None
    for guess, share in _guesses(one, other):
        fit = _Fit.refined(one, other, guess)
        if fit and fit.is_sound(share) and (unique := _unrivalled(fit)):
            matrix = other.to_picture @ unique.matrix @ np.linalg.inv(one.to_picture)
            return matrix / matrix[2, 2]
    return None


def project(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(N, 2) points after a 3 x 3 map."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def _features(finder: cv2.Feature2D, pixels: np.ndarray, mask: np.ndarray) -> Features:
    points, descriptions = finder.detectAndCompute(pixels, mask)
    return np.asarray(cv2.KeyPoint.convert(points), np.float32).reshape(-1, 2), descriptions


def _guesses(first: Scene, second: Scene) -> Iterator[tuple[np.ndarray, float]]:
    """Maps, cheapest first, each with the share of cells that must agree. A pattern fits in wrong ways too, so it
    must do very well to spare the search for corners."""
    patterns = proposals(first.boxes, second.boxes)
    best = list(islice(patterns, 1))
    yield from zip(best, repeat(0.5))
    yield from zip(_matched(first.corners, second.corners, cv2.NORM_HAMMING), repeat(LEAST_SHARE))
    yield from zip(chain(best, patterns), repeat(LEAST_SHARE))
    yield from zip(_matched(first.blobs, second.blobs, cv2.NORM_L2), repeat(LEAST_SHARE))
    yield np.diag([*np.divide(second.grey.shape, first.grey.shape)[::-1], 1]), LEAST_SHARE


def _matched(first: Features, second: Features, norm: int) -> Iterator[np.ndarray]:
    if first[1] is None or second[1] is None or min(len(first[0]), len(second[0])) < 8:
        return
    nearest = cv2.BFMatcher(norm).knnMatch(first[1], second[1], k=2)
    pairs = np.array([(a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < 0.85 * b.distance])
    if len(pairs) < 8:
        return
    ours, theirs = first[0][pairs[:, 0]], second[0][pairs[:, 1]]
    matrix, inliers = cv2.findHomography(ours, theirs, cv2.USAC_DEFAULT, 3.0, maxIters=1000)
    if matrix is not None and inliers.sum() >= 12 and _is_plausible(matrix, ours):
        yield matrix
    matrix, inliers = cv2.estimateAffinePartial2D(ours, theirs, ransacReprojThreshold=6.0)
    if matrix is not None and inliers.sum() >= 6:
        yield np.vstack([matrix, (0, 0, 1)])


def _is_plausible(matrix: np.ndarray, points: np.ndarray) -> bool:
    """Whether a camera could have moved so: no mirror, no horizon among the points, and no extreme stretch."""
    depths = points @ matrix[2, :2] + matrix[2, 2]
    if not np.isfinite(matrix).all() or depths.min() <= depths.max() / 3:
        return False
    middle = points.mean(axis=0)
    near = project(middle + np.array([[0, 0], [1, 0], [0, 1]]), matrix)
    most, least = np.linalg.svd(near[1:] - near[0], compute_uv=False)
    return bool(np.linalg.det(near[1:] - near[0]) > 0 and 0.25 < least <= most < min(4, 2 * least))


def _warped(pixels: np.ndarray, matrix: np.ndarray, like: np.ndarray, outside: float = 0) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(pixels, matrix, like.shape[::-1], flags=flags, borderValue=(outside,))


def _cells(values: np.ndarray) -> np.ndarray:
    rows, columns = values.shape[0] // CELL, values.shape[1] // CELL
    return cv2.resize(values[: rows * CELL, : columns * CELL], (columns, rows), interpolation=cv2.INTER_AREA)


class _Fit:
    """A map between two scenes, and how well each cell of the first agrees with the second under it."""

    def __init__(self, first: Scene, second: Scene, matrix: np.ndarray) -> None:
        self.first, self.second, self.matrix = first, second, matrix
        self.laid = _warped(second.texture, matrix, first.texture)
        ours, theirs = _cells(first.texture * first.texture), _cells(self.laid * self.laid)
        self.agreement = _cells(first.texture * self.laid) / np.sqrt((ours + 0.02) * (theirs + 0.02))
        middles = np.indices(ours.shape)[::-1].reshape(2, -1).T * CELL + CELL / 2
        there = project(middles, matrix)
        inside = (there > CELL / 2) & (there < np.subtract(second.grey.shape[::-1], CELL / 2))
        self.shared = inside.all(axis=1).reshape(ours.shape)
        self.blank = np.maximum(ours, theirs) < 0.25
        self.clash = np.maximum(ours, theirs) > np.maximum(0.6, 4 * np.minimum(ours, theirs))
        self.detailed = self.shared & (np.minimum(ours, theirs) > 0.15)

    @classmethod
    def refined(cls, first: Scene, second: Scene, matrix: np.ndarray) -> _Fit | None:
        """Follow points from where the guess puts them, and fit the map to those that agree."""
        for _ in range(3):
            if not _is_plausible(matrix, first.anchors):
                return None
            laid, start = _warped(second.even, matrix, first.even, 128), first.anchors
            ended, found, error = cv2.calcOpticalFlowPyrLK(
                first.even, laid, start, start.copy(), winSize=(15, 15), maxLevel=1, criteria=(3, 8, 0.03)
            )
            kept = np.flatnonzero(found)
            kept = kept[error.ravel()[kept].argsort()[: len(kept) * 4 // 5]]
            if len(kept) < 8 or (step := _fitted(start[kept], ended[kept])) is None:
                break
            matrix = matrix @ step
            if np.abs(project(start, step) - start).max() < 2:
                break
        return cls(first, second, matrix) if _is_plausible(matrix, first.anchors) else None

    def is_sound(self, share: float = LEAST_SHARE) -> bool:
        """Enough must agree, and not only the known objects, which look alike on any part of the same design."""
        agreeing = self.shared & (self.agreement > AGREES)
        if agreeing.sum() < max(LEAST_CELLS, share * self.detailed.sum()):
            return False
        bare = _cells(self.first.bare.astype(np.float32)) > 0.99
        # Only a pattern of three or more tells the roll by itself.
        least = 0 if min(len(self.first.boxes), len(self.second.boxes)) > 2 else 4
        return bool((agreeing & bare).sum() >= max(least, 0.08 * (bare & self.detailed).sum() - 2))

    def beats(self, other: _Fit) -> bool:
        """Judged only where the two differ, since in a row of like things most cells agree under both."""
        return self._wins(other) >= 3 * other._wins(self) + 3

    def _wins(self, other: _Fit) -> int:
        better = self.agreement > np.maximum(AGREES, other.agreement + 0.35)
        return int((self.shared & other.shared & (better | (self.blank & other.clash))).sum())

    def slides(self) -> Iterator[np.ndarray]:
        """The maps, a shift away from this one, under which the pictures look much alike too."""
        ours, theirs = (cv2.pyrDown(each) for each in (self.first.texture, self.laid))
        shape = np.array([cv2.getOptimalDFTSize(side * 3 // 2) for side in ours.shape])
        spectra = [cv2.dft(np.pad(each, [(0, n) for n in shape - each.shape])) for each in (theirs, ours)]
        alike = np.fft.fftshift(cv2.idft(cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True)))
        middle = shape[::-1] // 2
        own = alike[middle[1], middle[0]]
        cv2.circle(alike, middle.tolist(), 5, (0,), -1)
        for _ in range(4):
            _, height, _, peak = cv2.minMaxLoc(alike)
            if height < 0.3 * own:
                return
            cv2.circle(alike, peak, 5, (0,), -1)
            x, y = 2 * (peak - middle)
            yield self.matrix @ np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _fitted(start: np.ndarray, ended: np.ndarray) -> np.ndarray | None:
    """A perspective map where the points that agree are many and spread out, else a rigid one with a scale."""
    matrix, inliers = cv2.findHomography(start, ended, cv2.USAC_DEFAULT, 1.0, maxIters=300)
    if matrix is not None and inliers.sum() >= 14:
        spread = np.linalg.eigvalsh(np.cov(start[inliers.ravel() > 0].T))[0]
        if spread > 0.1 * np.linalg.eigvalsh(np.cov(start.T))[0]:
            return matrix
    matrix, inliers = cv2.estimateAffinePartial2D(start, ended, ransacReprojThreshold=1.0)
    return np.vstack([matrix, (0, 0, 1)]) if matrix is not None and inliers.sum() >= 6 else None


def _unrivalled(fit: _Fit) -> _Fit | None:
    """This fit or a slid one, if it beats all its own slides."""
    for _ in range(4):
        rivals = [_Fit.refined(fit.first, fit.second, slide) for slide in fit.slides()]
        standing = [rival for rival in rivals if rival and _differ(fit, rival) and not fit.beats(rival)]
        if not standing:
            return fit
        better = [rival for rival in standing if rival.beats(fit) and rival.is_sound()]
        if not better:
            return None
        fit = max(better, key=lambda rival: float(rival.agreement[rival.shared].mean()))
    return None


def _differ(one: _Fit, other: _Fit) -> bool:
    points = centres(one.first.boxes) if len(one.first.boxes) else one.first.anchors
    return bool(np.median(np.hypot(*(project(points, one.matrix) - project(points, other.matrix)).T)) > 4)
