"""One augmented copy of a picture and its labels, by the operations that training uses too."""

from dataclasses import dataclass, replace

import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.records import Findings
from inspectcli.ops import warps

BLURRED_SHARE = 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    """The most that each operation may do; 0 turns it off."""

    perspective: float = 0.08
    """How far each corner may move, as a share of the picture's side."""
    rotate: float = 15
    """Degrees either way."""
    mirror: bool = True
    size: tuple[int, int] | None = None
    """Cut a window of this size that holds one object whole. Without it, a copy keeps its size and every object."""
    brightness: float = 0.25
    noise: float = 8
    """The standard deviation, in grey levels."""
    blur: int = 9
    """The length of the motion blur in pixels, on `BLURRED_SHARE` of the copies."""


def augmented(
    pixels: np.ndarray, findings: Findings, recipe: Recipe, rng: np.random.Generator
) -> tuple[np.ndarray, Findings, np.ndarray]:
    """An 8-bit picture's copy, its labels, and the 3 x 3 map from the picture to the copy."""
    height, width = pixels.shape[:2]
    findings = replace(findings, boxes=boxes.clip(findings.boxes, width, height))
    matrix = warps.turning(rng.uniform(-recipe.rotate, recipe.rotate)) @ warps.tilting(
        rng, width, height, recipe.perspective
    )
    if recipe.mirror:
        matrix = warps.mirroring(rng) @ matrix
    size = recipe.size or (width, height)
    matrix = _framed(matrix, findings.boxes, (width, height), recipe.size, rng)
    pixels = warps.warp(pixels, matrix, *size)
    if recipe.blur > 1 and rng.random() < BLURRED_SHARE:
        pixels = warps.smear(pixels, rng.uniform(2, recipe.blur), rng.uniform(0, 180))
    if recipe.brightness:
        pixels = warps.relight(pixels, rng, recipe.brightness)
    if recipe.noise:
        pixels = warps.add_noise(pixels, rng, rng.uniform(0, recipe.noise))
    return pixels, _followed(findings, matrix, size), matrix


def _framed(
    matrix: np.ndarray,
    objects: np.ndarray,
    picture: tuple[int, int],
    size: tuple[int, int] | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """The map followed by the wire-rope paper's containing crop, zoomed out if what it must hold is larger."""
    window = size or picture
    moved = boxes.transform(np.vstack([objects, (0, 0, *picture)]), matrix)
    if not len(objects):
        holding = None
    elif size:
        holding = moved[rng.integers(len(objects))]
    else:
        holding = np.concatenate([moved[:-1, :2].min(axis=0), moved[:-1, 2:].max(axis=0)])
    zoom = 1 if holding is None else min(1, *(window / np.maximum(holding[2:] - holding[:2], 1)))
    reach = moved[-1] * zoom
    if not size:  # The copy stays centred unless an object needs otherwise.
        corner = (reach[:2] + reach[2:] - window) / 2
        left, top = (
            corner
            if holding is None
            else np.minimum(np.maximum(corner, holding[2:] * zoom - window), holding[:2] * zoom)
        )
    else:
        left, top = warps.place_window(
            rng, reach.tolist(), *window, None if holding is None else (holding * zoom).tolist()
        )
    return warps.shifting(-left, -top) @ warps.scaling(zoom, zoom) @ matrix


def _followed(findings: Findings, matrix: np.ndarray, size: tuple[int, int]) -> Findings:
    """The labels on the copy. A mask gives a tighter box than the turned corners of the old one do."""
    moved = boxes.transform(findings.boxes, matrix)
    cut, shown = warps.in_view(moved, *size)
    found = replace(findings, boxes=cut.round(2), masks=findings.masks.copy())
    for index in np.flatnonzero(found.masks):
        found.masks[index] = mask = warps.warp_mask(found.masks[index], matrix, *size)
        if masks.area(mask):
            found.boxes[index], shown[index] = masks.box(mask), True
        elif not np.allclose(cut[index], moved[index], atol=1e-3):
            shown[index] = False
    return found[shown]
