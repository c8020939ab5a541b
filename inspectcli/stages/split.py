"""`split`: divide a set into parts that share no scene."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io.loading import load_rgb
from inspectcli.ops import likeness
from inspectcli.ops.split import groups_of, namesakes, stratify
from inspectcli.stages.each import each_picture

log = logging.getLogger(__name__)

STRICTER = (likeness.ALIKE, 0.93, 0.98)


def split(stream: Stream, *, val: float = 0.2, test: float = 0, seed: int = 0, threads: int | None = None) -> Stream:
    """Give each record a `part` attribute: train, val or test. `val` and `test` are shares of the pictures."""
    if not (val >= 0 and test >= 0 and 0 < val + test < 1):
        raise InputError("--val and --test are shares such as 0.2, and together must be above 0 and below 1")
    shares = {name: share for name, share in (("train", 1 - val - test), ("val", val), ("test", test)) if share}
    records, signatures = signed(list(stream.whole("split").collect().records()), threads)
    groups = scenes(records, signatures, max(shares.values()))
    if (count := groups.max(initial=-1) + 1) < len(shares):
        raise InputError(
            f"the source has only {counted(count, 'separate video or scene')}; parts of it would leak, so add more"
        )
    parts = np.array(list(shares))[stratify(records, groups, list(shares.values()), seed)].tolist()
    used = {label for record in records for label in record.findings.labels}
    for name in shares:
        labels = Counter(
            label
            for record, part in zip(records, parts, strict=True)
            if part == name
            for label in record.findings.labels
        )
        log.info("%s: %s, %s", name, counted(parts.count(name), "picture"), counted(labels.total(), "label"))
        if lacking := sorted(used - labels.keys()):
            log.warning("%s has no %s, which too few separate scenes show", name, some(lacking))
    marked = [
        replace(record, attributes=record.attributes | {"part": part})
        for record, part in zip(records, parts, strict=True)
    ]
    return Stream(stream.header.with_stage("split", val=val, test=test, seed=seed), marked)


def signed(records: Sequence[Record], threads: int | None) -> tuple[list[Record], np.ndarray]:
    """The records, failed where unreadable, and a likeness signature for each."""
    signatures = np.zeros((len(records), likeness.BANDS**2), np.float32)

    def sign(record: Record) -> Record:
        signatures[record.attributes["row"]] = likeness.signature(load_rgb(record, likeness.THUMBNAIL))
        return record

    numbered = (replace(record, attributes=record.attributes | {"row": row}) for row, record in enumerate(records))
    done = each_picture(sign, numbered, threads)
    return [
        record.failed(read.error) if read.error else record for record, read in zip(records, done, strict=True)
    ], signatures


def scenes(records: Sequence[Record], signatures: np.ndarray | None, largest: float) -> np.ndarray:
    """A group number per record that joins kin, namesakes and near-duplicates.

    A fixed camera's pictures are all alike. If likeness makes one group larger than the share `largest`, only closer
    copies are joined.
    """
    kin = groups_of(records)
    pairs = dict.fromkeys(namesakes(records), likeness.ALIKE)
    pairs |= {} if signatures is None else likeness.near_duplicates(signatures)
    limit = max(largest * len(records), int(np.bincount(kin).max(initial=0)))
    for needed in STRICTER:
        groups = groups_of(records, [pair for pair, alike in pairs.items() if alike >= needed])
        if np.bincount(groups).max(initial=0) <= limit:
            break
    if needed != likeness.ALIKE:
        log.warning(
            "most of the pictures look alike or are frames of one video, so only very close copies are kept together"
        )
    return groups
