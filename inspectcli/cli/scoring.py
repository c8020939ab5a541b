"""The command that scores findings and gates a release."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Exit, Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.console import log
from inspectcli.cli.options import Json, Reading, finite, score_option


def _limits(texts: list[str] | None, option: str, strictest: Any) -> dict[str, float]:
    limits: dict[str, float] = {}
    for text in texts or ():
        key, _, number = text.rpartition("=")
        try:
            limit = float(number)
        except ValueError:
            limit = math.nan
        if not key or not math.isfinite(limit):
            raise BadParameter(f"{text} is not FIGURE=NUMBER, as in ap50=0.6", param_hint=option)
        limits[key] = strictest(limit, limits.get(key, limit))
    return limits


def evaluate(
    predictions: Annotated[
        str, Argument(metavar="PREDICTIONS", help="Findings, a COCO results list or restored pictures; - is the pipe.")
    ] = "-",
    *,
    truth: Annotated[str, Option(metavar="DATA", help="The labelled or the sharp pictures, or a CSV file of bolts.")],
    task: Annotated[
        Literal["detect", "segment", "classify", "deblur", "pair"] | None,
        Option(help="Score boxes, masks, classes, pictures or bolts. Default: as the predictions suggest."),
    ] = None,
    json: Json = False,
    minimum: Annotated[
        list[str] | None, Option("--min", metavar="FIGURE=X", help="Exit 1 if the figure is below X. Repeatable.")
    ] = None,
    maximum: Annotated[
        list[str] | None, Option("--max", metavar="FIGURE=X", help="Exit 1 if the figure is above X. Repeatable.")
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="FILE", help="Exit 1 if a headline figure is worse than in this earlier --json output."),
    ] = None,
    tolerance: Annotated[
        float, Option(min=0, metavar="X", callback=finite, help="How far a figure may fall short of the baseline.")
    ] = 0,
    min_score: Annotated[
        float | None, score_option("The threshold for precision and recall. Default: the model's own.")
    ] = None,
    recall: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="Boxes: find the threshold that reaches this recall, and its cost."),
    ] = None,
    slack: Annotated[
        int | None, Option(min=0, max=100, metavar="PX", help="Masks: how far off a pixel may lie. Default: 2.")
    ] = None,
    align: Annotated[
        int | None, Option(min=0, max=64, metavar="PX", help="Pictures: score at the best shift within this distance.")
    ] = None,
    border: Annotated[int | None, Option(min=0, metavar="PX", help="Pictures: leave out a border this wide.")] = None,
    intervals: Annotated[
        bool, Option("--intervals", help="Add 95% bootstrap intervals to the headline figures.")
    ] = False,
    mistakes: Annotated[
        str | None,
        Option(metavar="FILE", help="List misses and false alarms: *.csv, *.json for draw, or - with the figures."),
    ] = None,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Write precision-recall curves and the confusion matrix as PNG.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write the gates as JUnit XML.")] = None,
    reading: Reading,
) -> None:
    """Score results against the truth, and gate a release.

    It takes boxes, masks, classes, restored pictures or bolts. --from, --images and --label-frame describe the truth.

    \b
    Example:
      inspect detect val.json --model rope.model --min-score 0.001 | inspect evaluate --truth val.json --min ap50=0.6
    """
    from inspectcli.cli import tables
    from inspectcli.core.stream import Failures
    from inspectcli.io.bolt_table import is_table
    from inspectcli.io.files import parse_json, read_bytes, refuse_overwrite
    from inspectcli.metrics import gates

    if mistakes and mistakes != "-":
        refuse_overwrite(Path(mistakes), [baseline])
    failures = Failures()
    with _recorded(junit) as record:
        lowest, highest = _limits(minimum, "--min", max), _limits(maximum, "--max", min)
        earlier = parse_json(read_bytes(baseline), baseline, dict[str, Any]) if baseline else None
        if earlier is not None:
            gates.headlines(earlier, baseline)
        known = None if is_table(truth) else piping.read(truth, reading, need_pictures=False).collect()
        found = inspectcli.read(predictions, truth=known, partial=reading.partial, need_pictures=False)
        figures = inspectcli.evaluate(
            piping.with_progress(found, "evaluate"),
            known or truth,
            task=task,
            min_score=min_score,
            recall=recall,
            slack=slack,
            align=align,
            border=border,
            intervals=intervals,
            mistakes=mistakes == "-" or mistakes or False,
            plots=plots,
            partial=reading.partial,
            failures=failures,
        )
        (tables.print_json if json else tables.print_evaluation)(figures)
        if earlier and any(earlier.get(key, figures.get(key)) != figures.get(key) for key in ("pictures", "objects")):
            log.warning("%s: was scored on another truth, so its figures may not compare", baseline)
        verdicts = gates.verdicts(figures, lowest, highest, earlier, tolerance)
        record(figures, verdicts)
        for message in filter(None, verdicts.values()):
            log.error("gate failed: %s", message)
        failures.raise_any()
    if any(verdicts.values()):
        raise Exit(1)


@contextmanager
def _recorded(path: Path | None) -> Iterator[Callable[[dict[str, Any], dict[str, str | None]], None]]:
    """Write the JUnit file however the run ends, so that CI never shows an earlier run's passes."""
    shown: dict[str, Any] = {}
    gates: dict[str, str | None] = {}

    def record(figures: dict[str, Any], verdicts: dict[str, str | None]) -> None:
        shown.update((key, value) for key, value in figures.items() if not isinstance(value, dict | list))
        gates.update(verdicts)

    def write(error: str | None) -> None:
        if path:
            from inspectcli.io import junit

            junit.write(path, gates, shown, error)

    write("the run did not finish")
    try:
        yield record
    except Exception as error:
        write(str(error))
        raise
    write(None)
