"""Arguments and options that commands share, and the way whole groups of them are shared."""

import inspect
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


def finite(value: float | None) -> float | None:
    """Refuse infinity and NaN, which would pass or stall whatever they bound."""
    if value is not None and not math.isfinite(value):
        raise BadParameter(f"{value} is not a finite number")
    return value


def parse_size(text: str | None) -> tuple[int, int] | None:
    """640 is a square, and 640x480 a width and a height."""
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9]\d{0,4})(?:x([1-9]\d{0,4}))?", text)):
        raise BadParameter(f"{text} is not a size such as 640 or 640x480", param_hint="--size")
    return int(sides[1]), int(sides[2] or sides[1])


def listed(texts: list[str] | None, known: Collection[str] = ()) -> list[str]:
    """The names in an option that may be repeated and hold commas. A `known` name may have a comma of its own."""
    return [name for text in texts or () for name in ([text] if text in known else map(str.strip, text.split(",")))]


def score_option(help: str) -> Any:
    return Option(min=0, max=1, metavar="SCORE", help=help)


Source = Annotated[
    str, Argument(metavar="SOURCE", help="A picture, folder, video, labelled set or saved stream; - is the pipe.")
]
Dest = Annotated[str, Argument(metavar="DEST", help="A *.jsonl stream, a *.json COCO file or a folder; - is the pipe.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Cores to use. Default: all.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto takes a CUDA card if there is one.")]
Precision = Annotated[
    Literal["int8", "bf16", "fp32"] | None,
    Option(help="Default: the fastest that validation found harmless."),
]
Keep = Annotated[bool, Option("--keep", help="Add to the labels that come in, instead of replacing them.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, metavar="N", help="Fixes every random choice.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


@dataclass(frozen=True)
class Reading:
    """How to read a source."""

    format: Annotated[
        str | None, Option("--from", metavar="FORMAT", help="The source's format, where it cannot be told.")
    ] = None
    images: Annotated[Path | None, Option(metavar="DIR", help="The folder with a label file's pictures.")] = None
    label_frame: Annotated[
        Literal["upright", "stored"] | None,
        Option(help="Which way up labels were drawn on photos with an orientation tag, where it cannot be told."),
    ] = None
    every: Annotated[int, Option(min=1, metavar="N", help="Take one frame of a video in N.")] = 1
    partial: Annotated[bool, Option("--partial", help="Accept a stream whose writer did not finish.")] = False


@dataclass(frozen=True)
class Piping(Reading):
    """How to read SOURCE and write DEST."""

    to: Annotated[
        str | None, Option(metavar="FORMAT", help="coco, stream, yolo, voc or masks. Default: by DEST's name.")
    ] = None
    threads: Threads = None
    shard: Annotated[
        str | None,
        Option(metavar="I/N", help="Do only part I of N of SOURCE, counted from 1. Joined, they equal one run."),
    ] = None


@dataclass(frozen=True)
class Running(Piping):
    """How to get through a long job."""

    resume: Annotated[bool, Option("--resume", help="Go on where a stopped run on this DEST left off.")] = False
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run on Ray Data: local, auto or HOST:PORT. --threads is per worker."),
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of a command's dataclass parameter as options, and gather them again for the call."""
    signature = inspect.signature(command)
    groups: dict[str, Any] = {
        name: each.annotation for name, each in signature.parameters.items() if is_dataclass(each.annotation)
    }

    @wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    parameters = [each for name, each in signature.parameters.items() if name not in groups] + [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
        for group in groups.values()
        for field in fields(group)
    ]
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call
