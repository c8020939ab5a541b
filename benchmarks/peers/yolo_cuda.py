"""An untrained YOLO26n on a CUDA card in half precision: BATCH FOLDER. Writes peer.json."""

import json
import sys
from pathlib import Path

from ultralytics import YOLO

results = YOLO("yolo26n.yaml").predict(
    sys.argv[2], imgsz=640, batch=int(sys.argv[1]), device=0, quantize=16, stream=True, verbose=False
)
Path("peer.json").write_text(json.dumps({result.path: result.boxes.data.tolist() for result in results}))
