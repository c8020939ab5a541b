"""Reaching Ray. No other module imports it, so all that it would send or ask outside is switched off here."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from inspectcli.core.errors import InputError
from inspectcli.core.pool import cores

log = logging.getLogger(__name__)

LOCAL = "local"
ADDRESSES = "give local, auto or the head's HOST:PORT"


def connected(address: str) -> Any:
    """The `ray` module, on a `local` instance or the cluster at `address`. A connection that is open is kept."""
    if not (find_spec("ray") and find_spec("pyarrow") and find_spec("pandas")):
        python = " under Python 3.14, as Ray has no build for a later one" if sys.version_info >= (3, 15) else ""
        raise InputError(f"--ray needs Ray Data; use --shard, or run pip install '.[ray]' in inspect's source{python}")
    address = (os.environ.get("RAY_ADDRESS") or address) if address == "auto" else address
    if not address:
        raise InputError(f"--ray names no address; {ADDRESSES}")
    if "://" in address:
        raise InputError(f"--ray {address}: Ray Data does not run over Ray Client; run this on a node, with --ray auto")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    import ray.data

    if not ray.is_initialized():
        ray._private.worker.print_to_stdstream = _tell
        # Under `uv run`, Ray would upload the current folder, photos and all, and let each worker install packages.
        with patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False), _own_signals():
            _start(ray, address)
    return ray


def _tell(data: dict[str, Any], ignore_prefix: bool) -> None:
    """Ray would print news such as a worker's death on stdout, in the middle of the stream."""
    for message in data["lines"]:
        log.warning("Ray: %s", message.partition(". ")[0])


def _start(ray: Any, address: str) -> None:
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address != LOCAL:
            ray.init(address, **quiet)
            return
        with _on_loopback():
            # Ray asks Google's metadata server about any TPU that it finds, unless it is told that there is none.
            ray.init(LOCAL, num_cpus=cores(), resources={"TPU": 0}, include_dashboard=False, **quiet)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"--ray {address}: {str(error).partition('. ')[0]}; {ADDRESSES}") from error


@contextmanager
def _on_loopback() -> Iterator[None]:
    with (
        # This is how Ray runs on Windows and macOS. Otherwise it finds its own address by a socket to a public DNS
        # server, and listens on every interface.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with no dashboard and no usage statistics, this server starts and probes three clouds' metadata
        # addresses. It has no switch, and Ray Data does not need it.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def _own_signals() -> Iterator[None]:
    """Ray takes SIGTERM over, and would end with another exit code."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if signal.getsignal(signal.SIGTERM) is not handler:
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def data_settings(ray: Any) -> Iterator[None]:
    """Datasets that are made within keep their order, and draw no progress bars of their own."""
    context = ray.data.DataContext.get_current().copy()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    with ray.data.DataContext.current(context), warnings.catch_warnings():
        # Ray Data has no other way yet to limit how often a task is tried.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        yield
