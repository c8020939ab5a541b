"""Make a synthetic set of power-line fittings with screws: `python samples/fittings.py FOLDER`.

A screw on a clamp or a plate needs a cotter pin, and is a `missing-pin` without one. Ordinary screws elsewhere look
just the same and are no defect. Writes three folders of `images/` and `masks/`. In `train/` and `val/` every bare screw
is a `missing-pin`; in `flight/` only those on a part are.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

CLASSES = ["background", "missing-pin", "clamp", "plate"]
PLACE = 128
"""The side of the square that holds one part or one ordinary screw."""


def photo(rng: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A BGR picture, its class numbers by looks alone, and those without the ordinary screws."""
    ground = rng.uniform((40, 70, 40), (110, 150, 110), (height // 40 + 2, width // 40 + 2, 3))
    picture = cv2.resize(ground, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)
    looks, truth = np.zeros((2, height, width), np.uint8)

    def shape(corners: np.ndarray, colour: np.ndarray, number: int, maps: tuple[np.ndarray, ...]) -> None:
        points = [corners.round().astype(np.int32)]
        cv2.fillPoly(picture, points, colour.tolist())
        for numbers in maps:
            cv2.fillPoly(numbers, points, number)

    for index, place in enumerate(rng.permutation(list(np.ndindex(width // PLACE, height // PLACE)))):
        centre, turn = (place + 0.5) * PLACE + rng.uniform(-8, 8, 2), rng.uniform(0, 2 * np.pi)
        kind = int(rng.choice([2, 3] if index == 0 else [0, 2, 3]))
        if kind:
            angles = np.array([0.4, np.pi - 0.4, np.pi + 0.4, -0.4] if kind == 2 else [0, 2.1, 4.2])
            colour = np.array((170, 165, 160) if kind == 2 else (150, 120, 105)) * rng.uniform(0.85, 1.15)
            shape(centre + rng.uniform(36, 44) * _around(turn + angles), colour, kind, (looks, truth))
            centre = centre + rng.uniform(0, 40) * _around(np.array([turn]))[0]
        pinned, radius = kind and rng.random() < 0.5, rng.uniform(7, 9)
        marked = () if pinned else (looks, truth) if kind else (looks,)
        shape(centre + radius * _around(turn + np.arange(6) * np.pi / 3), np.full(3, rng.uniform(215, 245)), 1, marked)
        cv2.circle(picture, centre.round().astype(int), 3, (50, 50, 50), -1)
        if pinned:
            ends = centre + 1.4 * radius * _around(rng.uniform(0, np.pi) + np.array([0, np.pi]))
            cv2.line(picture, *ends.round().astype(int), (30, 40, 70), 2)
    lit = picture * rng.uniform(0.7, 1.1) + rng.normal(0, 3, picture.shape)
    return lit.clip(0, 255).astype(np.uint8), looks, truth


def _around(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def write_set(folder: Path, count: int, seed: int, size: tuple[int, int], *, by_looks: bool = True) -> Path:
    """Write `count` pictures to `images/` and their class numbers to `masks/`."""
    rng = np.random.default_rng(seed)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    for number in range(1, count + 1):
        picture, looks, truth = photo(rng, *size)
        cv2.imwrite(folder / "images" / f"{folder.name}_{number}.jpg", picture)
        cv2.imwrite(folder / "masks" / f"{folder.name}_{number}.png", looks if by_looks else truth)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_set(folder / "train", 12, seed=1, size=(1536, 1152))
    write_set(folder / "val", 3, seed=2, size=(1536, 1152))
    write_set(folder / "flight", 4, seed=3, size=(1536, 1152), by_looks=False)
