"""What all per-picture stages share."""

import hashlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.pool import is_large, ordered_map
from inspectcli.core.records import Record
from inspectcli.io.loading import with_decoders


def each_picture(
    work: Callable[[Record], Record],
    records: Iterable[Record],
    threads: int | None,
    *,
    heavy: Callable[[Record], bool] = is_large,
) -> Iterator[Record]:
    """Apply `work` on threads, in order. A picture that cannot be used travels on as a failed record."""

    def guarded(record: Record) -> Record:
        if record.status == "failed" or record.placeholder:
            return record
        try:
            return work(record)
        except PictureError as error:
            return record.failed(error)

    return ordered_map(guarded, with_decoders(records), threads, heavy=heavy)


def random_for(record: Record, seed: int) -> np.random.Generator:
    """A record's own randomness, so that order, threads and sharding change nothing."""
    return np.random.default_rng([seed, int.from_bytes(hashlib.blake2b(record.id.encode(), digest_size=8).digest())])


def size_pair(size: int | tuple[int, int]) -> tuple[int, int]:
    """Width and height; one number is a square."""
    return (size, size) if isinstance(size, int) else size
