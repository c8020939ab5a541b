"""DeepLabV3+ (Chen et al., 2018) as the missing-pin paper sets it up: Xception at output stride 16, rates 5, 9, 17."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.nets.backbones import Backbone
from inspectcli.nets.blocks import Conv
from inspectcli.nets.segmenter import output_layer

POOLED = 33
"""The cells across the paper's 513 px crop. The image-level branch averages over that many, not over its whole input,
so what it sees does not depend on where a photo is cut into tiles."""


class Separable(nn.Sequential):
    """An atrous 3 x 3 convolution of each channel alone, then a 1 x 1 across them."""

    def __init__(self, inputs: int, outputs: int, rate: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, inputs, 3, padding=rate, dilation=rate, groups=inputs, bias=False),
            nn.BatchNorm2d(inputs),
            nn.ReLU(inplace=True),
            Conv(inputs, outputs, kernel=1),
        )


class DeepLab(nn.Module):
    def __init__(self, classes: int, cell: int, backbone: str, rates: Sequence[int], width: int) -> None:
        super().__init__()
        self.cell = cell
        self.backbone = Backbone(backbone, (4, 16), output_stride=16)
        fine, deep = self.backbone.channels
        pooled = nn.Sequential(
            Conv(deep, width, kernel=1),
            nn.AvgPool2d((POOLED, 1), 1, (POOLED // 2, 0), count_include_pad=False),
            nn.AvgPool2d((1, POOLED), 1, (0, POOLED // 2), count_include_pad=False),
        )
        self.pyramid = nn.ModuleList([Conv(deep, width, kernel=1), *(Separable(deep, width, r) for r in rates), pooled])
        self.projection = Conv(len(self.pyramid) * width, width, kernel=1)
        self.detail = Conv(fine, 48, kernel=1)
        self.decoder = nn.Sequential(Separable(width + 48, width), Separable(width, width))
        self.output = output_layer(width, classes)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        """As the plain segmenter's."""
        fine, deep = self.backbone(pictures)
        deep = _enlarged(self.projection(torch.cat([branch(deep) for branch in self.pyramid], 1)), 4)
        logits = self.output(self.decoder(torch.cat([deep, self.detail(fine)], 1))).float()
        return (_enlarged(logits, 4 // self.cell),)


def _enlarged(features: Tensor, factor: int) -> Tensor:
    return features if factor == 1 else functional.interpolate(features, scale_factor=float(factor), mode="bilinear")
