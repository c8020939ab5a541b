"""`draw`: pictures with their findings on them."""

import math
from dataclasses import replace

from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Stream
from inspectcli.io.loading import load_rgb
from inspectcli.ops.overlay import class_colour, overlay
from inspectcli.stages.each import each_picture


def draw(stream: Stream, *, min_score: float | None = None, threads: int | None = None) -> Stream:
    """Paint the findings that reach their operating threshold, or `min_score`, on each picture."""

    def paint(record: Record) -> Record:
        header = stream.header
        shown = record.findings.reaching(
            header.thresholds if min_score is None else dict.fromkeys(header.names, min_score)
        )
        colours = [class_colour(label, header.names) for label in shown.labels]
        return replace(record, pixels=overlay(load_rgb(record), shown, colours, _captions(shown)))

    return stream.then(each_picture(paint, stream.records(), threads), lambda header: header.with_stage("draw"))


def _captions(findings: Findings) -> list[str]:
    pairs = zip(findings.labels, findings.scores, strict=True)
    return [label if math.isnan(score) else f"{label} {score:.2f}" for label, score in pairs]
