"""Pass or fail for a release. A figure that is undefined or unknown never passes."""

from collections.abc import Iterator, Mapping
from typing import Any

from inspectcli.core.errors import InputError

HEADLINES = {
    "detect": ("ap", "ap50", "precision", "recall"),
    "segment": ("miou", "tolerant_f1", "precision", "recall"),
    "classify": ("accuracy", "precision", "recall"),
    "deblur": ("psnr", "ssim"),
    "pair": ("accuracy", "precision", "recall", "angle_error"),
}
"""For each task, the figures that a baseline holds a release to."""
LESS_IS_BETTER = ("angle_error",)
ROUNDING = 1e-9


def failed_gates(
    figures: Mapping[str, Any],
    *,
    minimum: Mapping[str, float] | None = None,
    maximum: Mapping[str, float] | None = None,
    baseline: Mapping[str, Any] | None = None,
    tolerance: float = 0,
) -> list[str]:
    """A sentence for each gate that fails. A class's figure is named as `classes.crack.recall`."""
    return [failure for failure in verdicts(figures, minimum, maximum, baseline, tolerance).values() if failure]


def verdicts(
    figures: Mapping[str, Any],
    minimum: Mapping[str, float] | None,
    maximum: Mapping[str, float] | None,
    baseline: Mapping[str, Any] | None,
    tolerance: float,
) -> dict[str, str | None]:
    """Every gate by name, with the sentence on why it fails, or None if it passes."""
    flat = dict(numbers(figures))
    known = f"the figures are {', '.join(key for key in figures if key in flat)}"
    if figures.get("classes"):
        known += f", and classes.NAME.FIGURE for {', '.join(figures['classes'])}"
    gates = [(key, limit, 1, "the minimum") for key, limit in (minimum or {}).items()]
    gates += [(key, limit, -1, "the maximum") for key, limit in (maximum or {}).items()]
    if baseline is not None:
        if (task := baseline.get("task", figures.get("task"))) != figures.get("task", task):
            raise InputError(
                f"the baseline is of the task {task}, and these figures of {figures['task']}; "
                f"use another baseline, or --task {task}"
            )
        for key, value in headlines(baseline).items():
            sign, by = (-1, "plus") if key in LESS_IS_BETTER else (1, "less")
            what = f"the baseline {by} the tolerance" if tolerance else "the baseline"
            gates.append((key, value - sign * tolerance, sign, what))
    results: dict[str, str | None] = {}
    for key, limit, sign, what in gates:
        failure = None
        if key not in flat:
            failure = f"there is no figure called {key}; {known}"
        elif (value := flat[key]) is None:
            failure = f"{key} is undefined, so it cannot meet {what}, {limit:.6g}"
        elif not sign * (value - limit) >= -ROUNDING:
            failure = f"{key} is {value:.6g}, {'below' if sign > 0 else 'above'} {what}, {limit:.6g}"
        results[f"{key} meets {what}"] = failure
    return results


def numbers(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every figure, defined or not, under the name that gates know it by."""
    for key, value in figures.items():
        if isinstance(value, Mapping):
            yield from numbers(value, f"{prefix}{key}.")
        elif value is None or isinstance(value, int | float):
            yield f"{prefix}{key}", value


def headlines(baseline: Mapping[str, Any], name: object = "the baseline") -> dict[str, float]:
    """The defined headline figures of an earlier result."""
    keys = HEADLINES.get(str(baseline.get("task"))) or dict.fromkeys(key for own in HEADLINES.values() for key in own)
    found = {key: float(baseline[key]) for key in keys if isinstance(baseline.get(key), int | float)}
    if not found:
        raise InputError(f"{name}: holds none of {', '.join(keys)}; save one with `inspect evaluate --json`")
    return found
