"""Ultralytics' ByteTrack on the detections of a saved stream. Prints the true defect of each track, by setting."""

import json
import sys
from pathlib import Path

import numpy as np
import ultralytics
from ultralytics.engine.results import Boxes
from ultralytics.trackers.byte_tracker import BYTETracker
from ultralytics.utils import YAML, IterableSimpleNamespace

defaults = YAML.load(Path(ultralytics.__file__).parent / "cfg/trackers/bytetrack.yaml")
SETTINGS = {"default": defaults, "loosened": defaults | {"match_thresh": 0.99, "fuse_score": False}}

for path in sys.argv[1:]:
    records = [line for line in map(json.loads, Path(path).read_text().splitlines()) if line["type"] == "record"]
    results = {}
    for name, settings in SETTINGS.items():
        tracker, best = BYTETracker(IterableSimpleNamespace(**settings)), {}
        for record in records:
            found = record["findings"]
            rows = np.array([[*row["box"], row["score"], row["label"] == "rust"] for row in found], np.float32)
            for *_, id, score, _, index in tracker.update(
                Boxes(rows.reshape(-1, 6), (record["height"], record["width"]))
            ):
                best[id] = max(best.get(id, (0, 0)), (score, found[int(index)]["attributes"]["defect"]))
        results[name] = [defect for _, defect in best.values()]
    print(json.dumps(results))
