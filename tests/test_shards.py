import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import coco, lines, load, noise, run, save, shell
from scaling import MODELS, STAGES, count_decoding, film, photos, write, written

import inspectcli
from inspectcli import Header, InputError, Stream
from inspectcli.core.shards import Shard
from inspectcli.io import sharding
from inspectcli.stages import detect as detecting

detect = STAGES["detect"]


def same(stream):
    return stream


def fan_out(source, count, stage=same, dest="shards/{}.jsonl", **options):
    """Run the shards, last first, and give the names of their results in order."""
    names = [dest.format(number) for number in range(1, count + 1)]
    for number in range(count, 0, -1):
        write(stage(inspectcli.read(source, shard=f"{number}/{count}", **options)), names[number - 1])
    return names


def cat(names, **options):
    Path("cat.jsonl").write_bytes(b"".join(Path(name).read_bytes() for name in names))
    return inspectcli.read("cat.jsonl", **options)


def assert_equal_to_one_run(source, count, stage=same, **options):
    names = fan_out(source, count, stage, **options)
    whole = write(stage(inspectcli.read(source, **options)), "whole.jsonl")
    assert lines(write(cat(names[::-1]), "joined.jsonl")) == lines(whole)
    assert lines(write(inspectcli.read("shards"), "joined.jsonl")) == lines(whole)
    return [lines(written(name))[1:-1] for name in names]


@pytest.mark.parametrize("total", [0, 1, 5, 12])
def test_shards_cover_every_position_once_and_evenly(total):
    parts = [Shard(number, 5).within(total) for number in range(1, 6)]
    assert [place for part in parts for place in part] == list(range(total))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


@pytest.mark.parametrize("text", ["0/4", "5/4", "1/0", "2", "-1/4", "a/b", "", "1/2/3"])
def test_what_is_no_shard_is_refused(text):
    with pytest.raises(InputError, match="i from 1 to n"):
        inspectcli.read(save("a.jpg"), shard=text)


@pytest.mark.parametrize("name", ["detect", "segment", "classify"])
def test_the_shards_of_a_folder_equal_one_run(name):
    Path(photos(), "100MEDIA/2.jpg").write_bytes(b"")
    assert [len(part) for part in assert_equal_to_one_run("photos", 3, STAGES[name])] == [3, 2, 2]


@pytest.mark.parametrize("source", ["labels.json", "yolo", "saved.jsonl", "list.txt", "0.jpg"])
def test_every_source_is_split_even_into_more_shards_than_it_has_pictures(source):
    names = [str(save(f"{number}.jpg")) for number in range(5)]
    coco("labels.json", {name: [("crack", [at, 5, 9, 9])] for at, name in enumerate(names)})
    inspectcli.write(inspectcli.read("labels.json"), "yolo", format="yolo")
    inspectcli.write(inspectcli.read("labels.json"), "saved.jsonl")
    Path("list.txt").write_text("\n".join(reversed(names)))
    assert max(map(len, assert_equal_to_one_run(source, 11))) == 1


def test_one_shard_of_one_is_the_whole():
    assert len(assert_equal_to_one_run(photos(), 1)[0]) == 7
    assert inspectcli.check(inspectcli.read("photos", shard="1/1"))["pictures"] == 7


def test_a_shard_opens_only_its_own_pictures(monkeypatch):
    photos()
    opened, probe = [], inspectcli.io.pictures.probe
    monkeypatch.setattr("inspectcli.io.pictures.probe", lambda path: opened.append(path.name) or probe(path))
    list(inspectcli.read("photos", shard="2/3"))
    assert opened == ["3.jpg", "4.jpg"]


@pytest.mark.parametrize(
    ("name", "codec", "every"),
    [("a.mp4", "libx264", 1), ("a.mkv", "libx264", 7), ("a.mts", "mpeg2video", 3), ("a.avi", "mpeg4", 1)],
)
def test_the_shards_of_a_video_have_one_runs_frames(name, codec, every):
    film(name, 330, codec)
    parts = [list(inspectcli.read(name, shard=f"{number}/3", every=every)) for number in (1, 2, 3)]
    assert min(map(len, parts)) >= 100 // every
    for ours, theirs in zip((each for part in parts for each in part), inspectcli.read(name, every=every), strict=True):
        assert (ours.id, ours.seconds) == (theirs.id, theirs.seconds)
        np.testing.assert_array_equal(inspectcli.load_rgb(ours), inspectcli.load_rgb(theirs))


def test_a_late_shard_seeks(monkeypatch):
    film("a.mp4", 330)
    decoded = count_decoding(monkeypatch)
    assert len(list(inspectcli.read("a.mp4", shard="10/10"))) == 33 and sum(decoded) < 70


def test_a_break_in_a_video_is_one_failure():
    path = Path(film("a.avi", 100, "mjpeg"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    parts = assert_equal_to_one_run("a.avi", 5)
    assert [record["status"] for record in parts[-1]] == ["failed"]


def test_the_motion_that_detect_notes_and_the_defects_that_track_makes_of_it_are_one_runs():
    film("a.mp4", 300, size=(192, 144))
    parts = assert_equal_to_one_run("a.mp4", 3, detect)
    notes = {len(record["attributes"]["motion"]) for part in parts[1:] for record in part}
    assert notes == {1, 3}, "both watched and clean stretches are wanted"
    tracked = write(inspectcli.track(inspectcli.read("shards")), "a.json")
    assert (
        tracked == write(inspectcli.track(inspectcli.read("whole.jsonl")), "b.json") and load("a.json")["annotations"]
    )


def test_a_folder_of_frames_gets_its_run_up_without_the_network(monkeypatch):
    inspectcli.write(inspectcli.read(film("a.mp4", 12, size=(192, 144))), "frames")
    assert "motion" in assert_equal_to_one_run("frames", 3, detect, format="pictures")[2][0]["attributes"]
    searched, search = [], detecting.Detector.__call__
    monkeypatch.setattr(detecting.Detector, "__call__", lambda *given: searched.append(1) or search(*given))
    assert len(list(detect(inspectcli.read("frames", format="pictures", shard="3/3")))) == len(searched) == 4


def test_the_crops_of_a_photo_stay_in_one_shard():
    inspectcli.write(inspectcli.crop(inspectcli.read(photos(count=3)), size=64), "crops.jsonl")
    assert [len(part) for part in assert_equal_to_one_run("crops.jsonl", 4, inspectcli.merge)] == [1, 1, 1, 0]


@pytest.mark.parametrize("dest", ["shards/{}.json", "shards/{}"])
def test_coco_files_and_folders_join_through_the_folder_that_holds_them(dest):
    fan_out(photos(), 3, detect, dest)
    assert write(inspectcli.read("shards"), "joined") == write(detect(inspectcli.read("photos")), "whole")


@pytest.mark.parametrize("name", ["segment", "deblur"])
def test_shards_that_share_a_folder_leave_one_runs_folder(name):
    stage, whole = STAGES[name], write(STAGES[name](inspectcli.read(photos())), "whole")
    fan_out("photos", 2, inspectcli.enhance, "out")
    shutil.rmtree("out/100MEDIA"), shutil.rmtree("out/101MEDIA")
    for number in (3, 1):
        write(stage(inspectcli.read("photos", shard=f"{number}/3")), "out")
    with pytest.raises(InputError, match="lacks shard 2/3"):
        inspectcli.read("out")
    for number in (2, 1):
        assert write(stage(inspectcli.read("photos", shard=f"{number}/3")), "out") == whole
    write(stage(inspectcli.read("photos")), "out")
    assert not list(Path("out").glob(".*"))


def test_shards_cannot_save_two_pictures_under_one_name_unnoticed():
    os.mkdir("in"), film("in/a.mp4", 2), film("in/a.mov", 2)
    with pytest.raises(InputError, match="are both saved as"):
        fan_out("in", 2, dest="out")


def test_shards_saved_in_the_source_folder_do_not_become_the_source():
    fan_out(photos(), 3, detect, "photos/{}.json")
    assert [len(load(f"photos/{number}.json")["images"]) for number in (1, 2, 3)] == [3, 2, 2]


@pytest.mark.parametrize(
    ("order", "message"),
    [([0, 2], "lacks shard 2/3"), ([0, 1, 1, 2], "2/3 more than once"), ([0, 0], "1/3 more than once")],
)
def test_a_union_must_have_each_shard_once(order, message):
    names = fan_out(photos(), 3)
    with pytest.raises(InputError, match=message):
        list(cat([names[index] for index in order]))


@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize("kept", [slice(0), slice(1), slice(-1), slice(1, None)])
def test_a_shard_that_is_cut_short_spoils_the_union(which, kept):
    names = fan_out(photos(), 3)
    Path(names[which]).write_bytes(b"".join(written(names[which]).splitlines(True)[kept]))
    for union in (partial(cat, names), partial(inspectcli.read, "shards")):
        with pytest.raises(InputError):
            list(union())


def test_partial_accepts_what_there_is_and_says_so():
    stream = cat(fan_out(photos(), 3)[1:], partial=True)
    assert len(list(stream)) == 4 and stream.header.partial and not stream.header.shards


@pytest.mark.parametrize(
    ("source", "shard", "stage", "message"),
    [
        ("later", "2/2", detect, "different sources"),
        ("photos", "2/3", detect, "different splits"),
        ("photos", "2/2", partial(detect, min_score=0.9), "models or options"),
        ("photos", "2/2", partial(detect, keep=True), "models or options"),
        ("photos", "2/2", STAGES["classify"], "models or options"),
        ("photos", None, detect, "no shard"),
    ],
)
def test_shards_of_different_jobs_do_not_join(source, shard, stage, message):
    names = fan_out(photos(), 2, detect)
    photos("later", seed=4)
    write(stage(inspectcli.read(source, shard=shard)), names[1])
    for order in (names, names[::-1]):
        with pytest.raises(InputError, match=message):
            list(cat(order))


@pytest.mark.parametrize("format", ["pictures", "classes"])
def test_another_mount_and_a_mended_picture_are_the_same_source(format):
    Path(photos(), "100MEDIA/2.jpg").rename("2.jpg"), Path("photos/100MEDIA/2.jpg").write_bytes(b"")
    names = fan_out("photos", 2, detect, format=format)
    Path("2.jpg").replace(Path(shutil.copytree("photos", "mount"), "100MEDIA/2.jpg"))
    model = shutil.copy(MODELS / "detect.model", "copy.model")
    write(detect(inspectcli.read("mount", shard="1/2", format=format), model=model), names[0])
    joined = cat(names)
    assert len(list(joined)) == 7 and len(joined.header.stages) == 1


def test_a_shard_is_not_split_again():
    part = inspectcli.shard(inspectcli.read(photos()).collect(), "1/2").collect()
    assert inspectcli.shard(part, "1/2") is part and part.total == 4
    with pytest.raises(InputError, match="first stage only"):
        inspectcli.shard(part, "2/2")


@pytest.mark.parametrize(
    "user",
    [
        lambda part, whole: inspectcli.evaluate(part, whole),
        lambda part, whole: inspectcli.evaluate(whole, part),
        lambda part, whole: inspectcli.report(part, "report"),
        lambda part, whole: inspectcli.report(whole, "report", history=[part]),
        lambda part, whole: inspectcli.pair(whole, [part]),
        lambda part, whole: inspectcli.draw(whole, truth=part),
        lambda part, _: inspectcli.track(part),
        lambda part, _: inspectcli.split(part),
        lambda part, _: inspectcli.anchors(part, 1),
        lambda part, _: inspectcli.check(part),
        lambda part, _: inspectcli.train("detect", part, "a.model", epochs=1),
    ],
)
def test_what_needs_the_whole_set_refuses_a_shard(user):
    coco("labels.json", {str(save(f"{number}.jpg")): [("crack", [5, 5, 9, 9])] for number in range(4)})
    write(inspectcli.read("labels.json", shard="1/2"), "part.json")
    with pytest.raises(InputError, match="only shard 1/2"):
        user(inspectcli.read("part.json"), inspectcli.read("labels.json"))


def test_pair_matches_a_shards_pictures_as_it_would_the_wholes():
    def visit(folder, names):
        records = [replace(each, id=f"{folder}/{name}") for name in names for each in inspectcli.read(save("a.png"))]
        return write(Stream(Header(), records), f"{folder}.jsonl") and f"{folder}.jsonl"

    today = visit("july", ["east/1.png", "east/2.png", "west/1.png", "west/2.png"])
    judge = partial(inspectcli.pair, history=[visit("may", ["gone/1.png", "west/1.png", "west/2.png"])], crops=True)
    names = fan_out(today, 2, judge)
    whole, joined = judge(inspectcli.read(today)).collect(), cat(names).collect()
    assert joined.header.stages == whole.header.stages and whole.header.stages[0]["not_photographed"]
    assert lines(write(joined, "joined.jsonl")) == lines(write(whole, "whole.jsonl"))
    names = fan_out(today, 2, partial(judge, history=[visit("june", ["1.png", "7.png"])]))
    with pytest.raises(InputError, match="no shard shares a picture"):
        cat(names)


def test_a_lone_shard_with_many_pixels_is_not_held_back(monkeypatch):
    monkeypatch.setattr(sharding, "HELD_BYTES", 1)
    for number in range(4):
        save(f"in/{number}.png", noise(seed=number) // 5)
    first, second = (run("enhance", "in", "--shard", f"{number}/2").stdout for number in (1, 2))
    Path("a.jsonl").write_bytes(first), Path("b.jsonl").write_bytes(second)
    assert [record.pixels.shape for record in inspectcli.read("a.jsonl")] == [(64, 96, 3)] * 2
    with pytest.raises(InputError, match="save the shards as files"):
        list(cat(["a.jsonl", "b.jsonl"]))


def test_shards_go_through_pipes_at_once_and_only_all_of_them_make_a_report():
    photos()
    shutil.copy(MODELS / "detect.model", "rope.model")
    shell(
        "for i in 1 2; do inspect crop photos/ --size 192 --shard $i/2 | inspect detect --model rope.model | "
        "inspect merge - shards/$i.jsonl & done; wait; cat shards/* | inspect report - report/"
    )
    assert [image["status"] for image in load("report/annotations.json")["images"]] == ["checked"] * 7
    assert "only shard 2/2" in run("report", "shards/2.jsonl", "lone/", code=2).stderr and not Path("lone").exists()
