"""The command that writes the report."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
