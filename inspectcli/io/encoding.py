"""Encoding pictures, with the time and position of the photo that they came from."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from inspectcli.core.pixels import without_alpha
from inspectcli.io.exif import DAMAGE
from inspectcli.io.pictures import FORMATS, exif_of, opened, xmp_of

QUALITY = 95
JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
# The other tags of a file's first directory describe its own pixels: their size, layout and orientation.
KEPT_TAGS = [ExifTags.Base[name] for name in ("Make", "Model", "DateTime", "ImageDescription", "Artist", "Copyright")]
DIRECTORIES = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)
OFFSETS = (ExifTags.IFD.MakerNote, ExifTags.IFD.Interop)
"""These hold offsets that are wrong in any other file."""


@dataclass(frozen=True, slots=True)
class Metadata:
    exif: bytes = b""
    xmp: bytes = b""
    icc_profile: bytes = b""


@lru_cache(8)
def metadata_of(path: Path | None, modified: int, mark: str) -> Metadata:
    """What still holds of a photo's metadata once its pixels are upright and changed. Its crops all share this."""
    exif = Image.Exif()
    if mark:
        exif[ExifTags.Base.Software] = mark
    if path is None:
        return Metadata(exif.tobytes() if exif else b"")
    with opened(path, path) as image:
        source = exif_of(image)
        for tag in filter(source.__contains__, (*KEPT_TAGS, *DIRECTORIES)):
            with suppress(*DAMAGE):
                exif[tag] = _writable(source, tag)
        xmp = re.sub(rb'(tiff:Orientation(?:="|>))\d', rb"\g<1>1", xmp_of(image))
        profile = image.info.get("icc_profile") if image.mode not in ("CMYK", "LAB") else None
        return Metadata(exif.tobytes() if exif else b"", xmp, profile or b"")


def _writable(source: Image.Exif, tag: int) -> object:
    """A tag's value, or a directory's tags. One that is damaged raises here, and costs the picture no others."""
    trial = Image.Exif()
    if tag in DIRECTORIES:
        trial[tag] = {key: value for key, value in source.get_ifd(tag).items() if key not in OFFSETS}
    else:
        trial[tag] = source[tag]
    trial.tobytes()
    return trial[tag]


def holds(suffix: str, pixels: np.ndarray) -> bool:
    """Whether a file of this kind can store the picture at its depth."""
    match FORMATS.get(suffix.lower()):
        case "TIFF":
            return True
        case "PNG":
            return pixels.dtype != np.float32
        case "JPEG":
            return pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,)) and max(pixels.shape) <= 65500
        case "WEBP":
            return pixels.dtype == np.uint8 and max(pixels.shape) <= 16383
        case "BMP":
            return pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,))
    return False


def lossless_suffix(pixels: np.ndarray) -> str:
    return ".tif" if pixels.dtype == np.float32 else ".png"


def encode(pixels: np.ndarray, suffix: str, metadata: Metadata) -> bytes:
    """The content of a picture file of a kind that `holds` the pixels."""
    kind = FORMATS[suffix.lower()]
    # A profile names its colour space, and one for grey does not fit a picture that has been drawn on in colour.
    space = b"GRAY" if without_alpha(pixels).ndim == 2 else b"RGB "
    profile = metadata.icc_profile if metadata.icc_profile[16:20] == space else b""
    # OpenCV is faster, and alone writes deep colour; Pillow alone writes grey with alpha, and tags in a TIFF.
    if (kind in ("JPEG", "PNG") and pixels.shape[2:] != (2,)) or (pixels.ndim == 3 and pixels.dtype != np.uint8):
        if pixels.ndim == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
        xmp = JPEG_XMP + metadata.xmp if kind == "JPEG" and metadata.xmp else metadata.xmp
        blocks = {cv2.IMAGE_METADATA_EXIF: metadata.exif[6:], cv2.IMAGE_METADATA_XMP: xmp}
        blocks = {key: block for key, block in (blocks | {cv2.IMAGE_METADATA_ICCP: profile}).items() if block}
        arrays = [np.frombuffer(block, np.uint8) for block in blocks.values()]
        settings = [cv2.IMWRITE_JPEG_QUALITY, QUALITY] if kind == "JPEG" else []
        done, data = cv2.imencodeWithMetadata(f".{kind.lower()}", pixels, list(blocks), arrays, settings)
        if not done:
            raise ValueError(f"cannot be encoded as {kind}")
        return data.tobytes()
    file = io.BytesIO()
    Image.fromarray(pixels).save(
        file, kind, quality=QUALITY if kind == "WEBP" else None, compress_level=1,
        exif=metadata.exif, xmp=metadata.xmp, icc_profile=profile,
    )  # fmt: skip
    return file.getvalue()
