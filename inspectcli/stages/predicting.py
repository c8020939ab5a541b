"""What the stages that run a model share."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from inspectcli.core.errors import some
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io.model_file import Model, load_model

log = logging.getLogger(__name__)

type GivenModel = Model | str | os.PathLike[str]


def model_for(task: str, given: GivenModel) -> Model:
    """Open a model for `task`, and warn of the classes that it cannot be trusted with."""
    model = given if isinstance(given, Model) else load_model(given)
    model.require(task)
    if blind := model.manifest.blind_classes():
        log.warning("%s: found no %s in validation, so it may miss them all; train it further", model.path, some(blind))
    return model


def named(model: Model) -> dict[str, object]:
    """What a stage's entry in the header says of its model."""
    blind = model.manifest.blind_classes()
    return {"model": model.path.name, "sha256": model.sha256, **({"blind": blind} if blind else {})}


def in_use(**options: object) -> dict[str, object]:
    """The options that are set, for a stage's entry in the header. Shards and resumed runs are compared by it."""
    return {name: value for name, value in options.items() if value}


def to_predict(stream: Stream, keep: bool) -> Iterator[Record]:
    """A picture that fails must not go on with the labels it came with, as if they had been found."""
    return stream.records() if keep else (replace(record, findings=Findings.of()) for record in stream.records())


def predicted(header: Header, thresholds: Mapping[str, float], keep: bool, *models: Model) -> Header:
    """The header once the classes of `thresholds` have replaced those that came in, or with `keep` joined them."""
    header = header.with_classes(thresholds)
    return replace(
        header,
        categories=tuple(category for category in header.categories if keep or category.name in thresholds),
        thresholds={**header.thresholds, **thresholds} if keep else dict(thresholds),
        inputs=(*header.inputs, *(model.path for model in models)),
    )
