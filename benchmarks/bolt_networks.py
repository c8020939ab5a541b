"""The three pair networks beside the default: `python benchmarks/bolt_networks.py [NAME...] [--minutes N]`.

Each network learns for that long from unlabelled synthetic close-ups, and is then judged alone, by its own threshold,
on other bolts that were photographed twice.
"""

import argparse

import numpy as np
from bolt_accuracy import LIMIT, judged, write_pairs
from common import INSPECT, WORK, timed

import inspectcli

RECIPES = {
    "plain": "--arch plain",
    "se-resnext50": "--preset bolt",
    "siamese-resnet50": "--preset bolt --arch siamese-resnet50",
}


def show(name: str, truth: np.ndarray, alarms: np.ndarray) -> None:
    hits = (truth & alarms).sum()
    precision = hits / max(alarms.sum(), 1)
    print(f"  {name:34} precision {precision:.3f}  recall {hits / truth.sum():.3f} ({hits} of {truth.sum()})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=["default", *RECIPES])
    parser.add_argument("--minutes", type=float, default=2)
    given = parser.parse_args()
    learnt, tested = write_pairs(400, 1), write_pairs(1000, 2027)
    for name in given.names or ["default", *RECIPES]:
        model = None
        if name in RECIPES:
            path = WORK / f"pair-{name}.model"
            timed(f"{INSPECT} train pair {learnt / 'before'} {path} {RECIPES[name]} --minutes {given.minutes}")
            model = inspectcli.load_model(path)
        rows = judged(tested / "visit2.json", [tested / "visit1.json"], tested / "truth.json", model=model)
        truth = np.array([abs(turn) > LIMIT for turn, _ in rows])
        if model:
            scores, manifest = np.array([own.get("loose_score", 0) for _, own in rows]), model.manifest
            show(f"{name}, {manifest.training['epochs']} epochs", truth, scores >= manifest.thresholds["loose"])
        loose = np.array([own["status"] == "loose" for _, own in rows])
        show("  with the default, as in --model" if model else name, truth, loose)
