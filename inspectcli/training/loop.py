"""The one training loop. A task owns its batches, its step and its optimisers."""

import logging
import math
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from inspectcli.core.errors import InputError
from inspectcli.training import checkpoint
from inspectcli.training.job import VALIDATION_SHARE, Job

log = logging.getLogger(__name__)

MIN_STEPS = 10
"""Taken however short the time is."""
SAVE_SECONDS = 10
UNTIMED_VALIDATION_SHARE = 0.2


def run(job: Job[Any, Any], saved: Path, on_progress: Callable[[float, float], None]) -> None:
    """Train until the budget is spent, leaving the best weights in `job.modules["best"]`."""
    state, budget, recipe, team = job.state, job.budget, job.recipe, job.team
    peaks = [(group, group["lr"]) for optimiser in job.optimisers for group in optimiser.param_groups]
    sums: Counter[str] = Counter()
    first_step = counted_from = state.step
    fewest = min(MIN_STEPS, math.ceil(budget.samples / job.batch / team.size)) if budget.samples else MIN_STEPS
    validation_seconds = 0.0

    def save() -> float:
        state.spent = budget.spent
        if team.leads:
            checkpoint.save(saved, state, job.modules, job.optimisers)
        return time.monotonic()

    team.follow(job.modules)
    with _deferred_interrupts() as interrupted, closing(job.loaders) if job.loaders else nullcontext():
        before = saved_at = save()
        while state.progress < 1:
            for group, peak in peaks:
                group["lr"] = peak * recipe.rate(state.step, state.progress)
            losses = job.step()
            if not math.isfinite(loss := team.total(sum(losses.values()))[0] / team.size):
                raise InputError(
                    f"training diverged at step {state.step + 1} (the loss is {loss}), and no model was written; "
                    "look for broken labels with `inspect draw`, or try another --seed"
                )
            sums.update(losses)
            state.step, state.seen = state.step + 1, state.seen + job.batch * team.size
            now = time.monotonic()
            state.progress = min(
                budget.advance(state.progress, state.seen, now - before, job.reserve()), state.step / fewest, 1
            )
            before = now
            if team.leads:
                on_progress(state.progress, loss)

            gap = max(1 / recipe.validations, _validation_gap(job, validation_seconds))
            if team.leads and (state.progress >= 1 or state.validated_at + gap <= state.progress + 1e-9 < 1 - gap / 2):
                _validate(job, {name: total / (state.step - counted_from) for name, total in sums.items()})
                sums.clear()
                counted_from, validation_seconds = state.step, time.monotonic() - now
                before = time.monotonic()
            state.progress, stopped = team.total(state.progress * team.leads, len(interrupted))
            if stopped or state.progress >= 1 or now - saved_at > SAVE_SECONDS:
                saved_at = save()
            if stopped:
                log.warning("stopped at step %d; run the same command with --resume to go on", state.step)
                interrupted.append(signal.SIGINT)  # The signal may have reached only another process of the team.
                break
    if state.step > first_step and state.best_step != state.step:
        log.info("the weights of step %d validated best and are kept", state.best_step)


def _validation_gap(job: Job[Any, Any], seconds: float) -> float:
    """The share of the training that must lie between validations of so many `seconds`, for their cost to be small."""
    if job.budget.seconds:
        return seconds / (VALIDATION_SHARE * job.budget.seconds)
    # With no time limit the clock must not matter, or the run could not be repeated. Learning a pixel takes as long
    # as validating three, and a picture is about three quarters of a square.
    validated, learnt = len(job.val) * job.plan.size**2 / 4, (job.budget.samples or 1) * job.plan.window**2
    return validated / (UNTIMED_VALIDATION_SHARE * learnt)


def _validate(job: Job[Any, Any], losses: dict[str, float]) -> None:
    state, recipe, figures = job.state, job.recipe, job.validate()
    state.validated_at, fitness = state.progress, sum(figures.values())
    if state.best is None or fitness >= state.best:
        state.best, state.best_step = fitness, state.step
        job.modules["best"].load_state_dict(job.modules["average"].state_dict())
    log.info(
        "%3.0f%%  %d:%02d  epoch %.1f  loss %.3f (%s)  %s",
        100 * state.progress,
        *divmod(round(job.budget.spent), 60),
        state.seen / job.epoch,
        sum(losses.values()),
        ", ".join(f"{name} {value:.3f}" for name, value in losses.items()),
        "  ".join(f"{name} {value:.3f}" for name, value in figures.items()),
    )
    if recipe.patience and state.progress < 1 and recipe.phase(state.progress) is recipe.phases[-1]:
        state.losses.append(job.validation_loss())
        if min(state.losses) not in state.losses[-recipe.patience :]:
            log.info("stopping early, as the validation loss no longer falls")
            state.progress = 1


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
