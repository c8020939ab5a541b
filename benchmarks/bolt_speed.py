"""One train through `pair`, beside SE-ResNeXt-50 in torch: `python benchmarks/bolt_speed.py [PHOTOS]`."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from common import HERE, INSPECT, WORK, peer, race, timed

import inspectcli

sys.path.append(str(HERE.parent / "samples"))
import bolts

VISITS = 6


def write_train(photos: int) -> list[Path]:
    """Six visits to a train. 48 photos hold 548 bolts, of which one in 25 has turned by the last visit."""
    folder, rng = WORK / f"bolt-train-{photos}", np.random.default_rng(0)
    if not (folder / f"visit{VISITS}.json").exists():
        parts = (bolts.new_part(rng, 2048, 12 if n % 12 < 5 else 11, rng.uniform(24, 44)) for n in range(photos))
        stories = [
            [part] * (VISITS - 1) + [part.changed({n: 15 for n in range(12) if rng.random() < 0.04})] for part in parts
        ]
        bolts.write_visits(folder, stories, 0, bolts.Conditions(tilt=10, roll=3))
    return [folder / f"visit{number}.json" for number in range(1, VISITS + 1)]


if __name__ == "__main__":
    *history, today = write_train(int(sys.argv[1]) if sys.argv[1:] else 48)
    options = " ".join(f"--history {visit}" for visit in history)
    runs = race(
        {
            "inspect pair": f"{INSPECT} pair {today} judged.json {options}",
            "in a pipe": f"{INSPECT} convert {today} | {INSPECT} pair {options} > /dev/null",
        },
        rounds=1,
    )
    start = time.perf_counter()
    found = [own for record in inspectcli.pair(inspectcli.read(today), history) for own in record.findings.attributes]
    print(f"  {'the Python API':44} {time.perf_counter() - start:8.2f} s")
    scores = json.loads(timed(f"{INSPECT} evaluate judged.json --truth {today.with_name('truth.json')} --json").output)
    print({key: scores[key] for key in ("precision", "recall", "unsure", "angle_error")})
    ours = len(found) * len(history) / runs["inspect pair"].seconds
    print(f"{len(found)} bolts: {ours:.0f} pairs/s, with start-up, decoding and registration")
    for size, theirs in json.loads(timed(peer("pair_network.py")).output).items():
        print(f"SE-ResNeXt-50 alone at {size} px: {theirs:.1f} pairs/s, so {ours / theirs:.1f}x")
