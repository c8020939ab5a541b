"""The operations of `inspect augment` in albumentations, with a process per core: COCO DEST COPIES."""

import json
import multiprocessing
import sys
from collections import defaultdict
from pathlib import Path

import albumentations
import cv2

source, dest, copies = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
pipeline = albumentations.Compose(
    [
        albumentations.Perspective(scale=(0, 0.05), p=1),
        albumentations.Rotate(limit=15, p=1),
        albumentations.HorizontalFlip(p=0.5),
        albumentations.VerticalFlip(p=0.5),
        albumentations.MotionBlur(blur_limit=(3, 9), p=0.3),
        albumentations.RandomBrightnessContrast(0.12, 0.25, p=1),
        albumentations.GaussNoise(std_range=(0, 8 / 255), p=1),
    ],
    bbox_params=albumentations.BboxParams("coco", ["labels"], min_visibility=0.25, clip=True),
)


def augment(job):
    image, rows = job
    pixels, made = cv2.imread(source.parent / "images" / image["file_name"]), []
    for copy in range(copies):
        result = pipeline(
            image=pixels, bboxes=[row["bbox"] for row in rows], labels=[row["category_id"] for row in rows]
        )
        cv2.imwrite(dest / f"{image['id']}_{copy}.jpg", result["image"])
        made.append({"file_name": f"{image['id']}_{copy}.jpg", "boxes": result["bboxes"], "labels": result["labels"]})
    return made


if __name__ == "__main__":
    document, rows = json.loads(source.read_text()), defaultdict(list)
    for row in document["annotations"]:
        rows[row["image_id"]].append(row)
    dest.mkdir()
    jobs = [(image, rows[image["id"]]) for image in document["images"]]
    with multiprocessing.get_context("fork").Pool(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        (dest / "labels.json").write_text(json.dumps(pool.map(augment, jobs, 4)))
