"""Making batches ahead, in other processes. A card learns from a batch faster than one core can make it."""

import logging
import multiprocessing
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from inspectcli.core.errors import InputError
from inspectcli.core.stream import Failures
from inspectcli.training.checkpoint import State
from inspectcli.training.hardware import Hardware

type Maker = Callable[[int, int], Sequence[Tensor]]
type Order = tuple[int, int, float]
"""The first sample's number, the count, and the training's progress."""

MOST = 6
"""Each keeps pictures of its own, so more would cost more memory than they gain."""


def loaders_for(hardware: Hardware) -> int:
    """How many processes make batches. They are forks, which share the job as it stands."""
    return min(MOST, hardware.threads - 1) if hardware.cuda and "fork" in multiprocessing.get_all_start_methods() else 0


class Loaders:
    """Gives what `make` would, provided that each batch starts `stride` batches after the one before."""

    def __init__(self, make: Maker, state: State, failures: Failures, processes: int, stride: int) -> None:
        self._state, self._failures, self._stride = state, failures, stride
        self._work, self._processes = _Work(make, state, failures), processes
        self._next = 0, 0
        self._batches: Iterator[Any] | None = None

    def __call__(self, first: int, count: int) -> Sequence[Tensor]:
        if count != self._next[1]:  # The start, or a new phase of the recipe: what is under way is passed over.
            self._next = first, count
        if self._batches is None:
            self._batches = self._start()
        batch, errors = next((batch, errors) for place, batch, errors in self._batches if place == [first, count])
        if isinstance(batch, InputError):
            raise batch
        for error in errors:
            self._failures.add(error)
        return batch

    def close(self) -> None:
        self._batches = None

    def _orders(self) -> Iterator[Order]:
        while True:
            first, count = self._next
            self._next = first + self._stride * count, count
            yield first, count, self._state.progress

    def _start(self) -> Iterator[Any]:
        with warnings.catch_warnings(action="ignore"):  # Of forking with threads, which are all idle now.
            loader = DataLoader(
                self._work, batch_size=None, sampler=self._orders(), num_workers=self._processes,
                multiprocessing_context="fork", worker_init_fn=_set_up,
            )  # fmt: skip
            return iter(loader)


class _Work(Dataset[Any]):
    def __init__(self, make: Maker, state: State, failures: Failures) -> None:
        self.make, self.state, self.failures = make, state, failures
        self.known = len(failures.errors)

    def __getitem__(self, order: Order) -> tuple[list[int], Sequence[Tensor] | InputError, list[str]]:
        first, count, self.state.progress = order
        try:
            return [first, count], self.make(first, count), self.failures.errors[self.known :]
        except InputError as error:  # torch would wrap its message in a traceback.
            return [first, count], error, []


def _set_up(_: int) -> None:
    """The training itself names failed pictures, and saves its state on a signal that reaches all processes."""
    logging.disable()
    cv2.setNumThreads(0)  # A fork has none of the threads in its parent's pool.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
