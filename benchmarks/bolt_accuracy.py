"""How well `pair` measures turns: `python benchmarks/bolt_accuracy.py [PART...] [--count N] [--seed N]`.

The parts are real, worse, pairs and slow.
"""

import argparse
import csv
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import DATA, HERE, WORK

import inspectcli
from inspectcli import Findings
from inspectcli.core.boxes import pairwise_iou

sys.path.append(str(HERE.parent / "samples"))
import bolts

LIMIT, REAL = 4, DATA / "bolt-pairs"

type Shot = tuple[np.ndarray, list[np.ndarray]]
"""A grey photo, and the points of each nut's rim."""


def judged(today: Path, history: list[Path], truth: Path, **options: object) -> list[tuple[float, dict]]:
    """Each true turn, with what `pair` says of that bolt."""
    found = {record.path: record.findings for record in inspectcli.pair(inspectcli.read(today), history, **options)}
    rows = []
    for record in inspectcli.read(truth):
        ours: Findings = found[record.path]
        nearest = pairwise_iou(record.findings.boxes, ours.boxes).argmax(axis=1)
        rows += [
            (own["rotation_deg"], ours.attributes[n])
            for own, n in zip(record.findings.attributes, nearest, strict=True)
        ]
    return rows


def figures(name: str, rows: list[tuple[float, dict]]) -> None:
    truth = np.array([turn for turn, _ in rows])
    status = np.array([own["status"] for _, own in rows])
    errors = np.array([np.nan if own["rotation_deg"] is None else own["rotation_deg"] for _, own in rows]) - truth
    whole, sixth = (np.abs((errors + period / 2) % period - period / 2) for period in (360, 60))
    turned, sixths = np.abs(truth) > LIMIT, (truth != 0) & (truth % 60 == 0)
    hits = status == "loose"
    print(
        f"{name}: {len(rows)} bolts, {(status == np.where(turned, 'loose', 'tight')).sum()} right; "
        f"error {np.nanmean(whole):.2f} (median {np.nanmedian(whole):.2f}, modulo 60 {np.nanmean(sixth):.2f}); "
        f"{(whole > 30).sum()} off by over 30; "
        f"recall {hits[turned].mean():.3f}, passed as tight {(status[turned] == 'tight').sum()}; "
        f"false alarms {np.mean(np.isin(status[~turned], ['loose', 'missing'])) if (~turned).any() else 0:.3f}; "
        f"unsure {np.mean(status == 'unsure'):.3f}"
        + (
            f"; recall at multiples of 60 {hits[sixths].mean():.3f}, elsewhere {hits[turned & ~sixths].mean():.3f}"
            if sixths.any()
            else ""
        ),
        flush=True,
    )


def real_pairs() -> Iterator[tuple[str, list[float], list[Shot]]]:
    """Each real pair's name, its nuts' turns, and its two photos."""
    rows = list(csv.DictReader((REAL / "pairs.csv").open()))
    for name in sorted({row["pair"] for row in rows}):
        own, shots = [row for row in rows if row["pair"] == name], []
        for visit in ("before", "after"):
            mask = cv2.imread(REAL / "masks" / visit / f"{name}.png", cv2.IMREAD_UNCHANGED)
            found = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
            rims = [rim[:, 0].astype(np.float32) for rim in found if len(rim) > 100]
            middles = np.array([rim.mean(axis=0) for rim in rims])
            places = [(float(row[f"{visit}_x"]), float(row[f"{visit}_y"])) for row in own]
            photo = cv2.imread(REAL / visit / f"{name}.jpg", cv2.IMREAD_GRAYSCALE)
            shots.append((photo, [rims[np.hypot(*(middles - place).T).argmin()] for place in places]))
        yield name, [float(row["rotation_deg"]) for row in own], shots


def boxes_of(rims: list[np.ndarray]) -> np.ndarray:
    return np.array([[*rim.min(axis=0), *rim.max(axis=0) + 1] for rim in rims])


def paired(*shots: tuple[np.ndarray | Path, np.ndarray | None]) -> list[dict]:
    """What `pair` says of the second picture's boxes, or of the picture as a close-up if it has none."""
    visits = []
    for picture, boxes in shots:
        (record,) = inspectcli.read(picture) if isinstance(picture, Path) else [in_memory(picture)]
        found = Findings.of() if boxes is None else Findings.of(boxes, ["nut"] * len(boxes))
        visits.append(inspectcli.Stream(inspectcli.Header(), [replace(record, status="checked", findings=found)]))
    (record,) = inspectcli.pair(visits[1], visits[0], crops=boxes is None)
    return list(record.findings.attributes)[: 1 if boxes is None else len(boxes)]


def in_memory(photo: np.ndarray) -> inspectcli.Record:
    return inspectcli.Record("a.png", None, *photo.shape[::-1], pixels=photo)


def real() -> None:
    photos, crops = [], []
    for name, turns, (before, after) in real_pairs():
        shots = (REAL / f"before/{name}.jpg", boxes_of(before[1])), (REAL / f"after/{name}.jpg", boxes_of(after[1]))
        photos += zip(turns, paired(*shots), strict=True)
        for nut, turn in enumerate(turns, 1):
            (own,) = paired(*((REAL / f"crops/{visit}/{name}{nut}.jpg", None) for visit in ("before", "after")))
            crops.append((turn, own))
    figures("bolt-pairs, photos", photos)
    figures("bolt-pairs, crops", crops)


def worsened(shot: Shot, across: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A photo as a poorer camera might take it from nearby, with nuts about `across` pixels wide, and loose boxes."""
    photo, rims = shot
    scale = across / np.ptp(rims[0], axis=0).mean() * rng.uniform(0.9, 1.1)
    photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    size = np.array(photo.shape[::-1])
    corners = np.float32(size * [(0, 0), (1, 0), (1, 1), (0, 1)])
    rolled = cv2.transform(corners[None], cv2.getRotationMatrix2D(size / 2, rng.uniform(-6, 6), 0.92))[0]
    matrix = cv2.getPerspectiveTransform(corners, np.float32(rolled + size[0] * rng.uniform(-0.02, 0.02, (4, 2))))
    grey = cv2.warpPerspective(photo, matrix, size, borderMode=cv2.BORDER_REPLICATE) / np.float32(255)
    grey = cv2.GaussianBlur(grey, (0, 0), max(0.3, rng.uniform(0, 0.02) * across)) ** rng.uniform(0.8, 1.25)
    grey = 255 * rng.uniform(0.7, 1.1) * grey + rng.uniform(0, 2.5) * rng.standard_normal(grey.shape, np.float32)
    jpeg = cv2.imencode(".jpg", grey.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    boxes = boxes_of([cv2.perspectiveTransform(np.float32(scale * rim[None]), matrix)[0] for rim in rims])
    slack = 0.07 * across * (rng.uniform(-1, 1, boxes.shape) + (-0.5, -0.5, 0.5, 0.5))
    return cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), boxes + slack


def cut(photo: np.ndarray, box: np.ndarray, side: int) -> np.ndarray:
    return cv2.getRectSubPix(photo, (side, side), ((box[:2] + box[2:]) // 2 + (side - 1) % 2 / 2).tolist())


def worse(count: int, seed: int) -> None:
    """The real pairs over again, each photo worsened in its own way."""
    photos, crops, rng = [], [], np.random.default_rng(seed)
    for _, turns, originals in real_pairs():
        for _ in range(count // 60):
            across = rng.uniform(40, 130)
            shots, side = [worsened(shot, across, rng) for shot in originals], round(across * rng.uniform(1.3, 2.4))
            photos += zip(turns, paired(*shots), strict=True)
            for nut, turn in enumerate(turns):
                crops += [(turn, *paired(*((cut(photo, boxes[nut], side), None) for photo, boxes in shots)))]
    figures("bolt-pairs worsened, photos", photos)
    figures("bolt-pairs worsened, crops", crops)
    by_group(crops, "assumed_upright", (None, True))


def by_group(rows: list[tuple[float, dict]], attribute: str, values: tuple[object, ...]) -> None:
    for value in values:
        if group := [row for row in rows if row[1].get(attribute) == value]:
            figures(f"  {attribute} {value}", group)


def write_pairs(count: int, seed: int) -> Path:
    """Two visits to `count` bolts, as photos and as close-ups. Half have not moved, and a tenth by a multiple of 60."""
    folder, rng = WORK / f"bolt-pairs-{count}-{seed}", np.random.default_rng(seed)
    if (folder / "crops.json").exists():
        return folder
    stories = []
    for _ in range(count // 8):
        part = bolts.new_part(rng, int(22 * (radius := rng.uniform(18, 40))), 8, radius)
        sizes = [
            rng.choice([0, rng.uniform(6, 30), rng.uniform(30, 180), 60 * rng.integers(1, 4)], p=[0.5, 0.3, 0.1, 0.1])
            for _ in range(8)
        ]
        stories.append([part, part.changed({n: size * rng.choice([-1, 1]) for n, size in enumerate(sizes)})])
    first, _ = bolts.write_visits(folder, stories, seed)
    for source, name in ((first, "before"), (folder / "truth.json", "after")):
        crops = bolts.Coco(folder / f"{name}.json")
        for record in inspectcli.read(source):
            photo = inspectcli.load_rgb(record)[..., 0]
            for number, (box, own) in enumerate(zip(record.findings.boxes, record.findings.attributes, strict=True)):
                side = round(1.9 * (box[2:] - box[:2]).mean())
                crop = cut(photo, box, side)
                crops.add(f"{record.path.stem}-{number}.jpg", crop, np.array([0, 0, side, side]), [own or {}])
    crops.save(folder / "crops.json", attributes=True)
    return folder


def pairs(count: int, seed: int) -> None:
    folder = write_pairs(count, seed)
    photos = judged(folder / "visit2.json", [folder / "visit1.json"], folder / "truth.json")
    figures("synthetic, photos", photos)
    by_group(photos, "shown_by", ("surface", "outline"))
    figures("synthetic, crops", judged(folder / "after", [folder / "before"], folder / "crops.json", crops=True))


def slow(count: int, seed: int) -> None:
    """Half the bolts turn by 1.5 degrees a visit."""
    folder, rng = WORK / f"bolt-slow-{count}-{seed}", np.random.default_rng(seed)
    if not (folder / "visit6.json").exists():
        parts = [bolts.new_part(rng) for _ in range(count // 40)]
        stories = [[part.changed(dict.fromkeys(range(0, 8, 2), 1.5 * visit)) for visit in range(6)] for part in parts]
        bolts.write_visits(folder, stories, seed)
    *history, today = [folder / f"visit{number}.json" for number in range(1, 7)]
    figures("slow, the last visit alone", judged(today, history[-1:], folder / "truth.json"))
    figures("slow, all five", judged(today, history, folder / "truth.json"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["real", "worse", "pairs", "slow"])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2027)
    given = parser.parse_args()
    if "real" in given.parts:
        real()
    for part in (worse, pairs, slow):
        if part.__name__ in given.parts:
            part(given.count, given.seed)
