"""SAHI with an untrained YOLO26n on 640 px tiles: `torch` or an exported model, and FOLDER. Prints the seconds."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics import YOLO
from ultralytics.utils import torch_utils

torch_utils.NUM_THREADS = os.process_cpu_count()  # Its default leaves one core idle.
weights = sys.argv[1]
if weights == "torch":
    YOLO("yolo26n.yaml").save(weights := "untrained.pt")
model = AutoDetectionModel.from_pretrained(model_type="ultralytics", model_path=weights, device="cpu")


def detect(picture: object) -> None:
    get_sliced_prediction(picture, model, slice_height=640, slice_width=640, verbose=0)


detect(np.zeros((640, 640, 3), np.uint8))
start = time.perf_counter()
for path in Path(sys.argv[2]).iterdir():
    detect(str(path))
print(time.perf_counter() - start)
