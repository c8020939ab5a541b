"""The command that follows defects through a video."""

from functools import partial
from typing import Annotated

from typer import Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Piping, Source


def track(
    source: Source = "-",
    dest: Dest = "-",
    *,
    speed: Annotated[
        float | None, Option(metavar="M/S", help="The rope's speed in metres a second; gives each defect's metres.")
    ] = None,
    fps: Annotated[float | None, Option(metavar="RATE", help="Frames a second, for a folder of frames.")] = None,
    gap: Annotated[
        int, Option(min=0, max=1000, metavar="FRAMES", help="In how many frames in a row a defect may be missed.")
    ] = 15,
    pipe: Piping,
) -> None:
    """Leave one finding for each defect in a video or its frames.

    \b
    Example:
      inspect detect rope.mp4 --model rope.model | inspect track - defects.json --speed 0.5
    """
    stage = partial(inspectcli.track, speed=speed, fps=fps, gap=gap, threads=pipe.threads)
    piping.run("track", source, dest, pipe, stage)
