"""The default detector: a plain residual backbone, a top-down pyramid and an anchor-free head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.core.pixels import PADDING
from inspectcli.nets.backbones import Backbone
from inspectcli.nets.blocks import Conv, Residual, cell_corners
from inspectcli.nets.losses import Targets, detection_loss

STRIDES = (8, 16, 32)


class PlainDetector(nn.Module):
    """Every cell of three grids predicts class scores and its distances to the four edges of a box."""

    def __init__(
        self,
        classes: int,
        pyramid: int,
        stem: Sequence[int] = (),
        widths: Sequence[int] = (),
        depths: Sequence[int] = (),
        backbone: str | None = None,
    ) -> None:
        super().__init__()
        if backbone:
            self.backbone = Backbone(backbone, STRIDES)
            widths = self.backbone.channels
        else:
            self.stem = nn.Sequential(Conv(3, stem[0], stride=2), Conv(stem[0], stem[1], stride=2))
            self.stages = nn.ModuleList(
                nn.Sequential(Conv(inputs, width, stride=2), *(Residual(width) for _ in range(depth)))
                for inputs, width, depth in zip((stem[1], *widths[:-1]), widths, depths, strict=True)
            )
        self.laterals = nn.ModuleList(Conv(width, pyramid, kernel=1) for width in widths)
        self.heads = nn.ModuleList(Conv(pyramid, pyramid) for _ in widths)
        self.outputs = nn.ModuleList(_output(pyramid, classes) for _ in widths)

    def _maps(self, pictures: Tensor) -> list[Tensor]:
        if hasattr(self, "backbone"):
            return self.backbone(pictures)
        maps = [self.stem((pictures.permute(0, 3, 1, 2).float() - PADDING) / 64)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def predict(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (B, H, W, 3) uint8 RGB, with sides a multiple of 32: (A, 2) cell centres, (B, A, 4) xyxy pixel boxes
        and (B, A, classes) logits."""
        levels = [lateral(features) for lateral, features in zip(self.laterals, self._maps(pictures), strict=True)]
        for level in (1, 0):
            levels[level] = levels[level] + functional.interpolate(levels[level + 1], scale_factor=2.0)
        centres, reaches, logits = [], [], []
        for stride, features, head, output in zip(STRIDES, levels, self.heads, self.outputs, strict=True):
            cells = output(head(features)).permute(0, 2, 3, 1).flatten(1, 2).float()
            centres.append((cell_corners(features) + 0.5) * stride)
            reaches.append(cells[..., :4].clamp(max=6).exp() * stride)
            logits.append(cells[..., 4:])
        centre, reach = torch.cat(centres), torch.cat(reaches, 1)
        return centre, torch.cat([centre - reach[..., :2], centre + reach[..., 2:]], -1), torch.cat(logits, 1)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes and scores: what the exported graph of every detector gives."""
        _, boxes, logits = self.predict(pictures)
        return boxes, logits.sigmoid()

    def losses(self, guesses: tuple[Tensor, Tensor, Tensor], targets: Targets) -> dict[str, Tensor]:
        return detection_loss(*guesses, targets)


def _output(inputs: int, classes: int) -> nn.Conv2d:
    """Starts with boxes about five cells wide and scores near 1%."""
    conv = nn.Conv2d(inputs, 4 + classes, 1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(torch.tensor([1.0] * 4 + [-4.5] * classes))
    return conv
