"""Training batches for a segmenter: augmented windows with their class numbers, most of them on a region."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from inspectcli.core.masks import IGNORE, index_map
from inspectcli.core.pixels import PADDING, fitted_size
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures
from inspectcli.ops import warps
from inspectcli.ops.topology import Shapes, located
from inspectcli.training.data import Dataset
from inspectcli.training.mask_plan import MaskPlan
from inspectcli.training.stock import Sheet, Supply, Visit

ON_REGION = 0.6
SPLICE = 0.5
"""How often part of a window shows another picture."""
UNWARPED = 0.4
"""How often a window with pixel-sized cells is only mirrored, since resampling blurs a hairline and its label."""
ZOOM, STRETCH, TILT = 0.35, 0.15, 12
LIGHT, TINT = 0.3, 0.08
RECOLOURED, SATURATION, GAMMA = 0.8, 0.4, 0.4
OVERHANG = 0.1
SPOTS = 128

type Spot = np.ndarray
"""The x and y of a point on a region's outline, in the photo's pixels."""


class MaskStock(Supply[Spot]):
    PIXEL_BYTES = 4

    def __init__(self, data: Dataset, plan: MaskPlan, seed: int, failures: Failures) -> None:
        self.classes, self.plan = data.classes, plan
        super().__init__(data.train, plan.window, data.enhanced, seed, failures)

    def _sizes(self, record: Record) -> list[tuple[int, int]]:
        return [fitted_size(record.width, record.height, self.plan.tiling.longest(record, self.plan.size))]

    def _objects(self, record: Record) -> int:
        return SPOTS * len(record.findings)

    def _keep(self, record: Record, pixels: np.ndarray, rng: np.random.Generator) -> Visit[Spot]:
        labels, size = index_map(record.findings, record.width, record.height, self.classes), pixels.shape[1::-1]
        labels = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        whole = Sheet(pixels, warps.scaling(size[0] / record.width, size[1] / record.height), labels=labels)
        spots = _spots(record, rng)
        return self._cut(record, whole, list(spots), np.tile(spots, 2), rng, 1)


def _spots(record: Record, rng: np.random.Generator) -> np.ndarray:
    """Points on the outlines. Each class gets as many, and so does each of its regions: no small one is passed over."""
    if not len(found := record.findings[~record.findings.crowd]):
        return np.empty((0, 2))
    owners, x, y = located(Shapes(found.masks, found.boxes).edges(np.arange(len(found))))
    _, kinds, counts = np.unique(found.labels, return_inverse=True, return_counts=True)
    chosen = rng.choice(len(found), SPOTS, p=1 / (counts[kinds] * len(counts)))
    return np.column_stack([x, y])[rng.integers(owners.searchsorted(chosen), owners.searchsorted(chosen, "right"))]


class MaskWindows:
    """A sample depends on the seed and its number alone, so a resumed training sees what an unbroken one would."""

    def __init__(self, data: Dataset, plan: MaskPlan, seed: int, failures: Failures) -> None:
        self.plan, self.stock = plan, MaskStock(data, plan, seed, failures)

    def batch(self, first: int, count: int, upright: float = 0) -> Sequence[torch.Tensor]:
        """(B, side, side, 3) uint8 pictures, and (B, side / cell, side / cell) uint8 class numbers.

        The share `upright` of them are not turned over, even if the plan allows it.
        """
        side, cell = self.plan.window, self.plan.tiling.cell
        pictures = np.full((count, side, side, 3), PADDING, np.uint8)
        labels = np.full((count, side // cell, side // cell), IGNORE, np.uint8)
        for slot in range(count):
            rng = np.random.default_rng([self.stock.seed, 1, first + slot])
            views = [(pictures[slot], labels[slot])]
            if rng.random() < SPLICE:
                # A part's place in the whole tells what it is, so upright scenes are only spliced side by side.
                at, axis = int(rng.uniform(0.3, 0.7) * side) // cell, int(rng.random() >= 0.5 * self.plan.mirror[1])
                halves = np.split(pictures[slot], [at * cell], axis), np.split(labels[slot], [at], axis)
                views = list(zip(*halves, strict=True))
            for part, (pixels, numbers) in enumerate(views):
                if visit := self.stock.draw(first + slot, rng, in_turn=not part):
                    matrix = self._turn(rng, self.plan.mirror[1] and rng.random() >= upright)
                    self._paint(pixels, numbers, visit, matrix, rng)
        return torch.from_numpy(pictures), torch.from_numpy(labels)

    def _paint(
        self, pixels: np.ndarray, labels: np.ndarray, visit: Visit[Spot], matrix: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Fill part of a sample with a random part of a picture, seen through a map about the origin."""
        (height, width), cell = pixels.shape[:2], self.plan.tiling.cell
        on_region = visit.around and rng.random() < ON_REGION
        spot, sheet = _any(visit.around, rng) if on_region else (None, _any(visit.anywhere, rng))
        assert sheet.labels is not None
        down, across = sheet.labels.shape
        # The window's centre may go as far as keeps it on the sheet, give or take the overhang.
        reach = np.abs(np.linalg.inv(matrix[:2, :2])) @ (width, height) * (0.5 - OVERHANG)
        reach = np.minimum(reach, (across - reach[0], down - reach[1])).clip(0)
        if spot is not None:
            centre = sheet.from_photo[:2] @ (*spot, 1) + rng.uniform(-0.3, 0.3, 2) * min(width, height)
            reach = np.minimum(reach, 0.35 * min(width, height))
        else:
            centre = reach / 2 + rng.random(2) * ((across, down) - reach)  # Or the picture's edges are seldom seen.
        centre = centre.clip(reach, (across, down) - reach)
        matrix[:2, 2] = np.round((width / 2, height / 2) - matrix[:2, :2] @ centre)
        view = warps.relight(warps.warp(sheet.pixels, matrix, width, height), rng, LIGHT, TINT)
        pixels[:] = _recoloured(view, rng) if rng.random() < RECOLOURED * self.plan.variety else view
        centres = warps.shifting(-0.5, -0.5) @ warps.scaling(1 / cell, 1 / cell) @ matrix @ warps.shifting(0.5, 0.5)
        size = labels.shape[::-1]
        labels[:] = cv2.warpAffine(sheet.labels, centres[:2], size, flags=cv2.INTER_NEAREST, borderValue=(IGNORE,))

    def _turn(self, rng: np.random.Generator, over: bool) -> np.ndarray:
        """A random map about the origin."""
        matrix = warps.scaling(
            *(-1 if allowed and rng.random() < 0.5 else 1 for allowed in (self.plan.mirror[0], over))
        )
        if (free := self.plan.mirror[0] and over) and rng.random() < 0.5:
            matrix = matrix[[1, 0, 2]]
        if self.plan.tiling.cell == 1 and rng.random() < UNWARPED:
            return matrix
        tilt = 45 if free and rng.random() < 0.5 else TILT
        zoom = ZOOM * (1 + self.plan.variety * (self.plan.tiling.cell > 1))  # A hairline bears no more shrinking.
        return warps.turning(rng.uniform(-tilt, tilt)) @ warps.zooming(rng, zoom, STRETCH) @ matrix


def _recoloured(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another camera would render it: with its own saturation and tone curve."""
    saturation, gamma = np.exp(rng.uniform(-1, 1, 2) * (SATURATION, GAMMA))
    curve = (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)
    return cv2.LUT(cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) / 3), curve)


def _any[T](items: Sequence[T], rng: np.random.Generator) -> T:
    return items[int(rng.random() * len(items))]
