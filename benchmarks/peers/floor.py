"""The least that a job must do, on every core: `decode SOURCE`, `recode FOLDER OUT`, `video FILE` or `json FILE`."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

action, source = sys.argv[1], Path(sys.argv[2])
if action == "json":
    Path("floor.json").write_text(json.dumps([json.loads(line) for line in source.open()]))
    sys.exit()

import cv2  # noqa: E402

if action == "video":
    video = cv2.VideoCapture(source)
    while video.read()[0]:
        pass
    sys.exit()


def work(path):
    pixels = cv2.imread(path)
    if action == "recode":
        cv2.imwrite(Path(sys.argv[3], path.name), pixels)


cv2.setNumThreads(1)
if action == "recode":
    os.mkdir(sys.argv[3])
with ThreadPoolExecutor(os.process_cpu_count()) as pool:
    list(pool.map(work, source.rglob("*.jpg")))
