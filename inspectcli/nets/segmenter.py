"""The default segmenter: a plain residual encoder, a top-down decoder, and sub-pixel outputs."""

from collections.abc import Iterable, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.core.masks import IGNORE
from inspectcli.core.pixels import PADDING
from inspectcli.nets.backbones import Backbone
from inspectcli.nets.blocks import Conv, Residual
from inspectcli.nets.marks import CHANNELS, Marks

FINEST = 4
"""The stride of the decoder's last map. Finer maps would cost more than all the rest, so each of its cells gives the
logits of the pixels that it covers."""
GAIN = 4
"""Lets the output layer grow as fast as the layers before it learn. Without it, short trainings blur outlines."""


class Encoder(nn.Module):
    """Feature maps from stride 4 on. Those of the fixed filters join the first, except in models from before 0.3.0."""

    def __init__(self, stem: int, widths: Sequence[int], depths: Sequence[int], marks: bool) -> None:
        super().__init__()
        self.stem = Conv(3, stem, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(Conv(inputs, width, stride=2), *(Residual(width) for _ in range(depth)))
            for inputs, width, depth in zip((stem, *widths[:-1]), widths, depths, strict=True)
        )
        if marks:
            self.marks, self.mix = Marks(), Conv(CHANNELS, widths[0], kernel=1)
        self.channels = list(widths)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        (down, *residuals), *later = cast("Iterable[nn.Sequential]", self.stages)
        features = down(self.stem((pictures.permute(0, 3, 1, 2).float() - PADDING) / 64))
        if hasattr(self, "marks"):
            features = features + self.mix(self.marks(pictures))
        for residual in residuals:
            features = residual(features)
        return [features, *[features := stage(features) for stage in later]]


class PlainSegmenter(nn.Module):
    """Nothing in it pools over the whole picture, so tiles give what one pass would."""

    def __init__(
        self,
        classes: int,
        cell: int,
        decoder: Sequence[int],
        stem: int = 0,
        widths: Sequence[int] = (),
        depths: Sequence[int] = (),
        marks: bool = False,
        backbone: str | None = None,
    ) -> None:
        super().__init__()
        self.cell = cell
        strides = [FINEST << level for level in range(len(decoder) + 1)]
        self.backbone = Backbone(backbone, strides) if backbone else Encoder(stem, widths, depths, marks)
        *finer, coarsest = self.backbone.channels
        self.laterals = nn.ModuleList(
            nn.Identity() if inputs == width else Conv(inputs, width, kernel=1)
            for inputs, width in zip(finer, decoder, strict=True)
        )
        self.narrowings = nn.ModuleList(
            Conv(inputs, width, kernel=1) for inputs, width in zip((*decoder[1:], coarsest), decoder, strict=True)
        )
        self.blends = nn.ModuleList(Conv(width, width) for width in decoder)
        self.output = output_layer(decoder[0], classes, (FINEST // cell) ** 2)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        """From (B, H, W, 3) uint8 RGB, with sides a multiple of 32: (B, 1 + classes, H / cell, W / cell) logits."""
        *finer, features = self.backbone(pictures)
        for level in reversed(range(len(finer))):
            above = functional.interpolate(self.narrowings[level](features), scale_factor=2.0)
            features = self.blends[level](self.laterals[level](finer[level]) + above)
        logits, split = functional.conv2d(features, GAIN * self.output.weight, self.output.bias), FINEST // self.cell
        if split > 1:  # The channels are a group of classes for each place in a cell, which is what --init expects.
            batch, _, rows, columns = logits.shape
            logits = logits.view(batch, split, split, -1, rows, columns).permute(0, 3, 4, 1, 5, 2)
            logits = logits.reshape(batch, -1, rows * split, columns * split)
        return (logits.float(),)


def output_layer(inputs: int, classes: int, places: int = 1) -> nn.Conv2d:
    """Starts by calling everything background."""
    conv = nn.Conv2d(inputs, places * (1 + classes), 1)
    conv.weight = nn.Parameter(0.01 * torch.randn(1 + classes, inputs, 1, 1).repeat(places, 1, 1, 1))
    conv.bias = nn.Parameter(torch.tensor([3.0] + [0.0] * classes).repeat(places))
    return conv


def mask_losses(logits: Tensor, labels: Tensor, *, dice: bool) -> dict[str, Tensor]:
    """Cross-entropy over the (B, H, W) uint8 labels that are not ignored, and Dice, in which a rare class counts as
    much as a common one."""
    logs = logits.contiguous().flatten(2).log_softmax(1)
    labels = labels.flatten(1)[:, None]
    truth = (labels == torch.arange(logs.shape[1], dtype=torch.uint8, device=labels.device)[:, None]).float()
    counted = (labels != IGNORE).float()
    losses = {"pixels": -(logs * truth).sum() / counted.sum().clamp(min=1)}
    if dice:
        chances, truth = logs[:, 1:].exp() * counted, truth[:, 1:]
        sizes = truth.sum((0, 2))
        overlap = 2 * (chances * truth).sum((0, 2)) / (chances.sum((0, 2)) + sizes + 1)
        losses["dice"] = ((1 - overlap) * (sizes > 0)).sum() / (sizes > 0).sum().clamp(min=1)
    return losses
