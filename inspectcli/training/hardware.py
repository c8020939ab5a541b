"""Where training runs, and in which number format."""

from dataclasses import dataclass
from typing import Self

import torch

from inspectcli.core.errors import InputError, counted
from inspectcli.core.pool import cores
from inspectcli.runtime.engines import Device, uses_cuda
from inspectcli.runtime.torch_engine import cuda_has_bf16
from inspectcli.training.team import neighbours


@dataclass(frozen=True, slots=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    threads: int

    @classmethod
    def find(cls, device: Device, threads: int | None) -> Self:
        """This process's card, or share of the cores. bf16 is used only where it is native: emulated, it is slower."""
        place, processes = neighbours()
        threads = threads or max(1, cores() // processes)
        if uses_cuda(device):
            if processes > (cards := torch.cuda.device_count()):
                raise InputError(f"torchrun started {processes} processes for {counted(cards, 'card')}; start {cards}")
            torch.cuda.set_device(place)
            return cls(torch.device("cuda", place), torch.bfloat16 if cuda_has_bf16() else torch.float32, threads)
        features = torch.cpu.get_capabilities()
        native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        dtype = torch.bfloat16 if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
        return cls(torch.device("cpu"), dtype, threads)

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def bf16(self) -> bool:
        return self.dtype == torch.bfloat16

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False)

    def __str__(self) -> str:
        return f"{self.device.type} in {'bf16' if self.bf16 else 'fp32'}"
