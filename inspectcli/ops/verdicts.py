"""From a bolt's turns since each earlier visit to what is said of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from inspectcli.ops.turns import Turn, wrapped

type Status = Literal["tight", "loose", "missing", "unsure"]


@dataclass(frozen=True, slots=True)
class Verdict:
    status: Status
    reason: str | None = None
    since: int | None = None
    """The index of the oldest usable visit."""


def judge(turns: Sequence[Turn | None], limit: float) -> Verdict:
    """`turns` has today's turn since each visit, oldest first, or None where it could not be measured. One must be."""
    measured = {visit: turn for visit, turn in enumerate(turns) if turn}
    usable = {visit: turn for visit, turn in measured.items() if not turn.doubt} or measured
    if len(usable) > 2 and _stands_alone(*usable.values(), limit=limit):
        del usable[min(usable)]
    since, oldest = min(usable), usable[min(usable)]
    size = abs(oldest.degrees)
    if size > limit:
        return Verdict("loose", f"has turned {size:.1f} degrees", since)
    # One later visit that disagrees with both the first and today is a bad photo. Two are a bolt that moves.
    if sum(abs(turn.degrees) - 2 * turn.error > limit for turn in usable.values()) > 1:
        return Verdict("loose", "has turned, and turned back", since)
    if oldest.doubt:
        return Verdict("unsure", oldest.doubt, since)
    if size + 2 * oldest.error > limit + max(1, limit / 4):
        return Verdict("unsure", f"has turned {size:.1f} degrees, give or take {2 * oldest.error:.1f}", since)
    return Verdict("tight", None, since)


def _stands_alone(oldest: Turn, *later: Turn, limit: float) -> bool:
    """Whether the oldest photo alone speaks of a turn, and too faintly to tell that from a bad photo."""
    jump = abs(wrapped(oldest.degrees - later[0].degrees))
    others_agree = all(abs(turn.degrees) <= limit for turn in later)
    return (
        others_agree
        and abs(oldest.degrees) > limit
        and jump > limit / 2
        and abs(oldest.degrees) - 2 * oldest.error < limit
    )
