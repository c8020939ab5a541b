"""Adaptive gamma on the illumination (Retinex), after the missing-pin paper of Yu, Han and Jia.

The illumination L is a wide blur of V = max(R, G, B), and the result is picture / L x L ^ gamma. The paper's gamma is
lost; ours is 1 - strength x (1 - (L + a) / (1 + a)) with a = 1 - mean(L). The strength is 0 for a well-lit picture,
up to 1 for one with deep shade, and for a dark one whatever brings the mean illumination to `TARGET`.
"""

from functools import reduce

import cv2
import numpy as np

from inspectcli.core.pixels import Levels, fitted_size, levels, without_alpha

MAP_SIDE, SIGMA = 64, 4.0
"""The illumination is smooth, so it is worked out on a thumbnail, with a blur of a sixteenth of the longer side."""
TARGET = 0.48
DARK, LIT = 0.2, 0.3
"""Correction fades out between these mean illuminations."""
DEEP_SHADE, SHADE = 0.05, 0.13
"""And between these for the darkest third of an unevenly lit picture."""
GREY_HIGHLIGHTS, WHITE_HIGHLIGHTS = 0.5, 0.8
"""A picture is not dark, only shaded, when its brightest 3% reach the second of these."""
MAX_GAIN, KNEE = 16, 0.7
STRIP_PIXELS = 1 << 16


def gains(pixels: np.ndarray, scale: Levels) -> np.ndarray | None:
    """A small map of the factors that light a picture evenly, or None if it is well exposed."""
    height, width = pixels.shape[:2]
    across, down = fitted_size(width, height, MAP_SIDE)
    samples = cv2.resize(pixels, (4 * across, 4 * down), interpolation=cv2.INTER_NEAREST_EXACT)
    value = np.nan_to_num((_value(without_alpha(samples)).astype(np.float32) - scale[0]) / (scale[1] - scale[0]))
    light = cv2.GaussianBlur(cv2.resize(value, (across, down), interpolation=cv2.INTER_AREA), (0, 0), SIGMA).clip(
        1e-3, 1
    )
    mean = float(light.mean())
    darkness = np.interp(mean, (DARK, LIT), (1, 0))
    darkness *= np.interp(np.quantile(value, 0.97), (GREY_HIGHLIGHTS, WHITE_HIGHLIGHTS), (1, 0))
    shade = np.interp(np.quantile(light, 1 / 3), (DEEP_SHADE, SHADE), (1, 0))
    if max(darkness, shade) < 0.05:
        return None
    lift = -np.log(light) * (1 - light) / (2 - mean)  # The logarithm of the gain at strength 1.
    strengths = np.linspace(0, 2.5, 26, dtype=np.float32)
    means = (light * np.exp(strengths[:, None, None] * lift)).mean(axis=(1, 2))
    strength = max(shade, np.interp(mean + darkness * (TARGET - mean), means, strengths))
    return np.minimum(np.exp(strength * lift), MAX_GAIN).astype(np.float32)


def enhance(pixels: np.ndarray, scale: Levels | None = None) -> np.ndarray | None:
    """The corrected picture at its own depth, or None if it needs no correction. Measurements in floats never do."""
    if pixels.dtype.kind == "f":
        return None
    scale = scale or levels(pixels)
    if (small := gains(pixels, scale)) is None:
        return None
    height, width = pixels.shape[:2]
    result = np.empty_like(pixels) if without_alpha(pixels).shape == pixels.shape else pixels.copy()
    source, target = without_alpha(pixels), without_alpha(result)
    # The gains are stretched to full width once, and to full height strip by strip, whose floats stay in the cache.
    wide = cv2.resize(small, (width, len(small)))
    blend = cv2.resize(np.eye(len(small), dtype=np.float32), (len(small), height))
    rows = max(1, STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip, near = source[top : top + rows], np.flatnonzero(blend[top : top + rows].any(axis=0))
        factor = _softened(blend[top : top + rows, near] @ wide[near], _value(strip), scale[1])
        lit = cv2.cvtColor(factor, cv2.COLOR_GRAY2RGB) if strip.ndim == 3 else factor  # One factor keeps the hue.
        lit *= strip
        target[top : top + rows] = cv2.convertScaleAbs(lit) if pixels.dtype == np.uint8 else lit.round()
    return result


def _softened(gain: np.ndarray, value: np.ndarray, white: float) -> np.ndarray:
    """Gains that bend above `KNEE` so that only white becomes white: a bright part on dark ground keeps its detail."""
    lit = gain * value
    bright = np.flatnonzero(lit > KNEE * white)
    full, wanted = gain.ravel()[bright], lit.ravel()[bright] / white
    over = wanted - KNEE
    gain.ravel()[bright] *= (KNEE + over / (1 + over * (1 / (1 - KNEE) - 1 / (full - KNEE)))) / wanted
    return gain


def _value(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else reduce(np.maximum, cv2.split(pixels))
