"""The peers get bf16 only where the CPU computes it in hardware, as we do: emulated, it is far slower than fp32."""

import torch

NATIVE_BF16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
