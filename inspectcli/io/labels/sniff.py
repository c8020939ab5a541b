"""Telling which labels a file or a folder holds."""

import logging
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from inspectcli.core.errors import InputError, some
from inspectcli.io import facts, listing, pictures
from inspectcli.io.files import parse_json, read_bytes
from inspectcli.io.labels import class_folders, yolo
from inspectcli.io.labels.coco import is_list
from inspectcli.io.labels.tree import Tree
from inspectcli.io.staging import ANNOTATIONS

log = logging.getLogger(__name__)

ONE_FILE = ("coco", "cvat", "labelstudio")
XML_ROOT = re.compile(rb"<(annotations?)[\s>/]")


class Keys(msgspec.Struct):
    """The keys that tell JSON formats apart. Their values are skipped, not parsed."""

    images: msgspec.Raw = msgspec.Raw()
    shapes: msgspec.Raw = msgspec.Raw()
    info: Any = None


def kind_of_json(data: bytes, name: object) -> str | None:
    """`results` is a detector's output, which is never a folder's labels."""
    if is_list(data):
        start = data[: 1 << 16].replace(b"\0", b"")
        tasks = (
            re.search(rb'"(data|annotations|annotation_id|completions)"\s*:', start) and b'"category_id"' not in start
        )
        return "labelstudio" if tasks else "results"
    keys: Keys = parse_json(data, name, Keys)
    if isinstance(keys.info, dict) and keys.info.get("format") == facts.FORMAT and keys.info.get("thresholds"):
        return "results"
    return "labelme" if keys.shapes else "coco" if keys.images else None


def is_other_than_coco(data: bytes, name: object) -> bool:
    """Whether a JSON document is labelme's or Label Studio's. A COCO file is spared the parsing."""
    suspect = is_list(data) or b'"shapes"' in data or b"\0" in data[:4]
    return suspect and kind_of_json(data, name) in ("labelme", "labelstudio")


def kind_of_xml(path: Path) -> str | None:
    with path.open("rb") as file:
        root = XML_ROOT.search(file.read(4096).replace(b"\0", b""))
    return root and ("voc" if root[1] == b"annotation" else "cvat")


def label_files(tree: Tree) -> dict[str, list[str]]:
    """The label files in a tree, by format."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    wanted = tree.options.format
    for name in tree.files(".json") if wanted in (None, "coco", "labelme", "labelstudio") else ():
        try:
            data = read_bytes(tree.root / name)
            if name == ANNOTATIONS and data.startswith(b'{"images":'):
                found["coco"].append(name)
                continue
            if not data and not tree.pictures_named(name):  # Such as the file that this run's output is redirected to.
                log.warning("%s: is empty, so no labels are read from it", tree.root / name)
                continue
            kind = kind_of_json(data, tree.root / name)
        except InputError as error:
            if not tree.pictures_named(name):
                raise InputError(f"{error}, or read the folder without labels by --from pictures") from error
            kind = "labelme"
        if kind:
            found["coco" if (name, kind) == (ANNOTATIONS, "results") else kind].append(name)
    for name in tree.files(".xml"):
        empty = not (tree.root / name).stat().st_size and tree.pictures_named(name)
        if kind := "voc" if empty else kind_of_xml(tree.root / name):
            found[kind].append(name)
    if (texts := yolo.label_files(tree)) and (wanted == "yolo" or yolo.is_yolo(tree, texts)):
        found["yolo"] = texts
    masks = [name for name in tree.files(*pictures.FORMATS) if listing.is_mask(name)]
    if not masks and wanted == "masks" and (photos := tree.options.images):
        masks = [name for name in tree.files(*pictures.FORMATS) if not (tree.root / name).is_relative_to(photos)]
    if masks and (
        wanted == "masks" or tree.options.images or (tree.root / masks[0].partition("masks/")[0] / "images").is_dir()
    ):
        found["masks"] = masks
    found.pop("results", None)
    return found


def choose(tree: Tree) -> tuple[str, list[str]]:
    """The format of a tree and its label files; `pictures` if it has none."""
    wanted = tree.options.format
    if wanted in ("pictures", "video", "classes"):
        return wanted, tree.media
    found = label_files(tree)
    if wanted:
        if wanted not in found:
            raise InputError(f"{tree.root / (tree.only or '')}: holds no {wanted} labels; check the path and --from")
        found = {wanted: found[wanted]}
    elif ANNOTATIONS in found.get("coco", ()):
        found.pop("masks", None)
    if len(found) > 1 or any(len(found.get(kind, ())) > 1 for kind in ONE_FILE):
        listed = "; ".join(f"{kind} ({some(names, 3)})" for kind, names in found.items())
        raise InputError(
            f"{tree.root}: holds several sets of labels: {listed}. Give one file as the source, choose a format with "
            "--from, or read it without labels by --from pictures"
        )
    if found:
        return next(iter(found.items()))
    return "classes" if not tree.only and class_folders.is_class_folders(tree) else "pictures", tree.media
