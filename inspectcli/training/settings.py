"""What a user can choose about a training. None leaves the choice to the data, the budget or the preset."""

import math
from typing import Any, Literal

import msgspec

from inspectcli.core.errors import InputError

SHARED = {"minutes", "epochs", "size", "arch", "preset", "seed", "backbone", "init", "width"}
"""The settings that every task takes."""


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    minutes: float | None = None
    epochs: int | None = None
    size: int | None = None
    arch: str | None = None
    preset: str | None = None
    seed: int | None = None
    backbone: str | None = None
    """A timm model's name, or a file of its weights."""
    init: str | None = None
    """The path of a model to start from."""
    width: float | None = None
    """Multiplies the network's channels."""
    classes: list[str] | None = None
    """Learn only these."""
    recall: float | None = None
    anchors: str | None = None
    """A file from `inspect anchors`, or `coco`."""
    perspective: float | None = None
    teacher: str | None = None
    beta: float | None = None
    background: str | None = None

    def __post_init__(self) -> None:
        for name in ("minutes", "epochs", "size", "width", "recall"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"--{name} must be above 0")
        for name, most in (("recall", 1), ("beta", 1), ("perspective", 0.25)):
            if not 0 <= (getattr(self, name) or 0) <= most:
                raise InputError(f"--{name} must be from 0 to {most}")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}


class Phase(msgspec.Struct, frozen=True):
    """A stretch of a paper's schedule. It is set in shares of the whole, so a shorter budget keeps its shape."""

    until: float
    rate: float
    batch: int | None = None
    frozen: bool = False
    """Whether a pretrained backbone is held still."""
    cycles: int = 0
    """How many times the rate falls to the recipe's floor along a cosine and starts again."""


class Recipe(msgspec.Struct, frozen=True):
    """How the weights are moved. With no phases, by our own schedule."""

    optimiser: Literal["muon", "adam", "sgd"] = "muon"
    phases: tuple[Phase, ...] = ()
    floor: float = 0
    weight_decay: float = 0
    validations: int = 10
    patience: int = 0
    """The last phase ends after this many validations with no lower loss; 0 is never."""

    def phase(self, progress: float) -> Phase | None:
        return next((phase for phase in self.phases if progress < phase.until or phase is self.phases[-1]), None)

    def rate(self, step: int, progress: float) -> float:
        """The share of the first learning rate."""
        if not (phase := self.phase(progress)):  # Up quickly, level to a fifth of the way, then straight down.
            return min(1, max((step + 1) / 30, progress * 10)) * max(0.02, min(1, (1 - progress) / 0.8))
        start = max((each.until for each in self.phases if each.until < phase.until), default=0)
        turn = (progress - start) / (phase.until - start) * phase.cycles % 1
        return (self.floor + (phase.rate - self.floor) * (1 + math.cos(math.pi * turn)) / 2) / self.phases[0].rate


class Preset(msgspec.Struct, frozen=True):
    """A paper's way to train. What the user sets wins over its `settings`."""

    settings: Settings
    recipe: Recipe


class Plan(msgspec.Struct, kw_only=True):
    """What a task makes of the data and the settings before it starts. A task may add fields."""

    architecture: dict[str, Any]
    """The network's `name`, and the arguments that build it."""
    size: int
    """The model's input size."""
    window: int
    """The side of one training sample."""
    batch: int
    """Unless the recipe's phase sets one."""
