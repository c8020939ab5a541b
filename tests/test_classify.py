import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.torch
import steel
import timm
import torch
import torchvision
from helpers import ROOT, card, lines, load, run, run_example, save

import inspectcli
from inspectcli import InputError, PicturesFailed
from inspectcli.core import boxes
from inspectcli.nets.marks import Marks
from inspectcli.nets.shallow import ShallowCnn
from inspectcli.runtime.classifier import Blocks

STORED = ROOT / "tests/stored/v1"


@pytest.fixture(scope="module")
def plates(tmp_path_factory):
    """Synthetic steel: class folders in train/ and val/, frames.json, and a model of the folders."""
    folder = tmp_path_factory.mktemp("steel")
    steel.write_blocks(folder / "train", 50, seed=1, block=64)
    steel.write_blocks(folder / "val", 10, seed=2, block=64)
    steel.write_frames(folder, "frames", 4, seed=3, size=(480, 200), block=64)
    inspectcli.train("classify", folder / "train", folder / "steel.model", val=folder / "val", epochs=16, width=0.5)
    return folder


@pytest.fixture
def train(plates, monkeypatch):
    """A short training, without the search for a faster precision."""
    monkeypatch.setattr("inspectcli.training.finishing.native_precisions", lambda: ["fp32"])

    def short(data=plates / "val", **settings):
        return inspectcli.train("classify", data, "new.model", **{"epochs": 1} | settings)

    return short


def classified(source, model, **options):
    return list(inspectcli.classify(inspectcli.read(source), model, **options))


def assert_finds(truth, model, **options):
    for known, record in zip(inspectcli.read(truth), classified(truth, model, scan=True, **options), strict=True):
        assert record.status == "checked" and sorted(record.findings.labels) == sorted(known.findings.labels)
        same = known.findings.labels[:, None] == record.findings.labels
        assert (boxes.pairwise_iou(known.findings.boxes, record.findings.boxes)[same] > 0.05).all()


def test_each_picture_gets_its_class_as_in_validation(plates):
    header, *records, _ = lines(run("classify", plates / "val", "--model", plates / "steel.model").stdout)
    assert header["stages"][-1].items() >= {"stage": "classify", "background": "sound", "scan": False}.items()
    assert all(len(each["findings"]) == 1 and each["findings"][0]["box"] == [0, 0, 64, 64] for each in records)
    right = np.mean([each["findings"][0]["label"] == each["id"].split("/")[0] for each in records])
    assert right == inspectcli.load_model(plates / "steel.model").manifest.validation["accuracy"] >= 0.9


def test_the_example_boxes_the_defects_and_leaves_a_sound_frame_clean(plates):
    shutil.copytree(plates, ".", dirs_exist_ok=True)
    run_example("classify")
    found = load("found.json")
    assert [each["name"] for each in found["categories"]] == steel.DEFECTS and len(found["annotations"]) == 9
    assert_finds("frames.json", "steel.model")


def test_sharing_the_computation_changes_no_finding(plates):
    model = inspectcli.load_model(plates / "steel.model")
    assert model.tiling(Blocks).shared
    shared = classified(plates / "frames", model, scan=True)
    model.manifest.tiling["shared"] = False
    for ours, theirs in zip(shared, classified(plates / "frames", model, scan=True), strict=True):
        assert ours.findings.labels.tolist() == theirs.findings.labels.tolist()
        np.testing.assert_allclose(ours.findings.scores, theirs.findings.scores, atol=0.01)


def test_blocks_are_cut_from_boxes_and_a_frame_has_the_class_of_its_worst(plates, train):
    frames = steel.write_frames(Path("cut"), "frames", 28, seed=5, size=(480, 200), block=64)
    model = train(frames, val=plates / "frames.json", size=64, width=0.5, epochs=8)
    assert model.manifest.classes == [*steel.DEFECTS, "sound"] and model.tiling(Blocks).cut
    assert_finds(plates / "frames.json", model)
    labels = [record.findings.labels[0] for record in classified(plates / "frames", model)]
    assert [label == "sound" for label in labels] == [False, False, False, True]


def test_a_faint_scratch_in_a_grey_picture_is_learnt_in_a_few_steps(train):
    rng = np.random.default_rng(0)
    for number in range(120):
        scratch, start = np.zeros((160, 160), np.uint8), rng.integers(16, 120, 2)
        cv2.line(scratch, start, start + rng.integers(12, 24, 2), 35 * (number % 2))
        grey = rng.normal(rng.uniform(70, 170), 6, scratch.shape) + scratch
        save(f"{'train' if number < 80 else 'val'}/{('sound', 'scratch')[number % 2]}/{number}.png", grey.astype("u1"))
    assert train("train", val="val", epochs=4, width=0.25).manifest.validation["accuracy"] >= 0.9


def test_the_fixed_filters_answer_alike_in_any_light():
    dim = torch.randint(20, 120, (1, 52, 100, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    faint, bright = (Marks().eval()(pictures)[:, :28] for pictures in (dim, 2 * dim + 10))
    assert faint.shape == (1, 28, 13, 25)
    torch.testing.assert_close(faint, bright, rtol=0.1, atol=0.001)


def test_a_model_with_no_sound_class_refuses_to_scan_until_one_is_named(plates, train):
    shutil.copytree(plates / "val", "set")
    Path("set/sound").rename("set/paint")
    model = train("set", init=plates / "steel.model")
    assert model.manifest.training["background"] is None
    with pytest.raises(InputError, match=r"knows no sound class.*corrosion, crack, deformation, paint"):
        classified(plates / "frames", model, scan=True)
    scanned = inspectcli.classify(inspectcli.read(plates / "frames"), model, scan=True, background="paint")
    assert scanned.header.names == steel.DEFECTS and len(list(scanned)) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": "Sound"}, "no class called Sound; its classes are corrosion, crack, deformation, sound"),
        ({"block": 64}, "add --scan"),
        ({"scan": True, "scales": [1, 0]}, "above 0"),
        ({"scan": True, "block": 8}, "16 px or more"),
    ],
)
def test_bad_options_are_refused(plates, options, message):
    with pytest.raises(InputError, match=message):
        classified(plates / "frames", plates / "steel.model", **options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"background": "Sound"}, "no class called Sound; the classes are corrosion, crack, deformation, sound"),
        ({"beta": 0.2}, "add --teacher"),
        ({"beta": 1, "teacher": "alexnet"}, "never be learnt"),
        ({"teacher": "no-such-net"}, "--teacher no-such-net: is not a timm model"),
        ({"teacher": STORED / "detect.model"}, "is a model for detect"),
        ({"arch": "shallow-cnn", "size": 40}, "52 or more"),
    ],
)
def test_bad_settings_are_refused(train, settings, message):
    with pytest.raises(InputError, match=message):
        train(**settings)
    assert not Path("new.model").exists()


def test_bad_sets_are_refused(plates, train):
    shutil.copytree(plates / "val/crack", "one/crack")
    with pytest.raises(InputError, match="two or more class folders"):
        train("one")
    with pytest.raises(InputError, match="only crack; add a second class"):
        train(inspectcli.read("one", format="classes"))
    shutil.copytree(plates / "val/sound", "one/Sound")
    with pytest.raises(InputError, match="has Sound, but the classes of DATA are corrosion, crack, deformation, sound"):
        train(val="one")


def test_an_unsure_or_broken_picture_never_looks_clean(plates, caplog):
    save("in/a.png", card(64, 64))
    [record] = classified("in", plates / "steel.model", min_score=1)
    assert (record.status, len(record.findings)) == ("unlabelled", 0) and record.attributes["unsure"]["score"] < 1
    assert "1 picture reached --min-score in no class" in caplog.text
    Path("in/b.jpg").write_bytes(b"not a picture")
    with pytest.raises(PicturesFailed, match=r"b\.jpg"):
        classified("in", plates / "steel.model", scan=True)


def test_a_large_frame_without_scan_is_warned_of(plates, caplog):
    classified(plates / "frames", plates / "steel.model")
    assert caplog.text.count("add --scan") == 1


def test_the_student_learns_its_teachers_features_and_resumes_without_it(plates, train, caplog):
    settings = {"preset": "crane-steel", "size": 52, "teacher": plates / "steel.model", "epochs": 20}

    def stop(progress, _):
        if progress > 0.5:
            signal.raise_signal(signal.SIGINT)

    caplog.set_level("INFO")
    whole = train(plates / "train", val=plates / "val", **settings)
    lessons = [float(text) for text in re.findall(r"teacher ([\d.]+)\)", caplog.text)]
    assert lessons[-1] < 0.8 * lessons[0]
    assert whole.manifest.training.items() >= {"beta": 0.2, "batch": 128, "teacher": "steel.model"}.items()
    assert whole.tiling(Blocks).across == 10 and not whole.tiling(Blocks).shared
    assert not any(name.startswith("branch") for name in safetensors.torch.load(whole.parts["weights.safetensors"]))
    with pytest.raises(KeyboardInterrupt):
        train(plates / "train", val=plates / "val", on_progress=stop, **settings)
    resumed = train(plates / "train", val=plates / "val", resume=True, **settings)
    assert resumed.parts["weights.safetensors"] == whole.parts["weights.safetensors"]


def test_the_students_quicker_first_layer_computes_the_same():
    torch.manual_seed(0)
    net, pictures = ShallowCnn(3, (60, 52), (8, 8, 8, 8)), torch.randint(256, (2, 52, 60, 3), dtype=torch.uint8)
    torch.nn.init.normal_(net.body[1].weight)
    net.features(pictures)  # Moves the statistics of batch norm.
    net.body.eval()
    torch.testing.assert_close(net.features(pictures), net.eval().features(pictures))


@pytest.mark.parametrize("file", ["alexnet-owt.pth", "test_resnet.safetensors"])
def test_a_file_of_weights_can_teach(train, file):
    if file.startswith("alexnet"):
        with torch.device("meta"):
            shapes = torchvision.models.alexnet().features.state_dict(prefix="features.")
        torch.save({name: torch.randn(weight.shape) / 50 for name, weight in shapes.items()}, file)
    else:
        safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), file)
    model = train(arch="shallow-cnn", size=52, teacher=file, beta=0.5)
    assert model.manifest.pretrained["teacher"] == file
    Path(file).write_bytes(b"cut short")
    with pytest.raises(InputError, match="does not hold the weights"):
        train(arch="shallow-cnn", teacher=file)


def test_a_backbone_classifies_and_scans_and_recall_lowers_the_threshold(plates, train):
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), "test_resnet.safetensors")
    model = train(backbone="test_resnet.safetensors", recall=1, val=plates / "train")
    assert model.manifest.validation["classes"]["sound"]["false_alarms"] == 0
    assert [record.status for record in classified(plates / "frames", model, scan=True)] == ["checked"] * 4


def test_the_stored_model_still_scans_and_needs_no_torch(plates):
    assert_finds(plates / "frames.json", STORED / "classify.model")
    code = "import sys, inspectcli as i; list(i.classify(i.read(sys.argv[1]), sys.argv[2], scan=True, device='cpu'))"
    arguments = plates / "frames", STORED / "classify.model"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules", *arguments], check=True)
