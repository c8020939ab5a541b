"""CSV files that open right in Excel."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# An Excel that expects the other separator starts a cell after each one of those.
FORMULA = re.compile(r"""^(?=[\t\r]|\s*[-=+@])|[;,](?=[\s"]*[=+@])""")


def csv_bytes(heads: Sequence[str], rows: Iterable[Sequence[object]], *, decimal_comma: bool = False) -> bytes:
    """A table in UTF-8 with a byte-order mark. Text that a spreadsheet would take for a formula gets a leading '.

    Where the decimal sign is a comma, Excel expects semicolons between the cells.
    """
    file = io.StringIO()
    writer = csv.writer(file, delimiter=";" if decimal_comma else ",")
    writer.writerows([_cell(value, decimal_comma) for value in row] for row in (heads, *rows))
    return file.getvalue().encode("utf-8-sig", errors="replace")


def _cell(value: object, decimal_comma: bool) -> object:
    if isinstance(value, str):
        return FORMULA.sub(r"\g<0>'", value)
    return str(value).replace(".", ",") if decimal_comma and isinstance(value, float) else value
