"""Saving records' pictures into a staged folder."""

import os
import re
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import Levels
from inspectcli.core.pool import is_large, ordered_map
from inspectcli.core.records import Origin, Record
from inspectcli.io import encoding, exif, pictures
from inspectcli.io.files import writing
from inspectcli.io.loading import load_scaled, with_decoders
from inspectcli.io.staging import Staging, safe_name

TAG = re.compile(r"#(frame|crop|copy)=([\d,]+)")


def file_name(record: Record, *, lossless: bool = False) -> PurePosixPath:
    """The record's relative name, with its frame, crop and copy worked into the stem."""
    name = safe_name(TAG.sub("", record.id))
    tags = "".join(
        f"_{tag}{value.replace(',', '-').zfill(6 * (tag == 'frame'))}" for tag, value in TAG.findall(record.id)
    )
    suffix = name.suffix if name.suffix.lower() in pictures.FORMATS else ".jpg"
    if record.encoded:
        suffix = record.encoded.suffix
    elif record.pixels is not None and (lossless or not encoding.holds(suffix, record.pixels)):
        suffix = encoding.lossless_suffix(record.pixels)
    elif lossless and suffix.lower() not in (".tif", ".tiff"):
        suffix = ".png"
    return name.with_name(name.stem + tags + suffix)


def save_pictures(
    records: Iterable[Record],
    staging: Staging,
    name: Callable[[Record], PurePosixPath | None],
    threads: int | None,
    needed: Callable[[Record], bool] = lambda _: True,
) -> Iterator[Record]:
    """Save each picture under the name that `name` claims for it, if any, and point its record at the new file."""

    def jobs() -> Iterator[tuple[Record, PurePosixPath | None]]:
        for record in with_decoders(records, lambda record: needed(record) and not record.encoded):
            chosen = None if record.status == "failed" or record.placeholder else name(record)
            if chosen or staging.names:
                staging.protect(record.path, (record.origin or record).path)
            yield record, chosen

    def save(job: tuple[Record, PurePosixPath | None]) -> Record:
        record, chosen = job
        try:
            return _save(record, chosen, staging) if chosen else record
        except PictureError as error:
            return record.failed(error)

    return ordered_map(save, jobs(), threads, heavy=lambda job: job[1] and is_large(job[0]) and not job[0].encoded)


def _save(record: Record, name: PurePosixPath, staging: Staging) -> Record:
    saved = replace(record, path=staging.folder / name, window=None, pixels=None, decoder=None, encoded=None)
    if record.encoded:
        with writing(staging.folder / name):
            try:
                os.link(record.encoded, staging.place(name))
            except OSError:  # Memory cards and some shares have no links.
                shutil.copyfile(record.encoded, staging.place(name))
    elif (source := _picture_file(record)) and record.pixels is None and not record.window:
        pictures.probe(source)
        with writing(staging.folder / name):
            shutil.copyfile(source, staging.place(name))
        return saved
    else:
        data, scale = encoded(record, name.suffix)
        staging.write(name, data)
        if record.window and scale:  # A dark crop must not be scaled as if it were a whole picture.
            saved = replace(saved, attributes=record.attributes | {"levels": list(scale)})
    return replace(saved, origin=record.origin or Origin("copy", record.id, record.path, record.width, record.height))


def encoded(record: Record, suffix: str) -> tuple[bytes, Levels | None]:
    """A record's picture as a file with its metadata, and its black and white if it is deeper than 8 bits."""
    pixels, scale = load_scaled(record)
    # A PNG saved under a .jpg name may be deeper than JPEG is.
    kind = suffix if encoding.holds(suffix, pixels) else encoding.lossless_suffix(pixels)
    source = source if (source := _picture_file(record)) and source.exists() else None
    try:
        modified = source.stat().st_mtime_ns if source else 0
        data = encoding.encode(pixels, kind, encoding.metadata_of(source, modified, exif.mark_for(record.attributes)))
    except (ValueError, TypeError, OSError, struct.error) as error:
        raise PictureError(f"{record.path}: cannot be saved with its metadata ({error}); save it again") from error
    return data, None if pixels.dtype == np.uint8 else scale


def _picture_file(record: Record) -> Path | None:
    return record.path if record.path and record.path.suffix.lower() in pictures.FORMATS else None
