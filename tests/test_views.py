"""Large photos: tiles, views and the training's stock."""

import json

import cv2
import numpy as np
import pytest
from helpers import coco, run, save

import inspectcli
from inspectcli import Findings, Record
from inspectcli.core import boxes
from inspectcli.core.stream import Failures
from inspectcli.ops.tiling import STRIDE
from inspectcli.ops.views import TILE, Tiling, tiles
from inspectcli.runtime.detector import Detector
from inspectcli.training import stock
from inspectcli.training.windows import Windows


def bright_spots(pictures):
    """An engine that boxes every bright patch that it is shown, cut or whole."""
    stats = cv2.connectedComponentsWithStats((pictures[0, ..., 0] > 200).view(np.uint8))[2][1:, :4]
    found = np.vstack([boxes.from_xywh(stats.astype(float)), (0, 0, 1, 1)]).astype(np.float32)
    return found[None], np.append(np.full(len(stats), 0.9, np.float32), 0).reshape(1, -1, 1)


def scattered(rng, width, height, side, count):
    """Squares that do not touch, on a jittered grid."""
    cells = np.array(
        [(x, y) for x in range(0, width - 2 * side, 3 * side) for y in range(0, height - 2 * side + 1, 3 * side)]
    )
    corners = rng.permutation(cells)[:count] + rng.integers(0, side, (min(count, len(cells)), 2))
    return np.hstack([corners, corners + side])


def painted(squares, width, height):
    pixels = np.full((height, width, 3), 40, np.uint8)
    for left, top, right, bottom in squares:
        pixels[top:bottom, left:right] = 255
    return pixels


def once_each(found, squares, least=0.5):
    hits = boxes.pairwise_iou(np.asarray(squares, float), found.boxes) > least
    return len(found) == len(squares) and (hits.sum(axis=1) == 1).all()


@pytest.mark.parametrize("seed", range(30))
def test_tiles_hold_every_small_object_whole_and_stay_small(seed):
    rng = np.random.default_rng(seed)
    width, height = np.exp(rng.uniform(0, 10, 2)).astype(int).tolist()
    overlap = STRIDE * int(rng.integers(2, 20))
    cuts = np.array(tiles(width, height, overlap))
    assert (cuts[:, :2] % STRIDE == 0).all() and boxes.areas(cuts).max() <= 1.1 * TILE**2
    near = rng.integers(0, (width, height), (200, 2))
    objects = boxes.clip(np.hstack([near, near + overlap]), width, height)
    assert (boxes.overlaps(objects, cuts).max(axis=1) == boxes.areas(objects)).all()


@pytest.mark.parametrize("size", [(3000, 2700), (16384, 48), (48, 9000)])
def test_each_object_is_found_once_across_seams(size):
    squares = scattered(np.random.default_rng(1), *size, 20, 900)
    detector = Detector(bright_spots, ["spot"], {"spot": 0.5}, tiling=Tiling(1, True, (1,), 160, 64))
    assert once_each(detector(Record("a", None, *size), painted(squares, *size)), squares, 0.99)


@pytest.mark.parametrize("views", [(1,), (1, 0.25, 0.0625)])
def test_objects_larger_than_a_tile_are_found_once(views):
    squares = [(100, 200, 2900, 1700), (1400, 1900, 1600, 2100), (2000, 2000, 2020, 2020), (50, 2500, 2950, 2503)]
    tiling = Tiling(1, True, views, 160, 224)
    detector = Detector(bright_spots, ["spot"], {"spot": 0.5}, tiling=tiling)
    found = detector(Record("a", None, 3000, 2700), painted(squares, 3000, 2700), tiling.sides(3000, 2700, 3000)[1:])
    assert once_each(found, squares, 0.7)


def test_a_picture_far_larger_than_any_in_training_is_seen_both_ways():
    tiling = Tiling(0.5, False, (1,), 160, 160)
    assert tiling.sides(1200, 900, 320) == [320] and tiling.sides(8000, 6000, 320) == [4000, 1131, 320]
    assert tiling.sides(8000, 6000, 640, exactly=True) == [640]


def test_the_stock_is_bounded_repeatable_and_comes_to_every_photo(monkeypatch):
    monkeypatch.setattr(stock, "STOCK_BYTES", 2 << 20)
    square, size = (700, 500, 720, 520), (1200, 900)
    pixels, found = painted([square], *size), Findings.of([square], ["spot"])
    records = [Record(str(number), None, *size, "checked", found, pixels=pixels) for number in range(20)]
    first, second = (stock.Stock(records, 1200, Tiling(1, True, (1,), 64, 64), 32, False, 0, Failures()) for _ in "ab")
    rng = np.random.default_rng(0)
    assert len({first.draw(number, rng, in_turn=True).record for number in range(0, 9000, 20)}) == 20
    assert first.room < 12 and len(first._visits) <= first.room + stock.FIRST_VISITS + 1
    (pictures, targets), (again, _) = (Windows(each, ["spot"], 32, 32).batch(9000, 16) for each in (first, second))
    assert pictures.equal(again) and len(targets.boxes) > 8
    for slot, (left, top, right, bottom) in zip(targets.pictures, targets.boxes.round().int(), strict=True):
        assert pictures[slot, top:bottom, left:right].float().mean() > 150


def test_small_objects_in_large_photos_need_no_settings():
    rng, size = np.random.default_rng(0), (2000, 1400)
    for part, count in (("train", 6), ("val", 2)):
        labels = {f"{part}{number}.png": scattered(rng, *size, 20, 12) for number in range(count)}
        for name, squares in labels.items():
            save(name, painted(squares, *size), compress_level=1)
        rows = {name: [("crack", box) for box in boxes.to_xywh(own).tolist()] for name, own in labels.items()}
        coco(f"{part}.json", rows, ["crack"], size)
    manifest = inspectcli.train("detect", "train.json", "a.model", val="val.json", epochs=150, width=0.5).manifest
    assert manifest.tiling["fixed"] and manifest.tiling["scale"] == 1 and manifest.validation["ap50"] > 0.95
    squares = scattered(rng, 16384, 48, 20, 40)
    run("detect", save("strip.png", painted(squares, 16384, 48)), "found.json", "--model", "a.model")
    assert once_each(next(iter(inspectcli.read("found.json"))).findings, squares)
    assert json.loads(run("info", "a.model", "--json").stdout)["tiling"]["views"] == [1]
