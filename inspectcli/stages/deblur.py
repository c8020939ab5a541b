"""`deblur`: restore blurred pictures, and leave the others as they are."""

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.pixels import to_grey8
from inspectcli.core.pool import cores
from inspectcli.core.records import Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io import kernel_file
from inspectcli.io.files import absolute, read_bytes
from inspectcli.io.loading import load_scaled
from inspectcli.ops.blur import diagnosis, kernels
from inspectcli.runtime.dense import Tiler
from inspectcli.runtime.engines import Device, open_engine
from inspectcli.stages.each import each_picture
from inspectcli.stages.predicting import GivenModel, model_for, named

log = logging.getLogger(__name__)

type Kernel = np.ndarray | tuple[float, float] | str | os.PathLike[str]
type Outcome = tuple[np.ndarray | None, dict[str, Any]]
"""The new pixels, if any, and the record's `blur` attribute."""
type Method = Callable[[Record, int], Outcome]
"""Takes a record and the threads that it may use."""

SMEAR = re.compile(r"(\d+\.?\d*)(?:\s*[,@: ]\s*([-+]?\d+\.?\d*))?")
LEAST_SHARE = 0.5
"""A kernel that holds for less of a picture's detail than this is not its blur."""
LEAST_CHANGE = 0.6
"""A model that moves pixels by fewer grey levels than this, as a root mean square, found nothing to restore."""
UNTRUSTED = "no kernel can be trusted"
HUGE = 4_000_000


def deblur(
    stream: Stream,
    model: GivenModel | None = None,
    *,
    kernel: Kernel | None = None,
    precision: str | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Stream:
    """Restore blurred pictures: blind, with a known `kernel`, or with a trained `model`.

    A kernel is an array, a length and an angle, a file, or a folder with a file for each picture. Every record gets a
    `blur` attribute that says what was found and done. A picture that was restored before is passed on as it is.
    """
    threads = threads or cores()
    if model is not None and kernel is not None:
        raise InputError("--model and --kernel are two ways to deblur; give one")
    if model is None and precision:
        raise InputError("--precision is that of a model; give --model, or leave it out")
    method, settings, files = _learnt(model, precision, device, threads) if model is not None else _classic(kernel)

    def work(record: Record) -> Record:
        if isinstance(earlier := record.attributes.get("blur"), dict) and earlier.get("action") == "restored":
            return record
        pixels, blur = method(record, threads if record.width * record.height > HUGE else 1)
        record = replace(record, attributes=record.attributes | {"blur": blur})
        return record if pixels is None else replace(record, pixels=pixels, window=None, decoder=None)

    def describe(header: Header) -> Header:
        return replace(header, inputs=(*header.inputs, *files)).with_stage("deblur", **settings)

    return stream.then(_summed_up(each_picture(work, stream.records(), threads)), describe)


def _blur(extent: float, action: str, **more: Any) -> dict[str, Any]:
    return {"measure": round(extent, 1), "action": action, **more}


def _classic(kernel: Kernel | None) -> tuple[Method, dict[str, Any], list[Path]]:
    kernel_of, settings, files = _known(kernel) if kernel is not None else (None, {}, [])

    def method(record: Record, threads: int) -> Outcome:
        pixels, scale = load_scaled(record, grey=True)  # Most pictures are sharp, and their colour is never needed.
        grey = to_grey8(pixels, scale)
        found = diagnosis.given(grey, kernels.centred(kernel_of(record))) if kernel_of else diagnosis.diagnose(grey)
        if not found.blurred:
            return None, _blur(found.extent, "sharp")
        if fit := found.fit:
            from inspectcli.ops.blur.restore import noise_under, restore

            pixels = pixels if pixels.ndim == 3 else load_scaled(record)[0]
            result, share = restore(pixels, scale, fit.kernel, *noise_under(grey, fit.kernel, found.noise), threads)
            if share >= (0.01 if kernel_of else LEAST_SHARE):
                angle = {} if fit.kind == "defocus" else {"angle": round(kernels.spread(fit.kernel)[2], 1) % 180}
                return result, _blur(found.extent, "restored", kind=fit.kind, **angle, share=round(share, 2))
        reason = "the kernel does not fit" if kernel_of or found.fit else UNTRUSTED
        return None, _blur(found.extent, "blurred", reason=reason)

    return method, settings, files


def _known(kernel: Kernel) -> tuple[Callable[[Record], np.ndarray], dict[str, Any], list[Path]]:
    """Each record's kernel, what the header says of it, and the files that it comes from."""
    if isinstance(kernel, str) and (numbers := SMEAR.fullmatch(kernel.strip())) and not os.path.exists(kernel):
        kernel = float(numbers[1]), float(numbers[2] or 0)
    if isinstance(kernel, tuple):
        if not (2 <= kernel[0] <= kernel_file.LONGEST and np.isfinite(kernel[1])):
            raise InputError(f"--kernel: a smear is 2 to {kernel_file.LONGEST} px long, as in 15,90; not {kernel[0]:g}")
        line = kernels.line(*kernel)
        return lambda _: line, {"kernel": list(kernel)}, []
    if isinstance(kernel, np.ndarray):
        weights = kernel_file.checked(kernel, "kernel")
        return lambda _: weights, {"kernel": "array", "sha256": _digest([weights.tobytes()])}, []
    if not (path := absolute(kernel)).exists() or not os.fspath(kernel):
        raise InputError(f"--kernel {kernel}: no such file; give one, or a smear's length and angle as in 15,90")
    if path.is_dir():
        files = sorted(each for each in path.iterdir() if each.suffix in kernel_file.SUFFIXES and each.is_file())
        settings = {"kernel": path.name, "sha256": _digest(map(read_bytes, files))}
        return lambda record: kernel_file.kernel_for(path, record.id), settings, [path]
    weights = kernel_file.read_kernel(path)
    return lambda _: weights, {"kernel": path.name, "sha256": _digest([weights.tobytes()])}, [path]


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _learnt(
    model: GivenModel, precision: str | None, device: Device, threads: int
) -> tuple[Method, dict[str, Any], list[Path]]:
    from inspectcli.ops.blur.draft import Draft
    from inspectcli.runtime.restorer import FINISHER, restored

    loaded = model_for("deblur", model)
    engine, precision = open_engine(loaded, device, precision, threads)
    tiler, least = loaded.tiling(Tiler) or Tiler(), loaded.manifest.thresholds.get("blur")
    drafts = loaded.manifest.architecture["name"] == FINISHER

    def method(record: Record, threads: int) -> Outcome:
        pixels, scale = load_scaled(record)
        grey = to_grey8(pixels, scale)
        found = diagnosis.diagnose(grey, bold=True) if drafts else None
        if extent := found.extent if found and found.fit else _doubtful_extent(grey, least):
            result = restored(engine, tiler, pixels, Draft.of(grey, found) if found else None, scale, threads)
            if cv2.norm(grey, to_grey8(result, scale)) >= LEAST_CHANGE * grey.size**0.5:
                return result, _blur(extent, "restored", kind="model")
        if (found := found or diagnosis.diagnose(grey)).blurred:
            return None, _blur(found.extent, "blurred", reason="the model changes nothing" if extent else UNTRUSTED)
        return None, _blur(found.extent, "sharp")

    return method, named(loaded) | {"precision": precision}, [loaded.path]


def _doubtful_extent(grey: np.ndarray, least: float | None) -> float:
    """The blur's measure if a model with that threshold should try the picture with no kernel, else 0."""
    if least is None:
        return 0
    edges, suspect = diagnosis.glance(grey)
    return edges.extent if edges and (suspect or edges.extent >= least) else 0


def _summed_up(records: Iterable[Record]) -> Iterator[Record]:
    counts: Counter[str] = Counter()
    left = []
    for record in records:
        if record.status != "failed" and not record.placeholder:
            counts[action := record.attributes["blur"]["action"]] += 1
            left += [record.id] * (action == "blurred")
        yield record
    log.info("deblur: %d restored, %d sharp, %d still blurred", counts["restored"], counts["sharp"], len(left))
    if left:
        log.warning(
            "left %s blurred, as restoring could invent or erase detail: %s; try --kernel, --model or a new photo",
            *(counted(len(left), "picture"), some(left, 3)),
        )
