"""Training a deblurring network: the default one on its error alone, the paper's against a discriminator too."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from inspectcli.core.errors import InputError, counted
from inspectcli.core.pixels import to_grey8
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.model_file import Manifest
from inspectcli.metrics.pictures import psnr, ssim
from inspectcli.nets.gan import Discriminator
from inspectcli.nets.restorer import LIGHT, ZERO
from inspectcli.ops.blur.diagnosis import glance
from inspectcli.ops.tiling import STRIDE
from inspectcli.runtime.dense import Tiler
from inspectcli.runtime.engines import Engine
from inspectcli.runtime.restorer import FINISHER, restored
from inspectcli.training import job
from inspectcli.training.blur_data import BLURRED, SHARP, Pair, Tiles, records_of
from inspectcli.training.data import Dataset, divide
from inspectcli.training.settings import Phase, Plan, Preset, Recipe, Settings

log = logging.getLogger(__name__)

type Scores = list[tuple[Pair, np.ndarray]]
"""Each validation pair, and what the network makes of it."""

GAN = "deblur-gan"
WINDOW, GAN_WINDOW, LARGEST_WINDOW = 128, 96, 1024
ADVERSARIAL = 0.1
"""The weight of the adversarial loss beside the content loss, which is in grey levels."""
CRITIC_RATE = 1e-4


class Job(job.Job[Plan, Scores]):
    TASK = "deblur"
    ARCHITECTURES = (FINISHER, GAN)
    PRESETS = {
        "wire-rope": Preset(
            Settings(arch=GAN, epochs=250),
            Recipe("adam", (Phase(0.5, 5e-4, 4), Phase(0.7, 5e-5, 4), Phase(1, 5e-6, 4))),
        )
    }
    OUTPUTS = {"change": ("batch", "height", "width")}
    MAX_LOSS = 0.1

    @classmethod
    def read(cls, source: str | os.PathLike[str], **options: Any) -> Stream:
        if not options.get("format") and Path(source, BLURRED).is_dir():  # Or the two would be read as classes.
            options["format"] = "pictures"
        return super().read(source, **options)

    @classmethod
    def prepare(cls, data: Stream, val: Stream | None, settings: Settings, failures: Failures) -> Dataset:
        if settings.size and (settings.size % STRIDE or settings.size > LARGEST_WINDOW):
            raise InputError(f"--size is the side of a training window: a multiple of {STRIDE} up to {LARGEST_WINDOW}")
        records = records_of(data, "DATA", failures)
        if SHARP not in records[0].attributes:
            log.info("DATA has no %s/ beside %s/, so its pictures are taken as sharp and blurred here", BLURRED, SHARP)
        return Dataset([], *divide(records, records_of(val, "--val", failures) if val else [], settings.seed or 0))

    @classmethod
    def plan_for(cls, data: Dataset, settings: Settings, earlier: Manifest | None) -> Plan:
        window = settings.size or (earlier.input_size if earlier else GAN_WINDOW if settings.arch == GAN else WINDOW)
        architecture = {"name": settings.arch, "width": settings.width}
        return Plan(architecture=architecture, size=window, window=window, batch=8 if settings.arch == GAN else 16)

    def __init__(self, run: job.Run) -> None:
        super().__init__(run)
        drafted = self.plan.architecture["name"] == FINISHER
        self.tiles = Tiles(self.data.train, self.plan.window, self.seed, self.failures, drafted=drafted)
        if drafted:  # Scaling by contrast leaves 8 bits too coarse, by about 1 dB.
            self.precisions.remove("int8")
        self.tiler = Tiler(self.net.SIDE, self.net.MARGIN)
        self.critic: nn.Module | None = None
        self._judged: list[tuple[float, Tensor, Tensor]] = []
        if self.plan.architecture["name"] == GAN:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(self.seed)
                self.modules["critic"] = self.critic = Discriminator(self.plan.architecture["width"])
            self.critic.to(self.hardware.device)
            self.optimisers.append(torch.optim.Adam(self.critic.parameters(), CRITIC_RATE, betas=(0.5, 0.999)))

    def samples(self, first: int, count: int) -> Sequence[Tensor]:
        pairs = [self.tiles.sample(number) for number in range(first, first + count)]
        return [torch.from_numpy(np.stack(half)) for half in zip(*pairs, strict=True)]

    def losses(self, net: Any, *batch: Tensor) -> dict[str, Tensor]:
        blurred, sharp = batch
        with self.hardware.autocast():
            (change,) = net(blurred)
        made = (ZERO if self.tiles.drafted else blurred) + change.float()
        errors = (made - sharp).square().mean((1, 2))
        if self.tiles.drafted:
            # An error in a cell's brightness or in either colour difference shows about as much in R, G and B.
            # The logarithm is PSNR's: harm to a sharp or plain window counts as much as help to a hard one.
            return {"content": 4.34 * (errors[:, :LIGHT].mean(1) + 2 * errors[:, LIGHT:].mean(1) + 4).log().mean()}
        content = (errors.mean(1) + 0.25).sqrt().mean()
        if not self.critic:
            return {"content": content}
        self._judged.append((content.item(), made.detach(), sharp))
        with self.hardware.autocast():
            verdict = self.critic(made)
        return {"content": content, "adversarial": ADVERSARIAL * softplus(-verdict.float()).mean()}

    def descend(self) -> None:
        if self.critic:
            _, made, sharp = zip(*sorted(self._judged, key=lambda each: each[0]), strict=True)  # Threads race.
            self._judged.clear()
            self.critic.zero_grad()
            with self.hardware.autocast():
                false, real = self.critic(torch.cat(made)), self.critic(torch.cat(sharp))
            (softplus(false.float()).mean() + softplus(-real.float()).mean()).backward()
        super().descend()

    def score(self, engine: Engine) -> Scores:
        def run(record: Record) -> tuple[Pair, np.ndarray] | None:
            pair = self.tiles.validation(record)
            return (pair, restored(engine, self.tiler, pair.blurred, pair.draft)) if pair else None

        if not (results := self.validated(run, lambda _: job.FEWEST_VALIDATED // 10)):
            raise InputError("no validation picture can be read; restore the pictures named above")
        return [result for _, result in results]

    def headlines(self, scores: Scores) -> dict[str, float]:
        return {"psnr": fmean(psnr(pair.sharp, made) for pair, made in scores)}

    def examples(self) -> Iterator[np.ndarray]:
        return (np.ascontiguousarray(self.tiles.sample(number)[0][None]) for number in range(64))

    def describe(self, manifest: Manifest, scores: Scores) -> str:
        figures = self.headlines(scores) | {
            "ssim": fmean(ssim(pair.sharp, made) or 0 for pair, made in scores),
            "psnr_blurred": fmean(psnr(pair.sharp, pair.blurred) for pair, _ in scores),
            "psnr_median_filter": fmean(psnr(pair.sharp, cv2.medianBlur(pair.blurred, 3)) for pair, _ in scores),
        }
        manifest.validation = figures | {"pictures": len(scores)}
        manifest.tiling, manifest.preprocessing = {"side": self.tiler.side, "margin": self.tiler.margin}, []
        if not self.tiles.drafted or SHARP in self.data.train[0].attributes:
            # Of blur of all kinds, the default network learns too little to be of use without a kernel.
            manifest.thresholds = {"blur": _least_blur(scores)}
        if figures["psnr"] < figures["psnr_blurred"] + 0.1:
            log.warning("the model does not improve the validation pictures; train for longer, or check the pairs")
        return (
            f"psnr {figures['psnr']:.2f} dB on {counted(len(scores), 'validation picture')}, against "
            f"{figures['psnr_blurred']:.2f} as they were and {figures['psnr_median_filter']:.2f} after a median filter"
        )


def _least_blur(scores: Scores) -> float:
    """The measure under which a picture is passed as sharp. It lets none pass where blurred pictures look sharp at
    a glance, as a moving rope before a still background does."""
    glances = [glance(to_grey8(pair.blurred)) for pair, _ in scores]
    extents = [np.inf if suspect or not edges else edges.extent for edges, suspect in glances]
    return round(min(4.0, 0.9 * float(np.quantile(extents, 0.2, method="lower"))), 2)
