"""The default deblurring network: a small U-Net that never works above a quarter of the picture's resolution."""

from torch import Tensor, nn
from torch.nn import functional

from inspectcli.nets import widened

CELL = 4
GREY_LEVELS = 16
"""What one unit is worth, going in and coming out."""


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


class PlainRestorer(nn.Module):
    """From (B, H, W, 3) uint8 pictures to the change that restores them, in grey levels."""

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
