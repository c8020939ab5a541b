"""Time three ways of carrying changed pixels from one stage to the next through a pipe."""

import base64
import fcntl
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np

SIZES = {"1080p": ((1080, 1920, 3), 100), "20 MP": ((3648, 5472, 3), 10)}


def send(way: str, size: str) -> None:
    shape, count = SIZES[size]
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    out = sys.stdout.buffer
    fcntl.fcntl(out, fcntl.F_SETPIPE_SZ, 1 << 20)
    out.write(b"ready\n")
    out.flush()
    for _ in range(count):
        if way == "base64":
            out.write(b'{"data":"' + base64.b64encode(pixels.data) + b'"}\n')
        elif way == "raw bytes":
            out.write(b'{"bytes":%d}\n' % pixels.nbytes)
            out.write(pixels.data)
        else:
            with tempfile.NamedTemporaryFile(delete=False) as spool:
                spool.write(pixels.data)
            out.write(msgspec.json.encode({"file": spool.name}) + b"\n")
        out.flush()


def receive(way: str, size: str) -> float:
    shape, count = SIZES[size]
    with subprocess.Popen([sys.executable, __file__, way, size], stdout=subprocess.PIPE, bufsize=1 << 20) as sender:
        assert sender.stdout
        sender.stdout.readline()
        start = time.perf_counter()
        for line in sender.stdout:
            if way == "base64":
                data = msgspec.json.decode(line, type=dict[str, bytes])["data"]
            elif way == "raw bytes":
                data = sender.stdout.read(msgspec.json.decode(line)["bytes"])
            else:
                data = Path(name := msgspec.json.decode(line)["file"]).read_bytes()
                os.unlink(name)
            np.frombuffer(data, np.uint8).reshape(shape)
        return (time.perf_counter() - start) / count * 1000


if __name__ == "__main__":
    if sys.argv[1:]:
        send(*sys.argv[1:])
    else:
        for size in SIZES:
            for way in ("base64", "raw bytes", "spool file"):
                print(f"{size:6} {way:11} {min(receive(way, size) for _ in range(3)):7.1f} ms a picture")
