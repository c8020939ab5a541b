"""Reading COCO files, ours and other programs', and bare lists of COCO results."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.records import Findings, Record, Rle
from inspectcli.core.stream import Category, Header, Stream
from inspectcli.io import facts
from inspectcli.io.facts import Paths, RecordFacts
from inspectcli.io.files import parse_json
from inspectcli.io.labels.attach import attach, locate
from inspectcli.io.loading import picture_record
from inspectcli.io.options import ReadOptions

log = logging.getLogger(__name__)

type Id = int | str


class Image(RecordFacts):
    id: Id
    file_name: str
    record_id: str | None = None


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


class NamedCategory(msgspec.Struct):
    id: Id
    name: str | int


class Document(msgspec.Struct):
    images: list[dict[str, Any]]
    annotations: msgspec.Raw = msgspec.Raw(b"[]")
    categories: list[NamedCategory] = []
    info: Any = None
    licenses: Any = None


def is_results(data: bytes) -> bool:
    """Whether a JSON document is a list, in any Unicode encoding."""
    return data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"[")


def read(data: bytes, name: object, folder: Path, options: ReadOptions) -> Stream:
    """Read a COCO document whose pictures are named from `folder`."""
    if is_results(data):
        raise InputError(f"{name}: a bare list names no pictures; give it to `inspect evaluate` with its --truth")
    document: Document = parse_json(data, name, Document)
    info = document.info if isinstance(document.info, dict) else {}
    ours = info.get("format") == facts.FORMAT
    header = facts.header_from(info, name) if ours else Header(about=_about(info, document.licenses))
    images = [_image(fields, ours, name) for fields in document.images]
    rows = _annotations(bytes(document.annotations), name)
    if not ours:
        _settle_crowds(rows, name)
    names = _names(document.categories, name)
    header = replace(header, categories=_categories(document.categories, rows))
    sizes = {str(image.id): (image.width, image.height) for image in images}
    if len(sizes) < len(images):
        raise InputError(f"{name}: images share an id, so their labels cannot be told apart; give each its own id")
    found = _findings(rows, sizes, names, name)
    folders = [options.images] if options.images else [folder, folder / "images"]
    if not options.images and folder.name == "annotations":
        folders += [folder.parent, folder.parent / "images"]
    upright = info.get("contributor") == "Label Studio"
    paths = Paths(folder)
    empty = Findings.of()

    def records() -> Iterator[Record]:
        seen = set()
        for image in images:
            record = _record(image, found.get(str(image.id), empty), folders, paths, options, ours, upright)
            if not ours and record.path in seen:
                raise InputError(f"{name}: lists {image.file_name} twice; put its labels under one image id")
            seen.add(record.path)
            yield record
        for fields in info.get("placeholders", ()) if ours else ():
            yield _record(_image(fields, ours, name), empty, folders, paths, options, ours, upright)

    return Stream(header, records(), len(images))


def read_results(data: bytes, name: object, truth: Stream) -> Stream:
    """Read a bare results list against the truth whose ids it uses. A picture with no entry has no findings."""
    rows = _annotations(data, name)
    records = list(truth.records())
    keys = [str(record.image_id if record.image_id is not None else record.id) for record in records]
    if not {str(row.image_id) for row in rows}.issubset(keys):  # Some detectors put the file's stem for its id.
        stems = [PurePosixPath(record.id).stem for record in records]
        if len(set(stems)) == len(stems) and {str(row.image_id) for row in rows}.issubset(stems):
            keys = stems
    sizes = {key: (record.width, record.height) for key, record in zip(keys, records, strict=True)}
    found = _findings(rows, sizes, {str(category.id): category.name for category in truth.header.categories}, name)
    predicted = [
        replace(record, status="checked", error=None, findings=found.get(key) or Findings.of())
        for key, record in zip(keys, records, strict=True)
    ]
    return Stream(Header(truth.header.categories), predicted)


def _about(info: dict[str, Any], licenses: Any) -> dict[str, Any]:
    return info | ({"licenses": licenses} if licenses else {})


def _with_attributes(fields: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Move the keys that mean nothing to us under `attributes`, where they travel on."""
    extra = {key: value for key, value in fields.items() if key not in known}
    given = fields.get("attributes")
    if isinstance(given, dict):
        extra = {key: value for key, value in extra.items() if key != "attributes"} | given
    elif given:
        extra["attributes"] = given
    return {key: fields[key] for key in known if key in fields} | {"attributes": extra}


def _image(fields: dict[str, Any], ours: bool, name: object) -> Image:
    known = Image.__struct_fields__ if ours else ("id", "file_name", "width", "height")
    status = fields["status"] if fields.get("status") in ("unlabelled", "failed") else "checked"
    sizes = {side: fields.get(side) or 0 for side in ("width", "height")}
    given = _with_attributes({key: value for key, value in fields.items() if (key, value) != ("status", status)}, known)
    try:
        return msgspec.convert(given | sizes | {"status": status}, Image, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: image {fields.get('id')}: {error}; correct that entry") from error


def _annotations(data: bytes, name: object) -> list[Annotation]:
    try:
        return msgspec.json.decode(data, type=list[Annotation], strict=False)
    except msgspec.DecodeError, UnicodeDecodeError:
        rows = [
            _with_attributes(row, Annotation.__struct_fields__) for row in parse_json(data, name, list[dict[str, Any]])
        ]
    try:
        return msgspec.convert(rows, list[Annotation], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: annotations: {error}; correct that entry") from error


def _settle_crowds(rows: list[Annotation], name: object) -> None:
    """CVAT sets iscrowd on every brush mask, which would make real defects count for nothing."""
    crowds = [row for row in rows if row.iscrowd]
    objects = crowds if len(crowds) == len(rows) else [row for row in crowds if "occluded" in (row.attributes or ())]
    for row in objects:
        row.iscrowd = 0
    if objects:
        log.warning(
            "%s: %s with iscrowd=1, as CVAT writes masks, read as ordinary", name, counted(len(objects), "label")
        )
    if regions := len(crowds) - len(objects):
        log.warning("%s: %s with iscrowd=1 will be neither learnt nor scored", name, counted(regions, "region"))


def _names(categories: list[NamedCategory], name: object) -> dict[str, str]:
    names: dict[str, str] = {}
    for category in categories:
        if names.setdefault(str(category.id), str(category.name)) != str(category.name):
            raise InputError(f"{name}: two categories have the id {category.id}; give each its own")
    return names


def _categories(listed: list[NamedCategory], rows: list[Annotation]) -> tuple[Category, ...]:
    """One category per name. Roboflow lists an unused parent under a real class's name, so the id in use wins."""
    used = {str(id) for id in {row.category_id for row in rows}}
    ids: dict[str, str] = {}
    for category in listed:
        if ids.get(str(category.name)) not in used:
            ids[str(category.name)] = str(category.id)
    if not all(id.removeprefix("-").isdecimal() for id in ids.values()):
        return Header().with_classes(ids).categories
    return tuple(Category(int(id), name) for name, id in ids.items())


def _findings(
    rows: list[Annotation], sizes: dict[str, tuple[int, int]], names: dict[str, str], name: object
) -> dict[str, Findings]:
    """Each image's findings, by its id as text."""
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        groups[str(row.image_id)].append(index)
    if unknown := groups.keys() - sizes.keys():
        raise InputError(f"{name}: no image has the id {some(sorted(unknown))}; the ids are {some(sizes)}")
    used = {row.category_id for row in rows}
    if unknown := {str(id) for id in used} - names.keys():
        known = some([f"{id} ({label})" for id, label in names.items()], 20)
        raise InputError(f"{name}: no category has the id {some(sorted(unknown))}; the ids are {known or 'missing'}")
    labels = {id: names[str(id)] for id in used}
    shapes = [_mask(row, sizes[str(row.image_id)], name) if row.segmentation else None for row in rows]
    corners = [
        row.bbox if row.bbox and len(row.bbox) == 4 else _box_from(row, mask, name)
        for row, mask in zip(rows, shapes, strict=True)
    ]
    found = Findings.of(
        boxes.from_xywh(np.fromiter(corners, (np.float64, 4), len(rows))),
        [labels[row.category_id] for row in rows],
        [row.score for row in rows],
        crowd=[bool(row.iscrowd) for row in rows],
        masks=shapes,
        attributes=[row.attributes or None for row in rows],
    )
    if not np.isfinite(found.boxes).all():
        raise InputError(f"{name}: a bbox holds something that is not a finite number; correct it")
    return {key: found[np.array(indices)] for key, indices in groups.items()}


def _mask(row: Annotation, size: tuple[int, int], name: object) -> Rle | None:
    shape: Any = row.segmentation
    try:
        if isinstance(shape, list):
            if not all(size):
                raise ValueError("its image has no width and height")
            return masks.from_polygons(shape if isinstance(shape[0], list) else [shape], *size)
        height, width = shape["size"]
        if isinstance(shape["counts"], str):
            return masks.from_text(shape["counts"], width, height)
        return masks.from_runs(shape["counts"], width, height)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name}: annotation {row.id}: unusable segmentation ({error}); correct it") from error


def _box_from(row: Annotation, mask: Rle | None, name: object) -> tuple[float, ...]:
    if row.bbox or mask is None:
        raise InputError(f"{name}: annotation {row.id} of image {row.image_id} needs a bbox of [x, y, width, height]")
    return tuple(boxes.to_xywh(masks.box(mask)[None])[0])


def _record(
    image: Image, findings: Findings, folders: list[Path], paths: Paths, options: ReadOptions, ours: bool, upright: bool
) -> Record:
    id = image.record_id or posixpath.normpath(image.file_name.replace("\\", "/"))
    path = locate(image.file_name, folders)
    if ours and options.images and not path.exists():
        path = locate(id, folders)
    if ours or image.status == "failed":
        return Record(id, path, findings=findings, image_id=image.id, **facts.fields_of(image, paths))
    record = attach(*picture_record(id, path), findings, (image.width, image.height), options, known_upright=upright)
    status = "failed" if record.status == "failed" else image.status
    return replace(record, status=status, image_id=image.id, attributes=record.attributes | image.attributes)
