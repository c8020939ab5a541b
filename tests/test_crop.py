import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import coco, lines, load, noise, random_boxes, run, same_findings, save, shell

import inspectcli
from inspectcli import Findings, Header, InputError, Record, Stream
from inspectcli.core import boxes, masks

HEADER = Header().with_classes(["crack", "rust"])
seeds = pytest.mark.parametrize("seed", range(10))


def photo(found, width=300, height=200):
    return Stream(HEADER, [Record("a.png", None, width, height, "checked", found)])


def blob(rng, width=300, height=200):
    mask = np.zeros((height, width), np.uint8)
    cv2.polylines(mask, [(rng.random((4, 2)) * (width, height)).astype(np.int32)], False, 1, int(rng.integers(1, 9)))
    return mask


def as_predictions(crops):
    """The labels on the crops as a perfect detector would report them: with no word of which object they are of."""
    records = [
        replace(each, findings=replace(each.findings, attributes=np.empty(len(each.findings), object)))
        for each in crops
    ]
    return Stream(HEADER, records)


@seeds
def test_patches_of_masks_agree_with_whole_arrays(seed):
    rng = np.random.default_rng(seed)
    inside, (left, top) = rng.random((rng.integers(1, 50), 9)) < seed / 9, rng.integers(-5, 25, 2).tolist()
    canvas = np.zeros((130, 140), bool)
    canvas[50 + top :, 50 + left :][: len(inside), :9] = inside
    whole = canvas[50:80, 50:90].copy()
    rle = masks.paste(inside, left, top, 40, 30)
    assert rle == masks.encode(whole) == masks.paste(*masks.patch(rle), 40, 30)
    np.testing.assert_array_equal(masks.region(rle, (-3, -2, 45, 33)), np.pad(whole, ((2, 3), (3, 5))))


@seeds
def test_grid_then_merge_returns_exactly_the_labels(seed):
    rng = np.random.default_rng(seed)
    outlines = [masks.encode(blob(rng)) for _ in range(3)]
    odd = [[0, 0, 300, 200], [-5.5, 10, 20, 230], [64, 64, 64, 64], [40, 40, 64, 60], [64, 40, 90, 60]]
    corners = np.vstack([random_boxes(rng, 20, 300, 200), odd, *map(masks.box, outlines)])
    labels = rng.choice(HEADER.names, 28).tolist()
    found = Findings.of(corners, labels, masks=[None] * 25 + outlines, attributes=[{"n": 1}] + [None] * 27)
    crops = inspectcli.crop(photo(found), size=64, overlap=seed % 3 * 10)
    if seed % 2:
        crops = inspectcli.crop(crops, size=(40, 25))
    shuffled = rng.permutation(np.array(list(crops), object)).tolist()
    (merged,) = inspectcli.merge(Stream(HEADER, shuffled))
    assert (merged.id, merged.width, merged.height, merged.origin) == ("a.png", 300, 200, None)
    assert same_findings(merged.findings, found)


@seeds
@pytest.mark.parametrize("overlap", [0, 3, 20])
def test_predictions_are_joined_across_seams_and_neighbours_stay_apart(seed, overlap):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 40, 2)
    bolts = [
        [x + 26 * column, y + 26 * row, x + 26 * column + 20, y + 26 * row + 20]
        for column in range(9)
        for row in range(2)
    ]
    corners = sorted([*bolts, [x, 100 + y / 4, 250, 195]])
    crops = inspectcli.crop(photo(Findings.of(corners, ["crack"] * 19)), size=64, overlap=overlap)
    (merged,) = inspectcli.merge(as_predictions(crops))
    assert sorted(merged.findings.boxes.tolist()) == corners


@seeds
@pytest.mark.parametrize("overlap", [0, 16])
def test_a_predicted_crack_is_joined_along_its_mask(seed, overlap):
    crack = masks.encode(blob(np.random.default_rng(seed)))
    crops = inspectcli.crop(photo(Findings.of([masks.box(crack)], ["crack"], masks=[crack])), size=64, overlap=overlap)
    (merged,) = inspectcli.merge(as_predictions(crops))
    assert merged.findings.masks.tolist() == [crack]


@pytest.mark.parametrize(
    "via",
    ["| inspect merge -", "x.jsonl; inspect merge x.jsonl", "x.json; inspect merge x.json", "x/; inspect merge x/"],
)
def test_crops_merge_from_every_dest(via):
    save("a.png", noise()), save("clean.png")
    labels = coco("labels.json", {"a.png": [("crack", [10.25, 20, 70.5, 30]), ("rust", [2, 2, 9, 9])], "clean.png": []})
    shell(f"inspect crop labels.json --size 32 {via} back.json")
    assert load("back.json")["annotations"] == load(labels)["annotations"]
    assert [image["file_name"] for image in load("back.json")["images"]] == ["a.png", "clean.png"]


def test_saved_crops_are_scored_by_their_own_files_or_by_their_windows():
    save("a.png", noise()), coco("labels.json", {"a.png": [("crack", [10, 20, 70, 30])]})
    run("crop", "labels.json", "tiles/", "--size", "48x64"), run("convert", "tiles", "voc/", "--to", "voc")
    truth = inspectcli.read("tiles").collect()
    for found in (inspectcli.read("voc"), inspectcli.crop(inspectcli.read("labels.json"), size=(48, 64))):
        assert inspectcli.evaluate(found, truth)["hits"] == 2


def test_a_saved_crop_shows_its_window():
    run("crop", save("a.png", noise(), orientation=6), "tiles/", "--size", "40x64")
    for record, left in zip(inspectcli.read("tiles"), (0, 40, 56), strict=True):
        assert record.origin.to_root == (1, 0, left, 0, 1, 0)
        np.testing.assert_array_equal(inspectcli.load_rgb(record), noise()[:, left : left + 40])


def test_a_dark_crop_of_a_deep_picture_is_scaled_as_its_photo_is():
    deep = np.full((32, 64), 200, np.uint16)
    deep[:, 32:] = 4000
    crops = inspectcli.crop(inspectcli.read(save("a.png", deep)), size=32).collect()
    inspectcli.write(crops, "tiles")
    for stream in (crops, inspectcli.read("tiles")):
        assert [inspectcli.load_rgb(record).max() for record in stream] == [12, 249]


@seeds
def test_contain_holds_every_object_whole(seed):
    corners = random_boxes(np.random.default_rng(seed), 6, 300, 200)
    crops = list(inspectcli.crop(photo(Findings.of(corners, ["crack"] * 6)), "contain", size=(100, 70), seed=seed))
    shown = np.vstack([boxes.transform(each.findings.boxes, np.reshape(each.origin.to_root, (2, 3))) for each in crops])
    assert {(each.width, each.height) for each in crops} == {(100, 70)}
    assert (boxes.pairwise_iou(corners, shown).max(axis=1) > 0.9999).all()


def test_whole_keeps_only_tiles_with_a_whole_object():
    found = Findings.of([[10, 10, 30, 30], [190, 10, 210, 30]], ["crack", "crack"])
    assert [each.window for each in inspectcli.crop(photo(found), size=100, whole=True)] == [(0, 0, 100, 100)]


def test_objects_cuts_regions_with_what_lies_in_them():
    found = Findings.of([[100, 50, 200, 150], [120, 60, 130, 70]], ["rust", "crack"])
    (region,) = inspectcli.crop(photo(found), "objects", around=["rust"])
    assert region.window == (90, 40, 210, 160) and region.findings.boxes.tolist() == [[30, 20, 40, 30]]
    with pytest.raises(InputError, match="no class rost; the classes are crack, rust"):
        inspectcli.crop(photo(found), "objects", around=["rost"])


def test_a_photo_with_no_crops_comes_back_clean_and_one_short_of_a_crop_fails():
    (clean,) = inspectcli.merge(inspectcli.crop(photo(Findings.of()), "objects"))
    assert (clean.status, clean.width, len(clean.findings), clean.placeholder) == ("checked", 300, 0, False)
    first, *rest = inspectcli.crop(photo(Findings.of()), size=100)
    for crops in (rest, [first.failed("lost"), *rest]):
        assert [each.status for each in inspectcli.merge(Stream(HEADER, crops)).records()] == ["failed"]


def test_a_photo_with_one_blurred_crop_is_blurred():
    crops = inspectcli.crop(photo(Findings.of()), size=(100, 200)).collect()
    actions = zip(crops, ["sharp", "blurred", "restored"], strict=True)
    noted = [replace(each, attributes={"blur": {"action": action}}) for each, action in actions]
    assert [each.attributes for each in inspectcli.merge(Stream(HEADER, noted))] == [{"blur": {"action": "blurred"}}]


def test_crop_detect_merge_finds_defects_and_leaks_no_truth(data, model):
    val = data / "val.json"
    line = (
        f"inspect crop {val} --size 192x110 --overlap 70 | inspect detect --model {model} | inspect merge - found.json"
    )
    shell(f"set -o pipefail; {line}")
    assert all("score" in row and "attributes" not in row for row in load("found.json")["annotations"])
    assert json.loads(run("evaluate", "found.json", "--truth", val, "--json").stdout)["recall"] > 0.7


def test_classes_may_be_listed_or_repeated_and_hold_a_comma():
    classes = ("a", "b", "c, deep", "d")
    coco("set.json", {save("1.jpg").name: [(name, [20 * at, 5, 9, 9]) for at, name in enumerate(classes)]}, classes)
    done = run("crop", "set.json", "--mode", "objects", "--margin", 0, "--around", "a, b", "--around", "c, deep")
    assert [line["window"][0] for line in lines(done.stdout)[1:-1]] == [0, 20, 40]
