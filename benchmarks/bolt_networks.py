"""The three pair networks beside the default: `python benchmarks/bolt_networks.py [BUDGET...]`.

BUDGET is options of `inspect train`; the default is `--minutes 3`. Each network learns on it from unlabelled
synthetic close-ups, and is then judged alone, by its own threshold, on other bolts that were photographed twice.
"""

import sys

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
    print(f"  {name:34} precision {hits / max(alarms.sum(), 1):.3f}  recall {hits / truth.sum():.3f}", flush=True)


if __name__ == "__main__":
    budget = " ".join(sys.argv[1:]) or "--minutes 3"
    learnt, tested = write_pairs(400, 1), write_pairs(1000, 2027)
    for number, name in enumerate(RECIPES):
        model = WORK / f"pair-{name}.model"
        timed(f"{INSPECT} train pair {learnt / 'before'} {model} {RECIPES[name]} {budget}")
        manifest = inspectcli.load_model(model).manifest
        rows = judged(tested / "visit2.json", [tested / "visit1.json"], tested / "truth.json", model=model)
        truth = np.array([abs(turn) > LIMIT for turn, _ in rows])
        if not number:
            show(
                "the default",
                truth,
                np.array(
                    [(own["reason"] or "").startswith("has turned") and own["status"] == "loose" for _, own in rows]
                ),
            )
        scores = np.array([own.get("loose_score", 0) for _, own in rows])
        show(f"{name}, {manifest.training['epochs']} epochs", truth, scores >= manifest.thresholds["loose"])
        show("  with the default, as in --model", truth, np.array([own["status"] == "loose" for _, own in rows]))
