"""Opening and decoding picture files. Pillow reads the headers; OpenCV decodes what it does faster or deeper."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from inspectcli.core.errors import PictureError
from inspectcli.core.pixels import upright
from inspectcli.io import exif

log = logging.getLogger(__name__)

FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".jpe": "JPEG", ".jfif": "JPEG", ".mpo": "JPEG", ".png": "PNG"}
FORMATS |= {".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP", ".bmp": "BMP"}
MAX_PIXELS = 500_000_000

# Pillow refuses a file at twice its limit, before decoding, and only warns below that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # Of damaged tags, without naming the file.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

JPEG_END, JPEG_RESTARTS = b"\xff\xd9", b"\xff\xdd\x00\x04"
REDUCED = {1: 0, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4}
REDUCED |= {8: cv2.IMREAD_REDUCED_GRAYSCALE_8}


@dataclass(frozen=True, slots=True)
class Picture:
    """What a file's header says. The size is that of the upright picture."""

    width: int
    height: int
    orientation: int


@contextmanager
def opened(file: IO[bytes] | Path, name: object) -> Iterator[ImageFile.ImageFile]:
    """Open a picture by its content, whatever its suffix. Every way of failing becomes a `PictureError`."""
    try:
        with Image.open(file, formats=list(dict.fromkeys(FORMATS.values()))) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise PictureError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels; cut it into parts") from error
    except UnidentifiedImageError as error:
        raise PictureError(
            f"{name}: empty, damaged, or not a JPEG, PNG, TIFF, WebP or BMP picture; copy it again or convert it"
        ) from error
    except (OSError, SyntaxError, ValueError, IndexError, EOFError, cv2.error) as error:
        if isinstance(error, OSError) and error.strerror:
            raise unreadable(name, error) from error
        raise PictureError(f"{name}: cut short or damaged ({error}); copy it again from the original") from error


def unreadable(name: object, error: OSError) -> PictureError:
    return PictureError(f"{name}: {error.strerror}; restore the picture, or name its folder with --images")


def exif_of(image: Image.Image) -> Image.Exif:
    """The EXIF block ahead of the pixels. PNG's own `getexif` would decode the whole picture to look behind them."""
    return Image.Image.getexif(image)


def _header(image: Image.Image) -> Picture:
    tag = exif_of(image).get(ExifTags.Base.Orientation, 1)
    orientation = int(tag) if tag in range(1, 9) else 1
    swapped = orientation >= 5 and image.format != "TIFF"  # Pillow turns TIFFs itself.
    return Picture(*(image.size[::-1] if swapped else image.size), orientation)


def xmp_of(image: Image.Image) -> bytes:
    return xmp if isinstance(xmp := image.info.get("xmp"), bytes) else b""


def probe(path: Path) -> tuple[Picture, dict[str, Any]]:
    """A picture's header and what its tags add to its record. The file must have its end, but is not decoded."""
    with opened(path, path) as image:
        picture = _header(image)
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            log.warning("%s: has several pages and only the first is read; save each page as its own file", path)
        tags = exif_of(image)
        facts: dict[str, Any] = {"time": exif.time_of(tags), "position": exif.position_of(tags, xmp_of(image))}
        facts["attributes"] = exif.marks_of(tags)
        _require_end(image)
        return picture, facts


def _require_end(image: Image.Image) -> None:
    end = {"JPEG": JPEG_END, "MPO": JPEG_END, "PNG": b"IEND\xaeB`\x82"}.get(image.format or "")
    if end and (file := getattr(image, "fp", None)):
        pixels_start = file.tell()
        file.seek(-len(end), io.SEEK_END)
        if file.read() != end:  # Cameras pad their files, so look further.
            file.seek(pixels_start)
            if end not in file.read():
                raise EOFError("its end is missing")


def decode(path: Path, shrink: float = 1, grey: bool = False) -> tuple[np.ndarray, Picture]:
    """The upright pixels at the file's own depth. For speed, a JPEG may come `grey`, or up to `shrink` times less."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    return decode_bytes(data, path, shrink, grey)


def decode_bytes(data: bytes, name: object, shrink: float = 1, grey: bool = False) -> tuple[np.ndarray, Picture]:
    """As `decode`, from a file's content."""
    with opened(file := io.BytesIO(data), name) as image:
        picture = _header(image)
        if image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L"):
            pixels = _decode_jpeg(data, file.tell(), "L" if grey else image.mode, shrink)
        elif image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[:1]):
            pixels = _opencv(data, cv2.IMREAD_UNCHANGED)  # Pillow would keep only the top 8 bits of deep colour.
            if pixels.ndim == 3:
                pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
        else:
            pixels = _decode_with_pillow(image)
        return pixels if image.format == "TIFF" else upright(pixels, picture.orientation), picture


def _opencv(data: bytes, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise EOFError("it does not decode")
    return pixels


def _decode_jpeg(data: bytes, start: int, mode: str, shrink: float) -> np.ndarray:
    """`start` is where the header ends."""
    factor = max(factor for factor in REDUCED if factor <= max(1, shrink))
    colour = cv2.IMREAD_COLOR_RGB if mode == "RGB" else cv2.IMREAD_GRAYSCALE
    pixels = _opencv(data, REDUCED[factor] | cv2.IMREAD_IGNORE_ORIENTATION | colour)
    if _may_have_gaps(data, start, pixels, 8 // factor):
        _decode_strictly(data)
    return pixels


def _may_have_gaps(data: bytes, start: int, pixels: np.ndarray, block: int) -> bool:
    """libjpeg reports success on damaged data, and gives a picture with no defects where the data was lost.

    It paints mid-grey what it has no data for, up to the end or the next restart marker, and decodes a wiped sector.
    """
    if np.all(pixels[-1, -1] == 128):
        return True
    if (wiped := data.find(bytes(256), start)) >= 0 and data.find(JPEG_END, start, wiped) < 0:
        return True
    if data.find(JPEG_RESTARTS, 0, start) < 0 or len(pixels) < block:
        return False
    grey = np.full(pixels.shape[2:] or 1, 128.0)
    return b"\xff" * 8 * block in cv2.inRange(pixels[block // 2 :: block], grey, grey).tobytes()


def _decode_strictly(data: bytes) -> None:
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode+bitstream+buffer"}
    try:
        decoder.decode(av.Packet(data))
    except av.InvalidDataError as error:
        raise EOFError("part of the picture is missing") from error
    except av.FFmpegError:  # It lacks some rare samplings of colour, which are no damage.
        return


def _decode_with_pillow(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16, copy=False)
    if image.mode in ("I", "F"):
        return np.asarray(image).astype(np.float32, copy=False)
    if image.mode not in ("L", "LA", "RGB", "RGBA"):
        return np.asarray(image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB"))
    return np.asarray(image)
