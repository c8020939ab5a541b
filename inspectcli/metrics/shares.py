"""Shares and means that may be undefined."""

from collections.abc import Iterable
from typing import SupportsFloat


def share(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    """`part / whole`, or None if there is no whole."""
    return float(part) / float(whole) if float(whole) else None


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return share(sum(defined), len(defined))
