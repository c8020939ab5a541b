"""The one training loop. A task owns its batches, its step and its optimisers."""

import logging
import math
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import torch
from torch import nn

from inspectcli.core.errors import InputError
from inspectcli.training import checkpoint
from inspectcli.training.budget import Budget
from inspectcli.training.checkpoint import State

log = logging.getLogger(__name__)

WARM_UP_STEPS = 30
MIN_STEPS = 10
"""Taken however short the time is."""
VALIDATIONS = 10
VALIDATION_SHARE = 0.04
SAVE_SECONDS = 10


class Task(Protocol):
    modules: nn.ModuleDict
    """Everything with weights. `average` is the network to validate, and `best` gets its best weights so far."""
    optimisers: list[torch.optim.Optimizer]
    steps_per_epoch: float

    def step(self, number: int) -> dict[str, float]:
        """Learn from one batch, which depends only on `number`, and return the named losses."""

    def validate(self) -> dict[str, float]:
        """Figures for the averaged network, of which more is better."""

    def reserve(self) -> float:
        """The seconds to keep for the last validation and the export."""


def rate(step: int, progress: float) -> float:
    """The share of the peak learning rate: up quickly, level to a fifth of the way, then straight down."""
    warm_up = max((step + 1) / WARM_UP_STEPS, progress * 10)
    return min(1, warm_up) * max(0.02, min(1, (1 - progress) / 0.8))


def run(task: Task, state: State, budget: Budget, saved: Path, on_progress: Callable[[float, float], None]) -> None:
    """Train until the budget is spent, leaving the best weights in `task.modules["best"]`."""
    peaks = [(group, group["lr"]) for optimiser in task.optimisers for group in optimiser.param_groups]
    sums: Counter[str] = Counter()
    first_step = counted_from = state.step
    validation_seconds = 0.0

    def save() -> float:
        state.spent = budget.spent
        checkpoint.save(saved, state, task.modules, task.optimisers)
        return time.monotonic()

    with _deferred_interrupts() as interrupted:
        before = saved_at = save()
        while state.progress < 1:
            for group, peak in peaks:
                group["lr"] = peak * rate(state.step, state.progress)
            losses = task.step(state.step)
            if not math.isfinite(loss := sum(losses.values())):
                raise InputError(
                    f"training diverged at step {state.step + 1} (the loss is {loss}), and no model was written; "
                    "look for broken labels with `inspect draw`, or try another --seed"
                )
            sums.update(losses)
            state.step += 1
            now = time.monotonic()
            state.progress = budget.advance(state.progress, state.step, now - before, task.reserve())
            if state.step < min(MIN_STEPS, budget.steps or MIN_STEPS):
                state.progress = min(state.progress, state.step / min(MIN_STEPS, budget.steps or MIN_STEPS))
            before = now
            on_progress(state.progress, loss)

            gap = max(1 / VALIDATIONS, validation_seconds / (VALIDATION_SHARE * (budget.seconds or math.inf)))
            if state.progress >= 1 or state.validated_at + gap <= state.progress + 1e-9 < 1 - gap / 2:
                means = {name: total / (state.step - counted_from) for name, total in sums.items()}
                _validate(task, state, budget, means)
                sums.clear()
                counted_from, validation_seconds = state.step, time.monotonic() - now
                before = time.monotonic()
            if interrupted or state.progress >= 1 or now - saved_at > SAVE_SECONDS:
                saved_at = save()
            if interrupted:
                log.warning("stopped at step %d; run the same command with --resume to go on", state.step)
                break
    if state.step > first_step and state.best_step != state.step:
        log.info("the weights of step %d validated best and are kept", state.best_step)


def _validate(task: Task, state: State, budget: Budget, losses: dict[str, float]) -> None:
    figures = task.validate()
    state.validated_at = state.progress
    if (fitness := sum(figures.values())) >= state.best:
        state.best, state.best_step = fitness, state.step
        task.modules["best"].load_state_dict(task.modules["average"].state_dict())
    log.info(
        "%3.0f%%  %d:%02d  epoch %.1f  loss %.3f (%s)  %s",
        100 * state.progress,
        *divmod(round(budget.spent), 60),
        state.step / task.steps_per_epoch,
        sum(losses.values()),
        ", ".join(f"{name} {value:.3f}" for name, value in losses.items()),
        "  ".join(f"{name} {value:.3f}" for name, value in figures.items()),
    )


@contextmanager
def _deferred_interrupts() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back to the end of the block, so no step is saved half done. A second acts at once."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    handlers = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
        raise KeyboardInterrupt  # The signal was being ignored, as it is in a background job.
