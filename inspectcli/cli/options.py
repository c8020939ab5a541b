"""Arguments and options that commands share, and the way whole groups of them are shared."""

import inspect
import math
from collections.abc import Callable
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


def score_option(help: str) -> Any:
    return Option(min=0, max=1, metavar="SCORE", help=help)


Source = Annotated[
    str, Argument(metavar="SOURCE", help="A picture, folder, labelled set or saved stream; - is the pipe.")
]
Dest = Annotated[str, Argument(metavar="DEST", help="A *.jsonl stream, a *.json COCO file or a folder; - is the pipe.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Cores to use. Default: all.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto takes a CUDA card if there is one.")]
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
    partial: Annotated[bool, Option("--partial", help="Accept a stream whose writer did not finish.")] = False


@dataclass(frozen=True)
class Piping(Reading):
    """How to read SOURCE and write DEST."""

    to: Annotated[str | None, Option(metavar="FORMAT", help="DEST's format, where its name does not say.")] = None
    threads: Threads = None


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
