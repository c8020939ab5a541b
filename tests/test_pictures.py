import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import card, lines, noise, run, save
from PIL import Image

import inspectcli
from inspectcli.core.errors import PictureError
from inspectcli.io import pictures


def only(path):
    (record,) = inspectcli.read(path).records()
    return record


def looks_like(pixels, expected):
    return pixels.shape == expected.shape and np.abs(pixels.astype(int) - expected).mean() < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_pictures_come_upright(suffix, orientation):
    if suffix == "tif" and orientation in (0, 9):
        orientation = 1
    record = only(save(f"a.{suffix}", orientation=orientation))
    assert (record.width, record.height) == (96, 64)
    assert looks_like(inspectcli.load_rgb(record), card())


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_is_decoded_at_reduced_scale(orientation):
    path = save("a.jpg", card(1601, 1203), orientation)
    assert pictures.decode(path, shrink=5)[0].shape == (301, 401, 3)
    assert looks_like(inspectcli.load_rgb(only(path), 320), card(320, 240))


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "jpg"), ("CMYK", "jpg"), ("P", "png"), ("RGBA", "png"), ("LA", "png"), ("L", "bmp")]
)
def test_colour_modes(mode, suffix):
    image = Image.fromarray(card()).convert(mode)
    image.save(f"a.{suffix}")
    assert looks_like(inspectcli.load_rgb(only(f"a.{suffix}")), np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("colour", [True, False])
def test_deep_pictures_are_scaled_by_their_significant_bits(suffix, bits, colour):
    pixels = card() if colour else card()[..., [0, 0, 0]]
    deep = pixels.astype(np.uint16) << (bits - 8)
    cv2.imwrite(f"a.{suffix}", deep[..., ::-1] if colour else deep[..., 0])
    assert looks_like(inspectcli.load_rgb(only(f"a.{suffix}")), pixels)


def test_a_thermal_picture_spans_its_finite_values():
    degrees = np.full((8, 8), -5, np.float32)
    degrees[0, :2] = np.nan, 30
    assert inspectcli.load_rgb(only(save("a.tiff", degrees)))[0, :3, 0].tolist() == [0, 255, 0]


def test_content_decides_not_the_suffix_and_padding_is_no_damage():
    save("png.jpg", format="PNG")
    Path("padded.jpg").write_bytes(save("whole.jpg").read_bytes() + bytes(500))
    save("flat.jpg", np.full((64, 96, 3), 128, np.uint8))
    assert [inspectcli.load_rgb(record).shape for record in inspectcli.read(".")] == [(64, 96, 3)] * 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp"])
def test_a_cut_picture_never_decodes(suffix):
    path = save(f"a.{suffix}", noise())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(PictureError, match=f"a.{suffix}"):
        pictures.decode(path)


def test_a_cut_jpeg_that_was_given_an_end_marker_is_not_painted_grey():
    path = save("a.jpg", noise())
    path.write_bytes(path.read_bytes()[:2000] + b"\xff\xd9")
    with pytest.raises(PictureError, match="part of the picture is missing"):
        pictures.decode(path)


@pytest.mark.parametrize(
    ("restarts", "sector"), [(0, b""), (1, b""), (1, bytes(4096)), (1, b"\xff" * 4096)], ids=lambda each: str(each)[:7]
)
def test_a_jpeg_with_a_bad_sector_fails_and_one_with_a_grey_band_does_not(restarts, sector):
    pixels = noise(512, 256)
    pixels[64:128] = 128
    whole = (path := save("a.jpg", pixels, restart_marker_rows=restarts, optimize=True)).read_bytes()
    assert pictures.decode(path)[0][96, 9].tolist() == [128] * 3
    path.write_bytes(whole[:30000] + sector + whole[34096:])
    for shrink in (1, 4):
        with pytest.raises(PictureError, match="part of the picture is missing"):
            pictures.decode(path, shrink)


def test_a_picture_beyond_the_limit_is_refused_from_its_header():
    data = bytearray(save("a.png").read_bytes())
    data[16:24] = struct.pack(">II", 30000, 30000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("a.png").write_bytes(data)
    assert "500 megapixels" in only("a.png").error


def test_a_folder_is_listed_in_natural_order_without_side_files():
    for name in ("f10.jpg", "f2.jpg", "sub/钢丝绳 [1].JPG", ".thumbs/x.jpg", "__MACOSX/x.jpg", "._f2.jpg"):
        save(f"in/{name}", format="JPEG")
    for name in ("notes.txt", "f2.dng", "alone.heic"):
        Path("in", name).write_text("x")
    os.symlink("..", "in/sub/loop")
    records = list(inspectcli.read("in").records())
    assert [record.id for record in records] == ["alone.heic", "f2.jpg", "f10.jpg", "sub/钢丝绳 [1].JPG"]
    assert [record.status for record in records] == ["failed"] + ["unlabelled"] * 3


def test_a_name_that_is_not_utf8_is_reported():
    save("in/good.jpg")
    save(os.fsdecode(b"in/br\xfccke.jpg"))
    assert "rename it" in run("convert", "in", "out.json", code=2).stderr


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\0"])
def test_paths_on_stdin(separator):
    names = [str(save(name)) for name in ("[1].jpg", "west/b c.jpg")]
    listed = separator.join([*names, "west", "gone.jpg", ""])
    records = lines(run("convert", stdin=listed.encode(), code=2).stdout)[1:-1]
    assert [(each["id"], each["status"]) for each in records] == [
        ("[1].jpg", "unlabelled"),
        ("west/b c.jpg", "unlabelled"),
        ("gone.jpg", "failed"),
    ]
