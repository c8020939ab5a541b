"""Blurring sharp pictures as a camera would, to learn from."""

import cv2
import numpy as np

from inspectcli.ops import warps
from inspectcli.ops.blur import kernels

SHORTEST, USUAL, LONGEST = 4, 12, 36
GAMMA = 2.2
TO_LIGHT = ((np.arange(256) / 255) ** GAMMA).astype(np.float32)
GLARE = ((np.arange(256, dtype=np.float32) - 240) / 15).clip(0)
"""What is stored as white may have been far brighter."""


def random_kernel(rng: np.random.Generator) -> np.ndarray:
    """Most often a straight smear, else a shake or a defocus."""
    kind, length = rng.random(), rng.triangular(SHORTEST, USUAL, LONGEST)
    if kind < 0.65:
        return kernels.line(length, rng.uniform(0, 180))
    return kernels.shake(rng, length) if kind < 0.88 else kernels.disc(rng.uniform(3, 9))


def misjudged(kernel: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """What a blind search might find in place of a kernel: mostly one nearly like it, or none."""
    length, width, degrees = kernels.spread(kernel)
    if (luck := rng.random()) < 0.09:
        return None if luck < 0.06 else kernels.line(rng.uniform(SHORTEST, LONGEST), rng.uniform(0, 180))
    if length < 1.01 * width:
        return kernels.enlarged(kernel, rng.normal(1, 0.03))
    if width < 2 or (width < 4 and luck < 0.6):
        return kernels.line(length + rng.normal(0, 0.2), degrees + rng.normal(0, 10 / length))
    return kernels.enlarged(kernel, rng.normal(1, 0.06)) if luck > 0.3 else None


def photographed(sharp: np.ndarray, kernel: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An 8-bit picture with the blur, and with random noise and compression."""
    if rng.random() < 0.3:  # A sensor adds up light, not stored values; a camera with a flat response is the rest.
        light = kernels.blurred(cv2.LUT(sharp, TO_LIGHT + max(0, rng.uniform(-3, 2)) * GLARE), kernel)
        pixels = cv2.convertScaleAbs(cv2.pow(abs(light), 1 / GAMMA), alpha=255)
    else:
        pixels = kernels.blurred(sharp, kernel)
    pixels = warps.add_noise(pixels, rng, 4 * rng.random() ** 2)
    if rng.random() < 0.5:
        data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))])[1]
        pixels = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))
    return pixels
