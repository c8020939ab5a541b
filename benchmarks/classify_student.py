"""The crane steel paper's student on surface-patches, at several weights of its teacher, for equal steps."""

import argparse
import statistics

from class_sets import surface_patches
from common import WORK

import inspectcli

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--teacher", default=WORK / "surface-patches.model", help="default: classify_accuracy.py's model")
options = parser.parse_args()
train, val = (surface_patches() / part for part in ("train", "val"))


def accuracy(beta: float, seed: int) -> float:
    model, paper = WORK / "student.model", {"preset": "crane-steel", "teacher": options.teacher, "beta": beta}
    inspectcli.train("classify", train, model, val=val, epochs=options.epochs, seed=seed, **paper)
    return inspectcli.evaluate(inspectcli.classify(inspectcli.read(val), model), inspectcli.read(val))["accuracy"]


for beta in (0, 0.2, 0.5):
    own = [accuracy(beta, seed) for seed in range(options.seeds)]
    print(f"beta {beta:<4} {statistics.mean(own):.3f}  ({', '.join(f'{each:.3f}' for each in own)})", flush=True)
