"""How a picture moved between two frames, as a few shifts and the part of the picture that each holds for.

A rope passes in front of a backdrop that stands still or moves more slowly, so no one shift fits both.
"""

import math
from functools import lru_cache
from typing import Annotated

import cv2
import msgspec
import numpy as np

from inspectcli.core.pixels import resize

CELL, CELLS = 12, 108
"""A sketch is cut into about `CELLS` squares of `CELL` pixels."""
PEAKS = 3
UNKNOWN = "."
UNEXPLAINED = 0.5
"""A shift does not hold for a cell if it leaves more of the cell's contrast than this as a difference."""
OUT_OF_VIEW = 0.24
"""Pixels that a shift takes out of view are compared with this much of themselves, which is just unexplained."""
NOISE_FLOOR = 4
RANK_PENALTY = 0.02


class Motion(msgspec.Struct, frozen=True):
    """The motion from the previous frame to this one."""

    shifts: list[tuple[float, float]]
    """In the frame's pixels, to the right and down."""
    cells: Annotated[list[Annotated[str, msgspec.Meta(pattern=r"^[0-9.]+\Z")]], msgspec.Meta(min_length=1)]
    """A grid over the previous frame, row by row: the index of each cell's shift, or a dot if none fits."""

    def at(self, x: float, y: float) -> tuple[float, float] | None:
        """The shift at a place given as shares of the width and height."""
        row = self.cells[min(max(int(y * len(self.cells)), 0), len(self.cells) - 1)]
        cell = row[min(max(int(x * len(row)), 0), len(row) - 1)]
        return None if cell == UNKNOWN or int(cell) >= len(self.shifts) else self.shifts[int(cell)]

    @property
    def known(self) -> float:
        """The share of the picture whose motion is known."""
        return 1 - sum(row.count(UNKNOWN) for row in self.cells) / sum(map(len, self.cells))


def sketch(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """The small grey picture of fine contrast that `between` compares, from a frame's RGB at any scale."""
    columns = min(max(2, round(math.sqrt(CELLS * width / height))), CELLS // 2)
    size = (CELL * cv2.getOptimalDFTSize(cells) for cells in (columns, max(2, round(CELLS / columns))))
    grey = resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), *size).astype(np.float32)
    return cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (9, 9))


def between(before: np.ndarray, after: np.ndarray, width: int, height: int) -> Motion:
    """The motion between the sketches of two frames of `width` x `height`."""
    shifts = [(0.0, 0.0), *_peaks(before, after)]
    misfits = np.array([_misfit(before, after, shift) for shift in shifts])
    choice = (misfits + RANK_PENALTY * np.array([0, *range(len(shifts) - 1)])[:, None, None]).argmin(axis=0)
    known = misfits.min(axis=0) < UNEXPLAINED
    used = np.flatnonzero(np.bincount(choice[known]))
    marks = np.where(known, np.searchsorted(used, choice) + ord("0"), ord(UNKNOWN)).astype(np.uint8)
    across, down = width / before.shape[1], height / before.shape[0]
    return Motion(
        [(round(shifts[k][0] * across, 1), round(shifts[k][1] * down, 1)) for k in used],
        [row.tobytes().decode() for row in marks],
    )


def _peaks(before: np.ndarray, after: np.ndarray) -> list[tuple[float, float]]:
    """The likeliest shifts, by phase correlation.

    Only what changed is weighed, which hides a still backdrop. Whitening keeps the regular lay of a rope, which fits
    many shifts, from drowning its stains and scratches, which fit one.
    """
    weight = cv2.blur(cv2.absdiff(before, after), (15, 15)) * _taper(*before.shape)
    spectra = [cv2.dft(each * weight, flags=cv2.DFT_COMPLEX_OUTPUT) for each in (after, before)]
    cross = cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True).view(np.complex64)
    strength = np.abs(cross)
    cross *= 1 / (strength + NOISE_FLOOR * np.median(strength[::5, ::5]) + 1e-9)
    surface = cv2.idft(cross.view(np.float32), flags=cv2.DFT_REAL_OUTPUT)
    height, width = surface.shape
    peaks, near = [], np.arange(-2, 3)
    for _ in range(PEAKS):
        y, x = divmod(int(surface.argmax()), width)
        column, row = surface[(y + near) % height, x].tolist(), surface[y, (x + near) % width].tolist()
        peaks.append((_wrapped(x, width) + _summit(*row[1:4]), _wrapped(y, height) + _summit(*column[1:4])))
        surface[(y + near[:, None]) % height, (x + near) % width] = 0
    return peaks


def _wrapped(index: int, size: int) -> int:
    return index - size if 2 * index > size else index


def _summit(left: float, middle: float, right: float) -> float:
    """Where a parabola through three values peaks."""
    curve = 2 * middle - left - right
    return (right - left) / (2 * curve) if curve > 0 else 0


@lru_cache(4)
def _taper(height: int, width: int) -> np.ndarray:
    down, across = (np.minimum(np.minimum(np.arange(n), np.arange(n)[::-1]) / 8, 1) for n in (height, width))
    return np.outer(down, across).astype(np.float32)


def _misfit(before: np.ndarray, after: np.ndarray, shift: tuple[float, float]) -> np.ndarray:
    """For each cell, the squared difference after a shift over both frames' contrast: 0 fits, and 1 is chance."""
    height, width = before.shape
    matrix, flags = np.array([[1, 0, shift[0]], [0, 1, shift[1]]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(after, matrix, (width, height), before * OUT_OF_VIEW, flags, cv2.BORDER_TRANSPARENT)
    shared, contrast = (
        cv2.GaussianBlur(cv2.resize(each, (width // CELL, height // CELL), interpolation=cv2.INTER_AREA), (3, 3), 0.6)
        for each in (before * moved, before * before + moved * moved)
    )
    return (contrast - 2 * shared) / (contrast + 1e-3)
