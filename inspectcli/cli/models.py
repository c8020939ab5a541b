"""The commands that run a detector and describe a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Device, Json, Keep, Precision, Running, Source, score_option


def detect(
    source: Source = "-",
    dest: Dest = "-",
    *,
    model: Annotated[Path, Option(metavar="FILE", help="A model from `inspect train detect`.")],
    min_score: Annotated[
        float | None,
        score_option("Keep findings from this score up; 0.001 for evaluate. Default: the model's thresholds."),
    ] = None,
    keep: Keep = False,
    size: Annotated[
        int | None,
        Option(min=32, max=8192, metavar="PX", help="Scale pictures to this longer side. Default: as in training."),
    ] = None,
    precision: Precision = None,
    device: Device = "auto",
    pipe: Running,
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
    by_precision = {
        key.replace("_", " "): ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
        for key, scores in manifest.validation.items()
        if key.endswith("_by_precision")
    }
    card = {
        "task": manifest.task,
        "classes": ", ".join(manifest.classes),
        "architecture": manifest.architecture.get("name"),
        "input size": manifest.input_size,
        "tiling": ", ".join(f"{key} {value}" for key, value in (manifest.tiling or {}).items()) or "none",
        "precisions": ", ".join(manifest.precisions),
        **by_precision,
        "pretrained weights": ", ".join(manifest.pretrained.values()) if manifest.pretrained else "none",
        "format version": manifest.version,
        "sha256": loaded.sha256,
    }
    tables.print_table(
        [*card.items(), *((f"training {key}".replace("_", " "), v) for key, v in manifest.training.items())]
    )
    if manifest.validation:
        print(f"\nvalidation{', on pictures held out of DATA' if manifest.validation.get('held_out') else ''}:")
        tables.print_figures(manifest.validation)
