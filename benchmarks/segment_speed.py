"""Whole-process `segment` beside DeepLabV3+ (ResNet-18) in torch, its memory at 36 MP, and `topo-filter` after it."""

import argparse
import sys

import cv2
import numpy as np
from common import DATA, INSPECT, WORK, peer, race, repeated, timed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["small", "large", "filter"], choices=["small", "large", "filter"])
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--photos", type=int, default=4, help="how many of 36 MP are segmented beside the peer")
parser.add_argument("--pictures", type=int, default=500, help="how many small ones are")
options = parser.parse_args()


def model(name: str) -> str:
    """The one that segment_accuracy.py trains."""
    if not (path := WORK / f"{name}-5.model").exists():
        timed([INSPECT, "train", "segment", DATA / name / "train", path, "--val", DATA / name / "val", "--minutes", 5])
    return str(path)


def mosaic(name: str, side: int, count: int) -> str:
    """A folder of square photos, pieced together from a set's pictures at their own scale."""
    if not (path := WORK / f"{name}-{side}.jpg").exists():
        pictures = [cv2.imread(each) for each in sorted(DATA.glob(f"{name}/*/images/*"))]
        down, across = (-(-side // length) for length in pictures[0].shape[:2])
        rows = [[pictures[(row * across + n) % len(pictures)] for n in range(across)] for row in range(down)]
        cv2.imwrite(path, np.vstack([np.hstack(row) for row in rows])[:side, :side])
    return str(repeated(f"{name}-{side}", [path], count))


def beside_the_peer(title: str, folder: str, megapixels: float) -> None:
    """The crack model sees every pixel, as the peer does."""
    print(f"{title}: {megapixels:.0f} MP")
    cracks = model("crackforest")
    api = f"import inspectcli as i; i.write(i.segment(i.read('{folder}'), '{cracks}'), 'found.json')"
    commands = {
        "inspect segment": [INSPECT, "segment", folder, "found.json", "--model", cracks],
        "  in a pipe": f"find {folder}/ -type l | {INSPECT} segment --model {cracks} | {INSPECT} convert - found.json",
        "  from Python": [sys.executable, "-c", api],
        "  to a folder of PNGs": [INSPECT, "segment", folder, "segmented/", "--model", cracks],
        "DeepLabV3+": peer("deeplab.py", "predict", folder, 2),
    }
    runs = race(commands, options.rounds, before="rm -rf segmented peer-masks")
    print("  MP/s: " + ", ".join(f"{megapixels / run.seconds:.1f}" for run in runs.values()))


if "small" in options.parts:
    small = repeated("cracks", sorted(DATA.glob("crackforest/*/images/*")), options.pictures)
    beside_the_peer(f"{options.pictures} of crackforest, 480 x 320", str(small), options.pictures * 0.48 * 0.32)
if "large" in options.parts:
    large = mosaic("crackforest", 6000, options.photos)
    beside_the_peer("mosaics of crackforest, 6000 x 6000", large, 36 * options.photos)
if "filter" in options.parts:
    cars, names = model("car-parts"), ["--target", "light", "--context", "bumper,hood,tailgate"]
    folders = {
        "1,000 of car-parts, 512 x 512": repeated("cars", sorted(DATA.glob("car-parts/*/images/*")), 1000),
        "8 mosaics of car-parts, 6000 x 6000": mosaic("car-parts", 6000, 8),
    }
    for title, folder in folders.items():
        print(title)
        commands = {
            "inspect segment": [INSPECT, "segment", folder, "regions.jsonl", "--model", cars],
            "inspect topo-filter": [INSPECT, "topo-filter", "regions.jsonl", "kept.jsonl", *names],
            "inspect convert: reading and writing alone": [INSPECT, "convert", "regions.jsonl", "kept.jsonl"],
        }
        race(commands, options.rounds)
