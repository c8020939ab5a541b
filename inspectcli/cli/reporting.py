"""The command that writes the report."""

from typing import Annotated

from typer import Argument, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Reading, Threads, listed, score_option


def report(
    source: Annotated[str, Argument(metavar="SOURCE", help="The findings of any stage, or a review; - is the pipe.")],
    folder: Annotated[str, Argument(metavar="DIR", help="The folder to write the report in.")],
    *,
    history: Annotated[
        list[str] | None,
        Option(metavar="VISIT", help="An earlier visit's findings, review or report. Repeat it, oldest first."),
    ] = None,
    key: Annotated[
        str | None,
        Option(metavar="REGEX", help="The part of a picture's name that stays from visit to visit. Default: all."),
    ] = None,
    parts: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="Classes that are no defects: counted, not listed.")
    ] = None,
    mm_per_px: Annotated[
        float | None, Option(metavar="MM", help="The size of a pixel on the surface. Default: sizes in pixels.")
    ] = None,
    min_score: Annotated[
        float | None, score_option("List findings from this score up. Default: the model's thresholds.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The heading of the page.")] = None,
    decimal_comma: Annotated[
        bool, Option("--decimal-comma", help="Write the CSV with semicolons, for an Excel that has decimal commas.")
    ] = False,
    threads: Threads = None,
    reading: Reading,
) -> None:
    """Write the defect list as a table, a map layer and a page.

    \b
    Example:
      inspect report found.json report/ --mm-per-px 0.2 --title "Hoist rope, crane 4"
    """
    visits = [piping.read(visit, reading, format=None, images=None) for visit in history or ()]
    stream = piping.read(source, reading).whole("report", reading.partial)
    names = listed(parts, stream.header.names)
    inspectcli.report(
        piping.with_progress(stream, "report"), folder, history=visits, key=key, parts=names, mm_per_px=mm_per_px,
        min_score=min_score, title=title, decimal_comma=decimal_comma, threads=threads,
    )  # fmt: skip
