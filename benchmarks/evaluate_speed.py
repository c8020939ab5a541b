"""Whole-process `evaluate` beside what it replaces: `evaluate_speed.py [ROUNDS] [boxes] [masks] [pictures]`.

The boxes are synthetic, with 100 findings and about 7 objects a picture.
"""

import json
import sys

import numpy as np
from common import DATA, INSPECT, WORK, peer, race, repeated, timed


def make(pictures: int, classes: int) -> None:
    rng = np.random.default_rng(0)
    images, annotations, results = [], [], []
    for id in range(1, pictures + 1):
        images.append({"id": id, "file_name": f"{id}.jpg", "width": 640, "height": 480})
        count = int(rng.integers(1, 14))
        boxes = np.hstack([rng.uniform(0, 380, (100, 2)), rng.uniform(12, 100, (100, 2))]).round(2)
        labels = rng.integers(1, classes + 1, 100)
        for box, label in zip(boxes[:count].tolist(), labels[:count].tolist(), strict=True):
            row = {"image_id": id, "category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            annotations.append(row | {"id": len(annotations) + 1})
        boxes[: 3 * count] = np.abs(np.tile(boxes[:count], (3, 1)) + rng.normal(0, 4, (3 * count, 4))).round(2)
        labels[: 3 * count] = np.tile(labels[:count], 3)
        scores = (rng.random(100) ** np.where(np.arange(100) < count, 0.5, 3)).round(5)
        for box, label, score in zip(boxes.tolist(), labels.tolist(), scores.tolist(), strict=True):
            results.append({"image_id": id, "category_id": label, "bbox": box, "score": score})
    categories = [{"id": id, "name": f"class {id}"} for id in range(1, classes + 1)]
    truth = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / "truth.json").write_text(json.dumps(truth))
    (WORK / "results.json").write_text(json.dumps(results))


API = """
import inspectcli as i
truth = i.read("truth.json", need_pictures=False).collect()
found = i.read("results.json", truth=truth)
"""


def boxes() -> None:
    for pictures, classes in ((5000, 6), (5000, 80), (100, 6)):
        make(pictures, classes)
        timed([sys.executable, "-c", API + "i.write(found, 'results.jsonl')"])
        print(f"{pictures} pictures, {100 * pictures} findings, {classes} classes")
        runs = race(
            {
                "inspect evaluate": [INSPECT, "evaluate", "results.json", "--truth", "truth.json", "--json"],
                "  from a pipe": f"cat results.jsonl | {INSPECT} evaluate --truth truth.json --json",
                "  from Python": [sys.executable, "-c", API + "i.evaluate(found, truth)"],
                "  with every extra": f"{INSPECT} evaluate results.json --truth truth.json {EXTRAS}",
                "pycocotools": peer("cocoeval.py", "truth.json", "results.json"),
            },
            ROUNDS,
        )
        ours, theirs = json.loads(runs["inspect evaluate"].output), runs["pycocotools"].output.split()[-2:]
        gaps = abs(ours["ap"] - float(theirs[0])), abs(ours["ap50"] - float(theirs[1]))
        print("  AP differs by {:.1e}, AP50 by {:.1e}".format(*gaps))


def masks() -> None:
    """The two renderings of car-parts' labels, polygons and PNG files, against each other."""
    folder = DATA / "car-parts/train"
    timed([INSPECT, "convert", folder, "polygons", "--to", "masks"])
    timed([INSPECT, "convert", folder, "polygons.jsonl"])
    print("masks, car-parts train")
    runs = race(
        {
            "inspect evaluate": f"{INSPECT} evaluate polygons --truth {folder} --from masks --json",
            "  from a pipe": f"cat polygons.jsonl | {INSPECT} evaluate --truth {folder} --from masks --json",
            "Pillow and numpy, mIoU alone": peer("score_folders.py", "miou", "polygons/masks", folder / "masks"),
        },
        ROUNDS,
    )
    print("  mIoU:", json.loads(runs["inspect evaluate"].output)["miou"], float([*runs.values()][-1].output))


def pictures() -> None:
    for name, count, found, truth in (
        ("levin", 24, *(sorted((DATA / "levin" / side).iterdir()) for side in ("blurred", "sharp"))),
        ("gopro", 20, *(sorted((DATA / "real-blur" / side).iterdir()) for side in ("blurred", "sharp"))),
    ):
        found, truth = repeated(f"{name}-blurred", found, count), repeated(f"{name}-sharp", truth, count)
        print(f"{count} pictures of {name}")
        api = f"import inspectcli as i; i.evaluate(i.read('{found}'), i.read('{truth}'))"
        runs = race(
            {
                "inspect evaluate": f"{INSPECT} evaluate {found} --truth {truth} --json",
                "  from Python": [sys.executable, "-c", api],
                "scikit-image": peer("score_folders.py", "quality", found, truth),
            },
            ROUNDS,
        )
        ours, theirs = json.loads(runs["inspect evaluate"].output), [*map(float, runs["scikit-image"].output.split())]
        print(f"  PSNR differs by {abs(ours['psnr'] - theirs[0]):.1e}, SSIM by {abs(ours['ssim'] - theirs[1]):.1e}")


EXTRAS = "--recall 0.9 --intervals --plots plots --junit junit.xml --mistakes mistakes.csv --min-score 0.5"
ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3
if __name__ == "__main__":
    for part in sys.argv[2:] or ("boxes", "masks", "pictures"):
        {"boxes": boxes, "masks": masks, "pictures": pictures}[part]()
