"""Print the boxes that Ultralytics reads from a YOLO set, as {file name: [[class, x1, y1, x2, y2]]}: DATA_YAML."""

import json
import sys
from pathlib import Path

from ultralytics.data import YOLODataset
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils.ops import xywhn2xyxy

data = check_det_dataset(sys.argv[1], autodownload=False)
found = {}
for label in YOLODataset(data["train"], data=data, augment=False).labels:
    corners = xywhn2xyxy(label["bboxes"], *label["shape"][::-1]).tolist()
    found[Path(label["im_file"]).name] = [
        [data["names"][int(k)], *box] for k, box in zip(label["cls"][:, 0], corners, strict=True)
    ]
print(json.dumps(found))
