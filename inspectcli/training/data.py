"""The pictures of a training: which are learnt from, which are held out, and their decoded pixels."""

import hashlib
import logging
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import InputError, PictureError, counted, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.facts import encode
from inspectcli.ops.split import stratify
from inspectcli.stages.enhance import model_input
from inspectcli.stages.split import scenes, signed
from inspectcli.training.settings import Settings

log = logging.getLogger(__name__)

type Check = Callable[[list[Record], object], list[Record]]
"""Takes the records of a source, and its name for messages."""

HELD_OUT = 0.15
COMPARED_PIXELS = 10**10
CACHE_BYTES = 2 << 30


@dataclass(frozen=True, slots=True)
class Dataset:
    classes: list[str]
    train: list[Record]
    val: list[Record]
    held_out: bool

    @property
    def enhanced(self) -> bool:
        return any(record.attributes.get("enhanced") for record in self.train)

    def fingerprint(self) -> str:
        """Changes when a picture's name or size, a label or the split does."""
        digest = hashlib.sha256(encode([self.classes, len(self.train)]))
        for record in self.train + self.val:
            found = record.findings
            digest.update(encode([record.id, record.width, record.height, found.boxes, found.labels]))
        return digest.hexdigest()


def prepare(
    data: Stream, val: Stream | None, settings: Settings, failures: Failures, check: Check = lambda records, _: records
) -> Dataset:
    """The dataset of a task that learns labelled classes. `check` may refuse or change the records of either source."""
    if unknown := [name for name in settings.classes or () if name not in data.header.names]:
        raise InputError(f"--classes: there is no class {some(unknown)}; the classes are {some(data.header.names, 30)}")
    labelled = _labelled(data, "DATA", settings, failures, check)
    given = _labelled(val, "--val", settings, failures, check) if val else []
    train, held, held_out = divide(labelled, given, settings.seed or 0, lambda record: bool(_counts([record])))
    counts = _counts(train)
    names = settings.classes or data.header.with_classes(counts).names
    classes = [name for name in names if counts[name]]
    if unseen := [name for name in dict.fromkeys([*names, *_counts(held)]) if not counts[name]]:
        log.warning("no training picture shows %s, so the model will never report it; label some", some(unseen))
    if not _counts(held).keys() & counts.keys():
        raise InputError(f"no validation picture shows any of {some(classes)}; give --val a set that does")
    if unchecked := [name for name in classes if not _counts(held)[name]]:
        log.warning("no validation picture shows %s, so its threshold is that of all classes", some(unchecked))
    return Dataset(classes, train, held, held_out)


def divide(
    records: list[Record], given: list[Record], seed: int, telling: Callable[[Record], bool] = lambda _: True
) -> tuple[list[Record], list[Record], bool]:
    """The pictures to learn from, those to validate on, and whether we held those out. Each side needs one that is
    `telling`. No picture is on both sides unless there is no other."""
    train = [record for record in records if record.attributes.get("part") not in ("val", "test")] or records
    if len(train) < len(records):
        log.info("DATA is split already, so its val and test parts are not learnt from")
    candidates = given or (records if len(train) < len(records) else [])
    held = [record for record in candidates if record.attributes.get("part") == "val"] or given
    if shared := _shared(train, held):
        names, rest = some([record.id for record in shared], 3), [each for each in train if each not in shared]
        if any(map(telling, rest)):
            log.warning("--val and DATA both hold %s; those are not learnt from, to keep the figures honest", names)
            train = rest
        elif sum(map(telling, train)) > 1:
            log.warning("--val and DATA both hold %s, which would flatter the figures, so --val is not used", names)
            held = []
        else:
            log.warning("the validation figures will be too good: --val and DATA both hold %s", names)
    return (train, held, False) if held else (*_hold_out(train, seed, telling), True)


def _shared(train: list[Record], held: list[Record]) -> dict[Record, None]:
    """The training pictures that are validation pictures too, or byte-for-byte copies of one."""

    @cache
    def digest(path: Path) -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    files = {each: each.path for each in train + held if each.path and each.pixels is None and each.path.is_file()}
    sizes = {record: path.stat().st_size for record, path in files.items()}
    in_both = {sizes.get(record) for record in train} & {sizes.get(record) for record in held}
    keys = {each: (digest(path), each.frame, each.window) for each, path in files.items() if sizes[each] in in_both}
    taken = {keys.get(record, record) for record in held}
    return dict.fromkeys(record for record in train if keys.get(record, record) in taken)


def _counts(records: Sequence[Record]) -> Counter[str]:
    return Counter(label for record in records for label in record.findings.labels[~record.findings.crowd])


def _labelled(stream: Stream, role: str, settings: Settings, failures: Failures, check: Check) -> list[Record]:
    records = [record for record in failures.watch(stream.collect().records()) if not record.placeholder]
    name = stream.header.inputs[0] if stream.header.inputs else role
    if unlabelled := sum(record.status == "unlabelled" for record in records):
        log.warning("%s: %s never labelled, and left out", name, counted(unlabelled, "picture"))
    usable, empty = [], []
    for record in records:
        if record.status == "checked":
            # Detections saved below their threshold are there for scoring; they are not labels.
            found = record.findings.reaching(stream.header.thresholds)
            if settings.classes:
                found = found[np.isin(found.labels, settings.classes) | found.crowd]
            solid = boxes.areas(boxes.clip(found.boxes, record.width, record.height)) > 0
            empty += [record.id] * int((~solid).sum())
            usable.append(replace(record, findings=found[solid]))
    if empty:
        log.warning(
            "%s: left out %s, empty or off the picture, in %s", name, counted(len(empty), "box"), some(empty, 3)
        )
    if not _counts(usable):
        raise InputError(f"{name}: no readable picture has a labelled object; give a labelled set and its pictures")
    return check(usable, name)


def _hold_out(records: list[Record], seed: int, telling: Callable[[Record], bool]) -> tuple[list[Record], list[Record]]:
    if sum(record.width * record.height for record in records) <= COMPARED_PIXELS:
        groups = scenes(records, signed(records, None)[1], 1 - HELD_OUT)
    else:
        log.info("there are too many pictures to look for near-duplicates in the time; `inspect split` does that")
        groups = scenes(records, None, 1 - HELD_OUT)
    with_objects = np.array([telling(record) for record in records])
    if with_objects.sum() < 2:
        raise InputError("only one picture can be learnt from, so none can be held out; add more, or give --val")
    if len(set(groups[with_objects])) < 2:
        log.warning("all the objects are in one video or series, so the validation figures will be too good")
        groups = np.arange(len(records))
    held = stratify(records, groups, (1 - HELD_OUT, HELD_OUT), seed) == 1
    for side in (True, False):  # With very few groups, one side can be left with clean pictures only.
        if not with_objects[held == side].any():
            held[groups == groups[with_objects][-1]] = side
    train, val = ([record for record, out in zip(records, held, strict=True) if out == side] for side in (False, True))
    log.info("%d of %d pictures are held out for validation", len(val), len(records))
    return train, val


class Pictures:
    """Decodes each picture at the model's scale when it is first needed, and keeps as many as fit.

    `size` is the longer side, or gives it for a record.
    """

    def __init__(
        self,
        size: int | Callable[[Record], int],
        failures: Failures,
        *,
        enhanced: bool = False,
        room: int = CACHE_BYTES,
    ) -> None:
        self.longest = size if callable(size) else lambda _: size
        self.failures, self.enhanced = failures, enhanced
        self._kept: dict[Record, np.ndarray | None] = {}
        self._room = room
        self._lock = threading.Lock()

    def __getitem__(self, record: Record) -> np.ndarray | None:
        """The RGB picture, or None if it cannot be read."""
        if record in self._kept:
            return self._kept[record]
        try:
            pixels = model_input(record, self.longest(record), self.enhanced)
        except PictureError as error:
            self.failures.add(error)
            self._kept[record] = None
            return None
        with self._lock:
            if pixels.nbytes <= self._room:  # Pictures are drawn evenly, so evicting one for another gains nothing.
                self._kept[record] = pixels
                self._room -= pixels.nbytes
        return pixels
