import girder
import numpy as np
import pytest

from inspectcli.core import masks
from inspectcli.ops import measure


def size_of(mask):
    return measure.of_mask(masks.encode(mask))


def test_a_box_is_measured_by_its_sides():
    assert measure.of_box(np.array([10, 20, 15, 60])) == (40, 5, 200)


@pytest.mark.parametrize(("length", "width"), [(1, 1), (50, 1), (50, 2), (40, 7), (40, 20), (30, 30)])
def test_a_rectangle_is_exact_at_the_edge_of_a_picture(length, width):
    mask = np.zeros((60, 70), bool)
    mask[:width, :length] = True
    assert size_of(mask) == size_of(mask.T) == (length, width, length * width)


@pytest.mark.parametrize("bend", [0, 0.4])
def test_a_crack_at_any_angle_is_measured_along_itself(bend):
    rng = np.random.default_rng(0)
    for degrees in range(0, 180, 9):
        length, width = rng.uniform(120, 300), rng.uniform(2, 10)
        line = girder.wandering(rng, length, np.radians(degrees), bend)
        size = size_of(girder.ribbon(line - line.min(axis=0) + 10, width, (330, 330)))
        assert size.length == pytest.approx(length, rel=0.03)
        assert size.width == pytest.approx(width, abs=1)


@pytest.mark.parametrize("width", [4, 40])
def test_a_half_circle_is_as_long_as_its_arc(width):
    angles = np.linspace(0, np.pi, 200)
    size = size_of(girder.ribbon(230 + 200 * np.stack([np.cos(angles), np.sin(angles)], axis=1), width, (470, 470)))
    assert size.length == pytest.approx(200 * np.pi, rel=0.03) and size.width == pytest.approx(width, abs=1)


def test_a_ring_is_as_long_as_the_way_round():
    y, x = np.mgrid[-110:110, -110:110]
    assert size_of(abs(np.hypot(x, y) - 100) < 2).length == pytest.approx(200 * np.pi, rel=0.03)


def test_the_width_is_the_greatest_and_a_branch_adds_no_length():
    mask = np.zeros((100, 300), bool)
    mask[50:53, 20:280] = mask[47:56, 100:130] = mask[10:50, 200:202] = True
    size = size_of(mask)
    assert size.length == pytest.approx(260, rel=0.01) and size.width == 9


def test_pieces_add_up_and_an_empty_mask_has_no_size():
    mask = np.zeros((20, 100), bool)
    assert size_of(mask) == (0, 0, 0)
    mask[5:8, :40] = mask[5:7, 50:80] = True
    assert size_of(mask) == (70, 3, 180)
