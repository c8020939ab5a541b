import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

from inspectcli import Findings

ROOT = Path(__file__).parent.parent
STORED_FILES = ROOT / "tests" / "stored"
THOROUGH = int(os.environ.get("INSPECT_THOROUGH", "0"))
"""Above 0, faults strike at every step, and the fuzzers run this many times as long."""
# What a program does to an upright picture to store it under each orientation tag.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def _finished(command, code, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
    done.stderr = done.stderr.decode(errors="replace")
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run(*arguments, code=0, stdin=b""):
    """Run the real command, expecting an exit code and no traceback."""
    return _finished(["inspect", *map(str, arguments)], code, stdin)


def shell(line, code=0):
    """Run a pipe. Its exit code is that of the last stage."""
    return _finished(["bash", "-c", line], code)


def run_example(name):
    """Run the example in a command's help, in the current folder."""
    example = re.search(r"Example:\n\s+(inspect .*)", run(*name.split(), "--help").stdout.decode())[1]
    assert f"inspect {name}" in example
    return shell("set -o pipefail; " + re.sub(r"--minutes \d+", "--epochs 1", example))


def lines(stream):
    return [json.loads(line) for line in stream.splitlines()]


def load(path):
    return json.loads(Path(path).read_text())


def card(width=96, height=64):
    """A dark picture with a white patch at the top left and a red one at the top right."""
    pixels = np.full((height, width, 3), 60, np.uint8)
    pixels[: height // 4, : width // 4] = 240
    pixels[: height // 4, -(width // 4) :] = (200, 40, 40)
    return pixels


def noise(width=96, height=64, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def save(path, pixels=None, orientation=None, **settings):
    """Save an upright picture, stored as a camera would under the orientation tag."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(card() if pixels is None else pixels)
    if orientation is not None:
        image = image.transpose(STORED[orientation]) if orientation in STORED else image
        exif = settings.get("exif", Image.Exif())
        exif[0x0112] = orientation
        settings["exif"] = exif.tobytes()
    image.save(path, **settings)
    return path


def coco(path, pictures, classes=("crack", "rust"), size=(96, 64), **extra):
    """Write a COCO file from {file name: [(class, xywh) or (class, xywh, score)]}."""
    images, annotations = [], []
    for id, (name, objects) in enumerate(pictures.items(), 1):
        images.append({"id": id, "file_name": name, "width": size[0], "height": size[1]})
        for label, box, *score in objects:
            row = {"id": len(annotations) + 1, "image_id": id, "category_id": classes.index(label) + 1, "bbox": box}
            annotations.append(row | {"area": box[2] * box[3], "iscrowd": 0} | ({"score": score[0]} if score else {}))
    categories = [{"id": id, "name": name} for id, name in enumerate(classes, 1)]
    return dump(path, {"images": images, "annotations": annotations, "categories": categories} | extra)


def dump(path, value):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def random_boxes(rng, count, width=96, height=64):
    near = rng.uniform(0, 0.7, (count, 2)) * (width, height)
    return np.hstack([near, near + rng.uniform(0.03, 0.3, (count, 2)) * (width, height)]).round(2)


def same_findings(first: Findings, second: Findings):
    np.testing.assert_array_equal(first.boxes, second.boxes)
    np.testing.assert_array_equal(first.scores, second.scores)
    for name in ("labels", "crowd", "masks", "attributes"):
        assert getattr(first, name).tolist() == getattr(second, name).tolist(), name
    return True


def snapshot(folder="."):
    """Every file under a folder, hidden ones too, with its content."""
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
