"""The time and memory of `deblur`: blind beside Richardson-Lucy, on sharp pictures, with a model, and on 20 MP."""

import argparse
import sys
import time

import cv2
import numpy as np
from common import DATA, INSPECT, WORK, peer, race, repeated

import inspectcli
from inspectcli.ops.blur import kernels

KERNEL = np.loadtxt(DATA / "levin/kernels/im01_ker02.csv", delimiter=",")
DECODE = (
    "import cv2, pathlib, sys, concurrent.futures as f;"
    "all(f.ThreadPoolExecutor(2).map(lambda p: cv2.imread(p).size, pathlib.Path(sys.argv[1]).iterdir()))"
)


def blurred_folder(name: str, width: int, height: int, count: int, *, grey: bool = False) -> object:
    """Copies of one sharp photo, mirrored out to the size, under one of Levin's camera shakes."""
    sharp = cv2.imread(DATA / "real-blur/sharp/gopro_flower.png", cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR)
    sharp = cv2.resize(sharp, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    sharp = cv2.copyMakeBorder(sharp, 0, height, 0, width, cv2.BORDER_REFLECT)[:height, :width]
    cv2.imwrite(path := WORK / f"{name}.jpg", kernels.blurred(sharp, kernels.centred(KERNEL)))
    return repeated(name, [path], count)


def blind() -> None:
    for name, grey, count in (("grey", True, 1), ("colour", False, 1), ("colour", False, 4)):
        folder = blurred_folder(f"{name}-1mp", 1000, 1000, count, grey=grey)
        print(f"{count} x 1 MP, {name}")
        commands = {
            "inspect deblur": [INSPECT, "deblur", folder, "out"],
            "Richardson-Lucy": peer("richardson_lucy.py", folder, "out", DATA / "levin/kernels/im01_ker02.csv"),
        }
        race(commands, options.rounds, "rm -rf out")
        start = time.perf_counter()
        kinds = [record.attributes["blur"].get("kind") for record in inspectcli.deblur(inspectcli.read(folder))]
        print(f"  {'the Python API':44} {time.perf_counter() - start:8.2f} s, restored as {kinds}")


def sharp() -> None:
    for name, pictures, count in (
        ("cable-damage", sorted((DATA / "cable-damage/images").iterdir()), 435),
        ("neu-det", sorted((DATA / "neu-det/images").iterdir())[::3], 480),
        ("insulator-defects", sorted((DATA / "insulator-defects/images").iterdir())[::6], 16),
    ):
        folder = repeated(f"sharp-{name}", pictures, count)
        print(f"{count} sharp pictures of {name}")
        commands = {
            "inspect deblur": [INSPECT, "deblur", folder],
            "decoding alone": [sys.executable, "-c", DECODE, folder],
        }
        race(commands, options.rounds)


def model() -> None:
    folder = blurred_folder("720p", 1280, 720, frames := 150)
    line = f"{INSPECT} deblur {folder} --model {options.model}"
    runs = race(
        {"to the pipe": f"{line} | cat > /dev/null", "to a folder": f"{line} out"}, options.rounds, "rm -rf out"
    )
    print("  frames a second:", ", ".join(f"{name} {frames / run.seconds:.1f}" for name, run in runs.items()))


def memory() -> None:
    folder = blurred_folder("20mp", 5472, 3648, 3)
    print("3 x 20 MP")
    commands = {"blind": [INSPECT, "deblur", folder, "out"]}
    commands |= (
        {"--model": [INSPECT, "deblur", folder, "out", "--model", options.model]} if options.model.exists() else {}
    )
    race(commands, 1, "rm -rf out")


PARTS = {part.__name__: part for part in (blind, sharp, model, memory)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", choices=PARTS)
parser.add_argument("--model", type=WORK.joinpath, default="plain-deblur.model", help="from deblur_model.py")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
WORK.mkdir(parents=True, exist_ok=True)
for part in options.parts or PARTS:
    PARTS[part]()
