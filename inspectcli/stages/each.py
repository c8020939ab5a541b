"""What all per-picture stages share."""

from collections.abc import Callable, Iterable, Iterator

from inspectcli.core.errors import PictureError
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Record


def each_picture(work: Callable[[Record], Record], records: Iterable[Record], threads: int | None) -> Iterator[Record]:
    """Apply `work` on threads, in order. A picture that cannot be used travels on as a failed record."""

    def guarded(record: Record) -> Record:
        if record.status == "failed" or record.placeholder:
            return record
        try:
            return work(record)
        except PictureError as error:
            return record.failed(error)

    return ordered_map(guarded, records, threads)
