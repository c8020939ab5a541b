"""A report is handed in, and its reader has no use for the folders of the machine that made it."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspectcli.core.records import Record, column
from inspectcli.core.stream import Header
from inspectcli.stages.reporting.defects import DEFECT
from inspectcli.stages.visits import referred

FOLDERS = re.compile(r"(?:^|(?<=\s))(?:/|[A-Za-z]:\\)[^:;]*[/\\]")
"""Those of a full path in a message."""


def header_without_folders(header: Header) -> Header:
    def named(stage: dict[str, Any]) -> dict[str, Any]:
        visits = stage.get("history")
        return stage | {"history": [Path(str(each)).name for each in visits]} if isinstance(visits, list) else stage

    return replace(header, stages=tuple(map(named, header.stages)))


def without_folders(record: Record, path: Path | None) -> Record:
    """The record as it is saved: with its picture at `path`, and earlier pictures named from there."""

    def relative(own: dict[str, Any] | None) -> dict[str, Any] | None:
        if own and path and isinstance(before := own.get("before"), dict) and (old := referred(record, before).path):
            place = {"path": None, "relative": Path(os.path.relpath(old, path.parent)).as_posix()}
            own = own | {"before": before | place}
        return own and (own | {DEFECT: relative(own[DEFECT])} if isinstance(own.get(DEFECT), dict) else own)

    found = replace(record.findings, attributes=column([relative(own) for own in record.findings.attributes]))
    error = _error(record) if record.status == "failed" else None
    window = record.window if path == record.path else None
    return replace(record, path=path, window=window, findings=found, error=error, pixels=None, decoder=None)


def _error(record: Record) -> str:
    name = record.id.split("#")[0]
    error = FOLDERS.sub("", (record.error or "failed in an earlier stage").replace(str(record.path), name))
    return error if name in error else f"{record.id}: {error}"
