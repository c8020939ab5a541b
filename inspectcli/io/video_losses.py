"""Telling whether a video lacks frames. FFmpeg passes over a cut end or a damaged stretch without an error."""

from array import array
from typing import Any

import numpy as np

PADDING = 8192
"""So many bytes between two frames may be the container's own, and a tenth of a large frame more."""
LAGS = {"matroska,webm": 0, "mpegts": 0, "flv": 0, "asf": 8}
"""The containers that are read on past damage, and how many frames later its bytes may show."""


class Losses:
    """Sees every packet of a container from its start, and then says what is missing of the video `stream`."""

    def __init__(self, container: Any, stream: Any, rate: float) -> None:
        self.container, self.stream, self.rate = container, stream, rate
        self.packets = self.bytes = self.strays = 0
        self.reached = 0.0
        self.marks = array("d")
        """For each frame: its time, its size, and how many bytes before it belong to no packet."""

    def see(self, packet: Any) -> None:
        if packet.pos is not None:
            self.strays = packet.pos - self.bytes
        self.bytes += packet.size
        own = packet.stream is self.stream and packet.size > 0
        self.packets += own
        if (pts := packet.pts) is not None:
            base = float(packet.time_base)
            self.reached = max(self.reached, (pts + (packet.duration or 0)) * base)
            if own:
                self.marks.extend(((pts - (self.stream.start_time or 0)) * base, packet.size, self.strays))

    def is_cut(self) -> bool:
        if not (stated := self.stream.frames):
            return self.reached < (self.container.duration or 0) / 1e6 - 1
        # An AVI counts the frames that its camera dropped, so the count alone does not show a cut.
        short = "avi" not in self.container.format.name or self.reached < (stated - 1) / self.rate - 1e-6
        return self.packets < stated and short

    def gaps(self) -> list[list[float]]:
        """The seconds before and after each lost stretch. Unlike a pause, it takes room in the file."""
        marks, lag = np.frombuffer(self.marks).reshape(-1, 3), LAGS.get(self.container.format.name)
        if len(marks) < 3 or lag is None:
            return []
        times, sizes, strays = marks[marks[:, 0].argsort()].T
        steps = np.diff(times)
        lacking = steps / max(np.median(steps), 1e-6) - 1
        skipped = strays.take(np.arange(1, len(strays)) + lag, mode="clip") - strays[:-1]
        lost = (lacking > 0.5) & (skipped > np.maximum(PADDING + 0.1 * sizes.max(), 0.25 * lacking * sizes.mean()))
        return np.column_stack([times[:-1], times[1:]])[lost].tolist()
