import cv2
import numpy as np
import pytest
from helpers import random_boxes
from pycocotools import mask as reference

from inspectcli import Findings
from inspectcli.core import boxes, masks
from inspectcli.core.pixels import upright, upright_map
from inspectcli.ops import warps
from inspectcli.ops.suppress import suppress

seeds = pytest.mark.parametrize("seed", range(10))


@seeds
def test_corner_and_size_round_trips_without_drift(seed):
    xywh = np.random.default_rng(seed).uniform(0, 5000, (200, 4)).round(2)
    assert boxes.to_xywh(boxes.from_xywh(xywh)).tolist() == xywh.tolist()


def test_a_box_dragged_backwards_is_put_right():
    assert boxes.from_xywh(np.array([[30.0, 20, -10, -5]])).tolist() == [[20, 15, 30, 20]]


@seeds
def test_iou_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    first, second = random_boxes(rng, 20), random_boxes(rng, 30)
    expected = reference.iou(boxes.to_xywh(first), boxes.to_xywh(second), [0] * 30)
    np.testing.assert_allclose(boxes.pairwise_iou(first, second), expected, atol=1e-9)


@seeds
def test_masks_agree_with_pycocotools(seed):
    mask = (np.random.default_rng(seed).random((23, 31)) < 0.1).astype(np.uint8)
    rle = masks.encode(mask)
    np.testing.assert_array_equal(reference.decode(rle), mask)
    np.testing.assert_array_equal(masks.decode(rle), mask)
    assert masks.area(rle) == mask.sum()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_turn_with_their_pixels(orientation):
    stored = np.zeros((40, 60), np.uint8)
    stored[5:12, 8:30] = 1
    turned = upright(stored, orientation)
    box = boxes.transform(np.array([[8.0, 5, 30, 12]]), upright_map(orientation, *turned.shape[::-1]))
    assert boxes.to_xywh(box)[0].tolist() == list(cv2.boundingRect(turned))


@seeds
def test_boxes_follow_a_warp(seed):
    rng = np.random.default_rng(seed)
    picture = np.zeros((60, 60), np.uint8)
    picture[10:30, 20:50] = 255
    matrix = warps.shifting(120, 120) @ warps.mirroring(rng) @ warps.zooming(rng, 0.4, 0.2)
    painted = cv2.boundingRect((warps.warp(picture, matrix, 240, 240, fill=0) > 127).astype(np.uint8))
    moved = boxes.transform(np.array([[20.0, 10, 50, 30]]), matrix)
    np.testing.assert_allclose(moved, boxes.from_xywh(np.array([painted], float)), atol=0.6)


@seeds
def test_a_window_holds_its_object_and_stays_on_the_picture(seed):
    rng = np.random.default_rng(seed)
    for box in random_boxes(rng, 50, 200, 100).tolist():
        left, top = warps.place_window(rng, [0, 0, 200, 100], 64, 32, box)
        assert 0 <= left <= box[0] + 1e-9 and box[2] - 1e-9 <= left + 64 <= 200
        assert 0 <= top <= box[1] + 1e-9 and box[3] - 1e-9 <= top + 32 <= 100


def test_suppression_keeps_neighbours_and_lets_guesses_vote():
    guesses = np.array([[0.0, 0, 10, 10], [1, 0, 11, 10], [10, 0, 20, 10]])
    kept = suppress(guesses, np.array([0.6, 0.3, 0.5]), 0.1)
    np.testing.assert_allclose(kept, [[1 / 3, 0, 10 + 1 / 3, 10, 0.6], [10, 0, 20, 10, 0.5]])


def test_findings_check_their_columns_and_index_together():
    found = Findings.of([[0, 0, 1, 1], [2, 2, 3, 3]], ["a", "b"], [0.2, None], attributes=[None, {"k": 1}])
    strong = found.reaching({"a": 0.5, "b": 0.5})
    assert (strong.labels.tolist(), strong.attributes.tolist()) == (["b"], [{"k": 1}])
    with pytest.raises(ValueError, match="per label"):
        Findings.of([[0, 0, 1, 1]], ["a", "b"])
