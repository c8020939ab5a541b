"""Running a network with torch: on a CUDA card, and for validation during training."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from inspectcli import nets
from inspectcli.io.model_file import WEIGHTS, Model
from inspectcli.runtime.batching import Batcher

SHAPES = 24
_CARD = threading.Lock()
"""torch records one graph at a time, whichever model it is for."""


def cuda_works() -> bool:
    return torch.cuda.is_available()


def cuda_has_bf16() -> bool:
    return torch.cuda.is_bf16_supported(including_emulation=False)


class TorchEngine:
    """Runs a network that is in evaluation mode, on the device that holds it."""

    def __init__(self, net: torch.nn.Module, *, bf16: bool = False) -> None:
        self.net, self.bf16 = net, bf16
        self.device = next(net.parameters()).device

    @classmethod
    def of(cls, model: Model, device: str, *, bf16: bool = False) -> Self:
        """Rebuild a model's network from its weights."""
        net = nets.build(model.manifest.architecture, len(model.manifest.classes))
        net.load_state_dict(safetensors.torch.load(model.parts[WEIGHTS]))
        return cls(net.to(device).to(memory_format=torch.channels_last).eval(), bf16=bf16)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            return [output.float() for output in self.net(pictures)]

    def __call__(self, pictures: np.ndarray) -> Sequence[np.ndarray]:
        return [output.cpu().numpy() for output in self.forward(torch.tensor(pictures, device=self.device))]

    def for_threads(self, threads: int) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
        """The fastest form of this engine for so many callers. On a card, half of them prepare while half wait."""
        return Batcher(_Recordings(self), max(1, threads // 2)) if self.device.type == "cuda" else self


class Replay:
    """A function recorded as a CUDA graph: a small network's kernels take less time to run than to launch singly.

    Each replay reads `inputs` and overwrites `outputs`. Replays that share a memory `pool` overwrite each other's.
    """

    def __init__(self, function: Callable[..., list[Tensor]], inputs: list[Tensor], pool: Any = None) -> None:
        self.inputs, self.graph, self.device = inputs, torch.cuda.CUDAGraph(), inputs[0].device
        with torch.cuda.device(self.device):
            function(*inputs)  # cuDNN chooses its kernels on the first call, which cannot be recorded.
            with torch.cuda.graph(self.graph, pool, capture_error_mode="thread_local"):
                self.outputs = function(*inputs)

    def __call__(self) -> list[Tensor]:
        self.graph.replay()
        return self.outputs


class _Recordings:
    """One recording for each shape, always of a full batch, so that no result depends on who shared it."""

    def __init__(self, engine: TorchEngine) -> None:
        self._engine, self._pool = engine, torch.cuda.graph_pool_handle()
        self._recorded = lru_cache(SHAPES)(self._record)

    def _record(self, shape: tuple[int, ...], dtype: torch.dtype) -> Replay:
        return Replay(self._engine.forward, [torch.zeros(shape, dtype=dtype, device=self._engine.device)], self._pool)

    def __call__(self, arrays: Sequence[np.ndarray], room: int) -> Sequence[np.ndarray]:
        pictures, (count, *sides) = torch.from_numpy(np.concatenate(arrays)), arrays[0].shape
        with _CARD:
            replay = self._recorded((room * count, *sides), pictures.dtype)
            replay.inputs[0][: len(pictures)].copy_(pictures)
            return [output[: len(pictures)].cpu().numpy() for output in replay()]
