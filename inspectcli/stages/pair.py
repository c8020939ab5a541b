"""`pair`: find loosened and missing bolts by comparing each with its own past."""

import logging
import math
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from inspectcli.core import boxes
from inspectcli.core.alongside import alongside
from inspectcli.core.errors import InputError, PictureError, counted, some
from inspectcli.core.pixels import to_grey8
from inspectcli.core.pool import cores, ordered_map
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io import sources
from inspectcli.io.loading import load_scaled, with_decoders
from inspectcli.ops.close_ups import network_input
from inspectcli.ops.constellations import radii
from inspectcli.ops.outlines import RADIUS
from inspectcli.ops.places import Bolt, Photo, compare_crops, compare_photos
from inspectcli.ops.registration import SIZE
from inspectcli.ops.verdicts import Verdict
from inspectcli.runtime.engines import Device, open_engine
from inspectcli.stages.bolt_findings import LABEL, Shot, findings_of
from inspectcli.stages.predicting import GivenModel, model_for, named
from inspectcli.stages.visits import Place, Visits

log = logging.getLogger(__name__)

type Visit = Stream | str | os.PathLike[str]

MAX_TURN = 4.0
CLOSE_UP = 192
"""Close-ups need no more pixels than this along their shorter side."""


def pair(
    stream: Stream,
    history: Visit | Sequence[Visit],
    *,
    crops: bool = False,
    key: str | None = None,
    max_turn: float = MAX_TURN,
    target: Collection[str] = (),
    model: GivenModel | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Stream:
    """Give each bolt a `status` and a `rotation_deg` by the visits in `history`, which come oldest first.

    Bolts are the findings, or those of the classes in `target`. With `crops`, each picture is one bolt.
    """
    if not 0 < max_turn < 30:
        raise InputError(
            f"--max-turn is {max_turn:g}, but a hexagon repeats every 60 degrees; use above 0 and under 30"
        )
    given = [history] if isinstance(history, Stream | str | os.PathLike) else history
    visits = Visits([each if isinstance(each, Stream) else sources.read(each) for each in given], key)
    names = {name for each in (stream, *visits.streams) for name in each.header.names}
    if unknown := [name for name in target if name not in names]:
        raise InputError(f"--target: there is no class {some(unknown)}; the classes are {some(sorted(names), 30)}")
    network = _Network(model, device, threads or cores()) if model else None
    comparer = _Comparer([stream, *visits.streams], crops, max_turn, target, network)
    labels: dict[str, None] = {LABEL: None} if crops else {}

    def records() -> Iterator[Record]:
        counts: Counter[str] = Counter()
        upright = 0
        decoded = alongside(visits.match(stream), lambda place: place.today, with_decoders)
        jobs = (replace(place, today=today) for place, today in decoded)
        with threadpool_limits(1, "blas"):  # The products are tiny, and its spinning threads would starve ours.
            for record in ordered_map(comparer, jobs, threads):
                labels.update(dict.fromkeys(record.findings.labels))
                judged = [own for own in record.findings.attributes if own and "turns_deg" in own]
                counts.update(own["status"] for own in judged)
                upright += sum("assumed_upright" in own for own in judged)
                yield record
        if upright:
            log.warning(
                "the camera's roll does not show on %s and counts as a turn; if it may have rolled, use whole photos",
                counted(upright, "close-up"),
            )
        kinds = [f"{counts[status]} {status}" for status in ("loose", "missing", "unsure", "tight")]
        log.info("%s: %s", counted(counts.total(), "bolt"), ", ".join(kinds))

    def describe(header: Header) -> Header:
        facts: dict[str, object] = {"history": visits.names, "max_turn": max_turn, "crops": crops}
        facts |= {"key": key} if key else {}
        facts |= named(network.model) if network else {}
        if visits.not_photographed:
            facts["not_photographed"] = [record.id for record in visits.not_photographed.values()]
        facts |= {"unshared_visits": visits.unshared} if visits.unshared else {}
        facts |= {"target": list(target)} if target else {}
        inputs = (*header.inputs, *visits.inputs, *([network.model.path] if network else ()))
        return replace(header.with_classes(list(labels)), inputs=inputs).with_stage("pair", **facts)

    return stream.then(records(), describe)


class _Network:
    def __init__(self, model: GivenModel, device: Device, threads: int) -> None:
        self.model = model_for("pair", model)
        self.engine, _ = open_engine(self.model, device, None, threads)

    def score(self, bolt: Bolt) -> float | None:
        """How likely the bolt is to have turned since its oldest usable visit. A high score makes it loose."""
        since, manifest = bolt.verdict.since, self.model.manifest
        if (
            since is None
            or not bolt.turns
            or not bolt.turns[since]
            or not bolt.now
            or not (before := bolt.before[since])
        ):
            return None
        score = float(self.engine(network_input(before, bolt.now, manifest.input_size))[0].item())
        if score >= manifest.thresholds["loose"] and bolt.verdict.status != "loose":
            bolt.verdict = Verdict("loose", "the model sees a turn", since)
        return round(score, 4)


@dataclass(frozen=True)
class _Comparer:
    streams: list[Stream]
    """Today's, and then the history."""
    crops: bool
    limit: float
    target: Collection[str]
    network: _Network | None

    def __call__(self, place: Place) -> Record:
        record = place.today
        if record.status == "failed" or record.placeholder:
            return record
        try:
            today = self._shot(record, self.streams[0])
        except PictureError as error:
            return record.failed(error)
        past = [
            self._earlier(each, visit) if each else None
            for each, visit in zip(place.past, self.streams[1:], strict=True)
        ]
        photos = [shot.photo if shot else None for shot in past]
        if self.crops:
            bolts = [compare_crops(today.photo.grey, photos, self.limit)]
        elif all(shot.record.status == "unlabelled" for shot in (today, *past) if shot):
            return record.failed(
                f"{record.id}: no visit says where its bolts are; "
                "run `inspect detect` first, or give --crops if each picture is one bolt"
            )
        else:
            bolts = compare_photos(today.photo, photos, self.limit)
        for bolt in bolts:
            if any(place.past) and not any(past):
                bolt.verdict = Verdict("unsure", "its earlier photos cannot be read")
        scores = [self.network.score(bolt) if self.network else None for bolt in bolts]
        others = Findings.of() if self.crops else record.findings[~self._is_bolt(record, self.streams[0])]
        found = Findings.join([findings_of(bolts, scores, place.key, today, past), others])
        return replace(record, status="checked", findings=found, decoder=None)

    def _is_bolt(self, record: Record, stream: Stream) -> np.ndarray:
        found, thresholds = record.findings, stream.header.thresholds
        counts = found.confidence >= [thresholds.get(label, -math.inf) for label in found.labels]
        wanted = np.isin(found.labels, list(self.target)) | (not self.target)
        return counts & wanted & ~found.crowd & (boxes.sizes(found.boxes).min(axis=1) > 0)

    def _shot(self, record: Record, stream: Stream) -> Shot:
        if self.crops:
            found = Findings.of([(0, 0, record.width, record.height)], [LABEL], attributes=_verdict_of(record))
            shrink = min(record.width, record.height) / CLOSE_UP
        else:
            found = record.findings[self._is_bolt(record, stream)]
            shrink = (
                min(max(record.width, record.height) / SIZE, radii(found.boxes).min() / RADIUS) if len(found) else 1
            )
        grey = load_grey(record, shrink)
        scale = np.tile(np.divide(grey.shape[::-1], (record.width, record.height)), 2)
        gone = {number for number, own in enumerate(found.attributes) if own and own.get("status") == "missing"}
        return Shot(record, found, Photo(grey, found.boxes * scale, gone), scale)

    def _earlier(self, record: Record, stream: Stream) -> Shot | None:
        try:
            if record.status != "failed":
                return self._shot(record, stream)
            log.warning("%s; that visit is left out for this picture", record.error)
        except PictureError as error:
            log.warning("%s; that visit is left out for this picture", error)
        return None


def _verdict_of(record: Record) -> list[dict[str, object] | None]:
    return [next((own for own in record.findings.attributes if own and "turns_deg" in own), None)]


def load_grey(record: Record, shrink: float = 1) -> np.ndarray:
    """A record's picture as (H, W) uint8, up to `shrink` times smaller."""
    return np.ascontiguousarray(to_grey8(*load_scaled(record, max(1, shrink), grey=True)))
