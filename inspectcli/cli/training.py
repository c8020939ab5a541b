"""The command that makes models."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from inspectcli.cli.console import progress_bar
from inspectcli.cli.options import Device, Reading, Threads, listed


@dataclass(frozen=True)
class Training:
    """The fields of the training's `Settings`, which checks them."""

    minutes: Annotated[
        float | None, Option(metavar="N", help="Time for the whole command. Default: 10, unless --epochs is given.")
    ] = None
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over DATA; repeatable with --seed.")] = None
    size: Annotated[
        int | None, Option(min=32, max=16384, metavar="PX", help="The model's input size. Default: by the data.")
    ] = None
    arch: Annotated[str | None, Option(metavar="NAME", help="The network. Default: plain.")] = None
    preset: Annotated[str | None, Option(metavar="NAME", help="A paper's network and schedule.")] = None
    width: Annotated[float | None, Option(max=8, metavar="X", help="Multiply the network's channels by X.")] = None
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="A pretrained timm model to download, or a file of its weights.")
    ] = None
    init: Annotated[str | None, Option(metavar="MODEL", help="Fine-tune this model; classes may be new.")] = None
    classes: Annotated[list[str] | None, Option(metavar="NAME,NAME", help="Learn only these classes.")] = None
    recall: Annotated[
        float | None, Option(metavar="X", help="Set the thresholds to reach this recall. Default: the best F2.")
    ] = None
    anchors: Annotated[
        str | None, Option(metavar="FILE", help="detect: from `inspect anchors`, or coco. Default: fitted to DATA.")
    ] = None
    perspective: Annotated[
        float | None, Option(metavar="X", help="detect: move the corners of samples by up to X of their sides.")
    ] = None
    teacher: Annotated[
        str | None, Option(metavar="NAME", help="classify: alexnet, a timm model, its weights, or a classify model.")
    ] = None
    beta: Annotated[float | None, Option(metavar="X", help="classify: the teacher's share of the loss.")] = None
    background: Annotated[str | None, Option(metavar="NAME", help="classify: the class that is no defect.")] = None
    seed: Annotated[
        int | None, Option(min=0, max=2**63 - 1, metavar="N", help="Fixes every random choice. Default: 0.")
    ] = None


def train(
    task: Annotated[
        Literal["detect", "segment", "classify", "pair", "deblur"],
        Argument(metavar="TASK", help="detect, segment, classify, pair or deblur."),
    ],
    data: Annotated[str, Argument(metavar="DATA", help="The labelled pictures to learn from.")],
    model: Annotated[Path, Argument(metavar="MODEL", help="The model file to write.")],
    *,
    val: Annotated[
        str | None, Option(metavar="DATA", help="Labelled pictures to validate on. Default: 15% of DATA, held out.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a training that was stopped or killed.")] = False,
    device: Device = "auto",
    threads: Threads = None,
    training: Training,
    reading: Reading,
) -> None:
    """Train a model on labelled pictures.

    \b
    Example:
      inspect train detect train.json rope.model --val val.json --minutes 5
    """
    started = time.monotonic()
    from inspectcli.training.train import job_for, train

    read = job_for(task).read
    streams = read(data, **asdict(reading)), read(val, **asdict(reading)) if val else None
    options = asdict(training) | {"classes": listed(training.classes, streams[0].header.names) or None}
    with progress_bar(
        total=1, desc="train", delay=0.1, bar_format="{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
    ) as bar:

        def show(progress: float, loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update(min(progress, 1) - bar.n)

        train(
            task, streams[0], model, val=streams[1], resume=resume, device=device, threads=threads, started=started,
            on_progress=show, **options,
        )  # fmt: skip
