"""Whole photos for the report, so that a defect on two overlapping crops is listed once."""

from collections.abc import Iterator
from dataclasses import replace

from inspectcli.core.errors import PictureError
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io.loading import load_rgb
from inspectcli.stages.merge import merge


def whole_photos(stream: Stream) -> Stream:
    """Merge crops, keeping what a stage did to their pixels. A crop whose photo is gone stands for itself."""
    changed: dict[object, list[Record]] = {}

    def crops() -> Iterator[Record]:
        for record in stream.records():
            if (root := record.origin) and root.kind == "crop" and not record.placeholder:
                if not (root.path and root.path.exists()):
                    record = replace(record, origin=None)
                elif record.pixels is not None:
                    changed.setdefault((root.id, root.path), []).append(record)
            yield record

    merged = merge(stream.then(crops())).records()
    return Stream(lambda: stream.header, (_pasted(photo, changed.pop((photo.id, photo.path), [])) for photo in merged))


def _pasted(photo: Record, crops: list[Record]) -> Record:
    if not crops or photo.status == "failed":
        return photo
    try:
        pixels = load_rgb(photo).copy()
    except PictureError as error:
        return photo.failed(error)
    for crop in crops:
        assert crop.origin
        left, top = int(crop.origin.to_root[2]), int(crop.origin.to_root[5])
        pixels[top : top + crop.height, left : left + crop.width] = load_rgb(crop)
    return replace(photo, pixels=pixels)
