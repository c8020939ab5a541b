"""Pass or fail for a release. A figure that is undefined or unknown never passes."""

from collections.abc import Mapping
from typing import Any

from inspectcli.core.errors import InputError

HEADLINES = ("ap", "ap50", "precision", "recall")
"""The figures that a baseline holds a release to. More is better for each."""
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
    flat: dict[str, Any] = {
        key: value for key, value in figures.items() if value is None or isinstance(value, int | float)
    }
    known = f"the figures are {', '.join(flat)}, and classes.NAME.FIGURE for {', '.join(figures.get('classes', ()))}"
    for name, own in figures.get("classes", {}).items():
        flat |= {f"classes.{name}.{key}": value for key, value in own.items()}
    gates = [(key, limit, 1, "the minimum") for key, limit in (minimum or {}).items()]
    gates += [(key, limit, -1, "the maximum") for key, limit in (maximum or {}).items()]
    if baseline is not None:
        what = "the baseline less the tolerance" if tolerance else "the baseline"
        gates += [(key, value - tolerance, 1, what) for key, value in headlines(baseline).items()]
    failures = []
    for key, limit, sign, what in gates:
        if key not in flat:
            failures.append(f"there is no figure called {key}; {known}")
        elif flat[key] is None:
            failures.append(f"{key} is undefined, so it cannot meet {what}, {limit:.6g}")
        elif not sign * (flat[key] - limit) >= -ROUNDING:
            failures.append(f"{key} is {flat[key]:.6g}, {'below' if sign > 0 else 'above'} {what}, {limit:.6g}")
    return failures


def headlines(baseline: Mapping[str, Any], name: object = "the baseline") -> dict[str, float]:
    """The defined headline figures of an earlier result."""
    found = {key: float(baseline[key]) for key in HEADLINES if isinstance(baseline.get(key), int | float)}
    if not found:
        raise InputError(f"{name}: holds none of {', '.join(HEADLINES)}; save one with `inspect evaluate --json`")
    return found
