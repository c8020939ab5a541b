"""Putting labels on their picture: what every label format has to check."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.errors import counted
from inspectcli.core.pixels import upright, upright_map
from inspectcli.core.records import Findings, Record, column
from inspectcli.io.loading import resized
from inspectcli.io.options import ReadOptions

log = logging.getLogger(__name__)


def locate(name: str, folders: Sequence[Path], *, moved: bool = False) -> Path:
    """The picture that a label file names, in the first folder that has it; where it should be, if none does.

    A name from another machine, such as `D:\\job\\west\\1.jpg`, is tried with ever fewer of its leading folders,
    and so is any name if the pictures are known to have `moved`.
    """
    parts = name.replace("\\", "/").split("/")
    foreign = moved or name.startswith("/") or PureWindowsPath(name).drive
    tails = ["/".join(parts[start:]) for start in range(len(parts) if foreign else 1)]
    candidates = [os.path.normpath(os.path.join(folder, tail)) for tail in tails for folder in folders]
    return Path(next(filter(os.path.isfile, candidates), candidates[0]))


def attach(
    record: Record,
    orientation: int,
    findings: Findings,
    stated: tuple[int, int],
    options: ReadOptions,
    *,
    known_upright: bool = False,
) -> Record:
    """A picture's record, checked and with its labels in the upright frame; or failed, and still holding them.

    `stated` is the size that the label file gives, (0, 0) if none. `known_upright` is for a program that writes the
    stored size beside upright boxes.
    """
    path = record.path
    if record.status == "failed":
        record = replace(record, width=stated[0], height=stated[1], findings=findings)
        return record if options.need_pictures else replace(record, status="checked", error=None)
    record = replace(record, status="checked", findings=findings)
    size = record.width, record.height
    swapped = orientation >= 5 and stated == size[::-1] != size
    if all(stated) and stated != size and not swapped:
        return replace(record, width=stated[0], height=stated[1]).failed(resized(path, size, stated))
    frame = options.label_frame
    if swapped and frame is None and len(findings):
        reach = findings.boxes[:, 2:].max(axis=0) - 1
        frame = "upright" if known_upright or (any(reach > stated) and all(reach <= size)) else "stored"
        log.warning(
            "%s: its labels give the size before the photo is turned upright, and were taken to be in the %s frame; "
            "look at them with `inspect draw`, and set --label-frame if that is wrong",
            path,
            frame,
        )
    if frame == "stored":
        matrix = upright_map(orientation, *size)
        findings = _with_masks(findings, lambda mask: upright(mask, orientation))
        findings = replace(findings, boxes=boxes.transform(findings.boxes, matrix))
    elif swapped and known_upright:  # That program scales its outlines by the size that it states.
        findings = _with_masks(findings, lambda mask: cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT))
    record = replace(record, findings=findings)
    if odd := next((mask["size"] for mask in findings.masks if mask and tuple(mask["size"]) != size[::-1]), None):
        return record.failed(resized(path, size, (odd[1], odd[0])))
    return record


def _with_masks(findings: Findings, change: Callable[[np.ndarray], np.ndarray]) -> Findings:
    changed = [mask and masks.encode(change(np.ascontiguousarray(masks.decode(mask)))) for mask in findings.masks]
    return replace(findings, masks=column(changed))


def tidied(record: Record, place: object) -> Record:
    """Clip boxes to their picture, and drop the empty ones that a stray click leaves."""
    found = record.findings
    inside = boxes.clip(found.boxes, record.width, record.height)
    solid = boxes.areas(inside) > 0
    if over := int((solid & (np.abs(inside - found.boxes).max(axis=1, initial=0) > 1)).sum()):
        log.warning("%s: clipped %s to the picture", place, counted(over, "box"))
    if not solid.all():
        log.warning("%s: left out %s, empty or off the picture", place, counted(int((~solid).sum()), "box"))
    return replace(record, findings=replace(found, boxes=inside)[solid])
