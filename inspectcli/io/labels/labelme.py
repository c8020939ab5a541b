"""labelme: a JSON file a picture, which may hold the picture too."""

import base64
import math
import posixpath
from dataclasses import replace
from typing import Any

import msgspec

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io import pictures
from inspectcli.io.files import parse_json, read_bytes
from inspectcli.io.labels import shapes
from inspectcli.io.labels.shapes import Shape, Size, findings_of
from inspectcli.io.labels.tree import MALFORMED, Tree


class Document(msgspec.Struct, rename="camel"):
    shapes: list[dict[str, Any]]
    image_path: str = ""
    image_data: str | None = None
    image_width: int | None = None
    image_height: int | None = None
    flags: dict[str, bool] | None = None


def read(tree: Tree, names: list[str]) -> Stream:
    return tree.stream([_record(tree, name) for name in names])


def _record(tree: Tree, name: str) -> Record:
    path = tree.root / name
    try:
        document: Document = parse_json(read_bytes(path), path, Document)
    except InputError as error:
        return tree.broken(name, error)

    def shapes_on(size: Size) -> list[Shape]:
        flagged = [replace(shapes.whole(size), label=flag) for flag, value in (document.flags or {}).items() if value]
        return [_shape(each, size) for each in document.shapes] or flagged

    hint = posixpath.normpath(posixpath.join(posixpath.dirname(name), document.image_path.replace("\\", "/")))
    stated = document.image_width or 0, document.image_height or 0
    named = len(tree.pictures_named(name)) != 1 and hint in tree.pictures_named(hint)
    record = tree.record(path, hint if named else name, shapes_on, stated, hint)
    if record.path or not document.image_data:
        return record
    try:
        pixels, picture = pictures.decode_bytes(base64.b64decode(document.image_data), path)
        size = picture.width, picture.height
        id = posixpath.join(posixpath.dirname(name), posixpath.basename(hint))
        return Record(id, None, *size, "checked", findings_of(shapes_on(size), size), pixels=pixels)
    except (InputError, *MALFORMED) as error:
        return record.failed(f"{path}: {error}; save it again in labelme")


def _shape(entry: dict[str, Any], size: Size) -> Shape:
    points = entry["points"]
    match kind := entry.get("shape_type") or "polygon":
        case "rectangle":
            shape = shapes.rectangle(points)
        case "polygon" | "oriented_rectangle" | "rotation":
            shape = shapes.polygon(points, size)
        case "circle":
            shape = shapes.ellipse(points[0], [math.dist(*points)] * 2, 0, size)
        case "line" | "linestrip" | "point" | "points":
            shape = shapes.stroke(points, size, joined=kind.startswith("line"))
        case "mask":
            pixels = pictures.decode_bytes(base64.b64decode(entry["mask"]), "a mask")[0]
            left, top = shapes.rectangle(points).box[:2]
            shape = shapes.patch(pixels if pixels.ndim == 2 else pixels[..., 0], int(left), int(top), size)
        case _:
            raise ValueError(f"shapes of type {kind} are not supported")
    attributes = {flag: True for flag, value in (entry.get("flags") or {}).items() if value}
    if entry.get("description"):
        attributes["description"] = entry["description"]
    label = "" if entry["label"] is None else str(entry["label"])
    return replace(shape, label=label, attributes=attributes, group=entry.get("group_id"))
