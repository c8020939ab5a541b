"""From a picture to regions, on any engine. Validation and `segment` share this, so their figures agree.

Whatever the number of classes, two bytes are kept for each cell of the network's output: the class that wins it, and
its lead over the runner-up. Outlines are drawn where that lead, interpolated to the photo's pixels, crosses zero.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import msgspec
import numpy as np

from inspectcli.core import regions
from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import PADDING
from inspectcli.core.records import Findings, Record
from inspectcli.runtime.dense import Tiler
from inspectcli.runtime.engines import Engine

LEVELS, EVEN = 16, 128
"""A lead is kept in sixteenths of a logit, as a byte that is `EVEN` or more where the class wins."""
LOWEST_SCORE = 0.5
"""A region wins every one of its pixels, so none scores less."""

type Cell = Literal[1, 2, 4]
type Side = Annotated[int, msgspec.Meta(gt=0)]


class Tiling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a segmenter looks at photos: its manifest's `tiling`."""

    side: Annotated[int, msgspec.Meta(ge=512, multiple_of=32)]
    margin: Annotated[int, msgspec.Meta(ge=0, le=192, multiple_of=16)]
    cell: Cell
    photos: tuple[Side, Side]
    """The longer sides of the smallest and the largest training picture."""

    @property
    def tiler(self) -> Tiler:
        return Tiler(self.side, self.margin, self.cell, PADDING)

    def longest(self, record: Record, size: int) -> int:
        """A picture's longer side as the network sees it.

        One like those of the training is fitted to `size`. Any other is scaled as the nearest of those was, so a
        photo is never shrunk further than the model's defects are known to bear.
        """
        side, (smallest, largest) = max(record.width, record.height), self.photos
        return max(1, round(side * min(size / min(max(side, smallest), largest), max(1, size / largest))))


@dataclass(frozen=True, slots=True)
class Segmenter:
    engine: Engine
    classes: Sequence[str]
    tiling: Tiling
    floors: Mapping[str, float]
    """The score from which each class's regions are kept."""
    min_area: int = 1
    threads: int = 1

    def __call__(self, record: Record, pixels: np.ndarray) -> Findings:
        """The regions on a record, best first, given its picture as RGB at the model's scale."""

        def contest(batch: np.ndarray) -> np.ndarray:
            logits = self.engine(batch)[0][0]
            if not (np.isfinite(logits.min()) and np.isfinite(logits.max())):
                raise PictureError(f"{record.path}: the model's scores are not numbers; train it again")
            return _contest(logits)[None]

        cells = self.tiling.tiler.whole(contest, pixels, self.threads)
        zoom = np.divide((record.width, record.height), pixels.shape[1::-1]) * self.tiling.cell
        winners, leads = cv2.split(cv2.transpose(cells))
        del cells
        parts = [self._regions(record, name, winners, leads, zoom) for name in self.classes]
        found = Findings.join([part for part in parts if part is not None])
        return found[np.argsort(-found.scores, kind="stable")]

    def _regions(
        self, record: Record, name: str, winners: np.ndarray, leads: np.ndarray, zoom: np.ndarray
    ) -> Findings | None:
        """One class's regions. The maps are transposed, so OpenCV's x is the photo's y."""
        won = (winners == self.classes.index(name) + 1).view(np.uint8)
        y, x, down, across = cv2.boundingRect(won)
        if not down:
            return None
        near, far = np.maximum((x - 1, y - 1), 0), np.minimum((x + across + 1, y + down + 1), won.shape)
        window = np.s_[near[0] : far[0], near[1] : far[1]]
        values = ~leads[window]  # Where another class wins, its lead counts against this one.
        cv2.copyTo(leads[window], won[window], values)
        start = np.floor(near * zoom).astype(int)
        size = np.minimum(np.ceil(far * zoom).astype(int), (record.width, record.height)) - start
        if (zoom != 1).any():
            first = (start + 0.5) / zoom - 0.5 - near  # OpenCV counts from pixel centres.
            matrix = np.array([[1 / zoom[1], 0, first[1]], [0, 1 / zoom[0], first[0]]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            values = cv2.warpAffine(values, matrix, size[::-1].tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        own = regions.connected(values, start[0], start[1], EVEN)
        scores = (1 / (1 + np.exp((EVEN - 0.5 - own.sums / own.areas) / LEVELS))).round(6)
        kept = np.flatnonzero((scores >= self.floors.get(name, 0)) & (own.areas >= self.min_area))
        outlines = own.masks(kept.tolist(), record.width, record.height)
        return Findings.of(own.boxes[kept], [name] * len(kept), scores[kept], masks=outlines)


def _contest(logits: np.ndarray) -> np.ndarray:
    """From (classes + 1, H, W) logits to (H, W, 2) bytes: the winning class, and its lead."""
    winners = (logits[1] > logits[0]).view(np.uint8)
    best, second = logits[0], logits[1]
    if len(logits) > 2:
        best, second = np.maximum(best, second), np.minimum(best, second)
    for number in range(2, len(logits)):
        np.maximum(winners, (logits[number] > best).view(np.uint8) * number, out=winners)
        np.maximum(second, np.minimum(best, logits[number]), out=second)
        np.maximum(best, logits[number], out=best)
    return cv2.merge([winners, cv2.convertScaleAbs(cv2.absdiff(best, second), alpha=LEVELS, beta=EVEN - 0.49)])
