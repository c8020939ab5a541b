"""Building blocks. Dense convolutions with ReLU run near a CPU's peak; depthwise ones and SiLU do not."""

import torch
from torch import Tensor, nn


class Conv(nn.Sequential):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )


class Residual(nn.Module):
    """One convolution, added to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = Conv(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features.add(self.conv(features))


def cell_corners(features: Tensor) -> Tensor:
    """The (H x W, 2) column and row of each cell of a map, row by row."""
    rows, columns = (torch.arange(side, device=features.device) for side in features.shape[2:])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], -1).view(-1, 2)
