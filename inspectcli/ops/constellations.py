"""Matching the boxes of like objects between two pictures, by where they lie."""

from collections.abc import Iterator

import cv2
import numpy as np

MOST_TRIALS = 4000


def centres(boxes: np.ndarray) -> np.ndarray:
    """(N, 2) middles of xyxy boxes."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def radii(boxes: np.ndarray) -> np.ndarray:
    """(N,) half the mean side of each box."""
    return (boxes[:, 2:] - boxes[:, :2]).sum(axis=1) / 4


def match_boxes(first: np.ndarray, second: np.ndarray, reach: float = 1.2) -> list[tuple[int, int]]:
    """Index pairs, one to one and nearest first, of boxes whose middles are within `reach` radii."""
    apart = np.linalg.norm(centres(first)[:, None] - centres(second), axis=2)
    apart /= np.maximum((radii(first)[:, None] + radii(second)) / 2, 1e-6)
    pairs: dict[int, int] = {}
    for ours, theirs in sorted(np.argwhere(apart < reach).tolist(), key=lambda pair: apart[*pair]):
        if ours not in pairs and theirs not in pairs.values():
            pairs[ours] = theirs
    return list(pairs.items())


def proposals(first: np.ndarray, second: np.ndarray, count: int = 3) -> Iterator[np.ndarray]:
    """3 x 3 maps that lay many boxes of `first` on those of `second`, best first.

    A pattern of bolts is often the same upside down, so the camera is taken to have rolled by less than 40 degrees.
    """
    if not len(first) or not len(second):
        return
    ours, theirs = (centres(boxes) @ (1, 1j) for boxes in (first, second))
    width = 2 * radii(second).mean()
    scale = width / 2 / radii(first).mean()
    factors, shifts = _trials(ours, theirs, scale)
    laid = factors[:, None] * ours[:40] + shifts[:, None]
    misses = np.array([np.abs(column[:, None] - theirs).min(axis=1) for column in laid.T]).T
    merit = (1 - misses / width).clip(0).sum(axis=1)
    for _ in range(count):
        if merit[best := merit.argmax()] <= 0:
            return
        merit[np.abs(laid - laid[best]).mean(axis=1) < width] = 0
        factor, shift = factors[best], shifts[best]
        matrix = np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])
        moved, size = factor * ours + shift, radii(first) * abs(factor)
        boxes = np.stack([moved.real - size, moved.imag - size, moved.real + size, moved.imag + size], axis=1)
        pairs = np.array(match_boxes(boxes, second, 2), int).reshape(-1, 2)
        points = centres(first)[pairs[:, 0]]
        if len(pairs) >= 6 and np.linalg.eigvalsh(np.cov(points.T))[0] > (width / scale) ** 2:
            fitted = cv2.findHomography(points, centres(second)[pairs[:, 1]])[0]
            if fitted is not None:
                yield fitted
        yield matrix


def _trials(ours: np.ndarray, theirs: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """As complex factors and shifts, the similarities that lay one or two of our points on theirs."""
    picked = ours[np.linspace(0, len(ours) - 1, min(len(ours), 3)).astype(int)]
    factors, shifts = [np.full(len(picked) * len(theirs), scale + 0j)], [(theirs - scale * picked[:, None]).ravel()]
    for start in picked:
        span = ours[np.abs(ours - start).argmax()] - start
        if span:
            factor = (theirs - theirs[:, None]) / span
            usual = (np.abs(np.angle(factor)) < np.radians(40)) & (np.abs(np.abs(factor) / scale - 1) < 0.35)
            factors.append(factor[usual])
            shifts.append((theirs[:, None] - factor * start)[usual])
    step = sum(map(len, factors)) // MOST_TRIALS + 1
    return np.concatenate(factors)[::step], np.concatenate(shifts)[::step]
