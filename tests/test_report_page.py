"""The page in a real browser, which opens only the files that each test has written."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import load, run
from playwright.sync_api import expect, sync_playwright
from reporting import cells, figures, picture, rows, stream
from test_report_history import MISSED, MOVED, STEADY, compared, photo, visit

import inspectcli

BOX = [10, 20, 50, 30]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("the report's page is tested in a browser: install one with `apt-get install chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a report offline. A script error, a dialog or a request beyond its folder fails the test."""
    context, faults = browser.new_context(offline=True), []

    def open_report(folder="report"):
        page, home = context.new_page(), Path(folder).resolve().as_uri()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("requestfailed", lambda request: "ABORTED" in request.failure or faults.append(request))
        page.on("request", lambda request: request.url.startswith((home, "blob:")) or faults.append(request))
        page.goto(f"{home}/index.html")
        return page

    yield open_report
    context.close()
    assert faults == []


def listed(page):
    return page.locator("#cards .card").evaluate_all("cards => cards.map(card => Number(card.dataset.number))")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def exported(page, path="downloads/review.json"):
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(path)
    return path


def pictures_load(page):
    script = "images => Promise.all(images.map(image => image.decode())).then(all => all.length)"
    return page.locator("img:visible").evaluate_all(script)


@pytest.fixture
def report():
    records = [
        picture("a.jpg", ("crack", BOX, 0.5), ("rust", [60, 5, 90, 25], 0.9), position={"lat": 50, "lon": 8}),
        picture("b.jpg", ("crack", BOX, 0.3), position={"lat": 50.001, "lon": 8}),
        picture("c.jpg", ("rust", BOX, 0.7, {"status": "unsure"}), ("crack", [0, 0, 90, 9], 0.6)),
        picture("clean.jpg"),
    ]
    inspectcli.report(stream(*records, thresholds={"crack": 0.2, "rust": 0.6}), "report", mm_per_px=0.5, title="Pier 3")


def test_a_moved_report_filters_sorts_and_shows_the_whole_photo(report, opened):
    shutil.rmtree("photos")
    page = opened(shutil.move("report", "for the client #1"))
    assert listed(page) == [1, 2, 3, 4, 5] and pictures_load(page) == 5
    expect(page.locator(".plot")).to_contain_text("camera")
    for order, numbers in {"class": [1, 3, 5, 2, 4], "status": [4, 1, 2, 3, 5], "score": [2, 4, 5, 1, 3]}.items():
        page.select_option("#sort", order)
        assert listed(page) == numbers
    page.select_option("#status", "unsure")
    assert listed(page) == [4]
    page.select_option("#status", "")
    page.select_option("#class", "crack")
    page.fill("#score", "0.5")
    assert listed(page) == [5, 1]
    page.click("#cards [data-number='1']")
    expect(page.locator("#stage text")).to_have_text(["#1 crack", "#2 rust"])
    assert pictures_load(page) == 4
    press(page, "Escape")
    page.emulate_media(media="print")
    expect(page.locator("#filtered")).to_be_visible()
    expect(page.locator("#review")).to_be_hidden()


def test_names_stay_text(opened):
    names = ["</script><script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "<!--", "__proto__", "{{ 7 * 7 }}"]
    name = "<img src=x onerror=alert(3)> #%20?.jpg"
    found = [(label, BOX, 0.5, {"status": label, "reason": label}) for label in names]
    records = (
        picture(name, *found, time="2026-05-01T10:00:00"),
        picture("b.jpg", attributes={"blur": {"action": "blurred"}}),
    )
    source = stream(
        records[0], replace(records[1], id=names[1]), classes=names, stages=[{"stage": names[0], "model": names[1]}]
    )
    inspectcli.report(source, "report", title=names[0])
    page = opened()
    expect(page.locator("#cards .label")).to_have_text(names)
    expect(page.locator("h1")).to_have_text(names[0])
    press(page, "j", "Enter", "c", "2", "Escape")
    assert page.locator("script").count() == 2 and page.locator("img[src=x]").count() == 0
    again = inspectcli.report(inspectcli.read(exported(page)), "again")
    assert [row.label for row in again.rows] == names and again.photos[0].id == name and again.photos[0].src


def test_a_review_survives_a_reload_and_makes_the_next_report(report, opened):
    page = opened()
    page.locator("#search").press_sequentially("f")
    page.fill("#search", "")
    page.locator("#search").blur()
    press(page, "ArrowRight", "2", "c", "f", "c", "f", "u")
    inspectcli.report(inspectcli.read("report").collect(), "retitled", title="Pier 4")
    expect(opened("retitled").locator("#progress")).to_have_text("4 of 5 marked")
    page.reload()
    expect(page.locator("#progress")).to_have_text("4 of 5 marked")
    review = exported(page)
    statuses = {image["record_id"]: image["status"] for image in load(review)["images"]}
    assert statuses == {"a.jpg": "checked", "b.jpg": "checked", "c.jpg": "unlabelled", "clean.jpg": "unlabelled"}

    run("report", review, "report")
    # The first is below the threshold of its new class, but a person has confirmed it.
    assert cells("report", "id", "class", "score", "review", "unit") == [
        ("1", "rust", "0.5", "confirmed", "mm"),
        ("2", "rust", "0.9", "confirmed", "mm"),
        ("4", "rust", "0.7", "confirmed", "mm"),
        ("5", "crack", "0.6", "", "mm"),
    ]
    assert figures() == {"checked": 4, "with-defects": 2, "clean": 2, "failed": 0}
    page = opened()
    expect(page.locator("h1")).to_have_text("Pier 3")
    expect(page.locator("#counted")).to_contain_text("crack (closed as false)")
    page.select_option("#status", "not marked")
    page.click("#cards .card")
    page.click("#marks [value=confirmed]")
    page.click("#close")
    assert [image["status"] for image in load(exported(page))["images"]] == ["checked"] * 3 + ["unlabelled"]


def test_a_review_that_was_made_elsewhere_finds_its_photos_from_the_report(report, opened):
    page = opened(shutil.copytree("report", "client/inbox/pier 3"))
    press(page, "ArrowRight", "f")
    run("report", exported(page, "report/review.json"), "final")
    assert figures("final") == {"checked": 4, "with-defects": 3, "clean": 1, "failed": 0}


def test_only_a_review_closes_a_known_defect(opened):
    visit("may", photo("may", "a.jpg", [MISSED, STEADY]))
    visit("june", photo("june", "a.jpg", [], MOVED))
    visit("july", photo("july", "a.jpg", [replace(STEADY, y=250)]))
    compared("june.json", "report", "may.json")
    page = opened()
    expect(page.locator("#cards figcaption")).to_have_text(["Before", "Now"] * 2)
    press(page, "j", "j", "r")
    review = exported(page)
    for history in ([review], ["may.json", review]):
        compared("july.json", "next", *history)
        assert cells("next", "id", "change") == [("1", "not found again"), ("3", "new")]


def test_a_review_teaches_nothing_false(opened):
    whole = [0, 0, 96, 64]
    records = [
        picture("loose.jpg", ("bolt", BOX, 0.9, {"status": "loose"})),
        picture("missing.jpg", ("bolt", BOX, None, {"status": "missing"})),
        picture("class.jpg", ("rust", whole, 0.9)),
        picture("frame.jpg", ("rust", BOX, 0.9), attributes={"also_seen": [{"label": "rust", "box": [60, 5, 90, 25]}]}),
    ]
    stages = [{"stage": "classify", "background": "ok", "scan": False}, {"stage": "pair"}]
    inspectcli.report(stream(*records, classes=["bolt", "rust", "ok"], stages=stages), "report")
    page = opened()
    press(page, "j", "f", "c", "f", "c")
    bolt, hole, sound, frame = inspectcli.read(review := exported(page))
    assert (bolt.status, bolt.findings.attributes[0]["status"]) == ("checked", "tight")
    assert hole.status == "unlabelled" and sound.findings.labels.tolist() == ["ok"]
    assert frame.findings.crowd.tolist() == [False, True]
    assert [row.number for row in inspectcli.report(inspectcli.read(review), "again").rows] == [2, 4]


def test_a_review_fine_tunes_the_model(data, model, opened):
    inspectcli.report(inspectcli.detect(inspectcli.read(data / "val.json"), model), "report")
    page, marked = opened(), rows()[:20]
    press(page, "j", *"c" * len(marked))
    done = run(
        "train", "detect", exported(page), "tuned.model", "--init", model, "--epochs", 1, "--val", data / "train.json"
    )
    reviewed = {row["picture"] for row in marked} - {row["picture"] for row in rows()[20:]}
    assert inspectcli.load_model("tuned.model").manifest.training["pictures"] == len(reviewed)
    assert "never labelled" in done.stderr


def test_a_long_list_is_made_as_it_is_needed_and_printed_whole(opened):
    found = [("crack", [x, 20, x + 40, 30], 0.5) for x in range(50, 260)]
    inspectcli.report(stream(picture("a.jpg", *found, size=(400, 64))), "report")
    page = opened()
    assert 0 < len(listed(page)) < 210
    printed = page.pdf(format="A4")
    assert len(re.findall(rb"/Subtype\s*/Image", printed)) == 210
    assert 14 < len(re.findall(rb"/Type\s*/Page\b", printed)) < 24
