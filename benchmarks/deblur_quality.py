"""`deblur`: its gain on known blur, what it does to sharp pictures, and real blur to look at."""

import argparse
import json
import sys
from collections import Counter

import cv2
import numpy as np
from common import DATA, HERE, INSPECT, WORK, timed

import inspectcli
from inspectcli import Header, Record, Stream
from inspectcli.core.pixels import fitted_size, resize
from inspectcli.metrics.pictures import psnr
from inspectcli.ops.blur import kernels, simulate

sys.path.append(str(HERE.parent / "samples"))
import ropes

ROPES = "synthetic ropes"
SHARP_SETS = [
    "bolt-pairs/before", "cable-damage/images", "car-parts/val/images", "corrosion-masks/val/images",
    "crackforest/val/images", "insulator-defects/images", "levin/sharp", "lol/reference", "neu-det/images",
    "real-blur/sharp", "surface-patches/val", "ttpla-sample/train/images", ROPES,
]  # fmt: skip


def spread(folder: str, count: int) -> list[np.ndarray]:
    if folder == ROPES:
        rng = np.random.default_rng(options.seed)
        return [ropes.rope_photo(rng, 960, 720)[0] for _ in range(count)]
    records = list(inspectcli.read(DATA / folder, format="pictures"))
    chosen = np.unique(np.linspace(0, len(records) - 1, count).astype(int))
    return [inspectcli.load_rgb(records[index]) for index in chosen]


def deblurred(pictures: list[np.ndarray]) -> list[Record]:
    records = [Record(str(number), None, *each.shape[1::-1], pixels=each) for number, each in enumerate(pictures)]
    return list(inspectcli.deblur(Stream(Header(), records), options.model))


def actions(records: list[Record]) -> str:
    return ", ".join(
        f"{count} {name}" for name, count in Counter(r.attributes["blur"]["action"] for r in records).items()
    )


def levin() -> None:
    for name, options in {"blurred": None, "blind": [], "--kernel": ["--kernel", DATA / "levin/kernels"]}.items():
        result = DATA / "levin/blurred" if options is None else WORK / f"levin-{name.strip('-')}"
        if options is not None:
            timed([INSPECT, "deblur", DATA / "levin/blurred", result, *options])
        scoring = ["--truth", DATA / "levin/sharp", "--align", 8, "--border", 20, "--json"]
        figures = json.loads(timed([INSPECT, "evaluate", result, *scoring]).output)
        print(f"levin {name:10} {figures['psnr']:.2f} dB  SSIM {figures['ssim']:.3f}", flush=True)


def sharp() -> None:
    def squeezed(pixels: np.ndarray) -> np.ndarray:
        return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_COLOR)

    def enlarged(pixels: np.ndarray) -> np.ndarray:
        return cv2.resize(pixels[:720, :960], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)

    for folder in SHARP_SETS:
        originals = spread(folder, options.count)
        few = originals[::5]
        for name, pictures in {
            "as it is": originals,
            "quality 50": map(squeezed, few),
            "x 2": map(enlarged, few),
        }.items():
            done = deblurred(pictures := list(pictures))
            worst = min(psnr(before, after.pixels) for before, after in zip(pictures, done, strict=True))
            print(f"{folder:28} {name:11} {actions(done):36} lowest {worst:.1f} dB", flush=True)


def synthetic() -> None:
    """Camera noise and JPEG included, as `train deblur` makes them."""
    rng = np.random.default_rng(options.seed)
    folders = ("cable-damage/images", "corrosion-masks/val/images", "insulator-defects/images", "car-parts/val/images")
    truth = [each for folder in (*folders, ROPES) for each in spread(folder, max(2, options.count // 8))]
    truth = [resize(each, *fitted_size(*each.shape[1::-1], min(960, max(each.shape)))) for each in truth]
    for name, make in {
        "smear, 7 to 27 px": lambda: kernels.line(rng.uniform(7, 27), rng.uniform(0, 180)),
        "shake, 7 to 27 px": lambda: kernels.shake(rng, rng.uniform(7, 27)),
        "defocus, 5 to 11 px": lambda: kernels.disc(rng.uniform(5, 11)),
    }.items():
        done = deblurred(blurred := [simulate.photographed(each, make(), rng) for each in truth])
        gains = [
            psnr(true, after.pixels) - psnr(true, was) for true, was, after in zip(truth, blurred, done, strict=True)
        ]
        print(f"{name:20} {actions(done):36} gain: mean {np.mean(gains):.2f} dB, worst {min(gains):.2f}", flush=True)


def real() -> None:
    for folder in ("real-blur/blurred", "real-blur/no-reference", "rope-frames/sequence"):
        done = inspectcli.deblur(inspectcli.read(DATA / folder), options.model).collect()
        inspectcli.write(done, WORK / "looks" / folder)
        print(f"{folder:24} {actions(list(done))}; look at {WORK / 'looks' / folder}", flush=True)


PARTS = {part.__name__: part for part in (levin, sharp, synthetic, real)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", choices=PARTS)
parser.add_argument("--count", type=int, default=40, help="pictures of each set")
parser.add_argument("--model", type=WORK.joinpath, help="from deblur_model.py, for all parts but levin")
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
for part in options.parts or PARTS:
    PARTS[part]()
