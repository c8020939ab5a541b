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
    if precision in (None, "fp32") and uses_cuda(device):
        from inspectcli.runtime.torch_engine import TorchEngine

        return TorchEngine.of(model, "cuda"), "fp32"
    if device == "cuda":
        raise InputError(f"--device cuda runs in fp32, not in {precision}; leave --precision out")
    from inspectcli.runtime.cpu_engine import CpuEngine, native_precisions

    native = [name for name in allowed if name in native_precisions()]
    if precision not in (None, *native):
        raise InputError(f"this CPU has no native {precision}; use {' or '.join(native)}")
    return CpuEngine(model, precision or native[0], threads), precision or native[0]
