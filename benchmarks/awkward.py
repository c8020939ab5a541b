"""Check every case of the `awkward` pack against its expected.json, and list those that differ."""

import json
import logging
import sys
from pathlib import Path

import numpy as np
from common import DATA

import inspectcli
from inspectcli.core import masks
from inspectcli.io.loading import load_scaled

PACK = DATA / "awkward"


class Said(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


def check_picture(record: inspectcli.Record, wanted: dict, case: dict) -> None:
    assert [record.width, record.height] == wanted["size"], "size"
    pixels = inspectcli.load_rgb(record).astype(int)
    for probe in wanted.get("probes", ()):
        x, y = probe["xy"]
        assert "rgb" not in probe or np.abs(pixels[y, x] - probe["rgb"]).max() < 20, "colour"
        assert "raw" not in probe or load_scaled(record)[0][y, x] == probe["raw"], "stored value"
    if "brighter" in wanted:
        (x, y), (u, v) = wanted["brighter"]
        assert pixels[y, x].mean() > pixels[v, u].mean() + 40, "contrast"
    if "gps" in wanted:
        place = wanted["gps"] and wanted["gps"] | {k: wanted[k] for k in ("relative_alt", "gimbal_yaw") if k in wanted}
        assert all(abs(record.position[k] - v) < 1e-5 for k, v in place.items()) if place else not record.position, (
            "GPS"
        )
    found = record.findings
    if "objects" in wanted:
        assert record.status == ("unlabelled" if wanted["objects"] is None else "checked"), "status"
        assert found.labels.tolist() == [each["label"] for each in wanted["objects"] or ()], "labels"
        for box, mask, each in zip(found.boxes, found.masks, wanted["objects"] or (), strict=True):
            assert np.abs(box - each["box"]).max() <= case.get("tol", 1), f"box {box}"
            assert "mask_area" not in each or masks.area(mask) == each["mask_area"], "mask"
    for value, count in wanted.get("pixels", {}).items():
        label = {"foreground": "foreground", "255": "ignore"}.get(value, f"class {value}")
        area = sum(map(masks.area, found.masks[found.labels == label]))
        assert abs(area - count) <= 0.01 * count, f"{area} pixels of {label}"


def check_video(records: list[inspectcli.Record], wanted: dict) -> None:
    assert len(records) == wanted["frames"], "frames"
    for number, record in enumerate(records):
        bits = inspectcli.load_rgb(record)[8, 8:128:16].mean(axis=1) > 128
        assert [record.width, record.height] == wanted["size"] and bits @ (1 << np.arange(8)) == number, (
            f"frame {number}"
        )
        seconds = number / wanted["fps"] if wanted.get("fps") else wanted["seconds_at_frame"].get(str(number))
        assert seconds is None or abs(record.seconds - seconds) < 0.002, f"time of frame {number}"


def check_results(path: Path, wanted: dict) -> None:
    """These lists come without a truth, so they are read against one that only has their ids."""
    rows = json.loads(path.read_text())
    header = inspectcli.Header().with_classes(map(str, range(1, 91)))
    pictures = [inspectcli.Record(str(id), None, image_id=id) for id in {row["image_id"] for row in rows}]
    found = list(inspectcli.read(path, truth=inspectcli.Stream(header, pictures)))
    assert (sum(len(each.findings) for each in found), len(found)) == (wanted["detections"], wanted["images"])


def check(case: dict, said: list[str]) -> None:
    folder = PACK / case["path"]
    if "results" in case:
        for name, wanted in case["results"].items():
            check_results(folder / name, wanted)
        return
    try:
        records = list(inspectcli.read(folder).records())
        errors = [record.error for record in records if record.error]
    except inspectcli.InputError as error:
        records, errors = [], [str(error)]
    if errors or case["status"] == "error":
        assert case["status"] == "error" or case.get("may_refuse"), errors
        assert all(name in " ".join(errors) for name in case["names"]), errors
        if not records or (case.get("may_refuse") and "videos" not in case):
            return
    elif case["status"] == "warn":
        assert all(name in " ".join(said) for name in case["names"]), "no warning"
    good = [record for record in records if not record.error]
    assert "videos" in case or len(good) == len(case.get("images", good)), "count"
    for name, wanted in case.get("images", {}).items():
        check_picture(next(each for each in good if each.path == folder / name or each.id == name), wanted, case)
    for name, wanted in case.get("videos", {}).items():
        check_video([record for record in good if record.path == folder / name], wanted)
    if "metrics" in case:
        truth = inspectcli.read(folder / "truth.json").collect()
        figures = inspectcli.evaluate(inspectcli.read(folder / "results.json", truth=truth), truth)
        ours = {"ap": "ap", "tp": "hits", "fp": "false_alarms", "fn": "misses"}
        assert {key: figures[ours[key]] for key in case["metrics"]} == case["metrics"], "figures"


cases, wrong = json.loads((PACK / "expected.json").read_text())["cases"], 0
for case in cases:
    logging.getLogger("inspectcli").handlers = [said := Said()]
    try:
        check(case, said.lines)
    except Exception as error:
        wrong += 1
        print(f"{case['path']}: {error!r}")
print(f"{len(cases) - wrong} of {len(cases)} cases as expected")
sys.exit(bool(wrong))
