"""The deblurring GAN of the wire-rope paper (Qu, Chen, Chang and Zhou), whose text gives its blocks but no sizes."""

from itertools import pairwise

from torch import Tensor, nn

from inspectcli.nets import widened
from inspectcli.nets.blocks import Conv

BLOCKS = 9


class Block(nn.Module):
    """Two convolutions, added to their input. Batch norm, unlike instance norm, gives the same result tile by tile."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            Conv(channels, channels), nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


def _up(inputs: int, outputs: int) -> nn.Module:
    # A kernel that the stride divides leaves no chequerboard.
    return nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def _scaled(pictures: Tensor) -> Tensor:
    return pictures.permute(0, 3, 1, 2).float() / 127.5 - 1


class Generator(nn.Module):
    """From (B, H, W, 3) uint8 pictures to the change that restores them, in grey levels."""

    SIDE, MARGIN = 512, 96

    def __init__(self, classes: int = 0, width: float | None = None) -> None:
        super().__init__()
        fine, middle, coarse = (widened(channels, width) for channels in (64, 128, 256))
        self.down = nn.Sequential(Conv(3, fine, 7), Conv(fine, middle, stride=2), Conv(middle, coarse, stride=2))
        self.blocks = nn.Sequential(*(Block(coarse) for _ in range(BLOCKS)))
        self.up = nn.Sequential(_up(coarse, middle), _up(middle, fine))
        self.head = nn.Conv2d(fine, 3, 7, padding=3)
        for values in self.head.parameters():
            nn.init.zeros_(values)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        change = self.head(self.up(self.blocks(self.down(_scaled(pictures)))))
        return (change.tanh().permute(0, 2, 3, 1) * 127.5,)


class Discriminator(nn.Module):
    """From (B, H, W, 3) pictures on a scale of 0 to 255 to the logits that they are real."""

    def __init__(self, width: float | None = None) -> None:
        super().__init__()
        channels = [3, *(widened(count, width) for count in (32, 64, 128, 256))]
        stages = (
            nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.LeakyReLU(0.2), nn.MaxPool2d(2))
            for inputs, outputs in pairwise(channels)
        )
        self.features = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(2), nn.Flatten())
        self.verdict = nn.Sequential(nn.Linear(4 * channels[-1], 128), nn.LeakyReLU(0.2), nn.Linear(128, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.verdict(self.features(_scaled(pictures)))[:, 0]
