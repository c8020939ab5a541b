"""`train`: from labelled pictures to a model file."""

import logging
import os
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgspec
from msgspec.structs import replace

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.files import absolute, refuse_overwrite, scratch
from inspectcli.io.model_file import Model, load_model, save_model
from inspectcli.nets.backbones import Weights
from inspectcli.runtime.engines import Device
from inspectcli.training import checkpoint, loop
from inspectcli.training.budget import Budget
from inspectcli.training.checkpoint import State
from inspectcli.training.data import Dataset
from inspectcli.training.hardware import Hardware
from inspectcli.training.job import Job, Run
from inspectcli.training.settings import SHARED, Plan, Recipe, Settings
from inspectcli.training.shares import sharing
from inspectcli.training.team import Team, joining

log = logging.getLogger(__name__)

type Kind = type[Job[Any, Any]]

TASKS = ("detect", "segment", "classify", "pair", "deblur")
DEFAULT_MINUTES = 10


def job_for(task: str) -> Kind:
    if task not in TASKS:
        raise InputError(f"{task} is not a task that can be trained; use {', '.join(TASKS)}")
    return resolve_name(f"inspectcli.training.{task}:Job")


def train(
    task: str,
    data: Stream | str | os.PathLike[str],
    model: str | os.PathLike[str],
    *,
    val: Stream | str | os.PathLike[str] | None = None,
    resume: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    started: float | None = None,
    on_progress: Callable[[float, float], None] = lambda progress, loss: None,
    **options: Any,
) -> Model:
    """Train a model, write it to the path `model` and return it. `options` are the fields of `Settings`.

    `minutes` count from the call, or from `started` by `time.monotonic`. `on_progress` gets the share done and the
    loss after each step. If some pictures fail, the model is made from the rest and `PicturesFailed` is raised.
    """
    started = time.monotonic() if started is None else started
    kind, path = job_for(task), absolute(model)
    given = Settings(**{name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in options.items()})
    hardware = Hardware.find(device, threads)
    with joining(hardware.cuda) as team:
        data = data if isinstance(data, Stream) else kind.read(data)
        val = val if val is None or isinstance(val, Stream) else kind.read(val)
        data, val = data.whole("train"), val and val.whole("--val")
        _train(kind, data, val, path, given, resume, hardware, team, started, on_progress)
    return load_model(path)


def _train(
    kind: Kind, data: Stream, val: Stream | None, path: Path, given: Settings, resume: bool, hardware: Hardware,
    team: Team, started: float, on_progress: Callable[[float, float], None],
) -> None:  # fmt: skip
    task, saved = kind.TASK, checkpoint.path_for(path)
    state = _resumed(saved, task, given) if resume else None
    settings = msgspec.convert(state.settings, Settings) if state else _settled(kind, given)
    files = [absolute(name) for name in (settings.init, settings.backbone, settings.teacher, settings.anchors) if name]
    _check_dest(path, [*data.header.inputs, *(val.header.inputs if val else ()), *files])
    earlier = _earlier(task, settings)
    if saved.exists() and not resume:
        log.warning("%s: starting afresh, as --resume was not given", saved)

    failures = Failures()
    dataset = kind.prepare(data, val, settings, failures)
    if state and state.data != dataset.fingerprint():
        raise InputError(f"{saved}: was trained on other pictures or labels; give the same ones, or leave out --resume")
    if not state:
        plan = msgspec.to_builtins(_plan(kind, dataset, settings, earlier))
        state = State(task, msgspec.to_builtins(settings), dataset.fingerprint(), plan)
    if len({msgspec.json.encode((each.data, each.plan, each.step)) for each in team.gathered(state)}) > 1:
        raise InputError("the processes see different data or saved states; give them one command and one shared disk")
    recipe = kind.PRESETS[settings.preset].recipe if settings.preset else Recipe()
    budget = Budget(None, settings.minutes and settings.minutes * 60, started, state.spent)
    batches = [phase.batch or state.plan["batch"] for phase in recipe.phases] or [state.plan["batch"]]
    with sharing(min(batches), 1 if hardware.cuda else hardware.threads) as shares:
        job = kind(Run(dataset, settings, recipe, state, hardware, shares, team, budget, failures, earlier))
        budget.samples = settings.epochs and settings.epochs * job.epoch
        if resume:
            checkpoint.restore(saved, job.modules, job.optimisers)
            log.info("resuming at step %d, %.0f%% of the way", state.step, 100 * state.progress)
        log.info(
            "training %s on %s%s at %d px, in windows of %d px, %d a batch, on %s",
            *(job.plan.architecture["name"], counted(len(dataset.train), "picture")),
            f" of {counted(len(dataset.classes), 'class')}" if dataset.classes else "",
            *(job.plan.size, job.plan.window, job.batch * team.size),
            f"{hardware} in {team.size} processes" if team.size > 1 else hardware,
        )
        loop.run(job, saved, on_progress)
        for error in chain.from_iterable(team.gathered(failures.errors)):
            if error not in failures.errors:
                failures.add(error)
        if team.leads:
            trained, summary = job.finish(path, _history(job, earlier))
            save_model(trained)
            saved.unlink(missing_ok=True)
            if budget.left < 0:
                log.warning("starting, validating and exporting need more than --minutes %g here", settings.minutes)
            log.info("wrote %s: %s", path, summary)
    team.gathered(None)  # torchrun ends the whole team as soon as one process fails, so all wait for the file.
    if team.leads:
        failures.raise_any()


def _settled(kind: Kind, given: Settings) -> Settings:
    """The user's settings, filled up from the preset and the defaults."""
    if foreign := [f"--{name}" for name in given.given() if name not in SHARED | kind.OPTIONS]:
        raise InputError(f"train {kind.TASK} does not take {some(foreign)}; leave that out")
    if given.preset not in (None, *kind.PRESETS):
        raise InputError(f"there is no preset called {given.preset} for {kind.TASK}; use {', '.join(kind.PRESETS)}")
    if given.arch not in (None, "plain", *kind.ARCHITECTURES):
        names = ", ".join(["plain", *kind.ARCHITECTURES[1:]])
        raise InputError(f"there is no architecture called {given.arch} for {kind.TASK}; use {names}")
    if given.init and (fixed := [f"--{name}" for name in ("backbone", "width", "anchors") if name in given.given()]):
        raise InputError(f"--init keeps the earlier model's network, so leave out {some(fixed)}")
    preset = kind.PRESETS[given.preset].settings if given.preset else Settings()
    if given.minutes:  # A time that the user gives replaces the paper's length.
        preset = replace(preset, epochs=None)
    settings = replace(replace(preset, arch=None) if given.init else preset, **given.given())
    default = settings.arch == "plain" or not (settings.arch or settings.init)
    return replace(
        settings,
        arch=kind.ARCHITECTURES[0] if default else settings.arch,
        seed=settings.seed or 0,
        minutes=settings.minutes or (None if settings.epochs else DEFAULT_MINUTES),
    )


def _earlier(task: str, settings: Settings) -> Model | None:
    if not settings.init:
        return None
    earlier = load_model(settings.init)
    earlier.require(task)
    if settings.arch not in (None, name := earlier.manifest.architecture["name"]):
        raise InputError(f"{settings.init}: is a {name} network, not {settings.arch}; leave out --arch or --init")
    return earlier


def _plan(kind: Kind, dataset: Dataset, settings: Settings, earlier: Model | None) -> Plan:
    if not earlier:
        backbone = settings.backbone and Weights.named(settings.backbone).name
        return kind.plan_for(dataset, replace(settings, backbone=backbone), None)
    manifest = earlier.manifest
    if lost := [name for name in manifest.classes if name not in dataset.classes]:
        log.warning("%s knows %s, which the new model will not; add the earlier pictures", earlier.path, some(lost))
    plan = kind.plan_for(dataset, replace(settings, arch=manifest.architecture["name"]), manifest)
    return replace(plan, architecture=manifest.architecture)


def _history(job: Job[Any, Any], earlier: Model | None) -> dict[str, Any]:
    """The manifest's `training`. It names files without their folders, since a model is passed on."""
    state, records = job.state, job.data.train
    chosen = {name: value for name, value in job.settings.given().items() if name not in ("arch", "size")}
    chosen |= {name: Path(chosen[name]).name for name in ("init", "backbone", "teacher", "anchors") if name in chosen}
    return chosen | {
        "pictures": len(records),
        "largest_side": max(max(record.width, record.height) for record in records),
        "data_sha256": state.data,
        **({"init_sha256": earlier.sha256} if earlier else {}),
        "minutes": job.settings.minutes,
        "epochs": round(state.seen / job.epoch, 1),
        "steps": state.step,
        "best_step": state.best_step,
        "window": job.plan.window,
        "batch": job.batch * job.team.size,
        "hardware": str(job.hardware),
    }


def _check_dest(path: Path, inputs: list[Path]) -> None:
    """Find out now, not after the training, that the model cannot or must not be written."""
    refuse_overwrite(path, inputs)
    scratch(path).close()
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(2) != b"PK" and path.suffix != ".model":
                raise InputError(f"{path}: exists and is not a model, so it is not replaced; the order is DATA MODEL")


def _resumed(saved: Path, task: str, given: Settings) -> State:
    """The saved state. Of its settings only the total time may change."""
    state = checkpoint.read_state(saved)
    if state.task != task:
        raise InputError(f"{saved}: is a training for {state.task}, not {task}; check the name, or leave out --resume")
    used = state.settings | {"size": state.plan["size"], "arch": state.plan["architecture"]["name"]}
    for name, value in given.given().items():
        if name != "minutes" and value != used[name] and not (value == "plain" and used[name].startswith("plain")):
            raise InputError(f"{saved}: was not started with --{name} {value}; leave that out, or leave out --resume")
    state.settings["minutes"] = given.minutes or used["minutes"]
    return state
