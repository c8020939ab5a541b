"""Video, decoded as a stream of upright frames with their own timestamps. PyAV is imported only when one is read."""

import threading
from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from inspectcli.core.errors import PictureError, some
from inspectcli.core.pixels import upright
from inspectcli.core.records import Record
from inspectcli.io.video_losses import Losses

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp"}
SUFFIXES |= {".ts", ".m2v", ".vob", ".asf", ".mxf"}
# Playlists and the like would make FFmpeg open other files or the network.
CONTAINERS = "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf,flv,mxf"
ORIENTATIONS = {0: 1, 90: 8, 180: 3, 270: 6}
"""The EXIF orientation for each anticlockwise rotation."""
NEAR = 100
"""Decoding so many frames costs less than seeking past them."""

_local = threading.local()


def is_video(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in SUFFIXES


def records(id: str, path: Path, every: int = 1, start: int = 0, stop: int | None = None) -> Iterator[Record]:
    """A record for one frame in `every` from `start` to before `stop`, and a failed one for what cannot be read."""
    try:
        # The frame before is sought, as a run that is resumed may start at the very end.
        frames = islice(sought, 1, None) if (sought := _sought(path, start - 1)) else islice(_frames(path), start, None)
        for index, (seconds, frame) in enumerate(islice(frames, stop and stop - start), start):
            if index % every == 0:
                size = (frame.height, frame.width) if _orientation(frame) >= 5 else (frame.width, frame.height)
                decoder = partial(_pixels, frame)
                record = Record(frame_id(id, index), path, *size, frame=index, seconds=seconds, decoder=decoder)
                yield record.failed(f"{path}: frame {index} is damaged; copy it again") if frame.is_corrupt else record
    except PictureError as error:
        yield Record(id, path).failed(error)


def frame_id(id: str, index: int) -> str:
    return f"{id}#frame={index}"


def length(path: Path) -> int:
    """About how many frames a video has, by what it states; at least 1."""
    with suppress(PictureError), _opened(path) as container:
        stream = container.streams.best("video")
        return stream.frames or round((container.duration or 0) / 1e6 * _rate(stream)) or 1
    return 1


class Cursor:
    """Finds the frames of records that came through a pipe, decoding each video once while they come in order."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._index = -1
        self._frame: Any = None
        self._frames: Iterator[tuple[float, Any]] = iter(())

    def decoder(self, path: Path, index: int, seconds: float | None = None) -> Callable[[], np.ndarray]:
        if path != self._path or index < self._index:
            self._path, self._index, self._frames = path, -1, _frames(path)
        if seconds and (frames := _sought(path, index, self._index + 1, seconds)):
            self._index, self._frames = index - 1, frames
        while self._index < index:
            _, self._frame = next(self._frames, (0, None))
            if self._frame is None:
                raise PictureError(f"{path}: has no frame {index}; use the video that was read before")
            self._index += 1
        return partial(_pixels, self._frame)


def frame_at(path: Path, seconds: float) -> np.ndarray:
    """One frame by its time, for access out of order."""
    for start in (seconds, 0):  # Some containers cannot seek, or seek past the frame.
        for time, frame in _frames(path, start):
            if abs(time - seconds) < 1e-5:
                return _pixels(frame)
            if time > seconds:
                break
    raise PictureError(f"{path}: has no frame at {seconds} s; use the video that was read before")


def _sought(path: Path, index: int, after: int = 0, seconds: float | None = None) -> Iterator[tuple[float, Any]] | None:
    """The frames from number `index` on, if seeking is sure to find it and is quicker than decoding from `after`."""
    if index - after < NEAR:
        return None
    with suppress(OSError, PictureError):
        times, keys = _timetable(path, path.stat().st_mtime_ns)
        earlier = keys[: bisect(keys, index)]
        if index >= len(times) or seconds not in (None, times[index]) or max(earlier, default=0) - after < NEAR:
            return None
        for key in reversed(earlier[-3:]):  # Some containers seek past the frame that is asked for.
            frames, keyed = _frames(path, times[key]), False
            for time, frame in frames:
                keyed |= frame.key_frame
                if keyed and time == times[index]:
                    return chain([(time, frame)], frames)
                if time >= times[index]:
                    break
    return None


@lru_cache(2)
def _timetable(path: Path, modified: int) -> tuple[list[float], list[int]]:
    """Each frame's time and the numbers of the key frames, from the packets alone. Empty if those cannot be trusted."""
    with suppress(PictureError):
        packets = [(time, packet.is_keyframe, packet.pts, packet.dts) for time, packet in _frames(path, decode=False)]
        shown = sorted(packet[:2] for packet in packets)
        times, stored = [time for time, _ in shown], [dts for *_, dts in packets if dts is not None]
        timed = all(pts is not None for _, _, pts, _ in packets)
        rising = all(before < after for series in (times, stored) for before, after in pairwise(series))
        # Frames that cannot be decoded at the start, or a packet for each field, would put the numbers out.
        if timed and rising and [time for time, _ in islice(_frames(path), 8)] == times[:8]:
            return times, [index for index, (_, is_key) in enumerate(shown) if is_key]
    return [], []


def _rate(stream: Any) -> Any:
    return stream.average_rate or stream.guessed_rate or 25


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    try:
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
        with av.open(f"file:{path}", container_options=options) as container:
            if not container.streams.video:
                raise PictureError(f"{path}: has no video track; check the path")
            yield container
    except av.FFmpegError as error:
        raise PictureError(
            f"{path}: missing, cut short, damaged or not a video ({error.strerror}); copy it again from the camera"
        ) from error


def _frames(path: Path, start: float = 0, *, decode: bool = True) -> Iterator[tuple[float, Any]]:
    """Each frame, or without `decode` its packet, after its time."""
    with _opened(path) as container:
        stream = container.streams.best("video")
        stream.cctx.thread_type = "AUTO"
        rate, first = _rate(stream), stream.start_time or 0
        if start:
            container.seek(first + int(start / stream.time_base), stream=stream)
        losses, count = Losses(container, stream, rate), 0
        for packet in container.demux():
            losses.see(packet)
            if packet.stream is stream:
                for frame in packet.decode() if decode else [packet] * (packet.size > 0 and not packet.is_discard):
                    seconds = count / rate if frame.pts is None else (frame.pts - first) * stream.time_base
                    yield round(float(seconds), 6), frame
                    count += 1
        if not count or (not start and losses.is_cut()):
            raise PictureError(f"{path}: is cut short after {count} frames, and the rest is unchecked; copy it again")
        if not start and (gaps := [f"{before:.2f} to {after:.2f} s" for before, after in losses.gaps()]):
            raise PictureError(f"{path}: is damaged from {some(gaps)}, and that part is unchecked; copy it again")


def _orientation(frame: Any) -> int:
    return ORIENTATIONS[round(frame.rotation / 90) % 4 * 90]


def _pixels(frame: Any) -> np.ndarray:
    if not hasattr(_local, "reformatter"):  # Setting one up costs more than converting a frame.
        from av.video.reformatter import VideoReformatter

        _local.reformatter = VideoReformatter()
    return upright(_local.reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray(), _orientation(frame))
