"""The files of a report: the spreadsheet, the map layer and the page."""

from pathlib import Path

from inspectcli.io.swap import places_of

PAGE = "index.html"
MARK = b'<meta name="generator" content="inspect report">'


def is_report(folder: Path) -> bool:
    """Whether a folder holds a report, or one that a killed run was writing."""
    for page in filter(Path.is_file, places_of(folder, PAGE)):
        with page.open("rb") as file:
            if MARK in file.read(1024):
                return True
    return False
