"""How far a training has come, by its samples or by the clock."""

import time
from dataclasses import dataclass


@dataclass(slots=True)
class Budget:
    """With both a number of samples and a time, whichever runs out first ends the training."""

    samples: int | None
    seconds: float | None
    started: float
    """When this command started, by `time.monotonic`."""
    spent_before: float = 0
    """The seconds that earlier runs of a resumed training took."""

    @property
    def spent(self) -> float:
        return self.spent_before + time.monotonic() - self.started

    @property
    def left(self) -> float:
        return float("inf") if self.seconds is None else self.seconds - self.spent

    def advance(self, progress: float, seen: int, elapsed: float, reserve: float) -> float:
        """The progress, from 0 to 1, after `seen` samples, of which the last batch took `elapsed` seconds.

        What remains of the schedule is spread over the time that remains, less `reserve`. So the rate reaches its
        floor at the deadline however the machine's speed changes, and never jumps when a run is resumed.
        """
        by_count = seen / self.samples if self.samples else 0
        if self.seconds is None:
            return by_count
        left = self.left - reserve
        by_time = 1 if left < elapsed else progress + (1 - progress) * elapsed / (left + elapsed)
        # While the samples are on course to fit, they alone set the schedule, which keeps the run repeatable.
        fits = self.samples and self.spent / self.seconds < max(by_count, 0.25) and by_time < 1
        return max(progress, by_count) if fits else max(by_count, by_time)
