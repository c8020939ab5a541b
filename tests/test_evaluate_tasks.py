"""`evaluate` for masks, classes, restored pictures and bolts."""

import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import dump, noise, run, save
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import inspectcli
from inspectcli import Findings, Header, InputError, PicturesFailed, Record, Stream, evaluate, failed_gates, read
from inspectcli.core import masks
from inspectcli.metrics import pictures

WHOLE = [0, 0, 96, 64]


def stream(found, *stages, **header):
    """A stream from {name: findings}; None stands for a failed picture."""
    records = [
        Record(name, Path("/", name), 96, 64, "failed" if own is None else "checked", own or Findings.of())
        for name, own in found.items()
    ]
    labels = sorted({label for record in records for label in record.findings.labels})
    return Stream(Header(stages=stages, **header).with_classes(labels), records)


def regions(*rows, crowd=None):
    """Findings with rectangular masks, from (label, xyxy) rows."""
    labels, boxes = zip(*rows, strict=True)
    return Findings.of(boxes, labels, masks=[masks.from_box(box, 96, 64) for box in boxes], crowd=crowd)


def test_masks_by_hand():
    truth = regions(("rust", [0, 0, 20, 20]), ("crack", [40, 10, 41, 50]), ("rust", [80, 0, 90, 10]))
    found = regions(("rust", [0, 0, 20, 10]), ("crack", [42, 10, 43, 50]), ("crack", [60, 50, 70, 51]))
    result = evaluate(stream({"a": found}), stream({"a": truth}), mistakes=True)
    rust, crack, background = (result["classes"][name] for name in ("rust", "crack", "background"))
    assert (result["task"], rust["iou"], rust["dice"], crack["iou"]) == ("segment", 200 / 500, 400 / 700, 0)
    assert background["iou"] == (6144 - 590) / (6144 - 200)
    assert result["miou"] == pytest.approx((0.4 + background["iou"]) / 3) and result["miou_foreground"] == 0.2
    assert crack["tolerant_f1"] == pytest.approx(2 * 0.8 / 1.8)  # Two pixels off is near enough.
    assert (result["recall"], result["precision"]) == (2 / 3, 2 / 3)
    assert [(row["mistake"], row["box"]) for row in result["mistakes"]] == [
        ("miss", [80, 0, 90, 10]),
        ("false alarm", [60, 50, 70, 51]),
    ]
    assert evaluate(stream({"a": found}), stream({"a": truth}), slack=1)["classes"]["crack"]["tolerant_f1"] == 0


def test_ignored_pixels_count_for_nothing():
    truth = regions(("rust", [0, 0, 20, 20]), ("ignore", [50, 0, 96, 64]), crowd=[False, True])
    found = regions(("rust", [0, 0, 20, 20]), ("rust", [60, 10, 80, 30]))
    result = evaluate(stream({"a": found}), stream({"a": truth}))
    assert (result["miou"], result["false_alarms"], list(result["classes"])) == (1, 0, ["background", "rust"])


def test_a_mask_over_everything_is_a_false_alarm():
    result = evaluate(stream({"a": regions(("rust", WHOLE))}), stream({"a": regions(("rust", [0, 0, 20, 20]))}))
    assert (result["precision"], result["false_alarms"]) == (0, 1)


def test_mask_folders_agree_with_plain_counting_and_are_gated():
    maps = np.random.default_rng(0).integers(3, size=(2, 4, 8, 12), dtype=np.uint8).repeat(8, 2).repeat(8, 3)
    for side, own in zip(("truth", "found"), maps, strict=True):
        for number, numbers in enumerate(own):
            save(f"{side}/images/{number}.png"), save(f"{side}/masks/{number}.png", numbers)
        Path(side, "classes.txt").write_text("background\ncrack\nrust\n")
    result = evaluate(read("found"), read("truth"), intervals=True)
    ious = [((maps[0] == k) & (maps[1] == k)).sum() / (maps == k).any(axis=0).sum() for k in range(3)]
    assert [own["iou"] for own in result["classes"].values()] == pytest.approx(ious)
    assert result["intervals"]["miou"]["low"] < result["miou"] < result["intervals"]["miou"]["high"]
    dump("old.json", result | {"miou": 0.5})
    done = run("evaluate", "found", "--truth", "truth", "--baseline", "old.json", code=1)
    assert "miou is" in done.stderr and "tolerant f1" in done.stdout.decode()
    with pytest.raises(InputError, match="--task segment"):
        failed_gates(evaluate(read("found"), read("truth"), task="detect"), baseline=result)


def test_context_parts_are_no_false_alarms():
    pin = ("pin", [10, 10, 20, 20])
    stages = {"stage": "segment"}, {"stage": "topo-filter", "target": ["pin"], "context": ["clamp"]}
    result = evaluate(stream({"a": regions(pin, ("clamp", [0, 0, 50, 50]))}, *stages), stream({"a": regions(pin)}))
    assert (result["miou"], result["precision"]) == (1, 1)


def sorted_as(*labels, stages=()):
    return stream({str(n): label and Findings.of([WHOLE], [label]) for n, label in enumerate(labels)}, *stages)


def test_classes_by_hand():
    truth = sorted_as("crack", "crack", "rust", "sound", "sound")
    stage = {"stage": "classify", "background": "sound", "scan": False}
    found = sorted_as("crack", "sound", "crack", "sound", "crack", stages=[stage])
    result = evaluate(found, truth, mistakes=True, intervals=True)
    assert (result["task"], result["accuracy"], result["recall"]) == ("classify", 2 / 5, 1 / 3)
    assert result["confusion"]["counts"] == [[1, 0, 1], [1, 0, 0], [1, 0, 1]]
    assert (result["defect_recall"], result["defects_missed"], result["classes"]["rust"]["recall"]) == (2 / 3, 1, 0)
    assert [row["reason"] for row in result["mistakes"]] == ["taken for sound", "taken for crack", "is sound"]
    assert result["intervals"]["accuracy"]["low"] < 0.4 < result["intervals"]["accuracy"]["high"]


def test_a_picture_without_a_class_is_wrong():
    truth = sorted_as("crack", "sound")
    result = evaluate(sorted_as("crack"), truth, partial=True)
    assert (result["task"], result["accuracy"], result["unchecked"]) == ("classify", 0.5, 1)
    with pytest.raises(PicturesFailed):
        evaluate(sorted_as("crack", None), truth)
    first, second = truth
    unsure = replace(second, status="unlabelled", findings=Findings.of(), attributes={"unsure": {"label": "sound"}})
    assert evaluate(Stream(truth.header, [first, unsure]), truth)["accuracy"] == 0.5


def test_a_scan_is_scored_as_its_truth_is_labelled():
    block = Findings.of([[0, 0, 30, 30]], ["crack"], [0.9])
    found = stream({"0": block, "1": Findings.of()}, {"stage": "classify", "background": "sound", "scan": True})
    assert evaluate(found, sorted_as("crack", "sound"))["accuracy"] == 1
    assert evaluate(found, stream({"0": block, "1": Findings.of()}))["ap50"] == 1


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((64, 96), np.uint8), ((300, 700, 3), np.uint8), ((7, 9, 3), np.uint16), ((50, 40), np.float32)],
)
def test_psnr_and_ssim_equal_scikit_image(shape, dtype):
    rng, white = np.random.default_rng(0), 1 if dtype is np.float32 else np.iinfo(dtype).max
    scene = cv2.GaussianBlur(rng.random(shape), (0, 0), 1.5)
    true, found = ((each.clip(0, 1) * white).astype(dtype) for each in (scene, scene + rng.normal(0, 0.03, shape)))
    assert pictures.psnr(true, found) == pytest.approx(peak_signal_noise_ratio(true, found, data_range=white), abs=1e-5)
    expected = structural_similarity(true, found, data_range=white, channel_axis=2 if len(shape) == 3 else None)
    assert pictures.ssim(true, found) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("size", [(96, 64), (900, 700)])
def test_aligning_finds_the_shift(size):
    true = noise(*size)
    inner, moved = pictures.aligned(true, np.roll(true, (3, -8), (0, 1)), 8, 20)
    assert inner.shape == (size[1] - 40, size[0] - 40, 3) and (inner == moved).all()


def test_pictures_in_folders_and_through_a_pipe():
    for name, step in (("a", 1), ("b", 10)):
        save(f"sharp/{name}.bmp", noise() // 2), save(f"out/{name}.png", noise() // 2 + step)
    expected = 20 * np.log10(255) - 10
    result = evaluate(read("out"), read("sharp"), intervals=True, plots="plots")
    assert (result["task"], result["psnr"]) == ("deblur", pytest.approx(expected)) and Path(
        "plots/psnr-ssim.png"
    ).exists()
    assert evaluate(read("out/b.png"), read("sharp/a.bmp"))["psnr"] == pytest.approx(result["worst_psnr"])

    restored = [replace(record, pixels=np.roll(noise() // 2, 2, 1)) for record in read("out")]
    inspectcli.write(Stream(Header().with_stage("deblur"), restored), "piped.jsonl")
    piped = Path("piped.jsonl").read_bytes()
    done = run("evaluate", "--truth", "sharp", "--align", 2, "--json", "--min", "ssim=1", stdin=piped)
    assert json.loads(done.stdout)["psnr"] == 100


def test_folders_of_scenes_are_not_taken_for_classes():
    for scene in ("east", "west"):
        save(f"sharp/{scene}/1.png", noise()), save(f"out/{scene}/1.png", noise() // 2)
    assert evaluate(read("out"), read("sharp"))["task"] == "deblur"
    assert evaluate(read("sharp"), read("sharp"))["task"] == "classify"


def test_depth_and_alpha_do_not_change_a_score():
    grey = noise()[..., 0]
    save("sharp/a.png", grey.astype(np.uint16) * 257), save("out/a.png", np.dstack([grey] * 4))
    assert evaluate(read("out"), read("sharp"))["psnr"] == 100


def test_pictures_that_cannot_be_compared_are_named():
    save("sharp/a.png"), save("sharp/b.png"), save("out/a.png")
    with pytest.raises(InputError, match=r"no picture to compare with 1 picture of the truth: b\.png"):
        evaluate(read("out"), read("sharp"))
    assert evaluate(read("out"), read("sharp"), partial=True)["unchecked"] == 1
    with pytest.raises(PicturesFailed, match="inside the border"):
        evaluate(read("out"), read("sharp"), partial=True, border=32)
    save("out/b.png", noise(50, 50))
    with pytest.raises(PicturesFailed, match=r"b\.png: is 50 x 50, and its truth 96 x 64"):
        evaluate(read("out"), read("sharp"))
    with pytest.raises(InputError, match="--recall is for detect, not deblur"):
        evaluate(read("out"), read("sharp"), recall=0.9)


def test_restored_pictures_are_not_held():
    for number in range(200):
        save(f"sharp/{number}.bmp", np.zeros((100, 100), np.uint8))
    restored = (replace(record, pixels=np.ones((100, 100, 4), np.float32)) for record in read("sharp"))
    tracemalloc.start()
    assert evaluate(Stream(Header(), restored), read("sharp"))["pictures"] == 200
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 160_000 / 4


def bolts(*rows):
    """A row of bolts 12 px apart, from (status, turn); None leaves a place empty."""
    kept = {n: row for n, row in enumerate(rows) if row}
    attributes = [{"status": status, "rotation_deg": turn} for status, turn in kept.values()]
    return Findings.of([[12 * n, 0, 12 * n + 10, 10] for n in kept], ["bolt"] * len(kept), attributes=attributes)


def test_a_missed_or_unsure_loose_bolt_is_no_hit():
    truth = bolts((None, 10), (None, -20), (None, 30), ("tight", 0), (None, 1), ("missing", None))
    found = bolts(("loose", 11), ("unsure", -20), None, ("loose", 5), ("tight", 1), ("missing", None), ("loose", 9))
    result = evaluate(stream({"a": found}), stream({"a": truth}), mistakes=True)
    assert (result["task"], result["recall"], result["precision"]) == ("pair", 1 / 3, 1 / 3)
    assert (result["unsure"], result["angle_error"], result["accuracy"], result["not_found"]) == (1 / 6, 2, 3 / 6, 1)
    assert result["classes"]["missing"]["recall"] == 1 and result["false_alarm_rate"] == 1 / 2
    assert [row["mistake"] for row in result["mistakes"]] == ["miss", "miss", "false alarm", "false alarm"]
    assert failed_gates(result, baseline=result | {"angle_error": 3}) == []
    assert "angle_error is 2, above" in failed_gates(result, baseline=result | {"angle_error": 1})[0]


def test_a_table_of_bolts_fits_photos_and_crops():
    Path("pairs.csv").write_text(
        "\ufeffpair;nut;after_x;after_y;rotation_deg;turned\na;1;5;5;0,5;0\na;2;17;5;-26;1\n;;;;;"
    )
    said = ("tight", 0), ("loose", 34)
    crops = {f"after/a{n}.jpg": replace(bolts(row), boxes=np.array([WHOLE])) for n, row in enumerate(said, 1)}
    for found in ({"after/a.jpg": bolts(*said)}, crops):
        result = evaluate(stream(found), "pairs.csv", intervals=True)
        assert (result["accuracy"], result["angle_error"], result["angle_error_60"]) == (1, 30.25, 0.25)
    inspectcli.write(stream(crops), "found.jsonl")
    assert "angle error" in run("evaluate", "found.jsonl", "--truth", "pairs.csv", "--min", "recall=1").stdout.decode()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,angle\na,1", "has the columns name, angle; it needs"),
        ("picture,rotation_deg\na,ten", r"pairs\.csv:2: ten is not a number"),
        ("picture,status\na,wobbly", "the status wobbly"),
        ("picture,status\na,loose\na,tight", "several bolts"),
        ("picture,status\na,loose\nb,loose", "no prediction for 1 picture of the truth: b"),
    ],
)
def test_a_bad_table_of_bolts(table, message):
    Path("pairs.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        evaluate(stream({"a.jpg": bolts(("loose", 9))}), "pairs.csv")
