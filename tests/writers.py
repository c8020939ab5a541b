"""Every writer of files, as a job that fills out/ from the set `a` or the set `b`."""

import shlex
import signal
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import typer.main
from helpers import STORED_FILES, coco, noise, save

import inspectcli
from inspectcli.cli.app import _with_exit_codes, app
from inspectcli.cli.console import show_messages
from inspectcli.io.model_file import Model, save_model

COMMAND = typer.main.get_command(app)
for _name in ("read", "write", "run", "report", "evaluate", "split", "enhance", "topo_filter"):
    getattr(inspectcli, _name)
for _name in ("inspectcli.cli.tables", "rich.table", "rich.console", "yaml"):
    import_module(_name)

LINES = {
    "stream": "convert SET/labels.json out/x.jsonl",
    "coco": "convert SET/labels.json out/x.json",
    "coco with pictures": "enhance SET/labels.json out/x.json",
    "folder": "convert SET/labels.json out/x/",
    "bare pictures": "enhance SET/ out/x/ --from pictures",
    "yolo": "convert SET/labels.json out/x/ --to yolo",
    "voc": "convert SET/labels.json out/x/ --to voc",
    "masks": "convert SET/labels.json out/x/ --to masks",
    "split": "split SET/labels.json out/x/ --val 0.5",
    "report": "report SET/labels.json out/x/",
    "rejected": "topo-filter SET/labels.json out/x.json --target crack --context rust --rejected out/rejected.json",
    "junit": "evaluate SET/labels.json --truth truth.json --junit out/junit.xml --mistakes out/mistakes.csv",
}
JOURNALLED = {"journal and file": "out/x.json", "journal and folder": "out/x/"}
WRITERS = [*LINES, *JOURNALLED, "model"]


def make_sets():
    """Two sets whose files have the same names, and differ in every picture and label."""
    for shift, name in enumerate("ab"):
        pictures = ["1.jpg", "2.jpg", "west/3.jpg"]
        for number, picture in enumerate(pictures):
            save(f"{name}/{picture}", noise(seed=10 * shift + number) // 4)
        objects = [("crack", [10 + 20 * shift, 5, 9, 9], 0.9), ("rust", [70, 40 + shift, 9, 9], 0.8)]
        coco(f"{name}/labels.json", dict.fromkeys(pictures, objects))
    coco("truth.json", {picture: [("crack", [50, 50, 9, 9])] for picture in pictures})
    Path("out").mkdir()


@dataclass(frozen=True)
class Command:
    line: str

    def __call__(self):
        _as_the_command(COMMAND, shlex.split(self.line))


def _as_the_command(work, *arguments):
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    show_messages()
    try:
        _with_exit_codes(lambda: work(*arguments))()
    except typer.Exit as ended:
        sys.exit(ended.exit_code)


@dataclass(frozen=True)
class Journalled:
    """What `detect` and its like do to write DEST, with a stage that needs no model and changes the pixels."""

    source: str
    dest: str
    resume: bool

    def __call__(self):
        _as_the_command(
            lambda: inspectcli.run(inspectcli.enhance, inspectcli.read(self.source), self.dest, resume=self.resume)
        )


@dataclass(frozen=True)
class Saving:
    """What `train` does to save its model, without the training. A checkpoint is written in the same way."""

    task: str

    def __call__(self):
        model = inspectcli.load_model(STORED_FILES / f"v1/{self.task}.model")
        _as_the_command(save_model, Model(Path("out/x.model"), model.manifest, model.parts))


def job(writer, source, resume=False):
    if writer in JOURNALLED:
        return Journalled(f"{source}/labels.json", JOURNALLED[writer], resume)
    if writer == "model":
        return Saving("pair" if source == "a" else "deblur")
    return Command(LINES[writer].replace("SET", source))
