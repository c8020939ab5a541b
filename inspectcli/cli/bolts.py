"""The command that compares bolts with their past."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
