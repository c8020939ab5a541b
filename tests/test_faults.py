"""Kills, full disks, missing rights and rivals. Nothing that existed is lost, and nothing partial looks whole.

Faults strike at a seeded few of each writer's steps, and with INSPECT_THOROUGH=1 at every one.
"""

import os
import random
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from crashing import Attempt, attempt
from helpers import STORED_FILES, THOROUGH, coco, noise, save, snapshot
from writers import WRITERS, Command, job, make_sets

import inspectcli
from inspectcli import InputError
from inspectcli.io.swap import UNFINISHED

SEPARATE_FILES = ("rejected", "junit")
NOT_DONE = b'errors="1"'


@dataclass
class Trial:
    """One writer, with what out/ holds after it ran on the set `a`, and then on `b`."""

    writer: str
    old: dict
    new: dict
    steps: list

    def restore(self):
        shutil.rmtree("out")
        for name, data in self.old.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(data)

    def moments(self, seed, renames, others, events=("os.", "write")):
        """Some steps, each with out/ put back first. Renames are where a DEST changes, so they get their own share."""
        steps = [at for at, step in enumerate(self.steps) if step.startswith(events)]
        renaming = [at for at in steps if self.steps[at].startswith("os.rename")]
        rng = random.Random(f"{self.writer} {seed}")
        for at in steps if THOROUGH else {*rng.choices(renaming, k=renames), *rng.choices(steps, k=others)}:
            self.restore()
            yield at

    def is_one_run(self, files, *, done=False):
        if self.writer not in SEPARATE_FILES:
            return files in (self.old, self.new)
        return files.keys() == self.old.keys() and all(
            data in (self.old[name], self.new[name]) or (NOT_DONE in data and not done) for name, data in files.items()
        )


@pytest.fixture(scope="module", params=WRITERS)
def prepared(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("writer"))
        make_sets()
        assert attempt(job(request.param, "a")).code == 0
        (Path("out/x") if Path("out/x").is_dir() else Path("out")).joinpath("letter.md").write_text("Dear client")
        old, ended = snapshot("out"), attempt(job(request.param, "b"))
        assert ended.code == 0 and snapshot("out") != old
        return folder, Trial(request.param, old, snapshot("out"), ended.steps)


@pytest.fixture
def trial(prepared, monkeypatch):
    monkeypatch.chdir(prepared[0])
    prepared[1].restore()
    return prepared[1]


def visible():
    return {name: data for name, data in snapshot("out").items() if "/." not in name and UNFINISHED not in name}


def assert_plainly_unfinished(trial):
    files = visible()
    assert files.items() <= trial.old.items() or files.items() <= trial.new.items(), "two runs are mixed"
    assert set(trial.old.values()) <= set(snapshot("out").values()), "something old is lost"
    (marker,) = Path("out").rglob(UNFINISHED)
    for folder in [marker.parent, *(each for each in marker.parent.iterdir() if each.is_dir() and each != marker)]:
        if any(marker.glob(f"*/{folder.name}")) or folder == marker.parent:
            with pytest.raises(InputError, match="is incomplete"):
                inspectcli.read(folder)
    if {"out/x.json", "out/x/annotations.json", "out/x/data.yaml", "out/x/index.html"} & files.keys():
        pictures = [{name for name in run if name.endswith((".jpg", ".png"))} for run in (files, trial.old, trial.new)]
        assert pictures[0] in pictures[1:], "an index stands for pictures that are not all there"


def test_a_kill_leaves_one_run_whole_or_a_folder_that_says_it_is_not(trial):
    for at in trial.moments("kill", renames=2, others=1):
        assert attempt(job(trial.writer, "b"), "kill", at).code == -9
        if not trial.is_one_run(visible()):
            assert_plainly_unfinished(trial)
        assert attempt(job(trial.writer, "b", resume=True)).code == 0
        assert snapshot("out") == trial.new, trial.steps[at]


@pytest.mark.parametrize(("fault", "code"), [("full disk", 2), ("terminate", 143)])
def test_an_error_or_a_signal_puts_everything_back(trial, fault, code):
    for at in trial.moments(fault, renames=1, others=1, events=("os.rename", "os.mkdir", "write")):
        ended = attempt(job(trial.writer, "b"), fault, at)
        assert trial.is_one_run(visible()) and not any(Path("out").rglob(UNFINISHED)), trial.steps[at]
        # Making a folder that exists already cannot fail.
        assert ended.code == code or (ended.code, snapshot("out")) == (0, trial.new), ended.messages


def test_a_write_that_is_cut_short_changes_nothing(trial):
    room = random.Random(trial.writer).randrange(1, max(map(len, trial.new.values())))
    assert attempt(job(trial.writer, "b"), "short of room", room).code == 2
    assert trial.is_one_run(snapshot("out")) and snapshot("out") != trial.new


@pytest.mark.parametrize("protected", [Path.is_dir, Path.is_file], ids=["folders", "files"])
def test_a_read_only_dest_is_named_and_kept(trial, protected):
    paths = [path for path in (Path("out"), *Path("out").rglob("*")) if protected(path)]
    for path in paths:
        path.chmod(0o555)
    ended = attempt(job(trial.writer, "b"), "no rights")
    for path in paths:
        path.chmod(0o755)
    assert ended.code == 2 and snapshot("out") == trial.old
    assert "cannot write" in ended.messages


def test_of_two_runs_on_one_dest_one_stands_whole(trial):
    for at in trial.moments("rival", renames=1, others=0):
        first = Attempt(job(trial.writer, "b"), "pause", at)
        assert first.paused.wait(60)
        second = Attempt(job(trial.writer, "a"), log="second")
        second.process.join(0.15)  # It ends, or waits its turn.
        assert (first.end().code, second.end().code) == (0, 0), trial.steps[at]
        assert trial.is_one_run(snapshot("out"), done=True), trial.steps[at]


def test_another_job_completes_a_killed_one_before_it_adds_its_own():
    make_sets()
    attempt(job("folder", "a"))
    steps = attempt(job("folder", "a")).steps
    at = max(at for at, step in enumerate(steps) if step.startswith("os.rename") and step.endswith("2.jpg"))
    assert attempt(job("folder", "b"), "kill", at).code == -9
    inspectcli.write(inspectcli.read(save("4.jpg")), "out/x")
    assert all(Path("out/x", name).read_bytes() == Path("b", name).read_bytes() for name in ("1.jpg", "west/3.jpg"))
    assert len(list(inspectcli.read("out/x"))) == 4


def shard(number):
    return Command(f"convert a/labels.json out/x/ --shard {number}/2")


@pytest.fixture
def last_shard():
    """The files that one shard leaves in a folder, those once the other has joined it, and that one's steps."""
    make_sets()
    attempt(shard(1))
    old, ended = snapshot("out"), attempt(shard(2))
    return Trial("shard", old, snapshot("out"), ended.steps)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_shard_that_fails_in_a_shared_folder_is_missed_and_can_run_again(last_shard, fault):
    for at in last_shard.moments(fault, renames=3, others=2, events=("os.rename", "write")):
        attempt(shard(2), fault, at)
        with suppress(InputError):
            whole = inspectcli.read("out/x").whole("the test")
            assert [len(record.findings) for record in whole] == [2, 2, 2], last_shard.steps[at]
        assert attempt(shard(2)).code == 0 and snapshot("out") == last_shard.new, last_shard.steps[at]


def test_shards_that_end_together_are_joined(last_shard):
    for at in last_shard.moments("together", renames=1, others=2):
        shutil.rmtree("out/x")
        first = Attempt(shard(1), "pause", at)
        while first.process.is_alive() and not first.paused.wait(0.01):  # An empty folder takes fewer steps.
            pass
        second = Attempt(shard(2), log="second")
        second.process.join(0.15)
        assert (first.end().code, second.end().code) == (0, 0) and snapshot("out") == last_shard.new


@pytest.mark.parametrize("kind", ["coco", "yolo", "voc", "masks"])
@pytest.mark.parametrize("line", ["convert set/ out/x/", "report set/ out/x/"])
def test_a_file_that_vanishes_is_never_a_clean_picture(kind, line):
    make_sets()
    inspectcli.write(inspectcli.read("a/labels.json"), "whole/", format=kind)
    shutil.copytree("whole", "set")
    steps = attempt(Command(line)).steps
    reads = [at for at, step in enumerate(steps) if step.startswith("read") and "/set/" in step]
    for at in reads if THOROUGH else random.Random(kind + line).sample(reads, 2):
        shutil.rmtree("out"), shutil.copytree("whole", "set", dirs_exist_ok=True)
        os.mkdir("out")
        ended = attempt(Command(line), "vanish", at)
        assert ended.code == 2 and Path(steps[at]).name in ended.messages, steps[at]
        if os.listdir("out"):
            assert all(len(each.findings) for each in inspectcli.read("out/x").records() if each.status == "checked")


@pytest.mark.parametrize(
    "line",
    [
        "convert a/labels.json",
        "check a/labels.json --json",
        "evaluate a/labels.json --truth truth.json --junit junit.xml",
        f"info {STORED_FILES}/v1/detect.model",
    ],
    ids=lambda line: line.split()[0],
)
def test_a_closed_pipe_is_neither_a_pass_nor_a_failed_gate(line):
    make_sets()
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["inspect", *line.split()], stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert done.returncode == 141 and b"Error" not in done.stderr, done.stderr


def test_a_pipe_or_device_is_not_replaced_by_a_file():
    make_sets()
    os.mkfifo("x.json")
    with pytest.raises(InputError, match="a device or a pipe"):
        inspectcli.write(inspectcli.read("a/labels.json"), "x.json")
    assert Path("x.json").is_fifo()


def test_a_second_split_cannot_put_a_picture_in_two_parts():
    for number in range(8):
        save(f"in/{number}.jpg", noise(seed=number))
    labels = coco("in/labels.json", {f"{number}.jpg": [("crack", [1, 1, 9, 9])] for number in range(8)})

    def write(seed):
        inspectcli.write(inspectcli.split(inspectcli.read(labels), val=0.5, seed=seed), "out", format="yolo")

    write(0), write(0)
    before = snapshot("out")
    with pytest.raises(InputError, match="in another part"):
        write(1)
    assert snapshot("out") == before


@pytest.mark.parametrize("kind", ["yolo", "masks"])
def test_labels_that_stay_in_a_folder_keep_their_classes(kind):
    def write(picture, classes):
        labels = coco("labels.json", {save(picture).name: [("crack", [1, 1, 9, 9])]}, classes)
        inspectcli.write(inspectcli.read(labels), "out", format=kind)

    write("1.jpg", ("crack",)), write("2.jpg", ("crack", "rust"))
    with pytest.raises(InputError, match="numbers the classes"):
        write("3.jpg", ("rust", "crack"))
    assert [record.findings.labels.tolist() for record in inspectcli.read("out")] == [["crack"]] * 2
