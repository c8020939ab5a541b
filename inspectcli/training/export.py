"""From a torch network to the graphs in a model file."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from inspectcli.core.errors import InputError
from inspectcli.io.model_file import INT8_GRAPH, INT8_WEIGHTS, Model
from inspectcli.runtime.cpu_engine import openvino, read_graph
from inspectcli.runtime.engines import Engine

CALIBRATION_PICTURES = 64
CALIBRATION_PIXELS = 16_000_000
MARKS = ".*/marks/.*"
"""The nodes of `nets.marks`. With one channel to read, they are slower in 8 bits."""


def first_examples(examples: Iterable[np.ndarray]) -> list[np.ndarray]:
    """As many of a graph's inputs as finding its 8-bit ranges needs."""
    taken, pixels = [], 0
    for example in islice(examples, CALIBRATION_PICTURES):
        taken.append(example)
        if (pixels := pixels + example[..., 0].size) > CALIBRATION_PIXELS:
            break
    return taken


def to_onnx(net: nn.Module, example: np.ndarray, outputs: Mapping[str, Sequence[str]]) -> bytes:
    """The graph of a network on the CPU, for `pictures` like the example but of any batch size, height and width."""
    file: Any = io.BytesIO()
    axes = {name: dict(enumerate(own)) for name, own in {"pictures": ("batch", "height", "width"), **outputs}.items()}
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but the new one takes ten times as long, out of the user's --minutes.
        torch.onnx.export(
            net,
            (torch.tensor(example),),
            file,
            input_names=["pictures"],
            output_names=list(outputs),
            dynamic_axes=axes,
            dynamo=False,
        )
    return bytes(file.getvalue())


def check_agreement(exported: Engine, original: Engine, pictures: np.ndarray) -> None:
    """Stop unless the exported graph computes what the network does."""
    for theirs, ours in zip(exported(pictures), original(pictures), strict=True):
        if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=1e-3, atol=1e-3 * np.abs(ours).max()):
            raise InputError("the exported graph disagrees with torch, so no model was written; please report this")


def to_int8(model: Model, samples: Sequence[np.ndarray]) -> dict[str, bytes]:
    """The parts that hold a model's graph in 8 bits, with its ranges taken from `samples`."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # nncf makes it look for a CUDA compiler.
    import nncf
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    logging.getLogger("nncf").setLevel(logging.ERROR)
    graph = read_graph(model)
    # nncf draws its progress on stdout, which belongs to the data.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        quantised = nncf.quantize(
            graph,
            nncf.Dataset(samples),
            subset_size=len(samples),
            ignored_scope=nncf.Scope(names=_decoding(graph), patterns=[MARKS], validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.ENABLE
                if model.manifest.int8_weight_bits < 8
                else nncf.OverflowFix.DISABLE,
                # The default range is the mean of each picture's, which clips just the rare peaks that defects make.
                activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
            ),
        )
    with tempfile.TemporaryDirectory() as folder:
        openvino.save_model(quantised, Path(folder, INT8_GRAPH), compress_to_fp16=False)
        return {name: Path(folder, name).read_bytes() for name in (INT8_GRAPH, INT8_WEIGHTS)}


def _decoding(graph: Any) -> list[str]:
    """The nodes after the last convolutions. They compute pixel positions, for which 8 bits are too few."""
    names, waiting = set(), list(graph.get_results())
    while waiting:
        node = waiting.pop()
        if node.get_type_name() not in ("Convolution", "ShapeOf") and node.get_friendly_name() not in names:
            names.add(node.get_friendly_name())
            waiting += [value.get_node() for value in node.input_values()]
    return sorted(names)
