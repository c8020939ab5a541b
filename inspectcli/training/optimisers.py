"""Muon for the hidden convolutions, AdamW for the rest, and a running average of the weights."""

from collections.abc import Iterable
from concurrent.futures import Executor

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal (Jordan et al., 2024). torch's own Muon takes no convolutions."""

    def __init__(
        self, weights: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype, pool: Executor
    ) -> None:
        super().__init__(sorted(weights, key=Tensor.numel, reverse=True), {"lr": lr, "weight_decay": weight_decay})
        self.dtype, self.pool = dtype, pool
        for weight in self.param_groups[0]["params"]:
            self.state[weight]["momentum"] = torch.zeros_like(weight)

    def step(self) -> None:  # type: ignore[override]
        list(self.pool.map(self._update, self.param_groups[0]["params"]))

    @torch.no_grad()
    def _update(self, weight: Tensor) -> None:
        assert weight.grad is not None
        settings = self.param_groups[0]
        momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.1)
        # Channels-last is the order in memory, so this flattens without a copy.
        step = weight.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1)
        step = _orthogonal(step.flatten(1).to(self.dtype)).view(step.shape).permute(0, 3, 1, 2)
        weight.mul_(1 - settings["lr"] * settings["weight_decay"]).add_(step, alpha=-settings["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def optimisers_for(net: nn.Module, dtype: torch.dtype, pool: Executor) -> list[torch.optim.Optimizer]:
    """Convolutions that read pixels or give outputs stay with AdamW, as do biases and norms."""
    convolutions = [module for module in net.modules() if isinstance(module, nn.Conv2d)]
    hidden = [conv.weight for conv in convolutions if conv.bias is None and conv.in_channels > 3]
    rest = [weight for weight in net.parameters() if all(weight is not other for other in hidden)]
    groups = [
        {"params": [weight for weight in rest if weight.ndim > 1], "weight_decay": 0.05},
        {"params": [weight for weight in rest if weight.ndim <= 1], "weight_decay": 0},
    ]
    return [Muon(hidden, 0.015, 0.05, dtype, pool), torch.optim.AdamW(groups, 3e-3, betas=(0.9, 0.99), fused=True)]


@torch.no_grad()
def update_average(average: nn.Module, net: nn.Module, weight: float) -> None:
    """Move the averaged network's weights and statistics towards the live one's."""
    ours, theirs = ([t for t in module.state_dict().values() if t.is_floating_point()] for module in (average, net))
    torch._foreach_lerp_(ours, theirs, weight)
