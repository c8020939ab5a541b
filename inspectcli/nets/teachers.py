"""The large networks that a classifier can learn from: AlexNet, timm's models, or an earlier classifier."""

import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.core.errors import InputError
from inspectcli.nets.backbones import Weights

ALEXNET, ALEXNET_SIDE = "alexnet", 227
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Teacher(nn.Module):
    """A pretrained network up to its last pooling, with a new head. It has `features` and `head` as its student has."""

    def __init__(self, body: nn.Module, side: int | None, levels: dict[str, Any], classes: int) -> None:
        super().__init__()
        self.body, self.side = body, side
        for name, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(name, 255 * torch.tensor(levels[key]).view(1, 3, 1, 1))
        with torch.no_grad():
            length = self.eval().features(torch.zeros(1, 64, 64, 3)).shape[1]
        self.head = nn.Linear(length, classes)
        nn.init.zeros_(self.head.weight)

    def features(self, pictures: Tensor) -> Tensor:
        """(B, length) from (B, H, W, 3) uint8 RGB."""
        shades = (pictures.permute(0, 3, 1, 2).float() - self.get_buffer("mean")) / self.get_buffer("deviation")
        if self.side:
            shades = functional.interpolate(shades, (self.side, self.side), mode="bilinear")
        return self.body(shades)


def pretrained(text: str, classes: int) -> tuple[Teacher, dict[str, str]]:
    """The teacher that a name or a file of weights stands for, and its credit."""
    path = Path(text)
    if text == ALEXNET or (path.is_file() and path.name.lower().startswith(ALEXNET)):
        # Blocks are mirrored and shifted in training, so where in the 6 x 6 cells a feature lies means nothing.
        body = nn.Sequential(_alexnet(path if path.is_file() else None), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        credit = {"name": path.name, "licence": "that of the file" if path.is_file() else "that of torchvision's"}
        return Teacher(body, ALEXNET_SIDE, IMAGENET, classes), credit
    try:
        weights = Weights.named(text)
    except InputError as error:
        raise InputError(f"--teacher {error}, or alexnet, or a model from `inspect train classify`") from error
    model: Any = weights.model(num_classes=0)
    settings = model.pretrained_cfg
    side = settings["input_size"][-1] if settings.get("fixed_input_size") else None
    return Teacher(model, side, settings, classes), weights.credit()


def is_model_file(text: str) -> bool:
    """Whether this is a file of ours. torch's own files are zip archives too."""
    if text.endswith(".model") or not zipfile.is_zipfile(text):
        return text.endswith(".model")
    with zipfile.ZipFile(text) as archive:
        return "manifest.json" in archive.namelist()


def _alexnet(file: Path | None) -> nn.Module:
    from torchvision.models import AlexNet_Weights, alexnet

    with torch.device("meta"):  # Nearly all of its weights are in the layers that we drop.
        features = alexnet().features
    try:
        if file is None:
            weights = AlexNet_Weights.IMAGENET1K_V1.get_state_dict(check_hash=True)
        else:
            safe = file.suffix == ".safetensors"
            weights = safetensors.torch.load_file(file) if safe else torch.load(file, "cpu", weights_only=True)
        features.load_state_dict(
            {key: weights[f"features.{key}"].float() for key in features.state_dict()}, assign=True
        )
    except Exception as error:  # urllib, safetensors and torch each raise their own kinds.
        cause = f"{type(error).__name__}: {str(error).partition('\n')[0]:.200}"
        if file:
            raise InputError(f"{file}: does not hold the weights of torchvision's AlexNet ({cause})") from error
        raise InputError(
            f"alexnet: cannot be downloaded ({cause}); fetch torchvision's alexnet-owt-7be5be79.pth and name that file"
        ) from error
    return features
