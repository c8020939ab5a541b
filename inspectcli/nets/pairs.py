"""Networks that tell whether a bolt has turned, from (B, H, W, 2) uint8 close-ups: before, then after."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.nets import widened
from inspectcli.nets.backbones import Backbone

ANGLES, RADII = 96, 24


class PairNet(nn.Module):
    def predict(self, pictures: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logit of `loose`, and for a network that has them, logits for turns all the way round from 0."""
        raise NotImplementedError

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        return (self.predict(pictures)[0].sigmoid(),)


class PlainPair(PairNet):
    """Unrolls each close-up about its middle, where a turn is a shift, and correlates learnt features at every shift.

    The geometry is built in, so it has only to learn which features outlast a change of light.
    """

    grid: Tensor
    diagonals: Tensor

    def __init__(self, classes: int, width: float | None = None) -> None:
        super().__init__()
        first, second, third = (widened(channels, width) for channels in (16, 24, 32))
        self.features = nn.Sequential(
            *_ring_conv(1, first, 1),
            *_ring_conv(first, second, 1),
            *_ring_conv(second, third, 2),
            nn.Conv2d(third, first, 1),
        )
        self.sharpness = nn.Parameter(torch.tensor(2.5))
        self.head = nn.Sequential(nn.Linear(2 * ANGLES, 32), nn.ReLU(), nn.Linear(32, 1))
        # The grid goes a little more than once round, for the convolutions to use up.
        angles = torch.arange(-4, ANGLES + 4) * (2 * math.pi / ANGLES)
        grid = torch.linspace(0.2, 0.95, RADII)[:, None, None] * torch.stack([angles.cos(), -angles.sin()], dim=1)
        steps = torch.arange(ANGLES)
        self.register_buffer("grid", grid[None], persistent=False)
        self.register_buffer("diagonals", steps * ANGLES + (steps + steps[:, None]) % ANGLES, persistent=False)

    def predict(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(pictures.device.type, enabled=False):
            grey = (pictures.permute(0, 3, 1, 2).float() - 128) / 45
            rings = functional.grid_sample(grey, self.grid.expand(grey.shape[0], -1, -1, -1), align_corners=False)
        features = self.features(rings.reshape(-1, 1, *self.grid.shape[1:3])).float()
        with torch.autocast(pictures.device.type, enabled=False):
            features = (features - features.mean(dim=3, keepdim=True)).reshape(grey.shape[0], 2, -1, ANGLES)
            features = features / (features.square().sum(dim=(2, 3), keepdim=True) + 1e-4).sqrt()
            products = features[:, 0].transpose(1, 2) @ features[:, 1]
            alike = products.flatten(1)[:, self.diagonals].sum(dim=2)
            turns = alike * self.sharpness.exp()
            return self.head(torch.cat([2 * alike, 8 * turns.softmax(dim=1)], dim=1))[:, 0], turns


def _ring_conv(inputs: int, outputs: int, dilation: int) -> list[nn.Module]:
    """Halves the radii, and keeps every angle."""
    conv = nn.Conv2d(inputs, outputs, 3, (2, 1), (1, 0), (1, dilation), bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class SeResNextPair(PairNet):
    """Zhu's classifier: SE-ResNeXt-50 on the two close-ups, concatenated as channels."""

    def __init__(self, classes: int, backbone: str = "seresnext50_32x4d") -> None:
        super().__init__()
        self.backbone = Backbone(backbone, (32,), channels=2)
        self.head = nn.Linear(self.backbone.channels[0], 1)

    def predict(self, pictures: Tensor) -> tuple[Tensor, None]:
        return self.head(self.backbone(pictures)[0].mean(dim=(2, 3)))[:, 0].float(), None


class SiamesePair(PairNet):
    """The paper's baseline: one ResNet-50 describes each close-up, and their difference is classified."""

    def __init__(self, classes: int, backbone: str = "resnet50") -> None:
        super().__init__()
        self.backbone = Backbone(backbone, (32,), channels=1)
        self.head = nn.Linear(self.backbone.channels[0], 1)

    def predict(self, pictures: Tensor) -> tuple[Tensor, None]:
        apart = pictures.permute(0, 3, 1, 2).flatten(0, 1)[..., None]
        both = self.backbone(apart)[0].mean(dim=(2, 3)).reshape(-1, 2, self.head.in_features)
        return self.head((both[:, 0] - both[:, 1]).abs())[:, 0].float(), None
