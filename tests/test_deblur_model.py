"""`train deblur` and `deblur --model`."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from helpers import ROOT, save
from test_deblur import blurred, deblurred, scene

import inspectcli
from inspectcli import InputError, nets
from inspectcli.core.pixels import to_grey8
from inspectcli.metrics.pictures import psnr
from inspectcli.nets.gan import Block
from inspectcli.ops.blur import cells, kernels, simulate
from inspectcli.ops.blur.diagnosis import diagnose
from inspectcli.ops.blur.draft import Draft
from inspectcli.runtime.dense import Tiler
from inspectcli.runtime.restorer import FINISHER, restored
from inspectcli.runtime.torch_engine import TorchEngine

STORED = ROOT / "tests/stored/v1/deblur.model"
SMEAR = kernels.line(7, 0)
SHARP = scene(200, 150, seed=99)
SMEARED = blurred(SHARP, SMEAR)


def write_pairs(folder, count=8):
    for seed in range(count):
        save(f"{folder}/sharp/{seed}.png", sharp := scene(128, 96, seed))
        save(f"{folder}/blurred/{seed}.bmp", blurred(sharp, SMEAR))


@pytest.fixture
def fp32_only(monkeypatch):
    monkeypatch.setattr("inspectcli.training.finishing.native_precisions", lambda: ["fp32"])


def test_it_learns_the_blur_of_pairs(fp32_only):
    write_pairs("pairs")
    model = inspectcli.train("deblur", "pairs", "d.model", epochs=150, size=32, width=0.5, threads=1)
    figures = model.manifest.validation
    assert figures["held_out"] and figures["psnr"] > max(figures["psnr_blurred"], figures["psnr_median_filter"]) + 1.5
    after, blur = deblurred(SMEARED, model=model)
    assert (blur["action"], blur["kind"]) == ("restored", "model") and psnr(SHARP, after) > psnr(SHARP, SMEARED) + 1.5


def test_the_papers_gan_trains_both_networks_on_sharp_pictures(fp32_only, caplog):
    write_pairs("pairs", 6)
    with caplog.at_level("INFO"):
        model = inspectcli.train("deblur", "pairs/sharp", "g.model", preset="wire-rope", epochs=4, size=32, width=0.1)
    assert "blurred here" in caplog.text and "adversarial 0.0" in caplog.text
    assert model.manifest.architecture["name"] == "deblur-gan" and model.manifest.training["batch"] == 4
    net = TorchEngine.of(model, "cpu").net
    assert sum(isinstance(module, Block) for module in net.modules()) == 9 and net.head.weight.any()
    assert deblurred(SMEARED, model=model)[0].shape == SMEARED.shape


@pytest.mark.parametrize("name", ["plain-finisher", "plain-restorer", "deblur-gan"])
def test_a_networks_margin_hides_the_seams(name):
    torch.manual_seed(0)
    net = nets.build({"name": name, "width": 0.1}, 0).eval()
    for weight in net.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.1)
    draft = Draft(SMEAR, 1) if name == FINISHER else None
    engine, strip = TorchEngine(net), scene(900, 64)
    whole, tiled = (restored(engine, Tiler(side, net.MARGIN), strip, draft) for side in (1024, 3 * net.MARGIN + 32))
    assert psnr(strip, whole) < 40 and abs(whole.astype(int) - tiled).max() <= 2


@pytest.mark.parametrize("shape", [(4, 4), (37, 50), (150, 200)])
def test_cells_hold_a_picture_in_reading_order(shape):
    pixels = cv2.GaussianBlur(SHARP, (0, 0), 2)[: shape[0], : shape[1]]
    packed = cells.packed(*(planes := cells.split(pixels)))
    assert np.array_equal(packed[0, 0], np.concatenate([planes[0][:4, :4].ravel(), planes[1][:2, :2].ravel()]))
    grey = tuple(np.full_like(plane, 128) for plane in planes)
    made = cells.changed(grey, cells.packed(*cells.differences(planes, grey)))
    assert psnr(pixels, made[: shape[0], : shape[1]]) > 44


def drafted(pixels):
    planes = cells.split(pixels)
    return cells.changed(
        planes, Draft.of(grey := to_grey8(pixels), diagnose(grey, bold=True)).cells(planes)[..., 24:].copy()
    )[: len(pixels), : pixels.shape[1]]


@pytest.mark.parametrize("kernel", [SMEAR, kernels.disc(8), kernels.shake(np.random.default_rng(2), 14)])
def test_a_draft_finds_each_kind_of_blur(kernel):
    before = blurred(sharp := scene(), kernel)
    assert psnr(sharp, drafted(before)) > psnr(sharp, before) + 2


def test_a_draft_has_no_seams(monkeypatch):
    before = blurred(sharp := scene(800, 128), kernels.line(15, 20))
    whole = drafted(before)
    monkeypatch.setattr("inspectcli.ops.blur.draft.TILE", 320)
    tiled, seam = drafted(before), np.s_[20:-20, 390:410]
    assert 42 < psnr(whole[seam], tiled[seam]) < 100 and psnr(sharp, tiled) > psnr(sharp, whole) - 0.2


def test_a_short_training_on_sharp_pictures_restores_any_smear_at_any_depth(fp32_only):
    write_pairs("pairs", 6)
    model = inspectcli.train("deblur", "pairs/sharp", "d.model", epochs=40, size=32, threads=1)
    before = blurred(SHARP, kernels.line(13, 60))
    wanted = deblurred(before, model=model)[0]
    assert psnr(SHARP, wanted) > psnr(SHARP, before) + 2
    deep = deblurred(np.dstack([before, SHARP[..., 0]]).astype(np.uint16) * 257, model=model)[0]
    assert np.array_equal(deep, np.dstack([wanted, SHARP[..., 0]]).astype(np.uint16) * 257)
    grey = deblurred(before[..., 1].copy(), model=model)[0]
    assert psnr(SHARP[..., 1], grey) > psnr(SHARP[..., 1], before[..., 1]) + 2
    assert deblurred(before[:71, :67].copy(), model=model)[0].shape == (71, 67, 3)
    after, blur = deblurred(lost := cv2.GaussianBlur(scene(320, 320), (0, 0), 6), model=model)
    assert after is lost and blur["action"] == "blurred"
    for pixels in (SHARP, np.zeros((80, 80, 3), np.uint8), before[:5, :3]):
        assert deblurred(pixels, model=model)[0] is pixels


@pytest.mark.parametrize("seed", range(12))
def test_simulated_blur_stays_in_place_and_in_reach(seed):
    kernel = simulate.random_kernel(np.random.default_rng(seed))
    assert kernels.centroid(kernel) == pytest.approx(len(kernel) // 2, abs=1e-3) and len(kernel) <= 2 * simulate.LONGEST


def test_faulty_pairs_are_named():
    write_pairs("pairs", 3)
    save("pairs/sharp/1.png", scene(100, 96))
    with pytest.raises(InputError, match=r"blurred/1.bmp is 128 x 96 but sharp/1.png is 100 x 96"):
        inspectcli.train("deblur", "pairs", "d.model")
    save("pairs/blurred/extra.png")
    save("pairs/sharp/other.png")
    with pytest.raises(InputError, match=r"no partner for blurred/extra.png, sharp/other.png"):
        inspectcli.train("deblur", "pairs", "d.model")
    with pytest.raises(InputError, match="the blurred half"):
        inspectcli.train("deblur", "pairs/blurred", "d.model")


def test_the_stored_model_restores_without_torch():
    save("in/a.png", SMEARED)
    command = [sys.executable, "-X", "importtime", "-m", "inspectcli", "deblur", "in", "out", "--model", STORED]
    done = subprocess.run([*command, "--device", "cpu"], capture_output=True, text=True, check=True)
    assert " torch\n" not in done.stderr and " openvino\n" in done.stderr
    assert psnr(SHARP, inspectcli.load_rgb(next(iter(inspectcli.read("out"))))) > psnr(SHARP, SMEARED) + 1


def test_the_first_finisher_still_gets_the_input_that_it_learnt_from():
    before = blurred(SHARP, kernels.line(13, 60), noise=3)
    after = deblurred(before, model=STORED.with_stem("deblur-finisher"), precision="fp32")[0]
    assert psnr(SHARP, after) > 23.3  # It was 23.47 when the model was stored.


def test_a_model_keeps_depth_and_alpha_and_spares_sharp_pictures():
    model = inspectcli.load_model(STORED)
    wanted = deblurred(SMEARED, model=model)[0]
    deep = deblurred(np.dstack([SMEARED, SHARP[..., 0]]).astype(np.uint16) * 257, model=model)[0]
    assert deep.dtype == np.uint16 and psnr(wanted, deep[..., :3] / 257, 255) > 50
    assert np.array_equal(deep[..., 3] // 257, SHARP[..., 0])
    assert deblurred(SMEARED[..., 1].copy(), model=model)[0].shape == SMEARED.shape[:2]
    for pixels in (SHARP, np.zeros((80, 80, 3), np.uint8), SMEARED[:5, :3]):
        assert deblurred(pixels, model=model)[0] is pixels


def test_the_wrong_model_or_two_methods_are_refused():
    with pytest.raises(InputError, match="is a model for detect, not deblur"):
        deblurred(SMEARED, model=STORED.with_name("detect.model"))
    with pytest.raises(InputError, match="give one"):
        deblurred(SMEARED, model=STORED, kernel=(7, 0))
