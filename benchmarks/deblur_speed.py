"""The time and memory of `deblur`: blind beside Richardson-Lucy, on sharp pictures, with a model, and on 20 MP."""

import argparse
import sys

import cv2
import numpy as np
from common import DATA, HERE, INSPECT, WORK, Command, Run, peer, race, repeated

from inspectcli.ops import warps
from inspectcli.ops.blur import kernels

sys.path.append(str(HERE.parent / "samples"))
import ropes

KERNELS = {
    "smear": kernels.line(17, 70),
    "shake": kernels.centred(np.loadtxt(DATA / "levin/kernels/im01_ker02.csv", delimiter=",")),
}
DECODE = (
    "import cv2, pathlib, sys, concurrent.futures as f;"
    "all(f.ThreadPoolExecutor(2).map(lambda p: cv2.imread(p).size, pathlib.Path(sys.argv[1]).iterdir()))"
)


def blurred_folder(blur: str, width: int, height: int, count: int, *, grey: bool = False) -> object:
    """Copies of one sharp photo, mirrored out to the size, under a straight smear or one of Levin's camera shakes."""
    sharp = cv2.imread(DATA / "real-blur/sharp/gopro_flower.png", cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR)
    sharp = cv2.copyMakeBorder(sharp, 0, height, 0, width, cv2.BORDER_REFLECT)[:height, :width]
    path = WORK / f"{blur}-{width}{'-grey' * grey}.jpg"
    cv2.imwrite(path, warps.add_noise(kernels.blurred(sharp, KERNELS[blur]), np.random.default_rng(0), 2))
    return repeated(path.stem, [path], count)


def restoring(commands: dict[str, Command], rounds: int) -> dict[str, Run]:
    """A race, in which `deblur` must restore every picture."""
    runs = race(commands, rounds, "rm -rf out")
    for run in runs.values():
        if "deblur:" in run.messages and " 0 sharp, 0 still" not in run.messages:
            sys.exit(run.messages)
    return runs


def blind() -> None:
    for blur, grey, count in (("smear", False, 1), ("shake", True, 1), ("shake", False, 1), ("shake", False, 4)):
        folder = blurred_folder(blur, 1000, 1000, count, grey=grey)
        np.savetxt(WORK / "kernel.csv", KERNELS[blur], delimiter=",")
        print(f"{count} x 1 MP, {blur}, {'grey' if grey else 'colour'}")
        commands = {
            "inspect deblur": f"{INSPECT} deblur {folder} out",
            "Richardson-Lucy": peer("richardson_lucy.py", folder, "out", "kernel.csv"),
        }
        restoring(commands, options.rounds)


def sharp() -> None:
    if not (WORK / "sharp-ropes").exists():
        ropes.write_set(WORK / "sharp-ropes", "labels", 50, 400, (1120, 840))
    for name, pictures, count in (
        ("ropes", sorted((WORK / "sharp-ropes/images").iterdir()), 400),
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
    for blur, frames in (("smear", 300), ("shake", 20)):
        print(f"{frames} frames of 720p, {blur}")
        line = f"{INSPECT} deblur {blurred_folder(blur, 1280, 720, frames)} --model {options.model}"
        runs = restoring({"to the pipe": f"{line} | cat > /dev/null", "to a folder": f"{line} out"}, options.rounds)
        print("  frames a second:", ", ".join(f"{name} {frames / run.seconds:.1f}" for name, run in runs.items()))


def memory() -> None:
    print("3 x 20 MP, shake")
    line = f"{INSPECT} deblur {blurred_folder('shake', 5472, 3648, 3)} out"
    restoring({"blind": line} | ({"--model": f"{line} --model {options.model}"} if options.model.exists() else {}), 1)


PARTS = {part.__name__: part for part in (blind, sharp, model, memory)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", choices=PARTS)
parser.add_argument("--model", type=WORK.joinpath, default="plain-deblur.model", help="from deblur_model.py")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
WORK.mkdir(parents=True, exist_ok=True)
for part in options.parts or PARTS:
    PARTS[part]()
