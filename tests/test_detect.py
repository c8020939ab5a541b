import json
import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, dump, lines, load, noise, run, same_findings, save, shell
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import inspectcli
from inspectcli import Record
from inspectcli.core import boxes
from inspectcli.runtime.cpu_engine import read_graph
from inspectcli.runtime.detector import Detector
from inspectcli.runtime.engines import open_engine
from inspectcli.training import export


def findings(source, model, **settings):
    return [record.findings for record in inspectcli.detect(inspectcli.read(source), model, **settings)]


def altered(model, **changes):
    with zipfile.ZipFile(model) as old, zipfile.ZipFile("altered.model", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, json.dumps(json.loads(data) | changes) if name == "manifest.json" else data)
    return "altered.model"


def test_the_main_job_gives_the_figures_on_the_models_card(data, model):
    val = data / "val.json"
    line = f"inspect detect {val} --model {model} --min-score 0.001 | inspect evaluate --truth {val} --json"
    result, card = json.loads(shell(f"{line} --min ap50=0.8").stdout), json.loads(run("info", model, "--json").stdout)
    for key in ("ap", "ap50", "precision", "recall"):
        assert result[key] == pytest.approx(card["validation"][key], abs=0.005)
    assert {name: own["threshold"] for name, own in result["classes"].items()} == card["thresholds"]
    assert "broken wire" in run("info", model).stdout.decode()


def test_pycocotools_scores_the_output_against_the_source_as_evaluate_does(data, model):
    run("detect", data / "val.json", "found.json", "--model", model, "--min-score", 0.001)
    reference = COCOeval(COCO(data / "val.json"), COCO("found.json"), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    result = json.loads(run("evaluate", "found.json", "--truth", data / "val.json", "--json").stdout)
    assert result["ap"] == pytest.approx(reference.stats[0], abs=1e-6)


def test_a_lower_min_score_only_adds_findings(data, model):
    thresholds = inspectcli.load_model(model).manifest.thresholds
    usual, everything = findings(data / "photos", model), findings(data / "photos", model, min_score=0.001)
    assert 0 < sum(map(len, usual)) < sum(map(len, everything))
    assert all(same_findings(few, many.reaching(thresholds)) for few, many in zip(usual, everything, strict=True))


def test_threads_change_nothing(data, model):
    pairs = zip(
        findings(data / "val.json", model, threads=1), findings(data / "val.json", model, threads=4), strict=True
    )
    assert all(same_findings(*pair) for pair in pairs)


def test_findings_are_in_the_pixels_of_the_upright_photo(data, model):
    record = next(each for each in inspectcli.read(data / "val.json") if len(each.findings) > 1)
    save("large.jpg", np.asarray(Image.open(record.path).resize((1920, 1440))), orientation=6)
    (found,) = findings("large.jpg", model)
    assert (boxes.pairwise_iou(record.findings.boxes * 10, found.boxes).max(axis=1) > 0.5).all()


def test_labels_are_replaced_unless_kept(data, model):
    labels = sum(len(record.findings) for record in inspectcli.read(data / "val.json"))
    unscored = [
        sum(np.isnan(each.scores).sum() for each in findings(data / "val.json", model, keep=keep)) for keep in (0, 1)
    ]
    assert unscored == [0, labels]


def test_bad_pictures_are_named_and_the_others_done(data, model):
    shutil.copytree(data / "images", "images")
    document = load(data / "val.json")
    names = [f"val_{number}.jpg" for number in sorted({row["image_id"] for row in document["annotations"]})[:3]]
    os.remove(f"images/{names[0]}")
    Path("images", names[1]).write_bytes(Path("images", names[1]).read_bytes()[:3000])
    Path("images", names[2]).write_text("not a picture")
    done = run("detect", dump("val.json", document), "found.json", "--model", model, code=2)
    assert all(name in done.stderr for name in names)
    found = load("found.json")
    failed = {image["id"] for image in found["images"] if image["status"] == "failed"}
    assert len(failed) == 3 and len(found["images"]) == 30
    assert found["annotations"] and failed.isdisjoint(row["image_id"] for row in found["annotations"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "segment"}, "a model for segment"),
        ({"version": 99, "classes": {}}, "newer"),
        ({"tiling": {"size": 640}}, "upgrade"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(data, model, changes, message):
    done = run("detect", data / "photos", "--model", altered(model, **changes), code=2)
    assert message in done.stderr and "altered.model" in done.stderr and not done.stdout


@pytest.mark.parametrize("damage", ["cut", "flipped", "other", "absent"])
def test_a_damaged_model_is_refused(model, damage):
    data = model.read_bytes()
    damaged = {"cut": data[:-999], "flipped": data[:99999] + bytes([data[99999] ^ 1]) + data[100000:], "other": b"{}"}
    if damage in damaged:
        Path("bad.model").write_bytes(damaged[damage])
    assert "bad.model" in run("info", "bad.model", code=2).stderr


def test_only_validated_precisions_are_used(data, model):
    manifest = inspectcli.load_model(model).manifest
    scores = manifest.validation["ap50_by_precision"]
    assert set(manifest.precisions) == {name for name in scores if scores["fp32"] - scores[name] < 0.01}
    strict = altered(model, precisions=["fp32"])
    assert lines(run("detect", data / "photos", "--model", strict).stdout)[0]["stages"][0]["precision"] == "fp32"
    assert "not in int8" in run("detect", data / "photos", "--model", strict, "--precision", "int8", code=2).stderr


def test_weights_that_could_overflow_are_not_run_in_int8(monkeypatch):
    Path("cpuinfo").write_text("flags : sse4_2 avx2")
    monkeypatch.setattr("inspectcli.runtime.cpu_engine.CPU_INFO", Path("cpuinfo"))
    old = inspectcli.load_model(ROOT / "tests/stored/v1/detect.model")
    assert old.manifest.precisions[0] == "int8" != open_engine(old, "cpu", None, 1)[1]
    old.manifest.int8_weight_bits = 7
    new = replace(old, parts=old.parts | export.to_int8(old, [noise(64, 64)[None]]))
    constants = [node.data for node in read_graph(new, "int8").get_ops() if node.get_type_name() == "Constant"]
    assert max(np.abs(each.astype(int)).max() for each in constants if each.dtype == np.int8) == 64
    assert open_engine(new, "cpu", None, 1)[1] == "int8"


def test_the_engine_for_cuda_agrees_with_the_graph(data, model):
    import torch

    from inspectcli.runtime.torch_engine import TorchEngine

    loaded = inspectcli.load_model(model)
    engine = TorchEngine.of(loaded, "cuda" if torch.cuda.is_available() else "cpu")
    detector = Detector(engine, loaded.manifest.classes, loaded.manifest.thresholds)
    for record in inspectcli.detect(inspectcli.read(data / "photos"), loaded, precision="fp32", device="cpu"):
        found = detector(record, inspectcli.load_rgb(record, loaded.manifest.input_size))
        np.testing.assert_allclose(found.boxes, record.findings.boxes, atol=0.5)


def test_no_cap_hides_findings_above_the_threshold():
    corners = np.array([[x, y] for x in range(0, 200, 10) for y in range(0, 300, 10)], np.float32)
    outputs = np.hstack([corners, corners + 8])[None], np.full((1, 600, 1), 0.9, np.float32)
    detector = Detector(lambda _: outputs, ["bolt"], {"bolt": 0.5}, min_score=0.001)
    assert len(detector(Record("a", None, 320, 320), np.zeros((320, 320, 3), np.uint8))) == 600


def test_draw_paints_what_stands_and_leaves_the_rest(data, model):
    shell(f"inspect detect {data}/val.json --model {model} --min-score 0.001 | inspect draw - drawn.jsonl")
    stream = inspectcli.read("drawn.jsonl").collect()
    for record in stream:
        original = inspectcli.load_rgb(next(iter(inspectcli.read(record.origin.path))))
        changed = (inspectcli.load_rgb(record) != original).any()
        assert changed == bool(len(record.findings.reaching(stream.header.thresholds)))


def test_a_model_that_is_blind_to_a_class_says_so_in_the_report(data, model):
    blind = altered(model, validation={"classes": {"rust": {"recall": 0}, "broken wire": {"recall": 1}}})
    done = shell(f"inspect detect {data}/photos --model {blind} | inspect report - report")
    top = Path("report/index.html").read_text().split("<main>")[1].split('id="coverage"')[0]
    assert "found no rust" in done.stderr and "<li>rust</li>" in top and "broken wire" not in top


def test_two_steps_of_detection_end_on_the_photos(data, model):
    val, step = data / "val.json", f"inspect detect --model {model}"
    line = f"{step} {val} | inspect crop --mode objects --size 160x144 | {step} | inspect merge - two.json"
    shell(line)
    result = json.loads(run("evaluate", "two.json", "--truth", val, "--json").stdout)
    assert result["pictures"] == 30 and result["recall"] > 0.8
