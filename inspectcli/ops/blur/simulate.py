"""Blurring sharp pictures as a camera would, to learn from."""

import cv2
import numpy as np

from inspectcli.ops import warps
from inspectcli.ops.blur import kernels

SHORTEST, LONGEST = 4, 25
REACH = LONGEST // 2 + 4
"""How much of the surroundings a blurred window needs."""
GAMMA = 2.2
TO_LIGHT = ((np.arange(256) / 255) ** GAMMA).astype(np.float32)


def random_kernel(rng: np.random.Generator) -> np.ndarray:
    """Most often a straight smear, else a shake or a defocus."""
    kind, length = rng.random(), rng.uniform(SHORTEST, LONGEST)
    if kind < 0.65:
        return kernels.line(length, rng.uniform(0, 180))
    return kernels.shake(rng, length) if kind < 0.88 else kernels.disc(rng.uniform(3, 9))


def photographed(sharp: np.ndarray, kernel: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An 8-bit picture with the blur, and with random noise and compression."""
    if rng.random() < 0.3:  # A sensor adds up light, not stored values; a camera with a flat response is the rest.
        light = kernels.blurred(cv2.LUT(sharp, TO_LIGHT), kernel)
        pixels = cv2.convertScaleAbs(cv2.pow(abs(light), 1 / GAMMA), alpha=255)
    else:
        pixels = kernels.blurred(sharp, kernel)
    pixels = warps.add_noise(pixels, rng, 4 * rng.random() ** 2)
    if rng.random() < 0.5:
        data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))])[1]
        pixels = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))
    return pixels
