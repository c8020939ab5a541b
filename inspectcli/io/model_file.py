"""The model file: a zip archive of a JSON manifest, an ONNX graph and safetensors weights. Nothing is pickled."""

import hashlib
import io
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from inspectcli.core.errors import InputError, counted
from inspectcli.io.files import absolute, parse_json, publish

FORMAT = "inspect-model"
VERSION = 1
MAX_BYTES = 2 << 30
MAX_PACKING = 50
"""Weights hardly compress, so an archive that unpacks to this many times its size is no model."""
MAX_SIDE = 1 << 15
MAX_SHARP = 100
"""No picture whose blur measures more pixels than this can pass as sharp."""

ENHANCE = {"stage": "enhance"}
"""The preprocessing step of a model that learnt from enhanced pictures."""

MANIFEST = "manifest.json"
GRAPH = "graph.onnx"
WEIGHTS = "weights.safetensors"
INT8_GRAPH = "int8.xml"
INT8_WEIGHTS = "int8.bin"
NETWORK = (GRAPH, WEIGHTS, INT8_GRAPH, INT8_WEIGHTS)


class Manifest(msgspec.Struct, kw_only=True):
    """All that is needed to use a model, and how it came about."""

    format: str = FORMAT
    version: int = VERSION
    task: str
    classes: list[str]
    architecture: dict[str, Any]
    """Its `name`, and the settings that rebuild it."""
    input_size: Annotated[int, msgspec.Meta(gt=0, le=MAX_SIDE)]
    """Pictures are scaled to have this longer side."""
    tiling: dict[str, Any] | None = None
    preprocessing: list[dict[str, Any]] = []
    thresholds: dict[str, float] = {}
    precisions: list[str] = msgspec.field(default_factory=lambda: ["fp32"])
    """Those that validation found harmless, fastest first."""
    int8_weight_bits: int = 8
    training: dict[str, Any] = {}
    validation: dict[str, Any] = {}
    pretrained: dict[str, str] | None = None
    """The name and licence of the weights that training started from."""
    seal: str | None = None
    """Ties the task, the network and the number of classes to the other members. The first models have none."""

    def blind_classes(self) -> list[str]:
        """The classes of which the model found not one object in validation."""
        figures = self.validation.get("classes", {})
        return [name for name in self.classes if figures.get(name, {}).get("recall") == 0]


class Preamble(msgspec.Struct):
    """The part of a manifest that every format version has."""

    format: str
    version: int


class _Architecture(msgspec.Struct):
    name: str


class _Training(msgspec.Struct):
    largest_side: Annotated[int, msgspec.Meta(ge=0, le=1 << 31)] = 0
    background: str | None = None


class _Validation(msgspec.Struct):
    classes: dict[str, dict[str, Any]] = {}


def _fault_of(manifest: Manifest) -> str | None:
    """Why a manifest cannot be run by. A class with no threshold, or with one above 1, would never be found."""
    try:
        msgspec.convert(manifest.architecture, _Architecture)
        msgspec.convert(manifest.validation, _Validation)
        background = msgspec.convert(manifest.training, _Training).background
    except msgspec.ValidationError as error:
        return str(error)
    classes, thresholds = manifest.classes, manifest.thresholds
    if "fp32" not in manifest.precisions:
        return "`precisions` lacks fp32"
    if manifest.task == "deblur":
        return None if 0 <= thresholds.get("blur", 0) <= MAX_SHARP else f"the threshold is not from 0 to {MAX_SHARP}"
    if not classes or len(set(classes)) < len(classes) or not all(classes):
        return "a class is unnamed or named twice, or there is none"
    if not all(0 <= score <= 1 for score in thresholds.values()):
        return "a threshold is not from 0 to 1"
    if manifest.task == "classify":  # Only one with a sound class has thresholds.
        return None if {*thresholds, background} <= {*classes, None} else "it speaks of a class that it does not list"
    return None if thresholds.keys() == set(classes) else "`thresholds` and `classes` name different classes"


@dataclass(frozen=True, slots=True)
class Model:
    """A model file in memory."""

    path: Path
    manifest: Manifest
    parts: dict[str, bytes]
    sha256: str = ""

    def require(self, task: str) -> None:
        """Stop unless this model does `task`, in a way that this release knows."""
        if self.manifest.task != task:
            raise InputError(
                f"{self.path}: is a model for {self.manifest.task}, not {task}; make one with `inspect train {task}`"
            )
        if self.manifest.preprocessing not in ([], [ENHANCE]):
            raise InputError(f"{self.path}: prepares pictures in a way that this inspect lacks; upgrade it")

    def tiling[T](self, kind: type[T]) -> T | None:
        """The manifest's tiling, as the struct that this model's task keeps it in."""
        try:
            return None if self.manifest.tiling is None else msgspec.convert(self.manifest.tiling, kind)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path}: tiles pictures in a way that this inspect lacks; upgrade it") from error


def _seal(manifest: Manifest, parts: dict[str, bytes]) -> str:
    members = {name: zlib.crc32(data) for name, data in parts.items() if name in NETWORK}
    facts = manifest.task, manifest.architecture, len(manifest.classes), members
    return f"{zlib.crc32(msgspec.json.encode(facts, order='sorted')):08x}"


def _members(path: object, file: IO[bytes]) -> dict[str, bytes]:
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > min(MAX_BYTES, MAX_PACKING * os.fstat(file.fileno()).st_size):
            raise InputError(f"{path}: unpacks to far more than any model does; check the path")
        # Only deflate stops at the size that an entry states, and only when little more is asked for.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise InputError(f"{path}: is packed in another way than `inspect train` does it; use the original")
        return {entry.filename: archive.open(entry).read(entry.file_size + 1) for entry in entries}


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model file and check it against its checksums."""
    try:
        with open(path, "rb") as file:
            parts = _members(path, file)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        text = parts.pop(MANIFEST)
    except (OSError, zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise InputError(f"{path}: {error.strerror}; give a model file from `inspect train`") from error
        raise InputError(f"{path}: damaged, or not a model file from `inspect train`; copy it again") from error
    preamble: Preamble = parse_json(text, path, Preamble)
    if preamble.version > VERSION:
        raise InputError(
            f"{path}: has model format {preamble.version}, which is newer than the {VERSION} that this inspect reads; "
            "upgrade inspect"
        )
    manifest: Manifest = parse_json(text, path, Manifest)
    needed = {GRAPH, WEIGHTS} | ({INT8_GRAPH, INT8_WEIGHTS} if "int8" in manifest.precisions else set())
    if preamble.format != FORMAT or not needed.issubset(parts):
        raise InputError(f"{path}: is not a whole model file from `inspect train`; copy it again")
    if fault := _fault_of(manifest):
        raise InputError(f"{path}: its manifest is damaged: {fault}; copy the model again, or undo the edit")
    if manifest.seal not in (None, _seal(manifest, parts)):
        raise InputError(
            f"{path}: says that it is a model for {manifest.task} with {counted(len(manifest.classes), 'class')}, but "
            "holds another network than it was made with; use the original"
        )
    return Model(absolute(path), manifest, parts, digest)


def save_model(model: Model) -> None:
    """Write a model to its path. Equal models give equal bytes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        sealed = msgspec.structs.replace(model.manifest, seal=_seal(model.manifest, model.parts))
        manifest = msgspec.json.format(msgspec.json.encode(sealed))
        for name, data in ({MANIFEST: manifest} | model.parts).items():
            archive.writestr(zipfile.ZipInfo(name), data)
    publish(model.path, file)
