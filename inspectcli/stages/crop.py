"""`crop`: cut pictures into smaller ones that remember where they came from."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.pixels import levels
from inspectcli.core.records import Findings, Origin, Record, Window
from inspectcli.core.stream import Stream
from inspectcli.ops import tiling
from inspectcli.stages.each import random_for, size_pair

log = logging.getLogger(__name__)

type Mode = Literal["grid", "contain", "objects"]

DEFAULT_SIZE = 640


def crop(
    stream: Stream,
    mode: Mode = "grid",
    *,
    size: int | tuple[int, int] | None = None,
    overlap: int = 0,
    whole: bool = False,
    around: Collection[str] = (),
    margin: float = 0.1,
    copies: int = 1,
    seed: int = 0,
) -> Stream:
    """Cut each picture into a `grid`, into random windows that each `contain` an object, or to its `objects`.

    No picture is read: a crop is a window on its photo. `around` limits the objects that count to some classes, and
    `whole` keeps only the tiles that hold one of them whole.
    """
    tile = size_pair(size or (1 if mode == "objects" else DEFAULT_SIZE))
    if mode not in ("grid", "contain", "objects"):
        raise InputError(f"{mode} is not a way to crop; use grid, contain or objects")
    if not 0 <= overlap < min(tile) or (mode != "grid" and (overlap or whole)):
        raise InputError("--overlap and --whole go with --mode grid, and the overlap must be less than --size")
    if unknown := [name for name in around if name not in stream.header.names]:
        raise InputError(
            f"--around: there is no class {some(unknown)}; the classes are {some(stream.header.names, 30)}"
        )
    too_large = []

    def windows_of(record: Record) -> list[Window]:
        found = record.findings.reaching(stream.header.thresholds)
        objects = boxes.clip(found.boxes, record.width, record.height)
        objects = objects[
            ~found.crowd & (boxes.areas(objects) > 0) & (np.isin(found.labels, list(around)) | (not around))
        ]
        if mode == "objects":
            return [tiling.around(box, record.width, record.height, margin, tile) for box in objects]
        if mode == "grid":
            tiles = tiling.grid(record.width, record.height, tile, overlap)
            return [window for window in tiles if not whole or tiling.holds(window, objects).any()]
        rng, picture = random_for(record, seed), (record.width, record.height)
        placed = [
            tiling.containing(rng, objects, index, *picture, tile)
            for index in range(len(objects))
            for _ in range(copies)
        ]
        too_large.extend([record.id] * (placed.count(None) // copies))
        return [window for window in placed if window]

    def records() -> Iterator[Record]:
        made = 0
        for record in stream.records():
            if record.status == "failed" or record.placeholder:
                yield record
                continue
            windows = list(dict.fromkeys(windows_of(record)))
            made += len(windows)
            if mode == "objects" and around:  # These crops are for finding what lies inside the regions.
                record = replace(record, findings=record.findings[~np.isin(record.findings.labels, list(around))])
            yield from _crops(record, windows)
        if too_large:
            log.warning(
                "%s got no crop, being larger than --size, in %s",
                counted(len(too_large), "object"),
                some(dict.fromkeys(too_large), 3),
            )
        if not made:
            log.warning("no picture gave a crop; --mode %s needs labels or findings that fit", mode)

    own = (
        {"whole": whole}
        if mode == "grid"
        else {"margin": margin}
        if mode == "objects"
        else {"copies": copies, "seed": seed}
    )
    settings = {"mode": mode, "size": list(tile), "overlap": overlap, "around": list(around), **own}
    return Stream(lambda: stream.header.with_stage("crop", **settings), records())


def _crops(record: Record, windows: list[Window]) -> Iterator[Record]:
    parent = record.origin if record.origin and record.origin.kind == "crop" else _as_root(record)
    (number, among), offset = parent.part, (parent.to_root[2], parent.to_root[5])
    bare = replace(record, findings=Findings.of(), image_id=None, pixels=None)
    if record.origin and record.origin.kind != "crop":  # The crops' root is the copy, but its kin must stay known.
        bare = replace(bare, attributes={"group": record.origin.id} | record.attributes)
    if not windows:
        yield replace(bare, origin=parent, placeholder=True, decoder=None)
    if record.pixels is not None and record.pixels.dtype != np.uint8:
        bare = replace(bare, attributes={"levels": list(levels(record.pixels))} | bare.attributes)
    cutter = tiling.Cutter(record.findings, record.width, record.height, offset)
    x, y = record.window[:2] if record.window else (0, 0)
    for index, (left, top, right, bottom) in enumerate(windows, (number - 1) * len(windows) + 1):
        yield replace(
            bare,
            id=f"{record.id}#crop={left},{top},{right},{bottom}",
            width=right - left,
            height=bottom - top,
            findings=cutter.cut((left, top, right, bottom)),
            window=(x + left, y + top, x + right, y + bottom) if record.pixels is None else None,
            pixels=None if record.pixels is None else record.pixels[top:bottom, left:right],
            origin=replace(
                parent, to_root=(1, 0, offset[0] + left, 0, 1, offset[1] + top), part=(index, among * len(windows))
            ),
        )


def _as_root(record: Record) -> Origin:
    # An augmented copy that was never saved has no file on which its findings would fit.
    unsaved = record.origin and record.origin.kind == "augment" and record.pixels is not None
    return Origin(
        "crop", record.id, None if unsaved else record.path, record.width, record.height, image_id=record.image_id
    )
