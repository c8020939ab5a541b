"""The default classifier: plain convolutions on fixed filters, or a timm backbone, pooled by both mean and maximum.

The mean tells textures apart. The maximum keeps a defect of a few pixels, which a large picture's mean would drown.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.core.pixels import PADDING
from inspectcli.nets import marks
from inspectcli.nets.backbones import Backbone
from inspectcli.nets.blocks import Conv, Residual

FOLLOWING = 0.15
"""How far the statistics of the pooled features move towards those of each batch."""


class Edges(nn.Conv2d):
    """The first convolution of models from before 0.3.0. Half of its filters sum to 0 in each colour."""

    def forward(self, input: Tensor) -> Tensor:
        free, edges = self.weight.chunk(2)
        weight = torch.cat([free, edges - edges.mean(dim=(2, 3), keepdim=True)])
        return functional.conv2d(input, weight, None, self.stride, self.padding)


class Neck(nn.Module):
    """Standardises (B, length, rows, columns) pooled features, and adds a hidden layer's to them.

    A maximum differs little between pictures beside its mean, so as it comes it is learnt from slowly. The hidden
    layer lets a mark count on one kind of surface and not on another.
    """

    def __init__(self, length: int, hidden: int) -> None:
        super().__init__()
        # Parameters, unlike buffers, are the same for all shares of a batch. A share is too small for batch norm.
        self.mean, self.variance = (nn.Parameter(torch.full((length, 1, 1), at), False) for at in (0.0, 1.0))
        self.hidden = nn.Conv2d(length, hidden, 1, bias=False)

    def forward(self, pooled: Tensor) -> Tensor:
        self._latest = pooled.detach() if self.training else None
        standard = (pooled - self.mean) * (self.variance + 1e-3).rsqrt()
        return torch.cat([standard / 2, self.hidden(standard).relu()], 1)

    def follow(self, step: int) -> None:
        """Move the statistics towards those of the latest samples."""
        assert self._latest is not None
        variance, mean = torch.var_mean(self._latest.float(), 0)
        torch._foreach_lerp_([self.mean, self.variance], [mean, variance], max(FOLLOWING, 1 / (step + 1)))


class PlainClassifier(nn.Module):
    """`size` is a block's width and height, and `widths` are the channels at strides 8, 16 and so on.

    Models from before 0.3.0 have no `hidden` layer. Their first two `widths` are those of a learnt stem.
    """

    def __init__(
        self,
        classes: int,
        size: Sequence[int],
        widths: Sequence[int] = (),
        hidden: int = 0,
        backbone: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.finest = size, marks.STRIDE if hidden else 8
        if backbone:
            self.backbone = Backbone(backbone)
            channels = self.backbone.channels
        elif hidden:
            self.marks, channels = marks.Marks(), [marks.CHANNELS, *widths]
            self.stages = _stages(channels)
        else:
            first = Edges(3, widths[0], 3, 2, 1, bias=False), nn.BatchNorm2d(widths[0]), nn.ReLU(inplace=True)
            self.stem = nn.Sequential(*first, Conv(widths[0], widths[1], stride=2))
            self.stages, channels = _stages(widths[1:]), list(widths[2:])
        self.neck = Neck(2 * sum(channels), hidden) if hidden else nn.Identity()
        self.length = 2 * sum(channels) + hidden
        self.head = nn.Linear(self.length, classes)
        self.turned = nn.Linear(self.length, classes)
        """Added to `head` for training samples that were turned by a right angle. So those still teach the features,
        while classes such as cracks along and across stay apart."""
        for weight in (*self.head.parameters(), *self.turned.parameters()):
            nn.init.zeros_(weight)

    def _levels(self, pictures: Tensor) -> list[Tensor]:
        if hasattr(self, "backbone"):
            return self.backbone(pictures)
        if hasattr(self, "marks"):
            return [features := self.marks(pictures), *[features := stage(features) for stage in self.stages]]
        features = self.stem((pictures.permute(0, 3, 1, 2).float() - PADDING) / 64)
        return [features := stage(features) for stage in self.stages]

    def features(self, pictures: Tensor) -> Tensor:
        """(B, length) from (B, H, W, 3) uint8 RGB blocks."""
        levels = self._levels(pictures)
        pooled = [(level.mean((2, 3), True), functional.adaptive_max_pool2d(level, 1)) for level in levels]
        return self.neck(_joined(pooled)).flatten(1)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        """(B, blocks, classes) scores, row by row, for the blocks of a frame that overlap by half."""
        pooled = []
        for number, level in enumerate(self._levels(pictures)):
            cells = [-(-side // (self.finest << number)) for side in self.size[::-1]]
            step = [max(1, count // 2) for count in cells]
            pooled.append((functional.avg_pool2d(level, cells, step), functional.max_pool2d(level, cells, step)))
        return (self.head(self.neck(_joined(pooled)).flatten(2).transpose(1, 2)).float().softmax(-1),)


def _stages(channels: Sequence[int]) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(Conv(inputs, width, stride=2), Residual(width)) for inputs, width in pairwise(channels)
    )


def _joined(pooled: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Means and maxima, brought to about the same range round 0."""
    return torch.cat([part for mean, peak in pooled for part in (mean - 0.5, peak / 3 - 1)], 1)
