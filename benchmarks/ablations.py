"""The detector papers' ablations at equal epochs: squeeze-and-excitation, fitted anchors and the perspective warp."""

import argparse

from common import DATA, WORK

import inspectcli

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("set", nargs="?", default="neu-det")
parser.add_argument("--epochs", type=int, default=8)
parser.add_argument("--size", type=int, default=128)
parser.add_argument("--width", type=float, default=0.25)
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--threads", type=int)
options = parser.parse_args()

tiny = {"arch": "yolov3-tiny-se", "perspective": 0.1}
RUNS = {
    "yolov3-tiny-se": tiny,
    "  without SE": tiny | {"arch": "yolov3-tiny"},
    "  with COCO's anchors": tiny | {"anchors": "coco"},
    "  without the warp": tiny | {"perspective": 0},
    "  by --preset wire-rope": {"preset": "wire-rope"},
    "yolov4-se": {"arch": "yolov4-se", "width": options.width / 2},
    "  without SE ": {"arch": "yolov4", "width": options.width / 2},
    "plain": {"width": None},
}
shared = {name: getattr(options, name) for name in ("epochs", "size", "width", "threads")}
train, val = (inspectcli.read(DATA / options.set / f"{part}.json").collect() for part in ("train", "val"))
WORK.mkdir(exist_ok=True)
for name, settings in RUNS.items():
    models = (
        inspectcli.train("detect", train, WORK / "ablation.model", val=val, seed=seed, **shared | settings)
        for seed in range(options.seeds)
    )
    scores = [model.manifest.validation["ap50_by_precision"]["fp32"] for model in models]
    print(f"{name:26} AP50", *(f"{score:.3f}" for score in scores), flush=True)
