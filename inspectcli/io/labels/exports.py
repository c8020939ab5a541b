"""Writing a set as YOLO, VOC or masks, and saying what the format could not hold."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from inspectcli.core.errors import InputError, some
from inspectcli.core.records import PIECE, Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io import listing
from inspectcli.io.labels import mask_folder, voc, yolo
from inspectcli.io.labels.tree import LAYOUT, PARTS, class_list, plain_name
from inspectcli.io.saving import file_name, save_pictures
from inspectcli.io.staging import Staging

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Layout:
    pictures: str
    labels: str
    suffix: str
    document: Callable[[Record, list[str]], bytes]


LAYOUTS = {
    "yolo": Layout("images", "labels", ".txt", yolo.document),
    "voc": Layout("JPEGImages", "Annotations", ".xml", lambda record, _: voc.document(record)),
    "masks": Layout("images", "masks", ".png", mask_folder.document),
}


def write(stream: Stream, staging: Staging, kind: str, failures: Failures, threads: int | None) -> None:
    """Stage the pictures and a label file for each. The parts of a split set get a folder each."""
    layout, lost, parts = LAYOUTS[kind], Counter[str](), set[str]()

    def name(record: Record) -> PurePosixPath | None:
        if kind == "yolo" and record.status == "unlabelled":
            lost["pictures that were never labelled, which YOLO would take for clean"] += 1
            return None
        plain = plain_name(str(file_name(record)), LAYOUT | PARTS.keys())
        return staging.claim(f"{_part(record)}/{layout.pictures}/{plain}", unique_stem=True)

    for record in failures.watch(save_pictures(stream.records(), staging, name, threads)):
        if record.status == "checked" and not record.placeholder:
            assert record.path
            parts.add(part := _part(record))
            within = record.path.relative_to(staging.folder / part / layout.pictures).with_suffix(layout.suffix)
            held = _held(record, kind, stream.header.thresholds, lost)
            classes = stream.header.with_classes(held.findings.labels).names
            staging.write(staging.claim(f"{part}/{layout.labels}/{within.as_posix()}"), layout.document(held, classes))
    classes = stream.header.names
    _write_classes(staging, mask_folder.numbered(classes) if kind == "masks" else classes)
    staging.outdated = lambda: _refuse_mixing(staging, kind)
    if kind == "yolo":
        staging.write(staging.claim("data.yaml"), yolo.data_yaml(classes, parts - {""}))
    if lost := +lost:
        log.warning(
            "%s cannot hold: %s. COCO holds everything", kind, "; ".join(f"{what} ({n})" for what, n in lost.items())
        )


def _refuse_mixing(staging: Staging, kind: str) -> list[Path]:
    """Labels that are in the folder may stay only if they mean what they did, and no picture is in two parts."""
    assert staging.files
    layout, folder = LAYOUTS[kind], staging.folder
    pictures = _stems(staging.files, layout.pictures)
    staying = _stems(folder, layout.labels) - _stems(staging.files, layout.labels)
    stems = {stem for _, stem in pictures}
    if clashing := sorted(os.path.join(part, layout.labels, stem) for part, stem in staying if stem in stems):
        raise InputError(
            f"{folder}: has labels for {some(clashing, 3)}, which are now unlabelled or in another part; "
            "write to a new folder"
        )
    if staying and kind != "voc" and (listed := folder / "classes.txt").is_file():
        old, new = class_list(listed), class_list(staging.files / listed.name)
        if new[: len(old)] != old:
            raise InputError(f"{listed}: numbers the classes of the labels there in another way; write to a new folder")
    return []


def _stems(folder: Path, kind: str) -> set[tuple[str, str]]:
    """The part and stem of each file in a set's folders of one kind."""
    parts = [part for part in {"", *PARTS.values()} if (folder / part / kind).is_dir()]
    return {(part, listing.stem(name)) for part in parts for name in listing.files_in(folder / part / kind)}


def _part(record: Record) -> str:
    return PARTS.get(str(record.attributes.get("part")), "")


def _held(record: Record, kind: str, thresholds: dict[str, float], lost: Counter[str]) -> Record:
    """The record with the findings that the format can hold. Without their scores, weak ones would pass for defects."""
    found = record.findings.reaching(thresholds)
    lost["findings below their threshold, left out"] += len(record.findings) - len(found)
    if kind != "masks":
        lost["crowd and ignore regions, left out"] += int(found.crowd.sum())
        found = found[~found.crowd]
    outlined = sum(map(bool, found.masks))
    flags = {PIECE, *(voc.FLAGS if kind == "voc" else ())}
    lost["scores"] += int((~np.isnan(found.scores)).sum())
    lost["attributes"] += sum(bool(own and own.keys() - flags) for own in found.attributes)
    lost["which photo or video a picture came from"] += bool(
        record.origin and (record.origin.kind != "copy" or record.frame is not None)
    )
    if kind == "masks":
        lost["boxes, which are filled in"] += len(found) - outlined
        lost["separate objects, where they touch or overlap"] += bool(len(found) > 1)
    else:
        lost["masks, of which the boxes remain" if kind == "voc" else "holes in masks, which become outlines"] += (
            outlined
        )
    return replace(record, findings=found)


def _write_classes(staging: Staging, classes: list[str]) -> None:
    staging.write(
        staging.claim("classes.txt"), "".join(f"{' '.join(name.splitlines())}\n" for name in classes).encode()
    )


def with_masks(stream: Stream, records: Iterable[Record], staging: Staging) -> Iterator[Record]:
    """Pass on a folder's saved records. If any has a mask, stage `masks/` for all that were checked."""
    waiting: list[Record] = []
    any_mask = False
    for record in records:
        if record.status == "checked" and not record.placeholder:
            waiting.append(record)
            any_mask = any_mask or any(record.findings.masks)
        while any_mask and waiting:
            saved = waiting.pop()
            assert saved.path
            name = plain_name(saved.path.relative_to(staging.folder).with_suffix(".png").as_posix())
            shown = replace(saved, findings=saved.findings.reaching(stream.header.thresholds))
            staging.write(
                staging.claim(f"masks/{name}"),
                mask_folder.document(shown, stream.header.with_classes(shown.findings.labels).names),
            )
        yield record
    if any_mask:
        _write_classes(staging, mask_folder.numbered(stream.header.names))
