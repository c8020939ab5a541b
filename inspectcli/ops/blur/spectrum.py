"""The evidence for a kernel in a picture's power spectrum.

Blur carves its own pattern of valleys into the spectrum of any scene. A scene that is merely smooth, a soft lens and
upscaling all lower the spectrum too, but evenly, and so leave no such ripples.

Every picture passes through here, so it uses numpy's transforms and spares sharp ones the import of scipy.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Literal

import cv2
import numpy as np
from numpy import fft

from inspectcli.ops.blur import kernels

SIDE = 128
TREND = 3.0
"""Whatever varies as slowly over the spectrum as a blur of this many pixels does belongs to the scene."""
PITS = 5

type Kind = Literal["smear", "defocus", "shake", "given"]


@dataclass(frozen=True, slots=True)
class Fit:
    """A kernel, and how well a picture bears it out."""

    kind: Kind
    kernel: np.ndarray
    match: float
    """The correlation of the kernel's ripples with the picture's."""
    depth: float
    """How much of the ripples' depth is really there."""


class _Plan:
    """What depends on the patches' side alone. Spectra are the half that a real transform gives."""

    def __init__(self, side: int) -> None:
        window = np.hanning(side + 2)[1:-1].astype(np.float32)
        window /= np.linalg.norm(window)
        overlap, steps = fft.ifft(abs(fft.fft(window)) ** 2).real, fft.fftfreq(side).astype(np.float32)
        self.window, self.leak = window * window[:, None], overlap * overlap[:, None]
        lags = np.hypot(steps, steps[:, None]) * side
        self.radius = radius = np.hypot(fft.rfftfreq(side).astype(np.float32), steps[:, None])
        self.trend, self.tilt = np.exp(-0.5 * (lags / TREND) ** 2), np.log(radius**2 + 1e-4)
        self.middle = (radius > 0.15) & (radius < 0.35)
        self.band = (radius > 2.5 / side) / (1 + (radius / 0.25) ** 4)
        self.lengths = (lags > 3.5) & (lags < side / 2.5)


_plan = lru_cache(8)(_Plan)


class Spectrum:
    """The mean logarithmic spectrum of (N, S, S) patches, less its trend, from a picture `shrink` times reduced."""

    def __init__(self, patches: np.ndarray, shrink: int = 1) -> None:
        self.shape, self.shrink = patches.shape[1:], shrink
        self._plan = plan = _plan(patches.shape[1])
        waves = fft.rfft2((patches - patches.mean(axis=(1, 2), keepdims=True)) * plan.window)
        # The logarithm of one noisy power is on average Euler's constant too low.
        level = np.log(waves.real**2 + waves.imag**2 + 0.02).mean(axis=0) + np.float32(np.euler_gamma)
        trend = self._windowed(level + plan.tilt, plan.trend) - plan.tilt
        self.ripples = level - trend
        middle = np.sort(trend[plan.middle])
        self.noise = max(0.3, math.exp(middle[len(middle) // 10] / 2))
        """The noise's sigma, at frequencies where JPEG has not yet removed it."""
        self._noise_share = (self.noise**2 / np.exp(trend)).clip(0.03, 1)
        self._weights = (1 - self._noise_share) * plan.band

    def _windowed(self, spectrum: np.ndarray, window: np.ndarray) -> np.ndarray:
        return fft.rfft2(fft.irfft2(spectrum, self.shape) * window).real

    def _expected(self, kernel: np.ndarray) -> np.ndarray:
        """The ripples that a kernel would leave, as far as the window and the noise let them show."""
        if self.shrink > 1:
            kernel = np.pad(kernel, (0, -len(kernel) % self.shrink))
            kernel = kernel.reshape(2 * (len(kernel) // self.shrink, self.shrink)).sum(axis=(1, 3))
        power = abs(self._windowed(abs(fft.rfft2(kernel, self.shape)) ** 2, self._plan.leak)) + 1e-5
        relative = power / np.exp(self._windowed(np.log(power), self._plan.trend))
        level = np.log(relative * (1 - self._noise_share) + self._noise_share)
        return level - self._windowed(level, self._plan.trend)

    def fit(self, kind: Kind, kernel: np.ndarray) -> Fit:
        expected = self._expected(kernel)
        weighted = self._weights * expected
        shared, own = float((weighted * self.ripples).sum()), float((weighted * expected).sum()) + 1e-6
        return Fit(kind, kernel, shared / math.sqrt(own * (self._weights * self.ripples**2).sum() + 1e-6), shared / own)

    def _pits(self) -> np.ndarray:
        """The cepstrum, where a smear's length and angle show as a pit, in units of the cepstrum's norm."""
        cepstrum = fft.irfft2(self.ripples.clip(None, 1) * self._weights, self.shape)
        return cepstrum * self._plan.lengths / (np.linalg.norm(cepstrum) + 1e-6)

    def deepest_pit(self) -> float:
        """A quick sign of a smear."""
        return -float(self._pits().min())

    def smear(self) -> Fit:
        """The straight smear that fits best."""

        def fit(end: np.ndarray) -> Fit:
            length, degrees = math.hypot(*end) * self.shrink, math.degrees(math.atan2(-end[1], end[0]))
            return self.fit("smear", kernels.line(length, degrees))

        pits, middle = fft.fftshift(self._pits()), self.shape[0] // 2
        pits = (pits * (pits == cv2.erode(pits, np.ones((3, 3), np.uint8))))[middle:]
        rows, columns = np.unravel_index(np.argsort(pits, axis=None)[:PITS], pits.shape)
        ends = np.column_stack([columns - middle, rows]).astype(float)
        end, best = max(((end, fit(end)) for end in ends), key=lambda each: each[1].match)
        for step in (0.7, 0.35, 0.17) if best.match > 0.2 else ():
            near = (end + move for move in product((-step, 0, step), repeat=2) if any(move))
            end, best = max((end, best), *((each, fit(each)) for each in near), key=lambda each: each[1].match)
        return best

    def defocus(self) -> Fit:
        """The disc that fits best."""

        def best(diameters: np.ndarray) -> tuple[float, Fit]:
            fits = ((size, self.fit("defocus", kernels.disc(size * self.shrink))) for size in diameters)
            return max(fits, key=lambda each: each[1].match)

        diameter, fit = best(np.geomspace(4, min(16, self.shape[0] / 4), 14))
        return best(diameter * np.linspace(0.95, 1.05, 5))[1] if fit.match > 0.2 else fit
