"""The missing-pin chain on real pictures: mIoU with grid crop and gamma on and off, and what topo-filter changes."""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

from common import DATA, INSPECT, WORK, timed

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
parser.add_argument("--jobs", type=int, default=1, help="trainings at once, for a GPU")
parser.add_argument("--model", help="only filter, with this model")
options = parser.parse_args()


def figures(found: str, name: str) -> dict[str, Any]:
    return json.loads(timed([INSPECT, "evaluate", found, "--truth", DATA / name / "val", "--json"]).output)


def trained(name: str, crop: bool, gamma: bool, seed: int) -> tuple[str, float]:
    """A model and its mIoU. A crop is one picture of an epoch, so the epochs differ and the samples do not."""
    model = WORK / f"{name}-crop{crop:d}-gamma{gamma:d}-{seed}.model"
    pictures = f"{INSPECT} {'enhance' if gamma else 'convert'} {DATA / name / 'train'}"
    pictures += f" | {INSPECT} crop --mode grid --size {TILES[name]} --whole" * crop
    epochs = round(
        options.samples / int(timed(f'{pictures} | grep -a \'"type":"record\' | grep -vac placeholder').output)
    )
    settings = f"--val {DATA / name / 'val'} --epochs {epochs} --seed {seed}" + " --threads 1" * (options.jobs > 1)
    timed(f"{pictures} | {INSPECT} train segment - {model} {settings}")
    timed([INSPECT, "segment", DATA / name / "val", f"{model}.json", "--model", model])
    return str(model), figures(f"{model}.json", name)["miou"]


def ablation(name: str) -> str:
    """Print the table, and return a model of the whole pictures as they are."""
    lit = timed(f"{INSPECT} enhance {DATA / name / 'train'} | grep -ac '\"enhanced\":true' || true").output.decode()
    print(f"{name}: gamma changes {lit.strip()} training pictures")
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = {
            way: [pool.submit(trained, name, *way, seed) for seed in range(options.seeds)]
            for way in product((False, True), repeat=2)
        }
        for (crop, gamma), own in runs.items():
            scores = ", ".join(f"{run.result()[1]:.3f}" for run in own)
            print(f"  grid crop {crop!s:5}  gamma {gamma!s:5}  miou {scores}", flush=True)
    return runs[False, False][0].result()[0]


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
