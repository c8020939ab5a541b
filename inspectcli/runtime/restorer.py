"""Running a deblurring network, which gives the change to each value in grey levels."""

from collections.abc import Iterator

import cv2
import numpy as np

from inspectcli.core.pixels import Levels, to_rgb8, without_alpha
from inspectcli.core.records import Window
from inspectcli.ops.blur import cells
from inspectcli.ops.blur.draft import Draft
from inspectcli.runtime.dense import Tiler
from inspectcli.runtime.engines import Engine

FINISHER = "plain-finisher"
"""The architecture that takes cells and a draft. The others take a picture."""


def restored(
    engine: Engine, tiler: Tiler, pixels: np.ndarray, draft: Draft | None, scale: Levels = (0, 255), threads: int = 1
) -> np.ndarray:
    """A picture as the network restores it, at its own depth and with its own alpha."""
    rgb = to_rgb8(pixels, scale)
    if draft:
        finished = _finished(engine, tiler, rgb, draft, threads)
        if pixels.dtype == np.uint8 and pixels.shape == finished.shape:
            return finished
        changes = _differences(rgb, finished)
    else:
        changes = tiler.tiles(lambda batch: engine(batch)[0], rgb, threads)
    result = np.empty_like(pixels) if without_alpha(pixels).shape == pixels.shape else pixels.copy()
    source, target = without_alpha(pixels), without_alpha(result)
    for (left, top, right, bottom), change in changes:
        place = np.s_[top:bottom, left:right]
        before, change = source[place], change if source.ndim == 3 else cv2.cvtColor(change, cv2.COLOR_RGB2GRAY)
        if pixels.dtype == np.uint8 and before.size > 16:  # OpenCV takes a very small array for a scalar.
            target[place] = cv2.add(before, change, dtype=cv2.CV_8U)
        else:
            after = (before + change * ((scale[1] - scale[0]) / 255)).clip(*scale)
            target[place] = np.where(np.isfinite(before), after, before) if pixels.dtype.kind == "f" else after.round()
    return result


def _finished(engine: Engine, tiler: Tiler, rgb: np.ndarray, draft: Draft, threads: int) -> np.ndarray:
    def network(batch: np.ndarray) -> np.ndarray:
        (change,) = engine(batch)
        return cv2.add(change.reshape(batch.shape[1], -1), cells.ZERO, dtype=cv2.CV_8U).reshape(change.shape)

    changes = np.ascontiguousarray(tiler.whole(network, draft.cells(planes := cells.split(rgb)), threads))
    return np.ascontiguousarray(cells.changed(planes, changes)[: rgb.shape[0], : rgb.shape[1]])


def _differences(before: np.ndarray, after: np.ndarray, rows: int = 128) -> Iterator[tuple[Window, np.ndarray]]:
    for top in range(0, len(before), rows):
        band = np.s_[top : top + rows]
        yield (0, top, before.shape[1], top + rows), np.subtract(after[band], before[band], dtype=np.float32)
