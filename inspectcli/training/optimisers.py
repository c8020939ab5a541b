"""Muon for the hidden convolutions, AdamW for the rest, and a running average of the weights."""

from collections.abc import Iterable
from concurrent.futures import Executor
from itertools import product

import torch
from torch import Tensor, nn

from inspectcli.nets.backbones import Backbone
from inspectcli.runtime.torch_engine import Replay
from inspectcli.training.settings import Recipe

FINE_TUNING = 0.4


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal (Jordan et al., 2024). torch's own Muon takes no convolutions."""

    def __init__(
        self, weights: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype, pool: Executor
    ) -> None:
        super().__init__(sorted(weights, key=Tensor.numel, reverse=True), {"lr": lr, "weight_decay": weight_decay})
        self.dtype, self.pool = dtype, pool
        self._replay: Replay | None = None
        for weight in self.param_groups[0]["params"]:
            self.state[weight]["momentum"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        settings = self.param_groups[0]
        weights, gradients = settings["params"], [weight.grad for weight in settings["params"]]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 0.1)
        torch._foreach_lerp_(gradients, momenta, 0.9)
        steps = self._on_card(gradients) if weights[0].is_cuda else list(self.pool.map(self._direction, gradients))
        torch._foreach_mul_(weights, 1 - settings["lr"] * settings["weight_decay"])
        torch._foreach_add_(weights, steps, alpha=-settings["lr"])

    def _on_card(self, gradients: list[Tensor]) -> list[Tensor]:
        self._replay = self._replay or Replay(
            lambda *each: list(map(self._direction, each)), [gradient.clone() for gradient in gradients]
        )
        torch._foreach_copy_(self._replay.inputs, gradients)
        return self._replay()

    def _direction(self, gradient: Tensor) -> Tensor:
        rows = gradient.permute(0, 2, 3, 1)  # Channels-last is the order in memory, so this flattens without a copy.
        return _orthogonal(rows.flatten(1).to(self.dtype)).view(rows.shape).permute(0, 3, 1, 2).to(gradient.dtype)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def optimisers_for(
    net: nn.Module, recipe: Recipe, dtype: torch.dtype, pool: Executor, *, inherited: bool = False
) -> list[torch.optim.Optimizer]:
    """A paper's optimiser, or ours. What is `inherited` from an earlier model, or comes from timm, moves less."""
    if recipe.optimiser != "muon":
        rate, decay = recipe.phases[0].rate, recipe.weight_decay
        if recipe.optimiser == "sgd":
            return [torch.optim.SGD(net.parameters(), rate, momentum=0.9, weight_decay=decay)]
        return [torch.optim.Adam(net.parameters(), rate, weight_decay=decay, fused=True)]
    scale = FINE_TUNING if inherited else 1
    taught = {weight for module in net.modules() if isinstance(module, Backbone) for weight in module.parameters()}
    # Convolutions that read pixels, give outputs or are grouped stay with AdamW, as do biases and norms.
    convolutions = [module for module in net.modules() if isinstance(module, nn.Conv2d) and module.weight not in taught]
    hidden = [conv.weight for conv in convolutions if conv.bias is None and conv.in_channels > 3 and conv.groups == 1]
    rest = [weight for weight in net.parameters() if all(weight is not other for other in hidden)]
    groups = [
        {
            "params": [weight for weight in rest if (weight in taught, weight.ndim > 1) == kind],
            "lr": scale * (3e-4 if kind[0] else 3e-3),
            "weight_decay": 0.05 * kind[1],
        }
        for kind in product((False, True), repeat=2)
    ]
    adam = torch.optim.AdamW([group for group in groups if group["params"]], betas=(0.9, 0.99), fused=True)
    return [Muon(hidden, 0.015 * scale, 0.05, dtype, pool), adam] if hidden else [adam]


@torch.no_grad()
def update_average(average: nn.Module, net: nn.Module, weight: float) -> None:
    """Move the averaged network's weights and statistics towards the live one's."""
    ours, theirs = ([t for t in module.state_dict().values() if t.is_floating_point()] for module in (average, net))
    torch._foreach_lerp_(ours, theirs, weight)
