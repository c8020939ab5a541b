"""The errors that users see, and the wording they share."""

from collections.abc import Collection
from itertools import islice


class InputError(Exception):
    """A file or an option cannot be used. The message names it, the cause and the way out."""


class PictureError(InputError):
    """One picture cannot be used. Stages turn this into a failed record and go on with the rest."""


class PicturesFailed(InputError):
    """A job ran to its end, but some of its pictures failed."""

    def __init__(self, errors: list[str]) -> None:
        which = "; the first is" if len(errors) > 1 else ":"
        super().__init__(f"{counted(len(errors), 'picture')} failed and cannot count as checked{which} {errors[0]}")
        self.errors = errors


def counted(number: int, noun: str) -> str:
    """'1 picture', '2 pictures', '3 classes'."""
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"


def some(items: Collection[object], limit: int = 5) -> str:
    """List the first few items and count the others."""
    shown = ", ".join(str(item) for item in islice(items, limit))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"
