"""The command that restores blurred pictures."""

from pathlib import Path
from typing import Annotated

from typer import Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Device, Precision, Running, Source


def deblur(
    source: Source = "-",
    dest: Dest = "-",
    *,
    kernel: Annotated[
        str | None,
        Option(
            metavar="LENGTH,ANGLE|FILE",
            help="The blur, if you know it: a smear in pixels and degrees, a kernel file, or a folder of them.",
        ),
    ] = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="A model from `inspect train deblur`.")] = None,
    precision: Precision = None,
    device: Device = "auto",
    pipe: Running,
) -> None:
    """Restore blurred pictures; sharp ones pass untouched.

    It needs no model. A picture whose blur cannot be worked out is named and left as it is.

    \b
    Example:
      inspect deblur in/ out/
    """
    loaded = inspectcli.load_model(model) if model else None
    piping.run(
        "deblur", source, dest, pipe,
        lambda stream: inspectcli.deblur(
            stream, loaded, kernel=kernel, precision=precision, device=device, threads=pipe.threads
        ),
    )  # fmt: skip
