"""Where training runs, and in which number format."""

from dataclasses import dataclass
from typing import Self

import torch

from inspectcli.runtime.engines import Device, uses_cuda


@dataclass(frozen=True, slots=True)
class Hardware:
    device: str
    dtype: torch.dtype

    @classmethod
    def find(cls, device: Device) -> Self:
        """bf16 is used only where it is native: emulated, it is slower than fp32."""
        if uses_cuda(device):
            return cls("cuda", torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float32)
        features = torch.cpu.get_capabilities()
        native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        return cls("cpu", torch.bfloat16 if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.dtype == torch.bfloat16, cache_enabled=False)

    def __str__(self) -> str:
        return f"{self.device} in {'bf16' if self.dtype == torch.bfloat16 else 'fp32'}"
