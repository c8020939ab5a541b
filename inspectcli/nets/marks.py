"""A first layer that is not learnt: filters for lines, edges and spots, each against the texture round it.

Random filters take thousands of steps to stumble on a faint scratch, the more so if a label only says that it is
somewhere in the picture. These show it from the first step, in any light, and cost no backward pass.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.core.pixels import PADDING

STRIDE, CHANNELS = 4, 32
COLOURS = (1 / 3, 1 / 3, 1 / 3), (1, -1, 0), (0.5, 0.5, -1)
"""Grey, red against green, and yellow against blue."""
FAINTEST = 0.03
"""Added to the strength of the texture, so that the noise of a blank surface stays noise. It is two grey levels."""


class Marks(nn.Module):
    """From (B, H, W, 3) uint8 RGB to `CHANNELS` maps at `STRIDE`."""

    filters: Tensor
    colours: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", _filters())
        self.register_buffer("colours", torch.tensor(COLOURS)[..., None, None].repeat(1, 1, STRIDE, STRIDE) / STRIDE**2)
        self.norm = nn.BatchNorm2d(CHANNELS).requires_grad_(False)

    def forward(self, pictures: Tensor) -> Tensor:
        pixels = (pictures.float() - PADDING) / 64
        grey = functional.pad((pixels @ pixels.new_full((3,), 1 / 3))[:, None], (3, 2, 3, 2), mode="replicate")
        marks = functional.max_pool2d(functional.conv2d(grey, self.filters, stride=2), 2)
        colours = functional.conv2d(pixels.permute(0, 3, 1, 2), self.colours, stride=STRIDE)
        around = functional.avg_pool2d(torch.cat([marks.mean(1, True), colours], 1), 8, 4, 2, count_include_pad=False)
        around = functional.interpolate(around, colours.shape[2:], mode="bilinear")
        texture, stains = around[:, :1] + FAINTEST, colours - around[:, 1:]
        maps = torch.cat([marks / texture, stains / texture, -stains[:, :1] / texture, colours, texture.log()], 1)
        return self.norm(maps.contiguous(memory_format=torch.channels_last))


def _filters() -> Tensor:
    """(24, 1, 7, 7), each of sum 0 and norm 1: lines at 6 angles, edges at 4 and spots of 2 sizes, light and dark."""
    y, x = torch.meshgrid(*[torch.arange(-3.0, 4)] * 2, indexing="ij")
    shapes = [(-(x**2 + y**2) / (2 * spread**2)).exp() for spread in (0.8, 1.8)]
    shapes = [spot - spot.mean() for spot in shapes]
    for line, count in ((True, 6), (False, 4)):
        for angle in (math.pi * number / count for number in range(count)):
            across = (x * math.cos(angle) + y * math.sin(angle)) / 1.2
            along = (y * math.cos(angle) - x * math.sin(angle)) / 2.5
            bell = (-(across**2 + along**2) / 2).exp()
            shape = bell * (1 - across**2 if line else across)
            shapes.append(shape - bell * shape.sum() / bell.sum())
    light = torch.stack([shape / shape.norm() for shape in shapes])
    return torch.cat([light, -light])[:, None]
