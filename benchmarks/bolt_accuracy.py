"""How well `pair` measures turns: `python benchmarks/bolt_accuracy.py [real] [pairs] [slow] [--count N] [--seed N]`."""

import argparse
import csv
import sys
from pathlib import Path

import cv2
import numpy as np
from common import DATA, HERE, WORK

import inspectcli
from inspectcli import Findings
from inspectcli.core.boxes import pairwise_iou

sys.path.append(str(HERE.parent / "samples"))
import bolts

LIMIT = 4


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


def real() -> None:
    folder = DATA / "bolt-pairs"
    rows = list(csv.DictReader((folder / "pairs.csv").open()))
    visits = {}
    for visit in ("before", "after"):
        records = []
        for record in inspectcli.read(folder / visit):
            mask = cv2.imread(folder / "masks" / visit / f"{record.path.stem}.png", cv2.IMREAD_UNCHANGED)
            stats = cv2.connectedComponentsWithStats(mask)[2][1:]
            boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])[stats[:, 4] > 1000]
            found = Findings.of(boxes, ["nut"] * len(boxes))
            records.append(inspectcli.Record(record.id, record.path, record.width, record.height, "checked", found))
        visits[visit] = inspectcli.Stream(inspectcli.Header(), records)
    photos = {record.path.stem: record.findings for record in inspectcli.pair(visits["after"], visits["before"])}
    crops = inspectcli.pair(inspectcli.read(folder / "crops/after"), folder / "crops/before", crops=True)
    by_name = {record.path.stem: record.findings.attributes[0] for record in crops}

    def on_photo(row: dict) -> dict:
        found = photos[row["pair"]]
        away = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2 - (float(row["after_x"]), float(row["after_y"]))
        return found.attributes[np.hypot(*away.T).argmin()]

    figures("bolt-pairs, photos", [(float(row["rotation_deg"]), on_photo(row)) for row in rows])
    figures("bolt-pairs, crops", [(float(row["rotation_deg"]), by_name[row["pair"] + row["nut"]]) for row in rows])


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
                crop = cv2.getRectSubPix(photo, (side, side), ((box[:2] + box[2:]) // 2 + (side - 1) % 2 / 2).tolist())
                crops.add(f"{record.path.stem}-{number}.jpg", crop, np.array([0, 0, side, side]), [own or {}])
    crops.save(folder / "crops.json", attributes=True)
    return folder


def pairs(count: int, seed: int) -> None:
    folder = write_pairs(count, seed)
    figures("synthetic, photos", judged(folder / "visit2.json", [folder / "visit1.json"], folder / "truth.json"))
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
    parser.add_argument("parts", nargs="*", default=["real", "pairs", "slow"])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2027)
    given = parser.parse_args()
    if "real" in given.parts:
        real()
    for part in (pairs, slow):
        if part.__name__ in given.parts:
            part(given.count, given.seed)
