"""Writing a COCO file that holds all that the stream does, in flat memory."""

import math
import tempfile
from collections.abc import Iterable
from typing import IO

from inspectcli.core import boxes, masks
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io import facts
from inspectcli.io.facts import Paths, encode
from inspectcli.io.labels.coco import Image
from inspectcli.io.labels.coco_rows import Annotation


def write(stream: Stream, records: Iterable[Record], out: IO[bytes], paths: Paths) -> None:
    """Write `records`, which are those of `stream`."""
    header = Header(stream.header.categories)
    taken: set[int] = set()
    placeholders = []
    highest = labels = 0
    out.write(b'{"images":[')
    with tempfile.TemporaryFile() as annotations:
        for record in records:
            # Keeping the source's ids lets other tools score these findings against the source.
            id = record.image_id if isinstance(record.image_id, int) and record.image_id not in taken else highest + 1
            name = paths.text(record.path) or record.id
            image = Image(id=id, file_name=name, record_id=record.id, **facts.facts_of(record, paths))
            if record.placeholder:  # As an image, other tools would take it for a clean photo.
                placeholders.append(image)
                continue
            out.write((b",\n" if taken else b"\n") + encode(image))
            taken.add(id)
            highest = max(highest, id)
            if len(record.findings):
                if not set(record.findings.labels).issubset(header.names):
                    header = header.with_classes([*stream.header.names, *record.findings.labels])
                rows = _annotations(record, id, labels + 1, header)
                annotations.write((b",\n" if labels else b"\n") + b",\n".join(map(encode, rows)))
                labels += len(rows)
        out.write(b'\n],\n"annotations":[')
        annotations.seek(0)
        out.writelines(annotations)
    info = facts.header_facts(stream.header, saved=True) | ({"placeholders": placeholders} if placeholders else {})
    del info["categories"]
    categories = header.with_classes(stream.header.names).categories
    out.write(b'\n],\n"categories":' + encode(categories) + b',\n"info":' + encode(info) + b"}\n")


def _annotations(record: Record, image_id: int, first_id: int, header: Header) -> list[Annotation]:
    found = record.findings
    ids = {category.name: category.id for category in header.categories}
    columns = boxes.to_xywh(found.boxes).tolist(), found.labels, found.scores.tolist(), found.crowd, found.masks
    return [
        Annotation(
            id=id,
            image_id=image_id,
            category_id=ids[label],
            bbox=box,
            area=masks.area(mask) if mask else round(box[2] * box[3], 4),
            iscrowd=int(crowd),
            score=None if math.isnan(score) else score,
            segmentation=mask,
            attributes=attributes,
        )
        for id, (box, label, score, crowd, mask, attributes) in enumerate(
            zip(*columns, found.attributes, strict=True), first_id
        )
    ]
