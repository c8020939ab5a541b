"""The truth about bolts as a CSV file: one row a bolt."""

import csv
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from inspectcli.core.errors import InputError, some
from inspectcli.core.records import Findings, Record
from inspectcli.io.files import read_text

COLUMNS = {
    "picture": ("after", "picture", "file", "pair"),
    "before": ("before",),
    "bolt": ("nut", "bolt"),
    "x": ("after_x", "x"),
    "y": ("after_y", "y"),
    "turn": ("rotation_deg",),
    "status": ("status", "loose", "turned", "label"),
}
"""What each column may be called."""
WORDS = dict.fromkeys(("1", "true", "yes"), "loose") | dict.fromkeys(("0", "false", "no"), "tight")


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    picture: str
    bolt: str
    centre: tuple[float, float] | None
    attributes: dict[str, Any]
    before: str = ""


def is_table(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith(".csv")


def read(path: Path) -> list[Row]:
    lines = read_text(path).splitlines()
    delimiter = max(",;\t", key="".join(lines[:1]).count)
    table = csv.DictReader(lines, delimiter=delimiter, restval="")
    heads = {"_".join(re.findall(r"\w+", head.lower())): head for head in table.fieldnames or ()}
    named = {key: next((heads[name] for name in names if name in heads), None) for key, names in COLUMNS.items()}
    if not named["picture"] or not (named["status"] or named["turn"]):
        raise InputError(
            f"{path}: has the columns {some(heads, 20) or 'of an empty file'}; it needs one of "
            f"{', '.join(COLUMNS['picture'])}, and one of {', '.join(COLUMNS['status'] + COLUMNS['turn'])}"
        )
    rows = []
    for line in table:
        cells = {key: line[head].strip() if head else "" for key, head in named.items()}
        if any(cells.values()):
            rows.append(_row(cells, f"{path}:{table.line_num}", delimiter))
    return rows


def _row(cells: dict[str, str], place: str, delimiter: str) -> Row:
    def number(key: str) -> float | None:
        if not cells[key]:
            return None
        if delimiter == "," and re.fullmatch(r"[1-9]\d?,\d{3}", cells[key]):
            raise InputError(f"{place}: the comma in {cells[key]} could mean thousands; drop it, or use a point")
        if delimiter == ";" and key != "turn" and re.fullmatch(r"[1-9]\d?\.\d{3}", cells[key]):
            raise InputError(f"{place}: the point in {cells[key]} could mean thousands; drop it, or use a comma")
        with suppress(ValueError):
            if math.isfinite(value := float(cells[key].replace(",", ".").replace("\N{MINUS SIGN}", "-"))):
                return value
        raise InputError(f"{place}: {cells[key]} is not a number; correct it, or leave the cell empty")

    x, y, status = number("x"), number("y"), cells["status"].lower().removesuffix(".0")
    attributes = {"status": WORDS.get(status, status), "rotation_deg": number("turn")}
    centre = None if x is None or y is None else (x, y)
    return Row(place, cells["picture"], cells["bolt"].removesuffix(".0"), centre, attributes, cells["before"])


def records(rows: Sequence[Row], found: Sequence[Record]) -> list[Record]:
    """The rows as labelled records, under the paths of the `found` pictures that they name.

    A row names a photo and a place in it, or a picture of one bolt: `a` and `3` may be a3.jpg or a_3.jpg.
    """
    named = defaultdict(list)
    for record in found:
        for ending in set(_endings(str(record.path or record.id))):
            named[ending].append(record)
    bolts: defaultdict[Record | str, list[tuple[Row, bool]]] = defaultdict(list)
    for row in rows:
        crops = [f"{row.picture}{joint}{row.bolt}" for joint in ("", "_", "-", "/")] if row.bolt else []
        key = next((key for key in (*crops, *_endings(row.picture)) if key in named), None)
        if key and len(named[key]) > 1:
            raise InputError(f"{row.place}: fits {some([each.id for each in named[key]])}; name its folder too")
        bolts[named[key][0] if key else row.picture].append((row, key in crops or row.centre is None))
    return [_record(picture, own) for picture, own in bolts.items()]


def _endings(name: str) -> Iterator[str]:
    """The endings of a path, longest first, each with and without its suffix."""
    path = PurePosixPath(name.replace("\\", "/"))
    for start in range(len(path.parts)):
        ending = "/".join(path.parts[start:])
        yield from (ending, ending.removesuffix(path.suffix))


def _record(picture: Record | str, rows: Sequence[tuple[Row, bool]]) -> Record:
    known = Record(picture, None) if isinstance(picture, str) else picture
    if len(rows) > 1 and isinstance(picture, Record) and any(whole for _, whole in rows):
        raise InputError(f"{rows[1][0].place}: {known.id} has several bolts; give each one's x and y")
    middle = (known.width / 2, known.height / 2)
    centres = [middle if whole or row.centre is None else row.centre for row, whole in rows]
    attributes = [row.attributes for row, _ in rows]
    findings = Findings.of([(*centre, *centre) for centre in centres], ["bolt"] * len(rows), attributes=attributes)
    return replace(known, status="checked", error=None, findings=findings)
