"""The sets that the classifier is measured on, each as a folder with train/ and val/ class folders."""

import json
from pathlib import Path

import cv2
import numpy as np
from common import DATA, WORK


def surface_patches() -> Path:
    return DATA / "surface-patches"


def neu_classes() -> Path:
    """NEU-DET's 200 px grey pictures, each of the class that its name begins with."""
    folder = WORK / "neu-classes"
    for part in () if folder.exists() else ("train", "val"):
        for image in json.loads((DATA / "neu-det" / f"{part}.json").read_text())["images"]:
            name = Path(image["file_name"]).name
            link = folder / part / name.rpartition("_")[0] / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(DATA / "neu-det" / "images" / name)
    return folder


def specks(side: int = 512) -> Path:
    """Synthetic: brushed grey steel, sound or with one pit 6 to 10 px wide or one scratch 20 to 40 px long."""
    folder, rng = WORK / "specks", np.random.default_rng(0)
    for part, count in () if folder.exists() else (("train", 400), ("val", 200)):
        for number in range(count):
            kind = ("sound", "pit", "sound", "scratch")[number % 4]
            layers = [((3, 3), 15), ((24, 24), 5), ((side // 2, 12), 6), ((side, side), 6)]
            grey = rng.uniform(90, 160) + sum(cv2.resize(rng.normal(0, s, shape), (side, side)) for shape, s in layers)
            mark, centre = np.zeros((side, side), np.uint8), rng.integers(8, side - 8, 2)
            if kind == "pit":
                cv2.circle(mark, centre, int(rng.integers(3, 6)), 255, -1, cv2.LINE_AA)
            elif kind == "scratch":
                turn = rng.uniform(0, np.pi)
                half = (rng.uniform(10, 20) * np.array([np.cos(turn), np.sin(turn)])).astype(int)
                cv2.line(mark, centre - half, centre + half, 255, 1, cv2.LINE_AA)
            grey += mark / 255 * rng.uniform(25, 50) * (-1 if kind == "pit" else 1)
            (folder / part / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(folder / part / kind / f"{part}_{number}.jpg", grey.clip(0, 255).astype(np.uint8))
    return folder


SETS = {"surface-patches": (surface_patches, 96), "neu-classes": (neu_classes, 200), "specks": (specks, 224)}
"""Each with the peer's input size: the pictures' own, up to ResNet's 224."""
