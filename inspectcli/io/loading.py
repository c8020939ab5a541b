"""From a path to a record, and from a record to its pixels."""

from pathlib import Path

import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import fitted_size, resize, to_rgb8
from inspectcli.core.records import Record
from inspectcli.io import pictures


def picture_record(id: str, path: Path) -> tuple[Record, int]:
    """An unlabelled record for a picture file, or a failed one, with the file's orientation tag."""
    if (printable := str(path).encode(errors="replace").decode()) != str(path):
        record = Record(id.encode(errors="replace").decode(), None)
        return record.failed(f"{printable}: the name is not valid UTF-8; rename it"), 1
    try:
        picture = pictures.probe(path)
    except PictureError as error:
        return Record(id, path).failed(error), 1
    return Record(id, path, picture.width, picture.height), picture.orientation


def load(record: Record, shrink: float = 1) -> np.ndarray:
    """A record's upright pixels at their own depth. They may come up to `shrink` times smaller than the record."""
    if record.pixels is not None:
        return record.pixels
    if record.decoder:
        pixels = record.decoder()
    elif record.path is None:
        raise PictureError(f"{record.id}: the record names no picture; give it a path")
    else:
        pixels, picture = pictures.decode(record.path, 1 if record.window else shrink)
        if not record.window and (picture.width, picture.height) != (record.width, record.height):
            raise PictureError(resized(record.path, (picture.width, picture.height), (record.width, record.height)))
    if not record.window:
        return pixels
    left, top, right, bottom = record.window
    pixels = pixels[top:bottom, left:right]
    if pixels.shape[:2] != (record.height, record.width):
        raise PictureError(f"{record.path}: has changed since crop {record.id} was cut from it; crop it again")
    return pixels


def load_rgb(record: Record, longest: int | None = None) -> np.ndarray:
    """A record's picture as (H, W, 3) uint8, with its longer side brought to `longest` if that is given."""
    if longest is None:
        return to_rgb8(load(record))
    pixels = to_rgb8(load(record, max(record.width, record.height) / longest))
    return resize(pixels, *fitted_size(record.width, record.height, longest))


def resized(path: object, actual: tuple[int, int], stated: tuple[int, int]) -> str:
    """The message for a picture whose size is not the one on record."""
    return (
        f"{path}: is {actual[0]} x {actual[1]} but was labelled or listed at {stated[0]} x {stated[1]}; "
        "use the original picture, or label this one again"
    )
