"""The least that any report must do: decode each photo and encode its close-ups, on every core, with OpenCV alone."""

import json
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

cv2.setNumThreads(1)
source, folder = map(Path, sys.argv[1:])
folder.mkdir()
found, boxes = json.loads(source.read_text()), defaultdict(list)
for annotation in found["annotations"]:
    boxes[annotation["image_id"]].append(annotation["bbox"])


def close_ups(image):
    pixels = cv2.imread(source.parent / image["file_name"])
    for number, (x, y, width, height) in enumerate(boxes[image["id"]]):
        span = max(128, 1.5 * width, 2 * height)
        across, down = min(round(span), image["width"]), min(round(0.75 * span), image["height"])
        left = min(max(0, round(x + (width - across) / 2)), image["width"] - across)
        top = min(max(0, round(y + (height - down) / 2)), image["height"] - down)
        part = pixels[top : top + down, left : left + across]
        if (scale := 640 / max(across, down)) < 1:
            part = cv2.resize(part, None, fx=scale, fy=scale)
        cv2.imwrite(folder / f"{image['id']}_{number}.jpg", part, [cv2.IMWRITE_JPEG_QUALITY, 85])


with ThreadPoolExecutor(os.process_cpu_count()) as pool:
    list(pool.map(close_ups, found["images"]))
