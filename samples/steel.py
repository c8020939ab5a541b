"""Make a synthetic set of crane steel with cracks, corrosion and dents: `python samples/steel.py FOLDER`.

Writes blocks in class folders under `train/` and `val/`, and frames of 2048 x 4096 in `frames/` with `frames.json`.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

DEFECTS = ["corrosion", "crack", "deformation"]
SOUND = "sound"
BLOCK = 410


def plate(rng: np.random.Generator, width: int, height: int, block: int) -> np.ndarray:
    """Painted steel in uneven light, as BGR. `block` is the side of a block, which sets the size of all detail."""

    def noise(grain: float, strength: float) -> np.ndarray:
        cells = rng.standard_normal((2 + int(height / grain), 2 + int(width / grain)), np.float32)
        return cv2.resize(cells * strength, (width, height))

    grey = rng.uniform(110, 170) + noise(2 * block, 12) + noise(block / 8, 2) + noise(max(1, block / 100), 4)
    return cv2.merge([cv2.convertScaleAbs(grey, alpha=gain) for gain in rng.uniform(0.92, 1.08, 3)])


def damage(rng: np.random.Generator, picture: np.ndarray, kind: str, x: int, y: int, block: int) -> list[int]:
    """Paint a defect about half a block wide round (x, y), and return its box as [x, y, width, height]."""
    reach = round(rng.uniform(0.2, 0.3) * block)
    down, across = np.mgrid[-reach:reach, -reach:reach] / reach
    turn = rng.uniform(0, 2 * np.pi)
    along = np.array([np.cos(turn), np.sin(turn)])
    if kind == "crack":
        points = reach * (1 + np.linspace(-0.9, 0.9, 9)[:, None] * along + rng.normal(0, 0.06, (9, 2)))
        line = np.zeros(down.shape, np.uint8)
        cv2.polylines(line, [points.astype(np.int32)], False, 255, max(1, block // 80), cv2.LINE_AA)
        gain = 1 - line[..., None] / 255 * rng.uniform(0.4, 0.7)
    elif kind == "corrosion":
        edge, pits = (cv2.resize(rng.random((cells, cells)), down.shape) for cells in (5, 20))
        inside = np.hypot(down, across) < 0.6 + 0.4 * edge
        gain = np.where(inside[..., None], (0.5 + 0.7 * pits[..., None]) * (0.45, 0.7, 1), 1)
    else:
        slope = (across * along[0] + down * along[1]) * (1 - down**2 - across**2).clip(0)
        gain = 1 + slope[..., None] * rng.uniform(0.6, 1)
    part = picture[y - reach : y + reach, x - reach : x + reach]
    part[:] = (part * gain).clip(0, 255)
    left, top, width, height = cv2.boundingRect((abs(gain - 1).max(axis=2) > 0.03).view(np.uint8))
    return [x - reach + left, y - reach + top, width, height]


def write_blocks(folder: Path, count: int, seed: int, block: int = BLOCK) -> Path:
    """Write `count` blocks of each class into a folder of its own."""
    rng = np.random.default_rng(seed)
    for kind in (*DEFECTS, SOUND):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            picture = plate(rng, block + block // 4, block + block // 4, block)
            if kind != SOUND:
                damage(rng, picture, kind, *(rng.uniform(0.33, 0.92, 2) * block).astype(int).tolist(), block)
            cv2.imwrite(
                folder / kind / f"{seed}_{kind}_{number}.jpg", picture[block // 8 :, block // 8 :][:block, :block]
            )
    return folder


def write_frames(
    folder: Path, name: str, count: int, seed: int, size: tuple[int, int] = (4096, 2048), block: int = BLOCK
) -> Path:
    """Write `count` frames to the folder `name`, every fourth one sound, and return their COCO file."""
    rng = np.random.default_rng(seed)
    (folder / name).mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for id in range(1, count + 1):
        picture = plate(rng, *size, block)
        for slot, kind in enumerate(rng.permutation(DEFECTS).tolist() if id % 4 else []):
            x, y = (slot + rng.uniform(0.35, 0.65)) * size[0] / 3, rng.uniform(block / 3, size[1] - block / 3)
            box = damage(rng, picture, kind, int(x), int(y), block)
            fields = {"image_id": id, "category_id": DEFECTS.index(kind) + 1, "bbox": box, "area": box[2] * box[3]}
            annotations.append({"id": len(annotations) + 1, "iscrowd": 0} | fields)
        cv2.imwrite(folder / name / f"{id}.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
        images.append({"id": id, "file_name": f"{name}/{id}.jpg", "width": size[0], "height": size[1]})
    categories = [{"id": id, "name": label} for id, label in enumerate(DEFECTS, 1)]
    info = {"description": "Synthetic crane steel"}
    path = folder / f"{name}.json"
    path.write_text(json.dumps({"info": info, "images": images, "annotations": annotations, "categories": categories}))
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_blocks(folder / "train", 120, seed=1)
    write_blocks(folder / "val", 30, seed=2)
    write_frames(folder, "frames", 4, seed=3)
