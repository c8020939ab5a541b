"""Running a deblurring network, which gives the change to each pixel in grey levels."""

import cv2
import numpy as np

from inspectcli.core.pixels import Levels, to_rgb8, without_alpha
from inspectcli.runtime.dense import Tiler
from inspectcli.runtime.engines import Engine


def restored(
    engine: Engine, tiler: Tiler, pixels: np.ndarray, scale: Levels = (0, 255), threads: int = 1
) -> np.ndarray:
    """A picture as the network restores it, at its own depth and with its own alpha."""
    result = np.empty_like(pixels) if without_alpha(pixels).shape == pixels.shape else pixels.copy()
    source, target = without_alpha(pixels), without_alpha(result)
    tiles = tiler.tiles(lambda batch: engine(batch)[0], to_rgb8(pixels, scale), threads)
    for (left, top, right, bottom), change in tiles:
        place = np.s_[top:bottom, left:right]
        before, change = source[place], change if source.ndim == 3 else cv2.cvtColor(change, cv2.COLOR_RGB2GRAY)
        if pixels.dtype == np.uint8 and before.size > 16:  # OpenCV takes a very small array for a scalar.
            target[place] = cv2.add(before, change, dtype=cv2.CV_8U)
        else:
            after = (before + change * ((scale[1] - scale[0]) / 255)).clip(*scale)
            target[place] = np.where(np.isfinite(before), after, before) if pixels.dtype.kind == "f" else after.round()
    return result
