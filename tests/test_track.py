import json
import weakref
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import load, run, run_example, save
from rope_video import Run, detections

import inspectcli
from inspectcli import Findings, Header, InputError, PicturesFailed, Record, Stream, track
from inspectcli.io import video
from inspectcli.ops import motion
from inspectcli.stages import tracker
from inspectcli.stages.motion import Recorder

SIZE = 320, 240


def findings(seen):
    """Findings that say which defect of the generator they are."""
    boxes, labels = [each.box for each, _ in seen], [each.label for each, _ in seen]
    attributes = [{"defect": each.defect} for each, _ in seen]
    return Findings.of(boxes, labels, [score for _, score in seen], attributes=attributes)


def rows(stream):
    return [own for record in stream for own in record.findings.attributes]


def scene(seed=0, width=2000):
    grain = np.random.default_rng(seed).normal(0, 1, (SIZE[1] // 4, width // 4)).astype(np.float32)
    return cv2.cvtColor(cv2.convertScaleAbs(cv2.resize(grain, (width, SIZE[1])), None, 30, 128), cv2.COLOR_GRAY2RGB)


def panned(lefts, found, *, folder=False, **header):
    """A camera that looks at one scene from each of `lefts`. `found` has (x in the scene, label, score) a frame."""
    whole = scene()

    def records():
        for number, (left, own) in enumerate(zip(lefts, found, strict=True)):
            boxes = [[x - left, 100, x - left + 20, 120] for x, _, _ in own]
            seen = Findings.of(boxes, [row[1] for row in own], [row[2] for row in own])
            record = Record(
                f"{number}.png", None, *SIZE, "checked", seen, pixels=whole[:, left : left + SIZE[0]].copy()
            )
            yield record if folder else replace(record, id=f"a.mp4#frame={number}", frame=number, seconds=number / 10)

    return Stream(Header(**header).with_classes(["rust", "wire"]), records())


@pytest.mark.parametrize(
    "made", [Run(50, 11, SIZE, speed=0.06), Run(50, 12, SIZE, speed=0.1, exposure=0.4, parallax=0.3, twins=0.5)]
)
def test_fifty_defects_give_fifty_rows(made):
    frames, truth = zip(*made.frames(), strict=True)
    records = [
        Record(f"a#frame={number}", None, *SIZE, "checked", findings(seen), frame=number, pixels=pixels)
        for number, (pixels, seen) in enumerate(zip(frames, detections(truth), strict=True))
    ]
    tracked = list(track(Stream(Header(), records)))
    defects = [row["defect"] for row in rows(tracked)]
    assert set(defects) == set(range(50)) and len(defects) <= 51
    assert [record.id for record in tracked] == [record.id for record in records]
    for before, after in zip(records, tracked, strict=True):
        assert len(after.findings) + len(after.attributes.get("also_seen", ())) == len(before.findings)


@pytest.mark.parametrize("seed", range(5))
def test_a_moving_band_and_its_still_backdrop_each_get_their_shift(seed):
    band, backdrop, shift = scene(seed), scene(99, SIZE[0]), int(np.random.default_rng(seed).integers(-70, 70))
    sketches = []
    for left in (500, 500 - shift):
        backdrop[80:160] = band[80:160, left : left + SIZE[0]]
        sketches.append(motion.sketch(backdrop, 1280, 960))
    moved = motion.Meter(sketches[0], 1280, 960)(sketches[1])
    assert moved.at(0.5, 0.5) == pytest.approx((4 * shift, 0), abs=4) and moved.at(0.5, 0.05) == (0, 0)


@pytest.mark.parametrize("size", [(1, 1), (16384, 48), (30, 900)])
def test_flat_frames_of_any_shape_give_numbers(size):
    sketch = motion.sketch(np.zeros((size[1], size[0], 3), np.uint8), *size)
    assert motion.Meter(sketch, *size)(sketch).at(0.5, 0.5) in (None, (0, 0))


def test_a_row_has_its_times_its_metres_and_its_best_frame():
    scores = [0.5, 0.6, None, None, None, 0.9, 0.5]
    found = [[(290, "rust", score)] if score else [] for score in scores]
    found[3] = [(150, "wire", 0.7)]
    tracked = list(track(panned([0, 10, 60, 70, 75, 140, 200], found), speed=2))
    assert [len(record.findings) for record in tracked] == [0, 0, 0, 1, 0, 1, 0]
    wire, rust = rows(tracked)
    times = {"first_frame": 0, "last_frame": 6, "first_seconds": 0, "last_seconds": 0.6}
    assert rust == {"id": "a.mp4:1", "frames": 4, "metres": 1} | times
    assert (wire["id"], wire["frames"], wire["single_frame"]) == ("a.mp4:2", 1, True)
    assert len(rows(track(panned([0, 10, 60, 70, 75, 140, 200], found), gap=2))) == 3


def test_a_twin_that_arrives_where_the_first_was_stays_apart():
    found = [[(200, "rust", 0.9)], [(230, "rust", 0.9)], [(200, "rust", 0.9)], [(230, "rust", 0.9)]]
    assert [row["frames"] for row in rows(track(panned([0, 30, 60, 90], found)))] == [2, 2]


def test_a_second_box_on_a_defect_is_no_second_defect():
    found = [[(200, "rust", 0.9)], [(200, "rust", 0.9), (205, "rust", 0.3), (215, "rust", 0.3)], [(200, "rust", 0.9)]]
    assert sorted(row["frames"] for row in rows(track(panned([0, 30, 60], found)))) == [1, 3]


def test_a_class_that_flickers_is_one_defect_and_two_on_one_spot_are_two():
    rust, wire = (200, "rust", 0.5), (200, "wire", 0.9)
    (record,) = (each for each in track(panned([0, 9, 18], [[rust], [wire], [rust]])) if len(each.findings))
    assert (record.findings.labels[0], record.findings.attributes[0]["other_labels"]) == ("rust", ["wire"])
    both = track(panned([0, 9, 18], [[rust], [wire], [rust, wire]]))
    assert sorted(label for record in both for label in record.findings.labels) == ["rust", "wire"]


def test_weak_guesses_cannot_rename_or_weaken_a_defect():
    found = [[(200, "rust", 0.1)], [(200, "wire", 0.6)], [(200, "rust", 0.1)]]
    tracked = Findings.join([each.findings for each in track(panned([0, 9, 18], found, thresholds={"rust": 0.5}))])
    assert (tracked.labels.tolist(), tracked.scores.tolist()) == (["wire"], [0.6])


def test_the_sound_class_swallows_no_defect():
    found = [[(200, "sound", 0.9)], [(200, "rust", 0.6)], [(200, "sound", 0.9)]]
    tracked = track(panned([0, 0, 0], found, stages=({"stage": "classify", "background": "sound"},)))
    assert [record.findings.labels.tolist() for record in tracked] == [["sound"], ["rust"], ["sound"]]


def test_a_folder_of_frames_is_followed_and_unrelated_photos_are_not():
    found = [[(200, "rust", 0.9)]] * 3
    (row,) = rows(track(panned([0, 50, 100], found, folder=True), fps=2, speed=1))
    assert (row["last_seconds"], row["metres"]) == (1, 0.5)
    photos = [replace(each, pixels=scene(n, SIZE[0])) for n, each in enumerate(panned([0] * 3, found, folder=True))]
    assert len(rows(track(Stream(Header(), photos)))) == 3
    with pytest.raises(InputError, match="--fps"):
        list(track(panned([0, 50, 100], found, folder=True), speed=1))


def test_each_video_has_its_own_defects():
    first = list(panned([0, 0], [[(200, "rust", 0.9)]] * 2))
    second = [replace(record, id=record.id.replace("a.mp4", "b.mp4")) for record in first]
    assert [row["id"] for row in rows(track(Stream(Header(), first + second)))] == ["a.mp4:1", "b.mp4:1"]


def test_a_frame_that_failed_is_bridged_and_fails_the_run():
    records = list(panned([0, 40, 80], [[(200, "rust", 0.9)]] * 3))
    records[1] = replace(records[1], path=Path("gone.png").absolute(), pixels=None)
    tracked = track(Stream(Header(), records)).collect()
    assert [record.status for record in tracked.records()] == ["checked", "failed", "checked"]
    assert [own["frames"] for record in tracked.records() for own in record.findings.attributes if own] == [2]
    with pytest.raises(PicturesFailed, match=r"gone\.png"):
        list(tracked)


def test_a_rope_that_stands_still_does_not_fill_memory(monkeypatch):
    monkeypatch.setattr(tracker, "HELD_FRAMES", 10)
    stream, alive, most = panned([0] * 90, [[(200, "rust", 0.9 - n / 1000)] for n in range(90)]), [], 0

    def watched():
        for record in stream:
            alive.append(weakref.ref(record.pixels))
            yield record

    kept = []
    for record in track(Stream(Header(), watched()), threads=2):
        most = max(most, sum(each() is not None for each in alive))
        kept.append(record.findings)
    only = Findings.join(kept)
    assert most < 30 and only.scores.tolist() == [0.9] and only.attributes[0]["frames"] == 90


def test_clean_stretches_are_measured_only_if_a_later_stage_finds_something_there():
    lefts, defect = [40 * n for n in range(36)], [[(1400, "rust", 0.9)]] * 6

    def noted(found):
        recorder, records = Recorder(), list(panned(lefts, found))
        for record in records:
            recorder.see(record, record.pixels)
        return list(recorder.noted(records))

    records = noted([[]] * 30 + defect)
    assert [len(record.attributes["motion"]) for record in records[18:32]] == [3] * 2 + [1] * 10 + [3] * 2
    blind = [replace(record, pixels=None) for record in records]
    assert [row["frames"] for row in rows(track(Stream(Header(), blind)))] == [6]
    later = [replace(each, findings=own.findings) for each, own in zip(noted([[]] * 36), records, strict=True)]
    assert [row["frames"] for row in rows(track(Stream(Header(), later)))] == [6]


def test_what_cannot_be_tracked_is_refused():
    save("in/a.png")
    with pytest.raises(InputError, match="run `inspect detect` first"):
        list(track(inspectcli.read("in")))
    with pytest.raises(InputError, match="run `inspect merge` first"):
        list(track(inspectcli.crop(inspectcli.read("in"), size=32)))
    with pytest.raises(InputError, match="tracked already"):
        track(track(panned([], [])))
    assert "--speed nan" in run("track", "in", "--speed", "nan", code=2).stderr


@pytest.fixture
def rope(model):
    Path("rope.model").symlink_to(model)
    return Run(6, 3, (192, 144), exposure=0.1, twins=0).write(Path("rope.mp4"))


def test_the_example_finds_each_defect_once(rope):
    run_example("track")
    result = load("defects.json")
    steady = [row["attributes"] for row in result["annotations"] if row["attributes"]["frames"] > 8]
    assert len(result["images"]) == len(rope) and len(steady) == 6, json.dumps(result["annotations"])
    assert all(row["first_seconds"] < row["metres"] / 0.5 < row["last_seconds"] for row in steady)


def test_the_video_is_decoded_once_and_reading_it_again_finds_the_same_defects(rope, monkeypatch):
    found = inspectcli.detect(inspectcli.read("rope.mp4"), "rope.model").collect()
    bare = Stream(found.header, [replace(record, attributes={}) for record in found])
    filtered = Stream(found.header, [record for record in found if record.frame % 4])
    expected = rows(track(bare))
    assert sum(row["frames"] > 6 for row in rows(track(filtered))) == 6
    monkeypatch.setattr(video, "_frames", None)
    # The two measure motion at different scales, so a defect's first glimpse may be a row of its own in one of them.
    ours, theirs = (
        sorted(row["last_frame"] for row in own if row["frames"] > 1) for own in (rows(track(found)), expected)
    )
    assert ours == theirs and len(ours) == 6


def test_detect_notes_motion_in_frames_and_not_in_photos(model):
    for number in range(6):
        (
            save(f"frames/{number}.png", scene()[:, 20 * number :][:, :320]),
            save(f"photos/{number}.png", scene(number, 320)),
        )
    notes = [record.attributes.get("motion") for record in inspectcli.detect(inspectcli.read("frames"), model)]
    assert notes[0] is None and all(note["shifts"][0] == pytest.approx((-20, 0), abs=1) for note in notes[1:])
    assert not any(record.attributes for record in inspectcli.detect(inspectcli.read("photos"), model))
