"""The annotations of a COCO file or results list, as findings."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Self

import msgspec
import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.records import Findings, Rle
from inspectcli.io.labels.shapes import Size

log = logging.getLogger(__name__)

type Id = int | str

BATCH = 2048
"""Rows are decoded this many at a time. All at once, they would take most of the time just to fill memory."""


class Annotation(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    id: Id | None = None
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: int | bool | None = None
    score: float | None = None
    segmentation: list[list[float] | float] | dict[str, Any] | None = None
    attributes: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(list[Annotation], strict=False).decode


def with_attributes(fields: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Move the keys that mean nothing to us under `attributes`, where they travel on."""
    extra = {key: value for key, value in fields.items() if key not in known}
    given = fields.get("attributes")
    if isinstance(given, dict):
        extra = {key: value for key, value in extra.items() if key != "attributes"} | given
    elif given:
        extra["attributes"] = given
    return {key: fields[key] for key in known if key in fields} | {"attributes": extra}


@dataclass(frozen=True, slots=True)
class Rows:
    """All of a file's annotations. Ids are compared as text."""

    name: object
    findings: Findings
    image_ids: list[Id]
    """One per finding."""
    category_ids: set[str]
    """Those in use."""

    @classmethod
    def parse(cls, raw: list[msgspec.Raw], sizes: Mapping[str, Size], names: Mapping[str, str], name: object) -> Self:
        parts, image_ids, used = [], [], set[str]()
        for rows in _batches(raw, name):
            labels = {id: names.get(str(id), "") for id in {row.category_id for row in rows}}
            used.update(map(str, labels))
            if unknown := sorted(used - names.keys()):
                known = some([f"{id} ({label})" for id, label in names.items()], 20)
                raise InputError(f"{name}: no category has the id {some(unknown)}; the ids are {known or 'missing'}")
            image_ids += [row.image_id for row in rows]
            parts.append(_findings(rows, labels, sizes, name))
        return cls(name, Findings.join(parts), image_ids, used)

    def with_crowds_settled(self) -> Self:
        """CVAT sets iscrowd on every brush mask, which would make real defects count for nothing."""
        crowd = self.findings.crowd.copy()
        for index in np.flatnonzero(crowd):
            crowd[index] = "occluded" not in (self.findings.attributes[index] or ())
        crowd &= not self.findings.crowd.all()
        if objects := int(self.findings.crowd.sum() - crowd.sum()):
            log.warning(
                "%s: %s with iscrowd=1, as CVAT writes masks, read as ordinary", self.name, counted(objects, "label")
            )
        if crowd.any():
            log.warning(
                "%s: %s with iscrowd=1 will be neither learnt nor scored", self.name, counted(crowd.sum(), "region")
            )
        return replace(self, findings=replace(self.findings, crowd=crowd))

    def by_image(self, keys: Sequence[str]) -> list[Findings]:
        """The findings of each image id in turn."""
        places = {key: place for place, key in enumerate(keys)}
        images = {id: places.get(str(id)) for id in set(self.image_ids)}
        if unknown := sorted(str(id) for id, place in images.items() if place is None):
            raise InputError(f"{self.name}: no image has the id {some(unknown)}; the ids are {some(keys)}")
        owners = np.fromiter(map(images.__getitem__, self.image_ids), int, len(self.image_ids))
        found = self.findings[np.argsort(owners, kind="stable")] if (np.diff(owners) < 0).any() else self.findings
        edges = [0, *np.bincount(owners, minlength=len(keys)).cumsum().tolist()]
        return [found[start:end] for start, end in pairwise(edges)]


def _batches(raw: list[msgspec.Raw], name: object) -> Iterator[list[Annotation]]:
    for start in range(0, len(raw), BATCH):
        text = b"[" + b",".join(raw[start : start + BATCH]) + b"]"
        try:
            yield _decode(text)
        except msgspec.ValidationError:  # Other keys than COCO's, or a fault.
            yield [_lenient(row, number, name) for number, row in enumerate(raw[start : start + BATCH], start + 1)]


def _lenient(row: msgspec.Raw, number: int, name: object) -> Annotation:
    try:
        fields = with_attributes(msgspec.json.decode(row, type=dict[str, Any]), Annotation.__struct_fields__)
        return msgspec.convert(fields, Annotation, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: entry {number} of the annotations: {error}; correct it") from error


def _findings(rows: list[Annotation], labels: dict[Id, str], sizes: Mapping[str, Size], name: object) -> Findings:
    plain = not [row for row in rows if row.segmentation or row.iscrowd or row.attributes]
    outlines = None if plain else [_mask(row, sizes, name) if row.segmentation else None for row in rows]
    corners: list[Any] = [row.bbox for row in rows]
    if not all(corners) or set(map(len, corners)) != {4}:
        corners = [_box(row, outlines[index] if outlines else None, name) for index, row in enumerate(rows)]
    numbers = np.fromiter(chain.from_iterable(corners), np.float64, 4 * len(rows)).reshape(-1, 4)
    if not np.isfinite(numbers).all():
        raise InputError(f"{name}: a bbox holds something that is not a finite number; correct it")
    return Findings.of(
        boxes.from_xywh(numbers),
        [labels[row.category_id] for row in rows],
        [row.score for row in rows],
        crowd=None if plain else [bool(row.iscrowd) for row in rows],
        masks=outlines,
        attributes=None if plain else [row.attributes or None for row in rows],
    )


def _mask(row: Annotation, sizes: Mapping[str, Size], name: object) -> Rle | None:
    shape: Any = row.segmentation
    try:
        if isinstance(shape, list):
            if not all(size := sizes.get(str(row.image_id), (0, 0))):
                raise ValueError(f"image {row.image_id} is not listed with a width and height")
            return masks.from_polygons(shape if isinstance(shape[0], list) else [shape], *size)
        height, width = shape["size"]
        if isinstance(shape["counts"], str):
            return masks.from_text(shape["counts"], width, height)
        return masks.from_runs(shape["counts"], width, height)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name}: annotation {row.id}: unusable segmentation ({error}); correct it") from error


def _box(row: Annotation, mask: Rle | None, name: object) -> tuple[float, ...]:
    if row.bbox and len(row.bbox) == 4:
        return row.bbox
    if row.bbox or mask is None:
        raise InputError(f"{name}: annotation {row.id} of image {row.image_id} needs a bbox of [x, y, width, height]")
    return tuple(boxes.to_xywh(masks.box(mask)[None])[0])
