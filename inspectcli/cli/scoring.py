"""The command that scores findings and gates a release."""

import math
from pathlib import Path
from typing import Annotated, Any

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
        str, Argument(metavar="PREDICTIONS", help="Findings, or a bare COCO results list; - is the pipe.")
    ] = "-",
    *,
    truth: Annotated[str, Option(metavar="DATA", help="The labelled pictures.")],
    json: Json = False,
    minimum: Annotated[
        list[str] | None, Option("--min", metavar="FIGURE=X", help="Exit 1 if the figure is below X. Repeatable.")
    ] = None,
    maximum: Annotated[
        list[str] | None, Option("--max", metavar="FIGURE=X", help="Exit 1 if the figure is above X. Repeatable.")
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="FILE", help="Exit 1 if ap, ap50, precision or recall is below this earlier --json output."),
    ] = None,
    tolerance: Annotated[
        float, Option(min=0, metavar="X", callback=finite, help="How far a figure may fall below the baseline.")
    ] = 0,
    min_score: Annotated[
        float | None, score_option("The threshold for precision and recall. Default: the model's own.")
    ] = None,
    reading: Reading,
) -> None:
    """Score findings against the truth, and gate a release.

    --from, --images and --label-frame describe the truth.

    \b
    Example:
      inspect detect val.json --model rope.model --min-score 0.001 | inspect evaluate --truth val.json --min ap50=0.6
    """
    from inspectcli.cli import tables
    from inspectcli.core.stream import Failures
    from inspectcli.io.files import parse_json, read_bytes
    from inspectcli.metrics.gates import headlines

    lowest, highest = _limits(minimum, "--min", max), _limits(maximum, "--max", min)
    earlier = parse_json(read_bytes(baseline), baseline, dict[str, Any]) if baseline else None
    if earlier is not None:
        headlines(earlier, baseline)
    known = piping.read(truth, reading, need_pictures=False).collect()
    found = inspectcli.read(predictions, truth=known, partial=reading.partial, need_pictures=False)
    failures = Failures()
    figures = inspectcli.evaluate(found, known, min_score=min_score, partial=reading.partial, failures=failures)
    (tables.print_json if json else tables.print_figures)(figures)
    if earlier and any(earlier.get(key, figures[key]) != figures[key] for key in ("pictures", "objects")):
        log.warning("%s: was scored on another truth, so its figures may not compare", baseline)
    failed = inspectcli.failed_gates(figures, minimum=lowest, maximum=highest, baseline=earlier, tolerance=tolerance)
    for message in failed:
        log.error("gate failed: %s", message)
    failures.raise_any()
    if failed:
        raise Exit(1)
