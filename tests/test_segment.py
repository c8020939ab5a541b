import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import fittings
import numpy as np
import pytest
import torch
from helpers import ROOT, coco, load, run, run_example, save
from PIL import Image

import inspectcli
from inspectcli import Findings, Header, InputError, PicturesFailed, Record, Stream, nets
from inspectcli.core import masks
from inspectcli.io.model_file import GRAPH, Model
from inspectcli.nets.segmenter import mask_losses
from inspectcli.runtime.cpu_engine import CpuEngine
from inspectcli.runtime.segmenter import Segmenter, Tiling
from inspectcli.runtime.torch_engine import TorchEngine
from inspectcli.training import export
from inspectcli.training.data import Dataset
from inspectcli.training.mask_plan import plan_for
from inspectcli.training.mask_windows import MaskWindows
from inspectcli.training.segment import Job
from inspectcli.training.settings import Settings

STORED = ROOT / "tests/stored/v1/segment.model"
"""Finds the dark 2 px lines of `cracked`."""


def cracked(seed, width=128, height=128):
    """A grey surface with a 2 px crack across it, and the crack's mask."""
    rng = np.random.default_rng(seed)
    rows = np.interp(range(width), np.linspace(0, width, 4), rng.uniform(0.3, 0.7, 4) * min(width, height)).astype(int)
    crack = np.zeros((height, width), np.uint8)
    crack[rows, range(width)] = crack[rows + 1, range(width)] = 1
    picture = rng.normal(rng.uniform(120, 190), 8, (height, width)) - 80.0 * crack
    return np.dstack([picture.clip(0, 255).astype(np.uint8)] * 3), crack


def in_memory(name, pixels, findings=None):
    height, width = pixels.shape[:2]
    return Record(name, None, width, height, "checked", findings or Findings.of(), pixels=pixels)


def labelled(name, pixels, **objects):
    outlines = [masks.encode(mask) for mask in objects.values()]
    return in_memory(name, pixels, Findings.of([masks.box(mask) for mask in outlines], list(objects), masks=outlines))


def segmented(pixels, model, **options):
    return next(iter(inspectcli.segment(Stream(Header(), [in_memory("a", pixels)]), model, **options))).findings


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Synthetic fittings, and a model that has really learnt their clamps and plates."""
    folder = tmp_path_factory.mktemp("fittings")
    train = fittings.write_set(folder / "train", 32, 1, (128, 128))
    val = fittings.write_set(folder / "val", 4, 2, (256, 128))
    options = {"classes": ["clamp", "plate"], "epochs": 30, "width": 0.5}
    inspectcli.train("segment", train, folder / "parts.model", val=val, **options)
    return folder


def test_a_trained_model_scores_as_its_card_says(parts):
    card = inspectcli.load_model(parts / "parts.model").manifest
    assert card.classes == ["clamp", "plate"] and card.validation["miou"] > 0.7
    run("segment", parts / "val", "out", "--model", parts / "parts.model")
    found, truth = inspectcli.read("out").collect(), inspectcli.read(parts / "val").collect()
    ious = inspectcli.evaluate(found, truth)["classes"]
    assert ious["clamp"]["iou"] == pytest.approx(card.validation["classes"]["clamp"]["iou"])
    assert all(0.5 <= row["score"] <= 1 for row in load("out/annotations.json")["annotations"])
    assert Path("out/classes.txt").read_text().split() == ["background", "clamp", "plate"]
    record, mask = next(iter(found)), Image.open("out/masks/val_1.png")
    assert mask.mode == "P" and mask.getpalette()[3:6] != [0, 0, 0]
    np.testing.assert_array_equal(mask, masks.index_map(record.findings, 256, 128, card.classes))


def test_the_example_fuses_two_models(parts):
    picture = cv2.imread(parts / "val/images/val_1.jpg", cv2.IMREAD_COLOR_RGB)
    save("flight/a.png", np.vstack([picture, cracked(0, 256)[0]]))
    shutil.copy(parts / "parts.model", ".")
    shutil.copy(STORED, "screws.model")
    run_example("segment")
    stream = inspectcli.read("regions.json")
    assert stream.header.names == list(stream.header.thresholds) == ["crack", "clamp", "plate"]
    assert [stage["model"] for stage in stream.header.stages] == ["screws.model", "parts.model"]
    assert {"crack"} < set(next(iter(stream)).findings.labels)


def test_two_models_of_one_class_report_a_region_once():
    picture = cracked(0)[0]
    assert segmented(picture, [STORED, STORED]).masks.tolist() == segmented(picture, STORED).masks.tolist() != []


def test_the_stored_model_follows_a_hairline_across_tiles():
    picture, crack = cracked(1, 2500, 150)
    found = segmented(picture, STORED, precision="fp32")
    assert found.labels.tolist() == ["crack"] and found.boxes[0, ::2].tolist() == [0, 2500]
    assert iou(masks.decode(found.masks[0]), crack) > 0.85
    model = inspectcli.load_model(STORED)
    in_one_pass = Segmenter(TorchEngine.of(model, "cpu"), ["crack"], Tiling(2528, 0, 1, (128, 128)), {})
    assert (
        iou(masks.decode(found.masks[0]), masks.decode(in_one_pass(in_memory("a", picture), picture).masks[0])) > 0.999
    )
    assert not segmented(picture, STORED, min_score=1) and not segmented(picture, STORED, min_area=9000)


def test_a_failed_picture_keeps_none_of_its_labels():
    save("a.png", cracked(0, 96, 64)[0])
    stream = inspectcli.read(coco("set.json", {"a.png": [("rust", [1, 1, 9, 9])]})).collect()
    assert next(iter(inspectcli.segment(stream, STORED, keep=True))).findings.labels.tolist() == ["rust", "crack"]
    Path("a.png").write_text("gone")
    (record,) = inspectcli.segment(stream, STORED).records()
    assert record.status == "failed" and not record.findings
    with pytest.raises(InputError, match="is a model for detect, not segment"):
        inspectcli.segment(stream, [STORED, STORED.with_name("detect.model")])


@pytest.mark.parametrize(("cell", "scale"), [(1, 1), (4, 1), (2, 0.3)])
def test_outlines_land_where_the_logits_cross(cell, scale):
    def leads(x, y):
        return np.stack([0 * x, 60 - np.hypot(x - 90, y - 100), 45 - np.hypot(x - 280, y - 120)]) / 10

    def engine(batch):
        y, x = (np.mgrid[: batch.shape[1] // cell, : batch.shape[2] // cell] + 0.5) * cell / scale
        return [leads(x, y)[None].astype(np.float32)]

    segmenter = Segmenter(engine, ["a", "b"], Tiling(1024, 0, cell, (300, 300)), {})
    found = segmenter(Record("a", None, 300, 200), np.zeros((round(200 * scale), round(300 * scale), 3), np.uint8))
    y, x = np.mgrid[:200, :300] + 0.5
    assert found.labels.tolist() == ["a", "b"]
    for number, mask in enumerate(found.masks, 1):
        assert iou(masks.decode(mask), leads(x, y).argmax(0) == number) > 0.985
    assert found.scores[0] == pytest.approx(1 / (1 + np.exp(-2)), abs=0.01)  # A cone's mean is a third of its height.


def test_scores_that_are_not_numbers_fail_the_picture():
    broken = Segmenter(lambda _: [np.full((1, 2, 32, 32), np.nan, np.float32)], ["a"], Tiling(1024, 0, 1, (9, 9)), {})
    with pytest.raises(InputError, match="not numbers"):
        broken(Record("a", None, 9, 9), np.zeros((9, 9, 3), np.uint8))


@pytest.mark.parametrize(("side", "seen"), [(100, 50), (500, 250), (800, 250), (4000, 1000)])
def test_a_photo_is_never_shrunk_more_than_in_training(side, seen):
    assert Tiling(1024, 0, 1, (500, 1000)).longest(Record("a", None, side, 10), 250) == seen


def test_the_plan_keeps_hairlines_and_shrinks_broad_regions():
    picture, crack = cracked(0, 1200, 900)
    top, bottom = np.zeros((2, 900, 1200), np.uint8)
    top[50:300, 300:900] = bottom[600:850, 300:900] = 1
    records = [labelled("a", picture, crack=crack, glass=top, wheel=bottom)] * 10
    settings = Settings(arch="plain-segmenter", minutes=5)
    fine, broad = (
        plan_for(Dataset(own, records, [], False), settings, None) for own in (["crack"], ["glass", "wheel"])
    )
    assert (fine.size, fine.tiling.cell, fine.mirror) == (1200, 1, (True, True))
    assert (broad.size, broad.tiling.cell, broad.mirror) == (256, 4, (True, False))


@pytest.mark.parametrize("patches", [32, 6])
def test_windows_keep_labels_on_their_pixels(patches, monkeypatch):
    monkeypatch.setattr("inspectcli.training.stock.OBJECT_PATCHES", patches)
    monkeypatch.setattr("inspectcli.training.stock.BACKGROUND_PATCHES", patches)
    patch, spot, ignored = np.zeros((3, 900, 1200), np.uint8)
    patch[400:440, 500:540] = spot[410:430, 510:530] = ignored[440:470, 500:540] = 1
    picture = 255 * np.dstack([spot, patch - spot, ignored])
    record = labelled("a", picture, spot=spot, patch=patch, ignore=ignored)
    record = replace(record, findings=replace(record.findings, crowd=np.array([False, False, True])))
    data = Dataset(["spot", "patch"], [record], [], False)
    plan = plan_for(data, Settings(arch="plain-segmenter", size=1200), None)
    windows = MaskWindows(data, plan, 0, None)
    assert windows.stock.lasting == (patches == 32)
    pictures, labels = (tensor.numpy() for tensor in windows.batch(0, 64))
    assert labels.shape[1] * plan.tiling.cell == pictures.shape[1]
    colours = np.stack([cv2.resize(each, labels.shape[1:], interpolation=cv2.INTER_AREA) for each in pictures])
    for number in (1, 2):
        assert (labels == number).sum() > 500 and (colours[labels == number].argmax(1) == number - 1).mean() > 0.95
    assert (colours[labels == 0].max(1) > 200).mean() < 0.001
    np.testing.assert_array_equal(windows.batch(60, 4)[0], pictures[60:])


def test_ignored_pixels_teach_nothing():
    logits = torch.randn(1, 3, 2, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = torch.tensor([[[0, 1], [2, 255]]], dtype=torch.uint8)
    losses = mask_losses(logits, labels, dice=True)
    assert losses["pixels"].item() == pytest.approx(
        torch.nn.functional.cross_entropy(logits, labels.long(), ignore_index=255).item()
    )
    sum(losses.values()).backward()
    assert (logits.grad[0].abs().sum(0) > 0).tolist() == [[True, True], [True, False]]


def test_the_papers_network_is_built_and_exports():
    picture, crack = cracked(0, 600, 600)
    data = Dataset(["crack"], [labelled("a", picture, crack=crack)], [], False)
    plan = plan_for(data, Settings(arch=Job.PRESETS["missing-pin"].settings.arch, preset="missing-pin"), None)
    assert (plan.size, plan.window, plan.architecture["backbone"]) == (600, 512, "xception65")
    with torch.device("meta"):
        paper = nets.build(plan.architecture, 1)
        assert paper(torch.zeros(2, 64, 96, 3))[0].shape == (2, 2, 64, 96)
    assert [branch[0].dilation[0] for branch in paper.pyramid[1:4]] == [5, 9, 17]
    net = nets.build(plan.architecture | {"backbone": "test_resnet", "width": 8}, 1).eval()
    graph = export.to_onnx(net, picture[None, :64, :96], Job.OUTPUTS)
    engine = CpuEngine(Model(Path(), None, {GRAPH: graph}), "fp32", 1)
    export.check_agreement(engine, TorchEngine(net), picture[None, :576, :128])


def test_labels_that_cannot_be_learnt_are_named(parts):
    save("a.png")
    with pytest.raises(InputError, match="has no masks or polygons"):
        inspectcli.train("segment", coco("boxes.json", {"a.png": [("rust", [1, 1, 9, 9])]}), "m.model")
    with pytest.raises(InputError, match="no class clam; the classes are missing-pin, clamp, plate"):
        inspectcli.train("segment", parts / "train", "m.model", classes=["clam"])
    shutil.copytree(parts / "val", "val")
    save("val/masks/val_1.png", np.ones((50, 50), np.uint8))
    save("val/masks/val_2.png", np.full((128, 256), 7, np.uint8))
    with pytest.raises(PicturesFailed) as raised:
        list(inspectcli.read("val"))
    wrong_size, unknown = raised.value.errors
    assert "val_1.png" in wrong_size and "50 x 50" in wrong_size and "256 x 128" in wrong_size
    assert "value 7" in unknown and "background, missing-pin, clamp, plate" in unknown
