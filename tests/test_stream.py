import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import coco, lines, load, noise, random_boxes, run, same_findings, save, shell

import inspectcli
from inspectcli import Findings, Header, InputError, PicturesFailed, Record, Stream
from inspectcli.core import masks
from inspectcli.core.records import Origin
from inspectcli.io.loading import load_scaled

PLAIN_FIELDS = (
    "id",
    "path",
    "width",
    "height",
    "status",
    "error",
    "seconds",
    "time",
    "position",
    "origin",
    "attributes",
)


def random_stream(seed):
    rng = np.random.default_rng(seed)
    header = Header(thresholds={"crack": 0.25}, about={"licence": "CC"}).with_classes(["crack", "锈 蚀", "unused"])
    records = []
    for number in range(8):
        path, count = save(f"photos/{number} ü.png").resolve(), int(rng.integers(4))
        findings = Findings.of(
            random_boxes(rng, count),
            rng.choice(header.names[:2], count).tolist(),
            [rng.random() if rng.random() < 0.7 else None for _ in range(count)],
            crowd=rng.random(count) < 0.5,
            masks=[masks.encode(rng.random((64, 96)) < 0.1) if rng.random() < 0.5 else None for _ in range(count)],
            attributes=[{"note": 'a "b"\n'} if rng.random() < 0.5 else None for _ in range(count)],
        )
        record = Record(path.name, path, 96, 64, "checked", findings, seconds=rng.random(), attributes={"group": "a"})
        origin = Origin("crop", "root.png", path.with_name("root.png"), 500, 400, (1, 0, 7, 0, 1, 9), (2, 3))
        records.append(
            [
                record,
                replace(record, status="unlabelled", findings=Findings.of()),
                replace(record, origin=origin, time="2026-03-01T10:00:00", position={"lat": -1.5, "lon": 2.0}),
                record.failed("lost"),
            ][rng.integers(4)]
        )
    records.append(replace(records[0], id="bare.png", findings=Findings.of(), placeholder=True))
    return Stream(header.with_stage("detect", sha256="ab"), records)


def write(stream, dest):
    try:
        inspectcli.write(stream, dest)
    except PicturesFailed as failure:
        assert set(failure.errors) == {"lost"}


@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_lost_between_the_stream_and_coco(seed):
    stream = random_stream(seed)
    write(stream, "a/one.jsonl")
    write(inspectcli.read("a/one.jsonl"), "b/c/two.json")
    write(inspectcli.read("b/c/two.json"), "three.jsonl")
    back = inspectcli.read("three.jsonl").collect()
    assert replace(back.header, inputs=()) == stream.header
    for before, after in zip(stream.records(), back.records(), strict=True):
        assert [getattr(after, name) for name in PLAIN_FIELDS] == [getattr(before, name) for name in PLAIN_FIELDS]
        assert same_findings(before.findings, after.findings) and before.placeholder == after.placeholder


@pytest.mark.parametrize("name", ["saved.jsonl", "saved.json"])
def test_a_saved_file_moves_with_its_pictures(name):
    save("job/photos/a.jpg")
    inspectcli.write(inspectcli.read("job/photos"), f"job/out/{name}")
    assert os.getcwd() not in Path(f"job/out/{name}").read_text()
    shutil.move("job", "moved")
    assert [record.path for record in inspectcli.read(f"moved/out/{name}")] == [Path("moved/photos/a.jpg").resolve()]


@pytest.mark.parametrize("name", ["saved.jsonl", "saved.json"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_changed_pixels_are_saved_beside_the_file_without_loss(name, dtype):
    (record,) = inspectcli.read(save("a.jpg"))
    changed = noise() if dtype == np.uint8 else noise()[..., 0].astype(dtype) * 200
    inspectcli.write(Stream(Header(), [replace(record, pixels=changed)]), name)
    (back,) = inspectcli.read(name)
    assert back.path.parent.name == f"{name}.pictures" and back.origin.path == record.path
    np.testing.assert_array_equal(load_scaled(back)[0], changed)


def test_changed_pixels_cross_a_pipe_and_a_redirection_unchanged():
    save("a.png", noise())
    coco("labels.json", {"a.png": [("crack", [10, 20, 30, 30])]})
    shell("inspect draw labels.json direct/; inspect draw labels.json | inspect convert | inspect convert - piped/")
    shell("inspect draw labels.json > text.jsonl && inspect convert text.jsonl redirected/")
    assert len(lines(Path("text.jsonl").read_bytes())) == 3
    drawn = [Path(folder, "a.png").read_bytes() for folder in ("direct", "piped", "redirected")]
    assert drawn[0] == drawn[1] == drawn[2] != Path("a.png").read_bytes()
    assert "cut short" in shell("inspect draw labels.json | head -c 5000 | inspect convert - cut.json", 2).stderr


@pytest.fixture
def whole():
    for name in "abc":
        save(f"in/{name}.jpg")
    return run("convert", "in").stdout


def test_the_lines_of_a_stream(whole):
    header, first, *_, trailer = lines(whole)
    assert (header["type"], header["format"], header["version"]) == ("header", "inspect", 1)
    assert first == {
        "type": "record",
        "id": "a.jpg",
        "path": str(Path("in/a.jpg").resolve()),
        "width": 96,
        "height": 64,
        "status": "unlabelled",
        "findings": [],
    }
    assert trailer == {"type": "trailer", "records": 3, "failed": 0}


def test_a_stream_cut_at_any_byte_is_refused(whole):
    for length in range(len(whole) - 1):
        Path("cut.jsonl").write_bytes(whole[:length])
        with pytest.raises(InputError):
            list(inspectcli.read("cut.jsonl"))


@pytest.mark.parametrize("kept", [[], [0], [0, 1, 2, 3], [0, 1, 3, 4], [1, 2, 3, 4], [0, 1, 0, 1, 2, 3, 4]])
def test_a_dead_upstream_stage_gets_no_trailer_and_no_dest(whole, kept):
    cut = b"".join(whole.splitlines(True)[index] for index in kept)
    assert b'"trailer"' not in run("convert", stdin=cut, code=2).stdout
    run("convert", "-", "out.json", stdin=cut, code=2)
    assert os.listdir() == ["in"]


def test_partial_accepts_a_cut_stream_and_says_so_in_the_result(whole):
    run("convert", "-", "out.json", "--partial", stdin=b"".join(whole.splitlines(True)[:3])[:-9])
    assert len(load("out.json")["images"]) == 1 and load("out.json")["info"]["partial"] is True


def test_joined_streams_keep_every_class_through_later_stages():
    save("a.jpg"), save("b.jpg")
    coco("a.json", {"a.jpg": [("crack", [1, 1, 5, 5])]}, classes=["crack"])
    coco("b.json", {"b.jpg": [("rust", [2, 2, 5, 5])]}, classes=["rust", "dent"])
    shell("(inspect convert a.json; inspect convert b.json) | inspect convert | inspect convert - both.json")
    both = load("both.json")
    assert {each["id"]: each["name"] for each in both["categories"]} == {1: "crack", 2: "rust", 3: "dent"}
    assert [(each["image_id"], each["category_id"]) for each in both["annotations"]] == [(1, 1), (2, 2)]


def test_a_stream_redirected_to_a_json_name_still_reads(whole):
    Path("saved.json").write_bytes(whole)
    assert len(list(inspectcli.read("saved.json"))) == 3


def test_a_stream_from_a_newer_release_is_refused(whole):
    assert "upgrade" in run("convert", stdin=whole.replace(b'"version":1', b'"version":99'), code=2).stderr


def test_a_stream_that_another_program_rewrote_still_reads(whole):
    rewritten = "\ufeff" + "".join(json.dumps(line, sort_keys=True) + "\r\n\r\n" for line in lines(whole))
    assert lines(run("convert", stdin=rewritten.encode()).stdout) == lines(whole)


def test_a_failed_picture_fails_every_later_stage(whole):
    Path("in/b.jpg").write_bytes(b"")
    assert "b.jpg" in shell("inspect convert in 2>/dev/null | inspect convert - out.json", 2).stderr
    assert [image["status"] for image in load("out.json")["images"]] == ["unlabelled", "failed", "unlabelled"]


def test_the_api_cannot_pass_over_a_failure_or_read_a_stream_twice(whole):
    Path("in/b.jpg").write_bytes(b"")
    stream, seen = inspectcli.read("in"), []
    with pytest.raises(PicturesFailed, match=r"b\.jpg"):
        seen.extend(stream)
    assert len(seen) == 3
    with pytest.raises(InputError, match="read already"):
        list(stream)


def test_a_list_of_paths_may_have_blank_lines():
    save("a.jpg"), save("b.jpg")
    Path("list.txt").write_bytes(b"a.jpg\r\n  \r\n\r\nb.jpg\r\n")
    assert [record.id for record in inspectcli.read("list.txt")] == ["a.jpg", "b.jpg"]
