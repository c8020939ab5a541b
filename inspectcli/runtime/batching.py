"""Joining the pictures that several threads bring at once into one batch, which is what keeps a card busy."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

type Outputs = Sequence[np.ndarray]

BATCH_PIXELS = 2_500_000


@dataclass(slots=True, eq=False)
class _Call:
    pictures: np.ndarray
    outputs: Outputs | None = None


class Batcher:
    """Whichever thread finds the engine free takes along all that wait with the same shape. None waits for more."""

    def __init__(self, run: Callable[[Sequence[np.ndarray], int], Outputs], most: int) -> None:
        """`run` gets arrays of one shape, and how many it could be given of that shape. It returns joined outputs."""
        self._run, self._most = run, most
        self._waiting: list[_Call] = []
        self._turn = threading.Lock()

    def __call__(self, pictures: np.ndarray) -> Outputs:
        self._waiting.append(call := _Call(pictures))
        with self._turn:
            self._waiting.remove(call)
            if call.outputs is None:
                room = max(1, min(self._most, BATCH_PIXELS // pictures[..., 0].size))
                alike = [
                    each for each in self._waiting[:] if not each.outputs and each.pictures.shape == pictures.shape
                ]
                calls = [call, *alike][:room]
                outputs = [
                    np.split(output, len(calls)) for output in self._run([each.pictures for each in calls], room)
                ]
                for each, *own in zip(calls, *outputs, strict=True):
                    each.outputs = own
        assert call.outputs
        return call.outputs
