"""A folder of pictures and label files, and which belongs to which."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from inspectcli.core.errors import InputError, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io import listing, swap
from inspectcli.io.files import read_text
from inspectcli.io.labels.attach import attach, tidied
from inspectcli.io.labels.shapes import Shape, Size, findings_of
from inspectcli.io.loading import picture_record
from inspectcli.io.options import ReadOptions

LAYOUT = {"images", "jpegimages", "img", "imgs", "photos", "labels", "annotations", "masks", "json", "xml"}
"""Folder names that say what kind of file is inside, not which picture."""
PARTS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
MALFORMED = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)
"""What picking values out of a label file raises when they are absent or of the wrong kind."""


def plain_name(name: str, without: Iterable[str] = LAYOUT) -> str:
    """A relative name without its layout folders: `images/west/1.jpg` becomes `west/1.jpg`."""
    *folders, last = name.split("/")
    return "/".join([*(folder for folder in folders if folder.lower() not in without), last])


def class_list(path: Path) -> list[str]:
    """One class a line, numbered from 0."""
    names = [line.strip() for line in read_text(path).rstrip().splitlines()]
    if "" in names:
        raise InputError(f"{path}:{names.index('') + 1}: a blank line makes the class numbers uncertain; remove it")
    return names


class Tree:
    """The files under `root`. `only` is the label file that was given as the source, if one was."""

    def __init__(
        self, root: Path, options: ReadOptions, only: str | None = None, class_file: Path | None = None
    ) -> None:
        self.root, self.options, self.only, self.class_file = root, options, only, class_file
        self.picture_root = options.images or root
        self.inputs: list[Path] = []

    @cached_property
    def _listed(self) -> list[str]:
        return _files_in(self.root)

    def files(self, *suffixes: str) -> list[str]:
        return [name for name in ([self.only] if self.only else self._listed) if listing.suffix(name) in suffixes]

    @cached_property
    def media(self) -> list[str]:
        """The pictures and videos under `picture_root`."""
        return listing.media_among(_files_in(self.picture_root) if self.options.images else self._listed)

    @cached_property
    def _index(self) -> dict[tuple[int, str], list[str]]:
        index = defaultdict(list)
        for name in self.media:
            if not listing.is_mask(name) and not listing.is_video(name):
                for key in _keys(name):
                    index[key].append(name)
        return index

    def pictures_named(self, name: str) -> list[str]:
        """The pictures with the stem of `name`: beside it, else in a folder like its own, else anywhere."""
        return next((self._index[key] for key in _keys(name) if key in self._index), [])

    def picture_for(self, name: str, hint: str = "") -> str:
        """The one picture for a label file or for a name in one. `hint` is the name that the file itself gives."""
        hint = hint.replace("\\", "/")
        found = self.pictures_named(name) or (self.pictures_named(hint) if hint else [])
        if len(found) > 1:
            exact = {posixpath.basename(text).casefold() for text in (name, hint)}
            found = [each for each in found if posixpath.basename(each).casefold() in exact] or found
        if len(found) > 1:
            raise ValueError(f"its picture could be {some(found)}, so give them different names")
        if found:
            return found[0]
        # A label file that was given alone may have its picture in a folder beside its own.
        for folder in ("", "../images", "../JPEGImages"):
            if hint and os.path.isfile(path := self.picture_root / folder / hint):
                return os.path.relpath(path, self.picture_root)
        raise FileNotFoundError(f"there is no picture for {hint or name}")

    def record(
        self,
        place: object,
        name: str,
        shapes_on: Callable[[Size], Sequence[Shape]],
        stated: Size = (0, 0),
        hint: str = "",
    ) -> Record:
        """The picture `name` with its labels. A fault in them fails this picture alone, and is blamed on `place`."""
        record = Record(hint or name, None)
        try:
            picture = self.picture_for(name, hint)
            record, orientation = picture_record(picture, Path(os.path.normpath(self.picture_root / picture)))
            if record.status == "failed":
                return record
            size = stated if all(stated) else (record.width, record.height)
            record = attach(record, orientation, findings_of(shapes_on(size), size), stated, self.options)
        except FileNotFoundError as error:
            return record.failed(f"{place}: {error}; restore it, or name its folder with --images")
        except InputError as error:
            return record.failed(error)
        except MALFORMED as error:
            fault = f"{error} is missing" if isinstance(error, KeyError) else error
            return record.failed(f"{place}: {fault}; correct the labels, or save them again")
        return record if self.options.as_written or record.status == "failed" else tidied(record, place)

    def broken(self, name: str, error: InputError) -> Record:
        """A failed record for a label file that cannot be read."""
        picture = next(iter(self.pictures_named(name)), None)
        return Record(picture or name, self.picture_root / picture if picture else None).failed(error)

    def stream(self, records: Sequence[Record], classes: Sequence[str] = ()) -> Stream:
        """The records, with the classes listed and then those used. Pictures named twice are refused."""
        seen: dict[object, Record] = {}
        for number, record in enumerate(records):
            key = (record.path, record.frame) if record.path else number
            if key in seen:
                record = record.failed(f"{record.path}: has two sets of labels; remove one")
            if part := next((PARTS[folder] for folder in record.id.lower().split("/")[:-1] if folder in PARTS), None):
                record = replace(record, attributes={"part": part} | record.attributes)
            seen[key] = record
        used = sorted({label for record in records for label in record.findings.labels}, key=listing.natural)
        return Stream(Header(inputs=tuple(self.inputs)).with_classes([*classes, *used]), list(seen.values()))


def _files_in(folder: Path) -> list[str]:
    names = listing.files_in(folder)
    swap.refuse_unfinished(folder, names)
    return names


def _keys(name: str) -> list[tuple[int, str]]:
    stem = listing.stem(name)
    return [(0, stem), (1, plain_name(stem).casefold()), (2, posixpath.basename(stem).casefold())]
