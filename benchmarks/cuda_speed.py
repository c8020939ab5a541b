"""Each task on a CUDA card: the samples a second of `train`, and whole commands beside the CPU and Ultralytics."""

import argparse
import json
from pathlib import Path

import cv2
from bolt_accuracy import write_pairs
from common import DATA, INSPECT, WORK, peer, race, repeated, timed

TASKS = ["detect", "segment", "classify", "deblur", "pair"]
CABLE = DATA / "cable-damage"


def many(folder: Path, count: int) -> Path:
    return repeated(f"cuda-{folder.parent.parent.name}-{folder.name}", sorted(folder.rglob("*.[jp][pn]g")), count)


def job(task: str, count: int) -> tuple[list[object], str]:
    """DATA and options for training, and the arguments to run the model with."""
    if task == "detect":
        return [CABLE / "train.json", "--val", CABLE / "val.json", "--size", 640], str(many(CABLE / "images", count))
    if task == "deblur":
        (smeared := WORK / "cuda-smeared").mkdir(parents=True, exist_ok=True)
        for path in sorted((CABLE / "images").iterdir())[:20]:
            cv2.imwrite(smeared / path.name, cv2.blur(cv2.resize(cv2.imread(path), (1280, 720)), (13, 1)))
        return [CABLE / "train.json", "--val", CABLE / "val.json"], str(many(smeared, count // 10))
    if task == "pair":
        bolts = write_pairs(200, 1)
        return [bolts / "before"], f"{bolts}/visit2.json --history {bolts}/visit1.json"
    own = DATA / {"segment": "crackforest", "classify": "surface-patches"}[task]
    pictures = own / "val/images" if task == "segment" else own / "val"
    return [own / "train", "--val", own / "val"], str(many(pictures, count))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", nargs="*", default=TASKS)
parser.add_argument("--minutes", type=float, default=0.5)
parser.add_argument("--pictures", type=int, default=3000)
options = parser.parse_args()

for task in options.tasks:
    ((data, *rest), source), model = job(task, options.pictures), WORK / f"cuda-{task}.model"
    run = timed([INSPECT, "train", task, data, model, *rest, "--minutes", options.minutes, "--device", "cuda"])
    training = json.loads(timed([INSPECT, "info", model, "--json"]).output)["training"]
    print(f"train {task}: {training['steps']} steps of {training['batch']} in {run.seconds:.0f} s;", end=" ")
    print(run.messages.splitlines()[-1].partition(".model: ")[2])
    command = f"{INSPECT} {task} {source} --model {model} --device %s | wc -c"
    commands: dict = {f"{task} on {device}": command % device for device in ("cuda", "cpu")}
    if task == "detect":
        commands["YOLO26n on the card, batches of 32"] = peer("yolo_cuda.py", 32, source)
    race(commands, 1)
