"""The commands that find regions and filter them."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Device, Keep, Piping, Precision, Running, Source, score_option


def segment(
    source: Source = "-",
    dest: Dest = "-",
    *,
    model: Annotated[
        list[Path], Option(metavar="FILE", help="A model from `inspect train segment`. Repeat it to fuse several.")
    ],
    min_score: Annotated[
        float | None, score_option("Keep regions from this score up. Default: the models' thresholds.")
    ] = None,
    min_area: Annotated[int, Option(min=1, metavar="PX", help="Keep regions of this many pixels or more.")] = 1,
    keep: Keep = False,
    size: Annotated[
        int | None,
        Option(min=32, max=16384, metavar="PX", help="Look at pictures at this longer side. Default: as in training."),
    ] = None,
    precision: Precision = None,
    device: Device = "auto",
    pipe: Running,
) -> None:
    """Outline regions in pictures with one or more trained models.

    \b
    Example:
      inspect segment flight/ regions.json --model screws.model --model parts.model
    """
    loaded = [inspectcli.load_model(path) for path in model]
    piping.run(
        "segment", source, dest, pipe,
        lambda stream: inspectcli.segment(
            stream, loaded, min_score=min_score, min_area=min_area, keep=keep, size=size, precision=precision,
            device=device, threads=pipe.threads,
        ),
    )  # fmt: skip


def topo_filter(
    source: Source = "-",
    dest: Dest = "-",
    *,
    target: Annotated[list[str], Option(metavar="NAME,NAME", help="The classes to filter.")],
    context: Annotated[list[str], Option(metavar="NAME,NAME", help="The parts at which a target can be real.")],
    relations: Annotated[
        list[str] | None,
        Option(metavar="NAME,NAME", help="Which stand, of disjoint and the default: bordering, invaded, surrounded."),
    ] = None,
    gap: Annotated[int, Option(min=0, max=100, metavar="PX", help="Regions this far apart still touch.")] = 3,
    strict: Annotated[
        bool, Option("--strict", help="Drop the targets of a picture with no context, instead of marking them unsure.")
    ] = False,
    rejected: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the dropped targets, with the reason, in a *.json or *.jsonl.")
    ] = None,
    pipe: Piping,
) -> None:
    """Drop findings that touch none of the parts they belong to.

    \b
    Example:
      inspect topo-filter regions.json found.json --target missing-pin --context clamp,plate
    """
    if rejected and rejected.resolve() == Path(dest).resolve():
        raise BadParameter(f"{rejected} is DEST as well; give it another name", param_hint="--rejected")
    standing = ",".join(relations or ["bordering", "invaded", "surrounded"])
    piping.run(
        "topo-filter", source, dest, pipe,
        lambda stream: inspectcli.topo_filter(
            stream, ",".join(target), ",".join(context), relations=standing, gap=gap, strict=strict, rejected=rejected
        ),
        need_pictures=False,
    )  # fmt: skip
