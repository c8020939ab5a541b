import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import typer.main
from helpers import lines, load, noise, run, save, snapshot
from scaling import MODELS, STAGES, count_decoding, film, photos, write, written

import inspectcli
from inspectcli import InputError, PicturesFailed
from inspectcli.cli.app import app
from inspectcli.io.model_file import Model, save_model

detect = STAGES["detect"]


class Watched:
    """A stage that notes the ids it is given, and is stopped once it has given so many results."""

    def __init__(self, stage, stop=None):
        self.stage, self.stop, self.given = stage, stop, []

    def __call__(self, stream):
        noted = stream.then(self.given.append(record.id) or record for record in stream.records())
        noted.before = stream.before
        made = self.stage(noted)

        def results():
            for number, record in enumerate(made.records()):
                if number == self.stop:
                    raise KeyboardInterrupt
                yield record

        return made.then(results())


def stopped(stage, source, dest, after, **options):
    resume = options.pop("resume", False)
    with pytest.raises(KeyboardInterrupt):
        inspectcli.run(Watched(stage, after), inspectcli.read(source, **options), dest, resume=resume)


def resumed(stage, source, dest, **options):
    """The ids that the stage had to work on."""
    with suppress(PicturesFailed):
        inspectcli.run(watched := Watched(stage), inspectcli.read(source, **options), dest, resume=True)
    return watched.given


def unbroken(stage, source, dest, **options):
    """Every file that one plain run leaves in out/, which is then emptied."""
    write(stage(inspectcli.read(source, **options)), dest)
    files = snapshot("out")
    shutil.rmtree("out")
    return files


def journal():
    (folder,) = Path().rglob(".inspect-resume-*")
    return folder


@pytest.mark.parametrize("dest", ["out/found.jsonl", "out/found.json", "out/found"])
@pytest.mark.parametrize("name", STAGES)
def test_a_run_that_is_stopped_twice_does_each_picture_once_and_leaves_one_runs_bytes(name, dest):
    Path(photos(), "100MEDIA/0.jpg").write_bytes(b"")
    whole = unbroken(STAGES[name], "photos", dest)
    assert name != "deblur" or any(b"restored" in data for data in whole.values())
    stopped(STAGES[name], "photos", dest, 2)
    stopped(STAGES[name], "photos", dest, 3, resume=True)
    assert not Path(dest).exists()
    assert resumed(STAGES[name], "photos", dest) == ["101MEDIA/5.jpg", "101MEDIA/6.jpg"]
    assert snapshot("out") == whole and not list(Path("out").glob(".*"))


@pytest.mark.parametrize(("source", "every"), [("a.mp4", 1), ("a.mp4", 2), ("frames.jsonl", 1)])
def test_a_video_goes_on_at_its_frame_with_the_same_motion(source, every):
    inspectcli.write(inspectcli.read(film("a.mp4", 240, size=(192, 144))), "frames.jsonl")
    whole = unbroken(detect, source, "out/a.jsonl", every=every)
    stopped(detect, source, "out/a.jsonl", 200 // every, every=every)
    assert resumed(detect, source, "out/a.jsonl", every=every) == [f"a.mp4#frame={n}" for n in range(200, 240, every)]
    assert snapshot("out") == whole


def test_a_video_that_is_done_is_not_decoded_again(monkeypatch):
    os.mkdir("in"), film("in/a.mp4", 200), film("in/b.mp4", 5)
    whole = unbroken(inspectcli.merge, "in", "out/a.json")
    stopped(inspectcli.merge, "in", "out/a.json", 202)
    decoded = count_decoding(monkeypatch)
    assert len(resumed(inspectcli.merge, "in", "out/a.json")) == 3 and sum(decoded) < 50
    assert snapshot("out") == whole


def test_pixels_and_crops_from_an_earlier_stage_are_recognised():
    def source():
        return inspectcli.crop(inspectcli.augment(inspectcli.read("photos")), size=(96, 144))

    photos(count=3)
    write(detect(source()), "out/a.json")
    whole = load("out/a.json"), snapshot("out/a.json.pictures")
    shutil.rmtree("out")
    with pytest.raises(KeyboardInterrupt):
        inspectcli.run(Watched(detect, 5), source(), "out/a.json")
    inspectcli.run(watched := Watched(detect), source(), "out/a.json", resume=True)
    assert len(watched.given) == 1 and (load("out/a.json"), snapshot("out/a.json.pictures")) == whole


def test_pictures_that_changed_came_or_went_since_count_as_they_are_now():
    stopped(detect, photos(), "out/a.json", 6)
    save("photos/100MEDIA/1.jpg", noise()), save("photos/100MEDIA/2b.jpg"), os.remove("photos/100MEDIA/3.jpg")
    assert resumed(detect, "photos", "out/a.json") == ["100MEDIA/1.jpg", "100MEDIA/2b.jpg", "101MEDIA/6.jpg"]
    assert written("out/a.json") == write(detect(inspectcli.read("photos")), "out/b.json")


def test_what_a_crash_damaged_is_done_again():
    whole = unbroken(STAGES["deblur"], photos(), "out/a")
    stopped(STAGES["deblur"], "photos", "out/a", 6)
    next(journal().glob("*.jpg")).write_bytes(b"")
    (journal() / "journal").write_bytes((journal() / "journal").read_bytes()[:-9])
    assert 2 <= len(resumed(STAGES["deblur"], "photos", "out/a")) <= 3 and snapshot("out") == whole


def test_shards_that_share_a_folder_resume_each_on_its_own():
    whole = write(detect(inspectcli.read(photos())), "whole")
    for shard in ("1/2", "2/2"):
        stopped(detect, "photos", "out", 2, shard=shard)
    assert [len(resumed(detect, "photos", "out", shard=shard)) for shard in ("1/2", "2/2")] == [2, 1]
    assert written("out") == whole


CHANGES = {
    "detect": {"min_score": 0.9, "keep": True, "size": 192},
    "segment": {"min_score": 0.9, "keep": True, "size": 64, "min_area": 9},
    "classify": {"min_score": 0.9, "keep": True, "scan": False, "background": "crack", "block": 64, "scales": [1]},
    "deblur": {"kernel": (9, 90)},
}
HARMLESS = {"device", "threads", "resume", "ray"}
ELSEWHERE = {
    "source",
    "dest",
    "model",
    "precision",
    "format",
    "images",
    "label_frame",
    "every",
    "partial",
    "to",
    "shard",
}


@pytest.mark.parametrize("name", STAGES)
def test_every_option_that_changes_results_is_refused_if_it_changed(name):
    options = {each.name for each in typer.main.get_command(app).commands[name].params}
    assert options - HARMLESS - ELSEWHERE == CHANGES[name].keys()
    stage = partial(STAGES[name], scan=True) if name == "classify" else STAGES[name]
    stopped(stage, photos(), "a.json", 3)
    for option, value in CHANGES[name].items():
        with pytest.raises(InputError, match="cannot resume"):
            resumed(partial(stage, **{option: value}), "photos", "a.json")
    assert len(resumed(partial(stage, threads=1), "photos", "a.json")) == 4


def test_a_model_or_kernel_is_known_by_its_content_and_a_source_by_its_name():
    model = inspectcli.load_model(MODELS / "detect.model")
    model.manifest.thresholds["rust"] = 0.5
    save_model(Model(Path("detect.model").resolve(), model.manifest, model.parts))
    stopped(detect, photos(), "a.json", 3)
    with pytest.raises(InputError, match="model or kernel is another"):
        resumed(partial(detect, model="detect.model"), "photos", "a.json")
    for source, options, message in [
        ("photos/100MEDIA", {}, "SOURCE was"),
        ("photos", {"every": 2}, "--every was 1 and is now 2"),
        ("photos", {"shard": "1/2"}, "--shard was not given"),
    ]:
        with pytest.raises(InputError, match=message):
            resumed(detect, source, "a.json", **options)
    assert len(resumed(partial(detect, model=shutil.copy(MODELS / "detect.model", "b.model")), "photos", "a.json")) == 4
    Path("k.csv").write_text("1,1,1")
    stopped(deblur := partial(inspectcli.deblur, kernel="k.csv"), "photos", "b.json", 3)
    Path("k.csv").write_text("1,2,1")
    with pytest.raises(InputError, match="model or kernel is another"):
        resumed(deblur, "photos", "b.json")


def test_a_start_without_resume_does_it_all_but_discards_only_another_jobs_results(caplog):
    stopped(detect, photos(), "a.json", 5)
    stopped(detect, "photos", "a.json", 1)
    assert "starting afresh" in caplog.text and len(resumed(detect, "photos", "a.json")) == 2
    stopped(detect, "photos", "a.json", 5)
    stopped(strict := partial(detect, min_score=0.9), "photos", "a.json", 1)
    assert len(resumed(strict, "photos", "a.json")) == 6
    assert len(resumed(strict, "photos", "a.json")) == 7


def test_a_live_run_is_neither_resumed_nor_disturbed():
    def meanwhile(stream):
        for number, record in enumerate(stream.records()):
            if number == 3:
                with pytest.raises(InputError, match="another run is still writing"):
                    resumed(detect, "photos", "a.jsonl")
                inspectcli.run(STAGES["classify"], inspectcli.read("photos"), "a.jsonl")
                assert journal()
            yield record

    inspectcli.run(detect, inspectcli.read(photos()), "a.jsonl", watch=lambda stream: stream.then(meanwhile(stream)))
    assert lines(written("a.jsonl"))[0]["stages"][0]["stage"] == "detect" and sorted(os.listdir()) == [
        "a.jsonl",
        "photos",
    ]


@pytest.mark.parametrize("seconds", [0, 1000])
def test_a_cut_source_leaves_the_results_so_far_only_if_they_took_some_time(monkeypatch, seconds):
    monkeypatch.setattr("inspectcli.stages.resuming.WORTH_KEEPING", seconds)
    whole = write(inspectcli.read(photos()), "in.jsonl")
    Path("in.jsonl").write_bytes(whole[:-30])
    with pytest.raises(InputError, match="cut short"):
        inspectcli.run(lambda stream: stream, inspectcli.read("in.jsonl"), "a.json")
    assert len(os.listdir()) == (2 if seconds else 3)
    Path("in.jsonl").write_bytes(whole)
    assert len(resumed(lambda stream: stream, "in.jsonl", "a.json")) == (7 if seconds else 0)


def test_a_stage_that_makes_other_records_is_refused():
    with pytest.raises(InputError, match="one record for each"):
        inspectcli.run(inspectcli.crop, inspectcli.read(photos()).collect(), "a.jsonl")


def test_a_pipe_cannot_be_resumed():
    with pytest.raises(InputError, match="needs a file or folder"):
        resumed(detect, photos(), "-")


def test_the_command_goes_on_after_sigkill():
    names = sorted(str(path) for path in Path(photos()).rglob("*.jpg"))
    listed = "".join(f"{name}\n" for name in names).encode()
    command = ["deblur", "-", "out/", "--kernel", "9,0", "--threads", "1"]
    Path("list.txt").write_bytes(listed)
    whole = unbroken(STAGES["deblur"], "list.txt", "out")
    with subprocess.Popen(["inspect", *command], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdin.write(listed[: listed.index(names[5].encode())]), process.stdin.flush()
        deadline = time.monotonic() + 120
        while not any(path.read_bytes().count(b"\n") > 2 for path in Path().glob(".inspect-resume-*/journal")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert not Path("out").exists()
    assert "done already" in run(*command, "--resume", stdin=listed).stderr
    assert snapshot("out") == whole and sorted(os.listdir()) == ["list.txt", "out", "photos"]
