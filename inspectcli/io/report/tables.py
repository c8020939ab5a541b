"""The defect list as CSV and as GeoJSON."""

from typing import Any

from inspectcli.io.facts import encode
from inspectcli.io.report.contents import Photo, Report, Row
from inspectcli.io.spreadsheet import csv_bytes

POSITION = "Each point is where the camera was when it took the picture, not where the defect is."


def _fields(row: Row, photo: Photo, unit: str) -> dict[str, Any]:
    position, sized = photo.position or {}, row.length is not None
    return {
        "id": row.number,
        "class": row.label,
        "score": row.score,
        "status": row.status,
        "change": row.change,
        "review": row.review,
        "picture": photo.video or photo.id,
        "length": row.length,
        "width": row.width,
        "area": row.area,
        "unit": unit if sized else None,
        "measured_from": ("mask" if row.outline else "box") if sized else None,
        "previous_length": row.previous_length,
        "time": photo.time,
        "camera_lat": position.get("lat"),
        "camera_lon": position.get("lon"),
        "camera_alt": position.get("alt"),
        "frame": photo.frame,
        "seconds": photo.seconds,
        "first_seconds": row.first_seconds,
        "last_seconds": row.last_seconds,
        "frames": row.frames,
        "metres": row.metres,
        "rotation_deg": row.rotation_deg,
        "relation": row.relation,
        "object_id": row.object_id,
        **dict(zip(("x1", "y1", "x2", "y2"), row.box, strict=True)),
        "notes": "; ".join(row.notes) or None,
        "close_up": row.view and row.view.src,
    }


def spreadsheet(report: Report, *, decimal_comma: bool) -> bytes:
    heads = list(_fields(Row(number=0, key="", label="", box=[0] * 4), Photo(id="", width=0, height=0), ""))
    rows = (list(_fields(row, report.photos[row.photo], report.unit).values()) for row in report.rows)
    return csv_bytes(heads, rows, decimal_comma=decimal_comma)


def map_layer(report: Report) -> bytes:
    features = []
    for row in report.rows:
        if position := (photo := report.photos[row.photo]).position:
            known = {name: value for name, value in _fields(row, photo, report.unit).items() if value is not None}
            point = {"type": "Point", "coordinates": [position["lon"], position["lat"]]}
            features.append({"type": "Feature", "geometry": point, "properties": known | {"position_of": "camera"}})
    return encode({"type": "FeatureCollection", "description": POSITION, "features": features}) + b"\n"
