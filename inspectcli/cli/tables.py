"""Results for people to read."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

COLUMNS = ["objects", "iou", "dice", "boundary_f1", "ap50", "ap", "threshold", "precision", "recall", "f1"]
COLUMNS += ["misses", "false_alarms"]
"""The figures shown for each class, of those that a task has."""


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def cell(value: object) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def print_table(rows: Iterable[Sequence[object]], heads: Sequence[str] = ()) -> None:
    """With `heads`, a table of figures; without, names and values."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, show_header=bool(heads), pad_edge=False)
    for number, head in enumerate(heads or ("", "")):
        table.add_column(head, justify="right" if heads and number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000).print(table)


def print_figures(figures: Mapping[str, Any]) -> None:
    """The figures of any task, from `evaluate` or a model's validation: by class, then overall."""
    classes = figures.get("classes") or {}
    columns = [key for key in COLUMNS if any(key in own for own in classes.values())]
    if columns:
        _print_rows("class", [*classes.items(), ("all", figures)], columns)
        print()
    rest = {
        key: value
        for key, value in figures.items()
        if key not in columns and not isinstance(value, bool) and isinstance(value, int | float | None)
    }
    each = [rest.pop(f"{key}_per_picture", None) for key in ("misses", "false_alarms")]
    print_table((key.replace("_", " "), value) for key, value in rest.items())
    if None not in each:
        print("per picture, {:.2f} misses and {:.2f} false alarms".format(*each))


def _print_rows(head: str, rows: Iterable[tuple[str, Mapping[str, Any]]], columns: Sequence[str]) -> None:
    heads = [head, *(key.replace("_", " ") for key in columns)]
    print_table(([name, *(own.get(key) for key in columns)] for name, own in rows), heads)


def print_check(result: Mapping[str, Any]) -> None:
    """The result of `check`: classes, pictures and faults."""

    def spread(side: Mapping[str, float | None]) -> str:
        return "-" if side["min"] is None else " / ".join(f"{value:g}" for value in side.values())

    rows = [
        [name, own["objects"], own["pictures"], spread(own["width"]), spread(own["height"])]
        for name, own in result["classes"].items()
    ]
    print_table(rows, ["class", "objects", "pictures", "width: least / median / most", "height"])
    print(
        "\npictures: {pictures}; clean: {clean}; never labelled: {unlabelled}; unreadable: {failed}".format_map(result)
    )
    print(f"faults: {len(result['faults'])}")
    for fault in result["faults"]:
        print(f"{fault['kind']}: {fault['message']}")
