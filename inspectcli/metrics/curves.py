"""Precision against recall for boxes: as curves, and as average precision over resampled pictures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inspectcli.metrics.detection import Scores
from inspectcli.metrics.matching import match
from inspectcli.metrics.results import Curve

IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


def curves(scores: Scores) -> dict[str, Curve]:
    """The curve of each class that has objects."""
    found = {}
    for k, ranked in _ranked(scores).items():
        hit = scores.hit[ranked]
        hits, alarms = hit.cumsum()[hit], scores.false_alarm[ranked].cumsum()[hit]
        found[scores.classes[k]] = Curve(
            scores.found.all.confidence[ranked][hit],
            hits / scores.objects[k],
            hits / (hits + alarms),
            alarms / scores.count,
        )
    return found


def _ranked(scores: Scores) -> dict[int, np.ndarray]:
    """The findings of each class that has objects, best first."""
    order = np.argsort(-scores.found.all.confidence, kind="stable")
    classes = scores.found.classes[order]
    return {k: order[classes == k] for k in np.flatnonzero(scores.objects).tolist()}


@dataclass
class BoxBootstrap:
    """`ap`, `ap50`, `precision` and `recall` of resampled pictures. Matching is per picture, so it is done once."""

    scores: Scores
    standing: np.ndarray

    def __call__(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        scores, drawn = self.scores, np.ascontiguousarray(weights.T, np.float32)
        real = ~scores.truth.all.crowd
        objects = np.zeros((len(scores.classes), len(weights)))
        np.add.at(objects, scores.truth.classes[real], drawn[scores.truth.pictures[real]])
        hits, alarms = (
            np.bincount(scores.found.pictures[self.standing & kind], minlength=scores.count) @ drawn
            for kind in (scores.hit, scores.false_alarm)
        )
        totals = np.zeros((len(IOUS), len(weights)))
        for (iou, k), (hit_pictures, alarms_before) in self._rankings.items():
            totals[iou] += _average_precision(drawn[hit_pictures], alarms_before @ drawn, objects[k])
        with np.errstate(invalid="ignore"):
            precisions = totals / (objects > 0).sum(axis=0)
            shares = {"precision": hits / (hits + alarms), "recall": hits / objects.sum(axis=0)}
        return {"ap": precisions.mean(axis=0), "ap50": precisions[0]} | shares

    @cached_property
    def _rankings(self) -> dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]:
        """For each IoU and class: the picture of each hit, and the false alarms just above it by picture."""
        from scipy.sparse import csr_array

        scores, rankings, by_class = self.scores, {}, _ranked(self.scores)
        for number, iou in enumerate(IOUS):
            matched = match(scores.truth, scores.found, iou)
            for k, ranked in by_class.items():
                hit, pictures = matched.hit[ranked], scores.found.pictures[ranked]
                if count := int(hit.sum()):
                    before = hit.cumsum()
                    alarm = matched.false_alarm[ranked] & (before < count)
                    entries = np.ones(alarm.sum(), np.float32), (before[alarm], pictures[alarm])
                    rankings[number, k] = pictures[hit], csr_array(entries, (count, scores.count))
        return rankings


def _average_precision(hits: np.ndarray, alarms: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """COCO's AP in each resample, from the (hits, resamples) weight of each hit and of the false alarms above it."""
    so_far = hits.cumsum(axis=0)
    precision = so_far / np.maximum(so_far + alarms.cumsum(axis=0), 1)
    best_ahead = np.maximum.accumulate(precision[::-1], axis=0)[::-1]
    recall = so_far.astype(float) / np.maximum(objects, 1)
    level = (recall * 100 + 1e-6).astype(int)
    passed = level + (recall >= RECALLS[level])  # How many of COCO's recall levels lie at or below each recall.
    return (np.diff(passed, axis=0, prepend=0) * best_ahead).sum(axis=0) / len(RECALLS)
