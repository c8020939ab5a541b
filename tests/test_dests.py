import os
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import STORED_FILES, card, coco, load, noise, run, save, shell, snapshot

import inspectcli
from inspectcli import Header, InputError, Stream

DESTS = ["out.json", "out.jsonl", "out"]


@pytest.fixture
def labels():
    save("in/a.jpg"), save("in/west/a.jpg", noise())
    return coco("in/labels.json", {"a.jpg": [("crack", [10, 20, 30, 15])], "west/a.jpg": []})


def test_a_folder_gets_the_pictures_under_their_names_and_reads_back(labels):
    run("convert", labels, "out/")
    assert sorted(snapshot("out")) == ["out/a.jpg", "out/annotations.json", "out/west/a.jpg"]
    assert Path("out/west/a.jpg").read_bytes() == Path("in/west/a.jpg").read_bytes()
    save("out/added.jpg")
    assert [(each.id, each.status, len(each.findings)) for each in inspectcli.read("out")] == [
        ("a.jpg", "checked", 1),
        ("west/a.jpg", "checked", 0),
        ("added.jpg", "unlabelled", 0),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "inspect convert in/labels.json in/labels.json",
        "inspect convert in/labels.json link.json",
        "inspect convert in/labels.json | inspect convert - in/labels.json",
        "inspect draw in/labels.json in/",
        "inspect draw in/west in/west/",
        "inspect draw in/labels.json | inspect convert - in/",
        "inspect draw in/a.jpg in/a.jpg",
        "inspect convert in/ in/labels.json",
        "inspect convert in/ in/labels.json --from pictures",
        "inspect enhance in/ in/west/",
        "inspect draw in/a.jpg in/labels.json --truth in/labels.json",
    ],
)
def test_inputs_are_never_overwritten(labels, line):
    os.symlink(labels, "link.json")
    before = snapshot()
    shell(line, 2)
    assert snapshot() == before


def test_another_programs_labels_are_not_lost_with_their_folder(labels):
    before = coco("set/annotations.json", {"b.jpg": [("rust", [1, 2, 3, 4])]}).read_bytes()
    with pytest.raises(InputError, match="labels would be lost"):
        inspectcli.write(inspectcli.read("in/a.jpg"), "set/")
    assert snapshot("set") == {"set/annotations.json": before}


def test_the_last_line_says_what_became_of_dest(labels):
    assert run("convert", labels, "out.json").stderr.endswith("wrote out.json: 2 pictures, 1 label\n")
    Path("bad.jpg").write_bytes(b"")
    assert "out.json: is kept as it was" in run("convert", "bad.jpg", "out.json", code=2).stderr


def test_findings_may_be_written_among_their_photos_again_and_again():
    save("in/a.jpg")
    for _ in range(2):
        run("detect", "in", "in/found.json", "--model", STORED_FILES / "v1/detect.model")
    assert len(load("in/found.json")["images"]) == 1


def test_a_dest_inside_the_source_must_be_new():
    save("in/a.jpg")
    for code in (0, 2):
        run("draw", "in", "in/drawn", code=code)
    assert sorted(snapshot()) == ["in/a.jpg", "in/drawn/a.jpg"]


def test_names_stay_inside_the_dest_and_never_collide():
    (record,) = inspectcli.read(save("deep/down/a.jpg"))
    ids = ["../../x.jpg", "/x.jpg", "X.jpg", "C:\\x.jpg", ".hidden.jpg"]
    inspectcli.write(Stream(Header(), [replace(record, id=id) for id in ids]), "deep/out")
    names = ["C_/x.jpg", "X~3.jpg", "_hidden.jpg", "x.jpg", "x~2.jpg"]
    assert sorted(snapshot()) == ["deep/down/a.jpg", *(f"deep/out/{name}" for name in names)]


@pytest.mark.parametrize("dest", DESTS)
def test_a_run_that_fails_midway_leaves_the_previous_dest(labels, dest):
    inspectcli.write(inspectcli.read(labels), dest)
    before = snapshot()

    def records():
        for _ in range(10):
            yield from (replace(record, pixels=card()) for record in inspectcli.read(labels))
        raise InputError("upstream died")

    with pytest.raises(InputError, match="upstream died"):
        inspectcli.write(Stream(Header(), records()), dest)
    assert snapshot() == before


@pytest.mark.parametrize("dest", DESTS)
def test_a_run_in_which_every_picture_fails_leaves_the_previous_dest(labels, dest):
    run("convert", labels, dest)
    os.remove("in/a.jpg"), os.remove("in/west/a.jpg")
    before = snapshot()
    run("convert", labels, dest, code=2)
    assert snapshot() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("dest", DESTS)
def test_a_signal_leaves_the_previous_dest_and_no_litter(labels, dest, number):
    header, record, *_ = run("convert", labels).stdout.splitlines(True)
    run("convert", labels, dest)
    before = snapshot()
    with subprocess.Popen(["inspect", "convert", "-", dest], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(header + record * 2000)  # More than a pipe holds, so the stage is at work after this.
        process.stdin.flush()
        time.sleep(0.1)
        process.send_signal(number)
        assert process.wait(30) not in (0, 1) and b"Traceback" not in process.stderr.read()
    if number == signal.SIGKILL:
        assert {name: data for name, data in snapshot().items() if ".inspect-staging" not in name} == before
        run("convert", labels, dest)
    assert snapshot() == before


def test_a_full_disk_is_an_error(labels):
    run("convert", labels, "out.json")
    before = snapshot()
    assert "No space left" in shell(f"inspect convert {labels} > /dev/full", 2).stderr
    assert "out.json: cannot write" in shell(f"trap '' XFSZ; ulimit -f 0; inspect convert {labels} out.json", 2).stderr
    assert snapshot() == before and len(load("out.json")["images"]) == 2


def test_head_ends_a_pipe_quietly():
    save("a.jpg")
    for number in range(6000):
        os.link("a.jpg", f"{'long' * 20}{number}.jpg")
    done = shell("inspect convert . | head -1")
    assert "error" not in done.stderr.lower() and done.stdout.count(b"\n") == 1


@pytest.mark.parametrize(("source", "message"), [("empty", "holds no pictures"), ("absent", "no such file")])
def test_nothing_to_read_is_an_error(source, message):
    os.mkdir("empty")
    assert f"{source}: {message}" in run("convert", source, "out.json", code=2).stderr
    assert os.listdir() == ["empty"]
