"""Filling a folder so that it changes only once the whole job has succeeded."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from inspectcli.core.errors import InputError
from inspectcli.io.files import writing

PREFIX = ".inspect-staging-"
ANNOTATIONS = "annotations.json"


def safe_name(name: str) -> PurePosixPath:
    """A relative name that stays inside any folder, and that no listing hides."""
    parts = [re.sub(r'^\.|[:*?"<>|\x00-\x1f]', "_", part) for part in re.split(r"[/\\]", name) if part.strip(".")]
    return PurePosixPath(*parts or ["picture"])


class Staging:
    """Files on their way into `folder`. They are written to a hidden folder first, and moved by `commit`."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder, self.cleanup = folder, cleanup
        self.files: Path | None = None
        self.names: dict[str, PurePosixPath] = {}
        self.sources: set[str] = set()

    def claim(self, name: str | PurePosixPath, *, unique_stem: bool = False) -> PurePosixPath:
        """Reserve a name, numbering it if it is taken, on a disk that ignores case too."""
        self.files = self.files or self._open()
        wanted = chosen = safe_name(str(name))
        number = 1
        while (key := str(chosen.with_suffix(".*") if unique_stem else chosen).casefold()) in self.names:
            number += 1
            chosen = wanted.with_stem(f"{wanted.stem}~{number}")
        self.names[key] = chosen
        return chosen

    def _open(self) -> Path:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; DEST must be -, a *.json or *.jsonl file, or a folder")
        home = self.folder if self.folder.exists() else self.folder.parent
        with writing(self.folder):
            home.mkdir(parents=True, exist_ok=True)
            _sweep(home)
            hidden = Path(tempfile.mkdtemp(prefix=PREFIX, dir=home))
            self.cleanup.callback(shutil.rmtree, hidden, ignore_errors=True)
            self.cleanup.enter_context(FileLock(hidden / "lock"))
            (hidden / "files").mkdir()
        return hidden / "files"

    def protect(self, *paths: Path | None) -> None:
        """Note files that are being read, so that `commit` never replaces one."""
        self.sources.update(str(path) for path in paths if path)

    def place(self, name: PurePosixPath) -> Path:
        """Where to write a claimed name for now."""
        assert self.files
        path = self.files / name
        with writing(self.folder):
            path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: PurePosixPath, data: bytes) -> None:
        with writing(self.folder / name):
            self.place(name).write_bytes(data)

    def commit(self) -> None:
        if (files := self.files) is None:
            return
        with writing(self.folder):
            if not self.folder.exists():
                files.rename(self.folder)
                return
            names = [name for name in self.names.values() if (files / name).exists()]
            self._check(names)
            # The index leaves first and comes last, so a folder caught between two runs never claims to be whole.
            index = self.folder / ANNOTATIONS
            if (files / ANNOTATIONS).exists() and index.exists():
                index.replace(previous := index.with_name(f".{ANNOTATIONS}.previous"))
            else:
                previous = None
            for name in sorted(names, key=lambda name: str(name) == ANNOTATIONS):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (files / name).replace(self.folder / name)
            if previous:
                previous.unlink()

    def _check(self, names: list[PurePosixPath]) -> None:
        sources = {os.path.realpath(path) for path in self.sources}
        for name in names:
            target = self.folder / name
            if os.path.realpath(target) in sources:
                raise InputError(f"{target} is an input and would be overwritten; write to another folder")
            if target.is_dir() or not target.parent.resolve().is_relative_to(self.folder):
                raise InputError(f"{target} is a folder, or lies behind a link; move it, or write to another folder")


@contextmanager
def staged(folder: Path) -> Iterator[Staging]:
    """Collect files for `folder`, which is left as it was unless `commit` is called."""
    with ExitStack() as cleanup:
        yield Staging(folder, cleanup)


def _sweep(home: Path) -> None:
    """Remove what killed runs left. A live run holds its lock."""
    for files in home.glob(f"{PREFIX}*/files"):
        try:
            with FileLock(files.with_name("lock"), blocking=False):
                shutil.rmtree(files.parent, ignore_errors=True)
        except Timeout, OSError:
            continue
