"""One folder per class. A picture's class is a finding whose box is the picture."""

import re
from dataclasses import replace

from inspectcli.core.errors import InputError
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Stream
from inspectcli.io import listing
from inspectcli.io.labels.tree import LAYOUT, PARTS, Tree, plain_name
from inspectcli.io.loading import picture_record

# A camera's 100MEDIA, or a date.
NOT_A_CLASS = re.compile(r"\d{3}[A-Z0-9_]{5}$|.*\d{4}[-_.]?\d\d[-_.]?\d\d")


def is_class_folders(tree: Tree) -> bool:
    """Whether every picture lies in one of several folders whose names could be classes."""
    paths = [plain_name(name, PARTS).split("/") for name in tree.media]
    folders = {path[0] for path in paths}
    if len(folders) < 2 or any(len(path) != 2 or listing.is_video(path[1]) for path in paths):
        return False
    return not any(folder.lower() in LAYOUT or NOT_A_CLASS.match(folder) for folder in folders)


def read(tree: Tree, names: list[str]) -> Stream:
    return tree.stream([_record(tree, name) for name in names])


def _record(tree: Tree, name: str) -> Record:
    label, slash, _ = plain_name(name, PARTS).partition("/")
    if not slash:
        raise InputError(f"{tree.picture_root / name}: lies in no class's folder; move it into one")
    record = picture_record(name, tree.picture_root / name)[0]
    if record.status == "failed":
        return record
    return replace(record, status="checked", findings=Findings.of([[0, 0, record.width, record.height]], [label]))
