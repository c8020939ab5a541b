"""The papers' detectors and schedules, backbones, and fine-tuning."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from helpers import dump, load

import inspectcli
from inspectcli import InputError, nets
from inspectcli.nets.darknet import SqueezeExcite
from inspectcli.nets.losses import Targets
from inspectcli.training.detectors import COCO_ANCHORS, PRESETS
from inspectcli.training.transfer import inherit


@pytest.fixture(autouse=True)
def in_fp32_on_one_thread(monkeypatch):
    monkeypatch.setattr("inspectcli.training.finishing.native_precisions", lambda: ["fp32"])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Layers this small are slower on several.
    monkeypatch.setattr("inspectcli.training.hardware.cores", lambda: 1)
    yield
    torch.set_num_threads(threads)


def yolo(name, classes=80, width=1):
    anchors = COCO_ANCHORS[6 if "tiny" in name else 9]
    return nets.build({"name": name, "anchors": anchors, "se": name.endswith("-se"), "width": width}, classes)


@pytest.mark.parametrize(("name", "weights", "gates"), [("yolov3-tiny", 8_852_366, 1), ("yolov4", 64_363_101, 5)])
def test_the_networks_have_their_published_sizes(name, weights, gates):
    with torch.device("meta"):
        plain, gated = yolo(name), yolo(f"{name}-se")
    assert sum(weight.numel() for weight in plain.parameters()) == weights
    assert sum(isinstance(module, SqueezeExcite) for module in gated.modules()) == gates


@pytest.mark.parametrize("name", ["yolov3-tiny-se", "yolov4-se"])
def test_a_yolo_learns_a_box_and_takes_a_batch_without_any(name):
    torch.manual_seed(0)
    net, pictures = yolo(name, 2, 0.125), torch.zeros(2, 64, 96, 3, dtype=torch.uint8)
    pictures[1, 10:40, 50:80] = 255
    targets = Targets(torch.tensor([1]), torch.tensor([1]), torch.tensor([[50.0, 10, 80, 40]]))
    optimiser = torch.optim.Adam(net.parameters(), 5e-3, fused=True)
    for _ in range(30):
        optimiser.zero_grad()
        sum(net.losses(net.predict(pictures), targets).values()).backward()
        optimiser.step()
    boxes, scores = net(pictures)
    assert scores[1, :, 1].max() > 3 * scores[0].max()
    np.testing.assert_allclose(boxes[1, scores[1, :, 1].argmax()].detach(), targets.boxes[0], atol=5)
    assert sum(net.losses(net.predict(pictures), Targets(*(each[:0] for each in targets))).values()).isfinite()


def test_the_presets_follow_the_papers():
    rope, cable = PRESETS["wire-rope"].recipe, PRESETS["bridge-cable"].recipe
    assert [0.005 * rope.rate(0, epoch / 250) for epoch in (0, 124, 126, 176)] == pytest.approx(
        [5e-3, 5e-3, 5e-4, 5e-5]
    )
    rates = [1e-3 * cable.rate(0, epoch / 120) for epoch in (0, 4.999, 5.001, 50.001, 52.5, 119.999)]
    assert rates == pytest.approx([1e-3, 1e-5, 1e-3, 1e-4, 5.5e-5, 1e-5], rel=0.01)
    assert [(phase.batch, phase.frozen) for phase in cable.phases] == [(8, True), (2, False)]


def test_a_preset_trains_with_anchors_from_a_file_and_detect_runs_it(data):
    anchors = inspectcli.anchors(inspectcli.read(data / "train.json"), 6)
    settings = {"val": data / "val.json", "preset": "wire-rope", "size": 96, "width": 0.25, "epochs": 2}
    with pytest.raises(InputError, match="-k 6"):
        inspectcli.train(
            "detect", data / "train.json", "a.model", anchors=dump("a.json", {"anchors": [[1, 2]]}), **settings
        )
    model = inspectcli.train("detect", data / "train.json", "a.model", anchors=dump("a.json", anchors), **settings)
    np.testing.assert_allclose(model.manifest.architecture["anchors"], np.array(anchors["anchors"]) / 2, atol=0.01)
    truth = inspectcli.read(data / "val.json").collect()
    found = inspectcli.detect(truth, model, min_score=0.001).collect()
    assert any(len(record.findings) for record in found) and model.manifest.training["batch"] == 4
    assert inspectcli.evaluate(found, truth)["ap50"] == pytest.approx(model.manifest.validation["ap50"])


def test_a_backbone_from_a_file_is_frozen_first_and_a_stalled_training_stops(data, monkeypatch):
    from inspectcli.training.detect import Job

    weights = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(weights, "test_resnet.safetensors")
    still, step = {}, Job.step

    def watched(self):
        losses = step(self)
        still[self.batch] = self.net.backbone.body.conv1[0].weight.equal(weights["conv1.0.weight"])
        return losses

    monkeypatch.setattr(Job, "step", watched)
    monkeypatch.setattr(Job, "validation_loss", lambda self: self.state.step)
    manifest = inspectcli.train(
        "detect", data / "val.json", "a.model", preset="bridge-cable", arch="yolov3-tiny", size=64, width=0.125,
        epochs=4, backbone="test_resnet.safetensors",
    ).manifest  # fmt: skip
    assert still == {8: True, 2: False} and manifest.training["epochs"] < 3.5
    assert manifest.pretrained["name"] == manifest.training["backbone"] == "test_resnet.safetensors"


def test_classes_are_inherited_by_name(model):
    earlier = inspectcli.load_model(model)
    old, new = (nets.build(earlier.manifest.architecture, count).eval() for count in (2, 3))
    inherit(old, ["broken wire", "rust"], earlier)
    inherit(new, ["dent", "rust", "broken wire"], earlier)
    pictures = torch.randint(255, (1, 64, 64, 3), dtype=torch.uint8)
    torch.testing.assert_close(new(pictures)[0], old(pictures)[0])
    torch.testing.assert_close(new(pictures)[1][..., [2, 1]], old(pictures)[1])


def test_fine_tuning_keeps_what_is_known_learns_a_new_class_and_reaches_a_recall(data, model):
    for part in ("train", "val"):
        document = load(data / f"{part}.json")
        document["categories"][1]["name"] = "corrosion"
        dump(f"{part}.json", document)
    train, val = (inspectcli.read(f"{part}.json", images=data / "images") for part in ("train", "val"))
    manifest = inspectcli.train("detect", train, "a.model", val=val, init=model, epochs=5, recall=0.9).manifest
    assert manifest.classes == ["broken wire", "corrosion"] and manifest.validation["ap50"] > 0.8
    assert all(own["recall"] >= 0.9 for own in manifest.validation["classes"].values())
    assert manifest.training["init"] == "rope.model"
