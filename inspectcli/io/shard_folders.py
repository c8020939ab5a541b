"""Shards in a folder: each as a file or folder of its own, or all written into one folder DEST."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from inspectcli.core import shards
from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.shards import Shard
from inspectcli.core.stream import Header, Stream
from inspectcli.io import jsonl, sharding
from inspectcli.io.facts import Paths
from inspectcli.io.labels import coco, coco_writer
from inspectcli.io.labels.tree import Tree
from inspectcli.io.options import ReadOptions
from inspectcli.io.staging import ANNOTATIONS, Staging

KEPT = ".inspect-shard-"
"""Shards that share a folder each keep their index under this prefix, so that any of them can be run again."""
MARK = b'"shard_source"'


def read(tree: Tree) -> Stream | None:
    """The shards that a folder holds, unless it has other pictures than theirs."""
    if tree.options.format not in (None, "stream", "coco"):
        return None
    files = _sharing(tree.root) or _gathered(tree)
    if not files:
        return None
    stream = _joined(files, tree.root, tree.options)
    return stream.then(stream.records(), lambda header: replace(header, inputs=(*header.inputs, *files)))


def _gathered(tree: Tree) -> list[Path]:
    if not tree.options.images and any("/" not in name for name in tree.media):
        return []
    names = [
        name
        for name in tree.files(".json", ".jsonl")
        if name.partition("/")[2] in ("", ANNOTATIONS) and _is_shard(tree.root / name)
    ]
    folders = {name.partition("/")[0] for name in names}
    alone = names and (tree.options.images or all(name.partition("/")[0] in folders for name in tree.media))
    return [tree.root / name for name in names] if alone else []


def _sharing(folder: Path) -> list[Path]:
    """The indices of shards that were written into this folder, until the last of them has joined them."""
    return kept if (kept := _kept(folder)) and _is_shard(folder / ANNOTATIONS) else []


def _kept(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{KEPT}*.json"))


def _is_shard(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        first = file.readline(1 << 24)
        return MARK in (first if jsonl.is_stream(first) else first + file.read())
    return False


def _joined(files: Iterable[Path], folder: Path, options: ReadOptions, home: Path | None = None) -> Stream:
    """The shards in some files. A COCO file's paths start at `home`, or else beside it."""
    held = sharding.Gathering()
    for path in files:
        with path.open("rb") as file:
            if jsonl.is_stream(first := file.readline()):
                reader = jsonl.Reader(file, first, path, Paths(path.parent), partial=options.partial)
                held.read(reader, iter(reader))
            else:
                held.add(coco.read(first + file.read(), path, home or path.parent, options))
    return held.joined(folder, options.partial)


def settle(staging: Staging, header: Header, needs_index: Callable[[Record], bool]) -> list[Path]:
    """Make a folder's staged index that of all the shards, if this run is the last of them to come.

    The caller holds the folder's lock. What comes back is the indices that must go, such as other jobs'.
    """
    kept = _kept(staging.folder)
    if not header.shards:
        return kept
    own = _kept_name(header)
    alike = [path for path in kept if path.name != own.name and path.name.startswith(_job(header))]
    others = [path for path in kept if not path.name.startswith(_job(header))]
    if len(alike) + 1 < Shard.of(header).count:
        return others
    whole, needed = _joined([staging.place(own), *alike], staging.folder, ReadOptions(), staging.folder), False

    def records() -> Iterator[Record]:
        nonlocal needed
        for record in _distinct(whole, staging.folder):
            needed = needed or needs_index(record)
            yield record

    with (index := staging.place(PurePosixPath(ANNOTATIONS))).open("wb") as out:
        coco_writer.write(whole, records(), out, Paths(staging.folder))
    if needed or whole.header.partial:
        return others
    index.unlink()
    return [*others, staging.folder / ANNOTATIONS]


def keep_index(staging: Staging, header: Header) -> None:
    """Stage a second copy of a shard's index."""
    staging.write(_kept_name(header), staging.place(PurePosixPath(ANNOTATIONS)).read_bytes())


def _job(header: Header) -> str:
    return f"{KEPT}{shards.job_of(header)}-"


def _kept_name(header: Header) -> PurePosixPath:
    return PurePosixPath(f"{_job(header)}{Shard.of(header).slug}.json")


def _distinct(stream: Stream, folder: Path) -> Iterator[Record]:
    """One run numbers a name that is taken, but a shard cannot know which names the others take."""
    ids: dict[Path | None, str] = {}
    for record in stream.records():
        saved = record.status != "failed" and not record.placeholder
        if saved and ids.setdefault(record.path, record.id) != record.id:
            raise InputError(
                f"{folder}: {ids[record.path]} and {record.id} are both saved as {record.path}; "
                "rename one, or write each shard to a folder of its own"
            )
        yield record
