"""Gathering the rows of a report, and counting what was looked at."""

from collections.abc import Callable

from inspectcli.core.records import Record, blur_action
from inspectcli.io.report.contents import Coverage, Photo, Row
from inspectcli.stages.reporting.defects import EARLIER, Rules, defects_of
from inspectcli.stages.reporting.rows import Entry, position_of, video_of


class Tally:
    def __init__(self, rules: Callable[[], Rules]) -> None:
        self.coverage, self._rules = Coverage(), rules
        self.photos: list[Photo] = []
        self.rows: list[Row] = []

    def add(self, entry: Entry) -> None:
        for row in entry.rows:
            row.photo = len(self.photos)
        self.rows += entry.rows
        self.photos += [entry.photo] if entry.photo else []
        self._count(entry.record)

    def _count(self, record: Record) -> None:
        coverage, found = self.coverage, record.findings
        listed, closed = defects_of(record), defects_of(record, closed=True)
        for index, label in enumerate(found.labels):
            if index in closed:
                coverage.counted[label, f"closed as {closed[index]['review']}"] += 1
            elif index not in listed and not found.crowd[index]:
                tight = (found.attributes[index] or {}).get("status") == "tight"
                coverage.counted[
                    label, "tight" if tight else "no defect" if label == self._rules().background else "part"
                ] += 1
        if record.status == "failed":
            coverage.failed.append(str(record.error))
        elif record.status == "checked":
            self._add_checked(record, bool(listed))
        elif EARLIER not in record.attributes:
            coverage.unchecked.append(record.id)

    def _add_checked(self, record: Record, listed: bool) -> None:
        coverage, video, blur = self.coverage, video_of(record), blur_action(record.attributes)
        coverage.checked += 1
        # `track` leaves a defect on its best frame only. The other frames that show it are not clean.
        listed |= any(self._rules().lists(each["label"], {}) for each in record.attributes.get("also_seen", ()))
        coverage.with_defects += listed
        coverage.blur_measured |= blur is not None
        coverage.restored += blur == "restored"
        if blur == "blurred":
            coverage.blurred.append(record.id)
        elif not listed:
            coverage.clean += 1
        if record.time:
            coverage.days.add(record.time[:10])
        if position := position_of(record):
            coverage.positions.add((position["lat"], position["lon"]))
        if video and (seconds := record.seconds) is not None:
            first, last = coverage.videos.get(video, (seconds, seconds))
            coverage.videos[video] = min(first, seconds), max(last, seconds)
