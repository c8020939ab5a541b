"""The processes of one training under torchrun. A process that was started alone is a team of one.

Each learns from a batch of its own, and they average their gradients. The first one leads: it alone reads the clock,
validates and writes.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

PATIENCE = timedelta(hours=2)
"""How long the others wait while the leader validates or exports."""


@dataclass(frozen=True, slots=True)
class Team:
    rank: int = 0
    size: int = 1
    joined: bool = False

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def follow(self, modules: nn.Module) -> None:
        """Take the leader's weights."""
        for tensor in modules.state_dict().values() if self.joined else ():
            distributed.broadcast(packed := tensor.contiguous(), 0)
            tensor.copy_(packed)

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor with its mean over the team."""
        if self.joined:
            distributed.all_reduce(flat := torch.cat([tensor.flatten() for tensor in tensors]))
            parts = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
            torch._foreach_copy_(list(tensors), [part.view(t.shape) for part, t in zip(parts, tensors, strict=True)])

    def total(self, *numbers: float) -> list[float]:
        """Each number's sum over the team."""
        sums = torch.tensor(numbers, dtype=torch.float64)
        if self.joined:
            distributed.all_reduce(sums)
        return sums.tolist()

    def gathered[T](self, value: T) -> list[T]:
        """Everyone's value, the leader's first."""
        values: list[Any] = [value] * self.size
        if self.joined:
            distributed.all_gather_object(values, value)
        return values


def neighbours() -> tuple[int, int]:
    """This process's place among the team's on this machine, from 0, and how many those are."""
    if not distributed.is_torchelastic_launched():
        return 0, 1
    return int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])


@contextmanager
def joining(cuda: bool) -> Iterator[Team]:
    """Join the team that torchrun started, if it did. The others would only repeat the leader's messages."""
    if not distributed.is_torchelastic_launched():
        yield Team()
        return
    with ExitStack() as stack:
        if not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo", timeout=PATIENCE)
            stack.callback(distributed.destroy_process_group)
        if distributed.get_rank():
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.ERROR)
        yield Team(distributed.get_rank(), distributed.get_world_size(), joined=True)
