"""Building blocks. Dense convolutions with ReLU run near a CPU's peak; depthwise ones and SiLU do not."""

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
