"""`augment`: randomly changed copies of pictures, with their labels following."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from inspectcli.core.records import PIECE, Origin, Record, column
from inspectcli.core.stream import Stream
from inspectcli.io.loading import load_rgb
from inspectcli.ops.augment import Recipe, augmented
from inspectcli.stages.each import each_picture, random_for, size_pair


def augment(
    stream: Stream,
    *,
    copies: int = 1,
    seed: int = 0,
    size: int | tuple[int, int] | None = None,
    threads: int | None = None,
    **strengths: Any,
) -> Stream:
    """`copies` copies of each picture, in its place. `strengths` are the fields of `Recipe`."""
    recipe = Recipe(size=size_pair(size) if size else None, **strengths)

    def blanks() -> Iterator[Record]:
        for record in stream.records():
            if record.status == "failed" or record.placeholder:
                yield record
            else:
                yield from (replace(record, id=f"{record.id}#copy={number}") for number in range(1, copies + 1))

    def change(record: Record) -> Record:
        pixels, found, matrix = augmented(load_rgb(record), record.findings, recipe, random_for(record, seed))
        source, _, number = record.id.rpartition("#copy=")
        parent = record.origin or Origin("copy", source, record.path, record.width, record.height)
        to_root = np.reshape([*parent.to_root, 0, 0, 1][:9], (3, 3)) @ np.linalg.inv(matrix)
        origin = replace(
            parent,
            kind="augment",
            to_root=tuple((to_root / to_root[2, 2]).ravel().tolist()),
            part=(int(number), copies),
        )
        # The pieces of a cut label no longer fit together once they are warped.
        notes = [{key: value for key, value in (own or {}).items() if key != PIECE} or None for own in found.attributes]
        return replace(
            record,
            width=pixels.shape[1],
            height=pixels.shape[0],
            findings=replace(found, attributes=column(notes)),
            origin=origin,
            attributes={key: value for key, value in record.attributes.items() if key != "levels"},
            pixels=pixels,
            image_id=None,
            window=None,
            decoder=None,
        )

    return Stream(
        lambda: stream.header.with_stage("augment", copies=copies, seed=seed, **asdict(recipe)),
        each_picture(change, blanks(), threads),
        stream.total and stream.total * copies,
    )
