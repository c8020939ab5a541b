"""The settings of a detector's training, worked out from the data and the budget."""

import math
from collections.abc import Sequence

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.records import Record
from inspectcli.runtime.detector import STRIDE
from inspectcli.training.settings import Plan

PLAIN = {"name": "plain", "stem": [16, 32], "widths": [64, 96, 192], "depths": [1, 2, 2], "pyramid": 48}

SMALL_OBJECT = 20
"""The side in pixels that the input size gives to small objects, those at the tenth percentile."""
PIXELS_PER_MINUTE = 8e8
"""About what two cores train on. A fixed figure, so that a plan does not depend on the machine's mood."""


def plan_for(records: Sequence[Record], size: int | None, minutes: float | None, epochs: int | None) -> Plan:
    """Look at the pictures as closely as the small objects need, through windows that the large ones fit."""
    longest = [max(record.width, record.height) for record in records]
    shares = np.concatenate(
        [
            boxes.sizes(each.findings.boxes[~each.findings.crowd]) / side
            for each, side in zip(records, longest, strict=True)
        ]
    )
    small, large = np.quantile(np.sqrt(shares.prod(axis=1)), 0.1), np.quantile(shares.max(axis=1), 0.9)
    widest = 320 if not minutes else 256 if minutes < 5 else 320 if minutes < 30 else 448
    if size is None:
        # Where both cannot be had, small objects give up to half their pixels so that large ones fit a window.
        wanted = np.clip(widest / large, SMALL_OBJECT / 2 / small, SMALL_OBJECT / small)
        # Textures need their own pixels however large their boxes are, and enlarging helps only tiny objects.
        native = np.median(longest)
        size = _in_strides(np.clip(wanted, min(native, 256), max(native, SMALL_OBJECT / 2 / small)), 96, 1024)
    # A window that cuts most of the large objects teaches their extent badly, whatever it saves.
    window = min(
        _in_strides(1.5 * large * size + STRIDE / 2, 160, max(widest, _in_strides(large * size, 0, 640))),
        -(-size // STRIDE) * STRIDE,
    )
    samples = min(
        minutes * PIXELS_PER_MINUTE / window**2 if minutes else math.inf, epochs * len(records) if epochs else math.inf
    )
    # Larger batches run faster, but a short training needs its steps more.
    return Plan(
        architecture=PLAIN, size=size, window=window, batch=32 if samples > 24_000 else 16 if samples > 6_000 else 8
    )


def _in_strides(side: float, least: int, most: int) -> int:
    return min(max(round(side / STRIDE) * STRIDE, least), most)
