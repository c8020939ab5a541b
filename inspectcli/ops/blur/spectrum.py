"""The evidence for a kernel in a picture's power spectrum.

Blur carves its own pattern of valleys into the spectrum of any scene. A scene that is merely smooth, a soft lens and
upscaling all lower the spectrum too, but evenly, and so leave no such ripples.

Every picture passes through here, so it uses OpenCV's transforms: they are the fastest, and need no scipy.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import cv2
import numpy as np
from numpy import fft

from inspectcli.ops.blur import kernels
from inspectcli.ops.blur.patches import best_patches, quarters

SIDE = 128
TREND = 3.0
"""Whatever varies as slowly over the spectrum as a blur of this many pixels does belongs to the scene."""
PITS, RIVAL = 4, 0.6
"""How many pits may be tried as smears, and how deep they must be beside the deepest."""
SHALLOW, HOPELESS = 0.09, 0.22
"""A pit and a match that any scene has."""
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
    """What depends on the patches' side alone."""

    def __init__(self, side: int) -> None:
        window = np.hanning(side + 2)[1:-1].astype(np.float32)
        window /= np.linalg.norm(window)
        overlap, steps = fft.ifft(abs(fft.fft(window)) ** 2).real, fft.fftfreq(side).astype(np.float32)
        self.radius = radius = np.hypot(steps, steps[:, None])
        self.window, self.tilt = window * window[:, None], np.log(radius**2 + 1e-4)
        self.leak, self.trend = (
            _packed(overlap * overlap[:, None]),
            _packed(np.exp(-0.5 * (radius * side / TREND) ** 2)),
        )
        self.middle = np.flatnonzero((radius > 0.15) & (radius < 0.35))[::3]
        self.band = (radius > 2.5 / side) / (1 + (radius / 0.25) ** 4)
        self.low = np.exp(-((radius / 0.3) ** 2))
        self.sectors = (np.arctan2(steps[:, None], steps) / np.pi * SECTORS).round().astype(int).ravel() % SECTORS
        self.lengths = (radius * side > 3.5) & (radius < 0.4)


_plan = lru_cache(8)(_Plan)


def _packed(window: np.ndarray) -> np.ndarray:
    """A symmetric window over the lags, laid out as OpenCV packs the transform of a real array."""
    return cv2.dft(fft.ifft2(window).real.astype(np.float32))


def _windowed(spectrum: np.ndarray, window: np.ndarray) -> np.ndarray:
    return cv2.idft(cv2.dft(spectrum) * window, flags=cv2.DFT_SCALE)


def _power(values: np.ndarray) -> np.ndarray:
    waves: np.ndarray = cv2.dft(values, flags=cv2.DFT_COMPLEX_OUTPUT)
    waves *= waves
    return waves[..., 0] + waves[..., 1]


class Spectrum:
    """The mean logarithmic spectrum of (N, S, S) patches, less its trend, from a picture `shrink` times reduced."""

    def __init__(self, patches: np.ndarray, shrink: int = 1) -> None:
        self.patches, self.shape, self.shrink = patches, patches.shape[1:], shrink
        self._plan = plan = _plan(patches.shape[1])
        self._logs = np.log(np.array([_power((patch - cv2.mean(patch)[0]) * plan.window) for patch in patches]) + 0.02)
        # The logarithm of one noisy power is on average Euler's constant too low.
        level = self._logs.mean(axis=0) + np.euler_gamma
        trend = _windowed(level + plan.tilt, plan.trend) - plan.tilt
        middle = np.sort(trend.take(plan.middle))
        self.noise = max(0.3, math.exp(middle[len(middle) // 10] / 2))
        """The noise's sigma, at frequencies where JPEG has not yet removed it."""
        self._noise_share = (self.noise**2 / np.exp(trend)).clip(0.03, 1)
        self._weights = (1 - self._noise_share) * plan.band
        self._sector_weights = np.bincount(plan.sectors, self._weights.ravel(), SECTORS) + 1e-6
        self.ripples = self._without_rays(level - trend)
        self._energy = float(np.vdot(self._weights * self.ripples, self.ripples))

    def _without_rays(self, ripples: np.ndarray) -> np.ndarray:
        """Less the mean of each direction. Parallel wires raise a ray that would pass for a smear along them."""
        sectors = self._plan.sectors
        means = np.bincount(sectors, (self._weights * ripples).ravel(), SECTORS) / self._sector_weights
        return ripples - means.astype(np.float32)[sectors].reshape(ripples.shape)

    def _expected(self, kernel: np.ndarray) -> np.ndarray:
        """The ripples that a kernel would leave, as far as the window and the noise let them show."""
        if self.shrink > 1:
            kernel = np.pad(kernel, (0, -len(kernel) % self.shrink))
            kernel = kernel.reshape(2 * (len(kernel) // self.shrink, self.shrink)).sum(axis=(1, 3))
        whole, side = np.zeros(self.shape, np.float32), min(len(kernel), self.shape[0])
        whole[:side, :side] = kernel[:side, :side]
        power = abs(_windowed(_power(whole), self._plan.leak)) + 1e-5
        relative = power / np.exp(_windowed(np.log(power), self._plan.trend))
        level = np.log(relative * (1 - self._noise_share) + self._noise_share)
        return self._without_rays(level - _windowed(level, self._plan.trend))

    def fit(self, kind: Kind, kernel: np.ndarray) -> Fit:
        expected = self._expected(kernel)
        weighted = self._weights * expected
        shared, own = float(np.vdot(weighted, self.ripples)), float(np.vdot(weighted, expected)) + 1e-6
        return Fit(kind, kernel, shared / math.sqrt(own * self._energy + 1e-6), shared / own)

    @cached_property
    def shared(self) -> float:
        """The covariance of the ripples in two halves of the patches. Blur of any shape is the same all over a picture,
        and a scene is not."""
        if (count := len(self.patches)) == 1:
            return Spectrum(quarters(self.patches)).shared
        apart = self._logs[::2].mean(axis=0) - self._logs[1::2].mean(axis=0)
        apart = self._without_rays(apart - _windowed(apart, self._plan.trend))
        first = self.ripples + count // 2 / count * apart
        weights = self._weights * self._plan.low
        return float(np.vdot(weights * first, first - apart) / (weights.sum() + 1e-6))

    def _pits(self) -> Iterator[tuple[float, np.ndarray]]:
        """The deepest pits in the cepstrum, as depths and xy places. A smear leaves one at its own length and angle."""
        cepstrum = cv2.dft(np.minimum(self.ripples, 1) * self._weights, flags=cv2.DFT_COMPLEX_OUTPUT)[..., 0]
        depths, side = cepstrum / -(self._weights.sum() + 1e-6), self.shape[0]
        left = depths[: side // 2] * self._plan.lengths[: side // 2]
        left[0, side // 2 :] = 0  # The other half mirrors this one.
        for _ in range(PITS):
            y, x = divmod(int(left.argmax()), side)
            around = np.ix_(np.arange(y - 1, y + 2), np.arange(x - 1, x + 2) % side)
            near, left[around] = depths[around], 0
            place = np.array([(x + side // 2) % side - side // 2 + _peak(*near[1]), y + _peak(*near[:, 1])])
            yield float(near[1, 1]), place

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
        depth, end = next(self._pits())
        return self._line(end).match if depth >= SHALLOW else 0

    def smear(self) -> Fit:
        """The straight smear that fits best."""
        (deepest, first), *others = self._pits()
        ends = [first, *(end for depth, end in others if depth >= RIVAL * deepest)]
        end, best = max(((end, self._weighed(end)) for end in ends), key=lambda each: each[1].merit)
        if best.match < HOPELESS or best.lead < 0.05:
            return best
        for step in np.eye(2) / 2:
            end = end + step * _peak(self._line(end - step).match, best.match, self._line(end + step).match)
            best = replace(self._line(end), lead=best.lead)
        return best

    def defocus(self) -> Fit:
        """The disc that fits best."""

        def best(diameters: np.ndarray) -> tuple[float, Fit]:
            fits = ((size, self.fit("defocus", kernels.disc(size * self.shrink))) for size in diameters)
            return max(fits, key=lambda each: each[1].match)

        diameter, fit = best(np.geomspace(4, min(16, self.shape[0] / 4), 14))
        return best(diameter * np.linspace(0.95, 1.05, 5))[1] if fit.match > HOPELESS else fit


def spectra_of(grey: np.ndarray) -> Iterator[Spectrum]:
    """At full size and, for long blurs, at a half and a quarter."""
    for shrink in (1, 2, 4):
        yield Spectrum(best_patches(grey, min(SIDE, *grey.shape), 16, unclipped=True), shrink)
        if min(grey.shape) < 3 * SIDE * shrink**0.5:
            break
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _peak(before: float, middle: float, after: float) -> float:
    """How many steps from the middle of three values their top lies, up to one."""
    return max(-1, min(1, (after - before) / max(4 * middle - 2 * (before + after), 1e-6)))
