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
from inspectcli.ops.blur.patches import best_patches, quarters
from inspectcli.ops.blur.spectrum import SIDE, Fit, Kind, Spectrum, spectra_of

SMALLEST_MEASURED, SMALLEST_ESTIMATED = 24, 64
CRISP = 0.35
ABRUPT = 0.16
"""Narrow edges this abrupt in every direction leave no room for a blur of 5 px."""
DOUBTFUL, WIDE, BLURRED = 0.85, 1.3, 1.5
"""The sigmas of edges from which a smear or defocus is looked for, a shake is, and a picture counts as blurred."""
LARGE = 1500
"""Sharp photos with a longer side than this have wider edges."""
SURE_SMEAR, SMEAR, DEFOCUS, SHAKE, HINT = 0.62, 0.45, 0.42, 0.44, 0.33
"""The matches with the spectrum that each kind of kernel needs, and the one that is worth a closer look."""
LONG, LONG_SHAKE = (20, 45), 0.65
"""Between these lengths a shake comes to need that match: a long one has room for a rope's strands."""
LEAD = 0.2
SHARED = 0.17
"""Without this much of the same ripples all over the picture, no shake or defocus is looked for."""
HUGE, SLIGHT = 2000, 200
"""With a longer side above the first, a blur that fits into it more often than the second is slight."""
SURE = {"smear": SURE_SMEAR, "defocus": 0.52, "shake": 0.72}
"""The matches that slight blur needs. Most such photos have a trace of it, and gain less than a halo costs them."""
SOFT = 1.6, 3.0
"""The sigmas between which an even softness with no pattern of its own is taken for defocus."""
SHORTEST = 4


@dataclass(frozen=True, slots=True)
class Diagnosis:
    extent: float
    """The blur's length in pixels: about 1 to 5 for a sharp picture, and 0 where there is no edge to measure."""
    blurred: bool = False
    fit: Fit | None = None
    """The kernel, if it can be trusted."""
    noise: float = 0


def glance(grey: np.ndarray) -> tuple[edges.Edges | None, bool]:
    """An 8-bit picture's edges, and whether it might be blurred."""
    if (side := min(SIDE, *grey.shape)) < SMALLEST_MEASURED:
        return None, False
    patches = best_patches(grey, side, min(6, math.ceil(grey.size / side**2 / 4)))
    # The best patches may hold a burnt-in time stamp, so the even-ranked ones speak first.
    early = edges.measure(patches[1::2]) if len(patches) > 4 else None
    if not (found := early if early and _is_plainly_sharp(early) else edges.measure(patches)):
        return None, False
    if _is_plainly_sharp(found):
        return found, False
    if side < SMALLEST_ESTIMATED or found.widest >= WIDE * _unit(grey):
        return found, found.widest >= DOUBTFUL
    # A shake that lingers leaves sharp edges with ghosts beside them, and fine texture stays grainy under a smear.
    patches, soft = patches[:3], found.widest >= DOUBTFUL
    if found.widest >= CRISP and Spectrum(quarters(patches)).shared > (0.1 if soft else 0.25):
        return found, True
    return found, Spectrum(patches).likeliest_match() > HINT


def _is_plainly_sharp(found: edges.Edges) -> bool:
    return found.widest < DOUBTFUL and found.abruptness >= ABRUPT


def _unit(grey: np.ndarray) -> float:
    return math.sqrt(max(1, max(grey.shape) / LARGE))


def is_wide(found: edges.Edges, grey: np.ndarray) -> bool:
    """Whether edges alone show blur. One direction is not enough, as a scene can be smooth in it."""
    unit = _unit(grey)
    if found.widest < BLURRED * unit or found.narrowest < DOUBTFUL * unit:
        return False
    # The most detailed parts may be smooth shading, such as strands, so one clean edge elsewhere clears the picture.
    everywhere = edges.measure(best_patches(grey, min(SIDE, *grey.shape), 24, unclipped=True))
    return not everywhere or everywhere.cleanest >= CRISP


def diagnose(grey: np.ndarray, *, bold: bool = False) -> Diagnosis:
    """What is wrong with an 8-bit picture, if anything. A method that can take a wrong smear back may be `bold`."""
    found, suspect = glance(grey)
    if not found:
        return Diagnosis(0)
    if not suspect or min(grey.shape) < SMALLEST_ESTIMATED:
        return Diagnosis(found.extent, is_wide(found, grey))
    spectra, smear = _smear(grey)
    fit = _trusted(grey, found, spectra, smear) or (smear if bold and _plausible(smear) else None)
    if fit and _worthwhile(fit, grey):
        return Diagnosis(kernels.spread(fit.kernel)[0], True, fit, spectra[0].noise)
    likely = smear.depth < 1.3 and found.widest >= CRISP and _worthwhile(smear, grey)
    if likely and (_holds(smear, 0.58, 0.72) or (_holds(smear, 0.4, 0.3) and smear.lead >= LEAD / 2)):
        return Diagnosis(kernels.spread(smear.kernel)[0], True)
    hinted = likely and found.widest >= BLURRED and _holds(smear, HINT, 0.4) and smear.lead > 0
    return Diagnosis(found.extent, hinted or is_wide(found, grey))


def given(grey: np.ndarray, kernel: np.ndarray) -> Diagnosis:
    """The diagnosis of a picture whose kernel the user knows. It has none if the picture plainly contradicts it."""
    from inspectcli.ops.blur.restore import misfit_under

    if not (found := glance(grey)[0]):
        return Diagnosis(0)
    spectra = list(spectra_of(grey))
    fit = _judged(spectra, "given", kernel) or Fit("given", kernel, 0, 1)
    # A Gaussian leaves no ripples to look for, but then neither does it leave crisp edges.
    contradicted = fit.depth < 0.2 and (found.widest < CRISP or misfit_under(grey, kernel) > max(1.7, spectra[0].noise))
    if len(kernel) > min(grey.shape) or contradicted:
        return Diagnosis(found.extent, found.widest >= WIDE)
    return Diagnosis(kernels.spread(kernel)[0], True, fit, spectra[0].noise)


def _smear(grey: np.ndarray) -> tuple[list[Spectrum], Fit]:
    """The best smear, and the spectra that it took to find it."""
    spectra, fits = [], []
    for spectrum in spectra_of(grey):
        spectra.append(spectrum)
        fits.append(spectrum.smear())
        if _sure(fits[-1]) and fits[-1].lead >= 2 * LEAD:
            break
    return spectra, max(fits, key=lambda fit: fit.merit)


def _sure(smear: Fit) -> bool:
    return _holds(smear, SURE_SMEAR, 0.68) and smear.lead >= LEAD


def _plausible(smear: Fit) -> bool:
    return smear.lead > LEAD / 2 and (
        _holds(smear, SURE_SMEAR, 0.68) or (smear.lead >= LEAD and _holds(smear, 0.4, 0.35))
    )


def _defocus(spectra: list[Spectrum], smear: Fit) -> Fit | None:
    if spectra[0].shared < SHARED:
        return None
    fit = max((spectrum.defocus() for spectrum in spectra[:2]), key=lambda fit: fit.match)
    # A picture that was enlarged twice has the first valley of a small disc. A far wider softness bends the spectrum
    # much as such a valley does, but more deeply.
    match = DEFOCUS if kernels.spread(fit.kernel)[0] > 4.7 else SURE["defocus"]
    return fit if _holds(fit, match, 0.3) and fit.depth < 1.3 and fit.match > smear.match else None


def _worthwhile(fit: Fit, grey: np.ndarray) -> bool:
    slight = max(grey.shape) > max(HUGE, SLIGHT * kernels.spread(fit.kernel)[0])
    return not slight or (fit.match >= SURE[fit.kind] and 0.68 <= fit.depth <= 1.5)


def _judged(spectra: list[Spectrum], kind: Kind, kernel: np.ndarray) -> Fit | None:
    """By the finest spectrum that has room for the kernel."""
    roomy = (spectrum for spectrum in spectra if len(kernel) <= 0.75 * spectrum.shape[0] * spectrum.shrink)
    return next((spectrum.fit(kind, kernel) for spectrum in roomy), None)


def _holds(fit: Fit, match: float, depth: float) -> bool:
    return fit.match >= match and depth <= fit.depth <= 2.2 and kernels.spread(fit.kernel)[0] >= SHORTEST


def _trusted(grey: np.ndarray, found: edges.Edges, spectra: list[Spectrum], smear: Fit) -> Fit | None:
    if _sure(smear):
        return smear
    straight, unit = _holds(smear, SMEAR, 0.38) and smear.lead >= LEAD, _unit(grey)
    if found.widest >= DOUBTFUL and found.narrowest >= CRISP and (defocus := _defocus(spectra, smear)):
        return defocus
    # Wires repeat all over a picture too, but they favour no length of smear, whereas most shakes have a straight part.
    trailed = found.widest >= WIDE or (found.widest >= DOUBTFUL and smear.lead >= 0.05) or smear.lead >= LEAD / 2
    if found.widest >= 2 * unit or (trailed and spectra[0].shared >= SHARED * unit):
        shake = _shake(grey, spectra, SHAKE if found.widest >= WIDE else SHAKE + 0.12)
        if shake and found.widest < DOUBTFUL and kernels.spread(shake.kernel)[0] > LONG[1]:
            shake = None  # So long a trail would have widened the edges.
        if shake and not (straight and smear.match + 0.05 > shake.match):
            return shake
    if straight:
        return smear
    if SOFT[0] * unit <= found.finest and found.widest <= min(SOFT[1], 1.5 * found.narrowest):
        # Too small a Gaussian only does less good, whereas too large a one draws halos.
        weights = cv2.getGaussianKernel(2 * math.ceil(2.5 * found.finest) + 1, math.sqrt(found.finest**2 - 0.8**2))
        return Fit("defocus", kernels.centred(weights @ weights.T), 0, 0)
    return None


def _shake(grey: np.ndarray, spectra: list[Spectrum], match: float) -> Fit | None:
    from inspectcli.ops.blur.estimate import estimate

    reach = min(min(grey.shape) / 14, max(24, max(grey.shape) / 25), 96)
    if (kernel := estimate(grey, reach, spectra[0].noise)) is None:
        return None
    fit = _judged(spectra, "shake", kernel)
    # A shake is a thin trail. A blob would turn any smooth shading into flat patches with hard edges.
    thin = 1 / np.square(kernel).sum() <= 0.6 * (length := kernels.spread(kernel)[0]) ** 2
    match = max(match, float(np.interp(length, LONG, (SHAKE, LONG_SHAKE))))
    return fit if fit and thin and _holds(fit, match, 0.65) and fit.depth <= 1.6 else None
