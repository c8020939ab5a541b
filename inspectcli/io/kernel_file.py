"""Reading a blur kernel from a picture, a table of numbers or a NumPy file."""

import re
from pathlib import Path
from tokenize import TokenError

import numpy as np

from inspectcli.core.errors import InputError, PictureError
from inspectcli.core.pixels import without_alpha
from inspectcli.io import pictures
from inspectcli.io.files import read_text

SUFFIXES = (".npy", ".csv", ".txt", *pictures.FORMATS)
"""The most exact first."""
LONGEST = 301


def checked(weights: np.ndarray, name: object) -> np.ndarray:
    """The weights as floats, if they can be a kernel."""
    if weights.ndim != 2 or weights.dtype.kind not in "buif" or not weights.size:
        raise InputError(f"{name}: a kernel is rows and columns of numbers; give such a table, or a grey picture")
    if max(weights.shape) > LONGEST:
        raise InputError(f"{name}: a kernel is at most {LONGEST} px a side; give the blur's shape, not a photo")
    weights = weights.astype(np.float64)
    if not np.isfinite(weights).all() or weights.max() <= 0 or weights.min() < -0.01 * weights.max():
        raise InputError(f"{name}: a kernel's weights are finite, none negative and not all 0; draw it white on black")
    return weights.clip(0)


def read_kernel(path: Path) -> np.ndarray:
    """The weights in a file, at any scale."""
    if path.suffix.lower() in pictures.FORMATS:
        weights = without_alpha(pictures.decode(path)[0])
        return checked(weights.mean(axis=2) if weights.ndim == 3 else weights, path)
    try:
        if path.suffix.lower() == ".npy":
            return checked(np.asarray(np.load(path, mmap_mode="r")), path)
        return checked(_table(read_text(path)), path)
    except (ValueError, OSError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"{path}: is not a kernel; give a picture, a .npy file or equal rows of numbers") from error


def _table(text: str) -> np.ndarray:
    """Beside semicolons or tabs, a comma is a decimal sign. A spreadsheet's #N/A is no comment."""
    text = re.sub(r"#(?![A-Z]+[/!?]).*", "", text).replace(";", "\t")
    text = text.replace(",", ".") if "\t" in text else text.replace(",", "\t")
    lines = [line.rstrip() for line in text.splitlines() if line.strip()] or ["none"]
    return np.loadtxt(lines, delimiter="\t" if "\t" in text else None, quotechar='"', comments=None, ndmin=2)


def kernel_for(folder: Path, name: str) -> np.ndarray:
    """The kernel in a folder that is named like a picture."""
    stem = Path(name.partition("#")[0]).stem
    for suffix in SUFFIXES:
        if (path := folder / f"{stem}{suffix}").is_file():
            try:
                return read_kernel(path)
            except InputError as error:
                raise PictureError(str(error)) from error
    raise PictureError(f"{name}: {folder} holds no kernel called {stem}; add one")
