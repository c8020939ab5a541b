"""The list of misses and false alarms: as rows, as a CSV file, or as findings that `draw` can show."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record, column
from inspectcli.core.stream import Header, Stream
from inspectcli.io import dests
from inspectcli.io.files import publish
from inspectcli.io.spreadsheet import csv_bytes

HEADS = ("picture", "mistake", "class", "score", "x1", "y1", "x2", "y2", "reason")
PREFIXES = {"miss": "missed", "false alarm": "false"}


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", *dests.FILE_FORMATS):
        raise InputError(f"{path}: the mistakes go to a *.csv, *.json or *.jsonl file; change the name")


def rows(records: Sequence[Record]) -> list[dict[str, Any]]:
    """One for each mistake: the misses first, and then the false alarms from the most confident down."""
    listed = [
        {"picture": record.id, "mistake": own["mistake"], "class": label}
        | {"score": None if math.isnan(score) else score, "box": box, "reason": own["reason"]}
        for record in records
        for found in [record.findings]
        for label, score, box, own in zip(
            found.labels, found.scores.tolist(), found.boxes.tolist(), found.attributes, strict=True
        )
    ]
    return sorted(listed, key=lambda row: (0, 0) if row["mistake"] == "miss" else (1, -(row["score"] or 0)))


def write(records: Sequence[Record], path: Path) -> None:
    if path.suffix.lower() == ".csv":
        cells = ([*(row[key] for key in HEADS[:4]), *row["box"], row["reason"]] for row in rows(records))
        return publish(path, csv_bytes(HEADS, cells))
    named = [_named(record) for record in records if len(record.findings)]
    header = Header().with_classes(sorted({label for record in named for label in record.findings.labels}))
    return dests.write(Stream(header.with_stage("evaluate"), named), path)


def _named(record: Record) -> Record:
    found = record.findings
    labels = [f"{PREFIXES[own['mistake']]} {label}" for label, own in zip(found.labels, found.attributes, strict=True)]
    return replace(record, findings=replace(found, labels=column(labels)))
