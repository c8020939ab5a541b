"""The results of a run so far, kept beside its DEST so that a kill loses none.

A journal is a hidden folder. It has a file of lines, the first for the job and then one for each result, and the
pictures that the stage changed, encoded as DEST wants them. Each has a checksum, and counts as not done if it fails.
"""

import os
import secrets
import shutil
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import msgspec
from filelock import FileLock, Timeout

from inspectcli.core.errors import InputError, PictureError
from inspectcli.core.records import Record
from inspectcli.io import facts, jsonl, saving
from inspectcli.io.facts import Paths, encode
from inspectcli.io.files import writing

PREFIX = ".inspect-resume-"
LINES = "journal"


class Entry(msgspec.Struct, omit_defaults=True):
    key: str
    record: msgspec.Raw
    picture: tuple[str, int] | None = None
    """The name and checksum of the file that has the record's pixels."""


_entry = msgspec.json.Decoder(Entry).decode
_record = msgspec.json.Decoder(jsonl.RecordLine).decode


class Journal:
    """Results by the key of what they were made from. Nothing is written until the first of them comes."""

    def __init__(self, dest: Path, tag: str, lossless: bool, cleanup: ExitStack) -> None:
        name = f"{PREFIX}{dest.name[:40]}-{zlib.crc32(os.fsencode(dest.name)):08x}{tag}"
        # A folder may be all that is writable or that lasts, as a container's volume is.
        self.folder = dest / name if dest.is_dir() and not os.path.isdir(dest.parent / name) else dest.parent / name
        self.dest, self.lossless, self.cleanup = dest, lossless, cleanup
        self.job: dict[str, Any] = {}
        """What the results depend on. It must be set before the first is added."""
        self.offsets: dict[str, int] = {}
        self.added = 0
        self._held: bool | None = None
        self._file: IO[bytes] | None = None
        self._turn, self._paths = threading.Lock(), Paths(None)

    def stored_job(self) -> dict[str, Any] | None:
        """The job of an earlier run that left results."""
        with suppress(OSError, ValueError), (self.folder / LINES).open("rb") as file:
            first = msgspec.json.decode(_checked(file.readline()))
            return first.get("job") if first.get("version") == facts.VERSION else None
        return None

    def load(self) -> None:
        """Take up an earlier run's results."""
        with writing(self.dest):
            if not self._hold():
                raise InputError(f"{self.dest}: another run is still writing it; wait for that one, or stop it")
            self._stored = self.cleanup.enter_context((self.folder / LINES).open("rb"))
        offset = 0
        for line in self._stored:
            with suppress(OSError, ValueError, msgspec.DecodeError):
                entry = _entry(_checked(line))
                if not entry.picture or zlib.crc32(self._picture(entry).read_bytes()) == entry.picture[1]:
                    self.offsets[entry.key] = offset
            offset += len(line)

    def result(self, key: str) -> Record:
        self._stored.seek(self.offsets[key])
        entry = _entry(_checked(self._stored.readline()))
        record = jsonl.record_of(_record(entry.record), self._paths)
        return replace(record, encoded=self._picture(entry)) if entry.picture else record

    def add(self, key: str, record: Record) -> Record:
        """Keep a result, and give it back with any changed pixels encoded. Threads may call this at once."""
        with writing(self.dest):
            if not (file := self._opened()):
                return record
            entry = Entry(key, msgspec.Raw())
            if record.pixels is not None and not record.placeholder:
                record = self._encoded(record, entry)
            entry.record = msgspec.Raw(encode(jsonl.line_of(record, self._paths)))
            with self._turn:
                _append(file, _line(entry))
                self.added += 1
        return record

    def _encoded(self, record: Record, entry: Entry) -> Record:
        suffix = saving.file_name(record, lossless=self.lossless).suffix
        try:
            data, _ = saving.encoded(record, suffix)
        except PictureError as error:
            return record.failed(error)
        entry.picture = secrets.token_hex(8) + suffix, zlib.crc32(data)
        (path := self._picture(entry)).write_bytes(data)
        return replace(record, pixels=None, decoder=None, encoded=path)

    def _picture(self, entry: Entry) -> Path:
        assert entry.picture
        return self.folder / Path(entry.picture[0]).name

    def _hold(self) -> bool:
        if self._held is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self.cleanup.enter_context(FileLock(self.folder / "lock", blocking=False, thread_local=False))
                self._held = True
            except Timeout, FileNotFoundError:  # The other run may have ended just now, and taken the folder.
                self._held = False
        return self._held

    def _opened(self) -> IO[bytes] | None:
        """The file to add to, unless it is that of another run on the same DEST."""
        with self._turn:
            if not self._file and self._hold():
                # A run that was not told to resume leaves the same job's results to one that is.
                goes_on = self.stored_job() == self.job
                for path in () if goes_on else self.folder.iterdir():
                    if path.name != "lock":
                        path.unlink()
                self._file = self.cleanup.enter_context((self.folder / LINES).open("ab", buffering=0))
                _append(self._file, b"\n" if goes_on else _line({"version": facts.VERSION, "job": self.job}))
            return self._file

    def remove(self) -> None:
        with suppress(OSError):
            if self.folder.exists() and self._hold():
                (self.folder / LINES).unlink(missing_ok=True)
                shutil.rmtree(self.folder)


def _line(value: object) -> bytes:
    text = encode(value)
    return b"%08x %b\n" % (zlib.crc32(text), text)


def _checked(line: bytes) -> bytes:
    checksum, _, text = line.rstrip(b"\n").partition(b" ")
    if not text or int(checksum, 16) != zlib.crc32(text):
        raise ValueError("a line of the journal is damaged")
    return text


def _append(file: IO[bytes], data: bytes) -> None:
    while data:
        data = data[file.write(data) :]


@contextmanager
def journal_for(dest: Path, tag: str, *, lossless: bool) -> Iterator[Journal]:
    """The journal of a DEST. Runs that share one folder have a `tag` each."""
    with ExitStack() as cleanup:
        yield Journal(dest, tag, lossless, cleanup)
