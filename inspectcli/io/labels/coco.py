"""Reading COCO files, ours and other programs', and bare lists of COCO results."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from inspectcli.core.errors import InputError
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Category, Header, Stream
from inspectcli.io import facts, listing, notes
from inspectcli.io.facts import Paths, RecordFacts
from inspectcli.io.files import parse_json
from inspectcli.io.labels.attach import attach, locate
from inspectcli.io.labels.coco_rows import Id, Rows, with_attributes
from inspectcli.io.loading import picture_record
from inspectcli.io.options import ReadOptions


class Image(RecordFacts):
    id: Id
    file_name: str
    record_id: str | None = None


class NamedCategory(msgspec.Struct):
    id: Id
    name: str | int


class Document(msgspec.Struct):
    images: list[dict[str, Any]]
    annotations: list[msgspec.Raw] | None = None
    categories: list[NamedCategory] = []
    info: Any = None
    licenses: Any = None


def is_list(data: bytes) -> bool:
    """Whether a JSON document is a list, in any Unicode encoding."""
    return data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"[")


def read(data: bytes, name: object, folder: Path, options: ReadOptions) -> Stream:
    """Read a COCO document whose pictures are named from `folder`."""
    if is_list(data):
        raise InputError(f"{name}: a bare list names no pictures; give it to `inspect evaluate` with its --truth")
    document: Document = parse_json(data, name, Document)
    info = document.info if isinstance(document.info, dict) else {}
    ours = info.get("format") == facts.FORMAT
    header = (
        notes.checked_header(facts.header_from(info, name), name)
        if ours
        else Header(about=_about(info, document.licenses))
    )
    if not document.images and not ours:
        raise InputError(f"{name}: lists no images; export it again")
    # A file with no `annotations` at all does not say that its pictures are clean.
    unsaid = {"status": "unlabelled"} if document.annotations is None else {}
    images = [_image(fields | unsaid, ours, name) for fields in document.images]
    sizes = {str(image.id): (image.width, image.height) for image in images}
    if len(sizes) < len(images):
        raise InputError(f"{name}: images share an id, so their labels cannot be told apart; give each its own id")
    rows = Rows.parse(document.annotations or [], sizes, _names(document.categories, name), name)
    found = (rows if ours else rows.with_crowds_settled()).by_image(list(sizes))
    header = replace(header, categories=_categories(document.categories, rows.category_ids))
    folders = [options.images] if options.images else [folder, folder / "images"]
    # A review that was made on another machine names its pictures from there, and may have been put in its report.
    reviewed = any(stage.get("stage") == "review" for stage in header.stages[-1:])
    if not options.images and (folder.name == "annotations" or reviewed):
        folders += [folder.parent, folder.parent / "images"]
    upright = info.get("contributor") == "Label Studio"
    paths = Paths(folder)

    def records() -> Iterator[Record]:
        seen = set()
        for image, findings in zip(images, found, strict=True):
            record = _record(image, findings, folders, paths, options, ours, upright)
            if not ours and record.path in seen:
                raise InputError(f"{name}: lists {image.file_name} twice; put its labels under one image id")
            seen.add(record.path)
            yield notes.checked(record, name) if ours else record
        for fields in (
            parse_json(facts.encode(info.get("placeholders", [])), name, list[dict[str, Any]]) if ours else ()
        ):
            yield _record(_image(fields, ours, name), Findings.of(), folders, paths, options, ours, upright)

    return Stream(header, records(), len(images))


def read_results(data: bytes, name: object, truth: Stream) -> Stream:
    """Read a bare results list against the truth whose ids it uses. A picture with no entry has no findings."""
    records = list(truth.records())
    ids = [str(record.image_id if record.image_id is not None else record.id) for record in records]
    stems = [listing.stem(posixpath.basename(record.id)) for record in records]
    sizes = {
        key: (record.width, record.height) for keys in (stems, ids) for key, record in zip(keys, records, strict=True)
    }
    names = {str(category.id): category.name for category in truth.header.categories}
    rows = Rows.parse(parse_json(data, name, list[msgspec.Raw]), sizes, names, name)
    given = set(map(str, set(rows.image_ids)))
    # Some detectors put the file's stem for its id.
    by_stem = not given.issubset(ids) and given.issubset(stems) and len(set(stems)) == len(stems)
    pairs = zip(records, rows.by_image(stems if by_stem else ids), strict=True)
    predicted = [replace(record, status="checked", error=None, findings=found) for record, found in pairs]
    return Stream(Header(truth.header.categories), predicted)


def _about(info: dict[str, Any], licenses: Any) -> dict[str, Any]:
    return info | ({"licenses": licenses} if licenses else {})


def _image(fields: dict[str, Any], ours: bool, name: object) -> Image:
    known = Image.__struct_fields__ if ours else ("id", "file_name", "width", "height")
    status = fields["status"] if fields.get("status") in ("unlabelled", "failed") else "checked"
    sizes = {side: fields.get(side) or 0 for side in ("width", "height")}
    given = with_attributes({key: value for key, value in fields.items() if (key, value) != ("status", status)}, known)
    try:
        return msgspec.convert(given | sizes | {"status": status}, Image, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: image {fields.get('id')}: {error}; correct that entry") from error


def _names(categories: list[NamedCategory], name: object) -> dict[str, str]:
    names: dict[str, str] = {}
    for category in categories:
        if not str(category.name).strip():
            raise InputError(f"{name}: category {category.id} has no name; give it one")
        if names.setdefault(str(category.id), str(category.name)) != str(category.name):
            raise InputError(f"{name}: two categories have the id {category.id}; give each its own")
    return names


def _categories(listed: list[NamedCategory], used: set[str]) -> tuple[Category, ...]:
    """One category per name. Roboflow lists an unused parent under a real class's name, so the id in use wins."""
    ids: dict[str, str] = {}
    for category in listed:
        if ids.get(str(category.name)) not in used:
            ids[str(category.name)] = str(category.id)
    if not all(id.removeprefix("-").isdecimal() for id in ids.values()):
        return Header().with_classes(ids).categories
    return tuple(Category(int(id), name) for name, id in ids.items())


def _record(
    image: Image, findings: Findings, folders: list[Path], paths: Paths, options: ReadOptions, ours: bool, upright: bool
) -> Record:
    id = image.record_id or posixpath.normpath(image.file_name.replace("\\", "/"))
    path = locate(image.file_name, folders, moved=upright or bool(options.images))
    if ours or image.status == "failed":
        return Record(id, path, findings=findings, image_id=image.id, **facts.fields_of(image, paths))
    if not options.need_pictures and not os.path.exists(path):
        return Record(
            id, path, image.width, image.height, image.status, findings, image_id=image.id, attributes=image.attributes
        )
    record = attach(*picture_record(id, path), findings, (image.width, image.height), options, known_upright=upright)
    status = "failed" if record.status == "failed" else image.status
    return replace(record, status=status, image_id=image.id, attributes=record.attributes | image.attributes)
