"""Rough maps between two pictures, from their corners or the pattern of their objects."""

from collections.abc import Iterator
from itertools import chain, islice, repeat

import cv2
import numpy as np

from inspectcli.ops.constellations import proposals
from inspectcli.ops.registration.fits import LEAST_SHARE
from inspectcli.ops.registration.maps import is_plausible
from inspectcli.ops.registration.scenes import Features, Scene


def guesses(first: Scene, second: Scene) -> Iterator[tuple[np.ndarray, float]]:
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
    if matrix is not None and inliers.sum() >= 12 and is_plausible(matrix, ours):
        yield matrix
    matrix, inliers = cv2.estimateAffinePartial2D(ours, theirs, ransacReprojThreshold=6.0)
    if matrix is not None and inliers.sum() >= 6:
        yield np.vstack([matrix, (0, 0, 1)])
