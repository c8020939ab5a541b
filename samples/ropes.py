"""Make a synthetic set of wire-rope photos with broken wires and rust: `python samples/ropes.py FOLDER`.

Writes `train.json` and `val.json` in COCO with their `images/`, and unlabelled `photos/`.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

CLASSES = ["broken wire", "rust"]


def paint_defect(piece: np.ndarray, kind: int, centre: ArrayLike, reach: float, rng: np.random.Generator) -> tuple:
    """Draw one defect on a piece of rope, and return its xywh box."""
    shape = np.zeros(piece.shape[:2], np.uint8)
    if kind == 0:
        for angle in rng.uniform(0, 1) + np.array([0, 1.1, 2.2]) + rng.uniform(-0.3, 0.3, 3):
            half = reach * np.array([np.cos(angle), np.sin(angle)])
            cv2.line(shape, (centre - half).astype(int), (centre + half).astype(int), 255, 2)
        piece[shape > 0] = rng.uniform(215, 250)
    else:
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        outline = centre + (reach * rng.uniform(0.6, 1, 12) * [np.cos(angles), np.sin(angles)]).T
        cv2.fillPoly(shape, [outline.astype(np.int32)], 255)
        piece[shape > 0] = piece[shape > 0] * 0.4 + np.array([15, 45, 105]) * rng.uniform(0.8, 1.3)
    return cv2.boundingRect(shape)


def rope_photo(rng: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, list[tuple[int, list[int]]]]:
    """A BGR picture of a rope, and its defects as (class index, [x, y, width, height])."""
    y, x = np.mgrid[:height, :width].astype(np.float32)
    slope, middle, radius = rng.uniform(-0.2, 0.2), rng.uniform(0.4, 0.6) * height, rng.uniform(0.2, 0.28) * height
    across = (y - middle - slope * (x - width / 2)) / radius
    lay = x / radius * 5 + np.arcsin(across.clip(-1, 1)) * 4
    steel = (0.62 + 0.25 * np.sin(lay) + 0.1 * np.sin(lay * 4.3)) * np.sqrt((1.15 - across**2).clip(0))
    backdrop = cv2.resize(rng.uniform(40, 170, (3, 4, 3)), (width, height), interpolation=cv2.INTER_CUBIC)
    picture = np.where((abs(across) < 1)[..., None], steel[..., None] * rng.uniform(140, 200), backdrop)
    picture = picture.clip(0, 255).astype(np.uint8)

    defects = []
    for slot in rng.permutation(3)[: rng.choice(4, p=[0.15, 0.35, 0.3, 0.2])]:
        centre_x = (slot + rng.uniform(0.35, 0.65)) * width / 3
        centre = np.array([centre_x, middle + slope * (centre_x - width / 2) + rng.uniform(-0.5, 0.5) * radius])
        kind, reach = int(rng.integers(2)), rng.uniform(0.05, 0.09) * width
        defects.append((kind, list(paint_defect(picture, kind, centre, reach, rng))))
    return (picture + rng.normal(0, 4, picture.shape)).clip(0, 255).astype(np.uint8), defects


def write_set(folder: Path, name: str, count: int, seed: int, size: tuple[int, int] = (320, 240)) -> Path:
    """Write `count` labelled pictures to `images/` and return their COCO file."""
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for id in range(1, count + 1):
        picture, defects = rope_photo(rng, *size)
        cv2.imwrite(folder / "images" / f"{name}_{id}.jpg", picture)
        images.append({"id": id, "file_name": f"{name}_{id}.jpg", "width": size[0], "height": size[1]})
        for kind, box in defects:
            fields = {"image_id": id, "category_id": kind + 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1} | fields)
    categories = [{"id": id, "name": label} for id, label in enumerate(CLASSES, 1)]
    info = {"description": "Synthetic wire ropes"}
    path = folder / f"{name}.json"
    path.write_text(json.dumps({"info": info, "images": images, "annotations": annotations, "categories": categories}))
    return path


def write_photos(folder: Path, count: int, seed: int, size: tuple[int, int] = (640, 480)) -> None:
    """Write unlabelled pictures."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, count + 1):
        cv2.imwrite(folder / f"rope_{number}.jpg", rope_photo(rng, *size)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_set(folder, "train", 200, seed=1, size=(480, 360))
    write_set(folder, "val", 50, seed=2, size=(480, 360))
    write_photos(folder / "photos", 12, seed=3)
