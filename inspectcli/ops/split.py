"""Dividing pictures into parts that share no scene and hold each class in proportion."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from inspectcli.core.records import Record

TRIES = 8
DERIVED = re.compile(r"(?:(?:^|[_-])frame[_-]?\d+|_crop[\d-]+|_copy\d+)+$|(?<=_mp4|_mov|_avi)-\d+_.*", re.IGNORECASE)
"""How our own output and common tools end the name of a frame, a crop or a copy."""
EXPORTED_COPY = re.compile(r"(?:.*/)?(.*)\.rf\.[0-9a-f]{32}\.\w+")
"""Roboflow gives the augmented copies of a photo one name and different hashes."""


def kin(record: Record) -> list[Hashable]:
    """What ties a record to others: its file, the photo or video that it came from, and its `group` attribute."""
    keys: list[Hashable] = [("file", source.path or source.id) for source in (record, record.origin) if source]
    if exported := EXPORTED_COPY.fullmatch(record.id):
        keys.append(("name", exported[1]))
    return keys + ([("group", str(group))] if (group := record.attributes.get("group")) is not None else [])


def namesakes(records: Sequence[Record]) -> list[tuple[int, int]]:
    """Pairs whose file names say that they come from one video or photo, where nothing else records it."""
    first: dict[Hashable, int] = {}
    pairs = []
    for number, record in enumerate(records):
        if record.path:
            key = record.path.parent, DERIVED.sub("", record.path.stem), record.path.suffix
            pairs.append((first.setdefault(key, number), number))
    return [(one, other) for one, other in pairs if one != other]


def components(count: int, links: Iterable[tuple[int, int]]) -> np.ndarray:
    """Number the sets of items that are linked, directly or through others, in order of first appearance."""
    parents = list(range(count))

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for first, second in links:
        low, high = sorted((root(first), root(second)))
        parents[high] = low
    return np.unique([root(item) for item in range(count)], return_inverse=True)[1]


def groups_of(records: Sequence[Record], links: Iterable[tuple[int, int]] = ()) -> np.ndarray:
    """A group number per record, shared by all kin and by the pairs in `links`."""
    first: dict[Hashable, int] = {}
    ties = [(first.setdefault(key, number), number) for number, record in enumerate(records) for key in kin(record)]
    return components(len(records), [*ties, *links])


def stratify(records: Sequence[Record], groups: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """The part of each record. Groups stay whole; pictures, clean pictures and each class come near `shares`."""
    names = {name: k for k, name in enumerate(sorted({label for each in records for label in each.findings.labels}), 2)}
    counts = np.zeros((groups.max() + 1, 2 + len(names)))
    for record, group in zip(records, groups, strict=True):
        counts[group, [0, *({names[label] for label in record.findings.labels} or {1})]] += 1
    counts = counts[:, counts.any(axis=0)]
    weights, wanted = counts / counts.sum(axis=0), np.divide(shares, sum(shares))
    rng = np.random.default_rng(seed)
    tries = [_deal(weights, wanted, rng) for _ in range(TRIES if len(counts) < 2000 else 1)]
    return min(tries, key=lambda dealt: dealt[0])[1][groups]


def _deal(weights: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Hand out groups, roughly the weightiest first, each to the part that is shortest of what it holds."""
    held = np.zeros((len(wanted), weights.shape[1]))
    parts = np.zeros(len(weights), int)
    for group in np.argsort(-weights.max(axis=1) * rng.uniform(0.5, 1, len(weights))):
        own = weights[group]
        # The growth of the sum of (held - wanted)^2 / wanted, were the group to join each part.
        parts[group] = np.argmin((own * (2 * (held - wanted[:, None]) + own)).sum(axis=1) / wanted)
        held[parts[group]] += own
    for part in np.flatnonzero(held[:, 0] == 0):  # An empty part takes the lightest group that another can spare.
        spare = np.flatnonzero(np.bincount(parts)[parts] > 1)
        if len(spare):
            parts[spare[np.argmin(weights[spare].max(axis=1))]] = part
    error = sum(((weights[parts == part].sum(axis=0) - share) ** 2).sum() / share for part, share in enumerate(wanted))
    return float(error), parts
