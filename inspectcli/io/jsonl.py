"""The stream: a header line, a line per record, and a trailer that only a finished stage writes."""

import base64
import logging
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

import msgspec
import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.core.records import Findings, Record, Rle
from inspectcli.core.stream import Header, Stream
from inspectcli.io import facts, notes
from inspectcli.io.facts import Paths, RecordFacts, Side, encode
from inspectcli.io.pictures import MAX_PIXELS

log = logging.getLogger(__name__)

BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class FindingLine(msgspec.Struct, omit_defaults=True, gc=False):
    label: str
    box: tuple[float, float, float, float]
    score: float | None = None
    crowd: bool = False
    mask: Rle | None = None
    attributes: dict[str, Any] | None = None


class PixelsLine(msgspec.Struct, omit_defaults=True):
    """Pixels in row order. Without `base64` they follow the line as raw bytes."""

    shape: tuple[Side, ...]
    dtype: Literal["uint8", "uint16", "float32"]
    base64: str | None = None


class RecordLine(RecordFacts, tag_field="type", tag="record"):
    id: str
    path: str | None
    findings: list[FindingLine]
    image_id: int | str | None = None
    pixels: PixelsLine | None = None


class HeaderLine(msgspec.Struct, tag_field="type", tag="header"):
    """The rest is read once its version is known."""

    folder: str | None = None
    """Where a shard was saved. Its paths start there, which `cat` would otherwise lose."""


class TrailerLine(msgspec.Struct, tag_field="type", tag="trailer", omit_defaults=True):
    records: int | None = None
    failed: int | None = None
    header: dict[str, Any] | None = None
    """The header again, if joined streams added to it after it was written."""


_decode = msgspec.json.Decoder(HeaderLine | RecordLine | TrailerLine).decode


def line_of(record: Record, paths: Paths, pixels: PixelsLine | None = None) -> RecordLine:
    found = record.findings
    scores = [None if math.isnan(score) else score for score in found.scores.tolist()]
    columns = found.labels, found.boxes.tolist(), scores, found.crowd.tolist(), found.masks, found.attributes
    return RecordLine(
        id=record.id,
        path=paths.text(record.path),
        findings=list(map(FindingLine, *columns, strict=True)),
        image_id=record.image_id,
        pixels=pixels,
        **facts.facts_of(record, paths),
    )


def record_of(line: RecordLine, paths: Paths, pixels: np.ndarray | None = None) -> Record:
    rows = line.findings
    findings = Findings.of(
        [row.box for row in rows],
        [row.label for row in rows],
        [row.score for row in rows],
        crowd=[row.crowd for row in rows],
        masks=[row.mask for row in rows],
        attributes=[row.attributes for row in rows],
    )
    fields = facts.fields_of(line, paths)
    return Record(line.id, paths.path(line.path), findings=findings, image_id=line.image_id, pixels=pixels, **fields)


def write(stream: Stream, records: Iterable[Record], out: IO[bytes], paths: Paths, *, raw: bool = False) -> None:
    """Write `records`, which are those of `stream`. With `raw`, changed pixels go as bytes instead of as text."""
    saved = paths.folder is not None
    header = stream.header
    home = {"folder": os.fsencode(paths.folder).decode(errors="replace")} if paths.folder and header.shards else {}
    out.write(encode({"type": "header"} | facts.header_facts(header, saved=saved) | home) + b"\n")
    out.flush()
    count = failed = 0
    for record in records:
        if record.pixels is None:
            out.write(encode(line_of(record, paths)) + b"\n")
        else:
            data = np.ascontiguousarray(record.pixels).data.cast("B")
            text = None if raw else base64.b64encode(data).decode()
            pixels = PixelsLine(record.pixels.shape, record.pixels.dtype.name, text)  # type: ignore[arg-type]
            out.write(encode(line_of(record, paths, pixels)) + b"\n")
            if raw:
                out.write(data)
        if not saved:
            out.flush()
        count += 1
        failed += record.status == "failed"
    later = None if stream.header == header else facts.header_facts(stream.header, saved=saved)
    out.write(encode(TrailerLine(count, failed, later)) + b"\n")
    out.flush()


def is_stream(first_line: bytes) -> bool:
    """Whether a text starts with a line of the stream."""
    try:
        return msgspec.json.decode(first_line.removeprefix(BYTE_ORDER_MARK))["type"] in ("header", "record", "trailer")
    except msgspec.DecodeError, UnicodeDecodeError, KeyError, TypeError:
        return first_line.startswith(b'{"type":"header"')


class Reader:
    """Reads one stream, or several joined end to end, and notices any that is cut."""

    def __init__(self, file: IO[bytes], first_line: bytes, name: object, paths: Paths, *, partial: bool) -> None:
        self.file, self.name, self.paths, self.partial = file, name, paths, partial
        self.number = 1
        self.header = Header()
        self.count: int | None = None
        """Records since the last header; None once its trailer has come."""
        self.earlier: list[Header] = []
        """Shards keep their headers apart: these came before `header`."""
        self.takes_shards, self.raw_bytes = True, 0
        self._own_paths = paths
        self._saved_in: str | None = None
        if not is_stream(first_line) or self._take(first_line) or self.count is None:
            raise InputError(f"{name}: is empty or does not start with a stream header; keep its first and last lines")

    def __iter__(self) -> Iterator[Record]:
        for line in self.file:
            self.number += 1
            if not line.isspace() and (record := self._take(line)):
                yield record
        if self.count is not None:
            self._cut(f"ends after {self.count} records with no trailer")

    def _cut(self, fault: str) -> None:
        if not self.partial:
            raise InputError(
                f"{self.name}: {fault}, so the stage that wrote it failed or lines were lost; "
                "run that stage again, or accept what there is with --partial"
            )
        log.warning("%s: %s; the result is marked as partial", self.name, fault)
        self.header = replace(self.header, partial=True)

    def _take(self, text: bytes) -> Record | None:
        place = f"{self.name}:{self.number}"
        text = text.removeprefix(BYTE_ORDER_MARK)
        try:
            line = _decode(text)
            fields = msgspec.json.decode(text) if isinstance(line, HeaderLine) else {}
        except msgspec.ValidationError as error:
            raise InputError(f"{place}: not a line of the stream: {error}; correct or remove it") from error
        except msgspec.DecodeError, UnicodeDecodeError:
            self._cut(f"line {self.number} is cut short or not JSON")
            return None
        if isinstance(line, HeaderLine):
            if self.count is not None:
                self._cut(f"line {self.number} starts a stream, but the one before has no trailer")
            self._begin(notes.checked_header(facts.header_from(fields, place), place), place)
            self.count, self.paths, self._saved_in = 0, self._own_paths, line.folder
        elif self.count is None:
            raise InputError(f"{place}: no stream header comes before this line; keep the header when filtering")
        elif isinstance(line, TrailerLine):
            if line.records not in (None, self.count):
                self._cut(f"holds {self.count} records where its trailer counts {line.records}")
            if line.header:
                later = facts.header_from(line.header, place)
                self.header = (replace(self.header, stages=()) if later.shards else self.header).joined(later)
            self.count = None
        else:
            pixels = self._pixels(line.pixels, place) if line.pixels else None
            if line.pixels and pixels is None:
                return None
            self.count += 1
            return notes.checked(self._record(line, pixels), place)
        return None

    def _begin(self, header: Header, place: str) -> None:
        if header.shards and not self.takes_shards:
            raise InputError(
                f"{place}: shard {header.shards[0]} follows a stream that is no shard, or that carries too many pixels "
                "to be held back; save the shards as files in a folder of their own, and give that as SOURCE"
            )
        if self.header.shards and self.takes_shards:
            self.earlier.append(self.header)
            self.header = header
        elif self.header.shards:
            raise InputError(f"{place}: a stream that is no shard follows one that is; read each on its own")
        else:
            self.header, self.takes_shards = self.header.joined(header), bool(header.shards)

    def _pixels(self, line: PixelsLine, place: str) -> np.ndarray | None:
        if len(line.shape) not in (2, 3) or math.prod(line.shape) > 4 * MAX_PIXELS:
            raise InputError(f"{place}: {list(line.shape)} is not the shape of a picture; write the stream again")
        size = math.prod(line.shape) * np.dtype(line.dtype).itemsize
        self.raw_bytes += size if line.base64 is None else 0
        try:
            data = self.file.read(size) if line.base64 is None else base64.b64decode(line.base64)
            return np.frombuffer(data, line.dtype).reshape(line.shape)
        except ValueError:
            self._cut(f"the pixels of line {self.number} are cut short")
            return None

    def _record(self, line: RecordLine, pixels: np.ndarray | None) -> Record:
        labels = [row.label for row in line.findings]
        if not set(labels).issubset(self.header.names):
            self.header = self.header.with_classes(labels)
        if self._saved_in and (path := self.paths.path(line.path)):
            if not os.path.exists(path) and os.path.isdir(self._saved_in):
                self.paths = Paths(Path(self._saved_in))
            self._saved_in = None
        return record_of(line, self.paths, pixels)
