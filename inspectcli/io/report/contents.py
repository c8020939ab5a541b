"""What a report says. Its files all spell this."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import msgspec

from inspectcli.core.records import Window
from inspectcli.core.stream import Header


class Photo(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    """A picture or frame with a defect on it."""

    id: str
    width: int
    height: int
    src: str | None = None
    """Its copy, relative to the report."""
    video: str | None = None
    frame: int | None = None
    seconds: float | None = None
    time: str | None = None
    position: dict[str, float] | None = None
    earlier: bool = False
    """It is from a past visit."""


class View(msgspec.Struct, omit_defaults=True, gc=False):
    """A close-up. `window` is the part of its photo that it shows, and `box` is the defect on that photo."""

    src: str
    window: Window
    box: list[float]
    time: str | None = None


class Row(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    """One defect. Sizes are in the report's unit."""

    number: int
    key: str
    label: str
    photo: int = -1
    """Its place among the report's photos."""
    box: list[float]
    score: float | None = None
    status: str | None = None
    change: str | None = None
    review: str | None = None
    length: float | None = None
    width: float | None = None
    area: float | None = None
    previous_length: float | None = None
    outline: str | None = None
    """The edge of its mask, as an SVG path."""
    rotation_deg: float | None = None
    turns_deg: list[float | None] | None = None
    first_seconds: float | None = None
    last_seconds: float | None = None
    frames: float | None = None
    metres: float | None = None
    relation: str | None = None
    object_id: str | None = None
    notes: list[str] = []
    view: View | None = None
    before: View | None = None


@dataclass(slots=True)
class Coverage:
    """What was looked at. Frames count as pictures."""

    checked: int = 0
    clean: int = 0
    """Checked, sharp enough, and showing no listed defect."""
    with_defects: int = 0
    restored: int = 0
    blur_measured: bool = False
    failed: list[str] = field(default_factory=list)
    """What went wrong with each."""
    blurred: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """Pictures that neither a model nor a person has looked at."""
    counted: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The findings that are not listed, by class and reason."""
    videos: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The first and last second that was checked in each."""
    days: set[str] = field(default_factory=set)
    positions: set[tuple[float, float]] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class Report:
    title: str
    header: Header
    """With the thresholds that were applied."""
    settings: dict[str, Any]
    coverage: Coverage
    photos: list[Photo]
    rows: list[Row]

    def noted(self, key: str) -> list[str]:
        """What the stages list under a key, such as the classes to which their models are `blind`."""
        return list(dict.fromkeys(name for stage in self.header.stages for name in stage.get(key, ())))

    @property
    def unit(self) -> str:
        return "mm" if self.settings.get("mm_per_px") else "px"
