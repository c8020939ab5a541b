import shutil
from dataclasses import replace
from pathlib import Path

import bolts
import cv2
import numpy as np
import pytest
from helpers import ROOT, load, run, run_example

import inspectcli
from inspectcli import Findings, Header, InputError, PicturesFailed, Record, Stream
from inspectcli.ops import outlines
from inspectcli.ops.turns import Turn, wrapped
from inspectcli.ops.verdicts import judge

FAIR = bolts.Conditions(tilt=12, blur=0.02, dirt=0.3)
RADIUS = 24


def part(seed=0, kind="head"):
    """Eight dark bolts with marked tops."""
    rng = np.random.default_rng(seed)
    made = bolts.new_part(rng, 520, 8, RADIUS, kind=kind)
    faces = [1 + 0.12 * bolts.clouds(rng, 96, 96, 5) for _ in made.bolts]
    marked = [replace(bolt, shade=85, face=face) for bolt, face in zip(made.bolts, faces, strict=True)]
    return replace(made, bolts=marked)


def visit(part, seed, most=FAIR, *, spoil=lambda photo: photo, without=()):
    photo, boxes, _ = bolts.photograph(part, np.random.default_rng(seed), most)
    seen = [n for n, bolt in enumerate(part.bolts) if bolt.state == "there" and n not in without]
    return stream(spoil(photo), boxes[seen])


def stream(photo, boxes=None):
    found = Findings.of() if boxes is None else Findings.of(boxes, ["bolt"] * len(boxes))
    status = "unlabelled" if boxes is None else "checked"
    return Stream(
        Header().with_classes(["bolt"]), [Record("a.png", None, *photo.shape[::-1], status, found, pixels=photo)]
    )


def judged(today, *history, **options):
    (record,) = inspectcli.pair(today, history, **options)
    return list(record.findings.attributes)


def statuses(found):
    return [own["status"] for own in found]


def blurred(photo):
    return cv2.GaussianBlur(photo, (0, 0), 4.5)


@pytest.mark.parametrize("kind", ["head", "nut", "socket", "round"])
def test_turns_are_measured_against_the_part_anticlockwise(kind):
    turns = {0: 8, 2: -14, 4: 60, 5: 170, 7: 1.5}
    found = judged(visit(part(kind=kind).changed(turns), 1), visit(part(kind=kind), 2))
    np.testing.assert_allclose([own["rotation_deg"] for own in found], [turns.get(n, 0) for n in range(8)], atol=1.5)
    assert statuses(found) == ["loose" if abs(turns.get(n, 0)) > 4 else "tight" for n in range(8)]


def test_the_sign_is_that_of_opencv_and_the_limit_is_the_users():
    before = visit(part(), 1, bolts.Conditions(tilt=0))
    (record,) = before
    box, photo = record.findings.boxes[1], record.pixels.copy()
    middle = ((box[:2] + box[2:]) / 2).tolist()
    turned = cv2.warpAffine(photo, cv2.getRotationMatrix2D(middle, 10, 1), photo.shape)
    np.copyto(photo, turned, where=cv2.circle(np.zeros_like(photo), np.int32(middle), RADIUS + 9, (1,), -1) > 0)
    after = stream(photo, record.findings.boxes)
    assert judged(after, before)[1]["rotation_deg"] == pytest.approx(10, abs=0.5)
    assert [judged(after, before, max_turn=limit)[1]["status"] for limit in (8, 12)] == ["loose", "tight"]


@pytest.mark.parametrize("turn", range(0, 60, 7))
def test_a_hexagon_seen_aslant_keeps_its_angle(turn):
    corners = 26 * np.exp(-1j * np.radians(turn + 30 + 60 * np.arange(6)))
    points = 8 * (48 + np.stack([corners.real, 0.92 * corners.imag], axis=1))
    large = cv2.fillPoly(np.full((768, 768), 150, np.uint8), [np.int32(points)], (40,))
    patch = cv2.resize(large, (96, 96), interpolation=cv2.INTER_AREA).astype(np.float32)
    assert abs(wrapped(outlines.exact_angle(patch, outlines.find_flats(patch)) - turn, 60)) < 0.3


def test_a_bolt_that_stood_elsewhere_between_like_visits_is_loose():
    history = [visit(part().changed({3: turn}), n) for n, turn in enumerate([0, 0, 60, 12])]
    found = judged(visit(part(), 5), *history)
    assert statuses(found) == ["tight"] * 3 + ["loose"] + ["tight"] * 4
    np.testing.assert_allclose(found[3]["turns_deg"], [0, 0, -60, -12], atol=1)


def test_slow_loosening_adds_up():
    *history, today = (visit(part().changed({3: 1.5 * n}), n) for n in range(5))
    assert statuses(judged(today, history[-1])) == ["tight"] * 8
    found = judged(today, *history)
    assert statuses(found) == ["tight"] * 3 + ["loose"] + ["tight"] * 4
    np.testing.assert_allclose(found[3]["turns_deg"], [6, 4.5, 3, 1.5], atol=1)


@pytest.mark.parametrize("which", [0, 1])
def test_one_bad_photo_in_the_past_raises_no_alarm(which):
    history = [visit(part(), n, spoil=blurred if n == which else lambda photo: photo) for n in range(3)]
    found = judged(visit(part(), 5), *history)
    assert statuses(found) == ["tight"] * 8 and all(own["turns_deg"][which] is None for own in found)


@pytest.mark.parametrize(
    ("turns", "status"),
    [
        ([0, 20, 0], "tight"),
        ([20, 0, 0], "loose"),
        ([4.5, 0, 0], "tight"),
        ([4.5, 3, 1.5], "loose"),
        ([0, 9, 9], "loose"),
    ],
)
def test_visits_outvote_a_lone_dissenter_unless_it_is_the_first_and_clear(turns, status):
    assert judge([Turn(turn, 0.5, "surface") for turn in turns], 4).status == status


def test_a_turn_too_vague_to_tell_is_unsure():
    assert judge([Turn(3, 2, "outline")], 4).status == "unsure"


@pytest.mark.parametrize("seed", range(3))
def test_gone_hidden_and_undetected_bolts_are_told_apart(seed):
    today = visit(part(seed).changed({6: 20}, {0: "gone", 3: "hidden"}), 1, without=(5, 6))
    found = {own["id"]: own for own in judged(today, visit(part(seed), 2, replace(FAIR, roll=0)))}
    expected = ["missing", "tight", "tight", "unsure", "tight", "tight", "loose", "tight"]
    assert [found[f"a.png:{n}"]["status"] for n in range(1, 9)] == expected
    assert "hidden" in found["a.png:4"]["reason"]


def test_what_cannot_be_judged_is_unsure_with_its_reason():
    before, (record,) = visit(part(), 1), visit(part(), 2)
    assert statuses(judged(visit(part(), 2, spoil=blurred), before)) == ["unsure"] * 8
    for boxes in (record.findings.boxes, np.empty((0, 4))):
        found = judged(stream(np.zeros_like(record.pixels), boxes), before)
        assert statuses(found) == ["unsure"] * 8 and "registered" in found[0]["reason"]
    assert statuses(judged(visit(part(7), 2), before)) == ["unsure"] * 8
    boxes = record.findings.boxes
    edge = int(boxes[[3, 7], 0].min())
    found = judged(stream(record.pixels[:, :edge].copy(), boxes[boxes[:, 2] < edge]), before)
    assert [own["reason"] for own in found].count("out of view") >= 2 and "missing" not in statuses(found)
    found = judged(visit(part(), 2), visit(part().changed(states={1: "gone"}), 1))
    assert (found[1]["status"], found[1]["reason"]) == ("unsure", "has no past")


def test_ids_and_missing_bolts_are_carried_from_a_judged_visit():
    lacking = part().changed(states={0: "gone"})
    second = inspectcli.pair(visit(lacking, 2), visit(part(), 1)).collect()
    third = {own["id"]: own["status"] for own in judged(visit(lacking, 3), second)}
    assert third == {own["id"]: own["status"] for record in second for own in record.findings.attributes}
    assert third["a.png:1"] == "missing"


def close_up(part, seed, number=1, most=FAIR):
    photo, boxes, _ = bolts.photograph(part, np.random.default_rng(seed), most)
    x, y = ((boxes[number, :2] + boxes[number, 2:]) / 2).astype(int)
    return stream(photo[y - 48 : y + 48, x - 48 : x + 48].copy())


@pytest.mark.parametrize("turn", [0, 9, -60])
def test_close_ups_are_aligned_by_what_surrounds_the_bolt(turn):
    (own,) = judged(close_up(part().changed({1: turn}), 1), close_up(part(), 4), crops=True)
    assert own["rotation_deg"] == pytest.approx(turn, abs=1.2) and "assumed_upright" not in own
    assert abs(own["before"]["roll_deg"]) > 4


def test_a_close_up_with_blank_surroundings_is_taken_to_be_upright(caplog):
    blank = replace(part(), plate=np.full_like(part().plate, 150))
    clean = replace(FAIR, roll=0, dirt=0)
    (own,) = judged(close_up(blank.changed({1: 9}), 1, most=clean), close_up(blank, 4, most=clean), crops=True)
    assert own["rotation_deg"] == pytest.approx(9, abs=1.2) and own["assumed_upright"]
    assert "roll does not show on 1 close-up" in caplog.text


@pytest.mark.parametrize(("state", "status"), [("gone", "missing"), ("hidden", "unsure")])
def test_a_close_up_without_its_bolt_is_never_tight(state, status):
    still = replace(FAIR, roll=2, zoom=0.02)
    today = close_up(part().changed(states={1: state}), 1, most=still)
    assert statuses(judged(today, close_up(part(), 4, most=still), crops=True)) == [status]


@pytest.mark.parametrize("photo", [np.zeros((80, 80), np.uint8), np.full((1, 3), 9, np.uint8)])
def test_blank_close_ups_are_unsure(photo):
    assert statuses(judged(stream(photo), stream(photo), crops=True)) == ["unsure"]


def test_photos_with_no_boxes_at_all_fail():
    (record,) = visit(part(), 1)
    with pytest.raises(PicturesFailed, match="--crops"):
        judged(stream(record.pixels), stream(record.pixels))
    with pytest.raises(InputError, match="--max-turn"):
        judged(stream(record.pixels), stream(record.pixels), max_turn=45)


@pytest.fixture
def depot():
    story = [part(), part(), part().changed({2: 15}, {5: "gone"})]
    for path, name in zip(
        bolts.write_visits(Path("depot"), [story], 0, FAIR), ("january", "april", "july"), strict=True
    ):
        path.rename(path.with_stem(name))
    return Path("depot").resolve()


def test_the_example_is_scored_and_still_drawn_after_the_visits_move(depot, monkeypatch):
    monkeypatch.chdir(depot)
    assert "8 bolts: 1 loose, 1 missing, 0 unsure, 6 tight" in run_example("pair").stderr
    run("evaluate", "judged.json", "--truth", "truth.json", "--min", "recall=1", "--max", "angle_error=1")
    assert load("judged.json")["info"]["stages"][-1]["history"] == ["january.json", "april.json"]
    (drawn,) = inspectcli.draw(inspectcli.read("judged.json"))
    monkeypatch.chdir(depot.parent)
    shutil.move(depot, "archive")
    (again,) = inspectcli.draw(inspectcli.read("archive/judged.json"))
    assert drawn.height > 520 + 128 and drawn.pixels[560:660, :128].std() > 10
    np.testing.assert_array_equal(again.pixels, drawn.pixels)


def test_visits_that_share_no_picture_leave_no_result(depot):
    (depot / "visit1/bogie1.jpg").rename(depot / "visit1/other.jpg")
    done = run("pair", depot / "july.json", "out.json", "--history", depot / "visit1", code=2)
    assert "shares no picture" in done.stderr and not Path("out.json").exists()


def test_an_unreadable_earlier_photo_is_named_and_left_out(depot, caplog):
    (depot / "visit1/bogie1.jpg").write_bytes(b"")
    assert set(statuses(judged(inspectcli.read(depot / "july.json"), depot / "january.json"))) == {"unsure"}
    assert "visit1/bogie1.jpg" in caplog.text


def write_close_ups(folder, seeds, turns=None, camera=0):
    folder.mkdir(parents=True)
    for seed in seeds:
        photo, boxes, _ = bolts.photograph(part(seed).changed(turns), np.random.default_rng([seed, camera]), FAIR)
        for n, (x, y) in enumerate(((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int)):
            cv2.imwrite(folder / f"p{seed}{'abcdefgh'[n]}.png", photo[y - 44 : y + 44, x - 44 : x + 44])


def model_scores(model):
    turns = {0: 10, 2: -20, 4: 25, 6: 8}
    found = judged(visit(part(9).changed(turns), 1), visit(part(9), 2), model=model)
    assert statuses(found)[::2] == ["loose"] * 4
    return np.array([own["loose_score"] for own in found]).reshape(4, 2).T


def test_a_network_learns_from_unlabelled_close_ups():
    write_close_ups(Path("crops"), range(3))
    model = inspectcli.train("pair", "crops", "pair.model", epochs=110, threads=1)
    turned, unturned = model_scores(model)
    assert model.manifest.validation["ap"] > 0.9 and turned.min() > unturned.max()


def test_the_stored_model_still_opens():
    turned, unturned = model_scores(ROOT / "tests/stored/v1/pair.model")
    assert turned.min() > 0.5 > unturned.max()


def test_labelled_pairs_are_read_from_a_csv():
    from inspectcli.training.pair import Job

    write_close_ups(Path("set/old"), [0])
    write_close_ups(Path("set/new"), [0], {0: 20}, camera=1)
    table = Path("set/pairs.csv")
    table.write_text("before,after,loose\n" + "".join(f"old/p0{n}.png,new/p0{n}.png,{int(n == 'a')}\n" for n in "abc"))
    facts = [record.attributes["pair"] for record in Job.read(table)]
    assert [(own["before"].name, own["loose"]) for own in facts] == [
        ("p0a.png", True),
        ("p0b.png", False),
        ("p0c.png", False),
    ]
    table.write_text("before,after,loose\nold/p0a.png,new/p0a.png,perhaps\n")
    with pytest.raises(InputError, match=r"pairs\.csv:2"):
        Job.read(table)


def test_made_pairs_hide_their_answer_from_either_picture_alone():
    from inspectcli.ops import made_pairs, surroundings

    (record,) = close_up(part(), 1)
    cutout, rng = made_pairs.Cutout.of(surroundings.close_up(record.pixels)), np.random.default_rng(0)
    sharpness = [
        [
            np.abs(cv2.Laplacian(made_pairs.made_pair(cutout, cutout.ground, turn, rng)[1], -1)).mean()
            for _ in range(100)
        ]
        for turn in (0, 17)
    ]
    assert abs(np.mean(sharpness[0]) - np.mean(sharpness[1])) < 0.4 * np.std(sharpness)


@pytest.mark.parametrize(("name", "millions"), [("se-resnext50", 25.5), ("siamese-resnet50", 23.5)])
def test_the_papers_networks_have_their_published_size(name, millions):
    import torch

    from inspectcli import nets

    with torch.device("meta"):
        net = nets.build({"name": name}, 1).eval()
        assert net(torch.zeros((3, 96, 96, 2), dtype=torch.uint8))[0].shape == (3,)
    assert sum(weight.numel() for weight in net.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
