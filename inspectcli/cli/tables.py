"""Results for people to read."""

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

COLUMNS = ["objects", "iou", "dice", "tolerant_f1", "ap50", "ap", "threshold", "precision", "recall", "f1"]
COLUMNS += ["misses", "false_alarms"]
"""The figures shown for each class, of those that a task has."""
WIDEST_CONFUSION = 13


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
    # Given stdout itself, rich would end a closed pipe with exit 1, which is that of a failed gate.
    text, shown = io.StringIO(), sys.stdout.isatty()
    plain: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
    Console(file=text, force_terminal=shown, width=None if shown else 1000, **plain).print(table)
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def print_figures(figures: Mapping[str, Any]) -> None:
    """The figures of any task, from `evaluate` or a model's validation: by class, then overall."""
    classes = figures.get("classes") or {}
    columns = [key for key in COLUMNS if any(key in own for own in classes.values())]
    # For bolts, the overall precision and recall are those of `loose`.
    overall = [] if figures.get("task") == "pair" else [("all", {**figures, "iou": figures.get("miou")})]
    if columns:
        _print_rows("class", [*classes.items(), *overall], columns)
        print()
    rest = {
        key: value
        for key, value in figures.items()
        if not (overall and key in columns) and not isinstance(value, bool) and isinstance(value, int | float | None)
    }
    each: list[Any] = [rest.pop(f"{key}_per_picture", None) for key in ("misses", "false_alarms")]
    print_table((key.replace("_", " "), value) for key, value in rest.items())
    if None not in each:
        print("per picture, {:.2f} misses and {:.2f} false alarms".format(*each))


def print_evaluation(figures: Mapping[str, Any]) -> None:
    """All that `evaluate` found."""
    print_figures(figures)
    if sizes := [(name, own) for name, own in figures.get("sizes", {}).items() if own["objects"] + own["false_alarms"]]:
        print()
        _print_rows("size", sizes, [key for key in COLUMNS if key in sizes[0][1]])
    if 0 < len((confusion := figures.get("confusion", {})).get("labels", ())) <= WIDEST_CONFUSION:
        print()
        head = f"truth \\ found as{', in pixels' if figures['task'] == 'segment' else ''}"
        rows = zip(confusion["labels"], confusion["counts"], strict=True)
        print_table(([name, *row] for name, row in rows), [head, *confusion["labels"]])
    if cost := figures.get("for_recall"):
        print()
        columns = ["threshold", "recall", "precision", "false_alarms_per_picture", "most_recall"]
        _print_rows(f"for a recall of {cost['target']:g}", [*cost["classes"].items(), ("all", cost)], columns)
    if intervals := figures.get("intervals"):
        print()
        ends = [(key, own | {"value": figures[key]}) for key, own in intervals.items()]
        _print_rows("95% interval", ends, ["low", "value", "high"])
    for number, row in enumerate(figures.get("mistakes", ())):
        box, score = ", ".join(f"{edge:.0f}" for edge in row["box"]), row["score"]
        what = f"{row['class']}{'' if score is None else f' {score:.3f}'}"
        print(f"{'' if number else '\n'}{row['mistake']}: {row['picture']}: {what} at {box}: {row['reason']}")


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
