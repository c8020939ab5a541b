"""From a path to a record, and from a record to its pixels."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import Levels, fitted_size, levels, resize, to_rgb8
from inspectcli.core.pool import is_large, ordered_map
from inspectcli.core.records import Record
from inspectcli.io import pictures, video


def picture_record(id: str, path: Path) -> tuple[Record, int]:
    """An unlabelled record for a picture file, or a failed one, with the file's orientation tag."""
    if misnamed := _misnamed(id, path):
        return misnamed, 1
    try:
        picture, facts = pictures.probe(path)
    except PictureError as error:
        return Record(id, path).failed(error), 1
    return Record(id, path, picture.width, picture.height, **facts), picture.orientation


def media_records(id: str, path: Path, every: int = 1, start: int = 0, stop: int | None = None) -> Iterable[Record]:
    """The record of a picture, or those of a video's frames."""
    return video.records(id, path, every, start, stop) if is_playable(path) else [picture_record(id, path)[0]]


def is_playable(path: Path) -> bool:
    """Whether a file is read as a video. One with an unusable name fails as a picture does."""
    return video.is_video(path) and not _misnamed("", path)


def _misnamed(id: str, path: Path) -> Record | None:
    if (printable := str(path).encode(errors="replace").decode()) == str(path):
        return None
    return Record(id.encode(errors="replace").decode(), None).failed(f"{printable}: the name is not UTF-8; rename it")


def _whole(record: Record, shrink: float = 1, grey: bool = False) -> tuple[np.ndarray, tuple[int, ...]]:
    """The picture or frame that a record is, or is a window on, and its size before any shrinking."""
    if record.pixels is not None:
        pixels = record.pixels
    elif record.decoder:
        pixels = record.decoder()
    elif record.path is None:
        raise PictureError(f"{record.id}: the record names no picture; give it a path")
    elif video.is_video(record.path):
        pixels = video.frame_at(record.path, record.seconds or 0)
    else:
        pixels, picture = pictures.decode(record.path, shrink, grey)
        return pixels, (picture.width, picture.height)
    return pixels, pixels.shape[1::-1]


def load_scaled(record: Record, shrink: float = 1, *, grey: bool = False) -> tuple[np.ndarray, Levels]:
    """A record's upright pixels at their own depth, and their black and white. A crop has those of its photo.

    The pixels may come up to `shrink` times smaller than the record. With `grey`, they may come without colour.
    """
    whole, size = _whole(record, 1 if record.window else shrink, grey)
    pixels = whole
    if record.window and record.pixels is None:
        left, top, right, bottom = record.window
        pixels = whole[top:bottom, left:right]
        size = pixels.shape[1::-1]
    if size != (record.width, record.height):
        raise PictureError(resized(record.path or record.id, size, (record.width, record.height)))
    match pixels.dtype != np.uint8 and record.attributes.get("levels"):
        case [int() | float() as black, int() | float() as white] if black < white:
            return pixels, (black, white)
    return pixels, levels(whole)


def load_rgb(record: Record, longest: int | None = None) -> np.ndarray:
    """A record's picture as (H, W, 3) uint8, with its longer side brought to `longest` if that is given."""
    if longest is None:
        return to_rgb8(*load_scaled(record))
    pixels = to_rgb8(*load_scaled(record, max(record.width, record.height) / longest))
    return resize(pixels, *fitted_size(record.width, record.height, longest))


def with_decoders(records: Iterable[Record], needed: Callable[[Record], object] = lambda _: True) -> Iterator[Record]:
    """Decode a video once for all its frames, and a photo once for all its crops, for the records that are `needed`."""
    cursor = video.Cursor()

    def source_of(record: Record) -> object:
        wanted = record.path and record.pixels is None and record.status != "failed" and not record.placeholder
        return (record.path, record.frame) if wanted and needed(record) else object()

    def runs() -> Iterator[list[Record]]:
        for key, group in groupby(records, source_of):
            run = list(group)
            if isinstance(key, tuple) and video.is_video(key[0]) and key[1] is not None and not run[0].decoder:
                try:
                    decoder = cursor.decoder(key[0], key[1], run[0].seconds)
                    run = [replace(record, decoder=decoder) for record in run]
                except PictureError as error:
                    run = [record.failed(error) for record in run]
            yield run

    def shared(run: list[Record]) -> list[Record]:
        if len(run) > 1 and run[0].status != "failed":
            with suppress(PictureError):  # Each record will meet it again, and fail.
                pixels, _ = _whole(run[0])
                return [replace(record, decoder=lambda: pixels) for record in run]
        return run

    def heavy(run: list[Record]) -> bool:
        return len(run) > 1 and bool(run[0].window or is_large(run[0]))

    return chain.from_iterable(ordered_map(shared, runs(), threads=2, ahead=2, heavy=heavy))


def resized(path: object, actual: tuple[int, ...], stated: tuple[int, int]) -> str:
    """The message for a picture whose size is not the one on record."""
    return (
        f"{path}: is {actual[0]} x {actual[1]} but was labelled or listed at {stated[0]} x {stated[1]}; "
        "use the original picture, or label this one again"
    )
