"""Running a model on the CPU with OpenVINO. No other module imports it, so its telemetry is off everywhere."""

import os
import re
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.io.model_file import GRAPH, INT8_GRAPH, INT8_WEIGHTS, Model

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Importing openvino or nncf would send an analytics event.

import openvino

__all__ = ["CpuEngine", "native_precisions", "openvino", "read_graph"]

CPU_INFO = Path("/proc/cpuinfo")
WEIGHT_BITS = 7
"""With 8, sums overflow on a CPU that has only AVX2, and what validation showed on another CPU would not hold."""
SHAPES = 12
"""A graph compiled for one input shape is about a quarter faster than a general one. This many are kept."""


@cache
def _core() -> Any:
    return openvino.Core()


def native_precisions(weight_bits: int = WEIGHT_BITS) -> list[str]:
    """What this CPU computes in hardware, fastest first, for a model whose INT8 graph has such weights."""
    offered = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    flags = "vnni|amx_int8|asimddp" + "|avx2" * (weight_bits < 8)
    exact = CPU_INFO.exists() and re.search(flags, CPU_INFO.read_text())
    return [name for name in ("int8", "bf16") if name.upper() in offered and (exact or name != "int8")] + ["fp32"]


def read_graph(model: Model, precision: str = "fp32") -> Any:
    """The model's graph as OpenVINO holds it."""
    try:
        if precision == "int8":
            return _core().read_model(model.parts[INT8_GRAPH], model.parts[INT8_WEIGHTS])
        return _core().read_model(model.parts[GRAPH], b"")
    except RuntimeError as error:
        raise InputError(f"{model.path}: its {precision} graph cannot be read; copy the model again") from error


class CpuEngine:
    """Runs up to `threads` pictures at once, each on one core: with small networks that beats sharing one out."""

    def __init__(self, model: Model, precision: str, threads: int) -> None:
        self._graph = read_graph(model, precision)
        self._settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # The other stages of a pipe need the same cores.
        }
        self._lock = threading.Lock()
        self._compiled = lru_cache(SHAPES)(self._compile)

    def _compile(self, shape: tuple[int, ...]) -> tuple[Any, dict[int, Any]]:
        graph = self._graph.clone()
        graph.reshape(list(shape))
        return _core().compile_model(graph, "CPU", self._settings), {}

    def __call__(self, pictures: np.ndarray) -> Sequence[np.ndarray]:
        with self._lock:
            compiled, requests = self._compiled(pictures.shape)
            if (thread := threading.get_ident()) not in requests:
                requests[thread] = compiled.create_infer_request()
                # OpenVINO's bindings set themselves up on first use, and deadlock if two threads do that at once.
                return _infer(requests[thread], pictures)
        return _infer(requests[thread], pictures)


def _infer(request: Any, pictures: np.ndarray) -> Sequence[np.ndarray]:
    return request.infer([pictures], share_inputs=True).to_tuple()
