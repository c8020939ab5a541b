from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import card, load, noise, run, save, shell
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

import inspectcli


def clip(path, ticks=range(12), codec="libx264", rotation=0, grain=False):
    """Frame n has the grey level 20 n in its lower half. A tick is 1/25 s."""
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, 25)
        stream.cctx.width, stream.cctx.height = (64, 96) if rotation % 180 else (96, 64)
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for number, tick in enumerate(ticks):
            pixels = noise(seed=number) if grain else card()
            pixels[32:] = 20 * number % 256
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(pixels, -rotation // 90)))
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return Path(path)


def number(record):
    return round(inspectcli.load_rgb(record)[-8:].mean() / 20)


def test_frames_have_their_own_times():
    ticks = [0, 1, 2, 3, 6, 9, 12, 15, 30]
    records = list(inspectcli.read(clip("a.mp4", ticks), every=2))
    assert [(each.frame, number(each), each.seconds) for each in records] == [
        (n, n, ticks[n] / 25) for n in range(0, 9, 2)
    ]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_frames_come_upright(rotation):
    first = next(inspectcli.read(clip("a.mov", rotation=rotation)).records())
    assert (first.width, first.height) == (96, 64)
    assert np.abs(inspectcli.load_rgb(first)[:28].astype(int) - card()[:28]).mean() < 6


def test_frames_are_found_again_through_a_pipe_and_out_of_order():
    clip("a.mp4")
    shell("inspect convert a.mp4 --every 3 | inspect crop --size 48x64 | inspect convert - out/")
    assert [number(record) for record in inspectcli.read("out")] == [0, 0, 3, 3, 6, 6, 9, 9]
    run("convert", "a.mp4", "frames.json")
    assert [number(record) for record in list(inspectcli.read("frames.json"))[::-1]] == list(range(11, -1, -1))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg"), ("a.mkv", "mjpeg")])
def test_a_cut_video_is_a_failure(name, codec):
    path = clip(name, range(100), codec, grain=True)
    run("convert", name, "whole.json")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert name in run("convert", name, "cut.json", code=2).stderr
    assert load("cut.json")["images"][-1]["status"] == "failed"


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "mjpeg"), ("a.webm", "libvpx"), ("a.wmv", "wmv2"), ("a.ts", "libx264")]
)
def test_a_wiped_stretch_of_a_video_is_a_failure_and_a_pause_is_not(name, codec):
    path = clip(name, [*range(40), *range(90, 250)], codec, grain=True)
    assert len(list(inspectcli.read(path))) == 200
    data = path.read_bytes()
    start, length = len(data) // 2, len(data) // 8
    path.write_bytes(data[:start] + bytes(length) + data[start + length :])
    for shard in (None, "2/2"):
        *frames, last = inspectcli.read(path, shard=shard).records()
        assert frames[-1].seconds > 9 and f"{name}: is damaged from " in last.error


def test_nothing_on_a_card_is_passed_over_in_silence():
    save("card/1.jpg"), clip("card/2.mp4", range(1))
    for name in ("1.hif", "2.h264", "3.h264", "notes.txt"):
        Path("card", name).write_bytes(b"data")
    assert [(each.id, each.status) for each in inspectcli.read("card").records()][1:] == [
        ("2.mp4#frame=0", "unlabelled"),
        ("3.h264", "failed"),
    ]
    Path("card/west").symlink_to("unmounted")
    with pytest.raises(inspectcli.InputError, match="west: No such file"):
        inspectcli.read("card")


def test_a_playlist_under_a_videos_name_opens_no_other_file():
    clip("other.mp4")
    Path("a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    assert "not a video" in run("convert", "a.mp4", code=2).stderr


def test_a_camera_card_gives_its_photos_and_videos(model):
    save("DCIM/100MEDIA/1.JPG"), clip("DCIM/100MEDIA/2.MP4", range(3))
    run("detect", "DCIM", "found.json", "--model", model)
    assert [(image["status"], image.get("frame")) for image in load("found.json")["images"]] == [
        ("checked", frame) for frame in (None, 0, 1, 2)
    ]


def tagged(lat=(40, 30, 0), lon=(25, 15, 0)):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: lat, 3: "W", 4: lon, 5: b"\x01", 6: 64.5}
    exif[ExifTags.IFD.Exif] = {0x9003: "2026:03:01 10:20:30", 0x9011: "+02:00"}
    return exif


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("stage", ["enhance", "draw", "crop", "augment"])
def test_time_and_position_are_read_and_kept_in_written_pictures(stage, suffix):
    save(f"in/a.{suffix}", card() // 6, orientation=6, exif=tagged())
    inspectcli.write(getattr(inspectcli, stage)(inspectcli.read("in")), "out")
    for folder in ("in", "out"):
        (record,) = inspectcli.read(folder, format="pictures")
        assert (record.time, record.position) == (
            "2026-03-01T10:20:30+02:00",
            {"lat": -40.5, "lon": -25.25, "alt": -64.5},
        )
        assert (record.width, record.height, record.path.suffix) == (96, 64, f".{suffix}")


@pytest.mark.parametrize("nothing", [0, IFDRational(0, 0)])
def test_no_fix_is_no_position(nothing):
    (record,) = inspectcli.read(save("a.jpg", exif=tagged((nothing,) * 3, (nothing,) * 3)))
    assert record.position is None


def test_a_drones_position_in_xmp():
    xmp = b'<x drone-dji:GpsLatitude="-1.5" drone-dji:GimbalYawDegree="+9.0"><drone-dji:GpsLongtitude>+2.5</x>'
    save("in/a.jpg", card() // 6, xmp=xmp)
    run("enhance", "in", "out")
    assert [each.position for folder in ("in", "out") for each in inspectcli.read(folder)] == [
        {"lat": -1.5, "lon": 2.5, "gimbal_yaw": 9}
    ] * 2
