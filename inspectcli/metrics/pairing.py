"""Finding the prediction record for each picture of the truth."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import PurePosixPath

from inspectcli.core.records import Record


def pair_up(truth: Sequence[Record], predictions: Sequence[Record]) -> list[list[int]]:
    """For each true record, the indices of the predictions that could be its own: none, one, or too many to tell.

    Records are matched by path, then by resolved path, then by the longest ending of the path that they share.
    """
    found: list[list[int]] = [[] for _ in truth]
    taken: set[int] = set()
    for keys in (_exact, _resolved, _endings):
        if all(found):
            break
        theirs, ours = _index(predictions, keys), _index(truth, keys)
        for number, record in enumerate(truth):
            key = None if found[number] else next((key for key in keys(record) if key in theirs), None)
            if key is not None and len(ours[key]) == 1 and taken.isdisjoint(theirs[key]):
                found[number] = theirs[key]
        taken = {index for indices in found for index in indices}
    return found


def _index(records: Sequence[Record], keys: Keys) -> dict[Hashable, list[int]]:
    index = defaultdict(list)
    for number, record in enumerate(records):
        for key in keys(record):
            index[key].append(number)
    return index


def _part(record: Record) -> Hashable:
    """What tells apart the records that share a file."""
    return record.frame, record.id.rpartition("#")[2] if record.origin and record.origin.kind != "copy" else None


def _photo(record: Record) -> str:
    """The photo that a record shows, whether or not a crop or an enhanced copy of it has been saved since."""
    return str((record.origin or record).path or record.id)


def _exact(record: Record) -> Iterator[Hashable]:
    yield _photo(record), _part(record)


def _resolved(record: Record) -> Iterator[Hashable]:
    yield os.path.realpath(_photo(record)), _part(record)


def _endings(record: Record) -> Iterator[Hashable]:
    parts = PurePosixPath(_photo(record).replace("\\", "/")).parts
    for start in range(len(parts)):
        yield parts[start:], _part(record)


type Keys = Callable[[Record], Iterator[Hashable]]
