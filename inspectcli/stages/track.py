"""`track`: one finding for each physical defect in a video or a folder of frames."""

import math
from collections.abc import Iterator

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.metrics.tasks import last_stage
from inspectcli.stages.motion import motions
from inspectcli.stages.tracker import Tracker

GAP = 15


def track(
    stream: Stream, *, speed: float | None = None, fps: float | None = None, gap: int = GAP, threads: int | None = None
) -> Stream:
    """Leave each defect one finding, on its best frame. Every frame passes, in order.

    `speed` is the rope's in metres a second, `fps` the rate of frames that have no times of their own, and `gap` the
    number of frames in a row in which a defect may be missed.
    """
    for name, value in {"speed": speed, "fps": fps}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name} {value:g} is not a number above 0; correct it, or leave it out")
    stream = stream.whole("track")
    if any(stage.get("stage") == "track" for stage in stream.header.stages[-1:]):
        raise InputError("these findings are tracked already; give track the output of detect")

    def records() -> Iterator[Record]:
        tracker = Tracker(speed, fps, gap, last_stage(stream.header, "classify").get("background"))
        for record, motion in motions(_whole_frames(stream), gap, threads):
            yield from tracker.take(record, motion, stream.header.thresholds)
        yield from tracker.finish()

    return stream.then(records(), lambda header: header.with_stage("track", speed=speed, fps=fps, gap=gap))


def _whole_frames(stream: Stream) -> Iterator[Record]:
    for record in stream.records():
        if record.placeholder or (record.origin and record.origin.kind != "copy"):
            raise InputError(f"{record.id}: is made from a frame, not a frame itself; run `inspect merge` first")
        if record.status == "unlabelled" and not stream.header.categories:
            raise InputError(f"{record.id}: no model has looked at it; run `inspect detect` first")
        yield record
