"""`detect`: find objects with a trained model."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from inspectcli.core.pool import cores
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io.model_file import ENHANCE
from inspectcli.ops.views import Tiling
from inspectcli.runtime.detector import UNTILED, Detector
from inspectcli.runtime.engines import Device, open_engine
from inspectcli.stages.each import each_picture
from inspectcli.stages.enhance import model_input
from inspectcli.stages.motion import Recorder
from inspectcli.stages.predicting import GivenModel, in_use, model_for, named, predicted, to_predict

log = logging.getLogger(__name__)


def detect(
    stream: Stream,
    model: GivenModel,
    *,
    min_score: float | None = None,
    keep: bool = False,
    size: int | None = None,
    precision: str | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Stream:
    """Replace each record's findings with the model's, or add to them with `keep`.

    The model's own thresholds and scales apply unless `min_score` or `size` is given. Frames get their `motion` noted.
    """
    loaded = model_for("detect", model)
    manifest, tiling = loaded.manifest, loaded.tiling(Tiling) or UNTILED
    longest, threads = size or manifest.input_size, threads or cores()
    engine, precision = open_engine(loaded, device, precision, threads)
    detector = Detector(engine, manifest.classes, manifest.thresholds, min_score, tiling)
    usual = manifest.training.get("largest_side", 0) * longest / manifest.input_size
    warned, motion = False, Recorder()

    def find(record: Record, *, search: bool = True) -> Record:
        nonlocal warned
        closest, *coarser = tiling.sides(record.width, record.height, longest, exactly=bool(size))
        if closest == longest and 0 < 2 * max(usual, longest) < max(record.width, record.height) and not warned:
            warned = True
            log.warning(
                "%s: is over twice as large as any picture that the model learnt from, and is shrunk to %d px; "
                "small defects may vanish, so raise --size or train on pictures like it",
                record.id,
                longest,
            )
        pixels = model_input(record, closest, ENHANCE in manifest.preprocessing)
        motion.see(record, pixels)
        found = detector(record, pixels, coarser) if search else Findings.of()
        return replace(record, status="checked", findings=Findings.join([record.findings, found]) if keep else found)

    def describe(header: Header) -> Header:
        thresholds = {name: max(score, min_score or 0) for name, score in manifest.thresholds.items()}
        return predicted(header, thresholds, keep, loaded).with_stage(
            "detect",
            **named(loaded),
            size=longest,
            precision=precision,
            min_score=min_score,
            **in_use(keep=keep, fixed_size=bool(size)),
        )

    def each(work: Callable[[Record], Record], records: Iterable[Record]) -> Iterator[Record]:
        # One worker more than there are cores has the next picture decoded when the network comes free.
        return each_picture(work, records, threads + (threads > 1), heavy=lambda _: True)

    def records() -> Iterator[Record]:
        # Only in a video do findings decide whether motion is measured.
        earlier = to_predict(Stream(stream.header, stream.before), keep)
        motion.run_up(earlier, partial(each, lambda record: find(record, search=record.frame is not None)))
        yield from motion.noted(each(find, own))

    own = to_predict(stream, keep)
    return stream.then(records(), describe)
