"""Make a synthetic video of a wire rope passing a camera: `python samples/rope_video.py rope.mp4`.

Its defects look like those of `ropes.py`, so a model trained on that set finds them.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import av
import cv2
import numpy as np
from ropes import CLASSES, paint_defect

RATE = 15
VISIBLE = 0.5
"""A defect is in a frame when this much of its box is."""


@dataclass(frozen=True)
class Sighting:
    """Which defect a frame shows, and its xyxy box there."""

    defect: int
    label: str
    box: tuple[float, float, float, float]


@dataclass(frozen=True)
class Run:
    """One pass along a rope."""

    defects: int = 12
    seed: int = 0
    size: tuple[int, int] = (480, 360)
    speed: float = 0.04
    """The mean travel a frame, in picture widths. It swings between a third and five thirds of this."""
    exposure: float = 0.3
    """The share of a frame's travel that smears it."""
    parallax: float = 0
    """How fast the backdrop passes, relative to the rope: 0 for a fixed camera, more for one that climbs."""
    twins: float = 0.25
    """The share of defects that follow closely on one of their own class."""

    def frames(self) -> Iterator[tuple[np.ndarray, list[Sighting]]]:
        """Each frame in BGR, with the defects that it shows."""
        rng, (width, height) = np.random.default_rng(self.seed), self.size
        rope, defects = self._rope(rng)
        backdrop = _clouds(rng, rope.shape[1], height, width / 3, 105, 40, 3) + _clouds(rng, rope.shape[1], height, 9)
        backdrop = backdrop.clip(0, 255).astype(np.uint8)
        grain = rng.normal(0, 4, (height + 32, width + 32, 3)).astype(np.int16)
        phases, travelled, number = rng.uniform(0, 2 * np.pi, 3), 0.0, 0
        while travelled + width < rope.shape[1]:
            swing = 0.45 * np.sin(number / 23 + phases[0]) + 0.22 * np.sin(number / 5 + phases[1])
            step, left = self.speed * width * (1 + swing), round(travelled)
            top = round((height - len(rope)) / 2 + height * (0.02 * np.sin(number / 3 + phases[2])) + rng.normal(0, 1))
            frame = _smeared(backdrop, round(left * self.parallax), width, step * self.exposure * self.parallax)
            frame[top : top + len(rope)] = _smeared(rope, left, width, step * self.exposure)
            x, y = rng.integers(32, size=2)
            seen = []
            for index, (label, (x1, y1, x2, y2)) in enumerate(defects):
                near, far = max(0, x1 - left), min(width, x2 - left)
                if far - near >= VISIBLE * (x2 - x1):
                    seen.append(Sighting(index, label, (near, y1 + top, far, y2 + top)))
            yield cv2.add(frame, grain[y : y + height, x : x + width], dtype=cv2.CV_8U), seen
            travelled, number = travelled + step, number + 1

    def write(self, path: Path) -> list[list[Sighting]]:
        """Write the video, and return what each frame shows."""
        path.parent.mkdir(parents=True, exist_ok=True)
        truth = []
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", RATE, {"preset": "ultrafast", "crf": "23"})
            stream.cctx.width, stream.cctx.height = self.size
            for frame, seen in self.frames():
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
                truth.append(seen)
            container.mux(stream.encode())
        return truth

    def _rope(self, rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[str, tuple[int, int, int, int]]]]:
        """The whole rope laid out straight, and each defect's class and box on it."""
        width, radius = self.size[0], round(0.24 * self.size[1])
        twin = rng.random(self.defects) < self.twins
        gaps = np.where(twin, rng.uniform(0.13, 0.17, self.defects), rng.uniform(0.25, 0.8, self.defects))
        places = (1 + gaps.cumsum()) * width
        length = round(places.max(initial=width) + 1.2 * width)
        across = np.linspace(-1, 1, 2 * radius, dtype=np.float32)[:, None]
        lay = np.arange(length, dtype=np.float32) / radius * 5 + np.arcsin(across) * 4
        steel = (0.62 + 0.25 * np.sin(lay) + 0.1 * np.sin(lay * 4.3)) * np.sqrt(1.15 - across**2)
        grime = _clouds(rng, length, 2 * radius, width / 40, 170, 8)
        rope = (steel[..., None] * grime).clip(0, 255).astype(np.uint8).repeat(3, axis=2)
        defects, kind = [], 0
        for place, is_twin in zip(places, twin, strict=True):
            kind, reach = kind if is_twin else int(rng.integers(2)), min(rng.uniform(0.05, 0.065) * width, radius / 2)
            left = round(place - 2 * reach)
            piece = rope[:, left : left + round(4 * reach)]
            x, y, across_x, across_y = paint_defect(
                piece, kind, (2 * reach, rng.uniform(0.6, 1.4) * radius), reach, rng
            )
            defects.append((CLASSES[kind], (left + x, y, left + x + across_x, y + across_y)))
        return rope, defects


def detections(
    truth: list[list[Sighting]], seed: int = 0, missed: float = 0.2, jitter: float = 0.05
) -> list[list[tuple[Sighting, float]]]:
    """What an imperfect detector would find in each frame, with scores. Edges are off by `jitter` of the box's size."""
    rng = np.random.default_rng(seed)

    def blurred(true: Sighting) -> tuple[Sighting, float]:
        box = np.array(true.box) + rng.normal(0, jitter, 4) * np.tile(np.subtract(true.box[2:], true.box[:2]), 2)
        return replace(true, box=tuple(box.clip(0).round(1).tolist())), round(rng.uniform(0.5, 0.95), 3)

    return [[blurred(true) for true in seen if rng.random() >= missed] for seen in truth]


def _clouds(
    rng: np.random.Generator, width: int, height: int, cell: float, mean: float = 0, spread: float = 6, depth: int = 1
) -> np.ndarray:
    """(height, width, depth) smooth noise with features about `cell` pixels across."""
    coarse = rng.normal(mean, spread, (round(height / cell) + 2, round(width / cell) + 2, depth)).astype(np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).reshape(height, width, depth)


def _smeared(strip: np.ndarray, left: int, width: int, travel: float) -> np.ndarray:
    return cv2.blur(strip[:, left : left + width], (2 * int(travel / 2) + 1, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--defects", type=int, default=Run.defects)
    parser.add_argument("--seed", type=int, default=Run.seed)
    parser.add_argument("--speed", type=float, default=Run.speed, help="picture widths a frame")
    parser.add_argument("--exposure", type=float, default=Run.exposure, help="the share of that which smears a frame")
    settings = vars(parser.parse_args())
    video = settings.pop("video")
    print(f"{video}: {len(Run(**settings).write(video))} frames, {settings['defects']} defects")
