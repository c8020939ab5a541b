"""The commands that convert and show pictures and their labels."""

from typing import Annotated

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Piping, Source, score_option


def convert(source: Source = "-", dest: Dest = "-", *, pipe: Piping) -> None:
    """Write pictures and their labels in another format.

    \b
    Example:
      inspect convert val.json val.jsonl
    """
    piping.run("convert", source, dest, pipe, lambda stream: stream)


def draw(
    source: Source = "-",
    dest: Dest = "-",
    *,
    min_score: Annotated[
        float | None, score_option("Draw findings from this score up. Default: the model's thresholds.")
    ] = None,
    pipe: Piping,
) -> None:
    """Paint findings or labels on their pictures.

    \b
    Example:
      inspect draw found.json drawn/
    """
    piping.run(
        "draw", source, dest, pipe, lambda stream: inspectcli.draw(stream, min_score=min_score, threads=pipe.threads)
    )
