"""The `inspect` command: its subcommands, and the exit code for every way that one can end."""

import atexit
import ctypes
import gc
import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from inspectcli.cli import (
    bolts,
    classes,
    masks,
    models,
    pictures,
    reporting,
    restoring,
    scoring,
    sets,
    tracking,
    training,
)
from inspectcli.cli.console import log, show_messages
from inspectcli.cli.options import with_groups
from inspectcli.core.errors import InputError

COMMANDS: list[Callable[..., None]] = [
    training.train,
    models.detect,
    masks.segment,
    masks.topo_filter,
    classes.classify,
    bolts.pair,
    tracking.track,
    scoring.evaluate,
    reporting.report,
    restoring.deblur,
    pictures.draw,
    pictures.enhance,
    pictures.augment,
    pictures.crop,
    pictures.merge,
    sets.convert,
    sets.check,
    sets.split,
    sets.anchors,
    models.info,
]

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,  # Loading rich would take longer than all the rest of --help.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"inspect {version('inspectcli')}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Visual inspection of ropes, cables, bolts, crane steel and power lines.

    Stages take SOURCE and DEST, and both default to the pipe. Exit codes: 0 done; 1 a gate or check failed; 2 bad
    usage or input, or some pictures failed.

    \b
    Example:
      inspect detect photos/ --model rope.model | inspect draw - drawn/
    """


def _with_exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """Exit 1 means that a gate failed, so no other fault may end with it."""

    @wraps(command)
    def call(**values: Any) -> None:
        try:
            try:
                return command(**values)
            finally:
                sys.stdout.flush()
        except typer.Exit, typer.TyperException:
            raise
        except BrokenPipeError:
            code = 141  # As for any program whose reader, such as `head`, has seen enough.
        except InputError as error:
            log.error("%s", error)
            code = 2
        except (OSError, MemoryError) as error:
            log.error("%s", str(error) or "out of memory; use fewer --threads or a smaller --size")
            code = 2
        except Exception:
            sys.excepthook(*sys.exc_info())
            log.error("this is a fault in inspect; please report it with the lines above")
            code = 2
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What could not be written must not fail again at exit.
        raise typer.Exit(code)

    return call


for _command in COMMANDS:
    app.command()(_with_exit_codes(with_groups(_command)))


def _skip_last_collection() -> None:
    """Looking for cycles at exit takes a sixth of a short command. torch's bindings report leaks without it."""
    if "torch" not in sys.modules:
        gc.freeze()


def _tune_process() -> None:
    """Settings for the whole process, which the Python API leaves to its host."""
    # Pictures are spread over our own threads. These libraries' pools would only spin, and starve the rest of a pipe.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    gc.set_threshold(1_000_000)  # Label files make millions of objects and no cycles.
    atexit.register(_skip_last_collection)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Reuse freed pictures and tensors. By default they go back to the system, and every page faults anew.
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_ARENA_MAX, 1)


def main() -> None:
    _tune_process()
    signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(128 + number)
    )  # Unwind, so that partial output is removed.
    show_messages()
    app()
