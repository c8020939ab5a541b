"""The missing-pin chain on real pictures: mIoU with grid crop and gamma on and off, and what topo-filter changes."""

import argparse
import json
from itertools import product
from typing import Any

from common import DATA, INSPECT, WORK, timed

import inspectcli

RULES = {
    "car-parts": {"light": "bumper,hood,tailgate", "mirror": "door,glass"},
    "ttpla-sample": {"cable": "tower"},
}
TILES = {"car-parts": 342, "ttpla-sample": 467}
"""Two thirds of the pictures' side, so that a grid has four tiles."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sets", nargs="*", default=list(RULES))
parser.add_argument("--samples", type=int, default=8000, help="the windows that each training learns from")
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--model", help="only filter, with this model")
options = parser.parse_args()


def figures(found: str, name: str) -> dict[str, Any]:
    return json.loads(timed([INSPECT, "evaluate", found, "--truth", DATA / name / "val", "--json"]).output)


def pictures(name: str, crop: bool, gamma: bool) -> inspectcli.Stream:
    stream = inspectcli.read(DATA / name / "train")
    stream = inspectcli.enhance(stream) if gamma else stream
    return (inspectcli.crop(stream, size=TILES[name], whole=True) if crop else stream).collect()


def ablation(name: str) -> str:
    """Print the table, and return a model of the whole pictures as they are."""
    val = DATA / name / "val"
    lit = sum("enhanced" in record.attributes for record in pictures(name, False, True).records())
    print(f"{name}: gamma changes {lit} training pictures")
    for crop, gamma, seed in product((False, True), (False, True) if lit else (False,), range(options.seeds)):
        model, data = WORK / f"{name}-crop{crop:d}-gamma{gamma:d}-{seed}.model", pictures(name, crop, gamma)
        # A crop is one picture of an epoch, so the epochs differ and the samples do not.
        count = sum(not record.placeholder for record in data.records())
        epochs = max(1, round(options.samples / count))
        plan = inspectcli.train("segment", data, model, val=val, epochs=epochs, seed=seed).manifest
        miou = inspectcli.evaluate(inspectcli.segment(inspectcli.read(val), model), inspectcli.read(val))["miou"]
        size = f"{epochs} epochs of {count} at {plan.input_size} px, in windows of {plan.training['window']}"
        print(f"{name}  grid crop {crop!s:5}  gamma {gamma!s:5}  seed {seed}  miou {miou:.3f}  {size}", flush=True)
    return str(WORK / f"{name}-crop0-gamma0-0.model")


WORK.mkdir(parents=True, exist_ok=True)
for name in options.sets:
    timed([INSPECT, "segment", DATA / name / "val", "regions.json", "--model", options.model or ablation(name)])
    for target, context in RULES[name].items():
        rule = ["--target", target, "--context", context]
        timed([INSPECT, "topo-filter", "regions.json", "kept.json", *rule])
        timed([INSPECT, "topo-filter", "regions.json", "strict.json", *rule, "--strict"])
        for title, found in {"before": "regions.json", "after": "kept.json", "--strict": "strict.json"}.items():
            own = figures(found, name)["classes"][target]
            shares = "  ".join(f"{key} {own[key] or 0:.3f}" for key in ("precision", "recall"))
            print(f"  {target} at {context}, {title:8}  {shares}  of {own['objects']}, {own['false_alarms']} false")
