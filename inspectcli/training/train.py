"""`train`: from labelled pictures to a model file."""

import logging
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from inspectcli.core.errors import InputError, counted
from inspectcli.core.pool import cores
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.files import absolute, refuse_overwrite, scratch
from inspectcli.io.model_file import Model, load_model, save_model
from inspectcli.nets import ARCHITECTURES
from inspectcli.runtime.engines import Device
from inspectcli.training import checkpoint, loop
from inspectcli.training.budget import Budget
from inspectcli.training.checkpoint import State
from inspectcli.training.data import prepare
from inspectcli.training.detect import DetectTask
from inspectcli.training.hardware import Hardware
from inspectcli.training.plan import plan_for
from inspectcli.training.shares import sharing

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 10


def train(
    task: str,
    data: Stream,
    model: str | os.PathLike[str],
    *,
    val: Stream | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    size: int | None = None,
    arch: str | None = None,
    seed: int | None = None,
    resume: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    started: float | None = None,
    on_progress: Callable[[float, float], None] = lambda progress, loss: None,
) -> Model:
    """Train a model, write it to the path `model` and return it.

    `minutes` count from the call, or from `started` by `time.monotonic`. `on_progress` gets the share done and the
    loss after each step. If some pictures fail, the model is made from the rest and `PicturesFailed` is raised.
    """
    started = time.monotonic() if started is None else started
    if task != "detect":
        raise InputError(f"{task} is not a task that can be trained; use detect")
    if arch not in (None, *ARCHITECTURES):
        raise InputError(f"there is no architecture called {arch}; use {', '.join(ARCHITECTURES)}")
    if any(value is not None and not 0 < value < math.inf for value in (minutes, epochs, size)):
        raise InputError("--minutes, --epochs and --size must be above 0")
    path = absolute(model)
    saved = checkpoint.path_for(path)
    _check_dest(path, [*data.header.inputs, *(val.header.inputs if val else ())])
    settings: dict[str, Any] = {"minutes": minutes, "epochs": epochs, "size": size, "arch": arch, "seed": seed}
    state = _resumed(saved, settings) if resume else None
    if state:
        settings = state.settings
    else:
        settings |= {"seed": seed or 0, "minutes": minutes or (None if epochs else DEFAULT_MINUTES)}
        if saved.exists():
            log.warning("%s: starting afresh, as --resume was not given", saved)

    failures = Failures()
    dataset = prepare(data, val, settings["seed"], failures)
    if settings.setdefault("data", fingerprint := dataset.fingerprint()) != fingerprint:
        raise InputError(f"{saved}: was trained on other pictures or labels; give the same ones, or leave out --resume")
    state = state or State(settings, msgspec.to_builtins(plan_for(dataset.train, size, settings["minutes"], epochs)))
    steps = settings["epochs"] and math.ceil(settings["epochs"] * len(dataset.train) / state.plan["batch"])
    budget = Budget(steps, settings["minutes"] and settings["minutes"] * 60, started, state.spent)
    hardware = Hardware.find(device)
    with sharing(state.plan["batch"], (threads or cores()) if hardware.device == "cpu" else 1) as shares:
        job = DetectTask(dataset, state, hardware, shares, budget, failures)
        if resume:
            checkpoint.restore(saved, job.modules, job.optimisers)
            log.info("resuming at step %d, %.0f%% of the way", state.step, 100 * state.progress)
        log.info(
            "training on %s of %s at %d px, in windows of %d px, %d a batch, on %s",
            *(counted(len(dataset.train), "picture"), counted(len(dataset.classes), "class")),
            *(job.plan.size, job.plan.window, job.plan.batch, hardware),
        )
        loop.run(job, state, budget, saved, on_progress)

        training = {
            "pictures": len(dataset.train),
            "largest_side": max(max(record.width, record.height) for record in dataset.train),
            "data_sha256": fingerprint,
            "seed": settings["seed"],
            "minutes": settings["minutes"],
            "epochs": round(state.step / job.steps_per_epoch, 1),
            "steps": state.step,
            "best_step": state.best_step,
            "window": job.plan.window,
            "batch": job.plan.batch,
            "hardware": str(hardware),
        }
        save_model(job.finish(path, training))
    saved.unlink(missing_ok=True)
    if budget.left < 0:
        log.warning("starting, validating and exporting need more than --minutes %g here", settings["minutes"])
    result = load_model(path)
    _summarise(result)
    failures.raise_any()
    return result


def _check_dest(path: Path, inputs: list[Path]) -> None:
    """Find out now, not after the training, that the model cannot or must not be written."""
    refuse_overwrite(path, inputs)
    scratch(path).close()
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(2) != b"PK" and path.suffix != ".model":
                raise InputError(f"{path}: exists and is not a model, so it is not replaced; the order is DATA MODEL")


def _resumed(saved: Path, given: dict[str, Any]) -> State:
    """The saved state. Of its settings only the total time may change."""
    state = checkpoint.read_state(saved)
    used = state.settings | {"size": state.plan["size"], "arch": state.plan["architecture"]["name"]}
    for name, value in given.items():
        if name != "minutes" and value not in (None, used[name]):
            raise InputError(f"{saved}: was not started with --{name} {value}; leave that out, or leave out --resume")
    state.settings["minutes"] = given["minutes"] or used["minutes"]
    return state


def _summarise(model: Model) -> None:
    figures = model.manifest.validation
    log.info(
        "wrote %s: ap50 %.3f and ap %.3f on %s; at its thresholds, recall %.3f with %.2f false alarms a picture",
        *(model.path, figures["ap50"], figures["ap"], counted(figures["pictures"], "validation picture")),
        *(figures["recall"], figures["false_alarms_per_picture"]),
    )
