"""The missing-pin chain on real pictures: mIoU with grid crop and gamma on and off, and what topo-filter changes."""

import argparse
import json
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
parser.add_argument("--minutes", type=float, default=1, help="for each of the four trainings of a set")
parser.add_argument("--model", help="only filter, with this model")
options = parser.parse_args()


def figures(found: str, name: str) -> dict[str, Any]:
    return json.loads(timed([INSPECT, "evaluate", found, "--truth", DATA / name / "val", "--json"]).output)


def trained(name: str, crop: bool, gamma: bool) -> str:
    model = str(WORK / f"{name}-crop{crop:d}-gamma{gamma:d}.model")
    stages = [f"{INSPECT} {'enhance' if gamma else 'convert'} {DATA / name / 'train'}"]
    stages += [f"{INSPECT} crop --mode grid --size {TILES[name]} --whole"] * crop
    stages += [f"{INSPECT} train segment - {model} --val {DATA / name / 'val'} --minutes {options.minutes}"]
    timed(" | ".join(stages))
    timed([INSPECT, "segment", DATA / name / "val", "regions.json", "--model", model])
    print(f"  grid crop {crop!s:5}  gamma {gamma!s:5}  miou {figures('regions.json', name)['miou']:.3f}", flush=True)
    return model


for name in options.sets:
    lit = timed(f"{INSPECT} enhance {DATA / name / 'train'} | grep -ac '\"enhanced\":true' || true").output.decode()
    print(f"{name}: gamma changes {lit.strip()} training pictures")
    models = [options.model] if options.model else [trained(name, c, g) for c in (False, True) for g in (False, True)]
    timed([INSPECT, "segment", DATA / name / "val", "regions.json", "--model", models[0]])
    for target, context in RULES[name].items():
        rule = ["--target", target, "--context", context]
        timed([INSPECT, "topo-filter", "regions.json", "kept.json", *rule])
        timed([INSPECT, "topo-filter", "regions.json", "strict.json", *rule, "--strict"])
        for title, found in {"before": "regions.json", "after": "kept.json", "--strict": "strict.json"}.items():
            own = figures(found, name)["classes"][target]
            shares = "  ".join(f"{key} {own[key] or 0:.3f}" for key in ("precision", "recall"))
            print(f"  {target} at {context}, {title:8}  {shares}  of {own['objects']}, {own['false_alarms']} false")
