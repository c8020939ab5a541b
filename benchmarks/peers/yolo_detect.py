"""YOLO26n on OpenVINO. `export NAME BATCH` writes the model; `predict NAME BATCH FOLDER` writes peer.json."""

import json
import os
import shutil
import sys
from pathlib import Path

from ultralytics import YOLO
from ultralytics.utils import torch_utils

torch_utils.NUM_THREADS = os.process_cpu_count()  # Its default leaves one core idle.
action, model, batch = sys.argv[1], f"{sys.argv[2]}_openvino_model", int(sys.argv[3])
if action == "export":
    # Untrained weights run as fast as trained ones, and find nothing that would take time to handle.
    shutil.move(YOLO("yolo26n.yaml").export(format="openvino", imgsz=640, batch=batch, dynamic=batch > 1), model)
else:
    results = YOLO(model, task="detect").predict(sys.argv[4], imgsz=640, batch=batch, stream=True, verbose=False)
    Path("peer.json").write_text(json.dumps({result.path: result.boxes.data.tolist() for result in results}))
