import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import coco, dump, load, random_boxes, run, save
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import inspectcli
from inspectcli import Findings, InputError
from inspectcli.core import boxes
from inspectcli.metrics.box_analysis import score_boxes
from inspectcli.metrics.detection import Scores

A, B, FAR = [10, 10, 20, 20], [50, 30, 20, 20], [70, 0, 9, 9]
TRUTH = {"a.jpg": [("crack", A), ("rust", B)], "b.jpg": [("crack", B)], "clean.jpg": []}
FOUND = {"a.jpg": [("crack", A, 0.9), ("rust", B, 0.2)], "b.jpg": [], "clean.jpg": [("crack", FAR, 0.5)]}


def figures(predictions="found.json", truth="truth.json", **settings):
    known = inspectcli.read(truth, need_pictures=False).collect()
    return inspectcli.evaluate(inspectcli.read(predictions, truth=known, need_pictures=False), known, **settings)


def counts(result):
    return result["hits"], result["false_alarms"], result["misses"]


def random_case(seed):
    """Crowds, tied scores, an unused class, and more findings on a picture than COCO scores."""
    rng = np.random.default_rng(seed)
    classes, truth, results = ["a", "b", "c", "unused"], {}, []
    for id in range(1, 21):
        objects = boxes.to_xywh(random_boxes(rng, rng.integers(6)).round(seed % 3))
        labels = rng.integers(3, size=len(objects))
        truth[f"{id}.jpg"] = [(classes[label], box) for label, box in zip(labels, objects.tolist(), strict=True)]
        near = np.abs(np.repeat(objects, 3, axis=0) + rng.normal(0, 1.5, (3 * len(objects), 4))).round(seed % 3)
        others = boxes.to_xywh(random_boxes(rng, 500 if id == 3 else rng.integers(8)))
        kinds = [*np.repeat(labels, 3).tolist(), *rng.integers(4, size=len(others)).tolist()]
        for kind, box in zip(kinds, [*near.tolist(), *others.tolist()], strict=True):
            results.append({"image_id": id, "category_id": kind + 1, "bbox": box, "score": round(rng.random(), 2)})
    document = load(coco("truth.json", truth, classes))
    for row in document["annotations"]:
        row["iscrowd"] = int(rng.random() < 0.1)
    dump("truth.json", document), dump("found.json", results)


@pytest.mark.parametrize("seed", range(12))
def test_ap_and_counts_equal_pycocotools(seed):
    random_case(seed)
    truth = COCO("truth.json")
    reference = COCOeval(truth, truth.loadRes("found.json"), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    result = figures()
    assert [result[key] for key in ("ap", "ap50", "ap75")] == pytest.approx(reference.stats[:3], abs=1e-9)
    for number, name in enumerate("abc"):
        expected = reference.eval["precision"][0, :, number, 0, 2].mean()
        assert result["classes"][name]["ap50"] == pytest.approx(expected, abs=1e-9)
    assert result["classes"]["unused"]["ap"] is None

    reference.params.maxDets, reference.params.areaRng = [1000], [[0, 1e10]]
    reference.evaluate()
    rows = [row for row in reference.evalImgs if row]
    matched, counted = (np.concatenate([row[key][0] for row in rows]) > 0 for key in ("dtMatches", "dtIgnore"))
    assert counts(result)[:2] == ((matched & ~counted).sum(), (~matched & ~counted).sum())


def test_ids_never_change_a_score():
    random_case(0)
    expected, truth, results = figures(), load("truth.json"), load("found.json")
    for image in truth["images"]:
        image["id"] = 20 - image["id"]
    for row in truth["annotations"] + results:
        row |= {"id": 0, "image_id": 20 - row["image_id"]}
    dump("truth.json", truth), dump("found.json", results)
    assert figures() == expected


def test_counts_at_the_operating_threshold():
    coco("truth.json", TRUTH), coco("found.json", FOUND)
    assert counts(figures()) == (2, 1, 1)
    assert counts(figures(min_score=0.6)) == (1, 0, 2)
    coco("found.json", FOUND, info={"format": "inspect", "version": 1, "thresholds": {"crack": 0.5, "rust": 0.3}})
    result = figures()
    assert (result["precision"], result["recall"], result["misses_per_picture"]) == (1 / 2, 1 / 3, 2 / 3)
    assert result["classes"]["rust"]["ap50"] == pytest.approx(1)


def test_a_dense_picture_is_not_capped():
    bolts = [("crack", [6 * (n % 15), 6 * (n // 15), 5, 5]) for n in range(150)]
    coco("truth.json", {"a.jpg": bolts}), coco("found.json", {"a.jpg": [(*bolt, 0.9) for bolt in bolts]})
    assert figures()["ap"] == pytest.approx(1) and counts(figures()) == (150, 0, 0)


def test_empty_results_and_clean_truth():
    coco("truth.json", TRUTH), dump("found.json", [])
    assert (figures()["ap"], figures()["precision"], counts(figures())) == (0, None, (0, 0, 3))
    coco("truth.json", {"clean.jpg": []}), coco("found.json", {"clean.jpg": FOUND["clean.jpg"]})
    assert (figures()["ap"], figures()["recall"], counts(figures())) == (None, None, (0, 1, 0))


def test_results_keyed_by_stem_or_by_an_unknown_id():
    coco("truth.json", TRUTH)
    dump("found.json", [{"image_id": "b", "category_id": 1, "bbox": B, "score": 0.5}])
    assert counts(figures()) == (1, 0, 2)
    dump("found.json", [{"image_id": 77, "category_id": 1, "bbox": B, "score": 0.5}])
    with pytest.raises(InputError, match="77"):
        figures()


def test_pictures_match_by_path_ending_and_classes_by_name():
    coco("truth.json", {"east/1.jpg": [("crack", A)], "west/1.jpg": [("rust", B)]})
    found = {"/mnt/west/1.jpg": [("rust", B, 0.9)], "/mnt/east/1.jpg": [("crack", A, 0.9)]}
    coco("found.json", found, classes=["rust", "crack"])
    assert counts(figures()) == (2, 0, 0)


@pytest.mark.parametrize(
    ("truth", "found", "message"),
    [
        (["a.jpg", "b.jpg"], ["a.jpg"], "no prediction for 1 picture of the truth: b.jpg"),
        (["east/1.jpg", "west/1.jpg"], ["west/1.jpg"], "no prediction.*east/1.jpg"),
        (["east/1.jpg", "west/1.jpg"], ["/mnt/1.jpg"], "no prediction for 2"),
        (["1.jpg"], ["east/1.jpg", "west/1.jpg"], "several predictions"),
    ],
)
def test_a_picture_without_its_one_prediction_is_an_error(truth, found, message):
    coco("truth.json", {name: [("crack", A)] for name in truth}), coco("found.json", {name: [] for name in found})
    with pytest.raises(InputError, match=message):
        figures()


def test_partial_counts_an_unchecked_picture_as_missed():
    coco("truth.json", TRUTH), coco("found.json", {"a.jpg": FOUND["a.jpg"]})
    assert counts(figures(partial=True)) == (2, 0, 1) and figures(partial=True)["unchecked"] == 2


def test_pictures_that_no_model_saw_are_not_predictions():
    save("a.jpg"), coco("truth.json", {"a.jpg": []})
    assert "no prediction" in run("evaluate", "a.jpg", "--truth", "truth.json", code=2).stderr


def test_a_failed_picture_counts_as_missed_and_fails_the_run():
    coco("truth.json", TRUTH)
    document = load(coco("found.json", FOUND))
    document["images"][0] |= {"status": "failed"}
    done = run("evaluate", dump("found.json", document), "--truth", "truth.json", "--json", code=2)
    assert counts(json.loads(done.stdout)) == (0, 1, 3) and "a.jpg" in done.stderr


@pytest.mark.parametrize(
    ("gates", "code", "message"),
    [
        ("--min ap50=0.7 --min recall=0.6 --max misses=1 --min classes.rust.recall=1", 0, ""),
        ("--min ap50=0.9", 1, "ap50 is 0.752475, below the minimum, 0.9"),
        ("--min ap50=0.9 --min ap50=0.1", 1, "below the minimum, 0.9"),
        ("--max false_alarms_per_picture=0.2", 1, "above the maximum"),
        ("--min ap_50=0.1", 1, "no figure called ap_50"),
        ("--min-score 1 --max precision=1", 1, "precision is undefined"),
        ("--min ap50", 2, "FIGURE=NUMBER"),
        ("--min ap50=nan", 2, "FIGURE=NUMBER"),
        ("--min-score nan", 2, "--min-score"),
        ("--baseline same.json", 0, ""),
        ("--baseline better.json", 1, "recall is 0.666667, below the baseline"),
        ("--baseline better.json --tolerance 0.05", 0, ""),
        ("--baseline truth.json", 2, "truth.json: holds none of"),
    ],
)
def test_gates(gates, code, message):
    coco("truth.json", TRUTH), coco("found.json", FOUND)
    dump("same.json", figures()), dump("better.json", figures() | {"recall": 0.7})
    assert message in run("evaluate", "found.json", "--truth", "truth.json", *gates.split(), code=code).stderr


def test_the_table_shows_class_names_as_they_are():
    name = "[bold]:bug: crack"
    coco("truth.json", {"a.jpg": [(name, A)]}, [name])
    Path("found.json").write_bytes(Path("truth.json").read_bytes())
    rows = run("evaluate", "found.json", "--truth", "truth.json").stdout.decode().splitlines()
    assert rows[1].startswith(name) and rows[2].split()[:4] == ["all", "1", "1.000", "1.000"]


def test_thresholds_maximise_f2():
    here, away = [0, 0, 9, 9], [20, 20, 29, 29]
    # Taking the hit at 0.2 costs two false alarms: F1 falls from 0.8 to 0.75, but F2 rises from 0.71 to 0.88.
    guesses = [(here, 0.9), (here, 0.8), (away, 0.4), (away, 0.3), (here, 0.2), (away, 0.05)]
    truth = [Findings.of([here], ["crack"]) if box is here else Findings.of() for box, _ in guesses]
    found = [Findings.of([box], ["crack"], [score]) for box, score in guesses]
    assert Scores(truth, found, ["crack", "unseen"]).best_thresholds() == {"crack": 0.1, "unseen": 0.1}


def test_sizes_and_confusions():
    big = [0, 0, 60, 60]
    coco("truth.json", {"a.jpg": [("crack", A), ("rust", B)], "b.jpg": [("rust", big), ("crack", B)]})
    coco(
        "found.json",
        {"a.jpg": [("rust", A, 0.9), ("rust", B, 0.8)], "b.jpg": [("rust", big, 0.7), ("crack", FAR, 0.6)]},
    )
    result = figures()
    assert result["confusion"] == {"labels": ["crack", "rust", "(none)"], "counts": [[0, 1, 1], [0, 2, 0], [1, 0, 0]]}
    assert [counts(result["sizes"][name]) for name in ("small", "medium", "large")] == [(1, 2, 2), (1, 0, 0), (0, 0, 0)]


@pytest.mark.parametrize("seed", range(3))
def test_every_breakdown_adds_up(seed):
    random_case(seed)
    result = figures(min_score=0.4, mistakes=True)
    matrix, kinds = np.array(result["confusion"]["counts"]), [row["mistake"] for row in result["mistakes"]]
    assert (matrix.trace(), matrix[:, :-1].sum() - matrix.trace(), matrix[:-1].sum() - matrix.trace()) == counts(result)
    assert tuple(np.sum([counts(own) for own in result["sizes"].values()], axis=0)) == counts(result)
    assert (kinds.count("false alarm"), kinds.count("miss")) == counts(result)[1:]


def test_mistakes_say_why():
    truth = {name: [("crack", A)] for name in ("gone.jpg", "weak.jpg", "off.jpg", "mixed.jpg", "=twice.jpg")}
    found = {"gone.jpg": [("crack", FAR, 0.6)], "weak.jpg": [("crack", A, 0.1)], "mixed.jpg": [("rust", A, 0.8)]}
    found |= {"off.jpg": [("crack", [20, 10, 20, 20], 0.9)], "=twice.jpg": [("crack", A, 0.9), ("crack", A, 0.7)]}
    coco("truth.json", truth), coco("found.json", found)
    figures(min_score=0.5, mistakes="out/wrong.csv")
    with open("out/wrong.csv", encoding="utf-8-sig") as file:
        assert [(row["picture"], row["mistake"], row["reason"]) for row in csv.DictReader(file)] == [
            ("gone.jpg", "miss", "not found"),
            ("weak.jpg", "miss", "below the threshold, at 0.1"),
            ("off.jpg", "miss", "badly placed"),
            ("mixed.jpg", "miss", "taken for rust"),
            ("off.jpg", "false alarm", "badly placed"),
            ("mixed.jpg", "false alarm", "is crack"),
            ("'=twice.jpg", "false alarm", "duplicate"),
            ("gone.jpg", "false alarm", "nothing there"),
        ]


def test_mistakes_can_be_drawn_and_replace_no_input():
    coco("truth.json", TRUTH), coco("found.json", FOUND), [save(name) for name in TRUTH]
    figures(mistakes="wrong.json")
    drawn = inspectcli.draw(inspectcli.read("wrong.json"))
    assert {record.id: record.findings.labels.tolist() for record in drawn} == {
        "b.jpg": ["missed crack"],
        "clean.jpg": ["false crack"],
    }
    for name in ("truth.json", "found.json"):
        with pytest.raises(InputError, match="is an input"):
            figures(mistakes=name)


@pytest.mark.parametrize("target", [0.2, 0.5, 0.6])
def test_the_threshold_for_a_recall_is_the_cheapest_that_reaches_it(target):
    random_case(1)
    cost = figures(recall=target)["for_recall"]
    there = figures(min_score=cost["threshold"])
    assert there["recall"] == cost["recall"] >= target
    assert there["false_alarms_per_picture"] == cost["false_alarms_per_picture"]
    lowest = min(row["score"] for row in load("found.json") if row["score"] >= cost["threshold"])
    assert figures(min_score=lowest + 1e-6)["recall"] < target
    own = cost["classes"]["a"]
    assert figures(min_score=own["threshold"])["classes"]["a"]["recall"] == own["recall"] >= target


def test_a_recall_out_of_reach_has_no_cost_that_could_pass_a_gate(caplog):
    coco("truth.json", TRUTH), coco("found.json", FOUND)
    result = figures(recall=0.95)
    assert result["for_recall"]["threshold"] is None and result["for_recall"]["classes"]["rust"]["threshold"] == 0.2
    assert "crack (0.500 at most)" in caplog.text
    assert inspectcli.failed_gates(result, maximum={"for_recall.false_alarms_per_picture": 99})


def test_a_resample_scores_as_the_pictures_drawn_would():
    rng = np.random.default_rng(0)
    truth = [Findings.of(random_boxes(rng, n), rng.choice(["a", "b"], n).tolist()) for n in rng.integers(4, size=15)]
    found = [
        Findings.of(own.boxes + rng.normal(0, 0.8, own.boxes.shape), own.labels, rng.random(len(own)))
        for own in (Findings.join([each, each]) for each in truth)
    ]
    weights, thresholds = rng.multinomial(15, [1 / 15] * 15, 5), {"a": 0.3, "b": 0.5}
    resampled = score_boxes(Scores(truth, found, ["a", "b"]), thresholds).resample(weights)
    for number, row in enumerate(weights):
        drawn = np.repeat(np.arange(15), row)
        expected = Scores([truth[k] for k in drawn], [found[k] for k in drawn], ["a", "b"]).figures(thresholds)
        assert all(values[number] == pytest.approx(expected[key], abs=1e-5) for key, values in resampled.items())


def test_an_interval_is_as_wide_as_the_binomial_one():
    coco("truth.json", {f"{n}.jpg": [("crack", A)] for n in range(100)})
    coco("found.json", {f"{n}.jpg": [("crack", A, 0.9)] * (n < 80) for n in range(100)})
    ends = figures(intervals=True)["intervals"]
    assert list(ends["recall"].values()) == pytest.approx([0.8 - 1.96 * 0.04, 0.8 + 1.96 * 0.04], abs=0.015)
    assert ends["precision"] == {"low": 1, "high": 1} and ends["ap50"]["low"] < 0.8 < ends["ap50"]["high"]


def test_everything_at_once_with_awkward_class_names():
    names = ["$x^$ <&\x01", "_断丝"]
    coco("truth.json", {"a.jpg": [(names[0], A), (names[1], B)], "b.jpg": [(names[1], A)]}, names)
    coco("found.json", {"a.jpg": [(names[0], A, 0.9)], "b.jpg": [(names[1], A, 0.5), (names[1], B, 0.6)]}, names)
    options = ["--recall", 0.5, "--intervals", "--mistakes", "-", "--plots", "plots", "--junit", "ci/junit.xml"]
    gates = ["--min", f"classes.{names[0]}.recall=1", "--min", "recall=0.9"]
    done = run("evaluate", "found.json", "--truth", "truth.json", *options, *gates, code=1)
    for part in ("for a recall of 0.5", "95% interval", "miss: a.jpg: _断丝 at 50, 30, 70, 50: not found", "small"):
        assert part in done.stdout.decode()
    assert "Glyph" not in done.stderr
    assert {path.stem for path in Path("plots").iterdir()} == {"confusion", "precision-recall", "recall-false-alarms"}
    suite = ElementTree.parse("ci/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "0"]
    assert "recall is 0.666667" in suite.find("testcase/failure").get("message")

    run("evaluate", "--truth", "truth.json", "--junit", "ci/junit.xml", code=2)
    assert "stdin is empty" in ElementTree.parse("ci/junit.xml").find(".//error").get("message")
    assert "not a JUnit" in run("evaluate", "--truth", "truth.json", "--junit", "truth.json", code=2).stderr
