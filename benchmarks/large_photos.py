"""Small defects in large photos: accuracy with no settings, speed beside SAHI, and the memory of a large training.

The set is synthetic: 20 px patches of corrosion-masks' rust, pasted into insulator-defects' photos scaled to 20 MP.
"""

import argparse
import json
import subprocess
import sys
import time

import cv2
import numpy as np
from common import DATA, INSPECT, WORK, peer, race, repeated, timed

SIZE, SIDE, DEFECTS = (5472, 3648), 20, 12
SET, MODEL = WORK / "large", WORK / "large.model"


def rust(rng: np.random.Generator, part: str, count: int) -> list[np.ndarray]:
    patches = []
    for path in sorted(DATA.glob(f"corrosion-masks/{part}/images/*")):
        mask = cv2.imread(path.parent.with_name("masks") / f"{path.stem}.png", cv2.IMREAD_GRAYSCALE)
        inside = np.argwhere(cv2.erode((mask > mask.min()).view(np.uint8), np.ones((2 * SIDE + 1,) * 2), borderValue=0))
        picture = cv2.imread(path)
        patches += [picture[y : y + SIDE, x : x + SIDE] for y, x in rng.permutation(inside)[:8]]
    return [patches[index] for index in rng.integers(len(patches), size=count)]


def write_part(part: str, count: int, rng: np.random.Generator) -> None:
    photos = json.loads((DATA / "insulator-defects" / f"{part}.json").read_text())["images"]
    patches, images, annotations = rust(rng, part, count * DEFECTS), [], []
    for id, photo in enumerate(rng.permutation(photos)[:count], 1):
        pixels = cv2.resize(cv2.imread(DATA / "insulator-defects" / "images" / photo["file_name"]), SIZE)
        for x, y in rng.integers(0, np.subtract(SIZE, SIDE), (DEFECTS, 2)).tolist():
            angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
            outline = SIDE / 2 - 0.5 + (SIDE / 2 * rng.uniform(0.8, 1, 12) * [np.cos(angles), np.sin(angles)]).T
            shape = cv2.fillPoly(np.zeros((SIDE, SIDE), np.uint8), [outline.round().astype(np.int32)], 1)
            np.copyto(pixels[y : y + SIDE, x : x + SIDE], patches.pop(), where=shape[..., None] > 0)
            left, top, width, height = cv2.boundingRect(shape)
            box = [x + left, y + top, width, height]
            annotations.append({"id": len(annotations) + 1, "image_id": id, "category_id": 1, "bbox": box})
        cv2.imwrite(SET / "images" / f"{part}_{id}.jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
        images.append({"id": id, "file_name": f"{part}_{id}.jpg", "width": SIZE[0], "height": SIZE[1]})
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "rust"}]}
    (SET / f"{part}.json").write_text(json.dumps(document))


def accuracy(minutes: float) -> None:
    run = timed([INSPECT, "train", "detect", SET / "train.json", MODEL, "--minutes", minutes])
    print(run.messages, end="")
    timed([INSPECT, "detect", SET / "val.json", "large.json", "--model", MODEL])
    figures = json.loads(timed([INSPECT, "evaluate", "large.json", "--truth", SET / "val.json", "--json"]).output)
    rows = json.loads((WORK / "large.json").read_text())["annotations"]
    centres = np.array([(1e6 * row["image_id"] + x + w / 2, y + h / 2) for row in rows for x, y, w, h in [row["bbox"]]])
    doubles = np.triu(np.abs(centres[:, None] - centres).max(axis=2) < SIDE, 1).sum()
    print(
        f"{run.seconds:.0f} s, {run.megabytes:.0f} MB: recall {figures['recall']:.3f} at precision "
        f"{figures['precision']:.3f} on {figures['objects']} defects; {doubles} doubles"
    )


def speed(rounds: int) -> None:
    folder = repeated("large", sorted(SET.glob("images/val_*")), 16)
    few = repeated("large", sorted(SET.glob("images/val_*")), 2)
    if not (WORK / "yolo1_openvino_model").exists():
        timed(peer("yolo_detect.py", "export", "yolo1", 1))
    api = f"import inspectcli as i; i.write(i.detect(i.read('{folder}'), '{MODEL}'), 'found.json')"
    commands = {
        "inspect detect": [INSPECT, "detect", folder, "found.json", "--model", MODEL],
        "  in a pipe": f"find {folder}/ -type l | {INSPECT} detect --model {MODEL} | {INSPECT} convert - found.json",
        "  from Python": [sys.executable, "-c", api],
    }
    megapixels = np.prod(SIZE) / 1e6
    for name, run in race(commands, rounds).items():
        print(f"{name}: {16 * megapixels / run.seconds:.1f} MP/s, start-up included")
    for weights in ("torch", "yolo1_openvino_model"):
        seconds = float(timed(peer("sahi_detect.py", weights, few)).output.split()[-1])
        print(f"SAHI, {weights}: {2 * megapixels / seconds:.1f} MP/s, start-up left out")


def memory(minutes: float, count: int = 10_000) -> None:
    document = json.loads((SET / "train.json").read_text())
    photos, rows = document["images"], np.reshape(document["annotations"], (-1, DEFECTS))
    folder = repeated("many-large", [SET / "images" / photo["file_name"] for photo in photos], count)
    document["images"] = [photos[0] | {"id": number, "file_name": f"{number}.jpg"} for number in range(count)]
    listed = (row | {"image_id": number} for number in range(count) for row in rows[number % len(photos)])
    document["annotations"] = [row | {"id": id} for id, row in enumerate(listed, 1)]
    (folder / "labels.json").write_text(json.dumps(document))
    command = [INSPECT, "train", "detect", folder / "labels.json", WORK / "many.model", "--minutes", minutes]
    start = time.perf_counter()
    with subprocess.Popen(["time", "--format=%M", *map(str, command)], stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            print(f"{time.perf_counter() - start:5.0f} s  {line}", end="")
    print(f"peak: {int(line) / 1024:.0f} MB")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("job", choices=["make", "accuracy", "speed", "memory"])
parser.add_argument("--minutes", type=float, default=5)
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
if not (SET / "val.json").exists():
    (SET / "images").mkdir(parents=True, exist_ok=True)
    write_part("train", 60, np.random.default_rng(1))
    write_part("val", 20, np.random.default_rng(2))
if options.job == "speed":
    speed(options.rounds)
elif options.job != "make":
    {"accuracy": accuracy, "memory": memory}[options.job](options.minutes)
