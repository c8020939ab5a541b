"""The pictures of a training: which are learnt from, which are held out, and their decoded pixels."""

import hashlib
import logging
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import InputError, PictureError, counted, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io.facts import encode
from inspectcli.ops.split import stratify
from inspectcli.stages.enhance import model_input
from inspectcli.stages.split import scenes, signed

log = logging.getLogger(__name__)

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


def prepare(data: Stream, val: Stream | None, seed: int, failures: Failures) -> Dataset:
    """Read the labels, and refuse what cannot be trained on before any time is spent."""
    labelled = _labelled(data, "DATA", failures)
    train = [record for record in labelled if record.attributes.get("part") not in ("val", "test")] or labelled
    if len(train) < len(labelled):
        log.info("DATA is split already, so its val and test parts are not learnt from")
    given = _labelled(val, "--val", failures) if val else []
    candidates = given or (labelled if len(train) < len(labelled) else [])
    held = [record for record in candidates if record.attributes.get("part") == "val"] or given
    held_out = not held
    if held:
        paths = {(record.path, record.frame, record.window) for record in train if record.path}
        if shared := [record.id for record in held if (record.path, record.frame, record.window) in paths]:
            log.warning("the validation figures will be too good: --val and DATA both hold %s", some(shared, 3))
    else:
        train, held = _hold_out(train, seed)
    counts = _counts(train)
    names = data.header.with_classes(counts).names
    classes = [name for name in names if counts[name]]
    if unseen := [name for name in dict.fromkeys([*names, *_counts(held)]) if not counts[name]]:
        log.warning("no training picture shows %s, so the model will never report it; label some", some(unseen))
    if not _counts(held).keys() & counts.keys():
        raise InputError(f"no validation picture shows any of {some(classes)}; give --val a set that does")
    if unchecked := [name for name in classes if not _counts(held)[name]]:
        log.warning("no validation picture shows %s, so its threshold is that of all classes", some(unchecked))
    return Dataset(classes, train, held, held_out)


def _counts(records: Sequence[Record]) -> Counter[str]:
    return Counter(label for record in records for label in record.findings.labels[~record.findings.crowd])


def _labelled(stream: Stream, role: str, failures: Failures) -> list[Record]:
    records = [record for record in failures.watch(stream.collect().records()) if not record.placeholder]
    name = stream.header.inputs[0] if stream.header.inputs else role
    if unlabelled := sum(record.status == "unlabelled" for record in records):
        log.warning("%s: %s never labelled, and left out", name, counted(unlabelled, "picture"))
    usable, empty = [], []
    for record in records:
        if record.status == "checked":
            # Detections saved below their threshold are there for scoring; they are not labels.
            found = record.findings.reaching(stream.header.thresholds)
            solid = boxes.areas(boxes.clip(found.boxes, record.width, record.height)) > 0
            empty += [record.id] * int((~solid).sum())
            usable.append(replace(record, findings=found[solid]))
    if empty:
        log.warning(
            "%s: left out %s, empty or off the picture, in %s", name, counted(len(empty), "box"), some(empty, 3)
        )
    if not _counts(usable):
        raise InputError(f"{name}: no readable picture has a labelled object; give a set with boxes and its pictures")
    if all(record.findings.boxes.tolist() == [[0, 0, record.width, record.height]] for record in usable):
        raise InputError(f"{name}: has a class for each whole picture and no boxes; a detector needs boxes or masks")
    return usable


def _hold_out(records: list[Record], seed: int) -> tuple[list[Record], list[Record]]:
    if sum(record.width * record.height for record in records) <= COMPARED_PIXELS:
        groups = scenes(records, signed(records, None)[1], 1 - HELD_OUT)
    else:
        log.info("there are too many pictures to look for near-duplicates in the time; `inspect split` does that")
        groups = scenes(records, None, 1 - HELD_OUT)
    with_objects = np.array([bool(_counts([record])) for record in records])
    if with_objects.sum() < 2:
        raise InputError("only one picture has objects, so none can be held out; label more, or give --val")
    if len(set(groups[with_objects])) < 2:
        log.warning("all the objects are in one video or series, so the validation figures will be too good")
        groups = np.arange(len(records))
    held = stratify(records, groups, (1 - HELD_OUT, HELD_OUT), seed) == 1
    for side in (True, False):  # With very few groups, one side can be left with clean pictures only.
        if not with_objects[held == side].any():
            held[groups == groups[with_objects][-1]] = side
    train, val = ([record for record, out in zip(records, held, strict=True) if out == side] for side in (False, True))
    log.info("no --val was given, so %d of %d pictures are held out for validation", len(val), len(records))
    return train, val


class Pictures:
    """Decodes each picture at the model's scale when it is first needed, and keeps as many as fit."""

    def __init__(self, size: int, failures: Failures, *, enhanced: bool = False) -> None:
        self.size, self.failures, self.enhanced = size, failures, enhanced
        self._kept: dict[Record, np.ndarray | None] = {}
        self._room = CACHE_BYTES
        self._lock = threading.Lock()

    def __getitem__(self, record: Record) -> np.ndarray | None:
        """The RGB picture, or None if it cannot be read."""
        if record in self._kept:
            return self._kept[record]
        try:
            pixels = model_input(record, self.size, self.enhanced)
        except PictureError as error:
            with self._lock:
                if record not in self._kept:
                    self.failures.add(error)
                self._kept[record] = None
            return None
        with self._lock:
            if pixels.nbytes <= self._room:  # Pictures are drawn evenly, so evicting one for another gains nothing.
                self._kept[record] = pixels
                self._room -= pixels.nbytes
        return pixels
