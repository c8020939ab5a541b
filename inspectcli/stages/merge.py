"""`merge`: put the findings made on crops back on their photos."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.core.records import Origin, Record, blur_action
from inspectcli.core.stream import Stream
from inspectcli.ops import seams


def merge(stream: Stream) -> Stream:
    """One record per photo, as soon as all its crops have come. A photo that lacks a crop fails."""

    def records() -> Iterator[Record]:
        waiting: dict[object, dict[tuple[int, int], Record]] = {}
        arrived: dict[object, Fraction] = {}
        for record in stream.records():
            if not record.origin or record.origin.kind != "crop":
                yield record
                continue
            key = record.origin.id, record.origin.path
            if record.origin.part in waiting.setdefault(key, {}):
                raise InputError(f"{record.id}: comes twice, or from two runs of crop; merge each run on its own")
            waiting[key][record.origin.part] = replace(record, pixels=None, decoder=None)
            # A crop of a crop is a share of a share, so the shares of a whole photo add up to 1.
            arrived[key] = arrived.get(key, Fraction()) + Fraction(1, record.origin.part[1])
            if arrived[key] >= 1:
                del arrived[key]
                yield _photo(list(waiting.pop(key).values()))
        for crops in waiting.values():
            photo = _photo(list(crops.values()))
            yield photo.failed(
                f"{photo.id}: some of its crops are missing, so part of it is unchecked; pass all of them on"
            )

    return Stream(lambda: stream.header.with_stage("merge"), records())


def _photo(crops: list[Record]) -> Record:
    origins: list[Origin] = [record.origin for record in crops if record.origin]
    corners = np.array([(origin.to_root[2], origin.to_root[5]) for origin in origins], float)
    windows = np.hstack([corners, corners + [(record.width, record.height) for record in crops]])
    root, statuses = origins[0], {record.status for record in crops}
    # A photo of which any part stayed blurred must not count as clean.
    worst = next((record for record in crops if blur_action(record.attributes) == "blurred"), crops[0])
    return replace(
        crops[0],
        id=root.id,
        path=root.path,
        width=root.width,
        height=root.height,
        image_id=root.image_id,
        status="failed" if "failed" in statuses else "unlabelled" if "unlabelled" in statuses else "checked",
        error=next((record.error for record in crops if record.error), None),
        findings=seams.join(windows, [record.findings for record in crops], root.width, root.height),
        attributes={key: value for key, value in worst.attributes.items() if key != "levels"},
        window=None,
        origin=None,
        placeholder=False,
    )
