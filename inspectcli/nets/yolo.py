"""The papers' detectors: YOLOv3-tiny and YOLOv4, each with or without squeeze-and-excitation."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, complete_box_iou_loss

from inspectcli.nets import widened
from inspectcli.nets.backbones import Backbone
from inspectcli.nets.blocks import cell_corners
from inspectcli.nets.darknet import CspDarknet, SqueezeExcite, TinyDarknet, Unit
from inspectcli.nets.losses import Targets, iou

PER_CELL = 3
IGNORED_IOU = 0.5
"""A guess that overlaps an object this much is not taught that it is background."""


class Guesses(NamedTuple):
    """One row per anchor of every cell."""

    corners: Tensor
    strides: Tensor
    anchors: Tensor
    """Indices into the network's anchors."""
    raw: Tensor
    """(B, A, 5 + classes): x, y, width, height, objectness and classes, before their activations."""
    boxes: Tensor


class Yolo(nn.Module):
    """Three anchors a cell: centre = cell + sigmoid(t) and size = anchor x exp(t). `anchors` are by area."""

    STRIDES: Sequence[int]
    ALSO_MATCHED = 1.0
    """An object goes to the anchor that fits its size best, and to any that fit it better than this."""
    sizes: Tensor

    def __init__(self, classes: int, anchors: Sequence[Sequence[float]], channels: Sequence[int]) -> None:
        super().__init__()
        self.classes = classes
        self.register_buffer("sizes", torch.tensor(anchors, dtype=torch.float32), persistent=False)
        self.outputs = nn.ModuleList(_output(inputs, classes) for inputs in channels)

    def maps(self, pictures: Tensor) -> list[Tensor]:
        """What the output layers read, finest first."""
        raise NotImplementedError

    def box_loss(self, guesses: Guesses, pictures: Tensor, rows: Tensor, truth: Tensor) -> Tensor:
        raise NotImplementedError

    def predict(self, pictures: Tensor) -> Guesses:
        levels = []
        for level, (stride, features, output) in enumerate(
            zip(self.STRIDES, self.maps(pictures), self.outputs, strict=True)
        ):
            corners = cell_corners(features)[:, None].expand(-1, PER_CELL, 2) * stride
            anchors = (
                torch.zeros_like(corners[..., 0]) + torch.arange(PER_CELL, device=corners.device) + level * PER_CELL
            )
            raw = output(features).permute(0, 2, 3, 1).float()
            raw = raw.reshape(raw.shape[0], -1, 5 + self.classes)
            corners = corners.reshape(-1, 2)
            levels.append((corners, torch.full_like(corners, stride), anchors.flatten(), raw))
        corners, strides, anchors = (torch.cat([level[k] for level in levels]) for k in range(3))
        raw = torch.cat([level[3] for level in levels], 1)
        centres = corners + raw[..., :2].sigmoid() * strides
        halves = self.sizes[anchors] * raw[..., 2:4].clamp(max=5).exp() / 2
        return Guesses(corners, strides, anchors, raw, torch.cat([centres - halves, centres + halves], -1))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        guesses = self.predict(pictures)
        return guesses.boxes, guesses.raw[..., 4:5].sigmoid() * guesses.raw[..., 5:].sigmoid()

    def losses(self, guesses: Guesses, targets: Targets) -> dict[str, Tensor]:
        truth, raw = targets.boxes, guesses.raw
        fit = box_iou(*(functional.pad(sizes, (2, 0)) for sizes in (truth[:, 2:] - truth[:, :2], self.sizes)))
        chosen = (fit > self.ALSO_MATCHED).scatter(1, fit.argmax(1, keepdim=True), True)
        offsets = (truth[:, None, :2] + truth[:, None, 2:]) / 2 - guesses.corners
        in_cell = ((offsets >= 0) & (offsets < guesses.strides)).all(-1)
        objects, rows = (in_cell & chosen[:, guesses.anchors]).nonzero(as_tuple=True)
        pictures = targets.pictures[objects]

        near = iou(guesses.boxes.detach()[targets.pictures], truth[:, None]) > IGNORED_IOU
        counted = torch.zeros_like(raw[..., 4]).index_add_(0, targets.pictures, near.float()) == 0
        wanted = torch.zeros_like(raw[..., 4])
        wanted[pictures, rows], counted[pictures, rows] = 1, True
        logits = raw[pictures, rows, 5:]
        classes = functional.one_hot(targets.classes[objects], logits.shape[1]).float()
        sums = {
            "object": functional.binary_cross_entropy_with_logits(raw[..., 4], wanted, counted, reduction="sum"),
            "class": functional.binary_cross_entropy_with_logits(logits, classes, reduction="sum"),
            "box": self.box_loss(guesses, pictures, rows, truth[objects]),
        }
        return {name: total / max(1, len(rows)) for name, total in sums.items()}


class TinyYolo(Yolo):
    """YOLOv3-tiny. The wire-rope paper puts squeeze-and-excitation on its deepest map."""

    STRIDES = (16, 32)

    def __init__(
        self, classes: int, anchors: Sequence[Sequence[float]], se: bool, width: float, backbone: str | None = None
    ) -> None:
        narrow, middle, wide = (widened(channels, width) for channels in (128, 256, 512))
        super().__init__(classes, anchors, (middle, wide))
        self.backbone = Backbone(backbone, self.STRIDES) if backbone else TinyDarknet(width)
        early, late = self.backbone.channels
        self.neck = nn.Sequential(_attention(late, se), Unit(late, middle))
        self.up = nn.Sequential(Unit(middle, narrow), nn.Upsample(scale_factor=2.0))
        self.fine, self.coarse = Unit(narrow + early, middle, 3), Unit(middle, wide, 3)

    def maps(self, pictures: Tensor) -> list[Tensor]:
        early, late = self.backbone(pictures)
        late = self.neck(late)
        return [self.fine(torch.cat([self.up(late), early], 1)), self.coarse(late)]

    def box_loss(self, guesses: Guesses, pictures: Tensor, rows: Tensor, truth: Tensor) -> Tensor:
        """YOLOv3's: the squared error of the centre within its cell, and of the logarithms of the sides."""
        raw = guesses.raw[pictures, rows]
        centres = ((truth[:, :2] + truth[:, 2:]) / 2 - guesses.corners[rows]) / guesses.strides[rows]
        sides = ((truth[:, 2:] - truth[:, :2]) / self.sizes[guesses.anchors[rows]]).log()
        return 2 * ((raw[:, :2].sigmoid() - centres).square().sum() + (raw[:, 2:4] - sides).square().sum())


class Yolo4(Yolo):
    """CSPDarknet53, spatial pyramid pooling and PANet. The bridge-cable paper puts squeeze-and-excitation on the
    backbone's three maps and after both upsamplings."""

    STRIDES = (8, 16, 32)
    ALSO_MATCHED = 0.213

    def __init__(
        self, classes: int, anchors: Sequence[Sequence[float]], se: bool, width: float, backbone: str | None = None
    ) -> None:
        sizes = [widened(channels, width) for channels in (128, 256, 512)]
        super().__init__(classes, anchors, [2 * size for size in sizes])
        self.backbone = Backbone(backbone, self.STRIDES) if backbone else CspDarknet(width)
        given = self.backbone.channels
        self.laterals = nn.ModuleList(
            nn.Sequential(_attention(inputs, se), _alternating(inputs, size, count))
            for inputs, size, count in zip(given, sizes, (1, 1, 3), strict=True)
        )
        self.pooled = _alternating(4 * sizes[2], sizes[2], 3)
        self.ups = nn.ModuleList(
            nn.Sequential(Unit(sizes[k + 1], sizes[k]), nn.Upsample(scale_factor=2.0), _attention(sizes[k], se))
            for k in (0, 1)
        )
        self.after_ups = nn.ModuleList(_alternating(2 * sizes[k], sizes[k], 5) for k in (0, 1))
        self.downs = nn.ModuleList(Unit(sizes[k], sizes[k + 1], 3, 2) for k in (0, 1))
        self.after_downs = nn.ModuleList(_alternating(2 * sizes[k], sizes[k], 5) for k in (1, 2))
        self.heads = nn.ModuleList(Unit(size, 2 * size, 3) for size in sizes)

    def maps(self, pictures: Tensor) -> list[Tensor]:
        maps = [lateral(given) for lateral, given in zip(self.laterals, self.backbone(pictures), strict=True)]
        pools = [maps[2]]
        for _ in range(3):  # Pools of 5 in a row are the paper's pools of 5, 9 and 13.
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        maps[2] = self.pooled(torch.cat(pools, 1))
        for k in (1, 0):
            maps[k] = self.after_ups[k](torch.cat([maps[k], self.ups[k](maps[k + 1])], 1))
        for k in (0, 1):
            maps[k + 1] = self.after_downs[k](torch.cat([self.downs[k](maps[k]), maps[k + 1]], 1))
        return [head(features) for head, features in zip(self.heads, maps, strict=True)]

    def box_loss(self, guesses: Guesses, pictures: Tensor, rows: Tensor, truth: Tensor) -> Tensor:
        return 3 * complete_box_iou_loss(guesses.boxes[pictures, rows], truth, reduction="sum")


def _attention(channels: int, se: bool) -> nn.Module:
    return SqueezeExcite(channels) if se else nn.Identity()


def _alternating(inputs: int, size: int, count: int) -> nn.Sequential:
    """An odd number of convolutions: 1 x 1 down to `size`, 3 x 3 up to twice that, and so on."""
    return nn.Sequential(
        *(Unit(size, 2 * size, 3) if k % 2 else Unit(2 * size if k else inputs, size) for k in range(count))
    )


def _output(inputs: int, classes: int) -> nn.Conv2d:
    """Starts with the anchors as they are, and objectness under 1%."""
    conv = nn.Conv2d(inputs, PER_CELL * (5 + classes), 1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(torch.tensor([0.0] * 4 + [-5.0] + [0.0] * classes).repeat(PER_CELL))
    return conv
