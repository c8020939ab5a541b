import gc
import re
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rope_video
from helpers import card, load, run, run_example, save, shell, snapshot
from PIL import Image
from reporting import cells, figures, picture, rows, saved, stream

import inspectcli
from inspectcli import Findings, InputError, PicturesFailed, Record, Stream
from inspectcli.core import masks

BOX = [10, 20, 50, 30]
CRACK = ("crack", BOX, 0.9)


def close_up(folder="report", number=0):
    return np.asarray(Image.open(Path(folder, rows(folder)[number]["close_up"])))


def page(folder="report"):
    return Path(folder, "index.html").read_text()


def test_the_example_lists_each_defect_with_its_size_and_method():
    stage = {"stage": "detect", "model": "rope.model", "sha256": "ab" * 32}
    first = picture("a.jpg", CRACK, ("rust", BOX, 0.39), ("rust", [0, 0, 5, 8], 0.4))
    saved("found.json", first, picture("b.jpg", ("rust", BOX, 0.1)), thresholds={"rust": 0.4}, stages=[stage])
    run_example("report")
    assert cells("report", "id", "class", "score", "picture", "length", "width", "area", "unit", "measured_from") == [
        ("1", "crack", "0.9", "a.jpg", "8.0", "2.0", "16.0", "mm", "box"),
        ("2", "rust", "0.4", "a.jpg", "1.6", "1.0", "1.6", "mm", "box"),
    ]
    assert figures() == {"checked": 2, "with-defects": 1, "clean": 1, "failed": 0}
    assert "rope.model, sha256 abababababab<" in page() and ">0.4</td>" in page()
    inspectcli.report(inspectcli.read("found.json"), "all", min_score=0.05)
    assert len(rows("all")) == 4 and rows("all")[0]["unit"] == "px"


@pytest.mark.parametrize(("kept", "warned"), [(None, True), (0.2, True), (0.01, False)])
def test_a_lower_score_than_detect_kept_is_not_taken_for_granted(caplog, kept, warned):
    found = stream(picture("a.jpg"), stages=[{"stage": "detect", "min_score": kept}], thresholds={"rust": 0.4})
    inspectcli.report(found, "report", min_score=0.05)
    assert ("detect has dropped findings" in caplog.text) == warned


def test_the_last_word_on_a_blind_models_report_is_not_that_it_is_clean(caplog):
    inspectcli.report(stream(picture("a.jpg"), stages=[{"stage": "detect", "blind": ["rust"]}]), "report")
    assert "found no rust in validation" in caplog.messages[-1]


def test_a_mask_is_measured_along_itself():
    mask = np.zeros((64, 96), bool)
    mask[10:13, 10:80] = mask[10:60, 77:80] = True
    found = Findings.of([[10, 10, 80, 60]], ["crack"], masks=[masks.encode(mask)])
    inspectcli.report(stream(picture("a.png", findings=found)), "report")
    (row,) = rows()
    assert float(row["length"]) == pytest.approx(117, rel=0.03) and float(row["width"]) == pytest.approx(3, abs=1.3)
    assert (row["area"], row["measured_from"]) == ("351.0", "mask")


def test_sound_classes_tight_bolts_parts_and_ignored_regions_are_not_listed():
    stages = [{"stage": "topo-filter", "context": ["clamp"]}, {"stage": "classify", "background": "ok"}]
    whole = [0, 0, 96, 64]
    bolts = [("bolt", BOX, 0.9, {"status": status}) for status in ("tight", "tight", "loose")]
    records = [
        picture("a.jpg", ("ok", whole, 0.9), ("clamp", BOX, 0.9), ("beam", BOX, 0.9)),
        picture("b.jpg", ("rust", whole, 0.9), *bolts),
        picture("c.jpg", findings=Findings.of([BOX], ["rust"], crowd=[True])),
    ]
    source = stream(*records, classes=("ok", "rust", "clamp", "beam", "bolt"), stages=stages)
    result = inspectcli.report(source, "report", parts=["beam"])
    assert cells("report", "class", "status", "length") == [("rust", "", ""), ("bolt", "loose", "40.0")]
    expected = {("ok", "no defect"): 1, ("clamp", "part"): 1, ("beam", "part"): 1, ("bolt", "tight"): 2}
    assert result.coverage.counted == expected and figures()["clean"] == 2


def test_joined_streams_are_listed_under_their_own_thresholds():
    saved("1.jsonl", picture("a.jpg", ("crack", BOX, 0.3)), classes=["crack"], thresholds={"crack": 0.2})
    saved(
        "2.jsonl", picture("b.jpg", ("rust", BOX, 0.3), ("rust", BOX, 0.7)), classes=["rust"], thresholds={"rust": 0.5}
    )
    shell("cat 1.jsonl 2.jsonl | inspect report - report")
    assert cells("report", "class", "score") == [("crack", "0.3"), ("rust", "0.7")]


def test_only_real_positions_reach_the_map():
    places = [{"lat": -33.9, "lon": 151.2, "alt": 40}, None, {"lat": 0, "lon": 0}, {"alt": 3}]
    inspectcli.report(stream(*(picture(f"{n}.jpg", CRACK, position=at) for n, at in enumerate(places))), "report")
    (feature,) = load("report/findings.geojson")["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": [151.2, -33.9]}
    assert feature["properties"].items() >= {"id": 1, "class": "crack", "position_of": "camera"}.items()
    assert cells("report", "camera_lat", "camera_lon") == [("-33.9", "151.2"), *[("", "")] * 3]


def test_the_spreadsheet_holds_no_formula_and_keeps_any_text():
    names = ["=1+1", "+x", " -x", "@SUM(A1)", "a;=1+1", '裂纹, "deep"\nline']
    source = stream(picture("=a.jpg", *((name, BOX, 0.5) for name in names)), classes=names)
    inspectcli.report(source, "report")
    assert [row["class"] for row in rows()] == ["'=1+1", "'+x", "' -x", "'@SUM(A1)", "a;'=1+1", names[-1]]
    assert rows()[0]["picture"] == "'=a.jpg" and Path("report/findings.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    inspectcli.report(source, "report", decimal_comma=True)
    assert "\n1;'=1+1;0,5;" in Path("report/findings.csv").read_text()


def test_no_findings_gives_a_report_of_what_was_checked():
    inspectcli.report(stream(picture("a.jpg"), picture("b.jpg")), "report")
    assert rows() == [] and load("report/findings.geojson")["features"] == []
    assert "No defects were found</strong> in the 2 pictures checked" in page() and ">crack<" in page()


def test_failed_unchecked_and_blurred_pictures_stand_at_the_top_and_are_not_clean():
    gone = picture("gone.jpg", CRACK)
    gone.path.unlink()
    blurred = picture("soft.jpg", attributes={"blur": {"action": "blurred"}})
    records = picture("a.jpg"), picture("cut.jpg").failed("cut short"), picture("raw.jpg", status="unlabelled")
    with pytest.raises(PicturesFailed, match="2 pictures failed"):
        inspectcli.report(stream(*records, gone, blurred, partial=True), "report")
    top = page().split("<main>")[1].split('id="coverage"')[0]
    assert all(text in top for text in ("cut.jpg: cut short", "gone.jpg", "raw.jpg", "soft.jpg", "is incomplete"))
    assert str(Path.cwd()) not in top
    assert figures() == {"checked": 2, "with-defects": 0, "clean": 1, "blurred": 1, "failed": 2}
    assert cells("report", "picture", "notes") == [("gone.jpg", "its picture cannot be read")]


def test_pictures_that_no_model_saw_never_pass_as_clean():
    save("photos/a.jpg")
    assert "no picture of SOURCE has been checked" in run("report", "photos", "report", code=2).stderr
    assert "Nothing was checked" in page() and "No defects" not in page()


def test_a_cut_stream_leaves_the_old_report_as_it_was():
    inspectcli.report(inspectcli.read(saved("found.jsonl", picture("a.jpg", CRACK), picture("b.jpg"))), "report")
    before = snapshot()
    assert "no trailer" in shell("head -n 2 found.jsonl | inspect report - report", code=2).stderr
    assert snapshot() == before


def test_a_new_report_replaces_the_old_one_and_nothing_else():
    inspectcli.report(stream(picture("a.jpg", CRACK)), "report")
    Path("report/letter.txt").write_text("Dear client")
    inspectcli.report(stream(picture("bb.jpg", CRACK)), "report")
    used = set(re.findall(r"annotations\.json\.pictures/\w+\.jpg", page()))
    assert {str(path.relative_to("report")) for path in Path("report").rglob("*.jpg")} == used
    assert Path("report/letter.txt").exists() and [record.id for record in inspectcli.read("report")] == ["bb.jpg"]


def test_no_other_stage_replaces_a_reports_list_of_defects():
    inspectcli.report(stream(picture("a.jpg", ("crack", [1, 1, 20, 20], 0.9))), "report")
    before = snapshot("report")
    with pytest.raises(InputError, match="holds a report"):
        inspectcli.write(stream(picture("b.jpg")), "report")
    assert snapshot("report") == before


def test_a_report_names_no_folder_of_the_machine(tmp_path):
    old = picture("old.jpg")
    before = {"path": str(old.path), "relative": "old.jpg", "box": [1, 1, 20, 20], "size": [96, 64]}
    bolt = picture("a.jpg", ("crack", [1, 1, 20, 20], 0.9, {"before": before}))
    lost = picture("b.jpg").failed(f"{tmp_path}/my labels/b.txt:3: is damaged")
    stages = [{"stage": "pair", "history": [f"{tmp_path}/may.json"]}]
    for source in (stream(bolt, lost, stages=stages), None):
        with pytest.raises(inspectcli.PicturesFailed, match=r"b\.txt:3"):
            inspectcli.report(source or inspectcli.read("report"), folder := "report" if source else "again")
        assert [name for name, data in snapshot(folder).items() if tmp_path.name.encode() in data] == []
        assert '"before":{"src"' in Path(folder, "index.html").read_text()


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("-", {}, "name a folder"),
        ("report.html", {}, "name a folder"),
        ("found.json", {}, "name a folder"),
        ("site", {}, "is not from a report"),
        ("set", {}, "is not from a report"),
        ("out", {"parts": ["rast"]}, "there is no class rast; the classes are crack, rust"),
        ("out", {"mm_per_px": 0}, "above 0"),
        ("out", {"mm_per_px": float("nan")}, "above 0"),
        ("out", {"key": "a"}, "--history"),
    ],
)
def test_bad_usage_changes_nothing(folder, options, message):
    saved("found.json", picture("a.jpg", CRACK))
    saved("set/annotations.json", picture("a.jpg", CRACK))
    Path("site").mkdir()
    Path("site/index.html").write_text("<p>mine")
    before = snapshot()
    with pytest.raises(InputError, match=message):
        inspectcli.report(inspectcli.read("found.json"), folder, **options)
    assert snapshot() == before


@pytest.mark.parametrize(("name", "orientation"), [("a.jpg", 6), ("a.jpg", None), ("deep.png", None)])
def test_close_ups_show_the_upright_picture_at_any_size_and_depth(name, orientation):
    pixels = card(2400, 1800) if name == "a.jpg" else card(2400, 1800)[..., 0].astype(np.uint16) * 16
    found = Findings.of([[50, 50, 550, 400]], ["crack"])
    record = replace(*inspectcli.read(save(name, pixels, orientation)), status="checked", findings=found)
    (photo,) = inspectcli.report(stream(record), "report").photos
    assert close_up().shape == (480, 640, 3) and close_up()[240, 320].min() > 230 and close_up()[-1, -1].max() < 70
    with Image.open(Path("report", photo.src)) as copy:
        assert copy.width * 3 == copy.height * 4 and not copy.getexif()


def test_a_small_photo_is_copied_without_its_tags_or_what_follows_it():
    tags = Image.Exif()
    tags[0x013B] = "private"
    path = save("a.jpg", exif=tags, comment="private", xmp=b"private", progressive=True)
    path.write_bytes(path.read_bytes() + b"private")
    record = replace(*inspectcli.read(path), status="checked", findings=Findings.of([BOX], ["crack"]))
    copy = Path("report", inspectcli.report(stream(record), "report").photos[0].src)
    assert b"private" not in copy.read_bytes()
    np.testing.assert_array_equal(Image.open(copy), Image.open(path))


def test_a_defect_on_overlapping_crops_is_listed_once_with_the_pixels_of_the_pipe():
    source = stream(picture("a.png", ("crack", [90, 40, 110, 50], 0.9), size=(200, 100)), picture("b.png"))
    crops = inspectcli.crop(source, size=120, overlap=40)
    changed = (replace(crop, pixels=np.full((crop.height, crop.width, 3), 200, np.uint8)) for crop in crops)
    inspectcli.report(crops.then(changed), "report")
    assert cells("report", "picture", "x1", "x2") == [("a.png", "90.0", "110.0")] and figures()["checked"] == 2
    assert abs(close_up().astype(int) - 200).max() < 3


def test_pixels_of_the_pipe_are_kept_as_files_and_not_in_memory():
    alive, most = weakref.WeakValueDictionary(), []

    def records():
        for number in range(30):
            alive[number] = pixels = np.full((64, 96, 3), 8 * number, np.uint8)
            gc.collect(0)
            most.append(len(alive))
            yield Record(f"{number}.png", None, 96, 64, "checked", Findings.of([BOX], ["crack"]), pixels=pixels)

    inspectcli.report(Stream(stream().header, records()), "report", threads=2)
    assert max(most) < 12 and close_up(number=20).mean() == pytest.approx(160, abs=1)
    assert inspectcli.load_rgb(list(inspectcli.read("report"))[20]).mean() == pytest.approx(160, abs=1)


def test_a_tracked_video_gives_one_row_a_defect_and_its_other_frames_are_not_clean():
    video = rope_video.Run(defects=3, size=(240, 180))
    video.write(Path("rope.mp4"))
    seen = [sightings for _, sightings in video.frames()]
    found = [Findings.of([each.box for each in frame], [each.label for each in frame]) for frame in seen]
    frames = zip(inspectcli.read("rope.mp4").collect(), found, strict=True)
    saved("found.jsonl", *(replace(frame, status="checked", findings=own) for frame, own in frames))
    shell("set -o pipefail; inspect track found.jsonl --speed 0.5 | inspect report - tracked")
    assert [row["picture"] for row in rows("tracked")] == ["rope.mp4"] * 3
    assert all(
        float(row["first_seconds"]) < 2 * float(row["metres"]) < float(row["last_seconds"]) for row in rows("tracked")
    )
    assert figures("tracked")["clean"] == seen.count([]) and figures("tracked")["checked"] == len(seen)
    inspectcli.report(inspectcli.read("found.jsonl"), "untracked")
    assert len(rows("untracked")) == sum(map(len, seen))
    # Seeking, and decoding in order, show the same frames.
    assert set(cells("tracked", "frame", "close_up")) <= set(cells("untracked", "frame", "close_up"))
