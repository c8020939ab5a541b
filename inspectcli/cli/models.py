"""The commands that make, describe and run models."""

import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.console import progress_bar
from inspectcli.cli.options import Dest, Device, Json, Piping, Reading, Source, Threads, finite, score_option


def train(
    task: Annotated[Literal["detect"], Argument(metavar="TASK", help="What the model does.")],
    data: Annotated[str, Argument(metavar="DATA", help="The labelled pictures to learn from.")],
    model: Annotated[Path, Argument(metavar="MODEL", help="The model file to write.")],
    *,
    val: Annotated[
        str | None, Option(metavar="DATA", help="Labelled pictures to validate on. Default: 15% of DATA, held out.")
    ] = None,
    minutes: Annotated[
        float | None,
        Option(metavar="N", callback=finite, help="Time for the whole command. Default: 10, unless --epochs is given."),
    ] = None,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over DATA; repeatable with --seed.")] = None,
    size: Annotated[
        int | None,
        Option(
            min=64, max=4096, metavar="PX", help="Scale pictures to this longer side. Default: by the objects' sizes."
        ),
    ] = None,
    arch: Annotated[str | None, Option(metavar="NAME", help="The network. Default: plain.")] = None,
    seed: Annotated[
        int | None, Option(min=0, max=2**63 - 1, metavar="N", help="Fixes every random choice. Default: 0.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a training that was stopped or killed.")] = False,
    device: Device = "auto",
    threads: Threads = None,
    reading: Reading,
) -> None:
    """Train a model on labelled pictures.

    \b
    Example:
      inspect train detect train.json rope.model --val val.json --minutes 5
    """
    started = time.monotonic()
    streams = piping.read(data, reading), piping.read(val, reading) if val else None
    with progress_bar(
        total=1, desc="train", bar_format="{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
    ) as bar:

        def show(progress: float, loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update(min(progress, 1) - bar.n)

        inspectcli.train(
            task, streams[0], model, val=streams[1], minutes=minutes, epochs=epochs, size=size, arch=arch, seed=seed,
            resume=resume, device=device, threads=threads, started=started, on_progress=show,
        )  # fmt: skip


def detect(
    source: Source = "-",
    dest: Dest = "-",
    *,
    model: Annotated[Path, Option(metavar="FILE", help="A model from `inspect train detect`.")],
    min_score: Annotated[
        float | None,
        score_option("Keep findings from this score up; 0.001 for evaluate. Default: the model's thresholds."),
    ] = None,
    keep: Annotated[bool, Option("--keep", help="Add to the labels that come in, instead of replacing them.")] = False,
    size: Annotated[
        int | None,
        Option(min=32, max=8192, metavar="PX", help="Scale pictures to this longer side. Default: as in training."),
    ] = None,
    precision: Annotated[
        Literal["int8", "bf16", "fp32"] | None, Option(help="Default: the fastest that validation found harmless.")
    ] = None,
    device: Device = "auto",
    pipe: Piping,
) -> None:
    """Find objects in pictures with a trained model.

    \b
    Example:
      inspect detect photos/ found.json --model rope.model
    """
    loaded = inspectcli.load_model(model)
    piping.run(
        "detect", source, dest, pipe,
        lambda stream: inspectcli.detect(
            stream, loaded, min_score=min_score, keep=keep, size=size, precision=precision, device=device,
            threads=pipe.threads,
        ),
    )  # fmt: skip


def info(model: Annotated[Path, Argument(metavar="MODEL", help="A model file.")], json: Json = False) -> None:
    """Show a model's classes, thresholds and figures.

    \b
    Example:
      inspect info rope.model
    """
    import msgspec

    from inspectcli.cli import tables

    loaded = inspectcli.load_model(model)
    manifest = loaded.manifest
    if json:
        tables.print_json(msgspec.to_builtins(manifest) | {"sha256": loaded.sha256})
        return
    by_precision = manifest.validation.get("ap50_by_precision", {})
    card = {
        "task": manifest.task,
        "classes": ", ".join(manifest.classes),
        "architecture": manifest.architecture.get("name"),
        "input size": manifest.input_size,
        "precisions": ", ".join(manifest.precisions),
        "ap50 by precision": ", ".join(f"{name} {score:.3f}" for name, score in by_precision.items()),
        "pretrained weights": ", ".join(manifest.pretrained.values()) if manifest.pretrained else "none",
        "format version": manifest.version,
        "sha256": loaded.sha256,
    }
    tables.print_table(
        [*card.items(), *((f"training {key}".replace("_", " "), v) for key, v in manifest.training.items())]
    )
    if "classes" in manifest.validation:
        print(f"\nvalidation{', on pictures held out of DATA' if manifest.validation.get('held_out') else ''}:")
        tables.print_figures(manifest.validation)
