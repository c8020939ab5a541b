"""How close a picture is to the true one. Both are (H, W) or (H, W, C), of one shape and on one scale."""

import math
from itertools import product

import cv2
import numpy as np

HIGHEST_PSNR = 100.0
"""What identical pictures score, so that a mean over pictures stays finite."""
WINDOW = 7
STRIP = 1 << 17
"""SSIM works on strips of about this many values, which stay in the processor's cache."""
SAMPLED_VALUES = 1 << 19
FINALISTS = 4


def white_of(truth: np.ndarray) -> float:
    """The range of values: all that an integer type holds, and for floats 1, or their own span if that is more."""
    if truth.dtype.kind in "ui":
        return float(np.iinfo(truth.dtype).max) - np.iinfo(truth.dtype).min
    return max(1.0, float(truth.max() - truth.min()))


def psnr(truth: np.ndarray, found: np.ndarray, white: float | None = None) -> float:
    """The peak signal-to-noise ratio in dB, over all channels."""
    error = _squared_error(truth, found) / truth.size
    return min(HIGHEST_PSNR, 10 * math.log10((white or white_of(truth)) ** 2 / error)) if error else HIGHEST_PSNR


def ssim(truth: np.ndarray, found: np.ndarray, white: float | None = None) -> float | None:
    """The structural similarity as scikit-image has it by default: 7 x 7 windows, and the mean of the channels.

    None for a picture smaller than one window.
    """
    height, width = (side - WINDOW + 1 for side in truth.shape[:2])
    if min(height, width) < 1:
        return None
    scale, rows = np.float32(1 / (white or white_of(truth))), max(32, STRIP // truth[0].size)
    strips = (slice(top, top + rows + WINDOW - 1) for top in range(0, height, rows))
    total = sum(_similarity(truth[strip], found[strip], scale) for strip in strips)
    return total / (height * width * truth[0, 0].size)


def _similarity(truth: np.ndarray, found: np.ndarray, scale: np.float32) -> float:
    """The sum over every whole window. In terms of the pictures' sum and difference it takes the fewest passes."""
    first, second = (np.multiply(each, scale, dtype=np.float32) for each in (truth, found))
    edge, count = WINDOW // 2, WINDOW**2
    parts = []
    for values in (first + second, first - second):
        squared_mean = np.square(cv2.blur(values, (WINDOW, WINDOW)))
        parts.append((squared_mean, cv2.blur(values * values, (WINDOW, WINDOW)) - squared_mean))
    (sum_mean, sum_spread), (gap_mean, gap_spread) = parts
    sum_mean += 2 * 0.01**2
    sum_spread += 2 * 0.03**2 * (count - 1) / count
    similar = (sum_mean - gap_mean) * (sum_spread - gap_spread) / ((sum_mean + gap_mean) * (sum_spread + gap_spread))
    return float(similar[edge:-edge, edge:-edge].sum(dtype=np.float64))


def aligned(truth: np.ndarray, found: np.ndarray, reach: int = 8, border: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Views of both pictures without a border, at the whole-pixel shift within `reach` that brings them closest.

    The border is at least `reach` wide, so that every shift is judged on the same part of the truth.
    """
    edge = max(reach, border)
    height, width = (side - 2 * edge for side in truth.shape[:2])
    if min(height, width) < 1:
        raise ValueError(f"nothing is left of {truth.shape[1]} x {truth.shape[0]} pixels inside a border of {edge}")
    inner = truth[edge : edge + height, edge : edge + width]
    shifts = sorted(product(range(-reach, reach + 1), repeat=2), key=lambda shift: math.hypot(*shift))
    views = [found[edge + y : edge + y + height, edge + x : edge + x + width] for y, x in shifts]
    if (step := inner.size // SAMPLED_VALUES) > 1:  # On a large picture, some of the rows pick out the best few.
        views = sorted(views, key=lambda view: _squared_error(inner[::step], view[::step]))[:FINALISTS]
    return inner, min(views, key=lambda view: _squared_error(inner, view))


def _squared_error(truth: np.ndarray, found: np.ndarray) -> float:
    if truth.dtype != found.dtype:
        truth, found = truth.astype(np.float32), found.astype(np.float32)
    return cv2.norm(truth, found, cv2.NORM_L2SQR)
