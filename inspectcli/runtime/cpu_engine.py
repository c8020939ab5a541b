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

__all__ = ["CpuEngine", "native_precisions", "openvino", "read_graph", "weight_bits"]

CPU_INFO = Path("/proc/cpuinfo")
SHAPES = 12
"""A graph compiled for one input shape is about a quarter faster than a general one. This many are kept."""


@cache
def _core() -> Any:
    return openvino.Core()


def weight_bits() -> int:
    """The most bits that an INT8 graph's weights may have on this CPU. With more, its sums could overflow."""
    flags = CPU_INFO.read_text() if CPU_INFO.exists() else ""
    return 8 if re.search("vnni|amx_int8|asimddp", flags) else 7 if "avx2" in flags else 0


def native_precisions(bits: int = 7) -> list[str]:
    """What this CPU computes in hardware, fastest first, for a model whose INT8 graph has weights of so many `bits`."""
    offered = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ["int8"] * ("INT8" in offered and bits <= weight_bits()) + ["bf16"] * ("BF16" in offered) + ["fp32"]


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
