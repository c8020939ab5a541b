"""Finding the files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from natsort import natsort_keygen

from inspectcli.core.errors import InputError
from inspectcli.io import video
from inspectcli.io.pictures import FORMATS

# Photos and videos that cannot be read. Each is reported, unless it has a readable twin, so that none is passed over.
UNREADABLE = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".gif", ".pgm", ".ppm", ".exr"}
UNREADABLE |= {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".iiq", ".3fr"}
UNREADABLE |= {".hif", ".dcm", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".dav", ".insv", ".ogv"}
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
SAVED_PIXELS = (".json.pictures", ".jsonl.pictures")
"""These belong to the saved file that they are named after."""

natural = natsort_keygen()


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def stem(name: str) -> str:
    """The name without its suffix, folders included."""
    return os.path.splitext(name)[0]


def files_in(folder: Path) -> list[str]:
    """The relative names of all visible files under a folder, with 2 before 10."""

    def walk(here: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
        if (real := os.path.realpath(here)) in above:
            return
        try:
            with os.scandir(here) as entries:
                listed = [(entry.name, _is_folder(entry)) for entry in entries if not entry.name.startswith(".")]
        except OSError as error:
            raise InputError(f"{here}: {error.strerror}; make it readable, or move it away") from error
        listed.sort(key=lambda entry: (natural(entry[0]), entry[0]))
        for name, is_folder in listed:
            if not is_folder:
                yield prefix + name
            elif name not in SYSTEM_FOLDERS and not name.endswith(SAVED_PIXELS):
                yield from walk(os.path.join(here, name), f"{prefix}{name}/", above | {real})

    return list(walk(str(folder), "", frozenset()))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link that leads nowhere may stand for a folder on a disk that is not mounted."""
    return entry.is_dir() or (entry.is_symlink() and not suffix(entry.name) and not os.path.exists(entry))


def is_video(name: str) -> bool:
    return suffix(name) in video.SUFFIXES


def is_mask(name: str) -> bool:
    return "masks" in name.split("/")[:-1]


def media_among(names: list[str]) -> list[str]:
    """The names that are pictures or videos."""
    twins = {stem(name) for name in names if suffix(name) in FORMATS or is_video(name)}
    return [
        name
        for name in names
        if suffix(name) in FORMATS or is_video(name) or (suffix(name) in UNREADABLE and stem(name) not in twins)
    ]
