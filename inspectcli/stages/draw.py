"""`draw`: pictures with their findings on them."""

import math
from dataclasses import replace

import numpy as np

from inspectcli.core.errors import PictureError
from inspectcli.core.palette import Colour, class_colour
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io.loading import load_rgb
from inspectcli.metrics.matching import Table, match
from inspectcli.metrics.pairing import pair_up
from inspectcli.ops.overlay import overlay, with_strip
from inspectcli.stages import draw_bolts
from inspectcli.stages.each import each_picture

HIT, MISS, FALSE_ALARM, UNSCORED = (60, 220, 90), (255, 70, 70), (255, 190, 40), (190, 190, 190)


def draw(
    stream: Stream, *, truth: Stream | None = None, min_score: float | None = None, threads: int | None = None
) -> Stream:
    """Paint the findings that reach their operating threshold, or `min_score`, on each picture.

    With `truth`, hits are green, false alarms amber and missed objects red. Bolts that `pair` has judged get the colour
    of their status, and their close-ups before and after go in a strip below the picture.
    """
    truths: dict[tuple[object, str], Findings] = {}
    if truth:
        truth = truth.whole("--truth")
        stream, known = stream.collect(), [record for record in truth.collect().records() if record.status == "checked"]
        records = list(stream.records())
        pairs = zip(records, pair_up(records, known), strict=True)
        truths = {(record.path, record.id): known[found[0]].findings for record, found in pairs if len(found) == 1}

    def paint(record: Record) -> Record:
        header = stream.header.with_classes(record.findings.labels)
        shown = record.findings.reaching(
            header.thresholds if min_score is None else dict.fromkeys(header.names, min_score)
        )
        if not truth:
            colours = [class_colour(header.names.index(label)) for label in shown.labels]
            marks = shown, list(map(draw_bolts.colour, shown.attributes, colours, strict=True)), _captions(shown)
        elif (key := (record.path, record.id)) in truths:
            marks = _verdicts(truths[key], shown)
        else:
            raise PictureError(f"{record.id}: the truth has no labels for it; give the --truth that it came from")
        picture = load_rgb(record)
        painted = overlay(picture, *marks)
        if not truth and (tiles := draw_bolts.before_and_after(record, picture, shown)):
            painted = with_strip(painted, tiles)
        height, width = painted.shape[:2]
        # A mask must have the size of its picture.
        found = (
            record.findings
            if height == record.height
            else replace(record.findings, masks=np.empty(len(record.findings), object))
        )
        return replace(record, pixels=painted, width=width, height=height, findings=found, window=None, decoder=None)

    def describe(header: Header) -> Header:
        inputs = header.inputs + (truth.header.inputs if truth else ())
        return replace(header, inputs=inputs).with_stage("draw", min_score=min_score, truth=bool(truth))

    return stream.then(each_picture(paint, stream.records(), threads), describe)


def _captions(findings: Findings) -> list[str]:
    rows = zip(findings.labels, findings.scores, findings.attributes, strict=True)
    return [
        draw_bolts.caption(own) or (label if math.isnan(score) else f"{label} {score:.2f}")
        for label, score, own in rows
    ]


def _verdicts(truth: Findings, found: Findings) -> tuple[Findings, list[Colour], list[str]]:
    """The captions repeat what the colours say, for print and for colour-blind readers."""
    classes = list({*truth.labels, *found.labels})
    result = match(Table([truth], classes), Table([found], classes))
    missed = truth[~truth.crowd & ~np.isin(np.arange(len(truth)), result.partner)]
    kinds = [
        (HIT, "") if hit else (FALSE_ALARM, "false: ") if alarm else (UNSCORED, "")
        for hit, alarm in zip(result.hit, result.false_alarm, strict=True)
    ]
    kinds = [(MISS, "missed: ")] * len(missed) + kinds
    both = Findings.join([missed, found])
    return (
        both,
        [colour for colour, _ in kinds],
        [word + caption for (_, word), caption in zip(kinds, _captions(both), strict=True)],
    )
