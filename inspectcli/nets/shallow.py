"""The student of Zheng and Song's crane steel paper. Its layers' widths and kernels are not given, so they are ours."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

KERNELS = (5, 3, 4, 4)
"""They leave 7 x 7 cells of a 100 x 100 block, which the paper's 7 x 7 branch reads whole."""
GREY = 0.299, 0.587, 0.114
SMALLEST = 52
"""The side that leaves one cell."""


class ShallowCnn(nn.Module):
    """Four convolutions with sigmoids, three max-pools and one fully connected layer, on a grey block less its mean."""

    def __init__(self, classes: int, size: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for number, (inputs, outputs, kernel) in enumerate(zip((1, *widths[:-1]), widths, KERNELS, strict=True)):
            # Batch norm, which folds into the convolution on export, keeps the sigmoids out of their flat ends.
            layers += [nn.Conv2d(inputs, outputs, kernel, bias=False), nn.BatchNorm2d(outputs)]
            # Pooling before the sigmoid gives the same result from a quarter of the exponentials.
            layers += [nn.MaxPool2d(2), nn.Sigmoid()] if number < 3 else [nn.Sigmoid()]
        self.body = nn.Sequential(*layers)
        width, height = ((side - SMALLEST) // 8 + 1 for side in size)
        self.length = widths[-1] * width * height
        self.head = nn.Linear(self.length, classes)
        nn.init.zeros_(self.head.weight)
        for side in (1, 2):
            shades = torch.eye(side**2).view(-1, 1, side, side) * torch.tensor(GREY).view(1, 3, 1, 1) / 64
            self.register_buffer(f"shades{side}", shades, persistent=False)

    def features(self, pictures: Tensor) -> Tensor:
        """(B, length) from (B, H, W, 3) uint8 RGB blocks."""
        side = 1 if self.training else 2
        shades = self.get_buffer(f"shades{side}")
        with torch.autocast(pictures.device.type, enabled=False):  # 16 bits would round faint marks away.
            grey = functional.conv2d(pictures.permute(0, 3, 1, 2).float(), shades, stride=side)
        grey = grey - grey.mean(dim=(1, 2, 3), keepdim=True)
        return (self.body(grey) if self.training else self.body[3:](self._pooled(grey))).flatten(1) - 0.5

    def _pooled(self, squares: Tensor) -> Tensor:
        """What the first three layers give, from a picture whose 2 x 2 squares are four channels.

        A convolution of one channel leaves most of a CPU's vector idle. This one for each place in a pool does not.
        """
        conv, norm = cast("Any", self.body[:2])
        weight, bias = fuse_conv_bn_weights(
            conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        shifted = (functional.pad(weight, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1))
        # Going through lists makes them constants of the exported graph, as 8-bit weights must be.
        *kernels, offsets = (
            squares.new_tensor(each.tolist()) if torch.onnx.is_in_onnx_export() else each
            for each in (*(functional.pixel_unshuffle(own, 2) for own in shifted), bias)
        )
        return reduce(torch.maximum, (functional.conv2d(squares, kernel, offsets) for kernel in kernels))

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        """(B, 1, classes) scores."""
        return (self.head(self.features(pictures)).float().softmax(-1)[:, None],)
