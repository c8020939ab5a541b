"""Results for people to read."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

COLUMNS = {"objects": "objects", "ap50": "ap50", "ap": "ap", "threshold": "threshold", "precision": "precision"}
COLUMNS |= {"recall": "recall", "misses": "misses", "false_alarms": "false alarms"}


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
    """The result of `evaluate`, by class and overall."""
    rows = [*figures["classes"].items(), ("all", figures)]
    print_table(([name, *(own.get(key) for key in COLUMNS)] for name, own in rows), ["class", *COLUMNS.values()])
    print(
        f"\npictures: {figures['pictures']}; per picture, {figures['misses_per_picture']:.2f} misses "
        f"and {figures['false_alarms_per_picture']:.2f} false alarms"
    )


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
