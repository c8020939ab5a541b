"""Putting labels on their picture: what every label format has to check."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.pixels import upright, upright_map
from inspectcli.core.records import Findings, Record, column
from inspectcli.io.loading import picture_record, resized
from inspectcli.io.options import ReadOptions

log = logging.getLogger(__name__)


def locate(name: str, folders: Sequence[Path]) -> Path:
    """The picture that a label file names, in the first folder that has it; where it should be, if none does.

    A name from another machine, such as `D:\\job\\west\\1.jpg`, is tried with ever fewer of its leading folders.
    """
    parts = name.replace("\\", "/").split("/")
    foreign = name.startswith("/") or PureWindowsPath(name).drive
    tails = ["/".join(parts[start:]) for start in range(len(parts) if foreign else 1)]
    candidates = [os.path.normpath(os.path.join(folder, tail)) for tail in tails for folder in folders]
    return Path(next(filter(os.path.isfile, candidates), candidates[0]))


def labelled_record(
    id: str,
    path: Path,
    findings: Findings,
    stated: tuple[int, int],
    options: ReadOptions,
    *,
    known_upright: bool = False,
) -> Record:
    """A checked record, with its labels in the upright frame, or a failed one that still holds them.

    `stated` is the size that the label file gives, (0, 0) if none. `known_upright` is for a program that writes the
    stored size beside upright boxes.
    """
    record, orientation = picture_record(id, path)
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
    return replace(record, findings=_turned(findings, orientation, *size)) if frame == "stored" else record


def _turned(findings: Findings, orientation: int, width: int, height: int) -> Findings:
    turned = [
        mask and masks.encode(upright(np.ascontiguousarray(masks.decode(mask)), orientation)) for mask in findings.masks
    ]
    matrix = upright_map(orientation, width, height)
    return replace(findings, boxes=boxes.transform(findings.boxes, matrix), masks=column(turned))
