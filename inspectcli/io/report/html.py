"""The page. Its summary is filled in here, and its script lists the defects from the data that it holds."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from inspectcli.core.errors import counted
from inspectcli.core.palette import class_colour
from inspectcli.io.facts import encode
from inspectcli.io.report.contents import Report

SCRIPTS = ("shared.js", "cards.js", "plots.js", "review.js", "list.js", "viewer.js", "keys.js")
UNITS = {"size": " px", "speed": " m/s", "max_turn": "°", "overlap": " px", "block": " px"}


def export_script(annotations: bytes, id: str) -> bytes:
    """The report's COCO file, for the page to export a review as a copy of it."""
    data = {"id": id, "annotations": annotations.decode()}
    return f"window.exportData = {_embedded(encode(data))};\n".encode("utf-8-sig")


def page(report: Report, id: str) -> bytes:
    """The browser keeps a review's marks under `id`."""
    names = report.header.with_classes(row.label for row in report.rows).names
    colours = {name: "#{:02x}{:02x}{:02x}".format(*class_colour(number)) for number, name in enumerate(names)}
    coverage, stages = report.coverage, report.header.stages
    data = {
        "id": id,
        "unit": report.unit,
        "classes": list(colours.items()),
        "photos": report.photos,
        "rows": report.rows,
        "positions": sorted(coverage.positions),
        "videos": list(coverage.videos.items()),
    }
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"counted": counted, "thousands": "{:,}".format, "clock": _clock, "day": _day}
    statuses = Counter(each for row in report.rows for each in (row.status, row.change, row.review) if each)
    text = environment.from_string(_source("page.html")).render(
        report=report,
        coverage=coverage,
        skipped=report.noted("not_photographed"),
        blind=report.noted("blind"),
        boxed=any(row.length is not None and not row.outline and not row.turns_deg for row in report.rows),
        today=date.today().isoformat(),
        days=sorted(coverage.days),
        classes=_classes(report, colours),
        statuses=statuses.most_common(12),
        steps=_steps(stages),
        style=Markup(_source("screen.css") + _source("print.css")),
        script=Markup("\n".join(map(_source, SCRIPTS))),
        data=_embedded(encode(data)),
    )
    return text.encode(errors="replace")


def _source(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def _embedded(json: bytes) -> Markup:
    """JSON in which no text can end the script element that holds it."""
    return Markup(json.replace(b"<", rb"\u003c").replace(b">", rb"\u003e").replace(b"&", rb"\u0026").decode())


def _classes(report: Report, colours: dict[str, str]) -> list[dict[str, Any]]:
    """Every class that was looked for, with none found included, and then those that are only counted."""
    listed = Counter(row.label for row in report.rows)
    only_counted = {label for label, why in report.coverage.counted if why in ("part", "no defect")}
    only_counted |= {
        *report.settings["parts"],
        *(stage.get("background", "") for stage in report.header.stages if stage.get("stage") == "classify"),
    }
    most = max(listed.values(), default=1)
    return [
        {
            "name": name,
            "colour": colours[name],
            "count": listed[name],
            "share": round(100 * listed[name] / most, 1),
            "threshold": report.header.thresholds.get(name),
        }
        for name in sorted(colours, key=lambda name: -listed[name])
        if listed[name] or name not in only_counted
    ]


def _steps(stages: Iterable[dict[str, Any]]) -> list[tuple[str, str]]:
    """Each stage's name, with its models and settings in a line."""
    shown = (stage for stage in stages if stage.get("stage") not in ("report", "history"))
    return list(dict.fromkeys((str(stage.get("stage")), _settings(stage)) for stage in shown))


def _settings(stage: dict[str, Any]) -> str:
    words = []
    for name, value in stage.items():
        if name in ("stage", "not_photographed", "blind") or value is False or value in (None, [], ""):
            continue
        values = value if isinstance(value, list | tuple) else [value]
        if name == "model":
            words.append(str(value))
        elif name == "sha256":
            words.append(f"sha256 {str(value)[:12]}")
        elif name == "history":
            words.append(f"compared with {', '.join(Path(each).name for each in values)}")
        else:
            text = "" if value is True else "/".join(f"{v:g}" if isinstance(v, float) else str(v) for v in values)
            words.append(f"{name.replace('_', ' ')} {text}{UNITS.get(name, '')}".strip())
    return ", ".join(words)


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def _day(text: str) -> str:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return text
    return f"{day.day} {day:%B %Y}"
