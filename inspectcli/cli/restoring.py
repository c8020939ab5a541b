"""The command that restores blurred pictures."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
