"""Reading text and JSON, and writing files whole or not at all."""

import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError

import defusedxml.ElementTree
import msgspec
from filelock import FileLock

from inspectcli.core.errors import InputError


def absolute(path: str | os.PathLike[str]) -> Path:
    """An absolute path with no links among its folders, so that `..` can be followed from it as text."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error


def parse_json(data: bytes, name: object, kind: Any = Any) -> Any:
    """Decode a JSON document as `kind`, taking numbers in quotes as numbers."""
    try:
        return msgspec.json.decode(data.decode(json.detect_encoding(data)), type=kind, strict=False)
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: byte {error.start} is not UTF-8; save the file as UTF-8") from error
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: not the expected kind of JSON: {error}; correct it or export it again") from error
    except (msgspec.DecodeError, RecursionError) as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        place = f"{name}:{data.count(b'\n', 0, int(byte[1])) + 1}" if byte else name
        raise InputError(f"{place}: empty, cut short or not JSON ({error}); correct it or export it again") from error


def refuse_overwrite(dest: Path, inputs: Iterable[Path | None]) -> None:
    """Stop if `dest` is one of the inputs, under any name."""
    if dest.exists() and any(path and path.exists() and dest.samefile(path) for path in inputs):
        raise InputError(f"{dest} is an input and would be overwritten; write somewhere else")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame a full disk or a missing permission on the output it concerns."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}; make room, or write somewhere else") from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with other runs, making the folder if need be. The lock of a killed run holds nobody up."""
    with FileLock(path):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def require_replaceable(path: Path) -> None:
    """A rename would replace a device, or a file that its owner has protected, as readily as any other."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is to be written; move it, or give another name")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a device or a pipe; give a file name")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path}: cannot write: it is read-only; allow writing to it, or write somewhere else")


def scratch(path: Path) -> IO[bytes]:
    """A nameless file in the folder of `path`. It vanishes however the process ends."""
    with writing(path):
        require_replaceable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=path.parent)


def publish(path: Path, *parts: bytes | IO[bytes]) -> None:
    """Replace `path` with the parts, one after another, in one step."""
    path = path.resolve()
    # Each run for one path uses the same name, and so clears away what a killed one left.
    temporary = path.with_name(f".inspect-{zlib.crc32(os.fsencode(path.name)):08x}.part")
    with writing(path), locked(temporary.with_suffix(".lock")):
        try:
            temporary.unlink(missing_ok=True)
            write_new(temporary, path, *parts)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_new(temporary: Path, path: Path, *parts: bytes | IO[bytes]) -> None:
    """Write the file that is to replace `path`, through to the disk and with its permissions."""
    require_replaceable(path)
    with temporary.open("xb") as file:
        for part in parts:
            if isinstance(part, bytes):
                file.write(part)
            else:
                part.seek(0)
                shutil.copyfileobj(part, file)
        file.flush()
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, temporary)


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: is not UTF-8 (a Windows code page, or UTF-16?); save it as UTF-8") from error


def read_xml(path: Path) -> Element:
    """Parse XML. A file that declares entities is refused, so none is expanded or fetched."""
    try:
        return defusedxml.ElementTree.fromstring(read_bytes(path).lstrip())
    except defusedxml.DefusedXmlException as error:
        raise InputError(f"{path}: declares XML entities, which are never expanded; remove its DOCTYPE") from error
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: cut short, not UTF-8 or not XML ({error}); save it again") from error
