"""Reading a SOURCE: a picture, a folder, a COCO file, a stream, or a list of paths."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io import coco, jsonl, listing
from inspectcli.io.facts import Paths
from inspectcli.io.files import absolute, read_bytes
from inspectcli.io.loading import picture_record
from inspectcli.io.options import ReadOptions
from inspectcli.io.staging import ANNOTATIONS

type Source = str | os.PathLike[str]

FORMATS = ("pictures", "coco", "stream", "paths")


def read(source: Source = "-", *, truth: Stream | None = None, **settings: Any) -> Stream:
    """Open a source as a stream of records. Pictures are not decoded until a stage needs them.

    `settings` are the fields of `ReadOptions`. A bare COCO results list can be read only against its `truth`.
    """
    options = ReadOptions(**settings)
    if options.format not in (None, *FORMATS):
        raise InputError(f"{options.format} is not a format to read; use one of {', '.join(FORMATS)}")
    if options.images:
        if not os.path.isdir(options.images):
            raise InputError(f"{options.images}: no such folder; --images names the folder that holds the pictures")
        options = replace(options, images=absolute(options.images))
    if str(source) == "-":
        return _from_stdin(options, truth)
    path = absolute(source)
    if not str(source) or not path.exists():
        raise InputError(f"{source}: no such file or folder; check the path")
    stream = _from_folder(path, options) if path.is_dir() else _from_file(path, options, truth)
    return stream.then(stream.records(), lambda header: replace(header, inputs=(path, *header.inputs)))


def _from_stdin(options: ReadOptions, truth: Stream | None) -> Stream:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("no SOURCE was given and nothing is piped in; name a picture, a folder or a label file")
    return _from_text(sys.stdin.buffer, "stdin", Path.cwd(), options, truth)


def _from_file(path: Path, options: ReadOptions, truth: Stream | None) -> Stream:
    is_text = listing.suffix(path.name) in (".json", ".jsonl", ".ndjson") or not path.is_file()
    if options.format == "pictures" or not (is_text or options.format):
        return Stream(Header(), [picture_record(path.name, path)[0]])
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error
    return _from_text(file, path, path.resolve().parent if path.is_file() else Path.cwd(), options, truth)


def _from_text(file: IO[bytes], name: str | Path, folder: Path, options: ReadOptions, truth: Stream | None) -> Stream:
    first = next((line for line in file if not line.isspace()), b"")
    if not first:
        if options.partial:
            return Stream(Header(partial=True), [])
        raise InputError(f"{name} is empty, so whatever was to fill it failed or found no pictures; run that again")
    kind = options.format or _kind_of_text(first, listing.suffix(str(name)))
    if kind == "stream":
        reader = jsonl.Reader(file, first, name, Paths(folder), partial=options.partial)
        return Stream(lambda: reader.header, _closing(reader, file))
    if kind == "paths":
        return Stream(Header(), _closing(_listed(chain([first], file), name, folder, options), file))
    with file:
        data = first + file.read()
    if truth and coco.is_results(data):
        return coco.read_results(data, name, truth)
    return coco.read(data, name, folder, options)


def _kind_of_text(first: bytes, suffix: str) -> str:
    if suffix in (".jsonl", ".ndjson") or (len(first) < 1 << 20 and jsonl.is_stream(first)):
        return "stream"
    is_json = first.removeprefix(jsonl.BYTE_ORDER_MARK).lstrip().startswith((b"{", b"["))
    return "coco" if suffix == ".json" or (is_json and not os.path.exists(first.split(b"\0")[0].strip())) else "paths"


def _closing(records: Iterable[Record], file: IO[bytes]) -> Iterator[Record]:
    with file:
        yield from records


def _listed(lines: Iterable[bytes], name: object, folder: Path, options: ReadOptions) -> Iterator[Record]:
    """The pictures in a list with a path per line, or per NUL. A folder in it stands for its pictures."""
    seen = set()
    for line in lines:
        for text in filter(None, line.removeprefix(jsonl.BYTE_ORDER_MARK).rstrip(b"\r\n").split(b"\0")):
            path = absolute(folder / os.fsdecode(text))
            found = (
                [path / name for name in listing.pictures_among(listing.files_in(path))] if path.is_dir() else [path]
            )
            for path in found:
                if str(path) not in seen:
                    seen.add(str(path))
                    id = path.relative_to(folder) if path.is_relative_to(folder) else path
                    yield picture_record(id.as_posix(), path)[0]
    if not seen:
        raise InputError(f"{name}: lists no pictures; give one path per line")


def _from_folder(folder: Path, options: ReadOptions) -> Stream:
    names = listing.pictures_among(listing.files_in(folder, options.skip and absolute(options.skip)))
    index = folder / ANNOTATIONS
    if options.format == "pictures" or not index.exists():
        if not names:
            raise InputError(f"{folder}: holds no pictures (JPEG, PNG, TIFF, WebP or BMP); check the path")
        return Stream(Header(), (picture_record(name, folder / name)[0] for name in names), len(names))
    labelled = coco.read(read_bytes(index), index, folder, options)

    def records() -> Iterator[Record]:
        seen = set()
        for record in labelled.records():
            seen.add(str(record.path))
            yield record
        for name in names:
            if str(folder / name) not in seen and not name.startswith("masks/"):
                yield picture_record(name, folder / name)[0]

    return Stream(replace(labelled.header, inputs=(index,)), records(), labelled.total)
