"""All that a stopped training needs to go on, in one safetensors file beside the model."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import nn

from inspectcli.core.errors import InputError
from inspectcli.io.files import publish


class State(msgspec.Struct):
    """Where a training stands. Its randomness follows from the seed and `seen`, so none is stored."""

    task: str
    settings: dict[str, Any]
    data: str
    """The data's fingerprint."""
    plan: dict[str, Any]
    step: int = 0
    seen: int = 0
    """How many samples have been learnt from."""
    progress: float = 0
    spent: float = 0
    validated_at: float = 0
    validation_pictures: int | None = None
    best: float | None = None
    best_step: int = 0
    losses: list[float] = []
    """On the validation pictures, where the recipe stops early."""


def path_for(model: Path) -> Path:
    return model.with_name(f"{model.name}.resume")


def save(path: Path, state: State, modules: nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> None:
    tensors = {f"modules.{name}": tensor for name, tensor in modules.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, entries in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{number}.{index}.{name}": tensor for name, tensor in entries.items()}
    publish(path, weight_bytes(tensors, {"state": msgspec.json.encode(state).decode()}))


def weight_bytes(tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def read_state(path: Path) -> State:
    if not path.exists():
        raise InputError(f"{path}: no stopped training is saved here; check the name, or leave out --resume")
    try:
        with safetensors.safe_open(path, "pt") as file:
            return msgspec.json.decode(file.metadata()["state"], type=State)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or from another release; leave out --resume to start again") from error


def restore(path: Path, modules: nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> None:
    tensors = safetensors.torch.load(path.read_bytes())
    modules.load_state_dict({name: tensors[f"modules.{name}"] for name in modules.state_dict()})
    for number, optimiser in enumerate(optimisers):
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        entries: defaultdict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            if key.startswith(f"optimiser.{number}."):
                index, name = int(key.split(".")[2]), key.split(".")[3]
                # Fused kernels need each moment laid out in memory as its weight is.
                entries[index][name] = torch.empty_like(weights[index]).copy_(tensor) if tensor.ndim else tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(entries)})
