"""Figures for pictures that have one class each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inspectcli.metrics.shares import mean, share

NOTHING = "(none)"
"""In a confusion matrix: no finding, or no true object."""


def class_figures(
    truth_labels: Sequence[str], found_labels: Sequence[str | None], classes: Sequence[str]
) -> dict[str, Any]:
    """`accuracy`, each class's figures, their means as `precision`, `recall` and `f1`, and the `confusion`.

    None stands for a picture that was given no class, which is wrong. Labels outside `classes` are added to them.
    """
    given = [NOTHING if label is None else label for label in found_labels]
    names = list(dict.fromkeys([*classes, *truth_labels, *given]))
    index = {name: number for number, name in enumerate(names)}
    counts = np.zeros((len(names), len(names)), int)
    for true, found in zip(truth_labels, given, strict=True):
        counts[index[true], index[found]] += 1
    hits, objects, claimed = counts.diagonal().tolist(), counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist()
    rows = {
        name: {
            "precision": share(hits[k], claimed[k]),
            "recall": share(hits[k], objects[k]),
            "f1": share(2 * hits[k], objects[k] + claimed[k]),
            "objects": objects[k],
            "hits": hits[k],
            "misses": objects[k] - hits[k],
            "false_alarms": claimed[k] - hits[k],
        }
        for k, name in enumerate(names)
        if name != NOTHING
    }
    # A class that is never chosen has no precision. Leaving it out would reward the model for dropping it.
    precisions = [row["precision"] or 0 for row in rows.values() if row["f1"] is not None]
    return {
        "accuracy": share(sum(hits), len(given)),
        "precision": mean(precisions),
        "recall": mean(row["recall"] for row in rows.values()),
        "f1": mean(row["f1"] for row in rows.values()),
        "objects": len(given),
        "errors": len(given) - sum(hits),
        "pictures": len(given),
        "classes": rows,
        "confusion": {"labels": names, "counts": counts.tolist()},
    }
