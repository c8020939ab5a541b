from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import coco, lines, load, run, run_example, save, shell

import inspectcli
from inspectcli import Findings, Header, InputError, Record, Stream
from inspectcli.core import masks, regions
from inspectcli.core.records import column
from inspectcli.metrics.regions import compare
from inspectcli.ops import topology
from inspectcli.ops.topology import Shapes

CLASSES = ("missing-pin", "clamp", "plate")
PIN = (20, 20, 30, 30)


def blobs(rng, width=40, height=30):
    return cv2.resize(rng.random((rng.integers(2, 30), rng.integers(2, 40))), (width, height)) > rng.uniform(0.2, 0.8)


def picture(*objects, outlined=True, scores=None):
    labels, boxes = zip(*objects, strict=True)
    outlines = [masks.from_box(box, 96, 64) for box in boxes] if outlined else None
    return Record("a.png", None, 96, 64, "checked", Findings.of(boxes, labels, scores, masks=outlines))


def filtered(record, thresholds=None, target="missing-pin", context="clamp,plate", **options):
    stream = Stream(Header(thresholds=thresholds or {}).with_classes(CLASSES), [record])
    found = next(iter(inspectcli.topo_filter(stream, target, context, **options))).findings
    assert (found.labels != "missing-pin").sum() == (record.findings.labels != "missing-pin").sum()
    return found.attributes[found.labels == "missing-pin"].tolist()


def test_regions_agree_with_opencv(monkeypatch):
    monkeypatch.setattr(regions, "BLOCK", 200)
    rng = np.random.default_rng(0)
    for _ in range(100):
        inside = blobs(rng)
        values = np.where(inside, rng.integers(128, 256, inside.shape), 127).astype(np.uint8)
        found = regions.connected(values.T, 3, 0, 128)
        count, numbers = cv2.connectedComponents(inside.view(np.uint8))
        assert len(found.boxes) == count - 1
        for index, mask in enumerate(found.masks(range(count - 1), 43, 30)):
            own = masks.decode(mask)[:, 3:] > 0
            assert mask == masks.encode(np.pad(numbers == numbers[own][0], ((0, 0), (3, 0))))
            assert (found.boxes[index] == masks.box(mask)).all() and found.areas[index] == own.sum()
            assert found.sums[index] == values[own].sum()


def test_numbered_regions_and_their_slack_agree_with_opencv():
    rng = np.random.default_rng(2)
    for _ in range(40):
        maps, slack = [(blobs(rng) * (1 + blobs(rng))).astype(np.uint8) for _ in "ab"], int(rng.integers(5))
        parts = [regions.numbered(each.T) for each in maps]
        true, found = (
            Findings.of(own.boxes, list(map(str, own.kinds)), masks=own.masks(range(len(own.kinds)), 40, 30))
            for own in parts
        )
        np.testing.assert_array_equal(masks.index_map(true, 40, 30, "12"), maps[0])
        tally = compare(Record("a", None, 40, 30, "checked", true), found, "12", slack).tally
        disc = (np.hypot(*np.mgrid[-slack : slack + 1, -slack : slack + 1]) <= slack).view(np.uint8)
        for number in (1, 2):
            ours, theirs = ((each == number).view(np.uint8) for each in maps)
            near = (ours & cv2.dilate(theirs, disc)).sum()
            assert tally[number, :3].tolist() == [ours.sum(), near, cv2.connectedComponents(ours)[0] - 1]


def test_shared_length_agrees_with_walking_the_outline():
    rng = np.random.default_rng(1)
    for _ in range(60):
        target, context, gap = blobs(rng), blobs(rng) & blobs(rng), int(rng.integers(4))
        if not (target.any() and context.any()):
            continue
        wide, other = np.pad(target, 8), np.pad(context, 8)
        edges = [
            any(other[y + step * dy, x + step * dx] for step in range(gap + 2))
            for y, x in np.argwhere(wide)
            for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0))
            if not wide[y + dy, x + dx]
        ]
        near = (cv2.dilate(wide.view(np.uint8), np.ones((2 * gap + 3,) * 2)) & other).any()
        shapes = Shapes(column([masks.encode(each) for each in (target, target, context, context)]), np.zeros((4, 4)))
        share = max(sum(edges), near) / len(edges)
        assert topology.shared(shapes, 2, gap) == [(one, other, share) for one in (0, 1) for other in (2, 3) if share]


@pytest.mark.parametrize(
    ("shared", "relation"),
    {0: "disjoint", 1e-6: "bordering", 0.45: "bordering", 0.47: "invaded", 0.87: "invaded", 0.88: "surrounded"}.items(),
)
def test_the_largest_membership_names_the_relation(shared, relation):
    assert topology.relation(shared) == relation


@pytest.mark.parametrize("outlined", [True, False])
@pytest.mark.parametrize(
    ("clamp", "expected"),
    [
        ((30, 0, 60, 64), ("bordering", 0.25)),
        ((33, 0, 60, 64), ("bordering", 0.25)),
        ((31, 31, 60, 64), ("bordering", 0.025)),
        ((24, 24, 26, 26), ("bordering", 0.025)),
        ((25, 0, 60, 64), ("invaded", 0.5)),
        ((10, 10, 60, 60), ("surrounded", 1)),
        ((34, 0, 60, 64), None),
    ],
)
def test_relations_of_masks_and_boxes(clamp, expected, outlined):
    notes = filtered(picture(("missing-pin", PIN), ("clamp", clamp), outlined=outlined))
    assert [(own["relation"], own["shared"]) for own in notes] == ([expected] if expected else [])


def test_gap_and_relations_choose_what_stands():
    apart = picture(("missing-pin", PIN), ("clamp", (31, 0, 60, 64)))
    assert filtered(apart, gap=1) and not filtered(apart, gap=0)
    assert filtered(apart, gap=0, relations="disjoint") == [{"relation": "disjoint", "shared": 0}]
    assert not filtered(apart, relations=["invaded", "surrounded"])
    both = picture(("missing-pin", PIN), ("clamp", (30, 0, 60, 64)), ("plate", (0, 0, 50, 50)))
    assert filtered(both)[0]["relation"] == "surrounded"
    assert filtered(both, relations="bordering")[0]["relation"] == "bordering"


def test_without_context_targets_are_unsure_unless_strict():
    alone = picture(("missing-pin", PIN), ("clamp", (60, 0, 90, 64)), scores=[0.9, 0.1])
    assert filtered(alone, {"clamp": 0.5}) == [{"relation": "disjoint", "shared": 0, "status": "unsure"}]
    assert not filtered(alone, {"clamp": 0.5}, strict=True)
    assert alone.findings.attributes.tolist() == [None, None]


def test_a_damaged_mask_fails_its_picture():
    record = picture(("missing-pin", PIN), ("clamp", PIN))
    record.findings.masks[0] = {"size": [64, 96], "counts": "é"}
    with pytest.raises(InputError, match=r"a\.png: has a damaged mask"):
        list(inspectcli.topo_filter(Stream(Header().with_classes(CLASSES), [record]), "missing-pin", "clamp"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "missing_pin"}, "no class missing_pin; use missing-pin, clamp, plate"),
        ({"context": "clamp,plat"}, "no class plat; use missing-pin, clamp, plate"),
        ({"context": ","}, "names no class"),
        ({"context": "missing-pin"}, "is both"),
        ({"relations": "touching"}, "use disjoint, bordering, invaded, surrounded"),
        ({"relations": ""}, "names no relation"),
        ({"rejected": "out.csv"}, "must be a"),
    ],
)
def test_wrong_names_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        filtered(picture(("missing-pin", PIN)), **options)


def test_the_command_counts_and_keeps_what_it_rejects():
    save("a.png")
    objects = [("missing-pin", [20, 20, 10, 10]), ("missing-pin", [80, 5, 6, 6]), ("clamp", [30, 0, 20, 60])]
    before = coco("regions.json", {"a.png": objects}, CLASSES).read_bytes()
    assert "rejected 1 of 2 targets" in run_example("topo-filter").stderr
    assert [row["bbox"][0] for row in load("found.json")["annotations"]] == [20, 30]

    names = "--target", "missing-pin", "--context", "clamp", "--context", "plate"
    header = lines(run("topo-filter", "regions.json", *names, "--rejected", "out.json").stdout)[0]
    assert header["stages"][-1]["context"] == ["clamp", "plate"]
    (row,) = load("out.json")["annotations"]
    assert row["bbox"][0] == 80 and row["attributes"]["reason"] == "disjoint from every clamp or plate"
    assert "is an input" in run("topo-filter", "regions.json", *names, "--rejected", "regions.json", code=2).stderr
    run("topo-filter", "regions.json", "out.json", *names, "--rejected", "out.json", code=2)
    assert Path("regions.json").read_bytes() == before


def test_failures_upstream_are_not_filtered_away():
    coco("regions.json", {"lost.png": [("missing-pin", [20, 20, 10, 10])], save("a.png").name: []}, CLASSES)
    names = "--target missing-pin --context clamp"
    shell(f"inspect convert regions.json saved.json; inspect topo-filter saved.json found.json {names}", code=2)
    assert load("found.json")["images"][0]["status"] == "failed"
    shell(f"inspect convert regions.json | head -2 | inspect topo-filter {names} --rejected out.json", code=2)
    assert not Path("out.json").exists()
