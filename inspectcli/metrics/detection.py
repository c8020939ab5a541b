"""Figures for boxes: COCO average precision, and counts at the operating thresholds."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import hotcoco
import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings
from inspectcli.metrics.matching import Table, match
from inspectcli.metrics.shares import share

type Count = int | np.integer[Any]

COCO_LIMIT = 100
"""COCO scores this many findings per picture and class."""
F_BETA = 2
LOWEST_THRESHOLD = 0.02
UNTUNED_THRESHOLD = 0.1


class Scores:
    """The findings on some pictures against their truth. `classes` must hold every label of both."""

    def __init__(self, truth: Sequence[Findings], found: Sequence[Findings], classes: Sequence[str]) -> None:
        self.classes, self.count = classes, len(truth)
        self.truth, self.found = Table(truth, classes), Table(found, classes)
        matched = match(self.truth, self.found)
        self.hit, self.false_alarm, self.partner = matched.hit, matched.false_alarm, matched.partner
        self.objects = np.bincount(self.truth.classes[~self.truth.all.crowd], minlength=len(classes))

    def standing(self, thresholds: Mapping[str, float]) -> np.ndarray:
        """Which findings reach their class's threshold."""
        limits = np.array([thresholds.get(name, -np.inf) for name in self.classes])
        return self.found.all.confidence >= limits[self.found.classes]

    def figures(self, thresholds: Mapping[str, float]) -> dict[str, Any]:
        """Every figure, overall and per class. AP uses all findings; the others use those that reach `thresholds`."""
        standing = self.standing(thresholds)
        hits = np.bincount(self.found.classes[standing & self.hit], minlength=len(self.classes))
        alarms = np.bincount(self.found.classes[standing & self.false_alarm], minlength=len(self.classes))
        precisions = self._average_precisions()
        per_class = {
            name: self._summary(precisions[:, [k]], self.objects[k], hits[k], alarms[k])
            | {"threshold": thresholds.get(name)}
            for k, name in enumerate(self.classes)
        }
        overall = self._summary(precisions, self.objects.sum(), hits.sum(), alarms.sum())
        return overall | {"pictures": self.count, "classes": per_class}

    def _summary(self, precisions: np.ndarray, objects: Count, hits: Count, alarms: Count) -> dict[str, Any]:
        defined = precisions[:, precisions[0] >= 0]
        return {
            "ap": float(defined.mean()) if defined.size else None,
            "ap50": float(defined[0].mean()) if defined.size else None,
            "ap75": float(defined[5].mean()) if defined.size else None,
            "precision": share(hits, hits + alarms),
            "recall": share(hits, objects),
            "objects": int(objects),
            "hits": int(hits),
            "misses": int(objects - hits),
            "false_alarms": int(alarms),
            "misses_per_picture": float((objects - hits) / self.count),
            "false_alarms_per_picture": float(alarms / self.count),
        }

    def _average_precisions(self) -> np.ndarray:
        """(10, classes) AP at each IoU from 0.5 to 0.95; -1 for a class with no objects."""
        truth, found = self.truth, self.found
        if not len(truth.all) or not len(found.all):
            return np.tile(np.where(self.objects > 0, 0.0, -1.0), (10, 1))
        # Everything is numbered afresh, because ids of 0 and repeated ids change pycocotools' result.
        known = hotcoco.COCO.from_arrays(
            [{"id": number + 1, "file_name": "", "width": 1, "height": 1} for number in range(self.count)],
            [{"id": number + 1, "name": name} for number, name in enumerate(self.classes)],
            truth.pictures + 1,
            truth.classes + 1,
            boxes.to_xywh(truth.all.boxes),
            iscrowd=truth.all.crowd,
        )
        rows = [found.pictures + 1, boxes.to_xywh(found.all.boxes), found.all.confidence, found.classes + 1]
        scorer = hotcoco.COCOeval(known, known.load_res(np.column_stack(rows)), "bbox")
        scorer.params.area_rng, scorer.params.area_rng_lbl = [[0, 1e18]], ["all"]
        # With more objects than the limit, a perfect result could not score 1.
        dense = np.bincount(truth.groups).max() > COCO_LIMIT
        scorer.params.max_dets = [max(COCO_LIMIT, int(np.bincount(found.pictures).max()) if dense else 0)]
        scorer.evaluate()
        scorer.accumulate()
        assert scorer.eval
        return np.asarray(scorer.eval["precision"])[..., 0, 0].mean(axis=1).round(12)  # A perfect result is 1.

    def best_thresholds(self) -> dict[str, float]:
        """Per class, the threshold with the best F2. A class that was never hit takes the best for all classes."""
        return self._thresholds(_best_threshold)

    def thresholds_for_recall(self, recall: float) -> dict[str, float]:
        """Per class, the threshold that reaches `recall` with the fewest false alarms.

        A class that cannot reach it takes the threshold of the most recall it has, so look at `figures` of the result
        to see whether it did. A class that was never hit takes the threshold for all classes together.
        """
        return self._thresholds(partial(recall_threshold, recall))

    def _thresholds(self, choose: Callable[[np.ndarray, np.ndarray, Count], float | None]) -> dict[str, float]:
        scored = self.hit | self.false_alarm
        scores, hit, classes = self.found.all.confidence[scored], self.hit[scored], self.found.classes[scored]
        own = [choose(scores[classes == k], hit[classes == k], self.objects[k]) for k in range(len(self.classes))]
        pooled = choose(scores, hit, self.objects.sum()) if None in own else None
        return {
            name: next(value for value in (threshold, pooled, UNTUNED_THRESHOLD) if value is not None)
            for name, threshold in zip(self.classes, own, strict=True)
        }


def recall_threshold(recall: float, scores: np.ndarray, hit: np.ndarray, objects: Count) -> float | None:
    """The middle of the gap below the last hit that `recall` needs, or below the last there is. None without hits."""
    hits = np.sort(scores[hit])[::-1]
    if not len(hits):
        return None
    last = float(hits[min(len(hits), max(1, math.ceil(recall * objects - 1e-9))) - 1])
    below = float(scores[scores < last].max(initial=0))
    middle = round(math.sqrt(last * below), 7)
    return middle if below < middle < last else last


def _best_threshold(scores: np.ndarray, hit: np.ndarray, objects: Count) -> float | None:
    order = np.argsort(-scores, kind="stable")
    order = order[scores[order] >= LOWEST_THRESHOLD]
    scores, hits = scores[order], np.cumsum(hit[order])
    if not hits.any():
        return None
    below = np.append(scores[1:], 0)
    f_scores = hits / (F_BETA**2 * objects + np.arange(1, len(hits) + 1))
    best = np.argmax(np.where(below < scores, f_scores, 0))
    # Any value in the gap scores the same here. Its middle leaves room for pictures that score a little lower.
    return round(float(np.sqrt(scores[best] * max(below[best], LOWEST_THRESHOLD))), 7)
