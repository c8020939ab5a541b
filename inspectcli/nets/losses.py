"""The detector's loss, with task-aligned assignment (Feng et al., TOOD, 2021)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss

CANDIDATES = 10
SCORE_POWER, IOU_POWER = 0.5, 6
BOX_WEIGHT = 2.0
MIN_REACH = 4.1
"""A box thinner than a cell of the finest grid may hold no cell centre, so it claims those within this many pixels."""


class Targets(NamedTuple):
    """The objects of a whole batch, one row each, so that no picture is padded to the fullest one."""

    pictures: Tensor
    classes: Tensor
    boxes: Tensor


def detection_loss(centres: Tensor, boxes: Tensor, logits: Tensor, targets: Targets) -> dict[str, Tensor]:
    """Named losses for (A, 2) centres, (B, A, 4) boxes and (B, A, classes) logits."""
    cells, objects, quality = assign(centres, boxes.detach(), logits.detach(), targets)
    boxes, logits = boxes.flatten(0, 1), logits.flatten(0, 1)
    wanted = torch.zeros_like(logits)
    wanted[cells, targets.classes[objects]] = quality
    total = quality.sum().clamp(min=1)
    return {
        "class": functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / total,
        "box": BOX_WEIGHT * (complete_box_iou_loss(boxes[cells], targets.boxes[objects]) * quality).sum() / total,
    }


def assign(centres: Tensor, boxes: Tensor, logits: Tensor, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Give each object the cells inside it that already predict it best.

    Returns the chosen cells as indices into the flattened batch, the object of each, and the score it should have.
    """
    truth = targets.boxes[:, None]
    overlap = iou(boxes[targets.pictures], truth)
    middle, half = (truth[..., :2] + truth[..., 2:]) / 2, (truth[..., 2:] - truth[..., :2]) / 2
    inside = ((centres - middle).abs() < half.clamp(min=MIN_REACH)).all(-1)
    scores = logits[targets.pictures, :, targets.classes].sigmoid()
    fit, anchors = ((scores**SCORE_POWER * overlap**IOU_POWER + 1e-30) * inside).topk(CANDIDATES)
    objects, ranks = fit.nonzero(as_tuple=True)
    fit, anchors = fit[objects, ranks], anchors[objects, ranks]
    overlap, cells = overlap[objects, anchors], targets.pictures[objects] * len(centres) + anchors

    won = overlap >= _group_max(overlap, cells, len(boxes) * len(centres))  # A cell serves one object.
    cells, objects, fit, overlap = cells[won], objects[won], fit[won], overlap[won]
    # An object's best cell should score its best IoU, and the others in proportion to their fit.
    return cells, objects, fit / _group_max(fit, objects, len(truth)) * _group_max(overlap, objects, len(truth))


def _group_max(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """For each value, the largest in its group."""
    return values.new_zeros(count).scatter_reduce(0, groups, values, "amax")[groups]


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Of xyxy boxes that broadcast against each other."""
    sides = (torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])).relu()
    shared = sides[..., 0] * sides[..., 1]
    areas = [(box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (first, second)]
    return shared / (areas[0] + areas[1] - shared + 1e-7)
