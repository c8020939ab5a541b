"""The crane steel paper's student on surface-patches, at several weights of its teacher, for equal steps."""

import argparse
import json
import statistics
from concurrent.futures import ThreadPoolExecutor

from class_sets import surface_patches
from common import INSPECT, timed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--backbone", default="resnet18.a1_in1k", help="the teacher, which is fine-tuned once for all")
parser.add_argument("--jobs", type=int, default=1, help="trainings at once, for a GPU")
options = parser.parse_args()
train, val = (surface_patches() / part for part in ("train", "val"))
threads = ["--threads", 1] * (options.jobs > 1)


def accuracy(model: str, *settings: object) -> float:
    timed([INSPECT, "train", "classify", train, model, "--val", val, *settings, *threads])
    timed([INSPECT, "classify", val, f"{model}.json", "--model", model])
    return json.loads(timed([INSPECT, "evaluate", f"{model}.json", "--truth", val, "--json"]).output)["accuracy"]


print(f"teacher   {accuracy('teacher.model', '--backbone', options.backbone, '--epochs', 8):.3f}", flush=True)
paper = "--preset", "crane-steel", "--teacher", "teacher.model", "--epochs", options.epochs
with ThreadPoolExecutor(options.jobs) as pool:
    runs = {
        beta: [
            pool.submit(accuracy, f"student-{beta}-{seed}.model", *paper, "--beta", beta, "--seed", seed)
            for seed in range(options.seeds)
        ]
        for beta in (0, 0.2, 0.5)
    }
    for beta, students in runs.items():
        own = [student.result() for student in students]
        print(f"beta {beta:<4} {statistics.mean(own):.3f}  ({', '.join(f'{each:.3f}' for each in own)})", flush=True)
