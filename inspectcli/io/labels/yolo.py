"""YOLO: a text file a picture, with a box or an outline a line, in fractions of the upright picture."""

import logging
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from inspectcli.core import masks
from inspectcli.core.errors import InputError, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io import listing
from inspectcli.io.files import read_text
from inspectcli.io.labels import shapes
from inspectcli.io.labels.shapes import Shape, Size
from inspectcli.io.labels.tree import PARTS, Tree, class_list

log = logging.getLogger(__name__)

CLASS_LISTS = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "classes.names", "labels.txt")
ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([\s,;]+[-+.\de]+){4}")
OVERSHOOT = 1.5
"""A coordinate beyond this is no fraction."""


def label_files(tree: Tree) -> list[str]:
    """The text files that are labels, relative to the tree's root: those in `labels/` or with a picture's stem."""
    names = [
        name
        for name in tree.files(".txt")
        if os.path.basename(name) not in CLASS_LISTS
        and "ImageSets/" not in name
        and (tree.pictures_named(name) or "labels" in name.split("/") or has_rows(tree.root / name))
    ]
    if not names and not tree.only and "images" in tree.root.parts:  # The source is the images/ of a set.
        depth = tree.root.parts[::-1].index("images")
        beside = Path(*[".."] * (depth + 1), "labels", *tree.root.parts[len(tree.root.parts) - depth :])
        if (tree.root / beside).is_dir():
            return [
                f"{beside.as_posix()}/{name}"
                for name in listing.files_in(tree.root / beside)
                if tree.pictures_named(name) and name.endswith(".txt")
            ]
    return names


def is_yolo(tree: Tree, names: list[str]) -> bool:
    """Notes can share a photo's stem too, so there must be a row of numbers or a class list."""
    return bool(names) and (any(has_rows(tree.root / name) for name in names) or bool(_class_file(tree, names[0])))


def has_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(ROW.match(file.read(200).replace(b"\0", b"").removeprefix(b"\xff\xfe")))


def _class_file(tree: Tree, name: str) -> Path | None:
    """The nearest class list, from the label's folder up to the set's own."""
    folder = Path(os.path.normpath(tree.root / name)).parent
    while True:
        others = [path for path in folder.glob("*.y*ml") if "names" in read_text(path)] if folder == tree.root else []
        if found := next(
            (path for path in [*(folder / each for each in CLASS_LISTS), *others] if path.is_file()), None
        ):
            return found
        inside = folder != tree.root and folder.is_relative_to(tree.root)
        if not (inside or folder.name.lower() in ("labels", "images", *PARTS)):
            return None
        folder = folder.parent


def _settings(path: Path) -> dict[str, Any]:
    """The `names` of a class list, by number, and whatever else a data.yaml says."""
    if path.suffix not in (".yaml", ".yml"):
        return {"names": dict(enumerate(class_list(path)))}
    import yaml

    try:  # This loader makes nothing but text, so `no` and `010` stay names, and tags do nothing.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
        names = (settings or {})["names"]
        names = {int(key): name for key, name in (enumerate(names) if isinstance(names, list) else names.items())}
        if not all(isinstance(name, str) for name in names.values()):
            raise TypeError("a name is not text")
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path}: needs `names` as a list or a mapping ({' '.join(str(error).split())}); correct it"
        ) from error
    return settings | {"names": dict(sorted(names.items()))}


def root_of(path: Path) -> Path:
    """The folder of the set that a data.yaml describes: its `path` if that exists here, else its own."""
    named = path.parent / str(_settings(path).get("path", ""))
    return named.resolve() if named.is_dir() else path.parent


def read(tree: Tree, names: list[str]) -> Stream:
    lists: dict[str, tuple[Path | None, dict[str, Any]]] = {}
    records = []
    for name in names:
        if (folder := os.path.dirname(name)) not in lists:
            path = tree.class_file or _class_file(tree, name)
            lists[folder] = path, _settings(path) if path else {}
            tree.inputs += [path] if path else []
        records.append(tree.record(tree.root / name, name, partial(_shapes, tree.root / name, *lists[folder])))
    if unnamed := [folder or "." for folder, (path, _) in lists.items() if not path]:
        log.warning("%s: no classes.txt or data.yaml for %s, so classes are called by number", tree.root, some(unnamed))
    return tree.stream(records, [name for _, settings in lists.values() for name in settings.get("names", {}).values()])


def _shapes(path: Path, class_file: Path | None, settings: dict[str, Any], size: Size) -> list[Shape]:
    found = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            index, *values = map(float, words[:5] if "kpt_shape" in settings else words)
            if len(values) < 4 or not index.is_integer() or index < 0:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}:{number}: {line[:60]!r} is not a class number and four or more numbers such as 0.25, "
                "with spaces between; correct it"
            ) from None
        score = values.pop() if len(values) % 2 else None
        if not all(abs(value) <= OVERSHOOT for value in values):
            raise InputError(
                f"{path}:{number}: holds pixels or percentages; divide them so that the picture spans 0 to 1"
            )
        if class_file and int(index) not in settings["names"]:
            raise InputError(f"{path}:{number}: class {index:.0f} has no name; add it to {class_file}")
        points = (np.reshape(values, (-1, 2)) * size).round(4)
        shape = (
            shapes.polygon(points, size)
            if len(points) > 2
            else shapes.rectangle([points[0] - points[1] / 2, points[0] + points[1] / 2])
        )
        found.append(replace(shape, label=settings["names"][int(index)] if class_file else f"{index:.0f}", score=score))
    return found


def document(record: Record, classes: list[str]) -> bytes:
    """The lines for a record. A file holds boxes or outlines, so beside a mask a box becomes its four corners."""
    found, size = record.findings, (record.width, record.height)
    lines = []
    for label, box, mask in zip(found.labels, found.boxes, found.masks, strict=True):
        near, far = box.reshape(2, 2).clip(0, size)
        if mask and masks.area(mask):
            points = masks.outline(mask)
        elif any(found.masks):
            points = np.array([near, (far[0], near[1]), far, (near[0], far[1])])
        else:
            points = np.array([(near + far) / 2, far - near])
        lines.append(f"{classes.index(label)} {' '.join(f'{value:.8f}' for value in (points / size).ravel())}\n")
    return "".join(lines).encode()


def data_yaml(classes: list[str], parts: set[str]) -> bytes:
    """The description of a set whose parts are folders. Without parts, training and validation share all pictures."""
    import yaml

    folders = {part: f"{part}/images" for part in sorted(parts)} if parts else {"train": "images", "val": "images"}
    return yaml.safe_dump(folders | {"names": dict(enumerate(classes))}, allow_unicode=True, sort_keys=False).encode()
