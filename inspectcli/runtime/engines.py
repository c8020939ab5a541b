"""Choosing what runs a model: OpenVINO on the CPU, or torch on a CUDA card."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.io.model_file import Model

type Device = Literal["auto", "cpu", "cuda"]
type Engine = Callable[[np.ndarray], Sequence[np.ndarray]]
"""Runs a batch of one picture. Threads may call it at once."""


def uses_cuda(device: Device) -> bool:
    """Whether to use a CUDA card. torch is imported only once the driver reports one."""
    if device == "cpu":
        return False
    if _cuda_cards():
        import inspectcli.runtime.torch_engine as torch_engine

        if torch_engine.cuda_works():
            return True
    if device == "cuda":
        raise InputError("--device cuda: torch finds no CUDA card here; leave the option out to use the CPU")
    return False


def _cuda_cards() -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def open_engine(model: Model, device: Device, precision: str | None, threads: int) -> tuple[Engine, str]:
    """The engine for a model and the precision that it runs in: unless one is named, the fastest that is harmless."""
    allowed = model.manifest.precisions
    if precision not in (None, *allowed):
        raise InputError(f"{model.path}: was validated in {', '.join(allowed)}, not in {precision}; use one of those")
    if (precision != "int8" or device == "cuda") and uses_cuda(device):
        from inspectcli.runtime.torch_engine import TorchEngine, cuda_has_bf16

        precision = _chosen(precision, allowed, ["bf16"] * cuda_has_bf16() + ["fp32"], "card")
        return TorchEngine.of(model, "cuda", bf16=precision == "bf16").for_threads(threads), precision
    from inspectcli.runtime.cpu_engine import CpuEngine, native_precisions

    precision = _chosen(precision, allowed, native_precisions(model.manifest.int8_weight_bits), "CPU")
    return CpuEngine(model, precision, threads), precision


def _chosen(wanted: str | None, allowed: Sequence[str], native: Sequence[str], hardware: str) -> str:
    usable = [name for name in allowed if name in native]
    if wanted not in (None, *usable):
        raise InputError(f"the model does not run in {wanted} on this {hardware}; use {' or '.join(usable)}")
    return wanted or usable[0]
