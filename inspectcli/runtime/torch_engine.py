"""Running a network with torch: on a CUDA card, and for validation during training."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import safetensors.torch
import torch

from inspectcli import nets
from inspectcli.io.model_file import WEIGHTS, Model


def cuda_works() -> bool:
    return torch.cuda.is_available()


class TorchEngine:
    """Runs a network that is in evaluation mode, on the device that holds it."""

    def __init__(self, net: torch.nn.Module, *, bf16: bool = False) -> None:
        self.net, self.bf16 = net, bf16
        self.device = next(net.parameters()).device

    @classmethod
    def of(cls, model: Model, device: str) -> Self:
        """Rebuild a model's network from its weights."""
        net = nets.build(model.manifest.architecture, len(model.manifest.classes))
        net.load_state_dict(safetensors.torch.load(model.parts[WEIGHTS]))
        return cls(net.to(device).eval())

    def __call__(self, pictures: np.ndarray) -> Sequence[np.ndarray]:
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            return [output.float().cpu().numpy() for output in self.net(torch.tensor(pictures, device=self.device))]
