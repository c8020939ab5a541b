import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import coco, dump, load, noise, run, save

import inspectcli
from inspectcli import Findings, InputError, PicturesFailed, Record
from inspectcli.core.stream import Failures
from inspectcli.nets.losses import Targets, assign
from inspectcli.ops.views import Tiling
from inspectcli.training import checkpoint
from inspectcli.training.budget import Budget
from inspectcli.training.data import prepare
from inspectcli.training.detect import Job
from inspectcli.training.plan import plan_for
from inspectcli.training.settings import Settings
from inspectcli.training.stock import Stock
from inspectcli.training.windows import Windows

A = [10, 10, 20, 20]


def command(data, name):
    return ["train", "detect", data / "val.json", name, "--epochs", 12, "--seed", 5, "--size", 96, "--device", "cpu"]


@pytest.fixture(scope="module")
def unbroken(data):
    done = run(*command(data, data / "unbroken.model"))
    assert "held out" in done.stderr and "loss" in done.stderr and "ap50" in done.stderr and not done.stdout
    return (data / "unbroken.model").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_training_resumes_to_the_very_same_model(data, unbroken, number):
    Path("a.model").write_bytes(b"the previous model")
    with subprocess.Popen(["inspect", *map(str, command(data, "a.model"))], stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if b"ap50" in line)
        process.send_signal(number)
        assert process.wait(60) not in (0, 1) and b"Traceback" not in process.stderr.read()
    assert Path("a.model").read_bytes() == b"the previous model"
    assert checkpoint.read_state(Path("a.model.resume")).step > 0 or number == signal.SIGKILL
    with pytest.raises(InputError, match="--seed 6"):
        inspectcli.train("detect", inspectcli.read(data / "val.json"), "a.model", seed=6, resume=True)
    with pytest.raises(InputError, match="other pictures"):
        inspectcli.train("detect", inspectcli.read(data / "train.json"), "a.model", resume=True)
    run("train", "detect", data / "val.json", "a.model", "--resume", "--device", "cpu")
    assert Path("a.model").read_bytes() == unbroken and os.listdir() == ["a.model"]


def test_a_time_budget_ends_the_training(data):
    model = inspectcli.train("detect", inspectcli.read(data / "val.json"), "a.model", minutes=0.1, size=64)
    assert model.manifest.training["steps"] >= 10 and model.manifest.validation["held_out"]


def test_the_schedule_ends_at_the_deadline_though_the_machine_slows(monkeypatch):
    clock = [5.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    budget, progress, steps = Budget(None, 100, started=0, spent_before=20), [0.3], 0
    while progress[-1] < 1:
        elapsed = 0.1 if steps < 200 else 0.7
        clock[0], steps = clock[0] + elapsed, steps + 1
        progress.append(budget.advance(progress[-1], steps, elapsed, reserve=10))
    assert 89 < budget.spent <= 90 and 0 < np.diff(progress).min() <= np.diff(progress).max() < 0.02


def test_a_diverged_training_writes_no_model(data, monkeypatch):
    step = Job.step

    def poisoned(self):
        if self.state.step == 2:
            next(self.net.parameters()).data.fill_(torch.nan)
        return step(self)

    monkeypatch.setattr(Job, "step", poisoned)
    with pytest.raises(InputError, match="diverged at step 3"):
        inspectcli.train("detect", inspectcli.read(data / "val.json"), "a.model", epochs=9, size=64)
    assert not Path("a.model").exists()


def test_unreadable_pictures_are_named_and_the_rest_learnt(data):
    document = load(data / "val.json")
    document["images"][0]["file_name"] = "gone.jpg"
    labels = inspectcli.read(dump("labels.json", document), images=data / "images")
    with pytest.raises(PicturesFailed, match=r"gone\.jpg"):
        inspectcli.train("detect", labels, "a.model", epochs=1, size=64)
    manifest = inspectcli.load_model("a.model").manifest
    assert manifest.training["pictures"] + manifest.validation["pictures"] == 29


@pytest.mark.parametrize(
    ("pictures", "dest", "settings", "message"),
    [
        ({"a.jpg": [], "b.jpg": []}, "a.model", {}, "no readable picture has a labelled object"),
        ({"a.jpg": [("crack", A)], "b.jpg": []}, "a.model", {}, "only one picture"),
        ({"a.jpg": []}, "labels.json", {}, "is an input"),
        ({"a.jpg": []}, "b.jpg", {}, "is not a model"),
        ({"a.jpg": []}, ".", {}, "is a folder"),
        ({"a.jpg": []}, "a.model", {"resume": True}, "no stopped training"),
        ({"a.jpg": []}, "a.model", {"minutes": 0}, "above 0"),
        ({"a.jpg": []}, "a.model", {"arch": "vast"}, "no architecture"),
        ({"a.jpg": []}, "a.model", {"preset": "missing-pin"}, "use wire-rope, bolt, bridge-cable"),
        ({"a.jpg": []}, "a.model", {"beta": 0.2}, "does not take --beta"),
        ({"a.jpg": []}, "a.model", {"recall": 95}, "from 0 to 1"),
        ({"a.jpg": []}, "a.model", {"classes": ["crak"]}, "the classes are crack, rust"),
        ({"a.jpg": []}, "a.model", {"init": "b.jpg"}, "not a model file"),
        ({"a.jpg": []}, "a.model", {"init": "b.model", "width": 2}, "leave out --width"),
        ({"a.jpg": [("crack", A)], "b.jpg": [("crack", A)]}, "a.model", {"backbone": "vast"}, "not a timm model"),
    ],
)
def test_what_cannot_work_is_refused_before_training(pictures, dest, settings, message):
    save("a.jpg"), save("b.jpg")
    with pytest.raises(InputError, match=message):
        inspectcli.train("detect", inspectcli.read(coco("labels.json", pictures)), dest, **settings)


def test_the_held_out_part_keeps_series_whole(data):
    document = load(data / "train.json")
    for image in document["images"]:
        image["group"] = image["id"] // 4
    dataset = prepare(
        inspectcli.read(dump("labels.json", document), images=data / "images"), None, Settings(), Failures()
    )
    train, val = ({record.attributes["group"] for record in part} for part in (dataset.train, dataset.val))
    assert train.isdisjoint(val) and 8 <= len(dataset.val) <= 20


@pytest.mark.parametrize(
    ("picture", "objects", "size", "shape", "fixed", "views"),
    [
        ((200, 200), [120], 192, (192, 192), False, 1),
        ((1920, 1080), [100], 544, (160, 160), False, 1),
        ((5472, 3648), [20], 5472, (160, 160), True, 1),
        ((5472, 3648), [20, 2000], 5472, (192, 192), True, 3),
        ((16384, 48), [20], 16384, (160, 64), True, 1),
    ],
)
def test_the_plan_follows_the_objects(picture, objects, size, shape, fixed, views):
    found = Findings.of([[0, 0, side, side] for side in objects], ["crack"] * len(objects))
    records = [Record("a", None, *picture, "checked", found)] * 50
    plan = plan_for(records, Settings(minutes=10))
    assert (plan.size, plan.shape, plan.tiling.fixed, len(plan.tiling.views)) == (size, shape, fixed, views)
    assert plan_for(records, Settings(minutes=10, size=640)).size == 640
    assert plan_for(records, Settings(epochs=5)).batch < plan.batch


def test_pictures_are_not_turned_sideways_where_direction_tells_the_class():
    def sideways(*boxes):
        record = Record("a", None, 640, 480, "checked", Findings.of(boxes, ["along", "across"]))
        return plan_for([record] * 9, Settings(minutes=1)).sideways

    assert sideways([0, 0, 90, 20], [0, 0, 50, 50]) and not sideways([0, 0, 90, 20], [0, 0, 20, 90])


def test_a_rare_small_class_is_not_scaled_away():
    usual = Record("a", None, 4000, 3000, "checked", Findings.of([[0, 0, 600, 600]], ["insulator"]))
    rare = Record("b", None, 4000, 3000, "checked", Findings.of([[0, 0, 40, 40]], ["chip"]))
    assert plan_for([usual] * 200 + [rare] * 5, Settings(minutes=10)).size == pytest.approx(2000, abs=32)


def test_validation_pictures_are_not_learnt_from_even_as_copies():
    for number in range(4):
        save(f"{number}.jpg", noise(seed=number))
    shutil.copy("0.jpg", "copy.jpg")
    labels = {f"{number}.jpg": [("crack", A)] for number in range(4)}
    val = coco("val.json", {"copy.jpg": [("crack", A)], "1.jpg": [("crack", A)]})
    dataset = prepare(inspectcli.read(coco("all.json", labels)), inspectcli.read(val), Settings(), Failures())
    assert [record.id for record in dataset.train] == ["2.jpg", "3.jpg"] and len(dataset.val) == 2
    dataset = prepare(inspectcli.read("all.json"), inspectcli.read("all.json"), Settings(), Failures())
    assert dataset.held_out and len(dataset.train) + len(dataset.val) == 4


def test_the_boxes_of_a_batch_lie_on_their_objects():
    pixels = np.zeros((240, 320, 3), np.uint8)
    pixels[60:120, 200:280] = (255, 0, 0)
    record = Record("a", None, 320, 240, "checked", Findings.of([[200, 60, 280, 120]], ["rust"]), pixels=pixels)
    stock = Stock([record], 160, Tiling(0.5, False, (1,), 96, 96), 96, False, 0, Failures())
    pictures, targets = Windows(stock, ["crack", "rust"], 96, 96).batch(0, 32)
    red = pictures[..., 0].int() - pictures[..., 1] > 60
    assert len(targets.boxes) > 32 and set(targets.classes.tolist()) == {1}
    covered = torch.zeros_like(red)
    for slot, (left, top, right, bottom) in zip(targets.pictures, targets.boxes.round().int(), strict=True):
        assert red[slot, top:bottom, left:right].float().mean() > 0.6  # A turned object leaves the corners empty.
        covered[slot, top:bottom, left:right] = True
    assert (red & covered).sum() > 0.85 * max(red.sum(), covered.sum())


def test_an_object_thinner_than_a_cell_is_still_assigned():
    centres = torch.cartesian_prod(torch.arange(4.0, 64, 8), torch.arange(4.0, 64, 8))
    guesses = torch.cat([centres - 10, centres + 10], 1)[None]
    hairline = Targets(torch.tensor([0]), torch.tensor([0]), torch.tensor([[15.0, 8, 17, 40]]))
    cells, _, quality = assign(centres, guesses, torch.zeros(1, 64, 1), hairline)
    assert set(centres[cells, 0].tolist()) == {12, 20} and quality.max() > 0
