"""The default classifier: plain convolutions, or a timm backbone, pooled by both mean and maximum.

The mean tells textures apart. The maximum keeps a defect of a few pixels, which a large picture's mean would drown.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.core.pixels import PADDING
from inspectcli.nets.backbones import Backbone
from inspectcli.nets.blocks import Conv, Residual

FIRST_STRIDE = 8


class Edges(nn.Conv2d):
    """A first convolution of which half the filters sum to 0 in each colour.

    Brightness swamps a free filter's response. These see only texture, which batch norm then brings to full strength.
    """

    def forward(self, input: Tensor) -> Tensor:
        free, edges = self.weight.chunk(2)
        weight = torch.cat([free, edges - edges.mean(dim=(2, 3), keepdim=True)])
        return functional.conv2d(input, weight, None, self.stride, self.padding)


class PlainClassifier(nn.Module):
    """`size` is a block's width and height. `widths` are the channels at strides 2, 4, 8 and so on."""

    def __init__(
        self, classes: int, size: Sequence[int], widths: Sequence[int] = (), backbone: str | None = None
    ) -> None:
        super().__init__()
        self.size = size
        if backbone:
            self.backbone = Backbone(backbone)
            channels = self.backbone.channels
        else:
            first = Edges(3, widths[0], 3, 2, 1, bias=False), nn.BatchNorm2d(widths[0]), nn.ReLU(inplace=True)
            self.stem = nn.Sequential(*first, Conv(widths[0], widths[1], stride=2))
            self.stages = nn.ModuleList(
                nn.Sequential(Conv(inputs, width, stride=2), Residual(width)) for inputs, width in pairwise(widths[1:])
            )
            channels = list(widths[2:])
        self.length = 2 * sum(channels)
        self.head = nn.Linear(self.length, classes)
        self.turned = nn.Linear(self.length, classes)
        """Added to `head` for training samples that were turned by a right angle. So those still teach the features,
        while classes such as cracks along and across stay apart."""
        for weight in (*self.head.parameters(), *self.turned.parameters()):
            nn.init.zeros_(weight)

    def _levels(self, pictures: Tensor) -> list[Tensor]:
        if hasattr(self, "backbone"):
            return self.backbone(pictures)
        features = self.stem((pictures.permute(0, 3, 1, 2).float() - PADDING) / 64)
        return [features := stage(features) for stage in self.stages]

    def features(self, pictures: Tensor) -> Tensor:
        """(B, length) from (B, H, W, 3) uint8 RGB blocks."""
        pooled = [
            (level.mean(dim=(2, 3)), functional.adaptive_max_pool2d(level, 1).flatten(1))
            for level in self._levels(pictures)
        ]
        return _joined(pooled)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        """(B, blocks, classes) scores, row by row, for the blocks of a frame that overlap by half."""
        pooled = []
        for number, level in enumerate(self._levels(pictures)):
            cells = [-(-side // (FIRST_STRIDE << number)) for side in self.size[::-1]]
            step = [max(1, count // 2) for count in cells]
            pooled.append((functional.avg_pool2d(level, cells, step), functional.max_pool2d(level, cells, step)))
        return (self.head(_joined(pooled).flatten(2).transpose(1, 2)).float().softmax(-1),)


def _joined(pooled: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Means and maxima, brought to about the same range round 0."""
    return torch.cat([part for mean, peak in pooled for part in (mean - 0.5, peak / 3 - 1)], 1)
