"""Joining a stage to its SOURCE and DEST."""

from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

import inspectcli
from inspectcli.cli.console import counting
from inspectcli.cli.options import Piping, Reading, Running

if TYPE_CHECKING:
    from inspectcli.core.stream import Stage, Stream


def read(source: str, reading: Reading, **overrides: Any) -> Stream:
    return inspectcli.read(
        source, **{field.name: getattr(reading, field.name) for field in fields(Reading)} | overrides
    )


def with_progress(stream: Stream, name: str) -> Stream:
    return stream.then(counting(stream.records(), name, stream.total))


def run(name: str, source: str, dest: str, piping: Piping, stage: Stage, **overrides: Any) -> None:
    """Read, apply the stage, and write."""
    stream, watch = read(source, piping, shard=piping.shard, **overrides), partial(with_progress, name=name)
    if not isinstance(piping, Running):
        return inspectcli.write(watch(stage(stream)), dest, format=piping.to, threads=piping.threads)
    threads = piping.threads
    if piping.ray is not None:
        stage, threads = partial(inspectcli.on_ray, stage, address=piping.ray, threads=threads), None
    return inspectcli.run(stage, stream, dest, resume=piping.resume, format=piping.to, threads=threads, watch=watch)
