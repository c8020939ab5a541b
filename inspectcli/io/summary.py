"""A line on what was read or written."""

from collections import Counter
from collections.abc import Iterator

from inspectcli.core.errors import counted
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream


class Summary:
    """Counts records as they pass."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def watch(self, stream: Stream) -> Iterator[Record]:
        for record in stream.records():
            if not record.placeholder:
                self.counts["picture" if record.frame is None else "frame"] += 1
                self.counts[record.status] += 1
                self.counts["label"] += len(record.findings)
            yield record

    def __str__(self) -> str:
        counts = self.counts
        parts = [counted(counts[noun], noun) for noun in ("picture", "frame") if counts[noun]]
        if counts["checked"]:
            parts.append(counted(counts["label"], "label"))
        if counts["checked"] and counts["unlabelled"]:
            parts.append(f"{counts['unlabelled']} never labelled")
        if counts["failed"]:
            parts.append(f"{counts['failed']} failed")
        return ", ".join(parts) or "nothing"
