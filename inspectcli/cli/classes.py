"""The command that classifies pictures and blocks."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
