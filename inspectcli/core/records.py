"""A picture and what was found on it. There is one frame everywhere: the upright picture."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

import numpy as np

type Status = Literal["checked", "unlabelled", "failed"]
type Window = tuple[int, int, int, int]

PIECE = "crop_piece"
"""The attribute of a label on a crop: which label of the photo it is `of`, and that label's whole `box`."""


class Rle(TypedDict):
    """A mask in COCO's packed run-length form. `size` is [height, width]."""

    size: Sequence[int]
    counts: str


def blur_action(attributes: Mapping[str, Any]) -> str | None:
    """What `deblur` noted of a picture, if it saw it: `sharp`, `restored`, or `blurred` for one that it left so."""
    return str(blur.get("action")) if isinstance(blur := attributes.get("blur"), dict) else None


def column(values: Sequence[Any]) -> np.ndarray:
    """A 1-D array of Python objects."""
    return np.fromiter(values, object, len(values))


@dataclass(frozen=True, slots=True, eq=False)
class Findings:
    """The objects on one picture, as columns of equal length. Index it like an array to select some."""

    boxes: np.ndarray
    """(N, 4) float64 xyxy pixels."""
    labels: np.ndarray
    """Class names."""
    scores: np.ndarray
    """0 to 1; NaN for a label that no model scored."""
    crowd: np.ndarray
    """True for a region in which findings count as neither right nor wrong."""
    masks: np.ndarray
    """An `Rle` or None each."""
    attributes: np.ndarray
    """A dict or None each."""

    def __post_init__(self) -> None:
        if self.boxes.shape != (len(self), 4) or any(len(values) != len(self) for values in self._columns()):
            raise ValueError("findings need one box of four numbers, and one entry in every column, per label")

    @classmethod
    def of(
        cls,
        boxes: Sequence[Sequence[float]] | np.ndarray = (),
        labels: Sequence[str] = (),
        scores: Sequence[float | None] | np.ndarray | None = None,
        *,
        crowd: Sequence[bool] | None = None,
        masks: Sequence[Rle | None] | None = None,
        attributes: Sequence[dict[str, Any] | None] | None = None,
    ) -> Self:
        """Build from plain sequences. With no arguments: no findings."""
        count = len(labels)
        return cls(
            np.asarray(boxes, np.float64).reshape(-1, 4),
            column(labels),
            np.full(count, np.nan) if scores is None else np.asarray(scores, np.float64),
            np.zeros(count, bool) if crowd is None else np.asarray(crowd, bool),
            np.empty(count, object) if masks is None else column(masks),
            np.empty(count, object) if attributes is None else column(attributes),
        )

    @classmethod
    def join(cls, parts: Sequence[Findings]) -> Self:
        """All the parts, one after another."""
        if not parts:
            return cls.of()
        return cls(*(np.concatenate(values) for values in zip(*(part._columns() for part in parts), strict=True)))

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.boxes, self.labels, self.scores, self.crowd, self.masks, self.attributes

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: slice | np.ndarray | list[int]) -> Self:
        return type(self)(*(values[which] for values in self._columns()))

    @property
    def confidence(self) -> np.ndarray:
        """The scores, with 1 for a label that has none."""
        return np.where(np.isnan(self.scores), 1.0, self.scores)

    def reaching(self, thresholds: Mapping[str, float]) -> Self:
        """The findings that score at least their class's threshold, if it has one."""
        return self[self.confidence >= [thresholds.get(label, -np.inf) for label in self.labels]]


@dataclass(frozen=True, slots=True)
class Origin:
    """The root photo that a picture was made from."""

    kind: Literal["crop", "augment", "copy"]
    id: str
    path: Path | None
    width: int
    height: int
    to_root: tuple[float, ...] = (1, 0, 0, 0, 1, 0)
    """Maps this picture's pixel edges to the root's: the rows of a 2 x 3 matrix, or 3 x 3 after a perspective warp."""
    part: tuple[int, int] = (1, 1)
    """Which of how many pictures made from the root this is, from 1."""
    image_id: int | str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """One picture or video frame."""

    id: str
    """Stable across runs: the path relative to the source, then the frame and crop if any."""
    path: Path | None
    """The absolute path of the picture or video."""
    width: int = 0
    height: int = 0
    status: Status = "unlabelled"
    """`checked` with no findings is a clean picture. `unlabelled` and `failed` say nothing about defects."""
    findings: Findings = field(default_factory=Findings.of)
    error: str | None = None
    """Why the picture failed."""
    image_id: int | str | None = None
    """The picture's id in the COCO file that it came from."""
    frame: int | None = None
    seconds: float | None = None
    """The frame's time in its video."""
    time: str | None = None
    """When the picture was taken, in ISO 8601."""
    position: dict[str, float] | None = None
    """Where the camera was."""
    window: Window | None = None
    """The xyxy part of `path` that this record shows."""
    origin: Origin | None = None
    placeholder: bool = False
    """Stands for a photo that gave no crops. Stages pass it on untouched."""
    attributes: dict[str, Any] = field(default_factory=dict)
    pixels: np.ndarray | None = field(default=None, repr=False)
    """The picture itself, once a stage has changed it. It then wins over `path`."""
    decoder: Callable[[], np.ndarray] | None = field(default=None, repr=False)
    """A quicker way to the pixels of `path` within this process. It is never saved."""
    encoded: Path | None = field(default=None, repr=False)
    """On the way into a DEST: a file that holds the changed picture as DEST wants it, in place of `pixels`."""

    def portable(self) -> Self:
        """This record without its decoder, which holds a picture's memory and cannot leave the process."""
        return replace(self, decoder=None) if self.decoder else self

    def failed(self, error: object) -> Self:
        """This record marked as failed."""
        return replace(self, status="failed", error=str(error), pixels=None, decoder=None, encoded=None)
