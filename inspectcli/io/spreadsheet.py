"""CSV files that open right in Excel."""

import csv
import io
from collections.abc import Iterable, Sequence


def csv_bytes(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A table in UTF-8 with a byte-order mark. Text that a spreadsheet would take for a formula gets a leading '."""
    file = io.StringIO()
    csv.writer(file).writerows(map(_cell, row) for row in (heads, *rows))
    return file.getvalue().encode("utf-8-sig", errors="replace")


def _cell(value: object) -> object:
    risky = isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r"))
    return f"'{value}" if risky else value
