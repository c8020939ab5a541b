"""Small deblurring U-Nets that never work above a quarter of the picture's resolution."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.nets import widened

CELL = 4
GREY_LEVELS = 16
"""What one unit is worth, going in and coming out."""
LIGHT, VALUES, ZERO = 16, 24, 128
"""A cell's brightnesses, those with its colours, and the byte that stands for no difference."""
FIRST_SHARE = 0.6
"""How much of a draft an untrained network takes."""


class Gated(nn.Module):
    """A residual block in which half of the features scale the others, so that the blur found can steer a filter."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gather = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.gate = nn.Conv2d(channels, channels, 1, bias=False)
        self.mix = nn.Conv2d(channels, channels, 1, bias=False)
        nn.init.zeros_(self.mix.weight)

    def forward(self, features: Tensor) -> Tensor:
        gathered = self.gather(features)
        return features + self.mix(gathered * self.gate(gathered.relu()).sigmoid())


class Finisher(nn.Module):
    """The default. From uint8 cells of a picture's detail and its draft's changes, to the change that restores it.

    It says how much of the draft to take at each pixel, and adds its own corrections.
    """

    SIDE, MARGIN = 512, 32

    def __init__(self, classes: int = 0, width: float | None = None) -> None:
        super().__init__()
        fine, middle, coarse = (widened(channels, width) for channels in (24, 32, 48))
        self.stem, self.gauge = nn.Conv2d(2 * VALUES, fine, 1, bias=False), nn.Conv2d(2, fine, 1)
        self.middle = nn.Sequential(nn.Conv2d(fine, middle, 2, 2, bias=False), Gated(middle))
        self.coarse = nn.Sequential(
            nn.Conv2d(middle, coarse, 2, 2, bias=False),
            *(Gated(coarse) for _ in range(2)),
            nn.Conv2d(coarse, middle, 1, bias=False),
        )
        self.middle_up = nn.Conv2d(middle, fine, 1, bias=False)
        self.fine_up = Gated(fine)
        self.own, self.share = nn.Conv2d(fine, VALUES, 1), nn.Conv2d(fine, VALUES, 1)
        for values in (*self.own.parameters(), self.share.weight):
            nn.init.zeros_(values)
        nn.init.constant_(cast(Tensor, self.share.bias), FIRST_SHARE)
        self.means = nn.Buffer(torch.eye(2).repeat_interleave(VALUES, 0) / VALUES, persistent=False)

    def forward(self, cells: Tensor) -> tuple[Tensor]:
        # The channels stay last until a convolution reads them: OpenVINO would copy them for anything else.
        both = cells.float() - ZERO
        energies = (both * both @ self.means).permute(0, 3, 1, 2)
        energies = functional.avg_pool2d(energies, 3, 1, 1, count_include_pad=False)
        # Contrast is taken out, and told apart, so that what is learnt on one part holds for all.
        contrast = (energies[:, :1] + energies[:, 1:] + 4).sqrt()
        fine = self.stem(both.permute(0, 3, 1, 2)) * (2 / contrast) + self.gauge((energies + 1).log() / 2 - 1.5)
        middle = self.middle(fine)
        middle = self.middle_up(middle + _doubled(self.coarse(middle)))
        fine = self.fine_up(fine + _doubled(middle))
        draft = (cells[..., VALUES:].float() - ZERO).permute(0, 3, 1, 2)
        return ((self.own(fine) * contrast + self.share(fine) * draft).permute(0, 2, 3, 1),)


class PlainRestorer(nn.Module):
    """The network of models written before 0.3. From (B, H, W, 3) uint8 pictures to the change that restores them."""

    SIDE, MARGIN = 1536, 128

    def __init__(self, classes: int = 0, width: float | None = None) -> None:
        super().__init__()
        fine, middle, coarse = (widened(channels, width) for channels in (48, 64, 96))
        self.stem = nn.Conv2d(3 * CELL**2, fine, 1, bias=False)
        self.fine = Gated(fine)
        self.middle = nn.Sequential(nn.Conv2d(fine, middle, 2, 2, bias=False), Gated(middle), Gated(middle))
        self.coarse = nn.Sequential(
            nn.Conv2d(middle, coarse, 2, 2, bias=False),
            *(Gated(coarse) for _ in range(2)),
            nn.Conv2d(coarse, middle, 1, bias=False),
        )
        self.middle_up = nn.Sequential(Gated(middle), Gated(middle), nn.Conv2d(middle, fine, 1, bias=False))
        self.fine_up = nn.Sequential(Gated(fine), Gated(fine))
        self.head = nn.Conv2d(fine, 3 * CELL**2, 1)
        for values in self.head.parameters():
            nn.init.zeros_(values)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        # Cells are gathered and spread while channels are last, where a row of a cell is one run of memory.
        batch, height, width, _ = pictures.shape
        rows, columns = height // CELL, width // CELL
        cells = pictures.reshape(batch, rows, CELL, columns, 3 * CELL).transpose(2, 3)
        cells = cells.reshape(batch, rows, columns, 3 * CELL**2).permute(0, 3, 1, 2)
        # Brightness dwarfs detail and says nothing of blur. Left in, it takes most of a short training to cancel.
        cells = cells.float()
        fine = self.fine(
            self.stem((cells - functional.avg_pool2d(cells, 5, 1, 2, count_include_pad=False)) / GREY_LEVELS)
        )
        middle = self.middle(fine)
        middle = self.middle_up(middle + _doubled(self.coarse(middle)))
        change = self.head(self.fine_up(fine + _doubled(middle))) * GREY_LEVELS
        change = change.permute(0, 2, 3, 1).reshape(batch, rows, columns, CELL, 3 * CELL).transpose(2, 3)
        return (change.reshape(batch, height, width, 3),)


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2)
