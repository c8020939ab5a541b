"""What the tests of shards, resuming and Ray share."""

from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import ropes
from helpers import STORED_FILES, snapshot

import inspectcli
from inspectcli.io import video

MODELS = STORED_FILES / "v1"
STAGES = {
    "detect": partial(inspectcli.detect, model=MODELS / "detect.model", precision="fp32"),
    "segment": partial(inspectcli.segment, model=MODELS / "segment.model", precision="fp32", min_score=0.01),
    "classify": partial(inspectcli.classify, model=MODELS / "classify.model", precision="fp32"),
    "deblur": partial(inspectcli.deblur, kernel=(9, 0)),
}


def photos(folder="photos", count=7, seed=3):
    """Synthetic ropes, every other one smeared, in two folders."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        pixels, _ = ropes.rope_photo(rng, 192, 144)
        path = Path(folder, "100MEDIA" if number < count / 2 else "101MEDIA", f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, cv2.blur(pixels, (9, 1)) if number % 2 else pixels)
    return folder


def film(path, frames, codec="libx264", size=(96, 64)):
    """A camera that pans along ropes with bare stretches between them. Every 20th frame is a key frame."""
    rng, (width, height) = np.random.default_rng(0), size
    strip = np.hstack([ropes.rope_photo(rng, width, height)[0] for _ in range(frames * 8 // width + 2)])
    bare = np.arange(strip.shape[1]) // (4 * width) % 2 == 1
    strip[:, bare] = cv2.blur(rng.integers(100, 140, strip.shape, np.uint8), (5, 5))[:, bare]
    with av.open(path, "w") as out:
        stream = out.add_stream(codec, 25, {"g": "20", "bf": "2" if codec != "mjpeg" else "0"})
        stream.cctx.width, stream.cctx.height = size
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(strip[:, 8 * number :][:, :width]), "bgr24")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path


def count_decoding(monkeypatch):
    """A list whose sum is the number of frames decoded from now on."""
    decoded, frames = [], video._frames

    def counting(*arguments, decode=True):
        for item in frames(*arguments, decode=decode):
            decoded.append(decode)
            yield item

    monkeypatch.setattr(video, "_frames", counting)
    return decoded


def write(stream, dest):
    """Write, whether or not some pictures failed, and give what was written."""
    with suppress(inspectcli.PicturesFailed):
        inspectcli.write(stream, dest)
    return written(dest)


def written(dest):
    """A file's content, or that of a folder's visible files by their names within it."""
    if Path(dest).is_file():
        return Path(dest).read_bytes()
    return {str(Path(name).relative_to(dest)): data for name, data in snapshot(dest).items() if "/." not in name}
