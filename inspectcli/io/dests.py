"""Writing a stream to a DEST: the pipe, a saved stream, a COCO file or a folder."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io import coco_writer, jsonl, pictures
from inspectcli.io.facts import Paths
from inspectcli.io.files import absolute, publish, refuse_overwrite, scratch, writing
from inspectcli.io.saving import file_name, save_pictures
from inspectcli.io.staging import ANNOTATIONS, staged

FILE_FORMATS = {".json": "coco", ".jsonl": "stream"}


def write(
    stream: Stream, dest: str | os.PathLike[str] = "-", *, format: str | None = None, threads: int | None = None
) -> None:
    """Write a stream to `-`, a `*.jsonl` stream, a `*.json` COCO file or a folder.

    A file or folder changes only once the last record is in. If some pictures failed, the rest are written and
    `PicturesFailed` is raised.
    """
    failures = Failures()
    if format not in (None, *FILE_FORMATS.values()):
        raise InputError(f"{format} is not a format to write; use coco or stream")
    if str(dest) == "-":
        _to_pipe(stream, failures, format or "stream")
    else:
        path = absolute(dest)
        is_folder = path.is_dir() or str(dest).endswith(("/", os.sep))
        kind = None if is_folder else FILE_FORMATS.get(path.suffix.lower())
        if kind and format not in (None, kind):
            raise InputError(f"{dest}: a {path.suffix} file holds {kind}, not {format}; change the name or --to")
        if kind or (format == "stream" and not is_folder):
            _to_file(stream, failures, path, kind or "stream", threads)
        elif not is_folder and path.suffix.lower() in (*pictures.FORMATS, ".csv", ".txt", ".xml", ".model", ".mp4"):
            raise InputError(f"{dest}: DEST must be -, a *.json or *.jsonl file, or a folder")
        else:
            _to_folder(stream, failures, path, threads)
    failures.raise_any()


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


def _to_file(stream: Stream, failures: Failures, path: Path, kind: str, threads: int | None) -> None:
    refuse_overwrite(path, stream.header.inputs)
    with writing(path), scratch(path) as out, staged(path.with_name(f"{path.name}.pictures")) as staging:

        def name(record: Record) -> PurePosixPath | None:
            # Other programs know nothing of windows, so COCO needs a crop as a picture of its own.
            needed = record.pixels is not None or (record.window and kind == "coco")
            return staging.claim(file_name(record, lossless=True)) if needed else None

        records = failures.watch(save_pictures(stream.records(), staging, name, threads))
        (coco_writer if kind == "coco" else jsonl).write(stream, records, out, Paths(path.parent))
        if failures.succeeded or not failures.errors or not path.exists():
            refuse_overwrite(path, stream.header.inputs)
            staging.commit()
            publish(path, out)


def _to_folder(stream: Stream, failures: Failures, folder: Path, threads: int | None) -> None:
    if folder in stream.header.inputs:
        raise InputError(f"{folder} is the SOURCE, whose files would be overwritten; write to another folder")
    worth_indexing = (folder / ANNOTATIONS).exists()

    def note(records: Iterable[Record]) -> Iterator[Record]:
        nonlocal worth_indexing
        for record in records:
            made = record.origin and record.origin.kind != "copy"
            worth_indexing |= bool(
                record.status != "unlabelled" or made or record.attributes or record.frame is not None
            )
            yield record

    with staged(folder) as staging:
        index = staging.claim(ANNOTATIONS)
        saved = save_pictures(stream.records(), staging, lambda record: staging.claim(file_name(record)), threads)
        with writing(folder), staging.place(index).open("wb") as out:
            coco_writer.write(stream, note(failures.watch(saved)), out, Paths(folder))
        if not (worth_indexing or stream.header.partial):
            staging.place(index).unlink()
        if failures.succeeded or not failures.errors or not folder.exists():
            staging.protect(*stream.header.inputs)
            staging.commit()
