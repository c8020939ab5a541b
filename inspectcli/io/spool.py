"""Records that wait on disk, so that memory stays flat while a stream is read to its end."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from inspectcli.core.records import Record
from inspectcli.io.files import writing


class Spool:
    """A nameless file, which only this process can have written, and which vanishes however it ends."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.gettempdir())
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self.end = self.count = 0

    def add(self, record: Record) -> None:
        with writing(self._folder):
            self.end += self._file.write(pickle.dumps(record.portable()))
        self.count += 1

    def between(self, start: int, end: int) -> Iterator[Record]:
        """The records that were added while `self.end` went from `start` to `end`."""
        with writing(self._folder):
            self._file.flush()
        while start < end:
            self._file.seek(start)
            record, start = pickle.load(self._file), self._file.tell()
            yield record
