"""Joining a stage to its SOURCE and DEST."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import inspectcli
from inspectcli.cli.console import counting
from inspectcli.cli.options import Piping, Reading

if TYPE_CHECKING:
    from inspectcli.core.stream import Stream


def read(source: str, reading: Reading, **overrides: Any) -> Stream:
    return inspectcli.read(
        source, **{field.name: getattr(reading, field.name) for field in fields(Reading)} | overrides
    )


def with_progress(stream: Stream, name: str) -> Stream:
    return stream.then(counting(stream.records(), name, stream.total))


def run(name: str, source: str, dest: str, piping: Piping, stage: Callable[[Stream], Stream], **overrides: Any) -> None:
    """Read, apply the stage, and write."""
    stream = stage(read(source, piping, **overrides))
    inspectcli.write(with_progress(stream, name), dest, format=piping.to, threads=piping.threads)
