import json
from pathlib import Path

import numpy as np
import pytest
from helpers import coco, dump, load, random_boxes, run, save
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import inspectcli
from inspectcli import Findings, InputError
from inspectcli.core import boxes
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
