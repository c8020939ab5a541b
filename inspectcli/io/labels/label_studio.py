"""Label Studio's JSON export: tasks whose shapes are in percent of the upright picture."""

import logging
import posixpath
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io import listing
from inspectcli.io.files import parse_json, read_bytes
from inspectcli.io.labels import shapes
from inspectcli.io.labels.shapes import Shape, Size
from inspectcli.io.labels.tree import MALFORMED, Tree

log = logging.getLogger(__name__)

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def read(tree: Tree, names: list[str]) -> Stream:
    path = tree.root / names[0]
    try:
        return tree.stream(
            [_record(tree, path, task) for task in parse_json(read_bytes(path), path, list[dict[str, Any]])]
        )
    except (*MALFORMED, StopIteration) as error:
        raise InputError(f"{path}: not Label Studio's full JSON ({error!r}); export as JSON, not JSON-MIN") from error


def _record(tree: Tree, path: Path, task: dict[str, Any]) -> Record:
    links = [urlsplit(value) for value in task["data"].values() if isinstance(value, str)]
    names = (parse_qs(link.query).get("d", [unquote(link.path)])[0] for link in links)
    name = next(name for name in names if listing.media_among([name]))
    plain = UPLOAD_PREFIX.sub("", posixpath.basename(name))
    # Uploading also turns spaces into underscores. A folder in the link tells apart pictures of one name.
    tails = ["/".join(name.split("/")[start:]) for start in range(name.count("/"))]
    tries = [*(tail for tail in tails if tail in tree.pictures_named(tail)), name, plain, plain.replace("_", " ")]
    name = next((each for each in tries if tree.pictures_named(each)), plain)

    done = [each for each in task.get("annotations") or task.get("completions") or () if not each.get("was_cancelled")]
    chosen: dict[str, Any] = max(
        reversed(done), key=lambda each: bool(each.get("ground_truth")), default={"result": []}
    )
    if len(done) > 1:
        log.warning("%s: %s was labelled %d times; the ground truth, or else the last, is used", path, name, len(done))
    stated = next(
        ((r["original_width"], r["original_height"]) for r in chosen["result"] if "original_width" in r), (0, 0)
    )
    record = tree.record(f"{path}: {name}", name, partial(_shapes, chosen["result"], stated))
    return record if done or record.status == "failed" else replace(record, status="unlabelled")


def _shapes(results: list[dict[str, Any]], stated: Size, size: Size) -> list[Shape]:
    regions: dict[object, dict[str, Any]] = {}
    for number, result in enumerate(results):  # A region's shape and its class may come as two results with one id.
        if result.get("type") != "relation":
            regions.setdefault(result.get("id", number), {}).update(result["value"])
    found = []
    for value in regions.values():
        labels = [label for key, own in value.items() if key.endswith("labels") for label in own]
        shape = _shape(value, stated, size)
        if shape is None and (labels or not value):
            raise ValueError("a region has no shape")
        if shape is None:
            found += [replace(shapes.whole(size), label=choice) for choice in value.get("choices", ())]
        else:
            found += [replace(shape, label=label) for label in labels or value.get("choices") or [""]]
    return found


def _shape(value: dict[str, Any], stated: Size, size: Size) -> Shape | None:
    scale, degrees = np.divide(size, 100), value.get("rotation", 0)
    if "rle" in value:
        if stated != size:
            raise ValueError(f"a brush mask is {stated[0]} x {stated[1]}, which the picture is not")
        return shapes.patch(_brush(bytes(value["rle"]), size), 0, 0, size)
    if "points" in value:
        return shapes.polygon(value["points"] * scale, size)
    if "x" not in value:
        return None
    corner = (value["x"], value["y"]) * scale
    if "radiusX" in value:
        return shapes.ellipse(corner, (value["radiusX"], value["radiusY"]) * scale, degrees, size)
    if "height" not in value:
        return shapes.stroke(corner, size, joined=False)
    right, bottom = corner + (value["width"], value["height"]) * scale
    return shapes.turned_rectangle(corner[0], corner[1], right, bottom, degrees, corner, size)


def _brush(data: bytes, size: Size) -> np.ndarray:
    """The alpha channel of a brush stroke, which is an RGBA picture in a bit-packed run-length code."""
    bits, at = f"{int.from_bytes(data):0{8 * len(data)}b}", 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("a brush mask does not have the picture's size")
    values = bytearray()
    while len(values) < total:
        repeats = take(1)
        length = take(length_bits[take(2)]) + 1
        values += bytes([take(word)]) * length if repeats else bytes(take(word) for _ in range(length))
    return np.frombuffer(values, np.uint8)[3:total:4].reshape(size[::-1]) > 127
