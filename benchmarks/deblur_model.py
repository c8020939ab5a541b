"""`train deblur` on cable-damage, scored on val under synthetic motion blur; and what blur does to AP50."""

import argparse
import json
from dataclasses import replace

import cv2
import numpy as np
from common import DATA, INSPECT, WORK, timed

import inspectcli
from inspectcli import Record
from inspectcli.metrics.pictures import psnr
from inspectcli.ops import warps
from inspectcli.ops.blur import kernels
from inspectcli.stages.each import random_for

TRAIN, VAL = (DATA / "cable-damage" / f"{part}.json" for part in ("train", "val"))
NETWORKS = {"plain": [], "gan": ["--preset", "wire-rope"], "narrow-gan": ["--preset", "wire-rope", "--width", 0.25]}


def smeared(record: Record) -> Record:
    """A straight smear of 9 to 25 px at any angle, and noise of 2 grey levels."""
    rng = random_for(record, 1)
    pixels = kernels.blurred(inspectcli.load_rgb(record), kernels.line(rng.uniform(9, 25), rng.uniform(0, 180)))
    return replace(record, pixels=warps.add_noise(pixels, rng, 2), decoder=None)


def changed(source: object, name: str, change: object) -> str:
    """A labelled set with other pixels, saved without loss."""
    if not (WORK / name).exists():
        stream = inspectcli.read(source)
        inspectcli.write(stream.then(map(change, stream)), WORK / name)
    return name


def median(record: Record) -> Record:
    return replace(record, pixels=cv2.medianBlur(inspectcli.load_rgb(record), 3), decoder=None)


def print_psnr(name: str, found: str) -> None:
    pairs = zip(inspectcli.read(VAL), inspectcli.read(WORK / found), strict=True)
    print(f"{name:16} {np.mean([psnr(*map(inspectcli.load_rgb, pair)) for pair in pairs]):.2f} dB", flush=True)


def restoring(name: str) -> None:
    model = f"{name}-deblur.model"
    timed([INSPECT, "train", "deblur", TRAIN, model, "--val", VAL, "--minutes", options.minutes, *NETWORKS[name]])
    print(timed([INSPECT, "info", model]).output.decode())
    timed([INSPECT, "deblur", blurred, f"val-{name}.json", "--model", model])
    print_psnr(name, f"val-{name}.json")


def detecting() -> None:
    """The second detector learns from every training picture twice: sharp, and smeared as val is."""
    both = f"({INSPECT} convert {TRAIN}; {INSPECT} convert {changed(TRAIN, 'train-blurred.json', smeared)})"
    training = f"--val {VAL} {options.detector}"
    timed(f"{INSPECT} train detect {TRAIN} sharp-detector.model {training}")
    timed(f"{both} | {INSPECT} train detect - blur-detector.model {training}")
    sets = {
        "sharp": VAL,
        "blurred": blurred,
        "deblurred blind": "val-blind.json",
        "deblurred by model": "val-plain.json",
    }
    for detector in ("sharp", "blur"):
        for name, pictures in sets.items():
            if (WORK / pictures).exists():
                line = f"{INSPECT} detect {pictures} --model {detector}-detector.model --min-score 0.001"
                figures = json.loads(timed(f"{line} | {INSPECT} evaluate --truth {pictures} --json").output)
                print(f"{detector}-trained detector on {name:20} AP50 {figures['ap50']:.3f}", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", choices=["baselines", "blind", *NETWORKS, "detect"])
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--detector", default="--minutes 5", help="the options of both detectors' training")
options = parser.parse_args()
WORK.mkdir(parents=True, exist_ok=True)
blurred = changed(VAL, "val-blurred.json", smeared)
for part in options.parts or ["baselines", "blind", "plain", "gan", "detect"]:
    if part == "baselines":
        print_psnr("blurred", blurred)
        print_psnr("median filter", changed(WORK / blurred, "val-median.json", median))
    elif part == "blind":
        timed([INSPECT, "deblur", blurred, "val-blind.json"])
        print_psnr("blind", "val-blind.json")
    elif part == "detect":
        detecting()
    else:
        restoring(part)
