"""Finding the prediction record for each picture of the truth."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from inspectcli.core.records import Record


def pair_up(truth: Sequence[Record], predictions: Sequence[Record]) -> list[list[int]]:
    """For each true record, the indices of the predictions that could be its own: none, one, or too many to tell.

    Records are matched by path, then by resolved path, then by the longest ending of the path that they share.
    """
    found: list[list[int]] = [[] for _ in truth]
    taken: set[int] = set()
    for keys in (_identities, _resolved, _endings):
        if all(found):
            break
        theirs, ours = _index(predictions, keys), _index(truth, keys)
        for number, record in enumerate(truth):
            key = None if found[number] else next((key for key in keys(record) if key in theirs), None)
            if key is not None and len(ours[key]) == 1 and taken.isdisjoint(theirs[key]):
                found[number] = theirs[key]
        taken = {index for indices in found for index in indices}
    return found


class Finder:
    """Finds the true record of one prediction at a time, for pictures that cannot all be held.

    A restored picture may have been saved in another format, and if the truth is one file its name does not matter.
    """

    def __init__(self, truth: Sequence[Record]) -> None:
        ways: list[Keys] = [_identities, _resolved, _ids, _endings, _stems]
        if len({record.path for record in truth}) == 1:
            ways.append(lambda record: iter([record.frame]))
        self._indices = [(keys, _index(truth, keys)) for keys in ways]

    def __call__(self, record: Record) -> int | None:
        fits = (index[key] for keys, index in self._indices for key in keys(record) if key in index)
        return next((numbers[0] for numbers in fits if len(numbers) == 1), None)


def _ids(record: Record) -> Iterator[Hashable]:
    yield record.id


def _stems(record: Record) -> Iterator[Hashable]:
    return _endings(replace(record, path=record.path and record.path.with_suffix("")))


def _index(records: Sequence[Record], keys: Keys) -> dict[Hashable, list[int]]:
    index = defaultdict(list)
    for number, record in enumerate(records):
        for key in dict.fromkeys(keys(record)):
            index[key].append(number)
    return index


def _identities(record: Record) -> Iterator[tuple[str, Hashable]]:
    """A file, and what tells apart the records that share it. A saved crop or copy is known by its photo too."""
    origin = record.origin
    if not origin or (origin.path != record.path and not record.window):
        yield str(record.path or record.id), (record.frame, None)
    if origin:
        yield (
            str(origin.path or record.id),
            (record.frame, None if origin.kind == "copy" else record.id.rpartition("#")[2]),
        )


def _resolved(record: Record) -> Iterator[Hashable]:
    return ((os.path.realpath(path), part) for path, part in _identities(record))


def _endings(record: Record) -> Iterator[Hashable]:
    for path, part in _identities(record):
        names = PurePosixPath(path.replace("\\", "/")).parts
        yield from ((names[start:], part) for start in range(len(names)))


type Keys = Callable[[Record], Iterator[Hashable]]
