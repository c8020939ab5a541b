"""mIoU by minutes of training: inspect with default settings, and DeepLabV3+ on a pretrained ResNet-18."""

import argparse
import json
import re

from common import DATA, INSPECT, WORK, Run, peer, timed

from inspectcli import load_model

PEER_SCALES = {"crackforest": 1, "corrosion-masks": 0.4, "car-parts": 0.625}
"""The peer is given pictures about as large as inspect chooses for itself."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sets", nargs="*", default=list(PEER_SCALES))
parser.add_argument("--minutes", type=float, nargs="*", default=[5], help="inspect's trainings")
parser.add_argument("--peer-minutes", type=float, default=5, help="0 leaves the peer out")
parser.add_argument("--backbone", help="train inspect on this pretrained timm model instead")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()


def report(name: str, who: str, run: Run, found: str) -> None:
    command = [INSPECT, "evaluate", found, "--truth", DATA / name / "val", "--task", "segment", "--json"]
    figures = json.loads(timed(command).output)
    shown = "  ".join(f"{key} {figures[key] or 0:.3f}" for key in ("miou", "tolerant_f1", "precision", "recall"))
    print(f"{name:16} {who:24} {run.seconds:5.0f} s {run.megabytes:5.0f} MB  {shown}", flush=True)


for name in options.sets:
    train, val = DATA / name / "train", DATA / name / "val"
    for minutes in options.minutes:
        model = WORK / f"{name}-{minutes:g}{options.backbone or ''}.model"
        extra = ["--seed", options.seed, *(["--backbone", options.backbone] if options.backbone else [])]
        run = timed([INSPECT, "train", "segment", train, model, "--val", val, "--minutes", minutes, *extra])
        timed([INSPECT, "segment", val, "found.json", "--model", model])
        report(name, f"inspect {options.backbone or ''}", run, "found.json")
        along = re.findall(r"% +(\d+:\d\d) .* miou ([\d.]+)", run.messages)
        print("  on the way:", ", ".join(f"{miou} at {time}" for time, miou in along), flush=True)
        print(
            "  "
            + "; ".join(f"{key} {load_model(model).manifest.training[key]}" for key in ("steps", "batch", "window"))
        )
    if options.peer_minutes:
        out = f"deeplab-{name}"
        run = timed(peer("deeplab.py", "train", DATA / name, options.peer_minutes, PEER_SCALES.get(name, 1), out))
        report(name, f"DeepLabV3+, {run.output.decode().strip()}", run, out)
