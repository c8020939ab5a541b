"""Filling a folder so that it changes only once the whole job has succeeded."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from filelock import FileLock, Timeout

from inspectcli.core.errors import InputError
from inspectcli.io import swap
from inspectcli.io.files import locked, publish, require_replaceable, write_new, writing

PREFIX = ".inspect-staging-"
LOCK = ".inspect-lock"
ANNOTATIONS = "annotations.json"


def safe_name(name: str) -> PurePosixPath:
    """A relative name that stays inside any folder, and that no listing hides."""
    parts = [re.sub(r'^\.|[:*?"<>|\x00-\x1f]', "_", part) for part in re.split(r"[/\\]", name) if part.strip(".")]
    return PurePosixPath(*(f"_{part}" if part == swap.UNFINISHED else part for part in parts or ["picture"]))


class Staging:
    """Files on their way into `folder`. They are written to a hidden folder first, and moved by `commit`."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder, self.cleanup = folder, cleanup
        self.files: Path | None = None
        self.names: dict[str, PurePosixPath] = {}
        self.sources: set[str] = set()
        self.outdated: Callable[[], Iterable[Path]] = tuple
        """Looks at the folder when no other run can change it, and names files to remove, or refuses the commit."""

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
        with writing(self.folder), locked(home / LOCK):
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
        """Put the files in place. Of two runs that come to this together, one waits for the other."""
        if self.files is None:
            return
        if not self.folder.exists():
            with suppress(OSError):  # Another run may have made it just now.
                self.files.rename(self.folder)
                return
        self._swap(self.files)

    def commit_with(self, index: Path, content: IO[bytes]) -> None:
        """Commit, and replace `index`, a file beside the folder that names these files and never another run's."""
        if self.files is None:
            return publish(index, content)
        with writing(index):
            write_new(ready := self.files.with_name("index"), index, content)
        return self._swap(self.files, (ready, index.resolve()))

    def _swap(self, files: Path, index: swap.Move | None = None) -> None:
        with writing(self.folder), locked(self.folder / LOCK):
            swap.finish_stopped(self.folder, files.parent)
            self._check([self.folder / name for name in swap.names_in(files)])
            swap.swap(self.folder, files, list(self.outdated()), index)

    def _check(self, targets: list[Path]) -> None:
        sources = {os.path.realpath(path) for path in self.sources}
        for parent in {target.parent for target in targets}:
            if not parent.resolve().is_relative_to(self.folder):
                raise InputError(f"{parent} lies behind a link; move it, or write to another folder")
        for target in filter(os.path.lexists, targets):
            if os.path.realpath(target) in sources:
                raise InputError(f"{target} is an input and would be overwritten; write to another folder")
            require_replaceable(target)


@contextmanager
def staged(folder: Path) -> Iterator[Staging]:
    """Collect files for `folder`, which is left as it was unless `commit` is called."""
    with ExitStack() as cleanup:
        yield Staging(folder, cleanup)


def _sweep(home: Path) -> None:
    """Remove what killed runs left. A live run holds its lock."""
    for hidden in home.glob(f"{PREFIX}*"):
        with suppress(Timeout, OSError), FileLock(hidden / "lock", blocking=False):
            shutil.rmtree(hidden, ignore_errors=True)
