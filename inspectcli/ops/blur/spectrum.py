"""The evidence for a kernel in a picture's power spectrum.

Blur carves its own pattern of valleys into the spectrum of any scene. A scene that is merely smooth, a soft lens and
upscaling all lower the spectrum too, but evenly, and so leave no such ripples.

Every picture passes through here, so it uses numpy's transforms and spares sharp ones the import of scipy.
"""

import math
from dataclasses import dataclass, replace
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
HOPELESS = 0.22
SECTORS = 60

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
    lead: float = 0
    """How much better a smear matches than a shorter or longer one. A scene's own grain suits every length alike."""

    @property
    def merit(self) -> float:
        return self.match + min(self.lead, 0.3)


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
        angles = np.arctan2(steps[:, None], fft.rfftfreq(side)) / np.pi + 0.5
        self.sectors = (angles * SECTORS).round().astype(int).ravel() % SECTORS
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
        middle = np.sort(trend[plan.middle])
        self.noise = max(0.3, math.exp(middle[len(middle) // 10] / 2))
        """The noise's sigma, at frequencies where JPEG has not yet removed it."""
        self._noise_share = (self.noise**2 / np.exp(trend)).clip(0.03, 1)
        self._weights = (1 - self._noise_share) * plan.band
        self._sector_weights = np.bincount(plan.sectors, self._weights.ravel(), SECTORS) + 1e-6
        self.ripples = self._without_rays(level - trend)

    def _without_rays(self, ripples: np.ndarray) -> np.ndarray:
        """Less the mean of each direction. Parallel wires raise a ray that would pass for a smear along them."""
        sectors = self._plan.sectors
        means = np.bincount(sectors, (self._weights * ripples).ravel(), SECTORS) / self._sector_weights
        return ripples - means.astype(np.float32)[sectors].reshape(ripples.shape)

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
        return self._without_rays(level - self._windowed(level, self._plan.trend))

    def fit(self, kind: Kind, kernel: np.ndarray) -> Fit:
        expected = self._expected(kernel)
        weighted = self._weights * expected
        shared, own = float((weighted * self.ripples).sum()), float((weighted * expected).sum()) + 1e-6
        return Fit(kind, kernel, shared / math.sqrt(own * (self._weights * self.ripples**2).sum() + 1e-6), shared / own)

    def shared_with(self, other: Spectrum) -> float:
        """The covariance of two spectra's ripples. Blur of any shape is the same all over a picture; a scene is not."""
        weights = np.sqrt(self._weights * other._weights) * np.exp(-((self._plan.radius / 0.3) ** 2))
        return float((weights * self.ripples * other.ripples).sum() / (weights.sum() + 1e-6))

    def _pits(self, count: int) -> np.ndarray:
        """The xy places of the deepest pits in the cepstrum. A smear leaves one at its own length and angle."""
        cepstrum = fft.irfft2(self.ripples.clip(None, 1) * self._weights, self.shape) * self._plan.lengths
        pits, middle = fft.fftshift(cepstrum), self.shape[0] // 2
        pits = (pits * (pits == cv2.erode(pits, np.ones((3, 3), np.uint8))))[middle:]
        rows, columns = np.unravel_index(np.argpartition(pits, count, axis=None)[:count], pits.shape)
        return np.column_stack([columns - middle, rows]).astype(float)

    def _line(self, end: np.ndarray) -> Fit:
        length, degrees = math.hypot(*end) * self.shrink, math.degrees(math.atan2(-end[1], end[0]))
        return self.fit("smear", kernels.line(length, degrees))

    def _weighed(self, end: np.ndarray) -> Fit:
        fit = self._line(end)
        if fit.match < HOPELESS:
            return fit
        return replace(fit, lead=fit.match - max(self._line(end * factor).match for factor in (0.72, 1.35)))

    def likeliest_match(self) -> float:
        """A quick sign of a smear."""
        return self._line(self._pits(1)[0]).match

    def smear(self) -> Fit:
        """The straight smear that fits best."""
        end, best = max(((end, self._weighed(end)) for end in self._pits(PITS)), key=lambda each: each[1].merit)
        if best.match < HOPELESS or best.lead < 0.05:
            return best
        for step in (0.7, 0.35, 0.17):
            near = (end + move for move in product((-step, 0, step), repeat=2) if any(move))
            end, best = max((end, best), *((each, self._line(each)) for each in near), key=lambda each: each[1].match)
        return self._weighed(end)

    def defocus(self) -> Fit:
        """The disc that fits best."""

        def best(diameters: np.ndarray) -> tuple[float, Fit]:
            fits = ((size, self.fit("defocus", kernels.disc(size * self.shrink))) for size in diameters)
            return max(fits, key=lambda each: each[1].match)

        diameter, fit = best(np.geomspace(4, min(16, self.shape[0] / 4), 14))
        return best(diameter * np.linspace(0.95, 1.05, 5))[1] if fit.match > HOPELESS else fit
