"""A report's folder, which replaces only another report."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from inspectcli.core.errors import InputError
from inspectcli.io import listing
from inspectcli.io.facts import encode
from inspectcli.io.report import PAGE, html, is_report, tables
from inspectcli.io.report.contents import Report
from inspectcli.io.staging import ANNOTATIONS, Staging

PICTURES = f"{ANNOTATIONS}.pictures"
"""So named, it is passed over when a folder with a report in it is read as a SOURCE."""
FILE_SUFFIXES = (".html", ".csv", ".geojson", ".json", ".jsonl", ".pdf")


def check(folder: Path, given: object, inputs: Iterable[Path]) -> None:
    """Refuse a folder before any time is spent on it."""
    if str(given) == "-" or (not folder.is_dir() and (folder.exists() or folder.suffix.lower() in FILE_SUFFIXES)):
        raise InputError(f"{given}: a report is several files; name a folder for them")
    if folder.is_dir() and not is_report(folder):
        if taken := [name for name in (PAGE, ANNOTATIONS) if (folder / name).exists()]:
            raise InputError(f"{folder / taken[0]}: is not from a report, so it is not replaced; name another folder")
        if any(map(folder.is_relative_to, inputs)) and listing.files_in(folder):
            raise InputError(f"{folder}: is part of the SOURCE, so its files count as inputs; write to a new folder")


class PictureStore:
    """Stages JPEG files, from any thread. Each is named by its content, so no page shows another run's picture."""

    def __init__(self, staging: Staging) -> None:
        self.staging = staging
        self._folder = str(staging.place(PurePosixPath(PICTURES, "any")).parent)

    def add(self, data: bytes) -> str:
        """The file's name within the report."""
        file = f"{hashlib.sha256(data).hexdigest()[:20]}.jpg"
        name = PurePosixPath(text := f"{PICTURES}/{file}")
        if self.staging.names.setdefault(text, name) is name:
            with open(f"{self._folder}/{file}", "wb") as out:
                out.write(data)
        return text


def finish(staging: Staging, report: Report, annotations: bytes, *, decimal_comma: bool) -> None:
    """Add the list and the page to the staged pictures, and put it all in place."""
    staging.write(staging.claim("findings.csv"), tables.spreadsheet(report, decimal_comma=decimal_comma))
    staging.write(staging.claim("findings.geojson"), tables.map_layer(report))
    # The marks of a review outlast a new run with another title or scale, but never pass to other findings.
    listed = [(row.number, row.key, row.label, row.review, row.view and row.view.src) for row in report.rows]
    id = hashlib.sha256(encode(listed)).hexdigest()[:20]
    staging.write(staging.claim("export.js"), html.export_script(annotations, id))
    staging.write(staging.claim(PAGE), html.page(report, id))
    staging.outdated = lambda: _earlier_pictures(staging)
    staging.commit()


def _earlier_pictures(staging: Staging) -> Iterator[Path]:
    """Those of the report that was here before must not go to this one's client."""
    for picture in (staging.folder / PICTURES).glob("*.jpg"):
        stale = f"{PICTURES}/{picture.name}" not in staging.names and str(picture) not in staging.sources
        if stale and re.fullmatch(r"[0-9a-f]{20}", picture.stem):
            yield picture
