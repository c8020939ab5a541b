"""The commands that convert, check, divide and measure labelled sets."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Json, Piping, Reading, Seed, Source, Threads


def convert(source: Source = "-", dest: Dest = "-", *, pipe: Piping) -> None:
    """Write pictures and their labels in another format.

    \b
    Example:
      inspect convert val.json yolo/ --to yolo
    """
    piping.run("convert", source, dest, pipe, lambda stream: stream)


def check(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE...", help="A set, or its parts to look for leaks between.")
    ] = None,
    *,
    json: Json = False,
    threads: Threads = None,
    reading: Reading,
) -> None:
    """Count a set's labels and list its faults; exit 1 on any.

    \b
    Example:
      inspect check train.json val.json
    """
    from inspectcli.cli import tables

    parts = {name: piping.read(name, reading, as_written=True) for name in sources or ["-"]}
    result = inspectcli.check(parts, threads=threads)
    (tables.print_json if json else tables.print_check)(result)
    if result["faults"]:
        raise Exit(1)


def split(
    source: Source = "-",
    dest: Dest = "-",
    *,
    val: Annotated[float, Option(min=0, max=1, metavar="SHARE", help="The share of pictures for validation.")] = 0.2,
    test: Annotated[float, Option(min=0, max=1, metavar="SHARE", help="The share for testing.")] = 0,
    seed: Seed = 0,
    pipe: Piping,
) -> None:
    """Divide a set into parts that share no scene.

    A folder DEST gets train.json, val.json and, with --test, test.json.

    \b
    Example:
      inspect split train.json parts/ --val 0.2 --seed 1
    """
    if pipe.to in (None, "coco") and dest != "-" and Path(dest).suffix.lower() not in (".json", ".jsonl"):
        pipe = replace(pipe, to="parts")
    piping.run(
        "split",
        source,
        dest,
        pipe,
        lambda stream: inspectcli.split(stream, val=val, test=test, seed=seed, threads=pipe.threads),
    )


def anchors(
    source: Source = "-",
    *,
    k: Annotated[int, Option("-k", min=1, metavar="N", help="How many anchors.")] = 9,
    size: Annotated[
        int | None, Option(min=1, metavar="PX", help="Scale pictures to this longer side. Default: as they are.")
    ] = None,
    restarts: Annotated[int, Option(min=1, metavar="N", help="Runs of k-means, of which the best is kept.")] = 10,
    seed: Seed = 0,
    reading: Reading,
) -> None:
    """Fit anchor sizes to a set's boxes by IoU k-means.

    \b
    Example:
      inspect anchors train.json -k 6 --size 416
    """
    from inspectcli.cli import tables
    from inspectcli.core.stream import Failures

    failures = Failures()
    stream = piping.read(source, reading, need_pictures=False)
    tables.print_json(inspectcli.anchors(stream, k, size=size, seed=seed, restarts=restarts, failures=failures))
    failures.raise_any()
