"""Scoring masks: by pixels, by connected regions, and with some slack for where a thin crack was drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import cv2
import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.core.masks import BACKGROUND, IGNORE, IGNORE_NAME, index_map
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Findings, Record
from inspectcli.metrics.masks import overlap_figures, pixel_counts
from inspectcli.metrics.results import Result, from_tallies, mistaken
from inspectcli.metrics.shares import mean, share

SLACK = 2
COVERED = 0.5
"""The share of a region that must lie near the other side's pixels of its class."""
TALLY = ("true_pixels", "true_near", "objects", "hits", "found_pixels", "found_near", "findings", "right", "shared")


@dataclass(frozen=True, slots=True)
class Compared:
    """One picture's result."""

    confusion: np.ndarray
    tally: np.ndarray
    """A row of `TALLY` for the background and each class."""
    mistakes: Findings


def score_masks(
    truth: Sequence[Record],
    found: Sequence[Findings],
    classes: Sequence[str],
    thresholds: Mapping[str, float],
    slack: int = SLACK,
) -> Result:
    names = [name for name in classes if name not in (BACKGROUND, IGNORE_NAME)]
    if len(names) >= IGNORE:
        raise InputError(f"masks are scored for {IGNORE - 1} classes at most, not {len(names)}; use --task detect")
    pairs = zip(truth, (own.reaching(thresholds) for own in found), strict=True)
    confusion, tallies, mistakes = np.zeros((len(names) + 1,) * 2, np.int64), [], []
    for compared in ordered_map(lambda pair: compare(*pair, names, slack), pairs):
        confusion += compared.confusion
        tallies.append(compared.tally)
        mistakes.append(compared.mistakes)
    total = np.sum(tallies, axis=0)
    figures = overlap_figures(confusion, names)
    rows = figures.pop("classes")
    for name, own in zip(names, total[1:], strict=True):
        rows[name] |= _region_figures(own[None], len(truth)) | {"threshold": thresholds.get(name)}
    figures |= _region_figures(total[1:], len(truth)) | {"pictures": len(truth), "classes": rows}
    figures["confusion"] = {"labels": [BACKGROUND, *names], "counts": confusion.tolist()}
    return Result(figures, from_tallies(np.array(tallies), partial(_headlines, len(truth))), lambda: mistakes)


def _headlines(pictures: int, tally: np.ndarray) -> dict[str, Any]:
    true, found, shared = (tally[:, TALLY.index(key)] for key in ("true_pixels", "found_pixels", "shared"))
    return {"miou": mean(map(share, shared, true + found - shared, strict=True))} | _region_figures(tally[1:], pictures)


def _region_figures(tally: np.ndarray, pictures: int) -> dict[str, Any]:
    _, _, objects, hits, _, _, findings, right, _ = tally.sum(axis=0).astype(int).tolist()
    return {
        "tolerant_f1": mean(_f1(share(row[5], row[4]), share(row[1], row[0])) for row in tally.tolist()),
        "precision": share(right, findings),
        "recall": share(hits, objects),
        "objects": objects,
        "hits": hits,
        "misses": objects - hits,
        "false_alarms": findings - right,
        "misses_per_picture": (objects - hits) / pictures,
        "false_alarms_per_picture": (findings - right) / pictures,
    }


def _f1(precision: float | None, recall: float | None) -> float | None:
    if precision is None and recall is None:
        return None
    return 2 * precision * recall / (precision + recall) if precision and recall else 0.0


def compare(record: Record, found: Findings, names: Sequence[str], slack: int) -> Compared:
    """One picture's truth against what was found on it."""
    true_map, found_map = (index_map(own, *_size(record, found), names) for own in (record.findings, found))
    confusion = pixel_counts(true_map, found_map, names)
    if confusion.sum() < true_map.size:
        found_map[true_map == IGNORE] = 0
    tally = np.zeros((len(confusion), len(TALLY)), np.int64)
    tally[:, 0], tally[:, 4], tally[:, 8] = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    disc = (np.hypot(*np.mgrid[-slack : slack + 1, -slack : slack + 1]) <= slack).astype(np.uint8)
    mistakes = []
    for number in (np.flatnonzero(tally[1:, 0] + tally[1:, 4]) + 1).tolist():
        true, own = ((numbers == number).view(np.uint8) for numbers in (true_map, found_map))
        left, top, width, height = cv2.boundingRect(true | own)
        true, own = (inside[top : top + height, left : left + width] for inside in (true, own))
        sides: dict[Literal["miss", "false alarm"], Any] = {"miss": (true, own, 1), "false alarm": (own, true, 5)}
        for kind, (inside, other, start) in sides.items():
            xyxy, near, areas = _regions(inside, cv2.dilate(other, disc))
            wrong = near < COVERED * areas
            tally[number, start : start + 3] = near.sum(), len(areas), (~wrong).sum()
            regions = Findings.of(xyxy[wrong] + (left, top, left, top), [names[number - 1]] * int(wrong.sum()))
            reasons = [f"{int(100 * part)}% of it agrees" for part in (near / areas)[wrong]]
            mistakes.append(mistaken(regions, kind, reasons))
    return Compared(confusion, tally, Findings.join(mistakes))


def _regions(inside: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each connected region's box, its pixels within `other`, and all its pixels."""
    count, regions, stats, _ = cv2.connectedComponentsWithStats(inside)
    near = np.bincount(regions[(inside & other).view(bool)], minlength=count)
    return np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]), near[1:], stats[1:, 4]


def _size(record: Record, found: Findings) -> tuple[int, int]:
    sizes = {(mask["size"][1], mask["size"][0]) for mask in (*record.findings.masks, *found.masks) if mask}
    sizes |= {(record.width, record.height)} - {(0, 0)}
    if len(sizes) != 1:
        stated = " and ".join(f"{width} x {height}" for width, height in sorted(sizes))
        fault = f"its picture and masks are {stated}" if sizes else "the truth does not give its size"
        raise InputError(f"{record.id}: {fault}; use the pictures that were labelled")
    return sizes.pop()
