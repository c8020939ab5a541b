"""`images/` beside `masks/`: a picture of class numbers for each photo. Each connected region is one object."""

import io
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from inspectcli.core import masks, regions
from inspectcli.core.errors import InputError, some
from inspectcli.core.masks import IGNORE, IGNORE_NAME
from inspectcli.core.palette import class_colour
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Record, column
from inspectcli.core.stream import Stream
from inspectcli.io import pictures
from inspectcli.io.labels.shapes import Shape
from inspectcli.io.labels.tree import Tree, class_list

SOFT_LEVELS = 16
"""A grey mask with more levels than this, and no class list to explain them, has soft edges."""
NAME_TAIL = re.compile(r"[_.-](mask|gt|label|seg)(?=\.\w+$)", re.IGNORECASE)


def read(tree: Tree, names: list[str]) -> Stream:
    folders = dict.fromkeys([(tree.root / names[0].partition("masks/")[0]), tree.root, tree.root.parent])
    listed = next((folder / "classes.txt" for folder in folders if (folder / "classes.txt").is_file()), None)
    classes = class_list(listed) if listed else []
    tree.inputs += [*([listed] if listed else []), tree.root / names[0]]
    tree.pictures_named("")  # Builds the index before threads share it.
    records = list(ordered_map(partial(_record, tree, len(classes)), names))

    # 255 means "ignore" in a set of class numbers, but is the one class of black-and-white masks.
    values = [set(map(int, record.findings.labels)) for record in records]
    used = set().union(*values)
    binary = len(classes) <= 2 and len(used - {IGNORE}) <= 1 and all(len(own) <= 1 for own in values)
    named = dict(enumerate(classes)) if classes else {value: f"class {value}" for value in sorted(used)}
    if binary and (used <= {1, IGNORE} or not classes):
        named = dict.fromkeys(used | {1}, classes[-1] if classes else "foreground")
    else:
        named[IGNORE] = IGNORE_NAME

    def with_names(record: Record, name: str, own: set[int]) -> Record:
        if unknown := own - named.keys():
            message = (
                f"holds the value {some(sorted(unknown))}, and {listed} names only {some(classes, 20)}; add it there"
            )
            return replace(record, findings=record.findings[:0]).failed(f"{tree.root / name}: {message}")
        labels = column([named[int(value)] for value in record.findings.labels])
        return replace(record, findings=replace(record.findings, labels=labels, crowd=labels == IGNORE_NAME))

    known = [name for value, name in named.items() if value not in (0, IGNORE)]
    return tree.stream(list(map(with_names, records, names, values, strict=True)), known)


def _record(tree: Tree, classes: int, name: str) -> Record:
    """The record of a mask's photo, with values for labels."""
    path = tree.root / name
    name = name if tree.pictures_named(name) else NAME_TAIL.sub("", name)
    try:
        numbers = _numbers(path, classes)
    except InputError as error:
        return tree.broken(name, error)
    size = numbers.shape[1], numbers.shape[0]
    record = tree.record(path, name, lambda _: _regions(numbers), size)
    return record.failed(f"{path}: {record.error}") if record.error and str(path) not in record.error else record


def _numbers(path: Path, classes: int) -> np.ndarray:
    with pictures.opened(path, path) as image:
        if image.mode == "P":  # The class is the index, whatever its colour.
            return np.asarray(image)
        lossy = image.format == "JPEG"
    pixels = pictures.decode(path)[0]
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        shaped = pixels[..., -1].min() < pixels[..., -1].max()
        pixels = (pixels[..., -1] > 127).astype(np.uint8) if shaped else pixels[..., :-1]
    if pixels.ndim == 3:
        coloured = not lossy and (pixels != pixels[..., :1]).any()
        if coloured and len(np.unique(pixels[pixels.any(axis=2)], axis=0)) > 1:
            raise InputError(f"{path}: has several colours and no class numbers; save it with a palette, or in grey")
        if coloured and classes > 2:
            raise InputError(f"{path}: has a colour where a class number is needed; save it with a palette, or in grey")
        pixels = pixels.any(axis=2).astype(np.uint8) if coloured else pixels.max(axis=2)
    top = pixels.max()
    if lossy or top > IGNORE or (top == IGNORE and len(_values(pixels)) > max(SOFT_LEVELS, classes)):
        if classes > 2 or (lossy and 0 < top < 128):
            raise InputError(f"{path}: its class numbers are blurred or out of range; save it again as an 8-bit PNG")
        return (pixels >= max(128, top / 2)).astype(np.uint8)
    return pixels.astype(np.uint8, copy=False)


def _values(numbers: np.ndarray) -> list[int]:
    """The values above 0."""
    return (np.flatnonzero(cv2.calcHist([numbers], [0], None, [256], [0, 256]).ravel()[1:]) + 1).tolist()


def _regions(numbers: np.ndarray) -> list[Shape]:
    found, columns = [], cv2.transpose(numbers)
    for value in _values(numbers):
        parts = regions.connected(columns == value, 0, 0)
        outlines = parts.masks(range(len(parts.boxes)), *columns.shape)
        own = [Shape(box, mask, str(value)) for box, mask in zip(parts.boxes.tolist(), outlines, strict=True)]
        found += sorted(own, key=lambda shape: shape.box[1])
    return found


def numbered(classes: list[str]) -> list[str]:
    """The class list of a mask folder: background is 0, and "ignore" has no line."""
    listed = ["background", *(name for name in classes if name not in ("background", IGNORE_NAME))]
    if len(listed) > IGNORE:
        raise InputError(f"a mask holds {IGNORE - 1} classes at most, not {len(listed) - 1}; write COCO instead")
    return listed


def document(record: Record, classes: list[str]) -> bytes:
    """A record's findings as a palette PNG. A box without a mask is filled, and smaller objects lie on top."""
    numbers = masks.index_map(record.findings, record.width, record.height, numbered(classes)[1:])
    image, file = Image.fromarray(numbers), io.BytesIO()
    image.putpalette(
        bytes([0, 0, 0, *(part for number in range(IGNORE - 1) for part in class_colour(number)), 255, 255, 255])
    )
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
