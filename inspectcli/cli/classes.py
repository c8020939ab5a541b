"""The command that classifies pictures and blocks."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Device, Keep, Precision, Running, Source, score_option


def classify(
    source: Source = "-",
    dest: Dest = "-",
    *,
    model: Annotated[Path, Option(metavar="FILE", help="A model from `inspect train classify`.")],
    scan: Annotated[bool, Option("--scan", help="Scan each picture in blocks, and box the defective ones.")] = False,
    background: Annotated[
        str | None, Option(metavar="NAME", help="The class that is no defect. Default: as in training.")
    ] = None,
    block: Annotated[
        int | None, Option(min=8, metavar="PX", help="The longer side of a scan's blocks. Default: as in training.")
    ] = None,
    scales: Annotated[
        str | None, Option(metavar="X,X", help="Scan the picture at these scales, such as 1,0.5. Default: the model's.")
    ] = None,
    min_score: Annotated[
        float | None, score_option("Keep findings from this score up. Default: the model's threshold.")
    ] = None,
    keep: Keep = False,
    precision: Precision = None,
    device: Device = "auto",
    pipe: Running,
) -> None:
    """Give each picture a class, or scan it for defects.

    \b
    Example:
      inspect classify frames/ found.json --model steel.model --scan
    """
    try:
        factors = None if scales is None else [float(text) for text in scales.split(",")]
    except ValueError:
        raise BadParameter(f"{scales} is not a list of numbers such as 1,0.5", param_hint="--scales") from None
    loaded = inspectcli.load_model(model)
    piping.run(
        "classify", source, dest, pipe,
        lambda stream: inspectcli.classify(
            stream, loaded, scan=scan, background=background, block=block, scales=factors, min_score=min_score,
            keep=keep, precision=precision, device=device, threads=pipe.threads,
        ),
    )  # fmt: skip
