"""The parts of a picture that say most about its blur."""

import math

import cv2
import numpy as np

SAMPLES = 20_000
CLIPPED = 250


def best_places(grey: np.ndarray, side: int, count: int, *, unclipped: bool = False) -> list[tuple[slice, slice]]:
    """Up to `count` squares, best first, with strong edges both across and down. A small picture limits their sides.

    A clipped highlight keeps hard edges however blurred it is, so `unclipped` passes over those.
    """
    height, width = grey.shape
    step = max(1, min(round(math.sqrt(grey.size / SAMPLES)), side // 8))
    here, right, below = (
        grey[y : height - 2 + y : step, x : width - 2 + x : step].astype(np.float32)
        for y, x in ((0, 0), (0, 2), (2, 0))
    )
    rows, columns = min(side, height), min(side, width)
    box = max(1, (columns - 2) // step), max(1, (rows - 2) // step)

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, box, anchor=(0, 0))[: (height - rows) // step + 1, : (width - columns) // step + 1]

    worth = abs(mean((right - here) ** 2) * mean((below - here) ** 2))
    if unclipped:
        worth /= (1 + 100 * mean((here >= CLIPPED).astype(np.float32))) ** 2
    places: list[tuple[slice, slice]] = []
    across, down = (2 * length // 3 for length in box)
    least = worth.max() / 400  # Each direction has a twentieth of the best square's energy.
    while len(places) < count and worth.max() >= least:
        y, x = divmod(int(worth.argmax()), worth.shape[1])
        places.append((slice(y * step, y * step + rows), slice(x * step, x * step + columns)))
        worth[max(0, y - down) : y + down + 1, max(0, x - across) : x + across + 1] = -1
    return places


def best_patches(grey: np.ndarray, side: int, count: int, *, unclipped: bool = False) -> np.ndarray:
    """The squares of `best_places` as (N, H, W) float32."""
    return np.array([grey[place] for place in best_places(grey, side, count, unclipped=unclipped)], np.float32)


def quarters(patches: np.ndarray) -> np.ndarray:
    """Four times as many patches, of half the side."""
    half = patches.shape[1] // 2
    return patches[:, : 2 * half, : 2 * half].reshape(-1, 2, half, 2, half).swapaxes(2, 3).reshape(-1, half, half)
