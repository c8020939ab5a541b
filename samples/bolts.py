"""Make synthetic visits to bolted parts: `python samples/bolts.py FOLDER`.

Writes `visit1/` to `visit4/` with their boxes in `visit1.json` and so on, `truth.json` with what became of each bolt
by the last visit, and `regions.json` and `bolts.json` to train the two detectors on.

Bolts have height, so a tilted view shows their sides and shifts their tops. Light comes from a new direction at each
visit and casts shadows, fresh dirt settles, and some nuts sit on a stud that does not turn with them.
"""

import argparse
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np


@dataclass(frozen=True)
class Bolt:
    x: float
    y: float
    radius: float
    """To a corner, in the plate's pixels."""
    angle: float
    """In degrees, anticlockwise."""
    face: np.ndarray
    """The marks on its top, as factors around 1."""
    shade: float
    kind: str = "head"
    """`head`, `nut` (on a stud), `socket` (round, with a hexagonal hole) or `round`."""
    washer: bool = False
    state: str = "there"
    """`there`, `gone` or `hidden`."""


@dataclass(frozen=True)
class Part:
    plate: np.ndarray
    bolts: list[Bolt]
    regions: list[list[float]] = field(default_factory=list)

    def changed(self, turns: dict[int, float] | None = None, states: dict[int, str] | None = None) -> Part:
        """The same part, with some of its bolts turned, gone or hidden."""
        bolts = [
            replace(bolt, angle=bolt.angle + (turns or {}).get(n, 0), state=(states or {}).get(n, bolt.state))
            for n, bolt in enumerate(self.bolts)
        ]
        return replace(self, bolts=bolts)


@dataclass(frozen=True)
class Conditions:
    """The most that a photo may differ from a clean, square view."""

    tilt: float = 20
    roll: float = 10
    zoom: float = 0.1
    shift: float = 0.03
    """As a share of the picture."""
    blur: float = 0.05
    """The sigma, as a share of a bolt's radius."""
    dirt: float = 1
    slack: float = 0.15
    """How far each side of a box is off, as a share of a bolt's radius."""


def clouds(rng: np.random.Generator, height: int, width: int, grain: float) -> np.ndarray:
    """Smooth noise whose features are about `grain` pixels wide."""
    coarse = rng.standard_normal((int(height / grain) + 2, int(width / grain) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def new_bolt(rng: np.random.Generator, x: float, y: float, radius: float, kind: str | None = None) -> Bolt:
    face = 1 + rng.uniform(0.03, 0.1) * (clouds(rng, 96, 96, 4) + clouds(rng, 96, 96, 9))
    for _ in range(rng.integers(0, 4)):
        cv2.line(face, *rng.integers(10, 86, (2, 2)).tolist(), (rng.choice([0.7, 1.3]),), 1)
    if rng.random() < 0.5:
        _stamp(face)
    kind = kind or rng.choice(["head", "nut", "socket"], p=[0.6, 0.3, 0.1])
    return Bolt(x, y, radius, rng.uniform(0, 360), face, rng.uniform(50, 190), kind, rng.random() < 0.4)


def _stamp(face: np.ndarray) -> None:
    letters = cv2.putText(np.zeros((96, 96), np.uint8), "8.8", (30, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,), 2)
    face *= 1 - letters / 800


def new_part(rng: np.random.Generator, size: int = 640, count: int = 8, radius: float = 24, **bolt: str) -> Part:
    """A square plate with a bracket for each row of up to four evenly spaced bolts."""
    rough = rng.uniform(0.02, 0.07)
    plate = 1 + sum(rough * clouds(rng, size, size, grain * radius) for grain in (0.12, 0.35, 1.2))
    for _ in range(6):
        cv2.line(plate, *rng.integers(0, size, (2, 2)).tolist(), (rng.uniform(0.6, 1.3),), max(1, round(radius / 15)))
    bolts, regions, rows = [], [], -(-count // 4)
    for row in range(rows):
        across = min(4, count - 4 * row)
        pitch = radius * rng.uniform(3.6, 4.2)
        y = size * (0.5 + 0.6 * ((row + 0.5) / rows - 0.5))
        xs = size * (0.5 + (count > 1) * rng.uniform(-0.04, 0.04)) + pitch * (np.arange(across) - (across - 1) / 2)
        regions.append([xs[0] - 2 * radius, y - 1.9 * radius, xs[-1] + 2 * radius, y + 1.9 * radius])
        left, top, right, bottom = np.maximum(regions[-1], 0).astype(int)
        plate[top:bottom, left:right] *= 1.3
        bolts += [new_bolt(rng, x, y, radius, **bolt) for x in xs]
    return Part((plate * rng.uniform(80, 140)).astype(np.float32), bolts, regions)


def _hexagon(u: np.ndarray, v: np.ndarray, angle: float) -> np.ndarray:
    """1 on the outline of a hexagon whose corners lie at radius 1, and less inside it."""
    normals = np.radians(angle + np.array([30, 90, 150])).tolist()
    return np.maximum.reduce([abs(u * float(np.cos(a)) - v * float(np.sin(a))) for a in normals]) / 0.866


def _paint(view: np.ndarray, u: np.ndarray, v: np.ndarray, bolt: Bolt, lean: complex, light: complex) -> None:
    """Draw a bolt where the plate's coordinates, in radii from its axis, are `u` and `v`."""

    def cover(level: np.ndarray, colour: np.ndarray | float, edge: float = 1 / bolt.radius) -> None:
        view[:] += (0.5 + (1 - level) / edge).clip(0, 1) * (colour - view)

    def outline(at: complex) -> np.ndarray:
        x, y = u - at.real, v - at.imag
        return np.hypot(x, y) if bolt.kind in ("socket", "round") else _hexagon(x, y, bolt.angle)

    def lit(at: complex) -> np.ndarray:
        x, y = u - at.real, v - at.imag
        return (x * light.real + y * light.imag) / (np.hypot(x, y) + 1e-6)

    if bolt.state == "gone":
        cover(np.hypot(u, v) / 0.58, 20 - 12 * lit(0j))
        return
    if bolt.washer:
        cover(np.hypot(u, v) / 1.22, bolt.shade * 0.6 + 60)
    cover(np.minimum(outline(-0.2 * light), outline(-0.4 * light)), view * 0.65, 0.2)
    sides = np.minimum.reduce([outline(lean * height) for height in (0, 0.15, 0.3, 0.45)])
    cover(sides, bolt.shade * (0.55 + 0.35 * lit(0j)))
    top = 0.6 * lean
    x, y, turn = u - top.real, v - top.imag, np.radians(bolt.angle)
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    face = cv2.remap(bolt.face, 47.5 + 46 * (x * cos - y * sin), 47.5 + 46 * (x * sin + y * cos), cv2.INTER_LINEAR)
    chamfer = ((np.hypot(x, y) - 0.82) * 20).clip(0, 1)
    gloss = np.exp(-((x - 0.5 * light.real) ** 2 + (y - 0.5 * light.imag) ** 2) / 0.2)
    cover(outline(top), bolt.shade * face * (1 + chamfer * (0.4 * lit(top) - 0.1)) + 30 * gloss)
    if bolt.kind == "socket":
        cover(_hexagon(x, y, bolt.angle) / 0.6, bolt.shade * (0.25 - 0.15 * lit(top)))
    if bolt.kind == "nut":
        cover(np.minimum(np.hypot(x, y), np.hypot(u - 0.8 * lean.real, v - 0.8 * lean.imag)) / 0.55, bolt.shade * 0.4)
        x, y = u - lean.real, v - lean.imag
        cover(np.hypot(x, y) / 0.48, bolt.shade * cv2.remap(bolt.face, 47.5 + 46 * y, 47.5 + 46 * x, cv2.INTER_LINEAR))
    if bolt.state == "hidden":
        cover(np.hypot(u - 0.3, 0.8 * v) / 1.7, 170 + 25 * np.sin(3 * u + 2 * v), 0.1)


def _camera(rng: np.random.Generator, size: int, most: Conditions) -> tuple[np.ndarray, complex]:
    """The map from the plate to the photo, and how far a point shifts on the plate for each unit of its height."""
    tilt, towards = np.radians(rng.uniform(0, most.tilt)), rng.uniform(0, 2 * np.pi)
    tilted = cv2.Rodrigues(tilt * np.array([-np.sin(towards), np.cos(towards), 0]))[0]
    turned = cv2.Rodrigues(np.array([0, 0, np.radians(rng.uniform(-most.roll, most.roll))]))[0] @ tilted
    distance = max(2.5 * size, 1500)
    focal, (x, y) = distance * (1 + rng.uniform(-1, 1) * most.zoom), size * (0.5 + rng.uniform(-1, 1, 2) * most.shift)
    lens = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
    centred = np.array([[1, 0, -size / 2], [0, 1, -size / 2], [0, 0, 1]])
    matrix = lens @ np.column_stack([turned[:, 0], turned[:, 1], (0, 0, distance)]) @ centred
    return matrix / matrix[2, 2], complex(np.tan(tilt) * np.exp(1j * towards))


def _box(corners: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    points = cv2.perspectiveTransform(np.stack([corners.real, corners.imag], axis=1)[None], matrix)[0] + 0.5
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def photograph(
    part: Part, rng: np.random.Generator, most: Conditions | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grey photo, a loose xyxy box for each bolt's place, and a box for each bracket."""
    most, size, radius = most or Conditions(), len(part.plate), part.bolts[0].radius
    matrix, lean = _camera(rng, size, most)
    light = complex(rng.uniform(0.4, 1) * np.exp(2j * np.pi * rng.random()))
    photo = cv2.warpPerspective(part.plate, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
    boxes = []
    for bolt in part.bolts:
        rim = bolt.radius * np.exp(1j * np.radians(np.arange(0, 360, 60) - bolt.angle))
        rim = bolt.radius * np.exp(0.5j * np.arange(13)) if bolt.kind in ("socket", "round") else rim
        middle = complex(bolt.x, bolt.y)
        box = _box(middle + np.concatenate([rim, rim + 0.6 * bolt.radius * lean]), matrix)
        boxes.append(box + bolt.radius * most.slack * (rng.uniform(-1, 1, 4) + (-0.5, -0.5, 0.5, 0.5)))
        left, top, right, bottom = (box + 1.5 * bolt.radius * np.array([-1, -1, 1, 1])).clip(0, size).astype(int)
        if right > left and bottom > top:
            pixels = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=2).astype(np.float32)
            u, v = cv2.split(cv2.perspectiveTransform(pixels, np.linalg.inv(matrix)))
            u, v = (u - float(bolt.x)) / float(bolt.radius), (v - float(bolt.y)) / float(bolt.radius)
            _paint(photo[top:bottom, left:right], u, v, bolt, lean, light)
    dirt = (clouds(rng, size, size, 0.4 * radius) - rng.uniform(1.2, 2.2)).clip(0, 0.4) * (1.5 * most.dirt)
    photo = (photo + dirt * (45 - photo)) * (rng.uniform(0.7, 1.15) + 0.1 * clouds(rng, size, size, max(size / 2, 200)))
    photo = cv2.GaussianBlur(photo, (0, 0), max(0.4, rng.uniform(0, most.blur) * radius))
    photo = 255 * cv2.pow(photo.clip(0, 255) / 255, rng.uniform(0.8, 1.25))
    photo += rng.uniform(1, 4) * rng.standard_normal(photo.shape, np.float32)
    regions = [_box(np.array([a + b * 1j, c + b * 1j, c + d * 1j, a + d * 1j]), matrix) for a, b, c, d in part.regions]
    return photo.clip(0, 255).astype(np.uint8), np.array(boxes), np.array(regions)


class Coco:
    """Photos with their boxes, saved as a COCO file and a folder of the same name."""

    def __init__(self, path: Path, label: str = "bolt") -> None:
        self.path, self.label, self.images, self.annotations = path, label, [], []
        path.with_suffix("").mkdir(parents=True, exist_ok=True)

    def add(self, name: str, photo: np.ndarray, boxes: np.ndarray, attributes: list[dict] | None = None) -> None:
        cv2.imwrite(
            self.path.with_suffix("") / name, cv2.cvtColor(photo, cv2.COLOR_GRAY2BGR), [cv2.IMWRITE_JPEG_QUALITY, 90]
        )
        id, (height, width) = len(self.images) + 1, photo.shape[:2]
        self.images.append({"id": id, "file_name": f"{self.path.stem}/{name}", "width": width, "height": height})
        for number, box in enumerate(boxes.reshape(-1, 4).clip(0, (width, height) * 2)):
            if (size := box[2:] - box[:2]).min() > 2:
                row = {"id": len(self.annotations) + 1, "image_id": id, "category_id": 1, "iscrowd": 0}
                row |= {"bbox": np.concatenate([box[:2], size]).round(1).tolist(), "area": round(size.prod())}
                self.annotations.append(row | ({"attributes": attributes[number]} if attributes else {}))

    def save(self, path: Path | None = None, *, attributes: bool = False) -> Path:
        rows = [{k: v for k, v in row.items() if attributes or k != "attributes"} for row in self.annotations]
        rows = [row for row, full in zip(rows, self.annotations, strict=True) if attributes or _in_sight(full)]
        whole = {"info": {"description": "Synthetic bolts"}, "images": self.images, "annotations": rows}
        (path := path or self.path).write_text(json.dumps(whole | {"categories": [{"id": 1, "name": self.label}]}))
        return path


def _in_sight(row: dict) -> bool:
    return row.get("attributes", {}).get("status") not in ("missing", "unsure")


def write_visits(folder: Path, stories: list[list[Part]], seed: int = 0, most: Conditions | None = None) -> list[Path]:
    """Photograph each story, which is one part as it stood at each visit. Returns the visits' COCO files.

    The truth about the last visit goes in `truth.json`.
    """
    rng = np.random.default_rng(seed)
    visits = [Coco(folder / f"visit{number}.json") for number in range(1, len(stories[0]) + 1)]
    for number, story in enumerate(stories, 1):
        for visit, part in zip(visits, story, strict=True):
            photo, boxes, _ = photograph(part, rng, most)
            visit.add(f"bogie{number}.jpg", photo, boxes, list(map(_truth, story[0].bolts, part.bolts, strict=True)))
    visits[-1].save(folder / "truth.json", attributes=True)
    return [visit.save() for visit in visits]


def _truth(first: Bolt, last: Bolt) -> dict:
    if last.state != "there":
        return {"status": "missing" if last.state == "gone" else "unsure"}
    turn = (last.angle - first.angle + 180) % 360 - 180
    return {"status": "loose" if abs(turn) > 4 else "tight", "rotation_deg": round(turn, 2)}


def write_training(folder: Path, count: int, seed: int, most: Conditions) -> None:
    """Whole photos with their brackets, and brackets with their bolts."""
    rng = np.random.default_rng(seed)
    regions, bolts = Coco(folder / "regions.json", "region"), Coco(folder / "bolts.json")
    for number in range(count):
        photo, boxes, brackets = photograph(new_part(rng), rng, most)
        regions.add(f"{number}.jpg", photo, brackets)
        for row, box in enumerate(brackets):
            border = 0.1 * (box[2:] - box[:2])
            left, top, right, bottom = (box + np.concatenate([-border, border])).clip(0).astype(int)
            inside = boxes[4 * row : 4 * row + 4] - (left, top, left, top)
            bolts.add(f"{number}-{row}.jpg", photo[top:bottom, left:right], inside)
    regions.save()
    bolts.save()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, rng = parser.parse_args().folder, np.random.default_rng(1)
    trackside = Conditions(tilt=10, roll=3, blur=0.03)
    write_training(folder, 100, 2, replace(trackside, slack=0))
    stories = [[part] * 4 for part in (new_part(rng) for _ in range(6))]
    stories[0] = [part.changed({2: 1.8 * visit}) for visit, part in enumerate(stories[0])]
    stories[1][3] = stories[1][3].changed({0: 17, 5: 60})
    stories[2][3] = stories[2][3].changed(states={3: "gone"})
    write_visits(folder, stories, 3, trackside)
