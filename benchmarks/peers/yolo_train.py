"""Train YOLO26n from scratch on a COCO file: TRAIN VAL MINUTES SIZE FOLDER. Writes FOLDER/results.json."""

import json
import os
import shutil
import sys
from pathlib import Path

import matplotlib
from ultralytics import YOLO, settings
from ultralytics.utils import USER_CONFIG_DIR, torch_utils

train, val, minutes, size, folder = *map(Path, sys.argv[1:3]), float(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5])
torch_utils.NUM_THREADS = os.process_cpu_count()  # Its default leaves one core idle.
settings.update(sync=False)
shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / "Arial.ttf")
shutil.rmtree(folder, ignore_errors=True)

for part, path in (("train", train), ("val", val)):
    document = json.loads(path.read_text())
    ids = [category["id"] for category in document["categories"]]
    for kind in ("images", "labels"):
        (folder / kind / part).mkdir(parents=True)
    for image in document["images"]:
        # Copies, because Ultralytics rewrites pictures that it takes for damaged.
        shutil.copyfile(path.parent / "images" / image["file_name"], folder / "images" / part / f"{image['id']}.jpg")
        width, height = image["width"], image["height"]
        rows = [
            (ids.index(row["category_id"]), *row["bbox"])
            for row in document["annotations"]
            if row["image_id"] == image["id"]
        ]
        lines = [
            f"{k} {(x + w / 2) / width} {(y + h / 2) / height} {w / width} {h / height}\n" for k, x, y, w, h in rows
        ]
        (folder / "labels" / part / f"{image['id']}.txt").write_text("".join(lines))
names = [category["name"] for category in document["categories"]]
data = {"path": str(folder.resolve()), "train": "images/train", "val": "images/val", "names": names}
(folder / "data.yaml").write_text(json.dumps(data))

YOLO("yolo26n.yaml").train(
    data=folder / "data.yaml", time=minutes / 60, imgsz=size, cache="ram", pretrained=False, plots=False,
    project=folder.resolve(), name="run",
)  # fmt: skip
results = [
    {"image_id": int(Path(result.path).stem), "category_id": ids[int(k)], "bbox": [x, y, r - x, b - y], "score": score}
    for result in YOLO(folder / "run/weights/best.pt").predict(
        folder / "images/val", conf=0.001, imgsz=size, stream=True
    )
    for x, y, r, b, score, k in result.boxes.data.tolist()
]
(folder / "results.json").write_text(json.dumps(results))
