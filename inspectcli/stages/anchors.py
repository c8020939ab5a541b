"""`anchors`: box sizes that fit a set's objects."""

from typing import Any

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import InputError, counted
from inspectcli.core.stream import Failures, Stream
from inspectcli.ops.anchors import fit_anchors, shape_iou


def anchors(
    stream: Stream,
    k: int = 9,
    *,
    size: int | None = None,
    seed: int = 0,
    restarts: int = 10,
    failures: Failures | None = None,
) -> dict[str, Any]:
    """`anchors` as [width, height] by area, and their `mean_iou`, on pictures scaled to the longer side `size`."""
    noted = failures or Failures()
    rows = [np.empty((0, 2))]
    for record in noted.watch(stream.whole("anchors").records()):
        if record.status == "checked" and len(record.findings):
            found = record.findings.reaching(stream.header.thresholds)
            rows.append(
                boxes.sizes(found.boxes[~found.crowd]) * (size / max(record.width, record.height, 1) if size else 1)
            )
    if failures is None:
        noted.raise_any()
    sizes = np.concatenate(rows).round(2)
    sizes = sizes[(sizes > 0).all(axis=1)]
    if (distinct := len(np.unique(sizes, axis=0))) < k:
        raise InputError(
            f"the source has {counted(distinct, 'different box size')}, too few for -k {k}; lower it, or label more"
        )
    best = fit_anchors(sizes, k, np.random.default_rng(seed), restarts).round(2)
    fit = float(shape_iou(sizes, best).max(axis=1).mean())
    return {"anchors": best.tolist(), "mean_iou": fit, "boxes": len(sizes), "size": size}
