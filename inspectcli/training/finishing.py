"""From a job's best weights to a model, with the faster precisions that do it no harm, and the time that takes."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from inspectcli.core.errors import some
from inspectcli.io.model_file import ENHANCE, GRAPH, WEIGHTS, Manifest, Model
from inspectcli.runtime.cpu_engine import CpuEngine, native_precisions, weight_bits
from inspectcli.runtime.torch_engine import TorchEngine
from inspectcli.training import export
from inspectcli.training.checkpoint import weight_bytes

if TYPE_CHECKING:
    from inspectcli.training.job import Job

log = logging.getLogger(__name__)

EXIT_SECONDS = 0.8


def reserve(job: Job[Any, Any]) -> float:
    """The seconds to keep for the last validation and the export."""
    needed = job.validation_seconds + _seconds_for(job, "fp32") + 2 * EXIT_SECONDS
    faster = sum(_seconds_for(job, precision) for precision in job.precisions)
    return 1.2 * (needed + faster * (faster < (job.budget.seconds or 0) / 10))


def _seconds_for(job: Job[Any, Any], precision: str) -> float:
    """What it takes to make and validate one precision's graph."""
    layers = max(1, sum(isinstance(module, nn.Conv2d) for module in job.net.modules()) / 30)
    making = {"fp32": 0.35, "bf16": 0, "int8": 0.8}[precision] + 0.05 * job.shapes
    return making * layers * job.gauge + job.validation_seconds * (2 if precision == "fp32" else 1)


def finish(job: Job[Any, Any], path: Path, training: dict[str, Any]) -> tuple[Model, str]:
    """The model, and a summary of its figures."""
    net = job.modules["best"].cpu()
    manifest = Manifest(
        task=job.TASK,
        classes=job.data.classes,
        architecture=job.plan.architecture,
        input_size=job.plan.size,
        preprocessing=[ENHANCE] if job.data.enhanced else [],
        int8_weight_bits=weight_bits() or 8,
        training=training,
        pretrained=job.pretrained,
    )
    examples = export.first_examples(job.examples())
    parts = {GRAPH: export.to_onnx(net, examples[0], job.OUTPUTS), WEIGHTS: weight_bytes(net.state_dict())}
    model = Model(path, manifest, parts)
    engine = CpuEngine(model, "fp32", job.workers)
    export.check_agreement(engine, TorchEngine(net), examples[-1])
    scores = job.score(engine)
    headline, exact = next(iter(job.headlines(scores).items()))
    figures, on_card = {"fp32": exact}, job.hardware.cuda and job.hardware.bf16
    native = native_precisions()
    for precision in [name for name in job.precisions if name in native or (on_card and name == "bf16")]:
        if job.budget.left < _seconds_for(job, precision) + EXIT_SECONDS:
            log.info("no time is left to validate %s, so the model will not use it", precision)
            continue
        tried = replace(model, parts=parts | export.to_int8(model, examples)) if precision == "int8" else model
        if precision in native:
            its_scores = job.score(CpuEngine(tried, precision, job.workers))
        else:
            its_scores = job.score(TorchEngine(net.to(job.hardware.device), bf16=True).for_threads(job.workers))
        figures[precision] = job.headlines(its_scores)[headline]
        if exact - figures[precision] < job.MAX_LOSS:
            model, scores = tried, its_scores
            manifest.precisions.insert(0, precision)
    summary = job.describe(manifest, scores)
    if blind := manifest.blind_classes():
        log.warning("the model found no %s in validation; train for longer, or label more", some(blind))
    manifest.validation |= {"held_out": job.data.held_out, f"{headline}_by_precision": figures}
    return model, summary
