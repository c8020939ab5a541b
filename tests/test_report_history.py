import shutil
from dataclasses import replace
from pathlib import Path

import girder
import numpy as np
import pytest
from girder import Defect
from helpers import run, save
from PIL import Image
from reporting import cells, figures, rows, saved

import inspectcli
from inspectcli import InputError, PicturesFailed, Record

SIZE = (480, 360)
MOVED = (40, -10, 4, 1.2)
STEADY, GROWING = Defect("crack", 90, 110, 90, 1), Defect("crack", 200, 250, 70, 2)
MISSED, AT_THE_EDGE = Defect("corrosion", 300, 130, 50, 3), Defect("corrosion", 450, 200, 30, 4)
LATER = Defect("crack", 90, 200, 60, 5)


def photo(visit, name, defects, camera=(0, 0, 0, 1), *, plate=1, missed=0, boxes_only=False):
    """The last `missed` of the defects are on the photo, but not among its findings."""
    pixels, found = girder.photo(plate, defects, SIZE, camera)
    found = found[: len(found) - missed]
    if boxes_only:
        found = replace(found, masks=np.empty(len(found), object))
    return Record(name, save(Path(visit, name), pixels, quality=92).resolve(), *SIZE, "checked", found)


def visit(name, *records):
    return saved(f"{name}.json", *records, classes=girder.CLASSES)


def compared(source, folder, *history, **options):
    return inspectcli.report(inspectcli.read(source), folder, history=list(map(inspectcli.read, history)), **options)


@pytest.mark.parametrize("boxes_only", [(False, False), (True, True), (True, False)])
def test_each_change_is_told_through_a_moved_camera(boxes_only):
    first = photo("may", "a.jpg", [STEADY, GROWING, MISSED, AT_THE_EDGE], boxes_only=boxes_only[0])
    visit("may", first, photo("may", "b.jpg", [STEADY], plate=2))
    defects = [LATER, replace(GROWING, size=120), STEADY, MISSED]
    visit("june", photo("june", "a.jpg", defects, MOVED, missed=1, boxes_only=boxes_only[1]))
    result = compared("june.json", "report", "may.json")
    assert cells("report", "id", "picture", "change") == [
        ("1", "a.jpg", "unchanged"),
        ("2", "a.jpg", "grown"),
        ("3", "a.jpg", "not found again"),
        ("4", "a.jpg", "not seen"),
        ("5", "b.jpg", "not seen"),
        ("6", "a.jpg", "new"),
    ]
    assert figures()["checked"] == 1 and "not photographed this time" in Path("report/index.html").read_text()
    # The row that was not found again shows today's photo, where the rust still is.
    missed = result.rows[2]
    np.testing.assert_allclose(missed.box, girder.photo(1, [MISSED], SIZE, MOVED)[1].boxes[0], atol=5)
    middle = np.asarray(Image.open(Path("report", missed.view.src)))[48, 64].astype(int)
    assert not result.photos[missed.photo].earlier and middle[0] > middle[2] + 40
    assert all(row.before for row in result.rows[:3]) and all(row.view for row in result.rows)


def test_a_known_defect_keeps_its_row_and_number_through_many_visits():
    visit("may", photo("may", "a.jpg", [MISSED, AT_THE_EDGE]), photo("may", "b.jpg", [STEADY], plate=2))
    visit("june", photo("june", "a.jpg", [LATER, MISSED], MOVED, missed=1))
    visit(
        "july",
        photo("july", "b.jpg", [STEADY], plate=2),
        photo("july", "a.jpg", [AT_THE_EDGE, LATER, MISSED], missed=1),
    )
    expected = [("1", "not found again"), ("2", "unchanged"), ("3", "unchanged"), ("4", "unchanged")]
    run("report", "july.json", "at-once", "--history", "may.json", "--history", "june.json")
    assert cells("at-once", "id", "change") == expected
    compared("june.json", "june-report", "may.json")
    compared("july.json", "in-turn", "june-report")
    compared("july.json", "both", "may.json", "june-report")
    compared("june-report", "again", "may.json")
    assert cells("in-turn", "id", "change") == cells("both", "id", "change") == expected
    assert rows("again") == rows("june-report")


def test_slow_growth_is_caught_once_it_adds_up():
    names = [
        visit(f"v{n}", photo(f"v{n}", "a.jpg", [replace(GROWING, size=size)])) for n, size in enumerate((120, 132, 146))
    ]
    assert compared(names[2], "report", names[1]).rows[0].change == "unchanged"
    assert compared(names[2], "report", *names[:2]).rows[0].change == "grown"


def test_earlier_visits_need_not_share_a_picture():
    north, south = photo("may", "a.jpg", [STEADY]), photo("june", "b.jpg", [MISSED], plate=2)
    result = compared(visit("july", north, south), "report", visit("may", north), visit("june", south))
    assert [row.change for row in result.rows] == ["unchanged"] * 2


def test_a_photo_that_cannot_be_compared_closes_nothing():
    names = ["other.jpg", "soft.jpg", "gone.jpg", "failed.jpg"]
    visit("may", *(photo("may", name, [STEADY]) for name in names))
    Path("may/gone.jpg").unlink()
    other, soft, gone, failed = (photo("june", name, [], plate=7 if name == "other.jpg" else 1) for name in names)
    soft = replace(soft, attributes={"blur": {"action": "blurred"}})
    today = inspectcli.Stream(inspectcli.Header(), [other, soft, gone, failed.failed("cut short")])
    with pytest.raises(PicturesFailed):
        inspectcli.report(today, "report", history=[inspectcli.read("may.json")])
    assert {row["change"] for row in rows()} == {"not seen"}
    for row, reason in zip(rows(), ["registered", "too blurred", "cannot be read", "not checked"], strict=True):
        assert reason in row["notes"]


def test_a_key_matches_names_and_visits_that_share_none_are_an_error():
    visit("may", photo("may", "0501_pier3.jpg", [STEADY]))
    visit("june", photo("june", "0601_pier3.jpg", [STEADY], MOVED))
    with pytest.raises(InputError, match="shares no picture"):
        compared("june.json", "report", "may.json")
    with pytest.raises(InputError, match="none of its pictures was checked"):
        compared("june.json", "report", "may")
    assert not Path("report").exists()
    assert compared("june.json", "report", "may.json", key=r"pier\d+").rows[0].change == "unchanged"


def test_a_report_is_history_after_its_project_moved_and_is_never_written_over():
    Path("job").mkdir()
    compared(visit("may", photo("job/may", "a.jpg", [STEADY])), "job/report")
    shutil.move("job", "archive")
    visit("june", photo("june", "a.jpg", [STEADY], MOVED))
    assert compared("june.json", "new", "archive/report").rows[0].change == "unchanged"
    with pytest.raises(InputError, match="is an input"):
        compared("june.json", "archive/report", "archive/report")
