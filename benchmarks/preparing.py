"""The stages that prepare data, beside their peers. Name the parts to run, or none for all."""

import json
import sys

import av
import cv2
import numpy as np
from common import DATA, INSPECT, PEERS, WORK, peer, race, timed

import inspectcli

CLEAN = "rm -rf out"
ROUNDS = 3


def three_ways(stage: str, source: object, options: str, keywords: str) -> dict:
    api = f"import inspectcli as i; i.write(i.{stage}(i.read('{source}'), {keywords}), 'out/')"
    return {
        f"inspect {stage}": f"{INSPECT} {stage} {source} out/ {options}",
        "  in a pipe": f"{INSPECT} {stage} {source} {options} | {INSPECT} convert - out/",
        "  from Python": [sys.executable, "-c", api],
    }


def augment() -> None:
    for name, copies in (("cable-damage/val.json", 3), ("neu-det/train.json", 3), ("insulator-defects/val.json", 1)):
        print(f"augment {name}, {copies} copies")
        ours = three_ways("augment", DATA / name, f"--copies {copies}", f"copies={copies}")
        race(ours | {"albumentations, 2 processes": peer("augment.py", DATA / name, "out", copies)}, ROUNDS, CLEAN)


def crop() -> None:
    source = DATA / "insulator-defects/val.json"
    print("crop insulator-defects/val.json into 640 px tiles that overlap by 128")
    sahi = [
        PEERS / "bin/sahi",
        "coco",
        "slice",
        "--image_dir",
        source.with_name("images"),
        "--dataset_json_path",
        source,
    ]
    sahi += ["--slice_size", 640, "--overlap_ratio", 0.2, "--output_dir", "out"]
    ours = three_ways("crop", source, "--size 640 --overlap 128", "size=640, overlap=128")
    race(ours | {"sahi coco slice": sahi}, ROUNDS, CLEAN)


def enhance() -> None:
    def clahe(pixels: np.ndarray, limit: float) -> np.ndarray:
        lab = cv2.cvtColor(pixels, cv2.COLOR_BGR2LAB)
        lab[..., 0] = cv2.createCLAHE(limit).apply(lab[..., 0])
        return cv2.cvtColor(lab, cv2.COLOR_LAB2BGR)

    timed(f"{CLEAN}; {INSPECT} enhance {DATA}/lol/dark out/")
    ways = {
        "inspect enhance": lambda path: cv2.imread(WORK / "out" / path.name),
        "gamma 0.5": lambda path: np.rint(255 * (cv2.imread(path) / 255) ** 0.5).astype(np.uint8),
        "CLAHE, limit 40": lambda path: clahe(cv2.imread(path), 40),
        "CLAHE, limit 2": lambda path: clahe(cv2.imread(path), 2),
        "untouched": cv2.imread,
    }
    print("mean PSNR on lol")
    for name, way in ways.items():
        scores = [
            cv2.PSNR(way(path), cv2.imread(DATA / "lol/reference" / path.name))
            for path in (DATA / "lol/dark").iterdir()
        ]
        print(f"  {name:44} {np.mean(scores):8.2f} dB")
    for name in ("neu-det", "cable-damage", "insulator-defects", "corrosion-masks/val", "lol/reference"):
        records = list(
            inspectcli.enhance(inspectcli.read(DATA / name / "val.json" if "/" not in name else DATA / name))
        )
        print(f"  {name}: {sum(each.pixels is None for each in records)} of {len(records)} pictures left as they are")

    (dark := WORK / "dark").mkdir(exist_ok=True)
    for path in sorted((DATA / "insulator-defects/images").iterdir())[:20]:
        if not (dark / path.name).exists():
            cv2.imwrite(dark / path.name, cv2.imread(path) // 6)
    floor = (
        "import cv2, pathlib, sys, concurrent.futures as f; pathlib.Path('out').mkdir(); list(f.ThreadPoolExecutor(2)"
    )
    floor += ".map(lambda p: cv2.imwrite('out/' + p.name, cv2.imread(p)), pathlib.Path(sys.argv[1]).iterdir()))"
    for name, folder in (("lol", DATA / "lol/dark"), ("20 darkened insulator photos", dark)):
        print(f"enhance {name}")
        alone = {"decoding and encoding alone, 2 threads": [sys.executable, "-c", floor, folder]}
        race(three_ways("enhance", folder, "", "") | alone, ROUNDS, CLEAN)


def scale() -> None:
    """Synthetic: 50 boxes on each of many small pictures, and a video of 320 x 180 at 15 frames a second."""
    rng = np.random.default_rng(0)
    (folder := WORK / "many").mkdir(parents=True, exist_ok=True)
    for count in (200, 2000):
        images = [{"id": n, "file_name": f"{n}.jpg", "width": 320, "height": 240} for n in range(count)]
        for image in images:
            cv2.imwrite(
                folder / image["file_name"], cv2.resize(rng.integers(0, 256, (24, 32, 3), np.uint8), (320, 240))
            )
        corners = (
            np.hstack([rng.uniform(0, 200, (50 * count, 2)), rng.uniform(5, 40, (50 * count, 2))]).round(2).tolist()
        )
        rows = [{"id": n, "image_id": n // 50, "category_id": 1 + n % 2, "bbox": box} for n, box in enumerate(corners)]
        categories = [{"id": 1, "name": "crack"}, {"id": 2, "name": "rust"}]
        (folder / "labels.json").write_text(
            json.dumps({"images": images, "annotations": rows, "categories": categories})
        )
        print(f"{50 * count} boxes")
        lines = {
            f"convert to {to} and back": f"convert many/labels.json out/ --to {to} && {INSPECT} convert out/"
            for to in ("yolo", "voc")
        }
        lines |= {stage: f"{stage} many/labels.json" for stage in ("check", "split", "anchors")}
        lines["crop | merge"] = f"crop many/labels.json --size 160 | {INSPECT} merge"
        race({name: f"{INSPECT} {line}" for name, line in lines.items()}, 1, CLEAN)
    print("video")
    for minutes in (3, 30):
        if not (path := WORK / f"{minutes}.mp4").exists():
            with av.open(path, "w") as video:
                stream = video.add_stream("mpeg4", 15, width=320, height=180)
                scene = cv2.resize(rng.integers(0, 256, (18, 200, 3), np.uint8), (2000, 180))
                for number in range(minutes * 60 * 15):
                    video.mux(stream.encode(av.VideoFrame.from_ndarray(scene[:, number % 1680 :][:, :320].copy())))
                video.mux(stream.encode())
    race(
        {f"enhance, {minutes} minutes": [INSPECT, "enhance", f"{minutes}.mp4", "frames.jsonl"] for minutes in (3, 30)},
        1,
    )


def readers() -> None:
    """What Ultralytics reads from our YOLO sets must be what went in."""
    for name in ("cable-damage/val.json", "car-parts/val"):
        timed(f"{CLEAN}; {INSPECT} convert {DATA / name} out/ --to yolo")
        theirs = json.loads(timed(peer("read_yolo.py", WORK / "out/data.yaml")).output.splitlines()[-1])
        worst = count = 0
        for record in inspectcli.read(DATA / name):
            for label, box in zip(record.findings.labels, record.findings.boxes, strict=True):
                worst = max(
                    worst, min(np.abs(row[1:] - box).max() for row in theirs[record.path.name] if row[0] == label)
                )
                count += 1
        print(f"{name}: Ultralytics reads {sum(map(len, theirs.values()))} of {count} boxes, within {worst:.3f} px")


for part in sys.argv[1:] or ("augment", "crop", "enhance", "scale", "readers"):
    globals()[part]()
