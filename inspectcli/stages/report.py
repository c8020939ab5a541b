"""`report`: the defect list as a spreadsheet, a map layer and a page, in one folder."""

import logging
import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.pool import is_large, ordered_map
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Header, Stream
from inspectcli.io.facts import Paths
from inspectcli.io.files import absolute, writing
from inspectcli.io.labels import coco_writer
from inspectcli.io.loading import with_decoders
from inspectcli.io.report import PAGE
from inspectcli.io.report import folder as report_folder
from inspectcli.io.report.contents import Report
from inspectcli.io.staging import ANNOTATIONS, Staging, staged
from inspectcli.metrics.tasks import last_stage
from inspectcli.stages.reporting.defects import Numbers, Rules, defects, defects_of, last_setting, saved
from inspectcli.stages.reporting.folders import header_without_folders
from inspectcli.stages.reporting.history import compare
from inspectcli.stages.reporting.rows import Entry, entry
from inspectcli.stages.reporting.tally import Tally

log = logging.getLogger(__name__)


def report(
    stream: Stream,
    folder: str | os.PathLike[str],
    *,
    history: Sequence[Stream] = (),
    key: str | None = None,
    parts: Collection[str] = (),
    mm_per_px: float | None = None,
    min_score: float | None = None,
    title: str | None = None,
    decimal_comma: bool = False,
    threads: int | None = None,
) -> Report:
    """Write the report into `folder`, which changes only once the last record is in, and return what it says.

    `history` is the earlier visits, oldest first. If some pictures failed, the report is written and says so, and
    `PicturesFailed` is raised.
    """
    stream, history = stream.whole("report"), [visit.whole("--history") for visit in history]
    path, header = absolute(folder), stream.header
    _check_options(header, history, key, parts, mm_per_px)
    _warn_of_lost_findings(header, min_score)
    report_folder.check(path, folder, header.inputs)
    settings = _settings(header, history, parts, mm_per_px, title)
    today, numbers = defects(stream, parts, min_score, threads), Numbers(header)
    earlier: list[Path | None] = [name for visit in history for name in visit.header.inputs]
    if history:
        known = _known(history, key, settings["parts"], numbers, threads)
        earlier += [record.path for record in known.records()]
        today = compare(today, known, key, threads, must_share=True)

    def rules() -> Rules:
        return Rules.of(stream.header, parts, min_score)

    def described() -> Header:
        applied = replace(header_without_folders(today.header), thresholds=rules().thresholds)
        return applied.with_stage("report", **settings, last_number=numbers.last)

    failures, tally = Failures(), Tally(rules)
    with writing(path), staged(path) as staging:
        index = staging.place(staging.claim(ANNOTATIONS))
        records = _readable(numbers.given(today.records()), header)
        work = partial(entry, store=report_folder.PictureStore(staging), mm_per_px=settings["mm_per_px"])
        entries = ordered_map(work, records, threads, heavy=lambda record: is_large(record) and defects_of(record))
        with index.open("wb") as out:
            coco_writer.write(Stream(described, []), failures.watch(_taken(entries, tally, staging)), out, Paths(path))
        rows = sorted(tally.rows, key=lambda row: row.number)
        result = Report(settings["title"], described(), settings, tally.coverage, tally.photos, rows)
        if result.coverage.checked or not (path / PAGE).exists():
            staging.protect(*stream.header.inputs, *earlier)
            report_folder.finish(staging, result, index.read_bytes(), decimal_comma=decimal_comma)
            _summarise(result, Path(folder))
    failures.raise_any()
    if not result.coverage.checked:
        raise InputError("no picture of SOURCE has been checked; report on the findings of a stage such as `detect`")
    return result


def _check_options(
    header: Header, history: Sequence[Stream], key: str | None, parts: Collection[str], mm_per_px: float | None
) -> None:
    if unknown := [name for name in parts if name not in header.names]:
        raise InputError(f"--parts: there is no class {some(unknown)}; the classes are {some(header.names, 30)}")
    if mm_per_px is not None and not 0 < mm_per_px < math.inf:
        raise InputError(f"--mm-per-px is {mm_per_px}; give the size of one pixel, above 0")
    if key is not None and not history:
        raise InputError("--key matches pictures with those of an earlier visit; name one with --history")


def _warn_of_lost_findings(header: Header, min_score: float | None) -> None:
    if min_score is not None and (stage := last_stage(header, "detect", "segment")):
        kept = max(header.thresholds.values(), default=0) if stage.get("min_score") is None else stage["min_score"]
        if isinstance(kept, float) and min_score < kept:
            log.warning(
                "--min-score %g: %s has dropped findings under %g already; give it the same --min-score",
                *(min_score, stage["stage"], kept),
            )


def _settings(
    header: Header, history: Sequence[Stream], parts: Collection[str], mm_per_px: float | None, title: str | None
) -> dict[str, Any]:
    """A review brings the settings of the report that it was made in."""
    return {
        "title": title or last_setting(header, "report", "title") or "Inspection report",
        "mm_per_px": mm_per_px or last_setting(header, "report", "mm_per_px"),
        "parts": sorted(Rules.of(header, parts, None).parts),
        "history": [_name(visit) for visit in history] or last_setting(header, "report", "history") or [],
    }


def _name(visit: Stream) -> str:
    return visit.header.inputs[0].name if visit.header.inputs else "an earlier visit"


def _known(
    history: Sequence[Stream], key: str | None, parts: Collection[str], numbers: Numbers, threads: int | None
) -> Stream:
    """The last of the earlier visits, with every defect that was still open then."""
    known = None
    for visit in history:
        found = defects(visit, parts, None, threads)
        if known:
            found = compare(found, known, key, threads, must_share=False)
        numbers.last = max(numbers.last, Numbers(visit.header).last)
        known = found.then(numbers.given(found.records())).collect()
        if not any(record.status == "checked" for record in known.records()):
            raise InputError(f"{_name(visit)}: none of its pictures was checked; --history takes a visit's findings")
    assert known
    return known


def _readable(records: Iterable[Record], header: Header) -> Iterable[Record]:
    """A video is decoded once for its frames with defects, unless `track` left so few that seeking is quicker."""
    return (
        records if any(stage.get("stage") == "track" for stage in header.stages) else with_decoders(records, defects_of)
    )


def _taken(entries: Iterable[Entry], tally: Tally, staging: Staging) -> Iterator[Record]:
    """Note each entry's rows. What is left is its record, for the COCO file."""
    for each in entries:
        staging.protect(each.source)
        tally.add(each)
        yield saved(each.record)


def _summarise(result: Report, folder: Path) -> None:
    coverage = result.coverage
    log.info(
        "wrote %s: %s; %s checked, %d clean",
        *(folder / PAGE, counted(len(result.rows), "defect")),
        *(counted(coverage.checked, "picture"), coverage.clean),
    )
    if coverage.unchecked and coverage.checked:
        log.warning("%s never checked: %s", counted(len(coverage.unchecked), "picture"), some(coverage.unchecked, 3))
    if coverage.blurred:
        log.warning("%s too blurred to count as clean", counted(len(coverage.blurred), "picture"))
    if blind := result.noted("blind"):
        log.warning("the model found no %s in validation, so clean pictures may have some", some(blind))
    if result.header.partial:
        log.warning("the stream is partial, and the report says so")
