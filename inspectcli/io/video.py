"""Video, decoded as a stream of upright frames with their own timestamps. PyAV is imported only when one is read."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import upright
from inspectcli.core.records import Record

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp"}
# Playlists and the like would make FFmpeg open other files or the network.
CONTAINERS = "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf,flv"
ORIENTATIONS = {0: 1, 90: 8, 180: 3, 270: 6}
"""The EXIF orientation for each anticlockwise rotation."""

_local = threading.local()


def is_video(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in SUFFIXES


def records(id: str, path: Path, every: int = 1) -> Iterator[Record]:
    """A record for one frame in `every`, and a failed one for whatever part cannot be read."""
    try:
        for index, (seconds, frame) in enumerate(_frames(path)):
            if index % every == 0:
                size = (frame.height, frame.width) if _orientation(frame) >= 5 else (frame.width, frame.height)
                decoder = partial(_pixels, frame)
                record = Record(f"{id}#frame={index}", path, *size, frame=index, seconds=seconds, decoder=decoder)
                yield record.failed(f"{path}: frame {index} is damaged; copy it again") if frame.is_corrupt else record
    except PictureError as error:
        yield Record(id, path).failed(error)


class Cursor:
    """Finds the frames of records that came through a pipe, decoding each video once while they come in order."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._index = -1
        self._frame: Any = None
        self._frames: Iterator[tuple[float, Any]] = iter(())

    def decoder(self, path: Path, index: int) -> Callable[[], np.ndarray]:
        if path != self._path or index < self._index:
            self._path, self._index, self._frames = path, -1, _frames(path)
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


def _frames(path: Path, start: float = 0) -> Iterator[tuple[float, Any]]:
    with _opened(path) as container:
        stream = container.streams.best("video")
        stream.cctx.thread_type = "AUTO"
        rate, first = stream.average_rate or stream.guessed_rate or 25, stream.start_time or 0
        if start:
            container.seek(first + int(start / stream.time_base), stream=stream)
        packets = count = 0
        reached = 0.0
        for packet in container.demux():
            if packet.pts is not None:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                packets += packet.size > 0
                for frame in packet.decode():
                    yield (
                        round(float(count / rate if frame.pts is None else (frame.pts - first) * stream.time_base), 6),
                        frame,
                    )
                    count += 1
        # An AVI counts the frames that its camera dropped, so the count alone does not show a cut.
        if stream.frames:
            cut = packets < stream.frames and (
                "avi" not in container.format.name or reached < (stream.frames - 1) / rate
            )
        else:
            cut = reached < (container.duration or 0) / 1e6 - 1
        if (cut and not start) or not count:
            raise PictureError(f"{path}: is cut short after {count} frames, and the rest is unchecked; copy it again")


def _orientation(frame: Any) -> int:
    return ORIENTATIONS[round(frame.rotation / 90) % 4 * 90]


def _pixels(frame: Any) -> np.ndarray:
    if not hasattr(_local, "reformatter"):  # Setting one up costs more than converting a frame.
        from av.video.reformatter import VideoReformatter

        _local.reformatter = VideoReformatter()
    return upright(_local.reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray(), _orientation(frame))
