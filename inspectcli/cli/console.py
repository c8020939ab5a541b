"""Messages and progress, all on stderr."""

import logging
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

log = logging.getLogger("inspectcli")


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        bars = sys.modules.get("tqdm")
        with bars.tqdm.external_write_mode(sys.stderr) if bars else nullcontext():
            sys.stderr.write(f"inspect: {kind}{record.getMessage()}\n")


def show_messages() -> None:
    log.handlers, log.propagate = [Messages()], False
    log.setLevel(logging.INFO)


def progress_bar(items: Iterable[Any] | None = None, **settings: Any) -> Any:
    """A bar that shows only on a terminal."""
    from tqdm import tqdm

    return tqdm(items, disable=None, leave=False, dynamic_ncols=True, **settings)


def counting[T](items: Iterable[T], name: str, total: int | None) -> Iterable[T]:
    """The same items, counted on a terminal."""
    return progress_bar(items, desc=name, total=total, unit=" pictures") if sys.stderr.isatty() else items
