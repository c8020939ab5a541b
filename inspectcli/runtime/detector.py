"""From a picture to findings, on any engine. Validation and `detect` share this, so their figures agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from inspectcli.core import boxes as geometry
from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import PADDING, fitted_size, resize
from inspectcli.core.records import Findings, Record
from inspectcli.ops import seams, views
from inspectcli.ops.suppress import VOTER_SCORE, suppress
from inspectcli.ops.tiling import STRIDE
from inspectcli.ops.views import Tiling
from inspectcli.runtime.engines import Engine

UNTILED = Tiling(scale=1e-9, fixed=False, views=(1,), reach=256, overlap=256)
"""For a model that stores no tiling: pictures are scaled to its input size."""
JOINED = 1000
"""Of a tiled view's weak findings, no more than this are joined across seams: there are hundreds in every tile."""
THINNEST = 8
"""A coarse view of a strip shows nothing below this many pixels across."""
MAX_GUESSES = 5000
"""How many of a class's raw guesses in one picture are weighed at most."""
WEAK_GUESSES, WEAK_FINDINGS = 400, 100
"""Below the operating threshold, guesses and findings only fill a class's list up to these lengths."""


def padded_shape(height: int, width: int) -> tuple[int, int]:
    """The network's input for a scaled picture. Larger ones are rounded more coarsely, as each shape is compiled."""
    longest = -(-max(height, width) // STRIDE) * STRIDE
    step = STRIDE * min(-(-longest // (10 * STRIDE)), -(-min(height, width) // (4 * STRIDE)))
    return min(longest, -(-height // step) * step), min(longest, -(-width // step) * step)


def pad(pixels: np.ndarray, shape: tuple[int, int] | None = None) -> np.ndarray:
    """A scaled picture as a batch of one, filled out to the right and below."""
    below, right = np.subtract(shape or padded_shape(*pixels.shape[:2]), pixels.shape[:2]).tolist()
    if below or right:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PADDING,) * 3)
    return np.ascontiguousarray(pixels[None])


@dataclass(frozen=True, slots=True)
class Detector:
    engine: Engine
    classes: Sequence[str]
    thresholds: Mapping[str, float]
    min_score: float | None = None
    """Stands in for the thresholds."""
    tiling: Tiling = UNTILED

    def __call__(self, record: Record, pixels: np.ndarray, coarser: Sequence[int] = ()) -> Findings:
        """The findings on a record, best first, given its closest view as RGB and the longer sides of the others."""
        parts, scales = [], []
        for side in (None, *coarser):
            pixels = resize(pixels, *fitted_size(record.width, record.height, side)) if side else pixels
            height, width = pixels.shape[:2]
            found = Findings.of() if side and min(height, width) < THINNEST else self._view(record, pixels)
            scale = (record.width / width, record.height / height) * 2
            parts.append(replace(found, boxes=(found.boxes * scale).round(2)))
            scales.append(max(width, height) / max(record.width, record.height))
        found = views.combine(parts, scales, self.tiling, self.thresholds) if coarser else parts[0]
        return self._ranked(found)

    def _view(self, record: Record, pixels: np.ndarray) -> Findings:
        (height, width), overlap = pixels.shape[:2], self.tiling.overlap
        tiles = views.tiles(width, height, overlap)
        if len(tiles) == 1:
            return self._tile(record, pixels, padded_shape(height, width))
        shape, parts = padded_shape(tiles[0][3], tiles[0][2]), []
        for tile in tiles:
            found = self._tile(record, pixels[tile[1] : tile[3], tile[0] : tile[2]], shape)
            parts.append(views.owned(found, tile, width, height, overlap))
        strongest = np.sort(np.concatenate([part.scores for part in parts]))[-JOINED:]
        faintest = strongest.min(initial=min(self.thresholds.values(), default=1))
        return seams.join(np.array(tiles), [part[part.scores >= faintest] for part in parts], width, height)

    def _ranked(self, found: Findings) -> Findings:
        """Best first, with no more weak findings of a class than fill its list."""
        found = found[np.argsort(-found.scores, kind="stable")]
        kept = np.ones(len(found), bool)
        for name in self.classes if len(found) > WEAK_FINDINGS else ():
            surplus = np.flatnonzero(found.labels == name)[WEAK_FINDINGS:]
            kept[surplus] = found.scores[surplus] >= self.thresholds.get(name, 1)
        return found[kept]

    def _tile(self, record: Record, pixels: np.ndarray, shape: tuple[int, int]) -> Findings:
        boxes, scores = (output[0] for output in self.engine(pad(pixels, shape)))
        scores = np.ascontiguousarray(scores.T)
        peaks = scores.max(axis=1)
        if not np.isfinite(peaks).all():
            raise PictureError(f"{record.path}: the model's scores are not numbers; train it again")
        height, width = pixels.shape[:2]
        parts, labels = [], []
        for name, own, peak in zip(self.classes, scores, peaks.tolist(), strict=True):
            threshold = self.thresholds.get(name, 1)
            floor = threshold if self.min_score is None else self.min_score
            if round(peak, 6) >= floor:
                guesses = _strongest(own, floor * VOTER_SCORE, threshold * VOTER_SCORE)
                inside = geometry.clip(boxes[guesses], width, height)
                visible = geometry.areas(inside) > 0.01
                parts.append(suppress(inside[visible], own[guesses[visible]], floor))
                labels += [name] * len(parts[-1])
        if not labels:
            return Findings.of()
        rows = np.concatenate(parts)
        return Findings.of(rows[:, :4], labels, rows[:, 4])


def _strongest(scores: np.ndarray, floor: float, strong: float) -> np.ndarray:
    """The indices of the scores from `floor` up, less the weakest when there are very many."""
    chosen = np.flatnonzero(scores >= floor)
    if len(chosen) > WEAK_GUESSES:
        count = min(MAX_GUESSES, max(WEAK_GUESSES, int((scores[chosen] >= strong).sum())))
        chosen = np.sort(chosen[np.argsort(-scores[chosen], kind="stable")[:count]])
    return chosen
