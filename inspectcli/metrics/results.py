"""What scoring gives for every task, and the bootstrap over pictures."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from inspectcli.core.records import Findings, column

type Resample = Callable[[np.ndarray], Mapping[str, Sequence[float | None] | np.ndarray]]
"""From (resamples, pictures) counts of how often each picture was drawn, to each figure's value in each resample."""

RESAMPLES = 1000
CONFIDENCE = 0.95
DRAWS_AT_ONCE = 1 << 18


@dataclass(frozen=True, slots=True)
class Curve:
    """One class's figures as its threshold falls, at each hit."""

    scores: np.ndarray
    recall: np.ndarray
    precision: np.ndarray
    false_alarms_per_picture: np.ndarray


@dataclass(frozen=True, slots=True)
class Result:
    """The figures, and ways to whatever costs more than they do."""

    figures: dict[str, Any]
    resample: Resample
    mistakes: Callable[[], Sequence[Findings]] = list
    """The misses and false alarms on each picture, as `mistaken` marks them."""
    curves: Callable[[], dict[str, Curve]] = dict


def mistaken(findings: Findings, kind: Literal["miss", "false alarm"], reasons: Sequence[str]) -> Findings:
    """These findings marked as mistakes."""
    return replace(findings, attributes=column([{"mistake": kind, "reason": reason} for reason in reasons]))


def from_tallies(tallies: np.ndarray, figures: Callable[[np.ndarray], Mapping[str, Any]]) -> Resample:
    """The resampling of `figures` that follow from the sum of the pictures' `tallies`."""

    def resample(weights: np.ndarray) -> dict[str, list[float | None]]:
        rows = [figures(total) for total in np.tensordot(weights.astype(float), tallies.astype(float), 1)]
        return {key: [row[key] for row in rows] for key in rows[0]}

    return resample


def intervals(resample: Resample, pictures: int, keys: Sequence[str]) -> dict[str, dict[str, float | None]]:
    """A 95% percentile interval for each figure. Whole pictures are drawn, since errors on one go together."""
    rng, step = np.random.default_rng(0), max(1, DRAWS_AT_ONCE // max(1, pictures))
    values: defaultdict[str, list[float]] = defaultdict(list)
    for start in range(0, RESAMPLES if pictures > 1 else 0, step):
        drawn = resample(rng.multinomial(pictures, np.full(pictures, 1 / pictures), min(step, RESAMPLES - start)))
        for key in keys:
            values[key] += [value for value in drawn[key] if value is not None and value == value]
    ends = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
    return {
        key: dict(zip(("low", "high"), np.quantile(own, ends).tolist() if own else (None, None), strict=True))
        for key in keys
        for own in [values[key]]
    }
