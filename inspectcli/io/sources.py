"""Reading a SOURCE: pictures, video, a labelled set, a stream, or a list of paths."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.shards import Shard
from inspectcli.core.stream import Header, Stream
from inspectcli.io import jsonl, listing, sharding, video
from inspectcli.io.facts import Paths
from inspectcli.io.files import absolute
from inspectcli.io.labels import coco, sets, sniff, yolo
from inspectcli.io.media import Item, Media
from inspectcli.io.options import ReadOptions
from inspectcli.io.summary import Summary

log = logging.getLogger(__name__)

type Source = str | os.PathLike[str]
type Named = tuple[str, Stream]
"""A stream, after the name of the format that it was read from."""

FORMATS = ("pictures", "video", "paths", "stream", *sets.FORMATS)


def read(source: Source = "-", *, truth: Stream | None = None, **settings: Any) -> Stream:
    """Open a source as a stream of records. Pictures are not decoded until a stage needs them.

    `settings` are the fields of `ReadOptions`. A bare COCO results list can be read only against its `truth`.
    """
    options = ReadOptions(**settings)
    if options.format not in (None, *FORMATS):
        raise InputError(f"{options.format} is not a format to read; use one of {', '.join(FORMATS)}")
    if options.images and not os.path.isdir(options.images):
        raise InputError(f"{options.images}: no such folder; --images names the folder that holds the pictures")
    if options.shard is not None:
        Shard.parse(options.shard)
    options = replace(options, images=options.images and absolute(options.images))
    if str(source) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("no SOURCE was given and nothing is piped in; name a picture, a folder or a label file")
        kind, stream = _from_text(cast(BufferedReader, sys.stdin.buffer), "stdin", Path.cwd(), options, truth)
        return _taken(stream, options, None if kind == "stream" else f"stdin as {kind}", ())
    path = absolute(source)
    if not str(source) or not path.exists():
        raise InputError(f"{source}: no such file or folder; check the path")
    kind, stream = sets.from_folder(path, options) if path.is_dir() else _from_file(path, options, truth)
    return _taken(stream, options, f"{source} as {kind}", (path,))


def _taken(stream: Stream, options: ReadOptions, name: str | None, inputs: tuple[Path, ...]) -> Stream:
    """The part of a source that is asked for."""
    if options.shard is not None:
        stream, name = sharding.shard(stream, options.shard), name and f"shard {options.shard} of {name}"
    records = _described(stream, name) if name else stream.records()
    taken = stream.then(records, lambda header: replace(header, inputs=(*inputs, *header.inputs)))
    taken.media, taken.before = stream.media, stream.before
    return taken


def _described(stream: Stream, name: str) -> Iterator[Record]:
    """The records, and then one line on what they were."""
    yield from (summary := Summary()).watch(stream)
    log.info("read %s: %s", name, summary)


def _from_file(path: Path, options: ReadOptions, truth: Stream | None) -> Named:
    suffix = listing.suffix(path.name)
    if options.format == "video" and not video.is_video(path):
        raise InputError(f"{path}: a video needs one of the suffixes {', '.join(sorted(video.SUFFIXES))}; rename it")
    if options.format not in (None, "pictures", "video", "paths", "stream", "coco"):
        return sets.from_file(path, options)
    if not options.format and (suffix in (".xml", ".yaml", ".yml") or (suffix == ".txt" and yolo.has_rows(path))):
        return sets.from_file(path, options)
    is_text = suffix in (".json", ".jsonl", ".ndjson", ".txt") or not path.is_file()
    if options.format in ("pictures", "video") or not (is_text or options.format):
        media = Media([Item(path.name, path)], options.every)
        return "video" if video.is_video(path) else "a picture", media.stream(Header())
    try:
        file = cast(BufferedReader, path.open("rb", buffering=1 << 20))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error
    return _from_text(file, path, path.resolve().parent if path.is_file() else Path.cwd(), options, truth)


def _from_text(
    file: BufferedReader, name: str | Path, folder: Path, options: ReadOptions, truth: Stream | None
) -> Named:
    # A JSON file is one document, unless a stream was redirected to it.
    document = listing.suffix(str(name)) == ".json" and not jsonl.is_stream(file.peek(1).partition(b"\n")[0])
    first = file.read() if document and not options.format else next((line for line in file if not line.isspace()), b"")
    if not first:
        if options.partial:
            return "stream", Stream(Header(partial=True), [])
        raise InputError(f"{name} is empty, so whatever was to fill it failed or found no pictures; run that again")
    kind = options.format or _kind_of_text(first, listing.suffix(str(name)))
    if kind == "stream":
        reader = jsonl.Reader(file, first, name, Paths(folder), partial=options.partial)
        records = _closing(reader, file)
        if reader.header.shards:
            return kind, sharding.from_reader(reader, records)
        return kind, Stream(lambda: reader.header, records)
    if kind in ("paths", "pictures", "video"):
        items = _closing(_listed(chain([first], file), name, folder), file)
        return "paths", Media(items, options.every).stream(Header())
    with file:
        data = first + rest if (rest := file.read()) else first
    if not options.format and sniff.is_other_than_coco(data, name):
        if not isinstance(name, Path) or not name.is_file():
            raise InputError(f"{name}: only a stream, paths and COCO can be piped in; give the file as SOURCE")
        return sets.from_file(name, options)
    if truth and coco.is_list(data):
        return "coco results", coco.read_results(data, name, truth)
    return "coco", coco.read(data, name, folder, options)


def _kind_of_text(first: bytes, suffix: str) -> str:
    if suffix in (".jsonl", ".ndjson") or jsonl.is_stream(first[: 1 << 20]):
        return "stream"
    is_json = first[:4096].removeprefix(jsonl.BYTE_ORDER_MARK).lstrip().startswith((b"{", b"["))
    return "json" if suffix == ".json" or (is_json and not os.path.exists(first.split(b"\0")[0].strip())) else "paths"


def _closing[T](items: Iterable[T], file: IO[bytes]) -> Iterator[T]:
    with file:
        yield from items


def _listed(lines: Iterable[bytes], name: object, folder: Path) -> Iterator[Item]:
    """The pictures and videos in a list with a path per line, or per NUL. A folder in it stands for its own."""
    seen = set()
    for line in lines:
        for text in filter(bytes.strip, line.removeprefix(jsonl.BYTE_ORDER_MARK).rstrip(b"\r\n").split(b"\0")):
            path = absolute(folder / os.fsdecode(text))
            found = [path / name for name in listing.media_among(listing.files_in(path))] if path.is_dir() else [path]
            for path in found:
                if str(path) not in seen:
                    seen.add(str(path))
                    id = path.relative_to(folder) if path.is_relative_to(folder) else path
                    yield Item(id.as_posix(), path)
    if not seen:
        raise InputError(f"{name}: lists no pictures; give one path per line")
