"""AP after some minutes of training: inspect with default settings, and Ultralytics YOLO26n from scratch."""

import argparse
import json

from common import DATA, INSPECT, WORK, peer, timed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("set", nargs="?", default="neu-det")
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--peer-size", type=int, default=224, help="the peer's input size; 0 leaves the peer out")
options = parser.parse_args()
train, val = (DATA / options.set / f"{part}.json" for part in ("train", "val"))


def report(name: str, seconds: float, megabytes: float, found: str) -> None:
    figures = json.loads(timed([INSPECT, "evaluate", found, "--truth", val, "--json"]).output)
    print(
        f"{name:24} {seconds:6.0f} s {megabytes:6.0f} MB  AP50 {figures['ap50']:.3f}  AP {figures['ap']:.3f}",
        flush=True,
    )


model = WORK / f"{options.set}.model"
run = timed(
    [INSPECT, "train", "detect", train, model, "--val", val, "--minutes", options.minutes, "--seed", options.seed]
)
timed([INSPECT, "detect", val, "found.json", "--model", model, "--min-score", 0.001])
print(run.messages, end="")
report("inspect", run.seconds, run.megabytes, "found.json")
if options.peer_size:
    run = timed(peer("yolo_train.py", train, val, options.minutes, options.peer_size, f"yolo-{options.set}"))
    report("YOLO26n, from scratch", run.seconds, run.megabytes, f"yolo-{options.set}/results.json")
