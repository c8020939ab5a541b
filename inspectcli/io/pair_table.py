"""Labelled pairs of bolt close-ups, listed in a CSV file."""

from dataclasses import replace
from pathlib import Path

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io import bolt_table
from inspectcli.io.files import absolute
from inspectcli.io.loading import picture_record

PAIR = "pair"
"""The attribute of the later picture's record: the `before` path, whether it is `loose`, and any `rotation_deg`."""
LIMIT = 4
WORDS = {"loose": True, "loosened": True, "turned": True, "tight": False, "unturned": False}


def read(path: Path, images: Path | None = None) -> Stream:
    """A record for each row's later picture. Paths are relative to `images`, or else to the file."""
    path = absolute(path)
    folder = absolute(images) if images else path.parent
    records = [_record(row, folder) for row in bolt_table.read(path)]
    if not records:
        raise InputError(f"{path}: lists no pairs; give a row for each, with the columns before, after and loose")
    return Stream(Header(inputs=(path,)), records)


def _record(row: bolt_table.Row, folder: Path) -> Record:
    status, turn = row.attributes["status"], row.attributes["rotation_deg"]
    if status not in WORDS and (status or turn is None):
        raise InputError(f"{row.place}: '{status}' is not a label; use loose or tight, 1 or 0, or give rotation_deg")
    if row.before:
        before, after = (absolute(folder / name.replace("\\", "/")) for name in (row.before, row.picture))
    else:
        before, after = (_crop(row, folder, visit) for visit in ("before", "after"))
    record, _ = picture_record(f"{row.picture}{row.bolt}", after)
    facts = {"before": before, "loose": WORDS[status] if status else abs(turn) > LIMIT, "rotation_deg": turn}
    return replace(record, attributes={PAIR: facts})


def _crop(row: bolt_table.Row, folder: Path, visit: str) -> Path:
    """A row that names no files may name a picture that is in both before/ and after/."""
    names = {f"{row.picture}{joint}{row.bolt}" for joint in ("", "_", "-")}
    for home in (folder / "crops" / visit, folder / visit):
        if found := next((path for path in sorted(home.glob("*")) if names & {path.stem, path.name}), None):
            return found
    raise InputError(f"{row.place}: names no earlier picture; give the paths in the columns before and after")
