"""Fine texture, which outlasts a change of light."""

import cv2
import numpy as np


def blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    reach = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(pixels, (reach, reach), sigma)


def texture(grey: np.ndarray, fine: float = 0.8, coarse: float = 2.5, floor: float = 1.0) -> np.ndarray:
    """The float32 detail between two scales, at even contrast. Detail fainter than `floor` levels stays faint."""
    grey = grey.astype(np.float32, copy=False)
    detail = blur(grey, fine) - blur(grey, coarse)
    reach = 2 * round(2 * coarse) + 1
    return detail / (cv2.blur(np.abs(detail), (reach, reach)) + floor)


def vertex(left: float, middle: float, right: float) -> float:
    """Where the parabola through three samples peaks, in samples from the middle one."""
    bend = left - 2 * middle + right
    return max(-1.0, min(1.0, (left - right) / (2 * bend))) if bend < 0 else 0.0
