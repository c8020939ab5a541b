"""`evaluate`: score predictions against the truth."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from inspectcli.core.errors import InputError, some
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures, Stream
from inspectcli.io import bolt_table
from inspectcli.io.files import refuse_overwrite, scratch
from inspectcli.metrics import results
from inspectcli.metrics.gates import HEADLINES
from inspectcli.metrics.tasks import Task, task_of_header, task_of_records
from inspectcli.stages.evaluate_findings import Paired, without_pixels
from inspectcli.stages.evaluate_pictures import score_pictures

type Name = str | os.PathLike[str]

OPTIONS = {
    "recall": ["detect"],
    "slack": ["segment"],
    "align": ["deblur"],
    "border": ["deblur"],
    "min-score": ["detect", "segment", "classify"],
    "mistakes": ["detect", "segment", "classify", "pair"],
}
"""The options that only some tasks have."""


def evaluate(
    predictions: Stream,
    truth: Stream | Name,
    *,
    task: Task | None = None,
    min_score: float | None = None,
    recall: float | None = None,
    slack: int | None = None,
    align: int | None = None,
    border: int | None = None,
    intervals: bool = False,
    mistakes: Name | bool = False,
    plots: Name | None = None,
    partial: bool = False,
    failures: Failures | None = None,
) -> dict[str, Any]:
    """The figures that `inspect evaluate --json` prints. `truth` is a stream, or the path of a CSV file of bolts.

    Precision and recall use the thresholds that came with the predictions, or `min_score`. `mistakes` names a file,
    or if True lists them in the result. With `partial`, a picture that has no prediction is scored as having no
    findings. So is one that failed; that raises `PicturesFailed`, unless the caller collects `failures` itself.
    """
    if task not in (None, *HEADLINES):
        raise InputError(f"{task} is not a task; use one of {', '.join(HEADLINES)}")
    if recall is not None and not 0 < recall <= 1:
        raise InputError(f"a recall of {recall:g} is not a share above 0; use one such as 0.95")
    noted, predictions = failures or Failures(), predictions.whole("evaluate", partial)
    truth = truth.whole("--truth") if isinstance(truth, Stream) else truth
    if not isinstance(mistakes, bool):
        _check_output(Path(mistakes), predictions, truth)
    if plots is not None:
        scratch(Path(plots, "plot")).close()
    task, found, listed = _read(predictions, truth, task, noted)
    given = {"recall": recall, "slack": slack, "align": align, "border": border, "min-score": min_score}
    for option, value in (given | {"mistakes": mistakes or None}).items():
        if value is not None and task not in OPTIONS[option]:
            raise InputError(f"--{option} is for {some(OPTIONS[option])}, not {task}; drop it, or set --task")

    if task == "deblur":
        result = score_pictures(found, listed, noted, align or 0, border or 0, partial)
        unchecked = result.figures["unchecked"]
    else:
        found = list(found)
        paired = Paired.of(predictions.header, found, listed, partial)
        names = truth.header.names if isinstance(truth, Stream) else []
        result, unchecked = paired.score(task, names, min_score, recall, slack), paired.own.count(None)
    if failures is None:
        noted.raise_any()

    figures: dict[str, Any] = {"task": task} | result.figures | {"failed": len(noted.errors), "unchecked": unchecked}
    figures = dict(sorted(figures.items(), key=lambda item: isinstance(item[1], dict)))
    if intervals:
        figures["intervals"] = results.intervals(result.resample, figures["pictures"], HEADLINES[task])
    if plots is not None:
        from inspectcli.stages.evaluate_plots import write_plots

        write_plots(Path(plots), figures, result.curves())
    if mistakes:
        from inspectcli.io import mistakes as listing

        if mistakes is True:
            figures["mistakes"] = listing.rows(paired.with_mistakes(result))
        else:
            listing.write(paired.with_mistakes(result), Path(mistakes))
    return figures


def _check_output(path: Path, predictions: Stream, truth: Stream | Name) -> None:
    from inspectcli.io.mistakes import check_name

    check_name(path)
    refuse_overwrite(path, [*predictions.header.inputs, *inputs_of(truth)])
    scratch(path).close()


def inputs_of(truth: Stream | Name) -> tuple[Path, ...]:
    """The files that hold a truth."""
    return truth.header.inputs if isinstance(truth, Stream) else (Path(truth),)


def _read(
    predictions: Stream, truth: Stream | Name, task: Task | None, noted: Failures
) -> tuple[Task, Iterable[Record], list[Record]]:
    """The task, the predictions and the truth. Restored pictures are left to be read one by one."""
    found: Iterable[Record] = (record for record in noted.watch(predictions.records()) if not record.placeholder)
    if not isinstance(truth, Stream):
        if not bolt_table.is_table(truth) or task not in (None, "pair"):
            raise InputError(f"{truth}: only the truth of `pair` can be a CSV file; give a labelled set")
        rows, found = bolt_table.read(Path(truth)), [*map(without_pixels, found)]
        return "pair", found, bolt_table.records(rows, found)
    listed = [record for record in noted.watch(truth.records()) if not record.placeholder]
    task = task or task_of_header(predictions.header, listed)
    if task == "deblur":
        return task, found, listed
    found = [*map(without_pixels, found)]
    return task or task_of_records(found, listed), found, listed
