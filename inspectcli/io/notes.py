"""Checks on our own saved files, which users edit and filter with other programs.

Stages leave notes for later ones in settings and attributes. Once a file has passed here, they can rely on their form.
"""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from inspectcli.core import masks
from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Header
from inspectcli.io.pictures import MAX_PIXELS

FAR = 10**7
"""No place on a picture lies this many pixels out."""

type Place = Annotated[float, Meta(ge=-FAR, le=FAR)]
type Edge = Annotated[int, Meta(ge=0, le=FAR)]
type Side = Annotated[int, Meta(gt=0, le=FAR)]
type Amount = Annotated[float, Meta(ge=0, le=FAR**2)]
type Box = tuple[Place, Place, Place, Place]
type Foreign = str | float | bool | None
"""A labelling program may have an attribute of the same name, which no stage takes for a note."""


class Settings(Struct):
    stage: str
    context: list[str] = []
    parts: list[str] = []
    blind: list[str] = []
    not_photographed: list[str] = []
    unshared_visits: list[int] = []
    history: list[str] = []
    background: str | None = None
    title: str | None = None
    mm_per_px: Annotated[float, Meta(gt=0, le=FAR)] | None = None
    last_number: Annotated[int, Meta(ge=0, le=1 << 53)] = 0


class Before(Struct):
    box: Box
    size: tuple[Side, Side]
    path: str | None = None
    relative: str = ""
    window: tuple[Edge, Edge, Side, Side] | None = None
    seconds: float | None = None
    roll_deg: Place = 0
    scale: Annotated[float, Meta(ge=1e-4, le=1e4)] = 1
    time: str | None = None


class Defect(Struct):
    key: str = ""
    number: Annotated[int, Meta(ge=0, le=1 << 53)] = 0
    length_px: Amount = 0
    area_px: Amount = 0
    previous_length_px: Amount = 0
    baseline: tuple[Amount, Amount] | None = None
    before: Before | None = None
    change: str | None = None
    why: str | None = None
    review: str | None = None
    model_label: str = ""


class Piece(Struct):
    of: int
    box: Box


class OnFinding(Struct):
    defect: Defect | Foreign = None
    before: Before | Foreign = None
    crop_piece: Piece | None = None
    other_labels: list[str] = []
    rotation_deg: Foreign = None
    status: Foreign = None


class Seen(Struct):
    label: str
    box: Box


class Closed(Seen):
    defect: Defect


class OnRecord(Struct):
    levels: tuple[float, float] | Foreign = None
    also_seen: list[Seen] = []
    closed_defects: list[Closed] = []
    earlier_photo_of: str = ""


def checked_header(header: Header, place: object) -> Header:
    """A threshold above 1 would make every picture clean."""
    try:
        msgspec.convert(header.stages, list[Settings])
        msgspec.convert(header.thresholds, dict[str, Annotated[float, Meta(ge=0, le=1)]])
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: damaged header: {error}; run the stage that wrote it again") from error
    return header


def checked(record: Record, place: object) -> Record:
    """The record, unless it holds what no stage could have written."""
    try:
        _check_picture(record)
        if len(record.findings):
            _check_findings(record)
        if record.attributes:
            msgspec.convert(record.attributes, OnRecord)
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{place}: {record.id}: {error}; correct it, or run the stage that wrote it again") from error
    return record


def _check_picture(record: Record) -> None:
    origin, size = record.origin, (record.width, record.height)
    if "\0" in f"{record.path}{origin and origin.path}":
        raise ValueError("its path holds a NUL")
    for width, height in (size, *([(origin.width, origin.height)] if origin else ())):
        if max(width * height, width, height) > MAX_PIXELS:
            raise ValueError(f"{width} x {height} is not the size of a picture")
    if (record.frame or 0) < 0 or max(record.frame or 0, abs(record.seconds or 0)) > 1 << 31:
        raise ValueError("its frame or seconds are no place in a video")
    if (window := record.window) and (min(window) < 0 or (window[2] - window[0], window[3] - window[1]) != size):
        raise ValueError(f"its window is not {size[0]} x {size[1]}")
    if origin and (len(origin.to_root) not in (6, 9) or max(map(abs, origin.to_root)) > FAR):
        raise ValueError("its to_root is no map of pixels")


def _check_findings(record: Record) -> None:
    found = record.findings
    if np.abs(found.boxes).max() > FAR:
        raise ValueError("a box lies far outside any picture")
    for mask in filter(None, found.masks):
        if list(mask["size"]) != [record.height, record.width] and record.status != "failed":
            raise ValueError(f"a mask is not {record.width} x {record.height}, as its picture is")
        masks.area(mask)  # This refuses runs that are garbled, or overshoot.
    if notes := list(filter(None, found.attributes)):
        msgspec.convert(notes, list[OnFinding])
