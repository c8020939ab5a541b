"""The blocks and backbones of YOLOv3-tiny and YOLOv4. Each backbone takes uint8 pictures and gives feature maps."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from inspectcli.nets import widened


class Unit(nn.Sequential):
    """Convolution, batch norm, and leaky ReLU or Mish."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, mish: bool = False) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs),
            nn.Mish() if mish else nn.LeakyReLU(0.1, inplace=True),
        )


class SqueezeExcite(nn.Module):
    """Weighs each channel by what the whole map shows (Hu, Shen and Sun, 2018)."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        squeezed = max(4, channels // reduction)
        self.gate = nn.Sequential(
            nn.Conv2d(channels, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, channels, 1), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features.mean((2, 3), keepdim=True))


def _shades(pictures: Tensor) -> Tensor:
    return pictures.permute(0, 3, 1, 2).float() / 255


class TinyDarknet(nn.Module):
    """Seven convolutions between max-pools. Gives the maps at strides 16 and 32."""

    def __init__(self, width: float) -> None:
        super().__init__()
        sizes = [3, *(widened(16 << power, width) for power in range(7))]
        units = [Unit(inputs, outputs, 3) for inputs, outputs in pairwise(sizes)]
        self.early = nn.Sequential(units[0], *(layer for unit in units[1:5] for layer in (nn.MaxPool2d(2), unit)))
        self.late = nn.Sequential(nn.MaxPool2d(2), units[5], nn.ZeroPad2d((0, 1, 0, 1)), nn.MaxPool2d(2, 1), units[6])
        self.channels = [sizes[5], sizes[7]]

    def forward(self, pictures: Tensor) -> list[Tensor]:
        early = self.early(_shades(pictures))
        return [early, self.late(early)]


class CrossStage(nn.Module):
    """Halves a map, then takes one part of it through residual blocks and the other past them."""

    def __init__(self, inputs: int, outputs: int, blocks: int, part: int) -> None:
        super().__init__()
        self.down = Unit(inputs, outputs, 3, 2, mish=True)
        self.past, self.into = (Unit(outputs, part, mish=True) for _ in range(2))
        self.blocks = nn.ModuleList(
            nn.Sequential(Unit(part, outputs // 2, mish=True), Unit(outputs // 2, part, 3, mish=True))
            for _ in range(blocks)
        )
        self.out, self.join = Unit(part, part, mish=True), Unit(2 * part, outputs, mish=True)

    def forward(self, features: Tensor) -> Tensor:
        features = self.down(features)
        through = self.into(features)
        for block in self.blocks:
            through = through + block(through)
        return self.join(torch.cat([self.out(through), self.past(features)], 1))


class CspDarknet(nn.Module):
    """CSPDarknet53. Gives the maps at strides 8, 16 and 32."""

    def __init__(self, width: float) -> None:
        super().__init__()
        sizes = [widened(32 << power, width) for power in range(6)]
        self.stem = Unit(3, sizes[0], 3, mish=True)
        self.stages = nn.ModuleList(
            CrossStage(sizes[k], sizes[k + 1], blocks, sizes[k + 1] // (2 if k else 1))
            for k, blocks in enumerate((1, 2, 8, 8, 4))
        )
        self.channels = sizes[3:]

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = [self.stem(_shades(pictures))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[3:]
