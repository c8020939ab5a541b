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
PEAKS = 4
UNKNOWN = "."
UNEXPLAINED = 0.5
"""A shift does not hold for a cell if it leaves more of the cell's contrast than this as a difference."""
HANDICAP = 0.07
"""How much better a lesser shift must fit a cell than the main one, or than standing still."""
NOISE_FLOOR = 30
"""Frequencies weaker than this many times the median are not whitened, being mostly noise."""
FORGETTING = 0.2
TINY = 1e-5

type Shift = tuple[float, float]


class Motion(msgspec.Struct, frozen=True):
    """The motion from the previous frame to this one."""

    shifts: list[Shift]
    """In the frame's pixels, to the right and down. The first is that of the main thing that moves."""
    cells: Annotated[list[Annotated[str, msgspec.Meta(pattern=r"^[0-9.]+\Z")]], msgspec.Meta(min_length=1)]
    """A grid over the previous frame, row by row: the index of each cell's shift, or a dot if none fits."""

    def at(self, x: float, y: float) -> Shift | None:
        """The shift at a place given as shares of the width and height."""
        row = self.cells[min(max(int(y * len(self.cells)), 0), len(self.cells) - 1)]
        cell = row[min(max(int(x * len(row)), 0), len(row) - 1)]
        return None if cell == UNKNOWN or int(cell) >= len(self.shifts) else self.shifts[int(cell)]

    @property
    def known(self) -> float:
        """The share of the picture whose motion is known."""
        return 1 - sum(row.count(UNKNOWN) for row in self.cells) / sum(map(len, self.cells))


def sketch(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """The small grey picture of fine contrast that a `Meter` compares, from a frame's RGB at any scale."""
    columns = min(max(2, round(math.sqrt(CELLS * width / height))), CELLS // 2)
    size = (CELL * cv2.getOptimalDFTSize(cells) for cells in (columns, max(2, round(CELLS / columns))))
    grey = resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), *size).astype(np.float32)
    return cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (9, 9))


class Meter:
    """Measures the motion along one sequence of frames of `width` x `height`, from their sketches."""

    def __init__(self, first: np.ndarray, width: int, height: int) -> None:
        self.before, self.scale = first, (width / first.shape[1], height / first.shape[0])
        self.change = np.zeros_like(first)
        """How much each pixel has changed of late."""
        self.shift = (0.0, 0.0)
        """The last shift of the main thing that moves."""

    def __call__(self, after: np.ndarray) -> Motion:
        """The motion from the last sketch to this one."""
        before, self.before = self.before, after
        weight = self._liveliness(before, after)
        shifts = [(0.0, 0.0), *_peaks(_correlation(before, after, weight), self.shift)]
        left, contrast, in_view = _differences(before, after, weight, shifts)
        moving = left[0] / contrast[0]
        overall = ((left * moving).sum(axis=(1, 2)) + TINY) / ((contrast * moving).sum(axis=(1, 2)) + TINY)
        main = 1 + int(overall[1:].argmin())
        self.shift = shifts[main]
        # A cell that leaves the picture cannot be checked, and is taken to go with the main shift.
        unseen, handicap = np.ones((len(shifts), 1, 1)), np.full((len(shifts), 1, 1), HANDICAP)
        unseen[main], handicap[[0, main]] = overall[main], 0
        misfits = in_view * left / contrast + (1 - in_view) * unseen
        choice, known = (misfits + handicap).argmin(axis=0), misfits.min(axis=0) < UNEXPLAINED
        used = sorted(set(choice[known].tolist()), key=lambda k: (k != main, k))
        digits = np.zeros(len(shifts), np.uint8)
        digits[used] = np.arange(len(used)) + ord("0")
        marks = np.where(known, digits[choice], ord(UNKNOWN))
        return Motion(
            [(round(shifts[k][0] * self.scale[0], 1), round(shifts[k][1] * self.scale[1], 1)) for k in used],
            [row.tobytes().decode() for row in marks],
        )

    def _liveliness(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """A weight near 1 where things move and near 0 elsewhere, so a still backdrop cannot outvote a thin rope."""
        cv2.accumulateWeighted(cv2.blur(cv2.absdiff(before, after), (5, 5)), self.change, FORGETTING)
        typical = (cv2.norm(self.change, cv2.NORM_L2SQR) + TINY) / (cv2.norm(self.change, cv2.NORM_L1) + TINY)
        return np.square(np.minimum(self.change * (1 / typical), 1)) + 0.01


def _correlation(before: np.ndarray, after: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Phase correlation. It keeps the lay of a rope, which fits many shifts, from drowning stains, which fit one."""
    weight = weight * _taper(*before.shape)
    first, second = (cv2.dft(each * weight, flags=cv2.DFT_COMPLEX_OUTPUT) for each in (before, after))
    cross = cv2.mulSpectrums(second, first, 0, conjB=True).view(np.complex64)
    strength = np.abs(cross)
    sample = np.sort(strength[::5, ::5], axis=None)
    cross *= 1 / (strength + (NOISE_FLOOR * sample[len(sample) // 2] + TINY))
    return cv2.idft(cross.view(np.float32), flags=cv2.DFT_REAL_OUTPUT)


def _peaks(surface: np.ndarray, last: Shift) -> list[Shift]:
    """The highest peak near the `last` shift, and then the highest of the rest."""
    height, width = surface.shape
    reach = int(2 + 0.2 * math.hypot(*last))
    around, near = np.arange(-reach, reach + 1), np.arange(-2, 3)
    rows, columns = (round(last[1]) + around) % height, (round(last[0]) + around) % width
    y, x = divmod(int(surface[rows[:, None], columns].argmax()), len(columns))
    y, x, peaks = int(rows[y]), int(columns[x]), []
    for _ in range(PEAKS):
        patch = (y + near[:, None]) % height, (x + near) % width
        values = surface[patch]
        across, down = _summit(*values[2, 1:4].tolist()), _summit(*values[1:4, 2].tolist())
        peaks.append((x - width * (2 * x > width) + across, y - height * (2 * y > height) + down))
        surface[patch] = 0
        y, x = divmod(int(surface.argmax()), width)
    return peaks


def _summit(left: float, middle: float, right: float) -> float:
    """Where a parabola through three values peaks."""
    curve = 2 * middle - left - right
    return min(max((right - left) / (2 * curve), -1), 1) if curve > 0 else 0


def _differences(
    before: np.ndarray, after: np.ndarray, weight: np.ndarray, shifts: list[Shift]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each shift and cell: the squared difference that is left, both frames' contrast, and the share in view.

    The first over the second is 0 for a fit and about 1 by chance.
    """
    height, width = before.shape
    moved = np.empty((len(shifts), height, width), np.float32)
    for (x, y), out in zip(shifts, moved, strict=True):
        cv2.warpAffine(after, np.array([[1, 0, -x], [0, 1, -y]], float), (width, height), out)
    down, across = _pooling(height, [y for _, y in shifts]), _pooling(width, [x for x, _ in shifts]).mT
    weighted = before * weight
    shared = down @ ((weighted * moved) @ across)
    moved *= moved
    moved *= weight
    moved += weighted * before
    contrast = down @ (moved @ across)
    return contrast - 2 * shared, contrast + TINY, down.sum(axis=2, keepdims=True) * across.sum(axis=1, keepdims=True)


def _pooling(size: int, shifts: list[float]) -> np.ndarray:
    """(shifts, cells, pixels) along one axis: each cell's weight for the pixels that a shift keeps in view."""
    places = np.add.outer(shifts, np.arange(size))
    return _bells(size) * ((places >= 0) & (places <= size - 1))[:, None]


@lru_cache(8)
def _bells(size: int) -> np.ndarray:
    """Cells overlap, so that a defect on the border of one still tells."""
    distances = np.subtract.outer(np.arange(size // CELL) + 0.5, (np.arange(size) + 0.5) / CELL)
    bells = np.exp(-2 * distances**2) * (np.abs(distances) < 1.5)
    return (bells / bells.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(4)
def _taper(height: int, width: int) -> np.ndarray:
    down, across = (np.minimum(np.minimum(np.arange(n), np.arange(n)[::-1]) / 8, 1) for n in (height, width))
    return np.outer(down, across).astype(np.float32)
