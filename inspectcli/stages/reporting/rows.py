"""From a record to its rows of the defect list, with their pictures."""

import logging
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inspectcli.core.errors import PictureError
from inspectcli.core.records import Record, blur_action
from inspectcli.io.report.contents import Photo, Row
from inspectcli.io.report.folder import PictureStore
from inspectcli.stages.reporting import evidence
from inspectcli.stages.reporting.defects import DEFECT, EARLIER, NOT_FOUND, defects_of
from inspectcli.stages.reporting.folders import without_folders
from inspectcli.stages.visits import referred

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Entry:
    """What one record adds to a report."""

    record: Record
    """As it is saved."""
    source: Path | None
    """The file that it came from."""
    photo: Photo | None = None
    rows: list[Row] = field(default_factory=list)


def entry(record: Record, store: PictureStore, mm_per_px: float | None) -> Entry:
    """A picture that cannot be read fails, and its defects are listed all the same."""
    if not (listed := defects_of(record)):
        return Entry(without_folders(record, record.path), record.path)
    rows = [_row(record, index, mm_per_px or 1) for index in listed]
    made, src, boxes = evidence.Evidence(store), None, [row.box for row in rows]
    try:
        if not record.width or not record.height:
            raise PictureError(record.error or f"{record.id}: has no size; read the picture again")
        views, src = made.close_ups(record, boxes, list(map(evidence.span_of, boxes)), whole=True)
        for row, view in zip(rows, views, strict=True):
            row.view = view
    except PictureError as error:
        for row in rows:
            row.notes.append("its picture cannot be read")
        if EARLIER in record.attributes:
            log.warning("%s", error)
        elif record.status != "failed":
            record = record.failed(error)
    _add_befores(record, dict(zip(listed, rows, strict=True)), made)
    photo = Photo(
        id=record.id, width=record.width, height=record.height, src=src, video=video_of(record), frame=record.frame,
        seconds=record.seconds, time=record.time, position=position_of(record), earlier=EARLIER in record.attributes,
    )  # fmt: skip
    path = store.staging.folder / src if src and evidence.is_kept_whole(record) else record.path
    return Entry(without_folders(record, path), record.path, photo, rows)


def video_of(record: Record) -> str | None:
    return None if record.frame is None else record.id.partition("#frame=")[0]


def position_of(record: Record) -> dict[str, float] | None:
    """The camera's position, if it is a place on Earth. A camera with no fix says 0, 0."""
    position = record.position or {}
    lat, lon = position.get("lat", math.nan), position.get("lon", math.nan)
    return position if abs(lat) <= 90 and abs(lon) <= 180 and (lat or lon) else None


def _number(value: Any, digits: int = 3) -> float | None:
    """Attributes from other programs may hold anything."""
    return round(value, digits) if isinstance(value, int | float) and math.isfinite(value) else None


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _row(record: Record, index: int, scale: float) -> Row:
    found = record.findings
    attributes, mask = found.attributes[index], found.masks[index]
    defect, turns = attributes[DEFECT], attributes.get("turns_deg")
    box = found.boxes[index].round(1).tolist()
    row = Row(
        number=defect["number"],
        key=defect["key"],
        label=found.labels[index],
        box=box,
        score=_number(defect.get("model_score", float(found.scores[index]))),
        status=_text(attributes.get("status")),
        change=defect.get("change"),
        review=defect.get("review"),
        outline=evidence.outline(mask, evidence.span_of(box)) if mask else None,
        rotation_deg=_number(attributes.get("rotation_deg"), 1),
        turns_deg=[_number(turn, 1) for turn in turns] if isinstance(turns, list) else None,
        first_seconds=_number(attributes.get("first_seconds")),
        last_seconds=_number(attributes.get("last_seconds")),
        frames=_number(attributes.get("frames")),
        metres=_number(attributes.get("metres")),
        relation=_text(attributes.get("relation")),
        object_id=_text(attributes.get("id")),
        notes=_notes(record, found.labels[index], attributes),
    )
    if mask or row.box != [0, 0, record.width, record.height]:  # The class of a whole picture has no size.
        digits = max(1, 1 - math.floor(math.log10(scale)))
        row.length, row.width = (round(defect[name] * scale, digits) for name in ("length_px", "width_px"))
        row.area = round(defect["area_px"] * scale**2, 2 * digits - 1)
        if "previous_length_px" in defect:
            row.previous_length = round(defect["previous_length_px"] * scale, digits)
    return row


def _notes(record: Record, label: str, attributes: dict[str, Any]) -> list[str]:
    defect, blur = attributes[DEFECT], blur_action(record.attributes)
    notes = [
        not (attributes.get("status") == "loose" and attributes.get("rotation_deg"))
        and _text(attributes.get("reason")),
        defect.get("why"),
        defect.get("change") == NOT_FOUND and "stays open until a review closes it",
        attributes.get("frames") == 1 and "seen in a single frame",
        attributes.get("other_labels") and f"taken for {', '.join(attributes['other_labels'])} in other frames",
        defect.get("model_label", label) != label and f"the model called it {defect['model_label']}",
        blur == "blurred" and "the picture is too blurred",
        blur == "restored" and "the picture was deblurred",
    ]
    return [note for note in notes if note]


def _add_befores(record: Record, rows: dict[int, Row], made: evidence.Evidence) -> None:
    """The close-ups from earlier visits. Each of their pictures is decoded once."""
    groups: dict[object, tuple[Record, list[tuple[Row, dict[str, Any]]]]] = {}
    for index, row in rows.items():
        attributes = record.findings.attributes[index]
        before = attributes.get("before") or attributes[DEFECT].get("before")
        if isinstance(before, dict) and before.get("box") and before.get("size"):
            old = referred(record, before)
            groups.setdefault((old.path, old.window, old.seconds), (old, []))[1].append((row, before))
    for old, wanted in groups.values():
        # At the scale of today's close-up, where that is known, so that growth shows.
        spans = [
            evidence.span_of(row.box) / before["scale"] if "scale" in before else evidence.span_of(before["box"])
            for row, before in wanted
        ]
        try:
            views, _ = made.close_ups(old, [before["box"] for _, before in wanted], spans)
            for (row, before), view in zip(wanted, views, strict=True):
                row.before, view.time = view, before.get("time")
        except PictureError as error:
            log.warning("%s; the report lacks its close-ups from before", error)
