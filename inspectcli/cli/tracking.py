"""The command that follows defects through a video."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
