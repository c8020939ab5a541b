"""The commands that find regions and filter them."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
