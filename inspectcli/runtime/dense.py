"""Running a picture-to-picture network over a picture of any size, in bounded memory and without seams.

Tiles overlap, and only the middle of each is kept, where the network saw `margin` pixels all round. They start on
multiples of the network's stride, so each pixel meets the same strided grid as it would in one pass over the picture.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np

from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Window
from inspectcli.ops.tiling import STRIDE, spread

type Network = Callable[[np.ndarray], np.ndarray]
"""From a (1, H, W, ...) batch to a (1, H / cell, W / cell, ...) one, where H and W are multiples of `STRIDE`."""
type Span = tuple[int, int, int]
"""Along one axis: where a tile starts, and where the part that is kept starts and ends."""


@dataclass(frozen=True, slots=True)
class Tiler:
    side: int = 1024
    """The longest side of a tile, a multiple of `STRIDE`. It sets the memory that is needed."""
    margin: int = 64
    """How far the network looks: a multiple of half of `STRIDE`, and well under half of `side`."""
    cell: int = 1
    """How many pixels one step of the output covers: 1, 2, 4, 8 or 16."""
    fill: int | None = None
    """The grey beyond the picture's right and lower edges. None mirrors the picture there."""

    def spans(self, length: int) -> tuple[int, list[Span]]:
        """The one length that all tiles along an axis have, and their places."""
        step = STRIDE if length <= 512 else 2 * STRIDE  # Each shape is compiled, so larger ones are rounded coarsely.
        side, starts = spread(length, self.side, 2 * self.margin, step)
        cuts = [0, *((first + side + second) // 2 for first, second in pairwise(starts)), length]
        return side, [(start, *kept) for start, kept in zip(starts, pairwise(cuts), strict=True)]

    def cut(self, pixels: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
        """One tile, as a batch of one."""
        tile = pixels[top : top + height, left : left + width]
        below, right = height - tile.shape[0], width - tile.shape[1]
        if below or right:
            border = cv2.BORDER_REFLECT if self.fill is None else cv2.BORDER_CONSTANT
            tile = cv2.copyMakeBorder(tile, 0, below, 0, right, border, value=(self.fill or 0,) * 4)
        return np.ascontiguousarray(tile).reshape(1, height, width, *pixels.shape[2:])

    def batches(self, pixels: np.ndarray) -> Iterator[np.ndarray]:
        """What the network is given for a picture: samples for calibrating it."""
        (height, rows), (width, columns) = map(self.spans, pixels.shape[:2])
        return (self.cut(pixels, column[0], row[0], width, height) for row, column in product(rows, columns))

    def tiles(self, network: Network, pixels: np.ndarray, threads: int = 1) -> Iterator[tuple[Window, np.ndarray]]:
        """The output piece by piece, in reading order, each with its xyxy place counted in cells."""
        (height, rows), (width, columns) = map(self.spans, pixels.shape[:2])

        def run(spans: tuple[Span, Span]) -> tuple[Window, np.ndarray]:
            output = network(self.cut(pixels, spans[1][0], spans[0][0], width, height))[0]
            (y, top, bottom), (x, left, right) = ([-(-place // self.cell) for place in span] for span in spans)
            return (left, top, right, bottom), output[top - y : bottom - y, left - x : right - x]

        places = list(product(rows, columns))
        return map(run, places) if min(threads, len(places)) == 1 else ordered_map(run, places, threads)

    def whole(self, network: Network, pixels: np.ndarray, threads: int = 1) -> np.ndarray:
        """The output for the whole picture. Have `network` narrow it to the type that is needed, as it is all held."""
        shape = tuple(-(-side // self.cell) for side in pixels.shape[:2])
        result = np.empty(0)
        for (left, top, right, bottom), piece in self.tiles(network, pixels, threads):
            if piece.shape[:2] == shape:
                return piece
            if not result.size:
                result = np.empty(shape + piece.shape[2:], piece.dtype)
            result[top:bottom, left:right] = piece
        return result
