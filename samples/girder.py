"""Make two synthetic visits to a steel girder with cracks and corrosion: `python samples/girder.py FOLDER`.

Writes the photos of `spring/` and `autumn/`, with times and positions, and their masks in `spring.json` and
`autumn.json`. In between, the camera moves, some defects grow, some are new, and one photo is left out.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

import inspectcli
from inspectcli import Findings, Header, Record, Stream
from inspectcli.core import masks

CLASSES = ["crack", "corrosion"]


def ribbon(points: np.ndarray, width: float, size: tuple[int, int]) -> np.ndarray:
    """The mask of a band of an exact width along a smooth line of (N, 2) points, with square ends."""
    along = np.gradient(points, axis=0)
    across = along[:, ::-1] * (1, -1) / np.hypot(*along.T)[:, None] * width / 2
    edge = np.vstack([points + across, (points - across)[::-1]])
    return masks.decode(masks.from_polygons([edge.ravel().tolist()], *size)).astype(bool)


def wandering(rng: np.random.Generator, length: float, heading: float, bend: float = 0.5) -> np.ndarray:
    """(N, 2) points of a line of an exact length from the origin. It swings by about `bend` radians."""
    steps = np.linspace(0, length, 200)
    swing = sum(np.sin(steps / rng.uniform(0.7, 1.3) / scale + rng.uniform(0, 7)) for scale in (12, 45)) * bend / 1.4
    moves = np.stack([np.cos(heading + swing), np.sin(heading + swing)], axis=1) * length / 199
    return np.cumsum(moves, axis=0) - moves[0]


@dataclass(frozen=True)
class Defect:
    label: str
    x: float
    y: float
    size: float
    seed: int = 0

    def mask(self, picture: tuple[int, int]) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        if self.label == "crack":
            line = wandering(rng, 400, rng.uniform(-0.7, 0.7))[: round(self.size / 400 * 199) + 1]
            return ribbon(line + (self.x, self.y), rng.uniform(3, 6), picture)
        angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
        reach = 1 + sum(
            rng.uniform(0.1, 0.4) / wave * np.sin(wave * angles + rng.uniform(0, 7)) for wave in range(2, 12)
        )
        edge = (self.x, self.y) + (self.size / 2 * reach * [np.cos(angles), 0.7 * np.sin(angles)]).T
        return masks.decode(masks.from_polygons([edge.ravel().tolist()], *picture)).astype(bool)


def _clouds(rng: np.random.Generator, size: tuple[int, int], grain: int) -> np.ndarray:
    coarse = rng.normal(0, 1, (size[1] // grain + 2, size[0] // grain + 2)).astype(np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def photo(
    seed: int, defects: list[Defect], size: tuple[int, int] = (800, 600), camera: tuple[float, ...] = (0, 0, 0, 1)
) -> tuple[np.ndarray, Findings]:
    """An RGB picture of one riveted plate, and its defects. `camera` is a shift in x and y, degrees and a zoom."""
    rng, (width, height) = np.random.default_rng(seed), size
    shade = 1 + 0.07 * _clouds(rng, size, 150) + 0.03 * _clouds(rng, size, 14) + 0.03 * _clouds(rng, size, 3)
    pixels = np.full((height, width, 3), (132, 150, 165), np.uint8)
    for y in (round(0.08 * height), round(0.92 * height)):
        for x in range(rng.integers(20, 60), width, 75):
            for shift, radius, colour in ((3, 15, (80, 92, 104)), (0, 14, (146, 164, 178)), (-4, 6, (178, 193, 204))):
                cv2.circle(pixels, (x + shift, y + shift), radius, colour, -1, cv2.LINE_AA)
    rust = np.multiply.outer(1 + 0.15 * _clouds(rng, size, 5), (140, 78, 44))
    shapes, picture = [defect.mask(size) for defect in defects], pixels.astype(np.float32)
    for defect, shape in zip(defects, shapes, strict=True):
        picture[shape] = (34, 30, 30) if defect.label == "crack" else rust[shape]
    pixels = (cv2.GaussianBlur(picture, None, 0.8) * shade[..., None]).clip(0, 255).astype(np.uint8)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), *camera[2:])
    matrix[:, 2] += camera[:2]
    moved = [cv2.warpAffine(shape * np.uint8(255), matrix, size) > 127 for shape in shapes]
    seen = [(defect.label, masks.encode(shape)) for defect, shape in zip(defects, moved, strict=True) if shape.any()]
    found = Findings.of(
        [masks.box(mask) for _, mask in seen], [label for label, _ in seen], masks=[mask for _, mask in seen]
    )
    return cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE), found


def _tags(day: str, number: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = f"{day} 10:{2 * number:02}:00"
    lat, lon = 30 + 0.012 * number + 0.05 * (number % 2), 10 + 0.3 * number
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (54.0, 10.0, lat), 3: "E", 4: (7.0, 53.0, lon)}
    return exif


def write_visits(folder: Path, count: int = 14, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    visits: dict[str, list[Record]] = {"spring": [], "autumn": []}
    for number in range(1, count + 1):
        then = [
            Defect(CLASSES[rng.integers(2)], rng.uniform(150, 400), y, rng.uniform(90, 170), int(rng.integers(9999)))
            for y in rng.permutation([220, 380])[: rng.choice(3, p=[0.45, 0.4, 0.15])]
        ]
        now = [replace(defect, size=defect.size * rng.choice([1, 1.6])) for defect in then if rng.random() < 0.9]
        now += [Defect("crack", 560, 300, rng.uniform(80, 150), number)] * (rng.random() < 0.25)
        camera = *rng.uniform(-15, 15, 2), rng.uniform(-2, 2), rng.uniform(1.06, 1.12)
        for name, day, defects, view in (
            ("spring", "2026:04:14", then, (0, 0, 0, 1)),
            ("autumn", "2026:10:20", now, camera),
        ):
            if name == "spring" or number < count:
                pixels, found = photo(number, defects, camera=view)
                (path := folder / name / f"girder_{number:02}.jpg").parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(path, quality=90, exif=_tags(day, number))
                visits[name].append(replace(*inspectcli.read(path), status="checked", findings=found))
    for name, records in visits.items():
        header = Header(about={"description": "A synthetic girder"}).with_classes(CLASSES)
        inspectcli.write(Stream(header, records), folder / f"{name}.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_visits(parser.parse_args().folder)
