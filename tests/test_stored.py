"""Files that earlier releases wrote. Add a folder for each new format version, and never change what is there."""

import hashlib
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import STORED_FILES, load, noise, same_findings

import inspectcli
from inspectcli import InputError, nets, read
from inspectcli.io import facts, model_file
from inspectcli.runtime.cpu_engine import CpuEngine, native_precisions
from inspectcli.runtime.torch_engine import TorchEngine
from inspectcli.training.train import TASKS

STREAMS = [STORED_FILES / f"v{version}" for version in range(1, facts.VERSION + 1)]
MODELS = [STORED_FILES / f"v{version}/{task}.model" for version in range(1, model_file.VERSION + 1) for task in TASKS]
NETWORKS = load(STORED_FILES / "networks.json")
V1 = STREAMS[0]


def named(path):
    return str(path.relative_to(STORED_FILES))


@pytest.mark.parametrize("folder", STREAMS, ids=named)
def test_a_stream_and_its_coco_file_of_every_version_open_and_lose_nothing(folder):
    lines = [json.loads(line) for line in (folder / "every-field.jsonl").read_text().splitlines()]
    assert lines[0]["version"] == load(folder / "every-field.json")["info"]["version"] == int(folder.name[1:])
    stream, coco = (read(folder / name).collect() for name in ("every-field.jsonl", "every-field.json"))
    assert stream.header.thresholds == coco.header.thresholds == lines[0]["thresholds"]
    by_id = {record.id: record for record in coco.records()}
    for record, line in zip(stream.records(), lines[1:-1], strict=True):
        assert (record.id, record.status, record.attributes) == (line["id"], line["status"], line.get("attributes", {}))
        assert record.findings.boxes.tolist() == [finding["box"] for finding in line["findings"]]
        assert same_findings(record.findings, (twin := by_id[record.id]).findings)
        if record.status != "failed" and not record.placeholder:
            assert np.array_equal(inspectcli.load_rgb(record), inspectcli.load_rgb(twin))


def test_pixels_within_a_stream_of_the_first_version_still_open():
    (record,) = read(V1 / "redirected.jsonl")
    assert record.pixels.tolist() == [[0, 500, 1000, 1500], [2000, 2500, 3000, 3500]]


def test_the_findings_and_the_review_of_the_first_version_still_make_their_reports():
    with pytest.raises(inspectcli.PicturesFailed, match="1 picture failed"):
        inspectcli.report(read(V1 / "every-field.jsonl"), "all")
    assert {"loose", "outlined.jpg", "cropped.jpg", "clip.mp4"} <= set(Path("all/findings.csv").read_text().split(","))
    again = inspectcli.report(read(V1 / "review.json", images=V1), "again")
    assert [(row.number, row.review, row.change) for row in again.rows] == [
        (1, "confirmed", "unchanged"),
        (3, None, "not seen"),
    ]
    later = inspectcli.report(read(V1 / "found.json"), "later", history=[read(V1 / "review.json", images=V1)])
    assert (again.unit, later.rows[0].number) == ("mm", 1)


def test_the_shards_of_the_first_version_still_join():
    stream = read(V1 / "shards")
    assert [(record.id, record.path) for record in stream] == [(name, V1 / name) for name in ("bolt.jpg", "rope.jpg")]
    assert not stream.header.shards and not stream.header.partial and read(V1 / "shards/2.json").header.is_part


def run_stage(task, model, **options):
    picture = read(V1 / ("bolt.jpg" if task == "pair" else "rope.jpg"))
    if task == "pair":
        options |= {"history": [read(V1 / "bolt-before.jpg")], "crops": True, "key": "bolt"}
    (record,) = getattr(inspectcli, task)(picture, model=model, **options)
    return record


def test_the_first_detector_still_finds_what_it_did():
    (saved,), (again,) = read(V1 / "found.jsonl"), read(V1 / "found.json")
    found = run_stage("detect", V1 / "detect.model", precision="fp32").findings
    assert len(found) and same_findings(saved.findings, again.findings)
    assert found.labels.tolist() == saved.findings.labels.tolist()
    np.testing.assert_allclose(found.boxes, saved.findings.boxes, atol=0.5)


@pytest.mark.parametrize("path", MODELS, ids=named)
def test_a_model_of_every_task_and_version_runs_in_each_precision(path):
    manifest = inspectcli.load_model(path).manifest
    assert (manifest.task, manifest.version) == (path.stem, int(path.parent.name[1:]))
    for precision in {*manifest.precisions} & {*native_precisions(manifest.int8_weight_bits)}:
        record = run_stage(manifest.task, path, **({} if manifest.task == "pair" else {"precision": precision}))
        assert record.status == "checked" or "blur" in record.attributes


@pytest.mark.parametrize("path", MODELS, ids=named)
def test_the_network_that_cuda_rebuilds_agrees_with_the_stored_graph(path):
    model = inspectcli.load_model(path)
    pictures = np.ascontiguousarray(noise(64, 64)[None, ..., : 2 if model.manifest.task == "pair" else 3])
    rebuilt = TorchEngine.of(model, "cuda" if torch.cuda.is_available() else "cpu")
    for found, stored in zip(rebuilt(pictures), CpuEngine(model, "fp32", 1)(pictures), strict=True):
        np.testing.assert_allclose(found, stored, atol=0.02 * np.abs(stored).max())


def layout(architecture):
    """A digest of the names and shapes of a network's weights."""
    with torch.device("meta"):
        weights = nets.build(architecture, 2).state_dict()
    return hashlib.sha256(str(sorted((name, *each.shape) for name, each in weights.items())).encode()).hexdigest()[:16]


def test_every_architecture_still_takes_the_weights_that_it_did():
    assert {each["architecture"]["name"] for each in NETWORKS} == set(nets.ARCHITECTURES), "add it to networks.json"
    assert [each for each in NETWORKS if layout(each["architecture"]) != each["layout"]] == []


def altered(task, graph=None, **changes):
    """A model as this release saves it, and then changed by hand."""
    model_file.save_model(replace(inspectcli.load_model(V1 / f"{task}.model"), path=Path("good.model")))
    with zipfile.ZipFile("good.model") as old, zipfile.ZipFile("bad.model", "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        members["manifest.json"] = json.dumps(json.loads(members["manifest.json"]) | changes)
        members["graph.onnx"] = inspectcli.load_model(V1 / f"{graph or task}.model").parts["graph.onnx"]
        for name, data in members.items():
            new.writestr(name, data)
    return "bad.model"


def test_the_seal_is_the_one_that_released_models_carry():
    assert inspectcli.load_model(altered("detect")).manifest.seal == "24fde21a"


def test_a_threshold_may_be_set_by_hand():
    model = altered("detect", thresholds={"rust": 0.5, "broken wire": 0.99})
    assert run_stage("detect", model).findings.labels.tolist() == ["rust"]


@pytest.mark.parametrize(
    ("task", "changes"),
    [
        ("detect", {"thresholds": {"rust": 0.2}}),
        ("detect", {"thresholds": {"rust": 20, "broken wire": 20}}),
        ("detect", {"input_size": 10**6}),
        ("detect", {"classes": ["rust"], "thresholds": {"rust": 0.2}}),
        ("segment", {"classes": ["crack", "rust"], "thresholds": {"crack": 0.5, "rust": 0.5}}),
        ("classify", {"classes": ["crack", "sound"], "thresholds": {"crack": 0.5}}),
        ("deblur", {"thresholds": {"blur": 1e9}}),
        ("deblur", {"graph": "segment"}),
        ("pair", {"graph": "detect"}),
    ],
)
def test_a_model_whose_parts_do_not_fit_is_refused(task, changes):
    with pytest.raises(InputError, match=r"bad\.model"):
        run_stage(task, altered(task, **changes))


@pytest.mark.parametrize("packing", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
@pytest.mark.parametrize("honest", [True, False])
def test_a_zip_bomb_is_not_unpacked(packing, honest):
    import tracemalloc

    with zipfile.ZipFile("bad.model", "w", packing) as archive:
        archive.writestr("manifest.json", bytes(30 << 20))
        if not honest:
            archive.getinfo("manifest.json").file_size = 100
    tracemalloc.start()
    with pytest.raises(InputError, match=r"bad\.model"):
        inspectcli.load_model("bad.model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 << 20
