"""The geometry of a scan, the labels of its blocks, and its threshold."""

import numpy as np
import pytest
import torch
from helpers import noise

from inspectcli import Findings, Record, nets
from inspectcli.core import boxes, masks
from inspectcli.metrics.verdicts import best_threshold, threshold_for_recall
from inspectcli.ops import blocks
from inspectcli.ops.block_labels import UNCLEAR, label_blocks
from inspectcli.runtime.classifier import Blocks, Classifier, verdicts
from inspectcli.training.teaching import WEIGHT, feature_loss


def test_the_papers_blocks_are_among_those_of_a_scan():
    paper = Blocks(size=(100, 100), block=(100, 100), scales=(1, 0.5), across=10)
    layouts = paper.layouts(Record("frame", None, 4096, 2048))
    assert layouts == [(19, 9), (9, 4)]
    windows = blocks.windows(4096, 2048, *layouts[0])[::2, ::2]
    assert windows.shape == (5, 10, 4)
    np.testing.assert_allclose(windows[4, 9], (3686.4, 1638.4, 4096, 2048))
    assert paper.layouts(Record("small", None, 40, 30)) == [(1, 1)]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_cover_a_frame_and_every_defective_one_is_boxed(seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(20, 900, 2).tolist()
    columns, rows = blocks.layout(width, height, (64, 48))
    windows = blocks.windows(width, height, columns, rows)
    np.testing.assert_allclose([windows[0, 0, :2], windows[-1, -1, 2:]], [(0, 0), (width, height)])
    scores = rng.random((rows, columns)) ** 4
    scores[-1, 0] = 1
    found, best = zip(*blocks.regions(scores, scores >= 0.5), strict=True)
    in_cells = blocks.windows(columns + 1, rows + 1, columns, rows)
    assert (boxes.overlaps(in_cells[scores >= 0.5], np.array(found)).max(axis=1) >= 1).all()
    assert max(best) == 1 and min(best) >= 0.5


def test_overlapping_blocks_place_a_defect_within_one_of_them():
    scores = np.zeros((5, 7))
    scores[1:3, 3:5] = [[0.9, 0.8], [0.7, 0.6]]
    [(box, score)] = blocks.regions(scores, scores > 0.5)
    assert (box.tolist(), score) == ([3.75, 1.75, 5.25, 3.25], 0.9)


def test_a_block_is_labelled_by_what_it_clearly_shows():
    windows = blocks.windows(600, 100, 11, 1)[0]
    line = np.zeros((100, 600), np.uint8)
    line[50:52, 300:450] = 1
    found = Findings.of(
        [[95, 40, 105, 50], [300, 0, 600, 100], [560, 0, 600, 100]],
        ["pit", "crack", "pit"],
        masks=[None, masks.encode(line), None],
        crowd=[False, False, True],
    )
    labels = label_blocks(windows, found, ["pit", "crack", "sound"], 2)
    assert labels.tolist() == [UNCLEAR, 0, UNCLEAR, 2, 2, UNCLEAR, 1, 1, UNCLEAR, 2, UNCLEAR]


def test_defects_together_outvote_the_sound_class():
    scores = np.array([[0.3, 0.25, 0.45], [0.1, 0.2, 0.7]])
    assert verdicts(scores, None, 0.5).tolist() == [2, 2]
    assert verdicts(scores, 2, 0.5).tolist() == [0, 2]
    assert verdicts(scores, 2, 0.3).tolist() == [0, 1]


def test_the_threshold_trades_a_miss_for_a_false_alarm_but_adds_no_mistakes_on_whole_pictures():
    doubts = np.array([0.9, 0.405, 0.2, 0.45, 0.3, 0.25, 0.1])
    defective, weights = np.arange(7) < 3, np.ones(7)
    assert best_threshold(doubts, defective, weights, scanning=False) == 0.4
    assert best_threshold(doubts, defective, weights, scanning=True) == 0.2
    assert best_threshold(doubts, defective, np.where(defective, 1, 50), scanning=True) == 0.5
    assert [threshold_for_recall(doubts[defective], recall) for recall in (0.3, 2 / 3, 1)] == [0.9, 0.405, 0.2]


@pytest.mark.parametrize("shared", [True, False])
def test_a_scan_finds_a_spot_wherever_it_lies_in_a_frame_of_several_tiles(shared):
    def bright(pictures):
        peaks = np.stack([blocks.views(each, (32, 32)).max(axis=(2, 3, 4)).ravel() / 255 for each in pictures])
        return [np.stack([peaks, 1 - peaks], axis=-1)]

    plan = Blocks(size=(32, 32), block=(32, 32), scales=(1, 0.5), shared=shared)
    record, frame = Record("frame", None, 2416, 96), np.zeros((96, 2416, 3), np.uint8)
    spots = np.array([[0, 0, 4, 4], [810, 40, 822, 52], [2410, 90, 2416, 96], [1500, 40, 1504, 44]])
    for (left, top, right, bottom), level in zip(spots, (255, 230, 200, 51), strict=True):
        frame[top:bottom, left:right] = level
    classifier = Classifier(bright, plan, ["spot", "sound"], 1, 0.5)
    found = classifier.scan(record, frame, plan.layouts(record), 0.5)
    assert boxes.overlaps(found.boxes, spots[:3]).tolist() == np.diag(boxes.areas(spots[:3])).tolist()
    assert boxes.sizes(found.boxes).max() <= 40
    weak = classifier.scan(record, frame, plan.layouts(record), 0.001)
    assert weak.boxes[:3].tolist() == found.boxes.tolist() and set(weak.scores[3:]) == {0.2}


def test_the_student_is_the_papers_and_sees_a_block_less_its_mean():
    net = nets.build({"name": "shallow-cnn", "size": [100, 100], "widths": [8, 8, 8, 8]}, 4).eval()
    kinds = [type(module).__name__ for module in net.modules()]
    assert [kinds.count(name) for name in ("Conv2d", "MaxPool2d", "Sigmoid", "Linear")] == [4, 3, 4, 1]
    block = torch.from_numpy(noise(100, 100) // 2)[None]
    assert net.features(block).shape == (1, 8 * 7 * 7)
    torch.testing.assert_close(net.features(block), net.features(block + 100))


def test_the_feature_loss_is_cross_entropy_above_its_floor_and_skips_unseen_blocks():
    wanted = torch.tensor([[1.0, 0.5], [torch.nan, torch.nan]])
    assert feature_loss(torch.zeros(2, 2), wanted).item() == pytest.approx(WEIGHT * np.log(2) / 2)
