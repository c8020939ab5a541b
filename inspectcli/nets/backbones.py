"""Backbones from timm. Nothing is downloaded unless the user names weights."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import torch
from torch import Tensor, nn

from inspectcli.core.errors import InputError


def _timm() -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import timm

    return timm


@dataclass(frozen=True, slots=True)
class Weights:
    """What `--backbone` names: a timm model, and the file of its weights unless they are to be downloaded."""

    name: str
    file: Path | None = None

    @classmethod
    def named(cls, text: str) -> Self:
        """From a name, or a file that is called after its model or has the model's config.json beside it."""
        path, name = Path(text), text.removeprefix("timm/")
        if path.is_file():
            config = path.with_name("config.json")
            name = path.stem
            if not _timm().is_model(name) and config.exists():
                name = msgspec.json.decode(config.read_bytes()).get("architecture", name)
        if not _timm().is_model(name) or "/" in name:
            raise InputError(
                f"{text}: is not a timm model, nor a file called after one; "
                "give a name such as resnet18.a1_in1k, or a file such as resnet18.safetensors"
            )
        return cls(name, path if path.is_file() else None)

    def model(self, **arguments: Any) -> nn.Module:
        """The timm model with these weights."""
        source = {"file": str(self.file)} if self.file else None
        try:
            return _timm().create_model(self.name, pretrained=True, pretrained_cfg_overlay=source, **arguments)
        except Exception as error:  # The hub's client, safetensors and torch each raise their own kinds.
            cause = f"{type(error).__name__}: {str(error).partition('\n')[0]:.200}"
            if self.file:
                raise InputError(f"{self.file}: does not hold the weights of {self.name} ({cause})") from error
            raise InputError(
                f"{self.name}: cannot be downloaded ({cause}); fetch its weights elsewhere and name that file"
            ) from error

    def credit(self) -> dict[str, str]:
        """For the manifest's `pretrained`."""
        if self.file:
            return {"name": self.file.name, "licence": "that of the file"}
        return {"name": self.name, "licence": _timm().get_pretrained_cfg(self.name).license or "not stated"}


class Backbone(nn.Module):
    """The feature maps of a timm model at some strides, from (B, H, W, C) uint8 pictures.

    A network that keeps one as its `backbone` gets the weights of `--backbone`. `arguments` go to timm.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, strides: Sequence[int] = (8, 16, 32), channels: int = 3, **arguments: Any) -> None:
        super().__init__()
        self.arguments = {"features_only": True, "exportable": True, "in_chans": channels} | arguments
        try:
            with torch.device("meta"):
                offered = _timm().create_model(name, **self.arguments).feature_info.reduction()
            self.arguments["out_indices"] = [len(offered) - 1 - offered[::-1].index(stride) for stride in strides]
        except (RuntimeError, ValueError, TypeError) as error:
            raise InputError(
                f"--backbone {name}: gives no feature maps at strides {', '.join(map(str, strides))}; "
                "use a convolutional one, such as resnet18.a1_in1k"
            ) from error
        self.body = _timm().create_model(name, **self.arguments)
        self.channels: list[int] = self.body.feature_info.channels()
        for buffer, key in (("mean", "mean"), ("deviation", "std")):
            levels = 255 * torch.tensor(self.body.pretrained_cfg[key]).repeat(channels)[:channels]
            self.register_buffer(buffer, levels.view(1, -1, 1, 1))

    def fill(self, weights: Weights) -> None:
        self.body.load_state_dict(weights.model(**self.arguments).state_dict())

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return self.body((pictures.permute(0, 3, 1, 2).float() - self.mean) / self.deviation)
