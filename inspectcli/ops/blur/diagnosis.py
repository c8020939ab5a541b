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
from inspectcli.ops.blur.spectrum import SIDE, Fit, Kind, Spectrum

SMALLEST_MEASURED, SMALLEST_ESTIMATED = 24, 64
CRISP = 0.35
DOUBTFUL, WIDE, BLURRED = 0.85, 1.3, 1.5
"""The sigmas of edges from which a smear or defocus is looked for, a shake is, and a picture counts as blurred."""
LARGE = 1500
"""Sharp photos with a longer side than this have wider edges."""
SURE_SMEAR, SMEAR, DEFOCUS, SHAKE, HINT = 0.62, 0.45, 0.42, 0.44, 0.33
"""The matches with the spectrum that each kind of kernel needs, and the one that is worth a closer look."""
LEAD = 0.2
MOST_GRAIN = 2.2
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
    if not (found := edges.measure(patches)):
        return None, False
    if found.widest >= DOUBTFUL or side < SMALLEST_ESTIMATED:
        return found, found.widest >= DOUBTFUL
    # Fine texture stays grainy under a smear, and a shake that lingers leaves sharp edges with ghosts beside them.
    return found, Spectrum(patches[:3]).likeliest_match() > HINT or _haunted(found, patches[:3])


def _haunted(found: edges.Edges, patches: np.ndarray) -> bool:
    """Whether different parts of the picture have the same ripples in their spectra."""
    if found.widest < CRISP or patches.shape[1] < SIDE:
        return False
    quarters = patches.reshape(-1, 2, SIDE // 2, 2, SIDE // 2).swapaxes(2, 3).reshape(-1, SIDE // 2, SIDE // 2)
    shared = Spectrum(quarters[::2]).shared_with(Spectrum(quarters[1::2]))
    return shared > (0.12 if found.widest >= DOUBTFUL else 0.25)


def is_wide(found: edges.Edges, grey: np.ndarray) -> bool:
    """Whether edges alone show blur. One direction is not enough, as a scene can be smooth in it."""
    unit = math.sqrt(max(1, max(grey.shape) / LARGE))
    return found.widest >= BLURRED * unit and found.narrowest >= DOUBTFUL * unit


def diagnose(grey: np.ndarray) -> Diagnosis:
    """What is wrong with an 8-bit picture, if anything."""
    found, suspect = glance(grey)
    if not found:
        return Diagnosis(0)
    wide = is_wide(found, grey)
    if not suspect or min(grey.shape) < SMALLEST_ESTIMATED:
        return Diagnosis(found.extent, wide)
    spectra = _spectra(grey)
    smear = max((spectrum.smear() for spectrum in spectra), key=lambda fit: fit.merit)
    if fit := _trusted(grey, found, spectra, smear):
        return Diagnosis(kernels.spread(fit.kernel)[0], True, fit, spectra[0].noise)
    if _holds(smear, 0.58, 0.72) or (_holds(smear, 0.4, 0.3) and smear.lead >= LEAD / 2):
        return Diagnosis(kernels.spread(smear.kernel)[0], True)
    return Diagnosis(found.extent, wide or (found.widest >= BLURRED and _holds(smear, HINT, 0.4) and smear.lead > 0))


def given(grey: np.ndarray, kernel: np.ndarray) -> Diagnosis:
    """The diagnosis of a picture whose kernel the user knows. It has none if the picture plainly contradicts it."""
    from inspectcli.ops.blur.restore import misfit_under

    if not (found := glance(grey)[0]):
        return Diagnosis(0)
    spectra = _spectra(grey)
    fit = _judged(spectra, "given", kernel) or Fit("given", kernel, 0, 1)
    # A Gaussian leaves no ripples to look for, but then neither does it leave crisp edges.
    contradicted = fit.depth < 0.2 and (found.widest < CRISP or misfit_under(grey, kernel) > max(1.7, spectra[0].noise))
    if len(kernel) > min(grey.shape) or contradicted:
        return Diagnosis(found.extent, found.widest >= WIDE)
    return Diagnosis(kernels.spread(kernel)[0], True, fit, spectra[0].noise)


def _spectra(grey: np.ndarray) -> list[Spectrum]:
    """At full size and, for long blurs, at a half and a quarter."""
    spectra = []
    for shrink in (1, 2, 4):
        spectra.append(Spectrum(best_patches(grey, min(SIDE, *grey.shape), 16, unclipped=True), shrink))
        if min(grey.shape) < 3 * SIDE * shrink**0.5:
            break
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return spectra


def _judged(spectra: list[Spectrum], kind: Kind, kernel: np.ndarray) -> Fit | None:
    """By the finest spectrum that has room for the kernel."""
    roomy = (spectrum for spectrum in spectra if len(kernel) <= 0.75 * spectrum.shape[0] * spectrum.shrink)
    return next((spectrum.fit(kind, kernel) for spectrum in roomy), None)


def _holds(fit: Fit, match: float, depth: float) -> bool:
    return fit.match >= match and depth <= fit.depth <= 2.2 and kernels.spread(fit.kernel)[0] >= SHORTEST


def _trusted(grey: np.ndarray, found: edges.Edges, spectra: list[Spectrum], smear: Fit) -> Fit | None:
    straight = _holds(smear, SMEAR, 0.38) and smear.lead >= LEAD
    if straight and _holds(smear, SURE_SMEAR, 0.68):
        return smear
    if found.widest >= DOUBTFUL:
        defocus = max((spectrum.defocus() for spectrum in spectra[:2]), key=lambda fit: fit.match)
        # A far wider softness bends the spectrum much as a disc's first valley does, but more deeply.
        if _holds(defocus, DEFOCUS, 0.3) and defocus.depth < 1.3 and defocus.match > smear.match:
            return defocus
    lopsided = found.widest > 1.05 and found.widest**2 - found.narrowest**2 >= DOUBTFUL**2
    hinted = _holds(smear, HINT, 0.3) and smear.lead >= LEAD / 2
    if found.widest >= WIDE or lopsided or hinted or _haunted(found, best_patches(grey, spectra[0].shape[0], 3)):
        shake = _shake(grey, spectra, SHAKE if found.widest >= WIDE else SHAKE + 0.12)
        if shake and not (straight and smear.match + 0.05 > shake.match):
            return shake
    if straight:
        return smear
    if SOFT[0] <= found.finest and found.widest <= min(SOFT[1], 1.5 * found.narrowest):
        # Too small a Gaussian only does less good, whereas too large a one draws halos.
        weights = cv2.getGaussianKernel(2 * math.ceil(2.5 * found.finest) + 1, math.sqrt(found.finest**2 - 0.8**2))
        return Fit("defocus", kernels.centred(weights @ weights.T), 0, 0)
    return None


def _shake(grey: np.ndarray, spectra: list[Spectrum], match: float) -> Fit | None:
    from inspectcli.ops.blur.estimate import estimate

    reach = min(min(grey.shape) / 14, max(24, max(grey.shape) / 25), 96)
    kernel, grain = estimate(grey, reach, spectra[0].noise)
    fit = _judged(spectra, "shake", kernel)
    # A shake is a thin trail. A blob would turn any smooth shading into flat patches with hard edges.
    thin = 1 / np.square(kernel).sum() <= 0.6 * kernels.spread(kernel)[0] ** 2
    return fit if fit and thin and grain <= MOST_GRAIN and _holds(fit, match, 0.6) else None
