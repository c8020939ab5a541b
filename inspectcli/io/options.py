"""The choices that every reader takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    format: str | None = None
    """The source's format, where it cannot be told."""
    images: Path | None = None
    """The folder that holds the pictures which a label file names."""
    label_frame: Literal["upright", "stored"] | None = None
    """Which way up labels were drawn on photos with an orientation tag, where it cannot be told."""
    every: int = 1
    """Take one frame of a video in this many."""
    as_written: bool = False
    """Keep boxes that are empty or reach outside their picture, for `check` to report."""
    partial: bool = False
    """Accept a stream that is cut."""
    shard: str | None = None
    """Take only this part of the source, written 'i/n'."""
    need_pictures: bool = True
    """When false, labels whose picture cannot be opened are read on their own word."""
