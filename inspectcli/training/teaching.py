"""Learning from a teacher, after Zheng and Song: it is fine-tuned first, and then tells what it sees in each block."""

import logging
import math
import time
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectcli.core.errors import InputError
from inspectcli.io.model_file import load_model
from inspectcli.nets import teachers
from inspectcli.runtime.torch_engine import TorchEngine
from inspectcli.training.block_set import BlockSet
from inspectcli.training.budget import Budget
from inspectcli.training.hardware import Hardware
from inspectcli.training.settings import Recipe
from inspectcli.training.shares import Shares

log = logging.getLogger(__name__)

FEATURES = 200
WEIGHT = 10
"""Brings the mean feature loss of an untaught student to about its classification loss."""
BATCH = 32
BODY_RATE, HEAD_RATE = 2e-4, 2e-3
MOST_EPOCHS = 5
TUNING_TIME, TELLING_TIME = 0.3, 0.2
"""The shares of the time left that each may take."""


class Lessons(nn.Module):
    """The teacher's features for each block, from 0 to 1; NaN where it had no time. The checkpoint keeps them."""

    features: Tensor

    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.register_buffer("features", torch.full((blocks, FEATURES), math.nan, dtype=torch.float16))


def feature_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """The cross-entropy of the student's branch against the teacher's features.

    It is taken less its least possible value, so that 0 means agreement.
    """
    known, wanted = ~wanted.isnan(), wanted.float().nan_to_num(0.5)
    least = -(torch.xlogy(wanted, wanted) + torch.xlogy(1 - wanted, 1 - wanted))
    excess = functional.binary_cross_entropy_with_logits(logits.float(), wanted, reduction="none") - least
    return WEIGHT * (excess * known).sum() / known.sum().clamp(min=1)


def open_teacher(text: str, classes: int) -> tuple[nn.Module, dict[str, str] | None]:
    """A teacher, and the credit for any pretrained weights in it."""
    if not teachers.is_model_file(text):
        return teachers.pretrained(text, classes)
    model = load_model(text)
    model.require("classify")
    return TorchEngine.of(model, "cpu").net, model.manifest.pretrained


def fine_tune(teacher: Any, blocks: BlockSet, samples: int, budget: Budget, hardware: Hardware, shares: Shares) -> None:
    """Train a pretrained teacher on so many samples, or for its share of the time."""
    groups = [{"params": teacher.body.parameters()}, {"params": teacher.head.parameters()}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    count, start, seconds = max(4, BATCH // shares.count), time.monotonic(), max(1, TUNING_TIME * budget.left)
    step, progress, loss = 0, 0.0, 0.0

    def losses_of(net: Any, share: int) -> dict[str, Tensor]:
        pictures, indices, _ = blocks.samples((step * shares.count + share) * count, count, turning=False)
        with hardware.autocast():
            logits = net.head(net.features(torch.from_numpy(pictures).to(hardware.device)))
        labels = torch.from_numpy(blocks.labels[indices]).to(hardware.device)
        return {"class": functional.cross_entropy(logits.float(), labels, label_smoothing=0.1)}

    teacher.train()
    while progress < 1:
        for group, peak in zip(optimiser.param_groups, (BODY_RATE, HEAD_RATE), strict=True):
            group["lr"] = peak * Recipe().rate(step, progress)
        loss = shares.backward(teacher, losses_of)["class"]
        optimiser.step()
        step += 1
        progress = max(step * count * shares.count / samples, (time.monotonic() - start) / seconds)
    log.info("the teacher is fine-tuned: %d steps, to a loss of %.3f", step, loss)


def tell(teacher: Any, blocks: BlockSet, budget: Budget, hardware: Hardware, shares: Shares) -> Tensor:
    """(blocks, `FEATURES`): those of the teacher's pooled features that vary most, standardised and squashed."""
    teacher.eval()
    stop = time.monotonic() + TELLING_TIME * budget.left
    order = np.random.default_rng(blocks.seed).permutation(len(blocks.places)).tolist()

    @torch.inference_mode()
    def look(indices: tuple[int, ...]) -> dict[int, Tensor]:
        if indices[0] != order[0] and time.monotonic() > stop:
            return {}
        if not (own := {index: pixels for index in indices if (pixels := blocks.block(index)) is not None}):
            return {}
        with hardware.autocast():
            features = teacher.features(torch.from_numpy(np.stack(list(own.values()))).to(hardware.device))
        return dict(zip(own, features.float().cpu(), strict=True))

    seen = {
        index: row for part in shares.pool.map(look, batched(order, BATCH, strict=False)) for index, row in part.items()
    }
    if len(seen) < len(order):
        log.info("to fit the time, the teacher sees %d of the %d blocks", len(seen), len(order))
    if not seen or not (features := torch.stack(list(seen.values()))).isfinite().all():
        raise InputError("--teacher: its features are not numbers; check its weights, or leave it out")
    features = features[:, features.std(0, correction=0).argsort(descending=True)[:FEATURES]]
    lessons = Lessons(len(order)).features
    standard = (features - features.mean(0)) / (features.std(0, correction=0) + 1e-6)
    lessons[list(seen), : features.shape[1]] = standard.sigmoid().half()
    return lessons
