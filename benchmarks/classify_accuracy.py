"""Errors after the same minutes: `train classify` with default settings, and timm's pretrained ResNet-18 fine-tuned."""

import argparse
import json
import re

from class_sets import SETS
from common import INSPECT, WORK, peer, timed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("set", nargs="?", default="surface-patches", choices=SETS)
parser.add_argument("--minutes", type=float, default=2, help="0 leaves inspect out")
parser.add_argument("--peer-minutes", type=float, default=2, help="0 leaves the peer out")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--backbone", help="train ours on this pretrained backbone")
options = parser.parse_args()
make, size = SETS[options.set]
train, val, model = make() / "train", make() / "val", WORK / f"{options.set}.model"


def report(name: str, seconds: float, figures: dict) -> None:
    errors = f"{figures['errors']} errors in {figures['pictures']}"
    print(f"{options.set:16} {name:24} {seconds:5.0f} s  accuracy {figures['accuracy']:.3f}  {errors}", flush=True)


if options.minutes:
    chosen = ["--minutes", options.minutes, "--seed", options.seed]
    chosen += ["--backbone", options.backbone] if options.backbone else []
    run = timed([INSPECT, "train", "classify", train, model, "--val", val, *chosen])
    timed([INSPECT, "classify", val, "found.json", "--model", model])
    figures = json.loads(timed([INSPECT, "evaluate", "found.json", "--truth", val, "--json"]).output)
    report("inspect", run.seconds, figures)
    print("  on the way:", ", ".join(re.findall(r"% .* accuracy ([\d.]+)", run.messages)), flush=True)
if options.peer_minutes:
    run = timed(peer("timm_train.py", train, val, options.peer_minutes, size, options.seed))
    report(f"ResNet-18 at {size} px", run.seconds, json.loads(run.output))
