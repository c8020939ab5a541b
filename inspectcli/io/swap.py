"""Replacing many files in a folder that exists, which no system does in one step.

All the old files leave before the first new one comes, and the indices leave first and come last. So a folder never
holds two runs' versions side by side, and has no index unless it is whole. Meanwhile both wait in `UNFINISHED`.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from inspectcli.core.errors import InputError

UNFINISHED = "inspect-unfinished"
"""Not hidden, so that a person who opens the folder after a kill sees it too."""
NEW, OLD = "new", "old"
INDICES = (".json", ".yaml", ".txt", ".html", ".csv", ".geojson", ".js")

type Move = tuple[Path, Path]


def names_in(folder: Path) -> list[str]:
    """The relative names of all files under a folder, the indices at its top first."""
    start = len(str(folder)) + 1
    names = [os.path.join(here, name)[start:] for here, _, files in os.walk(folder) for name in files]
    return sorted(names, key=lambda name: (os.sep in name or not name.endswith(INDICES), name))


def swap(folder: Path, files: Path, outdated: Iterable[Path], index: Move | None = None) -> None:
    """Move all that is under `files` into `folder`, and the `outdated` files out. Any error puts everything back.

    `index` is a new file and its place beside the folder. What was replaced ends up beside `files`. The caller holds
    the folder's lock.
    """
    work, marker = files.with_name(UNFINISHED), folder / UNFINISHED
    first = [(index[1], marker / index[1].name)] if index and index[1].exists() else []
    steps: list[Move] = []
    try:
        _move([(files, work / NEW), (work, marker), *first], steps)
        _move([*_plan(folder, outdated), *([index] if index else []), (marker, work)], steps)
    except BaseException:
        for source, target in reversed(steps):
            if os.path.lexists(target):
                target.replace(source)
        raise


def finish_stopped(folder: Path, hidden: Path) -> None:
    """Complete the swap of a run that was killed, whose files were all written. `hidden` takes what is left over."""
    if (marker := folder / UNFINISHED).is_dir():
        _move(_plan(folder, []), [])
        shutil.rmtree(marker.rename(hidden / "stopped"))


def _plan(folder: Path, outdated: Iterable[Path]) -> list[Move]:
    new, old = folder / UNFINISHED / NEW, folder / UNFINISHED / OLD
    names = names_in(new)
    leaving = [*names, *(str(path.relative_to(folder)) for path in outdated)]
    moves = [(folder / name, old / name) for name in leaving if os.path.lexists(folder / name)]
    return moves + [(new / name, folder / name) for name in reversed(names)]


def _move(moves: Iterable[Move], steps: list[Move]) -> None:
    """Each move is noted in `steps` before it is made, as a signal may come in between."""
    made = set()
    for source, target in moves:
        if (parent := os.path.dirname(target)) not in made:
            os.makedirs(parent, exist_ok=True)
            made.add(parent)
        steps.append((source, target))
        os.replace(source, target)


def places_of(folder: Path, name: str) -> list[Path]:
    """Where a folder's file may be, if a swap is under way or was stopped."""
    return [folder / UNFINISHED / NEW / name, folder / UNFINISHED / OLD / name, folder / name]


def refuse_unfinished(folder: Path, names: Iterable[str]) -> None:
    """Stop if a swap concerns `folder`, whose files are `names`. It may be that of a folder inside or around it."""
    inside = [folder / name.partition(f"{UNFINISHED}/")[0] for name in names if f"{UNFINISHED}/" in name]
    around = [each for each in folder.parents if places_of(each, str(folder.relative_to(each)))[0].exists()]
    if stopped := next((each for each in [*inside, *around] if (each / UNFINISHED / NEW).is_dir()), None):
        raise InputError(
            f"{stopped}: is incomplete, as a run is replacing its files or was killed while it did; "
            "run the command that writes it again"
        )
