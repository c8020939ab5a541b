"""`deblur` with no model."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import ropes
from helpers import lines, load, run, run_example, save, snapshot
from PIL import ExifTags, Image

import inspectcli
from inspectcli import Header, InputError, PicturesFailed, Record, Stream
from inspectcli.metrics.pictures import aligned, psnr
from inspectcli.ops.blur import kernels, restore
from inspectcli.ops.blur.diagnosis import _worthwhile
from inspectcli.ops.blur.spectrum import Fit


def scene(width=256, height=224, seed=0):
    """Overlapping discs and bars of all sizes, whose edges have the statistics of a photo's."""
    rng = np.random.default_rng(seed)
    pixels = np.full((2 * height, 2 * width, 3), 120, np.uint8)
    for radius in np.sort(6 / rng.uniform(0.005, 1, width * height // 70) ** 0.6)[::-1].astype(int).tolist():
        x, y = rng.integers(0, (2 * width, 2 * height)).tolist()
        colour = (rng.uniform(40, 200) + rng.uniform(-25, 25, 3)).tolist()
        if rng.random() < 0.7:
            cv2.circle(pixels, (x, y), radius, colour, -1)
        else:
            cv2.line(pixels, (x, y), (rng.normal((x, y), 2 * radius)).astype(int).tolist(), colour, radius // 2)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def blurred(pixels, kernel, noise=1.0):
    soft = kernels.blurred(pixels.astype(np.float32), kernel)
    return (soft + np.random.default_rng(0).normal(0, noise, soft.shape)).round().clip(0, 255).astype(np.uint8)


def jpeg(pixels, quality):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_UNCHANGED)


def deblurred(pixels, **options):
    """The pixels that come out, and the record's `blur`."""
    record = Record("a", None, pixels.shape[1], pixels.shape[0], pixels=pixels)
    (done,) = inspectcli.deblur(Stream(Header(), [record]), **options)
    return done.pixels, done.attributes["blur"]


def wires(degrees=20, period=9):
    """Sharp parallel wires with some dirt on them, which look like a smear along them."""
    y, x = np.mgrid[:300, :400]
    across = y * np.cos(np.radians(degrees)) + x * np.sin(np.radians(degrees)) + 3 * np.sin(x / 70)
    shade = 40 + 150 * abs(np.sin(np.pi * across / period)) * (0.8 + 0.2 * np.sin(across / 17))
    return (shade + np.random.default_rng(0).normal(0, 3, shade.shape)).astype(np.uint8)


SHARP = scene()
SMEARED = blurred(SHARP, kernels.line(13, 30))


@pytest.mark.parametrize("seed", range(8))
def test_a_line_has_its_length_and_angle_and_moves_nothing(seed):
    length, degrees = np.random.default_rng(seed).uniform((6, 5), (60, 175))
    for kernel in (line := kernels.line(length, degrees), kernels.enlarged(line, 1.41)):
        assert kernel.sum() == pytest.approx(1) and kernels.centroid(kernel) == pytest.approx(
            len(kernel) // 2, abs=0.05
        )
    assert kernels.spread(line)[::2] == pytest.approx((length, degrees), abs=0.6)


def test_angles_run_anticlockwise():
    assert kernels.line(5, 0)[2].tolist() == pytest.approx([0.2] * 5)
    rising = kernels.line(9, 45)
    assert rising[1, -2] > 0 and rising[1, 1] == 0


@pytest.mark.parametrize(
    ("kind", "kernel", "quality", "gain"),
    [
        ("smear", kernels.line(15, 70), None, 4),
        ("smear", kernels.line(11, 0), 80, 2),
        ("defocus", kernels.disc(8), None, 3),
        ("defocus", kernels.centred(cv2.getGaussianKernel(15, 2.2) @ cv2.getGaussianKernel(15, 2.2).T), None, 1),
        ("shake", kernels.shake(np.random.default_rng(2), 14), None, 4),
    ],
)
def test_blur_is_found_and_undone_in_place(kind, kernel, quality, gain):
    before = jpeg(blurred(SHARP, kernel), quality) if quality else blurred(SHARP, kernel)
    after, blur = deblurred(before)
    assert blur["action"] == "restored" and (blur["kind"] == kind or gain == 1)
    assert psnr(SHARP, after) > psnr(SHARP, before) + gain
    assert np.array_equal(aligned(SHARP, after, 3)[1], after[3:-3, 3:-3])
    assert blur["measure"] == pytest.approx(kernels.spread(kernel)[0], rel=0.3)


def test_a_smear_is_described():
    blur = deblurred(SMEARED)[1]
    assert (blur["measure"], blur["angle"], blur["share"]) == pytest.approx((13, 30, 1), abs=1)


def sharp_pictures():
    shallow = blurred(scene(400, 300), kernels.disc(13))
    shallow[90:220, 120:300] = SHARP[:130, :180]
    steel = np.linspace(90, 150, 320) + np.random.default_rng(0).normal(0, 2, (240, 320))
    return {
        "scene": SHARP,
        "quality 50": jpeg(SHARP, 50),
        "upscaled": cv2.resize(SHARP, None, fx=2, fy=2),
        "shallow depth of field": shallow,
        "smooth steel": steel.astype(np.uint8),
        "wires": wires(),
        "upscaled wires": cv2.resize(wires(70), None, fx=2, fy=2),
        "rope": ropes.rope_photo(rng := np.random.default_rng(3), 640, 480)[0],
        "rope of smooth strands": [ropes.rope_photo(rng, 640, 480)[0] for _ in range(5)][-1],
    }


SHARP_PICTURES = sharp_pictures()


@pytest.mark.parametrize("name", SHARP_PICTURES)
def test_a_sharp_picture_is_untouched(name):
    after, blur = deblurred(pixels := SHARP_PICTURES[name])
    assert after is pixels and blur["action"] == "sharp"


def test_a_picture_beyond_repair_is_returned_and_named():
    save("in/bad.png", cv2.GaussianBlur(scene(320, 320), (0, 0), 6))
    done = run("deblur", "in", "out")
    assert "left 1 picture blurred" in done.stderr and "bad.png" in done.stderr
    assert Path("out/bad.png").read_bytes() == Path("in/bad.png").read_bytes()
    assert load("out/annotations.json")["images"][0]["attributes"]["blur"]["action"] == "blurred"


def test_what_the_kernel_does_not_explain_is_left_as_it_was():
    sharp = scene(384, 320)
    before = blurred(sharp, kernel := kernels.line(15, 0))
    before[20:60, 20:170] = 30
    cv2.putText(before, "12:00:07", (24, 52), cv2.FONT_HERSHEY_SIMPLEX, 1, (240, 240, 240), 2)
    after, blur = deblurred(before, kernel=kernel)
    assert psnr(before[28:56, 24:150], after[28:56, 24:150]) > 38 and blur["share"] < 1
    assert psnr(sharp[120:], after[120:]) > psnr(sharp[120:], before[120:]) + 3


def test_a_sharp_time_stamp_does_not_clear_a_blurred_frame():
    frame = blurred(scene(640, 560), kernels.line(15, 40))
    frame[10:60, 20:260] = 0
    cv2.putText(frame, "08 12:00:07", (24, 50), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (240, 240, 240), 2)
    assert deblurred(frame)[1]["action"] == "restored"


def test_clipped_highlights_do_not_ring():
    light = SHARP.astype(np.float32)
    light[100:106, 100:106] = light[40:44, 200:204] = 5000
    before = blurred(light, kernels.line(13, 30))
    after, truth = deblurred(before)[0], light.clip(0, 255).astype(np.uint8)
    near = np.s_[70:135, 65:140]
    assert (
        psnr(truth[near], after[near]) >= psnr(truth[near], before[near])
        and psnr(truth, after) > psnr(truth, before) + 2
    )


def test_a_kernel_that_fits_loosely_digs_no_pits():
    steel = np.full((120, 120), 90, np.uint8)
    steel[55:62, 40:75] = 240
    before = blurred(steel, kernels.line(9, 90), noise=0)
    free, held = (restore.restore(before, (0, 255), kernels.line(13, 90), 8, loose)[0] for loose in (0, 1))
    assert free.min() < 80 and held.min() >= 89


def test_the_strands_of_a_shaken_rope_are_not_taken_for_the_shake():
    sharp = ropes.rope_photo(rng := np.random.default_rng(0), 800, 600)[0]
    before = blurred(sharp, kernels.shake(rng, 18), noise=0.5)
    assert psnr(sharp, deblurred(before)[0]) > psnr(sharp, before) - 0.5


def test_slight_blur_in_a_huge_photo_needs_more_proof():
    doubtful, sure = (Fit("shake", kernels.line(10, 0), match, 1) for match in (0.6, 0.8))
    small, huge = np.empty((1080, 1920), np.uint8), np.empty((3000, 4000), np.uint8)
    assert _worthwhile(doubtful, small) and _worthwhile(sure, huge) and not _worthwhile(doubtful, huge)


def test_tiles_leave_no_seams(monkeypatch):
    whole = restore.restore(SMEARED, (0, 255), kernels.line(13, 30), 1.5)[0]
    monkeypatch.setattr(restore, "TILE", 100)
    tiled = restore.restore(SMEARED, (0, 255), kernels.line(13, 30), 1.5, threads=2)[0]
    assert 38 < psnr(whole, tiled) < 100
    assert abs(psnr(SHARP, whole) - psnr(SHARP, tiled)) < 0.2


@pytest.mark.parametrize("name", ["k.csv", "k.txt", "k.npy", "k.png", "kernels"])
def test_a_kernel_file_is_a_convolution_wherever_its_weights_lie(name):
    kernel = kernels.shake(np.random.default_rng(1), 12)
    stored = np.pad(kernel, ((0, 7), (4, 0)))
    Path("kernels").mkdir()
    np.savetxt("k.csv", stored, delimiter=",", encoding="utf-8-sig")
    np.savetxt("k.txt", stored * 7)
    np.save("k.npy", stored)
    np.save("kernels/a.npy", stored)
    save("k.png", (stored / stored.max() * 255).round().astype(np.uint8))
    after, blur = deblurred(before := blurred(SHARP, kernel), kernel=name)
    assert blur["kind"] == "given" and psnr(SHARP, after) > psnr(SHARP, before) + 6


def test_a_given_kernel_spares_sharp_pictures():
    assert psnr(SHARP, deblurred(SMEARED, kernel="13,30")[0]) > psnr(SHARP, SMEARED) + 4
    after, blur = deblurred(SHARP, kernel=(13, 30))
    assert after is SHARP and blur["action"] == "sharp"


@pytest.mark.parametrize(
    ("kernel", "content", "message"),
    [
        ("0,90", None, "2 to 301 px"),
        ("nowhere.png", None, "no such file"),
        ("k.csv", "1,2\n3", "k.csv: is not a kernel"),
        ("k.csv", "", "k.csv: is not a kernel"),
        ("k.csv", "0,0\n0,0", "not all 0"),
        ("k.csv", "1,nan", "finite"),
        ("k.npy", "text", "k.npy: is not a kernel"),
        ("k.png", "text", "k.png: empty, damaged"),
    ],
)
def test_a_bad_kernel_is_named(kernel, content, message):
    if content is not None:
        Path(kernel).write_text(content)
    with pytest.raises(InputError, match=message):
        deblurred(SMEARED, kernel=kernel)


def test_a_picture_without_its_kernel_fails():
    Path("kernels").mkdir()
    with pytest.raises(PicturesFailed, match="holds no kernel called a"):
        deblurred(SMEARED, kernel="kernels")


@pytest.mark.parametrize("options", [{}, {"kernel": (9, 0)}])
@pytest.mark.parametrize("shape", [(1, 1), (2, 300, 3), (9, 17, 4), (25, 25), (70, 65, 2), (200, 200, 3)])
@pytest.mark.parametrize("value", [0, 128, 255])
def test_flat_and_tiny_pictures_come_through(shape, value, options):
    after, blur = deblurred(pixels := np.full(shape, value, np.uint8), **options)
    assert after is pixels and blur == {"measure": 0, "action": "sharp"}


def test_depth_alpha_and_gaps_are_kept():
    wanted, grey = deblurred(SMEARED)[0], SMEARED[..., 1]
    alpha = np.dstack([SMEARED, np.arange(256, dtype=np.uint8) * np.ones((224, 1), np.uint8)])
    assert np.array_equal(deblurred(alpha)[0], np.dstack([wanted, alpha[..., 3]]))
    deep = deblurred(SMEARED.astype(np.uint16) * 257)[0]
    assert deep.dtype == np.uint16 and psnr(wanted, deep / 257, 255) > 45 and (deep % 257).any()
    twelve = deblurred(grey.astype(np.uint16) * 16)[0]
    assert twelve.max() <= 4095 and psnr(SHARP[..., 1], twelve / 16, 255) > psnr(SHARP[..., 1], grey) + 4
    degrees = grey.astype(np.float32) / 4 - 20
    degrees[:3, :3] = np.nan
    after, blur = deblurred(degrees)
    assert blur["action"] == "restored" and np.array_equal(np.isnan(after), np.isnan(degrees))


def test_the_example_keeps_format_place_and_time_and_nothing_is_restored_twice():
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:03:04 05:06:07"}
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (48.0, 30.0, 0.0), 3: "E", 4: (9.0, 15.0, 0.0)}
    save("in/west/smeared.jpg", SMEARED, orientation=6, exif=exif, quality=95)
    save("in/sharp.png", SHARP)
    before = snapshot("in")
    assert "1 restored, 1 sharp, 0 still blurred" in run_example("deblur").stderr
    assert snapshot("in") == before and sorted(snapshot("out")) == ["out/sharp.png", "out/west/smeared.jpg"]
    assert Path("out/sharp.png").read_bytes() == before["in/sharp.png"]
    _, record = inspectcli.read("out")
    assert (record.time, record.position) == ("2026-03-04T05:06:07", {"lat": 48.5, "lon": 9.25})
    assert (
        Image.open(record.path).format == "JPEG" and psnr(SHARP, inspectcli.load_rgb(record)) > psnr(SHARP, SMEARED) + 2
    )
    inspectcli.write(inspectcli.deblur(inspectcli.read("out"), kernel=(13, 30)), "again")
    assert Path("again/west/smeared.jpg").read_bytes() == Path("out/west/smeared.jpg").read_bytes()
    once = inspectcli.deblur(inspectcli.read("in")).collect()
    assert list(inspectcli.deblur(once, kernel=(9, 0)))[1].pixels is list(once)[1].pixels


def test_labels_and_failures_travel_on():
    shutil.copy(save("in/a.png", SMEARED), "in/b.png")
    Path("in/a.txt").write_text("0 0.5 0.5 0.25 0.25\n")
    Path("in/classes.txt").write_text("crack\n")
    Path("in/b.png").write_bytes(b"broken")
    run("deblur", "in", "out.jsonl", "--kernel", "13,30", code=2)
    header, good, bad, _ = lines(Path("out.jsonl").read_text())
    assert header["stages"][-1] == {"stage": "deblur", "kernel": [13, 30]} and bad["status"] == "failed"
    assert good["findings"][0]["box"] == [96, 84, 160, 140] and good["attributes"]["blur"]["action"] == "restored"
