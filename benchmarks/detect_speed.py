"""Whole-process `detect` at 640 px beside Ultralytics YOLO26n on OpenVINO, and its memory at ten times the pictures."""

import json
import sys

from common import DATA, INSPECT, WORK, peer, race, repeated, timed

COUNT = 1000
cable, model = DATA / "cable-damage", WORK / "cable-640.model"
if not model.exists():
    timed(
        [
            INSPECT,
            "train",
            "detect",
            cable / "train.json",
            model,
            "--val",
            cable / "val.json",
            "--size",
            640,
            "--minutes",
            5,
        ]
    )
card = json.loads(timed([INSPECT, "info", model, "--json"]).output)
print(f"model: AP50 {card['validation']['ap50']:.3f} on cable-damage, precisions {card['precisions']}")
for batch in (1, 8):
    if not (WORK / f"yolo{batch}_openvino_model").exists():
        timed(peer("yolo_detect.py", "export", f"yolo{batch}", batch))

ropes = sorted((cable / "images").iterdir())
folders = {
    "cable-damage, 0.3 to 7 MP": repeated("cable", ropes, COUNT),
    "corrosion-masks, 640 x 640": repeated("corrosion", sorted(DATA.glob("corrosion-masks/*/images/*")), COUNT),
    "insulator-defects, 2 to 36 MP": repeated("insulator", sorted(DATA.glob("insulator-defects/images/*")), 100),
    "a few from cable-damage": repeated("cable", ropes, 10),
}
for name, folder in folders.items():
    print(f"{name}: {len(list(folder.iterdir()))} JPEGs")
    api = f"import inspectcli as i; i.write(i.detect(i.read('{folder}'), '{model}'), 'found.json')"
    commands = {
        "inspect detect": [INSPECT, "detect", folder, "found.json", "--model", model],
        "  in a pipe": f"find {folder}/ -type l | {INSPECT} detect --model {model} | {INSPECT} convert - found.json",
        "  from Python": [sys.executable, "-c", api],
        "YOLO26n, OpenVINO": peer("yolo_detect.py", "predict", "yolo1", 1, folder),
        "YOLO26n, OpenVINO, batches of 8": peer("yolo_detect.py", "predict", "yolo8", 8, folder),
    }
    if "bf16" in card["precisions"]:
        commands["inspect detect --precision bf16"] = [*commands["inspect detect"], "--precision", "bf16"]
    race(commands, int(sys.argv[1]) if sys.argv[1:] else 3)

print("memory")
race(
    {
        f"{count} JPEGs": [INSPECT, "detect", repeated("cable", ropes, count), "found.json", "--model", model]
        for count in (COUNT, 10 * COUNT)
    },
    1,
)
