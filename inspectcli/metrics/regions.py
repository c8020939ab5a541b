"""Scoring masks: by pixels, by connected regions, and with some slack for where a thin crack was drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.core.masks import BACKGROUND, IGNORE, IGNORE_NAME
from inspectcli.core.records import Findings, Record
from inspectcli.core.regions import COLUMN, Runs, joined
from inspectcli.metrics.masks import Overlay, overlap_figures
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
    confusion, tallies, mistakes = np.zeros((len(names) + 1,) * 2, np.int64), [], []
    for record, own in zip(truth, found, strict=True):
        compared = compare(record, own.reaching(thresholds), names, slack)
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
    width, height = _size(record, found)
    both = Overlay.of(record.findings, found, width, height, names)
    true, own = (Runs.between(both.edges, numbers, height) for numbers in (both.true, both.found))
    confusion, columns, mistakes = both.confusion, [], []
    sides: dict[Literal["miss", "false alarm"], Any] = {"miss": (true, own, 1), "false alarm": (own, true, 0)}
    for kind, (runs, others, axis) in sides.items():
        parts = joined(runs, _near(runs, others, slack))
        wrong = parts.sums < COVERED * parts.areas
        columns += [confusion.sum(axis)]
        columns += [np.bincount(parts.kinds, each, len(confusion)) for each in (parts.sums, None, ~wrong)]
        if wrong.any():
            regions = Findings.of(parts.boxes[wrong], [names[number - 1] for number in parts.kinds[wrong]])
            reasons = [f"{int(100 * part)}% of it agrees" for part in (parts.sums / parts.areas)[wrong]]
            mistakes.append(mistaken(regions, kind, reasons))
    tally = np.column_stack([*columns, confusion.diagonal()]).astype(np.int64)
    return Compared(confusion, tally, Findings.join(mistakes))


def _near(runs: Runs, others: Runs, slack: int) -> np.ndarray:
    """How many pixels of each run lie within `slack` of one of the others of its kind."""
    if not len(others.kinds):
        return np.zeros(len(runs.kinds))
    across = np.arange(-slack, slack + 1)[:, None]
    reach, (starts, stops) = np.sqrt(slack**2 - across**2).astype(int), others.places().T
    starts, stops = np.sort(starts + across * COLUMN - reach, None), np.sort(stops + across * COLUMN + reach, None)
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    bounds = np.column_stack([starts[np.append(0, gaps + 1)], stops[np.append(gaps, -1)]]).ravel()
    covered = np.diff(bounds, prepend=0)
    covered[::2] = 0
    before, after = np.interp(runs.places().T, bounds, covered.cumsum())
    return after - before


def _size(record: Record, found: Findings) -> tuple[int, int]:
    sizes = {(mask["size"][1], mask["size"][0]) for mask in (*record.findings.masks, *found.masks) if mask}
    sizes |= {(record.width, record.height)} - {(0, 0)}
    if len(sizes) != 1:
        stated = " and ".join(f"{width} x {height}" for width, height in sorted(sizes))
        fault = f"its picture and masks are {stated}" if sizes else "the truth does not give its size"
        raise InputError(f"{record.id}: {fault}; use the pictures that were labelled")
    return sizes.pop()
