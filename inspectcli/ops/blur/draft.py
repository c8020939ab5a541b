"""A first, rough deconvolution for a network to finish.

Finding a smear takes the whole picture, and undoing it takes a filter many times its length. A small network learns
neither in minutes. It soon learns to clear a linear filter's ripples and noise, and to drop it where it fails.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import cv2
import numpy as np

from inspectcli.ops.blur import cells, kernels
from inspectcli.ops.blur.diagnosis import Diagnosis
from inspectcli.ops.blur.grid import Grid, spans
from inspectcli.ops.blur.restore import noise_under, without_pits

WEIGHT, COLOUR_WEIGHT = 0.004, 0.008
"""What gradients cost, for noise of one grey level."""
LEAST_NOISE = 1.2
TILE, MARGIN = 2048, 192


@dataclass(frozen=True, slots=True)
class Draft:
    """A picture's likely blur, if it shows one."""

    kernel: np.ndarray | None = None
    noise: float = 0
    loose: float = 0
    """How badly the kernel fits, from 0 to 1."""

    @classmethod
    def of(cls, grey: np.ndarray, found: Diagnosis) -> Self:
        if not found.fit:
            return cls()
        sigma, loose = noise_under(grey, found.fit.kernel, found.noise)
        # A network clears up after a kernel's small faults better than a gentler filter would.
        return cls(found.fit.kernel, found.noise + loose * (sigma - found.noise), loose)

    def cells(self, planes: cells.Planes) -> np.ndarray:
        """A network's input: each cell's 24 differences from its surroundings, then the 24 that the draft makes."""
        drafted = light, hues = planes
        if self.kernel is not None:
            variance = max(LEAST_NOISE, self.noise) ** 2
            drafted = (
                without_pits(_filtered(light, self.kernel, WEIGHT * variance), light, self.kernel, self.loose),
                _filtered(hues, kernels.halved(self.kernel), COLOUR_WEIGHT * variance),
            )
        surroundings = cv2.blur(light, (13, 13)), cv2.blur(hues, (7, 7))
        return cells.packed(*cells.differences(planes, surroundings), *cells.differences(drafted, planes))


def _filtered(pixels: np.ndarray, kernel: np.ndarray, weight: float) -> np.ndarray:
    """An 8-bit picture under a Wiener filter."""
    result = np.empty_like(pixels)
    for place in product(*(spans(length, TILE, MARGIN) for length in pixels.shape[:2])):
        outer, inner = zip(*place, strict=True)
        grid = Grid(np.array(cv2.split(pixels[outer]), np.float32), kernel)
        grid.taper(kernel)
        planes = grid.solve(weight, None)[grid.inside]
        result[outer][inner] = cv2.merge([cv2.add(plane[inner], 0, dtype=cv2.CV_8U) for plane in planes])
    return result
