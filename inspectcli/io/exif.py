"""When and where a photo was taken, from EXIF and DJI's XMP. All of it places the camera, not the defect."""

import math
import re
import struct
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

from inspectcli.core.records import blur_action

MARK = re.compile(r"inspect(?: deblur=(\d+(?:\.\d+)?))?( enhance)?")
"""The EXIF Software tag of a picture that `deblur` or `enhance` changed, so that neither is done to it again."""

DJI = {
    "GpsLatitude": "lat",
    "GpsLongitude": "lon",
    "GpsLongtitude": "lon",  # So spelt by many of their cameras.
    "AbsoluteAltitude": "alt",
    "RelativeAltitude": "relative_alt",
} | {
    f"{part}{axis}Degree": f"{part}_{axis}".lower()
    for part in ("Gimbal", "Flight")
    for axis in ("Yaw", "Pitch", "Roll")
}
DJI_VALUE = re.compile(rb"""drone-dji:(\w+)\s*(?:=\s*["']|>)\s*([-+]?\d+(?:\.\d+)?)""")
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError, SyntaxError, struct.error)
"""A damaged tag is no reason to refuse the picture."""


def mark_for(attributes: dict[str, Any]) -> str:
    """The Software tag that says what a record's picture has been through, if anything."""
    words = [f"deblur={attributes['blur'].get('measure', 0)}"] if blur_action(attributes) == "restored" else []
    words += ["enhance"] * bool(attributes.get("enhanced"))
    return " ".join(["inspect", *words]) if words else ""


def marks_of(exif: Image.Exif) -> dict[str, Any]:
    """The attributes that `mark_for` left in a file."""
    mark = MARK.fullmatch(str(exif.get(ExifTags.Base.Software)))
    attributes: dict[str, Any] = {"enhanced": True} if mark and mark[2] else {}
    return attributes | ({"blur": {"measure": float(mark[1]), "action": "restored"}} if mark and mark[1] else {})


def untold(attributes: dict[str, Any]) -> bool:
    """Whether a record's attributes say something of importance that its picture file does not."""
    told = {"enhanced", "blur"} if blur_action(attributes) in ("sharp", "restored") else {"enhanced"}
    return bool(attributes.keys() - told)


def time_of(exif: Image.Exif) -> str | None:
    """ISO 8601, with the offset from UTC if the camera gave one."""
    with suppress(*DAMAGE):
        tags = exif.get_ifd(ExifTags.IFD.Exif)
        text = tags.get(ExifTags.Base.DateTimeOriginal) or exif[ExifTags.Base.DateTime]
        offset = re.match(r"[-+]\d\d:\d\d|", tags.get(ExifTags.Base.OffsetTimeOriginal, ""))
        return datetime.fromisoformat(text[:19].replace(":", "-", 2) + (offset[0] if offset else "")).isoformat()
    return None


def position_of(exif: Image.Exif, xmp: bytes) -> dict[str, float] | None:
    """Degrees and metres. A camera with no fix writes zeros, which are not a place."""
    drone = {DJI[key]: float(value) for name, value in DJI_VALUE.findall(xmp) if (key := name.decode()) in DJI}
    with suppress(*DAMAGE):
        if _is_place(gps := _gps(exif.get_ifd(ExifTags.IFD.GPSInfo))):
            return drone | gps
    return drone if _is_place(drone) else None


def _gps(tags: dict[int, Any]) -> dict[str, float]:
    gps = ExifTags.GPS
    if tags.get(gps.GPSStatus) == "V":
        return {}
    position = {}
    for key, tag, side in (
        ("lat", gps.GPSLatitude, gps.GPSLatitudeRef),
        ("lon", gps.GPSLongitude, gps.GPSLongitudeRef),
    ):
        degrees = sum(float(part) / 60**place for place, part in enumerate(tags[tag]))
        position[key] = round(-degrees if str(tags.get(side, "")).upper().startswith(("S", "W")) else degrees, 8)
    if math.isfinite(height := float(tags.get(gps.GPSAltitude, math.nan))):
        position["alt"] = -height if tags.get(gps.GPSAltitudeRef) in (1, b"\x01") else height
    return position


def _is_place(position: dict[str, float]) -> bool:
    lat, lon = position.get("lat", math.nan), position.get("lon", math.nan)
    return abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)
