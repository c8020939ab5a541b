import bolts
import cv2
import numpy as np
import pytest

from inspectcli import Header, InputError, Record, Stream
from inspectcli.ops.registration import Scene, project, register
from inspectcli.stages.visits import Visits


def wall(seed, width=480, height=360):
    rng = np.random.default_rng(seed)
    return (120 + sum(12 * bolts.clouds(rng, height, width, grain) for grain in (4, 12, 40))).astype(np.uint8)


def row(start, ends=(0, 2000), stain=None, seed=0):
    """A view from x = `start` of a blank beam with identical bolts every 80 px, and their boxes."""
    picture = np.full((240, 2000), 150, np.uint8)
    xs = np.arange(ends[0] + 40, ends[1], 80)
    for x in xs:
        cv2.fillPoly(picture, [cv2.ellipse2Poly((int(x), 120), (22, 22), 0, 0, 360, 60)], (50,), cv2.LINE_AA)
    if stain:
        picture[10:70, stain : stain + 90] = wall(1, 90, 60)
    seen = xs[(xs > start + 22) & (xs < start + 618)] - start
    noise = np.random.default_rng([seed, start]).normal(0, 1.5, (240, 640))
    boxes = np.array([(x - 22, 98, x + 22, 142) for x in seen], float)
    return Scene((picture[:, start : start + 640] + noise).astype(np.uint8), boxes=boxes)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_view_under_other_light_is_undone(seed):
    rng, first = np.random.default_rng(seed), wall(seed)
    corners = np.float32([(0, 0), (480, 0), (480, 360), (0, 360)])
    truth = cv2.getPerspectiveTransform(corners, np.float32(corners + rng.uniform(-40, 40, (4, 2))))
    second = (200 * (cv2.warpPerspective(first, truth, (480, 360)) / 255) ** 1.5).astype(np.uint8)
    points = corners / 2 + (120, 90)
    np.testing.assert_allclose(project(points, register(first, second)), project(points, truth), atol=0.6)


def test_the_map_is_between_the_pixel_edges_of_the_full_pictures():
    picture = wall(0)
    matrix = register(Scene(picture, (4800, 3600)), np.rot90(picture).copy())
    np.testing.assert_allclose(project(np.array([[0.0, 0], [4800, 0]]), matrix), [(0, 480), (0, 0)], atol=0.4)


@pytest.mark.parametrize("other", [wall(1), np.zeros((360, 480), np.uint8), np.zeros((1, 900), np.uint8)])
def test_another_place_is_not_registered(other):
    assert register(wall(0), other) is None and register(other, wall(0)) is None


@pytest.mark.parametrize("moved", [0, 50, 80, 130])
@pytest.mark.parametrize("landmark", [{"stain": 700}, {"ends": (720, 2000)}])
def test_a_row_of_identical_bolts_does_not_slip(moved, landmark):
    matrix = register(row(400, **landmark), row(400 + moved, **landmark, seed=1))
    np.testing.assert_allclose(project(np.array([[400.0, 120]]), matrix), [(400 - moved, 120)], atol=2)


def test_an_endless_row_cannot_be_trusted():
    assert register(row(400), row(480)) is None


def visit(*names):
    return Stream(Header(), [Record(name, None) for name in names])


def matched(today, *history, key=None):
    return [[each and each.id for each in place.past] for place in Visits(history, key).match(today)]


def test_pictures_match_by_name_and_the_rest_are_reported(caplog):
    found = matched(visit("x/a.jpg", "y/a.jpg", "new.jpg"), visit("y/a.jpg", "x/a.jpg"), visit("x/a.jpg", "old.jpg"))
    assert found == [["x/a.jpg", "x/a.jpg"], ["y/a.jpg", None], [None, None]]
    assert "new.jpg" in caplog.text and "old.jpg" in caplog.text


def test_visits_may_differ_by_their_own_folder_but_vehicles_are_not_mixed_up():
    assert matched(visit("july/a.JPG", "july/b.JPG"), visit("may/b.png", "may/a.png")) == [["may/a.png"], ["may/b.png"]]
    assert matched(visit("car1/a.jpg", "car2/a.jpg"), visit("car2/a.jpg")) == [[None], ["car2/a.jpg"]]


def test_a_key_takes_vehicle_and_position_from_the_name():
    today, past = visit("car7_0701_left.jpg", "notes.jpg"), visit("car7_0105_right.jpg", "car7_0105_left.jpg")
    assert matched(today, past, key=r"(car\d+)_\d+_(\w+)") == [["car7_0105_left.jpg"], [None]]
    for key, message in ((None, "shares no picture"), (r"car\d+", "both stand for car7"), ("(", "--key")):
        with pytest.raises(InputError, match=message):
            matched(today, past, key=key)
