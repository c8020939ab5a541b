"""Spreading one training step over a CPU's cores.

A small network's layers are too short to share out one by one: the cores spend their time meeting, and spin while
another program holds one of them. So each core takes its own part of the batch through the whole network.
"""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

SMALLEST_SHARE = 4


class Shares:
    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self.pool, self.count = pool, count
        self._replicas: dict[nn.Module, list[nn.Module]] = {}

    def backward(self, net: nn.Module, losses_of: Callable[[Any, int], dict[str, Tensor]]) -> dict[str, float]:
        """Give `net` the gradients of the mean over all shares of `losses_of(replica, share)`, and return it."""
        net.zero_grad()
        weights = [weight for weight in net.parameters() if weight.requires_grad]
        if net not in self._replicas:  # Replicas hold the same weights, but batch norm statistics of their own.
            same = {id(weight): weight for weight in net.parameters()}
            self._replicas[net] = [net, *(copy.deepcopy(net, dict(same)) for _ in range(self.count - 1))]

        def one(share: int) -> tuple[dict[str, Tensor], tuple[Tensor, ...]]:
            losses = losses_of(self._replicas[net][share], share)
            total = torch.stack(list(losses.values())).sum() / self.count
            gradients = torch.autograd.grad(total, weights, materialize_grads=True)
            return {name: loss.detach() for name, loss in losses.items()}, gradients

        losses, gradients = zip(*(self.pool.map(one, range(self.count)) if self.count > 1 else [one(0)]), strict=True)
        sums = [torch.empty_like(weight) for weight in weights]  # Fused optimisers need the weight's own layout.
        torch._foreach_copy_(sums, gradients[0])
        for others in gradients[1:]:
            torch._foreach_add_(sums, others)
        for weight, gradient in zip(weights, sums, strict=True):
            weight.grad = gradient
        return {name: sum(each[name].item() for each in losses) / self.count for name in losses[0]}


@contextmanager
def sharing(batch: int, threads: int) -> Iterator[Shares]:
    """As many equal shares of a batch as there are threads for. Threads left over work inside the layers."""
    count = max(n for n in range(1, max(1, min(threads, batch // SMALLEST_SHARE)) + 1) if batch % n == 0)
    before = torch.get_num_threads()
    torch.set_num_threads(threads // count)
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(threads // count,)) as pool:
            yield Shares(pool, count)
    finally:
        torch.set_num_threads(before)
