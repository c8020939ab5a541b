"""Any input gives a result or an InputError: never another exception, a hang, or defects that vanish in silence."""

import base64
import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fuzzing import fuzz, in_bytes, in_json, in_words
from helpers import STORED_FILES, card, coco, dump, noise, save, snapshot
from PIL import ExifTags, Image

import inspectcli
from inspectcli import read
from inspectcli.core import masks
from inspectcli.io import bolt_table, kernel_file, pair_table
from inspectcli.io.files import parse_json
from inspectcli.io.model_file import save_model

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")

JSON, TEXT = [in_json] * 4 + [in_bytes], [in_words, in_bytes]
V1 = STORED_FILES / "v1"


def emptied(change):
    """A file that lists nothing is how these formats say that a picture is clean."""
    return change.endswith("-> []")


def none_clean(source, **settings):
    """Read a set in which every picture has defects, and do with it what later stages would."""
    stream = read(source, **settings).collect()
    for record in stream.records():
        if record.status != "failed":
            masks.index_map(record.findings, record.width, record.height, stream.header.names[:200])
    inspectcli.write(stream, "out.json")
    return all(len(record.findings) for record in stream if record.status == "checked")


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.fixture
def labels():
    save("set/a.jpg")
    document = json.loads(coco("set/labels.json", {"a.jpg": [("crack", [10, 20, 30, 15], 0.5)] * 4}).read_text())
    packed, runs = masks.from_box([10, 20, 40, 35], 96, 64), {"size": [64, 96], "counts": [700, 9, 5435]}
    for row, outline in zip(document["annotations"], ([[10, 20, 40, 20, 40, 35]], packed, runs), strict=False):
        row["segmentation"] = outline
    return dump("set/labels.json", document)


def test_coco(labels):
    fuzz(labels, lambda: none_clean(labels), 150, JSON, may_lose=emptied)


def test_coco_results(labels):
    truth = read(labels).collect()
    results = dump("results.json", json.loads(labels.read_text())["annotations"])
    fuzz(results, lambda: inspectcli.evaluate(read(results, truth=truth), truth), 60, JSON)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("voc", "Annotations/a.xml"),
        ("yolo", "labels/a.txt"),
        ("yolo", "data.yaml"),
        ("masks", "masks/a.png"),
        ("masks", "classes.txt"),
    ],
)
def test_the_formats_that_we_also_write(labels, kind, name):
    inspectcli.write(read(labels), "exported", format=kind)
    fuzz(Path("exported", name), lambda: none_clean("exported"), 60, TEXT, may_lose=lambda how: "cut at 0" in how)


def test_labelme():
    save("set/a.jpg")
    drawn = {"rectangle": 2, "circle": 2, "polygon": 3, "linestrip": 3, "point": 1, "mask": 2}
    shapes = [
        {"label": "crack", "shape_type": kind, "points": [[4, 6], [30, 7], [9, 40]][:corners], "group_id": corners}
        | {"flags": {"deep": True}, "mask": png(np.full((2, 3), 255, np.uint8))}
        for kind, corners in drawn.items()
    ]
    document = {"shapes": shapes, "imagePath": "a.jpg", "imageWidth": 96, "imageHeight": 64, "flags": {}}
    fuzz(dump("set/a.json", document), lambda: none_clean("set"), 100, JSON, may_lose=emptied)
    embedded = dump("alone/a.json", document | {"imageData": png(card())})
    fuzz(embedded, lambda: none_clean("alone"), 40, JSON, may_lose=emptied)


@pytest.mark.parametrize("of_video", [False, True])
def test_cvat(of_video):
    save("set/frame_000000.png")
    shapes = """<box frame="0" label="a" xtl="20" ytl="20" xbr="60" ybr="30" rotation="9" outside="0" occluded="1">
        <attribute name="grade">2</attribute></box>
        <mask frame="0" label="b" left="5" top="6" width="3" height="2" rle="1, 3, 2"/>
        <ellipse frame="0" label="a" cx="50" cy="30" rx="10" ry="5"/>
        <polyline frame="0" label="a" points="1,2;30,40"/><polygon frame="0" label="a" points="1,2;30,40;9,50"/>"""
    meta = """<meta><task><start_frame>0</start_frame><stop_frame>0</stop_frame><frame_filter>step=1</frame_filter>
        <original_size><width>96</width><height>64</height></original_size></task></meta>"""
    track, image = '<track id="0" label="a">{}</track>', '<image name="frame_000000" width="96" height="64">{}</image>'
    (path := Path("set/labels.xml")).write_text(
        f"<annotations>{meta}{(track if of_video else image).format(shapes)}</annotations>"
    )
    fuzz(path, lambda: none_clean("set"), 100, [in_words] * 3 + [in_bytes])


def test_label_studio():
    save("set/a.jpg")
    runs = "".join(f"111{4 * 96 * rows - 1:016b}{value:08b}" for rows, value in ((10, 0), (2, 255), (52, 0)))
    bits = f"{4 * 96 * 64:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}{runs}".ljust(136, "0")
    values = [
        {"x": 50, "y": 25, "width": 25, "height": 12.5, "rotation": 90, "rectanglelabels": ["a"]},
        {"points": [[0, 0], [50, 0], [0, 50]], "polygonlabels": ["a"]},
        {"x": 50, "y": 25, "radiusX": 5, "radiusY": 9, "ellipselabels": ["a"]},
        {"rle": list(int(bits, 2).to_bytes(17)), "brushlabels": ["a"]},
    ]
    for value in values:  # One at a time, so that the loss of any shows.
        result = [{"id": "r", "original_width": 96, "original_height": 64, "value": value}]
        path = dump("set/export.json", [{"data": {"image": "/data/a.jpg"}, "annotations": [{"result": result}]}])
        fuzz(path, lambda: none_clean("set"), 40, JSON, may_lose=lambda how: emptied(how) or how.startswith("0: {"))


STAGES = {
    "convert": lambda stream: inspectcli.write(stream, "folder/"),
    "crop": lambda stream: inspectcli.write(inspectcli.merge(inspectcli.crop(stream, size=64)), "out.jsonl"),
    "merge": lambda stream: inspectcli.write(inspectcli.merge(stream), "out.jsonl"),
    "draw": lambda stream: inspectcli.write(inspectcli.draw(stream), "out.jsonl"),
    "track": lambda stream: inspectcli.write(inspectcli.track(stream), "out.jsonl"),
    "check": lambda stream: inspectcli.check({"set": stream}),
    "evaluate": lambda stream: inspectcli.evaluate(stream, stream),
    "report": lambda stream: inspectcli.report(stream, "report"),
}


@pytest.mark.parametrize("name", ["every-field.jsonl", "every-field.json"])
def test_our_own_files_through_the_stages(name):
    shutil.copytree(V1, "v1", ignore=shutil.ignore_patterns("*.model"))

    def use():
        stream = read(f"v1/{name}").collect()
        for stage in STAGES.values():
            try:
                stage(stream)
            except inspectcli.InputError:
                continue
        return any(len(record.findings.reaching(stream.header.thresholds)) for record in stream.records())

    fuzz(Path("v1", name), use, 20, JSON, may_lose=emptied)


@pytest.mark.parametrize("name", ["1.jsonl", "2.json"])
def test_shards(name):
    shutil.copytree(V1, "v1", ignore=shutil.ignore_patterns("*.model"))

    def use():
        stream = read("v1/shards").whole("the test").collect()
        inspectcli.write(stream, "out.json")
        return stream.total == 2 and all(len(each.findings) for each in stream if each.status == "checked")

    fuzz(Path("v1/shards", name), use, 100, JSON, may_lose=lambda how: emptied(how) or how.startswith("0: {"))


def test_a_journal():
    def stopped(stream):
        yield from stream.records()
        raise KeyboardInterrupt

    save("a.jpg", noise() // 4), save("b.jpg")
    labels = coco("labels.json", {name: [("crack", [10, 20, 30, 15], 0.5)] for name in ("a.jpg", "b.jpg")})
    inspectcli.write(inspectcli.enhance(read(labels)), "out/x.jsonl")
    whole = snapshot("out")
    with pytest.raises(KeyboardInterrupt):
        inspectcli.run(inspectcli.enhance, read(labels), "out/x.jsonl", watch=lambda own: own.then(stopped(own)))
    (folder,) = Path("out").glob(".inspect-resume-*")
    folder.move("kept")

    def use():
        shutil.rmtree("out"), shutil.copytree("kept", folder)
        inspectcli.run(inspectcli.enhance, read(labels), "out/x.jsonl", resume=True)
        assert snapshot("out") == whole

    fuzz(Path("kept/journal"), use, 25, TEXT)


def test_an_earlier_report():
    shutil.copytree(V1, "v1", ignore=shutil.ignore_patterns("*.model"))
    today = read("v1/found.json").collect()

    def use():
        inspectcli.report(read("v1/review.json"), "again")
        inspectcli.report(today, "report", history=[read("v1/review.json")])

    fuzz(Path("v1/review.json"), use, 25, JSON)


def test_run_lengths():
    (path := Path("counts")).write_text(masks.encode(noise()[..., 0] > 250)["counts"])

    def use():
        try:
            mask = masks.from_text(path.read_text("latin-1"), 96, 64)
        except ValueError:
            return
        inside, left, top = masks.patch(mask)
        assert masks.decode(mask).sum() == masks.area(mask) == inside.sum()
        assert masks.paste(inside, left, top, 96, 64) == masks.encode(masks.decode(mask))

    fuzz(path, use, 500, [in_bytes])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
def test_pictures_and_their_tags(suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Software], exif[ExifTags.Base.Make] = "inspect deblur=3.5", "DJI"
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:05:04 03:02:01", 0x9011: "+02:00", 0x829A: 0.01}
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (50.0, 6.0, 1.5), 3: "W", 4: (8.0, 40.0, 2.0), 5: b"\0", 6: 120.5}
    xmp = b'<x drone-dji:GpsLatitude="50.1" drone-dji:GpsLongitude="8.2" drone-dji:GimbalYawDegree="-3.5"/>'
    path = save(f"a{suffix}", card(16, 8), 6, exif=exif, xmp=xmp)

    def use():
        (record,) = (stream := read(path).collect())
        changed = replace(record, pixels=inspectcli.load_rgb(record))
        inspectcli.write(inspectcli.Stream(stream.header, [changed]), "out/", format="coco")
        assert len(list(read("out"))) == 1

    fuzz(path, use, 60, [in_bytes])


@pytest.mark.parametrize("name", ["k.csv", "k.npy", "k.png"])
def test_kernels(name):
    kernel = np.eye(5, 4) / 4
    np.savetxt("k.csv", kernel, "%g", ","), np.save("k.npy", kernel), save("k.png", (kernel * 1000).astype(np.uint8))

    def use():
        weights = kernel_file.read_kernel(Path(name))
        assert 0 < weights.sum() < np.inf and weights.min() >= 0

    fuzz(Path(name), use, 150, TEXT)


def test_tables_of_bolts():
    found = list(read(save("a.jpg").parent))
    (path := Path("t.csv")).write_text(
        'before,after,x,y,loose,rotation_deg\na.jpg,"a.jpg",9,8.5,1,12\na.jpg,a.jpg,3,4,0,\n'
    )

    def use():
        bolt_table.records(bolt_table.read(path), found)
        pair_table.read(path)

    fuzz(path, use, 300, TEXT)


def test_a_baseline():
    figures = {"task": "detect", "ap": 0.4, "ap50": 0.6, "recall": 0.9, "pictures": 9, "classes": {"a": {"ap": 0.4}}}
    path = dump("baseline.json", figures)
    worse = figures | {"ap": -2e9, "ap50": -2e9, "recall": -2e9}

    def use():
        return bool(inspectcli.failed_gates(worse, baseline=parse_json(path.read_bytes(), path, dict)))

    fuzz(path, use, 300, JSON)


def run_model(task, path):
    picture = read(V1 / "rope.jpg")
    if task == "pair":
        return list(inspectcli.pair(picture, [read(V1 / "rope.jpg")], crops=True, model=path, threads=1))
    if task == "classify":
        list(inspectcli.classify(read(V1 / "rope.jpg"), path, scan=True, threads=1))
    return list(getattr(inspectcli, task)(picture, model=path, precision="fp32", threads=1))


@pytest.mark.parametrize("task", ["detect", "segment", "classify", "deblur", "pair"])
def test_manifests(task):
    save_model(replace(inspectcli.load_model(V1 / f"{task}.model"), path=Path("a.model")))
    with zipfile.ZipFile("a.model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    manifest["validation"] = {key: manifest["validation"].get(key, {}) for key in ["classes"]}

    def use():
        with zipfile.ZipFile("a.model", "w") as archive:
            for name, data in (members | {"manifest.json": Path("manifest.json").read_bytes()}).items():
                archive.writestr(name, data)
        (record,) = run_model(task, "a.model")
        return task != "detect" or bool(record.findings)

    fuzz(dump("manifest.json", manifest), use, 12, [in_json])


def test_the_archive_of_a_model():
    model = inspectcli.load_model(V1 / "pair.model")
    with zipfile.ZipFile(V1 / "pair.model") as old, zipfile.ZipFile("a.model", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():  # Short members, so that most damage falls on the archive's own fields.
            new.writestr(name, old.read(name)[: None if name == "manifest.json" else 20])

    def use():
        loaded = inspectcli.load_model("a.model")
        assert loaded.manifest == model.manifest and loaded.parts == {k: v[:20] for k, v in model.parts.items()}

    fuzz(Path("a.model"), use, 500, [in_bytes])


@pytest.mark.parametrize("levels", [True, "x", [], [9, 9], ["a", "b"]])
def test_another_programs_levels_are_not_taken_for_ours(levels):
    (record,) = read(save("a.png", np.full((4, 4), 1023, np.uint16)))
    assert inspectcli.load_rgb(replace(record, attributes={"levels": levels})).min() == 255


@pytest.mark.parametrize("placeholders", [7, "x", [7], {"id": 1}])
def test_placeholders_that_are_no_pictures_are_refused(placeholders):
    document = json.loads((V1 / "found.json").read_text())
    document["info"]["placeholders"] = placeholders
    with pytest.raises(inspectcli.InputError, match=r"found\.json"):
        read(dump("found.json", document)).collect()


def test_a_member_of_a_model_that_says_it_is_empty_is_checked_too():
    with zipfile.ZipFile(V1 / "pair.model") as old, zipfile.ZipFile("a.model", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
        new.getinfo("weights.safetensors").file_size = 0
    with pytest.raises(inspectcli.InputError, match="damaged"):
        inspectcli.load_model("a.model")
