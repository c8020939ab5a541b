"""Print pycocotools' AP and AP50 as the last line: TRUTH RESULTS."""

import sys

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

truth = COCO(sys.argv[1])
scorer = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
scorer.evaluate()
scorer.accumulate()
scorer.summarize()
print(*scorer.stats[:2])
