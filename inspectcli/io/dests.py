"""Writing a stream to a DEST: the pipe, a saved stream, a COCO file or a folder."""

import logging
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io import exif, jsonl, listing, pictures, shard_folders
from inspectcli.io.facts import Paths
from inspectcli.io.files import absolute, read_bytes, refuse_overwrite, scratch, writing
from inspectcli.io.labels import coco_writer, exports, sniff
from inspectcli.io.report import is_report
from inspectcli.io.saving import file_name, save_pictures
from inspectcli.io.staging import ANNOTATIONS, Staging, staged
from inspectcli.io.summary import Summary

log = logging.getLogger(__name__)

FILE_FORMATS = {".json": "coco", ".jsonl": "stream"}
FORMATS = ("coco", "stream", *exports.LAYOUTS, "parts")
OURS = re.compile(rb'"format"\s*:\s*"inspect"')


def write(
    stream: Stream, dest: str | os.PathLike[str] = "-", *, format: str | None = None, threads: int | None = None
) -> None:
    """Write a stream to `-`, a `*.jsonl` stream, a `*.json` COCO file or a folder.

    A file or folder changes only once the last record is in. If some pictures failed, the rest are written and
    `PicturesFailed` is raised.
    """
    failures = Failures()
    if format not in (None, *FORMATS):
        raise InputError(f"{format} is not a format to write; use one of {', '.join(FORMATS)}")
    if str(dest) == "-":
        if format not in (None, *FILE_FORMATS.values()):
            raise InputError(f"{format} is a folder of files, which a pipe cannot carry; name a folder as DEST")
        _to_pipe(stream, failures, format or "stream")
    else:
        path, summary = absolute(dest), Summary()
        stream = stream.then(summary.watch(stream))
        is_folder = _is_folder(dest)
        kind = None if is_folder else FILE_FORMATS.get(path.suffix.lower())
        if kind and format not in (None, kind):
            raise InputError(f"{dest}: a {path.suffix} file holds {kind}, not {format}; change the name or --to")
        if format == "stream" and is_folder:
            raise InputError(f"{dest}: a stream is one file; name it *.jsonl")
        if is_file(dest, format):
            done = _to_file(stream, failures, path, kind or "stream", threads)
        elif not is_folder and path.suffix.lower() in (*pictures.FORMATS, ".csv", ".txt", ".xml", ".model", ".mp4"):
            raise InputError(f"{dest}: DEST must be -, a *.json or *.jsonl file, or a folder")
        else:
            done = _to_folder(stream, failures, path, format, threads)
        if done:
            log.info("wrote %s: %s", dest, summary)
        else:
            log.warning("%s: is kept as it was, as every picture failed", dest)
    failures.raise_any()


def is_file(dest: str | os.PathLike[str], format: str | None) -> bool:
    """Whether a DEST other than the pipe is one file."""
    return not _is_folder(dest) and (Path(dest).suffix.lower() in FILE_FORMATS or format == "stream")


def _is_folder(dest: str | os.PathLike[str]) -> bool:
    return os.path.isdir(dest) or str(dest).endswith(("/", os.sep))


def _to_pipe(stream: Stream, failures: Failures, kind: str) -> None:
    out: IO[bytes] = sys.stdout.buffer
    records = failures.watch(stream.records())
    if kind == "coco":
        coco_writer.write(stream, map(_on_disk, records), out, Paths(None))
        return out.flush()
    piped = False
    with suppress(OSError, ImportError, AttributeError):
        piped = stat.S_ISFIFO(os.fstat(out.fileno()).st_mode)
        import fcntl

        fcntl.fcntl(out, fcntl.F_SETPIPE_SZ, 1 << 20)  # Linux only; it spares a switch of process every 64 kB.
    return jsonl.write(stream, records, out, Paths(None), raw=piped)


def _on_disk(record: Record) -> Record:
    if record.pixels is not None or record.window:
        raise InputError(f"{record.id} exists only in the pipe, where COCO cannot hold it; write to a file or folder")
    return record


def _to_file(stream: Stream, failures: Failures, path: Path, kind: str, threads: int | None) -> bool:
    refuse_overwrite(path, stream.header.inputs)
    among_inputs = kind == "coco" and path.is_file() and any(map(path.is_relative_to, stream.header.inputs))
    if among_inputs and (data := read_bytes(path)) and sniff.kind_of_json(data, path) != "results":
        raise InputError(f"{path} is part of the SOURCE and would be overwritten; write somewhere else")
    with writing(path), scratch(path) as out, staged(path.with_name(f"{path.name}.pictures")) as staging:
        records = failures.watch(_with_files(stream, staging, "", kind, threads))
        (coco_writer if kind == "coco" else jsonl).write(stream, records, out, Paths(path.parent))
        if done := _is_worth_keeping(failures, path):
            refuse_overwrite(path, stream.header.inputs)
            staging.commit_with(path, out)
    return done


def _to_folder(stream: Stream, failures: Failures, folder: Path, kind: str | None, threads: int | None) -> bool:
    if any(map(folder.is_relative_to, stream.header.inputs)) and folder.is_dir() and listing.files_in(folder):
        raise InputError(f"{folder}: is part of the SOURCE, so its files count as inputs; write to a new folder")
    if kind in (None, "coco"):
        _require_own_index(folder)
    with writing(folder), staged(folder) as staging:
        if kind in exports.LAYOUTS:
            exports.write(stream, staging, kind, failures, threads)
        elif kind == "parts":
            _stage_parts(stream, staging, failures, threads)
        else:
            _stage_pictures(stream, staging, failures, threads, always_index=kind == "coco")
        if done := _is_worth_keeping(failures, folder):
            staging.protect(*stream.header.inputs)
            staging.commit()
    return done


def _is_worth_keeping(failures: Failures, dest: Path) -> bool:
    """Nothing but failures is written only where it replaces nothing."""
    return bool(failures.succeeded or not failures.errors or not dest.exists())


def _require_own_index(folder: Path) -> None:
    """A folder's index is replaced without being named, so it must not be what cannot be made again."""
    if is_report(folder):  # Its index is the history of the open defects.
        raise InputError(f"{folder}: holds a report, whose {ANNOTATIONS} would be lost; write to another folder")
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        if (data := (folder / ANNOTATIONS).read_bytes()) and not OURS.search(data):
            raise InputError(
                f"{folder / ANNOTATIONS}: is another program's, and its labels would be lost; "
                "move it, or write to another folder"
            )


def _stage_pictures(
    stream: Stream, staging: Staging, failures: Failures, threads: int | None, *, always_index: bool
) -> None:
    """The pictures, and an index if there is more to say of them than the files do."""
    worth_indexing = always_index or (staging.folder / ANNOTATIONS).exists()

    def note(records: Iterable[Record]) -> Iterator[Record]:
        nonlocal worth_indexing
        for record in records:
            worth_indexing |= _needs_index(record)
            yield record

    index = staging.claim(ANNOTATIONS)
    saved = save_pictures(stream.records(), staging, lambda record: staging.claim(file_name(record)), threads)
    with staging.place(index).open("wb") as out:
        records = exports.with_masks(stream, note(failures.watch(saved)), staging)
        coco_writer.write(stream, records, out, Paths(staging.folder))
    staging.outdated = lambda: shard_folders.settle(
        staging, stream.header, lambda record: always_index or _needs_index(record)
    )
    if stream.header.shards:
        shard_folders.keep_index(staging, stream.header)
    elif not (worth_indexing or stream.header.partial):
        staging.place(index).unlink()


def _needs_index(record: Record) -> bool:
    made = record.frame is not None or (record.origin and record.origin.kind != "copy")
    return bool(made or record.status != "unlabelled" or exif.untold(record.attributes))


def _stage_parts(stream: Stream, staging: Staging, failures: Failures, threads: int | None) -> None:
    """A COCO file for each part of a split set. They change together, as a new part beside an old one would leak."""
    records = list(failures.watch(_with_files(stream, staging, "pictures", "coco", threads)))
    parts = {f"{record.attributes.get('part')}.json" for record in records}
    if stale := [
        name
        for name in ("train.json", "val.json", "test.json")
        if name not in parts and (staging.folder / name).exists()
    ]:
        raise InputError(f"{staging.folder / stale[0]}: would share pictures with the new parts; remove it first")
    for name in sorted(parts):
        with staging.place(staging.claim(name)).open("wb") as out:
            own = (record for record in records if f"{record.attributes.get('part')}.json" == name)
            coco_writer.write(stream, own, out, Paths(staging.folder))


def _with_files(stream: Stream, staging: Staging, within: str, kind: str, threads: int | None) -> Iterator[Record]:
    """The records, with the pixels that exist only in the pipe saved without loss."""

    def needed(record: Record) -> bool:
        # Other programs know nothing of windows, so COCO needs a crop as a picture of its own.
        return record.pixels is not None or bool(record.encoded) or bool(record.window and kind == "coco")

    def name(record: Record) -> PurePosixPath | None:
        return staging.claim(within / file_name(record, lossless=True)) if needed(record) else None

    return save_pictures(stream.records(), staging, name, threads, needed)
