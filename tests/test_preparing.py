import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import card, coco, dump, load, noise, run, save, snapshot

import inspectcli
from inspectcli import Findings, Header, InputError, Record, Stream
from inspectcli.core import boxes, masks
from inspectcli.core.stream import Failures
from inspectcli.ops import gamma, likeness, warps
from inspectcli.stages import draw
from inspectcli.stages.enhance import model_input
from inspectcli.training.data import prepare
from inspectcli.training.settings import Settings

A = [10, 10, 20, 20]


def scene(seed, width=96, height=64):
    return cv2.resize(noise(24, 16, seed), (width, height), interpolation=cv2.INTER_CUBIC)


def painted():
    """A red object with a mask in the corner, and a green one with a box only."""
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[2:30, 2:40], pixels[70:100, 100:150] = (255, 0, 0), (0, 255, 0)
    found = Findings.of(
        [[2, 2, 40, 30], [100, 70, 150, 100]], ["red", "green"], masks=[masks.encode(pixels[..., 0]), None]
    )
    return Stream(Header(), [Record("a.png", None, 160, 120, "checked", found, pixels=pixels)])


@pytest.mark.parametrize("size", [None, 64])
def test_boxes_and_masks_follow_the_pixels(size):
    for copy in inspectcli.augment(painted(), copies=40, size=size, brightness=0, blur=0, rotate=40):
        found, origin = copy.findings, np.reshape(copy.origin.to_root, (3, 3))
        assert len(found) == 2 or (size and len(found) == 1)
        assert copy.pixels.shape[:2] == ((64, 64) if size else (120, 160)) and copy.origin.id == "a.png"
        for label, box, mask in zip(found.labels, found.boxes, found.masks, strict=True):
            own, other = (copy.pixels[..., channel].astype(int) for channel in ((0, 1) if label == "red" else (1, 0)))
            shape = own - other > 127
            if mask:
                assert (masks.decode(mask) ^ shape).sum() < 0.15 * shape.sum() + 10
            if not size:
                np.testing.assert_allclose(box, masks.box(masks.encode(shape)), atol=2)
                centre = boxes.transform(np.tile(box.reshape(2, 2).mean(axis=0), 2)[None], origin)[0, :2]
                np.testing.assert_allclose(centre, (21, 16) if label == "red" else (125, 85), atol=2)


def test_augment_is_seeded_and_keeps_clean_pictures_clean():
    save("in/a.jpg", scene(0)), save("in/b.jpg"), coco("in/labels.json", {"a.jpg": [("crack", A)], "b.jpg": []})
    for name, options in {"one": [1], "two": [1, "--threads", 1], "other": [2]}.items():
        run("augment", "in", name, "--copies", 2, "--seed", *options)
    one, two, other = (sorted(snapshot(name).values()) for name in ("one", "two", "other"))
    assert one == two and len(one) == 5 and set(one).isdisjoint(other)
    assert [(each.status, len(each.findings), each.origin.path.name) for each in inspectcli.read("one")] == [
        *[("checked", 1, "a.jpg")] * 2,
        *[("checked", 0, "b.jpg")] * 2,
    ]


def test_noise_has_its_strength_and_blur_its_direction():
    noisy = warps.add_noise(np.full((300, 400, 3), 100, np.uint8), np.random.default_rng(0), 6)
    assert (noisy.mean(), noisy.std()) == pytest.approx((100, 6), abs=0.1)
    dot = np.zeros((21, 21), np.uint8)
    dot[10, 10] = 252
    assert cv2.boundingRect(warps.smear(dot, 7, 0)) == (7, 10, 7, 1)


def test_anchors_find_the_clusters_at_the_given_size():
    rng = np.random.default_rng(0)
    sizes = np.repeat([[100, 100], [10, 40], [60, 12]], 50, axis=0) * rng.uniform(0.95, 1.05, (150, 2))
    coco("labels.json", {"a.jpg": [("crack", [0, 0, *size]) for size in sizes.tolist()]}, size=(800, 600))
    result = json.loads(run("anchors", "labels.json", "-k", 3, "--size", 400).stdout)
    np.testing.assert_allclose(result["anchors"], [[5, 20], [30, 6], [50, 50]], rtol=0.03)
    assert 0.93 < result["mean_iou"] < 0.97
    assert "too few for -k 200" in run("anchors", "labels.json", "-k", 200, code=2).stderr


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_enhance_lights_a_dark_picture_and_keeps_its_hues(dtype):
    dark = (scene(0) // 6 + 4).astype(dtype) * dtype(1 if dtype == np.uint8 else 257)
    scale = (0, np.iinfo(dtype).max)
    lit = gamma.enhance(dark, scale)
    assert lit.dtype == dtype and 0.4 < lit.max(axis=2).mean() / scale[1] < 0.55
    np.testing.assert_allclose(lit / lit.max(axis=2, keepdims=True), dark / dark.max(axis=2, keepdims=True), atol=0.03)


def test_enhance_lifts_shade_more_than_light():
    uneven = np.full((64, 128), 200, np.uint8)
    uneven[:, :64] = 12
    lit = gamma.enhance(uneven)
    assert lit[0, 0] > 30 and 200 <= lit[0, -1] < 215


def test_enhance_keeps_the_detail_of_a_bright_part_on_dark_ground():
    pixels = np.full((200, 200), 10, np.uint8)
    pixels[100, 100:104] = 100, 150, 200, 255
    assert (np.diff(gamma.enhance(pixels)[100, 100:104].astype(int)) > 0).all()


def test_a_well_exposed_picture_is_copied_and_none_is_enhanced_twice():
    save("in/good.jpg", scene(0)), save("in/dark.jpg", card() // 8), save("in/black.png", card() * 0)
    run("enhance", "in", "once"), run("enhance", "once", "twice")
    assert Path("once/good.jpg").read_bytes() == Path("in/good.jpg").read_bytes()
    assert sorted(snapshot("once").values()) == sorted(snapshot("twice").values()) and len(snapshot("once")) == 3
    (raw,), (done,) = inspectcli.read("in/dark.jpg"), inspectcli.read("once/dark.jpg")
    assert np.abs(model_input(raw, 96, True).astype(int) - model_input(done, 96, True)).mean() < 3
    assert model_input(raw, 96, False).mean() < 20


def test_a_model_that_learnt_from_enhanced_pictures_says_so(data):
    for record in inspectcli.read(data / "val.json"):
        save(record.path.name, inspectcli.load_rgb(record) // 5)
    labels = inspectcli.enhance(inspectcli.read(shutil.copy(data / "val.json", ".")))
    model = inspectcli.train("detect", labels, "a.model", epochs=1, size=64)
    assert model.manifest.preprocessing == [{"stage": "enhance"}]
    assert [each.status for each in inspectcli.detect(inspectcli.read("val_1.jpg"), model)] == ["checked"]


@pytest.fixture
def collection():
    """60 scenes, 10 of them with a rare class, and for each of the first 20 a smaller, darker or mirrored copy."""
    pictures = {f"{n}.jpg": [("rust" if n % 6 == 0 else "crack", A)] for n in range(60)}
    for n in range(60):
        save(f"{n}.jpg", scene(n))
    for n in range(20):
        save(
            f"copy{n}.jpg",
            [scene(n)[:, ::-1], scene(n) // 2, cv2.resize(scene(n, 48, 32), (96, 64))][n % 3],
            quality=50,
        )
    return coco("labels.json", pictures | {f"copy{n}.jpg": pictures[f"{n}.jpg"] for n in range(20)})


def test_split_is_seeded_stratified_and_keeps_copies_together(collection):
    for name, seed in (("one", 1), ("two", 1), ("other", 2)):
        run("split", collection, name, "--val", 0.2, "--test", 0.1, "--seed", seed)
    assert (
        load("one/val.json") == load("two/val.json")
        and load("one/val.json")["images"] != load("other/val.json")["images"]
    )
    parts = {part: list(inspectcli.read(f"one/{part}.json")) for part in ("train", "val", "test")}
    np.testing.assert_allclose(list(map(len, parts.values())), (56, 16, 8), atol=2)
    where = {record.id: part for part, records in parts.items() for record in records}
    assert len(where) == 80 and all(where[f"{n}.jpg"] == where[f"copy{n}.jpg"] for n in range(20))
    assert all(any("rust" in record.findings.labels for record in records) for records in parts.values())
    assert b"leak" not in run("check", "one/train.json", "one/val.json", "one/test.json", code=1).stdout
    assert "test.json" in run("split", collection, "one", code=2).stderr


def test_split_keeps_crops_and_augmented_copies_with_their_photo(collection):
    made = inspectcli.crop(inspectcli.augment(inspectcli.read(collection), copies=2), size=48)
    sides = {(record.id.partition("#")[0], record.attributes["part"]) for record in inspectcli.split(made)}
    assert len(sides) == 80 and {part for _, part in sides} == {"train", "val"}
    with pytest.raises(InputError, match="only 1 separate"):
        inspectcli.split(inspectcli.crop(inspectcli.read("1.jpg"), size=32))


def test_split_keeps_frames_that_were_saved_as_files_together():
    for n in range(40):
        save(f"in/clip{n % 5}_frame{n:06d}.jpg", scene(n))
    sides = {(record.id[:5], record.attributes["part"]) for record in inspectcli.split(inspectcli.read("in"))}
    assert sorted(part for _, part in sides) == ["train"] * 4 + ["val"]


def test_train_holds_out_as_split_does_and_honours_a_set_that_is_split(collection):
    dataset = prepare(inspectcli.read(collection), None, Settings(), Failures())
    train, val = ({record.id.removeprefix("copy") for record in part} for part in (dataset.train, dataset.val))
    assert train.isdisjoint(val) and dataset.held_out
    run("split", collection, "yolo", "--to", "yolo", "--test", 0.1)
    dataset = prepare(inspectcli.read("yolo/data.yaml"), None, Settings(), Failures())
    assert [{record.id.split("/")[0] for record in part} for part in (dataset.train, dataset.val)] == [
        {"train"},
        {"val"},
    ]


def test_copies_are_found_among_many_pictures():
    rng = np.random.default_rng(0)
    signatures = rng.standard_normal((6000, likeness.BANDS**2), np.float32)
    signatures[5900:] = signatures[:100] + 0.3 * signatures[5900:]
    signatures /= np.linalg.norm(signatures, axis=1, keepdims=True)
    assert set(likeness.near_duplicates(signatures)) == {(n, 5900 + n) for n in range(100)}


def test_check_passes_a_sound_set(data):
    result = json.loads(run("check", data / "train.json", data / "val.json", "--json").stdout)
    rows = [
        row
        for part in ("train", "val")
        for row in load(data / f"{part}.json")["annotations"]
        if row["category_id"] == 2
    ]
    assert (result["pictures"], result["faults"], result["classes"]["rust"]["objects"]) == (126, [], len(rows))
    assert result["classes"]["rust"]["width"]["max"] == max(row["bbox"][2] for row in rows)


def test_check_names_every_kind_of_fault():
    for n, name in enumerate(["a.jpg", "b.jpg", "cut.jpg"]):
        save(name, scene(n))
    save("twin.jpg", scene(0), quality=40), save("leaked.jpg", scene(1)[::-1])
    Path("cut.jpg").write_bytes(Path("cut.jpg").read_bytes()[:900])
    rows = [("crack", [5, 5, 0, 9]), ("crack", [90, 5, 20, 9]), ("Crack ", A), ("Crack ", A)]
    coco("train.json", {"a.jpg": rows, "b.jpg": [], "cut.jpg": [], "twin.jpg": []}, ["crack", "Crack "])
    coco("val.json", {"leaked.jpg": []})
    faults = json.loads(run("check", "train.json", "val.json", "--json", code=1).stdout)["faults"]
    assert {fault["kind"]: fault["pictures"] for fault in faults} == {
        "unreadable": ["cut.jpg"],
        **{kind: ["a.jpg"] for kind in ("empty_box", "out_of_frame", "repeated_box")},
        "class_names": [],
        "leak": ["b.jpg", "leaked.jpg"],
        "near_duplicates": ["a.jpg", "twin.jpg"],
    }


def test_draw_colours_hits_misses_and_false_alarms():
    save("a.png", card(400, 300))
    coco("truth.json", {"a.png": [("crack", [20, 100, 50, 50]), ("crack", [150, 100, 50, 50])]}, size=(400, 300))
    coco(
        "found.json", {"a.png": [("crack", [20, 100, 50, 50], 0.9), ("rust", [300, 100, 50, 50], 0.8)]}, size=(400, 300)
    )
    run("draw", "found.json", "out", "--truth", "truth.json")
    (drawn,) = map(inspectcli.load_rgb, inspectcli.read("out"))
    assert [tuple(drawn[125, x]) for x in (20, 150, 300)] == [draw.HIT, draw.MISS, draw.FALSE_ALARM]
    dump("other.json", load("truth.json") | {"images": [{"id": 1, "file_name": "b.png"}]})
    assert "no labels for it" in run("draw", "found.json", "out", "--truth", "other.json", code=2).stderr


@pytest.mark.parametrize("names", ["锈蚀", "균열", "ρω", "दर", "สน", "تك"])
def test_draw_has_the_letters_of_every_script(names):
    def drawn(name):
        record = Record("a", None, 96, 64, "checked", Findings.of([[9, 30, 50, 60]], [name]), pixels=card())
        return next(iter(inspectcli.draw(Stream(Header(), [record])))).pixels

    assert (drawn(names[0]) != drawn(names[1])).any()  # Two letters that a font lacked would look the same.


def test_draw_tints_masks():
    (drawn,), (plain,) = inspectcli.draw(painted()), painted()
    assert (drawn.pixels[25, 20] != plain.pixels[25, 20]).any() and (
        drawn.pixels[85, 125] == plain.pixels[85, 125]
    ).all()
