"""From a picture to findings, on any engine. Validation and `detect` share this, so their figures agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from inspectcli.core import boxes as geometry
from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import PADDING
from inspectcli.core.records import Findings, Record
from inspectcli.ops.suppress import VOTER_SCORE, suppress
from inspectcli.runtime.engines import Engine

STRIDE = 32
MAX_GUESSES = 5000
"""How many of a class's raw guesses in one picture are weighed at most."""
WEAK_GUESSES, WEAK_FINDINGS = 400, 100
"""Below the operating threshold, guesses and findings only fill a class's list up to these lengths."""


def padded_shape(height: int, width: int) -> tuple[int, int]:
    """The network's input for a scaled picture. Larger ones are rounded more coarsely, as each shape is compiled."""
    longest = -(-max(height, width) // STRIDE) * STRIDE
    step = STRIDE * -(-longest // (10 * STRIDE))
    return min(longest, -(-height // step) * step), min(longest, -(-width // step) * step)


def pad(pixels: np.ndarray) -> np.ndarray:
    """A scaled picture as a batch of one, filled out to the right and below."""
    below, right = np.subtract(padded_shape(*pixels.shape[:2]), pixels.shape[:2]).tolist()
    if below or right:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PADDING,) * 3)
    return pixels[None]


@dataclass(frozen=True, slots=True)
class Detector:
    engine: Engine
    classes: Sequence[str]
    thresholds: Mapping[str, float]
    min_score: float | None = None
    """Stands in for the thresholds."""

    def __call__(self, record: Record, pixels: np.ndarray) -> Findings:
        """The findings on a record, best first, given its picture as RGB at the model's scale."""
        boxes, scores = (output[0] for output in self.engine(pad(pixels)))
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
                rows = suppress(inside[visible], own[guesses[visible]], floor)
                parts.append(rows[: max(WEAK_FINDINGS, int((rows[:, 4] >= threshold).sum()))])
                labels += [name] * len(parts[-1])
        if not labels:
            return Findings.of()
        rows = np.concatenate(parts)
        scale = (record.width / width, record.height / height) * 2
        found = Findings.of((rows[:, :4] * scale).round(2), labels, rows[:, 4])
        return found[np.argsort(-found.scores, kind="stable")]


def _strongest(scores: np.ndarray, floor: float, strong: float) -> np.ndarray:
    """The indices of the scores from `floor` up, less the weakest when there are very many."""
    chosen = np.flatnonzero(scores >= floor)
    if len(chosen) > WEAK_GUESSES:
        count = min(MAX_GUESSES, max(WEAK_GUESSES, int((scores[chosen] >= strong).sum())))
        chosen = np.sort(chosen[np.argsort(-scores[chosen], kind="stable")[:count]])
    return chosen
