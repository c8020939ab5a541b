"""Each task on a CUDA card: the samples a second of `train`, and whole commands beside the CPU and Ultralytics."""

import argparse
import json

from bolt_accuracy import write_pairs
from common import DATA, INSPECT, WORK, peer, race, repeated, timed

cable = DATA / "cable-damage"
SOURCES = {
    "detect": [cable / "train.json", "--val", cable / "val.json", "--size", 640],
    "segment": [DATA / "crackforest/train", "--val", DATA / "crackforest/val"],
    "classify": [DATA / "surface-patches/train", "--val", DATA / "surface-patches/val"],
    "deblur": [cable / "train.json", "--val", cable / "val.json"],
    "pair": [WORK / "pairs-400-1/before"],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", nargs="*", default=list(SOURCES))
parser.add_argument("--minutes", type=float, default=0.5)
parser.add_argument("--pictures", type=int, default=3000)
options = parser.parse_args()
folder = repeated("cable", sorted((cable / "images").iterdir()), options.pictures)

for task in options.tasks:
    (data, *rest), model = SOURCES[task], WORK / f"cuda-{task}.model"
    run = timed([INSPECT, "train", task, data, model, *rest, "--minutes", options.minutes, "--device", "cuda"])
    training = json.loads(timed([INSPECT, "info", model, "--json"]).output)["training"]
    print(f"train {task}: {training['steps']} steps of {training['batch']} in {run.seconds:.0f} s;", end=" ")
    print(run.messages.splitlines()[-1].partition(".model: ")[2])
    command = f"{INSPECT} {task} {folder} --model {model} --device %s | wc -c"
    commands: dict = {f"{task} on {device}": command % device for device in ("cuda", "cpu")}
    if task == "detect":
        commands["YOLO26n on the card, batches of 32"] = peer("yolo_cuda.py", 32, folder)
    race(commands, 1)
