"""A sequence of records, with the facts that hold for all of them."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from inspectcli.core.errors import InputError, PicturesFailed
from inspectcli.core.records import Record

if TYPE_CHECKING:
    from inspectcli.io.media import Media

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Category:
    """A class of finding. The name identifies it; the id is what COCO files call it."""

    id: int
    name: str


@dataclass(frozen=True, slots=True)
class Header:
    """What is known about a whole stream."""

    categories: tuple[Category, ...] = ()
    """Every class, those with no findings included."""
    stages: tuple[dict[str, Any], ...] = ()
    """The stages so far, oldest first, each with its settings."""
    thresholds: dict[str, float] = field(default_factory=dict)
    """Per class, the score from which a finding counts as a defect."""
    shards: tuple[str, ...] = ()
    """The parts of the source that the stream holds, as 'i/n'; empty for all of it."""
    shard_source: str = ""
    """A fingerprint of the whole source, which all its shards have in common."""
    shard_root: str = ""
    """The folder that all the ids of the whole source start with."""
    partial: bool = False
    """True once a cut stream has been accepted."""
    about: dict[str, Any] = field(default_factory=dict)
    """The source's own description and credits."""
    inputs: tuple[Path, ...] = ()
    """The files being read, which no stage of the pipe may overwrite. They are not saved."""

    @property
    def names(self) -> list[str]:
        """The class names, in order."""
        return [category.name for category in self.categories]

    @property
    def is_part(self) -> bool:
        """Whether other shards hold the rest of the source."""
        return self.shards not in ((), ("1/1",))

    def with_classes(self, names: Iterable[str]) -> Self:
        """Add the names that are new, under unused ids."""
        known = set(self.names)
        new = [name for name in dict.fromkeys(names) if name not in known]
        start = max((category.id for category in self.categories), default=0) + 1
        return replace(self, categories=(*self.categories, *(Category(i, name) for i, name in enumerate(new, start))))

    def with_stage(self, name: str, **settings: Any) -> Self:
        """Note one more stage."""
        return replace(self, stages=(*self.stages, {"stage": name, **settings}))

    def unsharded(self, *, partial: bool) -> Self:
        """This header for the whole source, or with `partial` for as much of it as there is going to be."""
        return replace(self, shards=(), shard_source="", shard_root="", partial=self.partial or partial)

    def joined(self, other: Header) -> Self:
        """The header of this stream followed by another. Of two thresholds for one class the lower stands."""
        lowest = {name: min(score, self.thresholds.get(name, score)) for name, score in other.thresholds.items()}
        return replace(
            self.with_classes(other.names) if self.categories else replace(self, categories=other.categories),
            stages=(*self.stages, *(stage for stage in other.stages if stage not in self.stages)),
            thresholds=self.thresholds | lowest,
            shards=tuple(dict.fromkeys(self.shards + other.shards)),
            shard_source=self.shard_source or other.shard_source,
            shard_root=self.shard_root or other.shard_root,
            partial=self.partial or other.partial,
            about=other.about | self.about,
            inputs=tuple(dict.fromkeys(self.inputs + other.inputs)),
        )


class Stream:
    """Records under a header, produced as they are read.

    Iterating names each failed picture in the log and raises `PicturesFailed` after the last record, so that a
    failure cannot pass for a clean picture. Code that handles failed records itself reads `records()`.
    """

    def __init__(
        self, header: Header | Callable[[], Header], records: Iterable[Record], total: int | None = None
    ) -> None:
        self._header = header
        self._records: Iterable[Record] | None = records
        self.total = len(records) if isinstance(records, list) else total
        """How many records there are, where that is known."""
        self.media: Media | None = None
        """The files that the records come straight from, where a run can pass some over without opening them."""
        self.before: Iterable[Record] = ()
        """Where this is a later part of a source, the last records before it. A stage may look, but passes none on."""

    @property
    def header(self) -> Header:
        """The header so far. Joined streams bring more classes as they are read."""
        return self._header if isinstance(self._header, Header) else self._header()

    def records(self) -> Iterator[Record]:
        """Every record, failed ones included."""
        records = self._records
        if records is None:
            raise InputError("this stream has been read already; read its source again, or use stream.collect()")
        if isinstance(records, Iterator):
            self._records = None
        return iter(records)

    def collect(self) -> Stream:
        """Read everything into memory, giving a stream that can be read many times."""
        records = [record.portable() for record in self.records()]
        return Stream(self.header, records)

    def then(self, records: Iterable[Record], change: Callable[[Header], Header] = lambda header: header) -> Stream:
        """The stream that a stage makes of this one, with one record for each of its records."""
        return Stream(lambda: change(self.header), records, self.total)

    def whole(self, user: str, partial: bool = False) -> Stream:
        """This stream, for a `user` that needs all of its source. With `partial`, a shard is marked as such instead."""
        if not self.header.shards:
            return self
        if self.header.is_part and not partial:
            raise InputError(
                f"{user} needs all the pictures, but was given only shard {', '.join(self.header.shards)}; "
                "give it all the shards, end to end or as the folder that holds them"
            )
        return self.then(self.records(), lambda header: header.unsharded(partial=header.is_part))

    def __iter__(self) -> Iterator[Record]:
        failures = Failures()
        yield from failures.watch(self.records())
        failures.raise_any()


type Stage = Callable[[Stream], Stream]


class Failures:
    """Names failed pictures as they pass, and raises for them once the rest of the job is done."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.succeeded = 0
        self._known: dict[str, object] = {}

    def add(self, error: object) -> None:
        """Note an error, unless it has been added before. Threads may call this at once."""
        if self._known.setdefault(str(error), mine := object()) is mine:
            self._note(error)

    def _note(self, error: object) -> None:
        log.error("%s", error)
        self.errors.append(str(error))

    def watch(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if record.status == "failed":
                self._note(record.error or f"{record.id}: failed in an earlier stage")
            else:
                self.succeeded += 1
            yield record

    def raise_any(self) -> None:
        if self.errors:
            raise PicturesFailed(self.errors)
