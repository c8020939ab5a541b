"""Runs a command in a process of its own, and lets a fault strike at a chosen step of its work on files.

The processes are forks of a server that has done the imports, so each takes milliseconds.
"""

import ctypes
import errno
import multiprocessing
import os
import resource
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

PRELOADED = ["crashing", "writers"]
CHANGES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.chmod"}

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(PRELOADED)


@dataclass(frozen=True)
class Ended:
    code: int
    messages: str
    steps: list[str]
    """What it did to files, in order: each is an event and a path."""


class Attempt:
    """A job under way. `fault` strikes before step number `at`; for "short of room", `at` is the largest file."""

    def __init__(self, job, fault=None, at=0, log="log"):
        self.log, self.paused, self.go_on = Path(log).resolve(), context.Event(), context.Event()
        self.process = context.Process(target=_work, args=(job, fault, at, self.log, self.paused, self.go_on))
        self.process.start()

    def end(self):
        self.go_on.set()
        self.process.join(60)
        self.process.kill()
        messages = self.log.read_text()
        assert "Traceback" not in messages, messages
        return Ended(self.process.exitcode, messages, self.log.with_suffix(".steps").read_text().splitlines())


def attempt(job, fault=None, at=0):
    return Attempt(job, fault, at).end()


def _work(job, fault, at, log, paused, go_on):
    with log.open("w") as messages:
        os.dup2(messages.fileno(), 1), os.dup2(messages.fileno(), 2)
    steps, count, here = log.with_suffix(".steps").open("w", buffering=1), 0, os.getcwd()

    def watch(event, arguments):
        nonlocal count
        if event not in CHANGES | {"open"} or isinstance(arguments[0], int):
            return
        if event == "open":
            event = "write" if arguments[2] & (os.O_WRONLY | os.O_RDWR) else "read"
        if (path := os.path.abspath(os.fsdecode(arguments[0]))).startswith(here):
            count += 1
            if fault != "short of room":
                print(event, path, file=steps)
            if count - 1 == at:
                _strike(fault, path, paused, go_on)

    if fault == "short of room":  # The write that crosses the limit is cut, as on a full disk.
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        resource.setrlimit(resource.RLIMIT_FSIZE, (at, at))
    if fault == "no rights":
        _give_up_roots_rights()
    sys.addaudithook(watch)
    job()


def _strike(fault, path, paused, go_on):
    match fault:
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "terminate":
            signal.raise_signal(signal.SIGTERM)
        case "full disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        case "vanish":
            os.remove(path)
        case "pause":
            paused.set()
            go_on.wait(60)


def _give_up_roots_rights():
    """Without its capabilities, root is bound by permissions as anyone is."""
    version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(version_3, none) == 0
