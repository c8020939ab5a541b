"""Refining a map between two pictures, and judging it against its rivals."""

from collections.abc import Iterator

import cv2
import numpy as np

from inspectcli.ops.constellations import centres
from inspectcli.ops.registration.maps import is_plausible, project
from inspectcli.ops.registration.scenes import CELL, Scene

AGREES = 0.5
"""The correlation from which a cell shows the same thing in both pictures."""
LEAST_CELLS, LEAST_SHARE = 8, 0.12


def _warped(pixels: np.ndarray, matrix: np.ndarray, like: np.ndarray, outside: float = 0) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(pixels, matrix, like.shape[::-1], flags=flags, borderValue=(outside,))


def _cells(values: np.ndarray) -> np.ndarray:
    rows, columns = values.shape[0] // CELL, values.shape[1] // CELL
    return cv2.resize(values[: rows * CELL, : columns * CELL], (columns, rows), interpolation=cv2.INTER_AREA)


class Fit:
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
    def refined(cls, first: Scene, second: Scene, matrix: np.ndarray) -> Fit | None:
        """Follow points from where the guess puts them, and fit the map to those that agree."""
        for _ in range(3):
            if not is_plausible(matrix, first.anchors):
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
        return cls(first, second, matrix) if is_plausible(matrix, first.anchors) else None

    def is_sound(self, share: float = LEAST_SHARE) -> bool:
        """Enough must agree, and not only the known objects, which look alike on any part of the same design."""
        agreeing = self.shared & (self.agreement > AGREES)
        if agreeing.sum() < max(LEAST_CELLS, share * self.detailed.sum()):
            return False
        bare = _cells(self.first.bare.astype(np.float32)) > 0.99
        # Only a pattern of three or more tells the roll by itself.
        least = 0 if min(len(self.first.boxes), len(self.second.boxes)) > 2 else 4
        return bool((agreeing & bare).sum() >= max(least, 0.08 * (bare & self.detailed).sum() - 2))

    def beats(self, other: Fit) -> bool:
        """Judged only where the two differ, since in a row of like things most cells agree under both."""
        return self._wins(other) >= 3 * other._wins(self) + 3

    def _wins(self, other: Fit) -> int:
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


def unrivalled(fit: Fit) -> Fit | None:
    """This fit or a slid one, if it beats all its own slides."""
    for _ in range(4):
        rivals = [Fit.refined(fit.first, fit.second, slide) for slide in fit.slides()]
        standing = [rival for rival in rivals if rival and _differ(fit, rival) and not fit.beats(rival)]
        if not standing:
            return fit
        better = [rival for rival in standing if rival.beats(fit) and rival.is_sound()]
        if not better:
            return None
        fit = max(better, key=lambda rival: float(rival.agreement[rival.shared].mean()))
    return None


def _differ(one: Fit, other: Fit) -> bool:
    points = centres(one.first.boxes) if len(one.first.boxes) else one.first.anchors
    return bool(np.median(np.hypot(*(project(points, one.matrix) - project(points, other.matrix)).T)) > 4)
