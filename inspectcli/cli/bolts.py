"""The command that compares bolts with their past."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Device, Piping, Source, finite, listed


def pair(
    source: Source = "-",
    dest: Dest = "-",
    *,
    history: Annotated[list[str], Option(metavar="VISIT", help="An earlier visit. Repeatable, oldest first.")],
    crops: Annotated[bool, Option("--crops", help="Each picture is a close-up of one bolt.")] = False,
    key: Annotated[
        str | None,
        Option(metavar="REGEX", help="The part of a picture's name that is the same at every visit. Default: all."),
    ] = None,
    max_turn: Annotated[
        float, Option(metavar="DEGREES", callback=finite, help="A bolt that has turned further is loose.")
    ] = 4,
    target: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="The classes that are bolts. Default: all.")
    ] = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="Also ask a model from `inspect train pair`.")] = None,
    device: Device = "auto",
    pipe: Piping,
) -> None:
    """Find bolts that have loosened or gone since earlier visits.

    \b
    Example:
      inspect pair july.json judged.json --history january.json --history april.json
    """
    if [source, *history].count("-") > 1:
        raise BadParameter("only one visit can come through the pipe; save the others first", param_hint="--history")
    # --from and --images describe SOURCE; another visit has pictures of the same names in a folder of its own.
    visits = [piping.read(visit, pipe, format=None, images=None).collect() for visit in history]
    piping.run(
        "pair", source, dest, pipe,
        lambda stream: inspectcli.pair(
            stream, visits, crops=crops, key=key, max_turn=max_turn, target=listed(target, stream.header.names),
            model=model, device=device, threads=pipe.threads,
        ),
    )  # fmt: skip
