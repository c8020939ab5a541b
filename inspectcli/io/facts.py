"""How a record and a header are spelt in JSON. The stream and COCO files share this, so neither loses anything."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec.structs import asdict

from inspectcli.core.errors import InputError
from inspectcli.core.records import Origin, Record, Status, Window
from inspectcli.core.stream import Category, Header

FORMAT = "inspect"
VERSION = 1

type Side = Annotated[int, msgspec.Meta(ge=0)]


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


encode: Callable[[object], bytes] = msgspec.json.Encoder(enc_hook=_plain).encode


class Paths:
    """Spells paths relative to the folder of a saved file, or in full when `folder` is None."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._relative = lru_cache(1024)(lambda parent: Path(os.path.relpath(parent, folder)))

    def text(self, path: Path | None) -> str | None:
        if path is None:
            return None
        return (self._relative(path.parent) / path.name if self.folder else path).as_posix()

    def path(self, text: str | None) -> Path | None:
        return None if text is None else Path(os.path.abspath(os.path.join(self.folder or "", text)))


class OriginFacts(msgspec.Struct, omit_defaults=True):
    kind: Literal["crop", "augment", "copy"]
    id: str
    path: str | None
    width: Side
    height: Side
    to_root: Annotated[tuple[float, ...], msgspec.Meta(min_length=6, max_length=9)]
    part: tuple[int, Annotated[int, msgspec.Meta(gt=0)]]
    image_id: int | str | None = None


class RecordFacts(msgspec.Struct, omit_defaults=True, kw_only=True):
    """The fields of a `Record` that every saved form spells alike."""

    width: Side
    height: Side
    status: Status
    error: str | None = None
    frame: int | None = None
    seconds: float | None = None
    time: str | None = None
    position: dict[str, float] | None = None
    window: Window | None = None
    origin: OriginFacts | None = None
    placeholder: bool = False
    attributes: dict[str, Any] = {}


def facts_of(record: Record, paths: Paths) -> dict[str, Any]:
    """Keyword arguments for `RecordFacts`."""
    facts = {name: getattr(record, name) for name in RecordFacts.__struct_fields__}
    if origin := record.origin:
        path = paths.text(origin.path)
        facts["origin"] = OriginFacts(
            origin.kind, origin.id, path, origin.width, origin.height, origin.to_root, origin.part, origin.image_id
        )
    return facts


def fields_of(facts: RecordFacts, paths: Paths) -> dict[str, Any]:
    """Keyword arguments for `Record`."""
    fields = {name: getattr(facts, name) for name in RecordFacts.__struct_fields__}
    if origin := facts.origin:
        fields["origin"] = replace(Origin(**asdict(origin)), path=paths.path(origin.path))
    return fields


class HeaderFacts(msgspec.Struct, omit_defaults=True, kw_only=True):
    format: str
    version: int
    categories: tuple[Category, ...] = ()
    stages: tuple[dict[str, Any], ...] = ()
    thresholds: dict[str, float] = {}
    shards: tuple[str, ...] = ()
    shard_source: str = ""
    shard_root: str = ""
    partial: bool = False
    about: dict[str, Any] = {}
    inputs: tuple[str, ...] = ()


def header_facts(header: Header, *, saved: bool) -> dict[str, Any]:
    """A header as JSON. Only a pipe carries the list of inputs."""
    facts = {"format": FORMAT, "version": VERSION, "categories": header.categories, "stages": header.stages}
    optional = "thresholds", "shards", "shard_source", "shard_root", "partial", "about"
    facts |= {name: value for name in optional if (value := getattr(header, name))}
    return (
        facts if saved else facts | {"inputs": [os.fsencode(path).decode(errors="replace") for path in header.inputs]}
    )


def header_from(facts: dict[str, Any], name: object) -> Header:
    """The header that `header_facts` wrote."""
    if isinstance(version := facts.get("version"), int) and version > VERSION:
        raise InputError(f"{name}: has format version {version}, and this inspect reads up to {VERSION}; upgrade it")
    try:
        fields = asdict(msgspec.convert(facts, HeaderFacts))
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: damaged header: {error}; run the stage that wrote it again") from error
    del fields["format"], fields["version"]
    return replace(Header(**fields), inputs=tuple(map(Path, fields["inputs"])))
