"""The model file: a zip archive of a JSON manifest, an ONNX graph and safetensors weights. Nothing is pickled."""

import hashlib
import io
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from inspectcli.core.errors import InputError
from inspectcli.io.files import absolute, parse_json, publish

FORMAT = "inspect-model"
VERSION = 1
MAX_BYTES = 2 << 30

ENHANCE = {"stage": "enhance"}
"""The preprocessing step of a model that learnt from enhanced pictures."""

MANIFEST = "manifest.json"
GRAPH = "graph.onnx"
WEIGHTS = "weights.safetensors"
INT8_GRAPH = "int8.xml"
INT8_WEIGHTS = "int8.bin"


class Manifest(msgspec.Struct, kw_only=True):
    """All that is needed to use a model, and how it came about."""

    format: str = FORMAT
    version: int = VERSION
    task: str
    classes: list[str]
    architecture: dict[str, Any]
    """Its `name`, and the settings that rebuild it."""
    input_size: Annotated[int, msgspec.Meta(gt=0)]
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

    def blind_classes(self) -> list[str]:
        """The classes of which the model found not one object in validation."""
        figures = self.validation.get("classes", {})
        return [name for name in self.classes if figures.get(name, {}).get("recall") == 0]


class Preamble(msgspec.Struct):
    """The part of a manifest that every format version has."""

    format: str
    version: int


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


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model file and check it against its checksums."""
    try:
        with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: unpacks to over {MAX_BYTES >> 30} GB, which no model does; check the path")
            parts = {name: archive.read(name) for name in archive.namelist()}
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
    return Model(absolute(path), manifest, parts, digest)


def save_model(model: Model) -> None:
    """Write a model to its path. Equal models give equal bytes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        manifest = msgspec.json.format(msgspec.json.encode(model.manifest))
        for name, data in ({MANIFEST: manifest} | model.parts).items():
            archive.writestr(zipfile.ZipInfo(name), data)
    publish(model.path, file)
