"""`segment`: outline regions with one or more trained models."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from inspectcli.core import masks
from inspectcli.core.errors import InputError
from inspectcli.core.pool import cores
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io.model_file import ENHANCE, Model
from inspectcli.runtime.engines import Device, open_engine
from inspectcli.runtime.segmenter import Segmenter, Tiling
from inspectcli.stages.each import each_picture
from inspectcli.stages.enhance import model_input
from inspectcli.stages.predicting import GivenModel, in_use, model_for, named, predicted, to_predict

log = logging.getLogger(__name__)

HUGE, HUGE_AT_ONCE = 8_000_000, 2
"""Only so many photos of over this many pixels are in memory together; the cores then share out their tiles."""


def segment(
    stream: Stream,
    model: GivenModel | Sequence[GivenModel],
    *,
    min_score: float | None = None,
    min_area: int = 1,
    keep: bool = False,
    size: int | None = None,
    precision: str | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Stream:
    """Replace each record's findings with the regions that one or several models find, or add to them with `keep`.

    Each model's own thresholds and scale apply unless `min_score` or `size` is given.
    """
    given = [model] if isinstance(model, Model | str | os.PathLike) else model
    models = [model_for("segment", each) for each in given]
    if not models:
        raise InputError("segment needs a model; make one with `inspect train segment`")
    threads = threads or cores()
    members = [_Member(each, min_score, min_area, size, precision, device, threads) for each in models]
    repeated = [name for name, n in Counter(name for each in models for name in each.manifest.classes).items() if n > 1]
    room = threading.Semaphore(HUGE_AT_ONCE)

    def find(record: Record) -> Record:
        with room if record.width * record.height > HUGE else nullcontext():
            seen: dict[tuple[int, bool], np.ndarray] = {}
            parts, views = [], [member.view(record) for member in members]
            for number, (member, view) in enumerate(zip(members, views, strict=True), 1):
                if view not in seen:
                    seen[view] = model_input(record, *view)
                parts.append(member.segmenter(record, seen[view] if view in views[number:] else seen.pop(view)))
        found = parts[0] if len(parts) == 1 else _fused(Findings.join(parts), repeated)
        return replace(record, status="checked", findings=Findings.join([record.findings, found]) if keep else found)

    def describe(header: Header) -> Header:
        thresholds: dict[str, float] = {}
        options = in_use(keep=keep, min_area=min_area > 1 and min_area)
        for member in members:
            manifest = member.model.manifest
            header = header.with_stage("segment", **member.facts, min_score=min_score, **options)
            for name in manifest.classes:
                own = max(manifest.thresholds.get(name, 0), min_score or 0)
                thresholds[name] = min(own, thresholds.get(name, own))
        return predicted(header, thresholds, keep, *models)

    return stream.then(
        each_picture(find, to_predict(stream, keep), threads + (threads > 1), heavy=lambda _: True), describe
    )


class _Member:
    """One model at work."""

    def __init__(
        self,
        model: Model,
        min_score: float | None,
        min_area: int,
        size: int | None,
        precision: str | None,
        device: Device,
        threads: int,
    ) -> None:
        manifest, tiling = model.manifest, model.tiling(Tiling)
        if tiling is None:
            raise InputError(f"{model.path}: does not say how it tiles pictures; copy it again")
        engine, precision = open_engine(model, device, precision, threads)
        floors = manifest.thresholds if min_score is None else dict.fromkeys(manifest.classes, min_score)
        self.model, self.size, self.warned = model, size, False
        self.segmenter = Segmenter(engine, manifest.classes, tiling, floors, min_area, threads)
        self.facts = named(model) | {"size": size, "precision": precision}

    def view(self, record: Record) -> tuple[int, bool]:
        """The longer side at which the model sees a picture, and whether enhanced."""
        manifest, tiling = self.model.manifest, self.segmenter.tiling
        shrinks, larger = manifest.input_size < tiling.photos[1], max(record.width, record.height) / tiling.photos[1]
        if shrinks and larger > 2 and not self.size and not self.warned:
            self.warned = True
            log.warning(
                "%s: is over twice as large as any picture that %s learnt from, and is taken to show a wider view; "
                "if it shows the same view in more detail, give --size %d",
                *(record.id, self.model.path.name, manifest.input_size),
            )
        return self.size or tiling.longest(record, manifest.input_size), ENHANCE in manifest.preprocessing


def _fused(found: Findings, repeated: Sequence[str]) -> Findings:
    """Several models' regions, best first. Those of one class that overlap become one, with the best score."""
    found = found[np.argsort(-found.scores, kind="stable")]
    owners = np.arange(len(found))
    for name in repeated:
        own = np.flatnonzero(found.labels == name)
        outlines = found.masks[own].tolist()
        for pair in np.argwhere(np.triu(masks.overlaps(outlines, outlines), 1)):
            earlier, later = sorted(owners[own[pair]])
            owners[owners == later] = earlier
    for first in np.flatnonzero(np.bincount(owners) > 1):
        found.masks[first] = masks.union(found.masks[owners == first].tolist())
        found.boxes[first] = masks.box(found.masks[first])
    return found[np.unique(owners)]
