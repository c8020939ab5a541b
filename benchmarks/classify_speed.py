"""`classify` and `classify --scan`, through the command, a pipe and Python, beside the same job in torch."""

import argparse
import sys

from class_sets import surface_patches
from common import HERE, INSPECT, WORK, peer, race, repeated, timed

sys.path.append(str(HERE.parent / "samples"))
import steel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--frames", type=int, default=100)
parser.add_argument("--pictures", type=int, nargs="*", default=[10, 3000], help="of 96 px, classified whole")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--prepare", action="store_true", help="only make the frames and the models")
options = parser.parse_args()

folder = WORK / "steel"
if not (folder / "frames.json").exists():
    steel.write_blocks(folder / "train", 120, seed=1)
    steel.write_blocks(folder / "val", 30, seed=2)
    steel.write_frames(folder, "frames", 4, seed=3)
for name, settings in {"student": ["--preset", "crane-steel"], "default": ["--size", 96]}.items():
    if not (model := folder / f"{name}.model").exists():
        timed(
            [INSPECT, "train", "classify", folder / "train", model, "--val", folder / "val", "--epochs", 20, *settings]
        )
if options.prepare:
    sys.exit()


def ways(source: object, name: str, scan: bool) -> dict:
    model, flag = folder / f"{name}.model", " --scan" * scan
    code = f"import inspectcli as i; i.write(i.classify(i.read('{source}'), '{model}', scan={scan}), 'found.json')"
    return {
        f"{name}": f"{INSPECT} classify {source} found.json --model {model}{flag}",
        f"{name}, in a pipe": f"{INSPECT} convert {source} | {INSPECT} classify --model {model}{flag} > found.jsonl",
        f"{name}, from Python": [sys.executable, "-c", code],
    }


frames = repeated("frames", sorted((folder / "frames").iterdir()), options.frames)
print(f"--scan on {options.frames} synthetic JPEG frames of 2048 x 4096")
commands = ways(frames, "student", True) | {"default": ways(frames, "default", True)["default"]}
commands["ResNet-18 in torch, 5 x 10 blocks"] = peer("timm_classify.py", frames, 5, 10)
runs = race(commands, options.rounds)
print("  frames a second:", "; ".join(f"{name} {options.frames / run.seconds:.1f}" for name, run in runs.items()))
for count in options.pictures:
    patches = repeated("patches", sorted(surface_patches().glob("val/*/*")), count)
    print(f"{count} pictures of 96 px")
    race(
        ways(patches, "default", False) | {"ResNet-18 in torch": peer("timm_classify.py", patches, 1, 1)},
        options.rounds,
    )
