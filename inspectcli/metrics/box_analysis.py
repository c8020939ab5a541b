"""What lies behind the figures for boxes: sizes, confusions, the cost of a recall, and each mistake."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Findings
from inspectcli.metrics.classes import NOTHING
from inspectcli.metrics.curves import BoxBootstrap, curves
from inspectcli.metrics.detection import Scores, recall_threshold
from inspectcli.metrics.matching import match, overlapping
from inspectcli.metrics.results import Result, mistaken
from inspectcli.metrics.shares import share

SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}
"""COCO's bounds on a box's area."""
NEAR = 0.1
"""The IoU from which a finding is on an object, if not well enough to hit it."""


def score_boxes(scores: Scores, thresholds: Mapping[str, float], recall: float | None = None) -> Result:
    outcome = Outcome(scores, thresholds)
    figures = scores.figures(thresholds) | {"sizes": outcome.sizes(), "confusion": outcome.confusion()}
    if recall is not None:
        figures["for_recall"] = for_recall(scores, recall)
    return Result(figures, BoxBootstrap(scores, outcome.standing), outcome.mistakes, lambda: curves(scores))


def for_recall(scores: Scores, target: float) -> dict[str, Any]:
    """The threshold that reaches a recall and what it costs: one for all classes together, and each class's own."""

    def cost(own: np.ndarray, objects: int) -> dict[str, Any]:
        confidence, hit, alarm = scores.found.all.confidence[own], scores.hit[own], scores.false_alarm[own]
        most = share(hit.sum(), objects)
        threshold = recall_threshold(target, confidence, hit, objects) if (most or 0) >= target - 1e-9 else None
        standing = confidence >= (threshold or 0)
        hits, alarms = (hit & standing).sum(), (alarm & standing).sum()
        price = {"threshold": threshold, "recall": share(hits, objects), "precision": share(hits, hits + alarms)}
        price |= {"false_alarms": int(alarms), "false_alarms_per_picture": share(alarms, scores.count)}
        return (dict.fromkeys(price) if threshold is None else price) | {"most_recall": most}

    own = {name: cost(scores.found.classes == k, int(scores.objects[k])) for k, name in enumerate(scores.classes)}
    return {"target": target} | cost(np.ones(len(scores.hit), bool), int(scores.objects.sum())) | {"classes": own}


class Outcome:
    """What becomes of each finding and object at the operating thresholds."""

    def __init__(self, scores: Scores, thresholds: Mapping[str, float]) -> None:
        self.scores, self.truth, self.found = scores, scores.truth, scores.found
        self.standing = scores.standing(thresholds)
        self.hits = np.flatnonzero(self.standing & scores.hit)
        self.alarms = np.flatnonzero(self.standing & scores.false_alarm)
        missed = ~self.truth.all.crowd
        missed[scores.partner[self.hits]] = False
        self.misses = np.flatnonzero(missed)

    def sizes(self) -> dict[str, dict[str, Any]]:
        """The counts by size: hits and misses by that of the object, and false alarms by their own."""
        true, found = boxes.areas(self.truth.all.boxes), boxes.areas(self.found.all.boxes)
        hits, misses, alarms = (
            np.bincount(np.digitize(areas, [*SIZES.values()][:-1]), minlength=len(SIZES)).tolist()
            for areas in (true[self.scores.partner[self.hits]], true[self.misses], found[self.alarms])
        )
        return {
            name: {"precision": share(hit, hit + alarm), "recall": share(hit, hit + miss), "objects": hit + miss}
            | {"hits": hit, "misses": miss, "false_alarms": alarm}
            for name, hit, miss, alarm in zip(SIZES, hits, misses, alarms, strict=True)
        }

    @cached_property
    def mixed_up(self) -> tuple[np.ndarray, np.ndarray]:
        """The false alarms that would hit a missed object if classes did not matter, and those objects."""
        alarms = self.alarms[np.isin(self.found.pictures[self.alarms], self.truth.pictures[self.misses])]
        partner = match(self.truth.classless(self.misses), self.found.classless(alarms)).partner
        return alarms[partner >= 0], self.misses[partner[partner >= 0]]

    def confusion(self) -> dict[str, Any]:
        """Objects by their class (rows) and the class that they were found as (columns)."""
        size = len(self.scores.classes)
        counts = np.zeros((size + 1, size + 1), int)
        findings, objects = self.mixed_up
        np.add.at(counts, (self.truth.classes[objects], self.found.classes[findings]), 1)
        counts[:size, size] = np.bincount(self.truth.classes[self.misses], minlength=size) - counts.sum(axis=1)[:size]
        counts[size, :size] = np.bincount(self.found.classes[self.alarms], minlength=size) - counts.sum(axis=0)[:size]
        counts[np.diag_indices(size)] += np.bincount(self.found.classes[self.hits], minlength=size)
        return {"labels": [*self.scores.classes, NOTHING], "counts": counts.tolist()}

    def mistakes(self) -> list[Findings]:
        true, found = self.truth.all, self.found.all
        why_missed = np.full(len(true), "not found", object)
        why_false = np.full(len(found), "nothing there", object)
        findings, objects, _ = overlapping(self.truth, self.found, NEAR)
        near = self.standing[findings] & self.scores.false_alarm[findings]
        why_false[findings[near]] = why_missed[objects[near]] = "badly placed"
        findings, objects, _ = overlapping(self.truth, self.found)
        why_false[findings] = "duplicate"
        weak = np.flatnonzero(self.scores.hit & ~self.standing)
        why_missed[self.scores.partner[weak]] = [f"below the threshold, at {score:.3g}" for score in found.scores[weak]]
        findings, objects = self.mixed_up
        why_missed[objects] = [f"taken for {label}" for label in found.labels[findings]]
        why_false[findings] = [f"is {label}" for label in true.labels[objects]]
        every = Findings.join(
            [
                mistaken(true[self.misses], "miss", why_missed[self.misses].tolist()),
                mistaken(found[self.alarms], "false alarm", why_false[self.alarms].tolist()),
            ]
        )
        pictures = np.concatenate([self.truth.pictures[self.misses], self.found.pictures[self.alarms]])
        order = np.argsort(pictures, kind="stable")
        cuts = np.searchsorted(pictures[order], np.arange(self.scores.count + 1))
        return [every[order[start:end]] for start, end in pairwise(cuts)]
