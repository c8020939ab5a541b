"""Deciding whether a picture is blurred, and whether its blur is known well enough to undo.

The limits were chosen on sharp photos of ropes, steel, bolts, cars and power lines, and on the same blurred by known
kernels, so that no sharp one passes. Two or three numbers fix a smear or a defocus, which a scene's own pattern can
hardly imitate; a free-form kernel can take any pattern in, so it has more to prove.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from inspectcli.ops.blur import edges, kernels
from inspectcli.ops.blur.patches import best_patches
from inspectcli.ops.blur.spectrum import SIDE, Fit, Spectrum

SMALLEST_MEASURED, SMALLEST_ESTIMATED = 24, 64
BLURRED = 1.3
"""The sigma of edges from which a picture counts as blurred. Large photos and upscaled frames come just under it."""
LOPSIDED = 0.8
"""Or, for a second look, by how much the sigma in one direction exceeds that in another."""
PIT = 0.11
SURE_SMEAR, SMEAR, DEFOCUS, SHAKE = 0.72, 0.48, 0.4, 0.48
"""The matches with the spectrum that each kind of kernel needs."""
MOST_GRAIN = 2.4
SOFT = 1.6, 4.0
"""The sigmas between which an even softness with no pattern of its own is taken for defocus."""
SHORTEST = 4


@dataclass(frozen=True, slots=True)
class Diagnosis:
    extent: float
    """The blur's length in pixels: about 1 to 4 for a sharp picture, and 0 where there is no edge to measure."""
    blurred: bool = False
    fit: Fit | None = None
    """The kernel, if it can be trusted."""
    noise: float = 0


def glance(grey: np.ndarray) -> tuple[edges.Edges | None, bool]:
    """An 8-bit picture's edges, and whether it might be blurred."""
    if (side := min(SIDE, *grey.shape)) < SMALLEST_MEASURED:
        return None, False
    patches = best_patches(grey, side, min(6, math.ceil(grey.size / side**2 / 4)))
    if not (found := edges.measure(patches)):
        return None, False
    suspect = found.widest >= BLURRED or found.widest**2 - found.narrowest**2 >= LOPSIDED**2
    # Fine texture stays grainy under a smear, and so does noise, so that their edges look sharp.
    return found, suspect or (side >= SMALLEST_ESTIMATED and Spectrum(patches[:3]).deepest_pit() > PIT)


def diagnose(grey: np.ndarray) -> Diagnosis:
    """What is wrong with an 8-bit picture, if anything."""
    found, suspect = glance(grey)
    if not (found and suspect) or min(grey.shape) < SMALLEST_ESTIMATED:
        return Diagnosis(found.extent, found.widest >= BLURRED) if found else Diagnosis(0)
    spectra = [spectrum_of(grey, shrink) for shrink in (1, 2, 4) if shrink == 1 or min(grey.shape) >= 2 * SIDE * shrink]
    smear = max((spectrum.smear() for spectrum in spectra), key=lambda fit: fit.match)
    fit = smear if _holds(smear, SURE_SMEAR) else _other_than_sure_smear(grey, found, spectra, smear)
    if fit:
        return Diagnosis(kernels.spread(fit.kernel)[0], True, fit, spectra[0].noise)
    return Diagnosis(found.extent, found.widest >= BLURRED or _holds(smear, 0.8 * SMEAR))


def spectrum_of(grey: np.ndarray, shrink: int = 1) -> Spectrum:
    if shrink > 1:
        grey = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return Spectrum(best_patches(grey, min(SIDE, *grey.shape), 16, unclipped=True), shrink)


def _holds(fit: Fit, match: float, depth: float = 0.45) -> bool:
    return fit.match >= match and depth <= fit.depth <= 2.2 and kernels.spread(fit.kernel)[0] >= SHORTEST


def _other_than_sure_smear(grey: np.ndarray, found: edges.Edges, spectra: list[Spectrum], smear: Fit) -> Fit | None:
    defocus = max((spectrum.defocus() for spectrum in spectra[:2]), key=lambda fit: fit.match)
    if _holds(defocus, DEFOCUS, 0.3) and defocus.match > smear.match and found.narrowest > 0.5:
        return defocus
    shake = _shake(grey, spectra)
    if _holds(smear, SMEAR) and not (shake and shake.match > smear.match + 0.08):
        return smear
    if shake and (found.widest >= BLURRED or shake.match >= SHAKE + 0.1):
        return shake
    if SOFT[0] <= found.finest and found.widest <= min(SOFT[1], 1.5 * found.narrowest):
        # Too small a Gaussian only does less good, whereas too large a one draws halos.
        weights = cv2.getGaussianKernel(2 * math.ceil(2.5 * found.finest) + 1, math.sqrt(found.finest**2 - 0.8**2))
        return Fit("defocus", kernels.centred(weights @ weights.T), 0, 0)
    return None


def _shake(grey: np.ndarray, spectra: list[Spectrum]) -> Fit | None:
    from inspectcli.ops.blur.estimate import estimate

    reach = min(min(grey.shape) / 14, max(24, max(grey.shape) / 25), 96)
    kernel, grain = estimate(grey, reach, spectra[0].noise)
    roomy = [spectrum for spectrum in spectra if len(kernel) <= 0.75 * spectrum.shape[0] * spectrum.shrink]
    if not roomy or grain > MOST_GRAIN:
        return None
    fit = roomy[0].fit("shake", kernel)
    return fit if _holds(fit, SHAKE, 0.6) else None
