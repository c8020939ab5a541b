"""Reading a folder or a label file in whichever format it has."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io import listing, shard_folders
from inspectcli.io.files import read_bytes
from inspectcli.io.labels import class_folders, coco, cvat, label_studio, labelme, mask_folder, sniff, voc, yolo
from inspectcli.io.labels.tree import Tree
from inspectcli.io.loading import media_records
from inspectcli.io.media import Item, Media
from inspectcli.io.options import ReadOptions


def _coco(tree: Tree, names: list[str]) -> Stream:
    path = tree.root / names[0]
    return coco.read(read_bytes(path), path, path.parent, tree.options)


FORMATS: dict[str, Callable[[Tree, list[str]], Stream]] = {
    "coco": _coco,
    "voc": voc.read,
    "yolo": yolo.read,
    "labelme": labelme.read,
    "cvat": cvat.read,
    "labelstudio": label_studio.read,
    "masks": mask_folder.read,
    "classes": class_folders.read,
}


def from_file(path: Path, options: ReadOptions) -> tuple[str, Stream]:
    """The pictures that one label file describes, after its format. A data.yaml describes its whole folder."""
    if listing.suffix(path.name) in (".yaml", ".yml"):
        return from_folder(yolo.root_of(path), replace(options, format="yolo"), path)
    tree = Tree(path.parent, options, only=path.name)
    kind, names = sniff.choose(tree)
    if kind not in FORMATS:
        raise InputError(f"{path}: is in none of the formats {', '.join(FORMATS)}; check the path")
    return kind, FORMATS[kind](tree, names)


def from_folder(folder: Path, options: ReadOptions, class_file: Path | None = None) -> tuple[str, Stream]:
    """A folder's labelled pictures and then those that no label names, after the format of the labels."""
    tree = Tree(folder, options, class_file=class_file)
    if shards := shard_folders.read(tree):
        return "shards", shards
    kind, names = sniff.choose(tree)
    if kind not in FORMATS and not tree.media:
        raise InputError(f"{folder}: holds no pictures (JPEG, PNG, TIFF, WebP or BMP) and no video; check the path")
    if kind not in FORMATS:
        items = [Item(name, tree.picture_root / name) for name in tree.media]
        return kind, Media(items, options.every).stream(Header())
    labelled = FORMATS[kind](tree, names)
    others = [name for name in tree.media if not listing.is_mask(name)]

    def records() -> Iterator[Record]:
        seen = set()
        for record in labelled.records():
            seen.add(str(record.path))
            yield record
        for name in others:
            if str(path := tree.picture_root / name) not in seen:
                yield from media_records(name, path, options.every)

    # Label files that a DEST could replace. One file a picture would make every header as long as the set.
    inputs = [*labelled.header.inputs, *([folder / names[0]] if kind in sniff.ONE_FILE else [])]
    total = None if any(map(listing.is_video, others)) else max(len(others), labelled.total or 0)
    return kind, Stream(replace(labelled.header, inputs=tuple(inputs)), records(), total)
