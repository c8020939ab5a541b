"""Synthetic inputs for `everything.py`, at sizes and seeds that nothing was tuned on, and a model for each task."""

import sys
from pathlib import Path

import numpy as np
from common import HERE, INSPECT, WORK, timed

sys.path.append(str(HERE.parent / "samples"))
import bolts
import fittings
import rope_video
import ropes
import steel

SIZE = 1120, 840
MODELS = WORK / "everything-models"


def models() -> None:
    if (MODELS / "classify.model").exists():
        return
    sources = {
        "detect": (ropes.write_set(MODELS / "ropes", "train", 100, 71, SIZE), "--size 640 --epochs 12"),
        "segment": (fittings.write_set(MODELS / "fittings", 24, 72, SIZE), "--epochs 25"),
        "classify": (steel.write_blocks(MODELS / "steel", 60, 73), "--epochs 10"),
    }
    for task, (source, options) in sources.items():
        timed(f"{INSPECT} train {task} {source} {MODELS / task}.model {options}")


def inputs(count: int) -> Path:
    """A folder with `count` photos of each kind, a video of about three times as many frames, and what is found."""
    folder, rng = WORK / f"everything-{count}", np.random.default_rng(count)
    if (folder / "frames.jsonl").exists():
        return folder
    models()
    ropes.write_set(folder, "labels", count, count, SIZE)
    fittings.write_set(folder / "fittings", count, count, SIZE)
    steel.write_frames(folder, "steel", count, count, SIZE)
    parts = [bolts.new_part(rng) for _ in range(count // 10)]
    bolts.write_visits(folder / "bolts", [[part, part.changed({0: 20})] for part in parts], count)
    rope_video.Run(defects=count // 5, seed=count, size=(640, 480)).write(folder / "rope.mp4")
    detect = f"--model {MODELS}/detect.model"
    for line in (
        f"detect labels.json found.json {detect}",
        f"detect labels.json guesses.json {detect} --min-score 0.001",
        f"segment fittings/images regions.jsonl --model {MODELS}/segment.model",
        "crop labels.json crops.jsonl --size 640",
        f"detect rope.mp4 frames.jsonl {detect}",
    ):
        timed(f"cd {folder}; {INSPECT} {line}")
    return folder
