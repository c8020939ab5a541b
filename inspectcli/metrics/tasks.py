"""Telling which task some predictions are for."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from inspectcli.core.records import Record
from inspectcli.core.stream import Header

type Task = Literal["detect", "segment", "classify", "deblur", "pair"]


def last_stage(header: Header, *names: str) -> dict[str, Any]:
    """The settings of the latest stage with one of these names; empty if there is none."""
    return next((stage for stage in reversed(header.stages) if stage.get("stage") in names), {})


def task_of_header(header: Header, truth: Sequence[Record]) -> Task | None:
    """The task, if the stages that made the predictions settle it. No prediction need be read for this."""
    stage = last_stage(header, "detect", "segment", "classify", "pair")
    match stage.get("stage"):
        case "segment":
            return "segment" if _has_masks(truth) or not any(len(record.findings) for record in truth) else "detect"
        case "classify":
            return "detect" if stage.get("scan") and not _whole_pictures(truth) else "classify"
        case None:
            unlabelled = not header.categories and not any(record.status == "checked" for record in truth)
            return "deblur" if unlabelled or last_stage(header, "deblur") else None
        case name:
            return name


def task_of_records(found: Sequence[Record], truth: Sequence[Record]) -> Task:
    """The task of predictions from elsewhere, by what they and the truth hold."""
    if _has_turns(truth) and _has_turns(found):
        return "pair"
    if _has_masks(truth) and all(all(record.findings.masks) for record in found):
        return "segment"
    if _whole_pictures(truth) and _whole_pictures(found):
        return "deblur" if _other_files(found, truth) else "classify"
    return "detect"


def _has_masks(records: Sequence[Record]) -> bool:
    return any(any(own.masks) and any(own.masks[~own.crowd]) for own in (record.findings for record in records))


def _has_turns(records: Sequence[Record]) -> bool:
    return any(
        "rotation_deg" in own or own.get("status") in ("tight", "loose")
        for record in records
        for own in filter(None, record.findings.attributes)
    )


def _whole_pictures(records: Sequence[Record]) -> bool:
    checked = [record for record in records if record.status == "checked"]
    return any(len(record.findings) for record in checked) and all(
        np.allclose(record.findings.boxes, (0, 0, record.width, record.height), atol=1) for record in checked
    )


def _other_files(found: Sequence[Record], truth: Sequence[Record]) -> bool:
    """Whether these are two trees of scenes, read as class folders, rather than the same pictures sorted twice."""
    paths = {record.id: record.path for record in truth if record.path and record.path.is_file()}
    return all(np.isnan(record.findings.scores).all() for record in found) and any(
        record.path.stat().st_size != os.stat(paths[record.id]).st_size
        for record in found
        if record.id in paths and record.path and record.path.is_file()
    )
