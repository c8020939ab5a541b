import base64
import io
from pathlib import Path

import numpy as np
import pytest
from helpers import card, coco, dump, random_boxes, run, save, snapshot
from PIL import Image
from pycocotools.coco import COCO

import inspectcli
from inspectcli import Findings, Header, InputError, Record, Stream
from inspectcli.core import masks


def read(source=".", **settings):
    return {record.id: record for record in inspectcli.read(source, **settings).records()}


def objects(record):
    assert record.status == "checked", record.error
    return list(zip(record.findings.labels, record.findings.boxes.round(2).tolist(), strict=True))


def text(path, content, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode(encoding))


def voc(path, *rows, size=(96, 64), head=""):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    body = "".join(f"<object><name>{name}</name><bndbox>{edges.format(*box)}</bndbox></object>" for name, box in rows)
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    text(path, f"{head}<annotation><filename>stale.jpg</filename>{sides}{body}</annotation>")


def test_voc_pairs_by_stem_and_tells_clean_from_never_labelled(caplog):
    for name in "abc":
        save(f"JPEGImages/{name}.JPG")
    voc("Annotations/a.xml", ("锈蚀", [1.5, 2, 30, 40]), ("Riß", [90, 5, 120, 9]), ("click", [7, 7, 7, 7]), size=(0, 0))
    voc("Annotations/b.xml")
    records = read()
    assert objects(records["JPEGImages/a.JPG"]) == [("锈蚀", [1.5, 2, 30, 40]), ("Riß", [90, 5, 96, 9])]
    assert [record.status for record in records.values()] == ["checked", "checked", "unlabelled"]
    assert "a.xml: clipped 1 box" in caplog.text and "a.xml: left out 1 box" in caplog.text
    assert len(read("Annotations", images="JPEGImages")) == 3


def test_voc_from_a_program_that_ignored_the_orientation_tag():
    save("a.jpg", orientation=6)
    voc("a.xml", ("white", [0, 72, 16, 96]), size=(64, 96))
    assert objects(read()["a.jpg"]) == objects(read("a.xml")["a.jpg"]) == [("white", [0, 0, 24, 16])]


def test_one_name_in_two_folders_gets_its_own_labels():
    for folder, left in (("east", 1), ("west", 2)):
        save(f"images/{folder}/1.jpg"), voc(f"Annotations/{folder}/1.xml", ("crack", [left, 0, 9, 9]))
    assert [objects(record)[0][1][0] for record in read().values()] == [1, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", "<annotation><object><name>cra", "a.xml: cut short"),
        ("a.xml", "", "a.xml: cut short"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "text">]><annotation>&e;</annotation>', "a.xml: declares XML entities"),
        ("a.xml", "<annotation><object><name>x</name><bndbox><xmin>1,5</xmin></bndbox></object></annotation>", "'1,5'"),
        ("a.txt", "0 0.5 0.5 0.2 0.2\n0 48 32 10 10", "a.txt:2: holds pixels"),
        ("a.txt", "7 0.5 0.5 0.2 0.2", "a.txt:1: class 7 has no name"),
        ("a.txt", "0 0,5 0,5 0,2 0,2", "a.txt:1:"),
        ("a.txt", "0 0.5 0.5 0.2", "a.txt:1:"),
        ("a.json", '{"shapes": [{"label": "x"', "a.json: empty, cut short"),
        ("a.json", '{"shapes": [{"label": "x"}]}', "a.json: 'points' is missing"),
    ],
)
def test_a_faulty_label_file_fails_its_own_picture(name, content, message):
    save("a.jpg"), save("b.jpg"), text("classes.txt", "crack\n"), text(name, content)
    records = read()
    assert message in records["a.jpg"].error and records["b.jpg"].status == "unlabelled"


def test_labels_without_their_picture_are_not_lost_in_silence():
    save("b.jpg"), voc("a.xml", ("crack", [1, 1, 9, 9]))
    assert "a.xml: there is no picture" in run("convert", ".", code=2).stderr


def test_yolo_as_notepad_saves_it():
    save("a.jpg", orientation=8)
    text("classes.txt", "crack\r\nloose bolt \r\n\r\n", "utf-8-sig")
    text("a.txt", "1 0.25 0.5 0.25 0.5\r\n\r\n0.0\t0.9 0.5 0.2001 1 0.8\r\n", "utf-8-sig")
    assert objects(read()["a.jpg"]) == [("loose bolt", [12, 16, 36, 48]), ("crack", [76.8, 0, 96, 64])]
    text("classes.txt", "Öse\nRiß\n", "cp1252")
    with pytest.raises(InputError, match=r"classes\.txt:1: is not UTF-8"):
        read()


def test_yolo_outlines_parts_and_names_that_yaml_would_interpret():
    for part in ("train", "val"):
        save(f"images/{part}/a.jpg"), text(f"labels/{part}/a.txt", f"{int(part == 'val')} 0 0 0.5 0 0.5 0.5 0 0.5")
    text("data.yaml", "download: !!python/object/apply:os.mkdir [ran]\nnames:\n  0: no\n  1: 010\n")
    for source in (".", "data.yaml"):
        records = list(read(source).values())
        assert [(each.attributes["part"], *objects(each)[0]) for each in records] == [
            ("train", "no", [0, 0, 48, 32]),
            ("val", "010", [0, 0, 48, 32]),
        ]
    assert masks.area(records[0].findings.masks[0]) == 48 * 32 and not Path("ran").exists()
    assert objects(read("images/val")["a.jpg"]) == [("010", [0, 0, 48, 32])]


def encoded(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_labelme_shapes():
    save("photos/a.jpg")
    drawn = [
        ("box", "rectangle", [[30, 20], [10, 5]], {}),
        ("disc", "circle", [[50, 30], [53, 34]], {}),
        ("patch", "mask", [[4, 6], [6, 7]], {"mask": encoded(np.full((2, 3), 255, np.uint8))}),
        ("wire", "polygon", [[0, 0], [4, 0], [4, 4], [0, 4]], {"group_id": 0}),
        ("wire", "polygon", [[8, 0], [12, 0], [12, 4], [8, 4]], {"group_id": 0}),
        ("line", "linestrip", [[20, 50], [70, 50]], {}),
    ]
    shapes = [{"label": label, "shape_type": kind, "points": points} | more for label, kind, points, more in drawn]
    dump("json/renamed.json", {"shapes": shapes, "imagePath": "..\\photos\\a.jpg"})
    record = read()["photos/a.jpg"]
    *exact, (_, line) = objects(record)
    assert exact == [
        ("box", [10, 5, 30, 20]),
        ("disc", [45, 25, 55, 35]),
        ("patch", [4, 6, 7, 8]),
        ("wire", [0, 0, 12, 4]),
    ]
    assert [masks.area(mask) for mask in record.findings.masks[2:4]] == [6, 32]
    np.testing.assert_allclose(line, [15, 45, 75, 55], atol=1)
    assert len(objects(*read("json/renamed.json").values())) == 5


def test_labelme_with_only_an_embedded_picture():
    shapes = [{"label": "box", "shape_type": "rectangle", "points": [[1, 2], [3, 4]]}]
    dump("in/a.json", {"shapes": shapes, "imagePath": "a.png", "imageData": encoded(card())})
    run("convert", "in", "out/")
    record = read("out")["a.png"]
    assert objects(record) == [("box", [1, 2, 3, 4])] and np.array_equal(inspectcli.load_rgb(record), card())


def test_cvat_for_pictures():
    save("images/a.jpg"), save("images/b.jpg")
    text(
        "annotations.xml",
        """<annotations><meta><task><labels><label><name>unused</name></label></labels></task></meta>
        <image name="a.jpg" width="96" height="64">
          <box label="turned" xtl="20" ytl="20" xbr="60" ybr="30" rotation="90">
            <attribute name="grade">2</attribute></box>
          <mask label="brush" left="5" top="6" width="3" height="2" rle="1, 3, 2"/>
          <ellipse label="oval" cx="50" cy="30" rx="10" ry="5"/>
        </image><image name="b.jpg" width="96" height="64"/></annotations>""",
    )
    first, second = read("annotations.xml").values()
    assert objects(first) == [("turned", [35, 5, 45, 45]), ("brush", [5, 6, 8, 8]), ("oval", [40, 25, 60, 35])]
    assert masks.patch(first.findings.masks[1])[0].tolist() == [[0, 1, 1], [1, 0, 0]]
    assert first.findings.attributes[0] == {"grade": "2"} and objects(second) == []
    assert inspectcli.read(".").header.names[0] == "unused"


def test_cvat_tracks_end_where_the_object_is_outside():
    for number in range(3):
        save(f"images/frame_{number:06d}.PNG")
    rows = "".join(f'<box frame="{n}" outside="{n}" xtl="1" ytl="2" xbr="3" ybr="4"/>' for n in range(2))
    text("annotations.xml", f'<annotations><track id="0" label="crack">{rows}</track></annotations>')
    assert [objects(record) for record in read().values()] == [[("crack", [1, 2, 3, 4])], [], []]


def test_label_studio():
    save("my span.jpg"), save("b.jpg")
    # A 96 x 64 RGBA picture in three runs: 10 rows clear, 2 rows painted, the rest clear.
    runs = "".join(f"111{4 * 96 * rows - 1:016b}{value:08b}" for rows, value in ((10, 0), (2, 255), (52, 0)))
    bits = f"{4 * 96 * 64:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}{runs}".ljust(136, "0")
    values = [
        {"x": 50, "y": 25, "width": 25, "height": 12.5, "rotation": 90, "rectanglelabels": ["turned"]},
        {"points": [[0, 0], [50, 0], [0, 50]], "polygonlabels": ["outline"]},
        {"format": "rle", "rle": list(int(bits, 2).to_bytes(17)), "brushlabels": ["brush"]},
    ]
    result = [{"original_width": 96, "original_height": 64, "value": value} for value in values]
    tasks = [
        {"data": {"image": "/data/upload/3/0a1b2c3d-my_span.jpg"}, "annotations": [{"result": result}]},
        {"data": {"photo": "/data/local-files/?d=job/b.jpg"}, "annotations": [{"was_cancelled": True, "result": []}]},
    ]
    first, second = read(dump("export.json", tasks)).values()
    assert objects(first) == [("turned", [40, 16, 48, 40]), ("outline", [0, 0, 48, 32]), ("brush", [0, 10, 96, 12])]
    assert second.status == "unlabelled"


def blocks(*values):
    numbers = np.zeros((64, 96), np.uint8)
    for place, value in enumerate(values):
        numbers[16:32, 32 * place : 32 * place + 16] = value
    return numbers


def areas(record):
    assert record.status == "checked", record.error
    return [
        (label, masks.area(mask)) for label, mask in zip(record.findings.labels, record.findings.masks, strict=True)
    ]


def test_binary_masks_however_they_are_saved():
    forms = {"a.png": blocks(1), "b_mask.png": blocks(255), "c.jpg": blocks(255), "d.png": blocks(1) > 0}
    forms["e.png"] = blocks(1)[..., None] * np.array([255, 0, 0], np.uint8)
    for name, mask in forms.items():
        save(f"set/images/{name[0]}.jpg"), save(f"set/masks/{name}", mask)
    assert [areas(record) for record in read("set").values()] == [[("foreground", 256)]] * 5
    text("classes.txt", "background\ncrack\n")
    assert [areas(record) for record in read("set").values()] == [[("crack", 256)]] * 5


def test_a_folder_of_masks_may_have_any_name():
    mask = np.zeros((64, 96), np.uint8)
    mask[10:20, 30:50] = 255
    save("photos/a.jpg"), save("photos/b.jpg"), save("drawn/a.png", mask)
    found = read("drawn", format="masks", images="photos")
    assert objects(found["a.jpg"]) == [("foreground", [30, 10, 50, 20])] and found["b.jpg"].status == "unlabelled"


def test_palette_masks_hold_indices_and_an_ignore_value():
    save("images/a.jpg"), save("images/b.jpg"), save("images/c.jpg"), text("classes.txt", "background\ncrack\nrust\n")
    image = Image.fromarray(blocks(2, 2, 255))
    image.putpalette(bytes(range(255, -1, -1)) * 3)
    save("masks/b.png", blocks(3)), save("masks/c.png", blocks(1)[:40]), image.save("masks/a.png")
    first, second, third = read().values()
    assert areas(first) == [("rust", 256), ("rust", 256), ("ignore", 256)] and first.findings.crowd.tolist() == [
        0,
        0,
        1,
    ]
    assert "b.png: holds the value 3" in second.error and "c.png" in third.error


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["crack", "sound"], True),
        (["train/a", "val/b"], True),
        (["100MEDIA", "101MEDIA"], False),
        (["crack", "."], False),
    ],
)
def test_class_folders(folders, classes):
    for folder in folders:
        save(f"{folder}/1.jpg")
    expected = [[folder.split("/")[-1]] if classes else [] for folder in folders]
    assert [record.findings.labels.tolist() for record in read().values()] == expected


def test_an_ambiguous_folder_is_an_error_but_annotations_win_over_masks():
    save("images/a.jpg"), save("masks/a.png", blocks(1)), coco("annotations.json", {"a.jpg": [("rust", [1, 1, 2, 2])]})
    assert [objects(record) for record in read().values()] == [[("rust", [1, 1, 3, 3])]]
    voc("a.xml", ("crack", [1, 1, 9, 9]))
    with pytest.raises(InputError, match=r"several sets of labels: coco .*voc"):
        read()
    assert objects(read(format="voc")["images/a.jpg"])[0][0] == "crack"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
def test_boxes_survive_every_format(kind, seed):
    rng, header = np.random.default_rng(seed), Header().with_classes(["no", "Riß & <Rost>", "unused"])
    records = []
    for name in ("a.jpg", "a.png", "west/km 4.250 [1].jpg", "clean.jpg"):
        count = 0 if name == "clean.jpg" else 4
        found = Findings.of(random_boxes(rng, count), rng.choice(header.names[:2], count).tolist())
        records.append(Record(name, save(f"in/{name}", orientation=6).resolve(), 96, 64, "checked", found))
    inspectcli.write(Stream(header, records), "out", format=kind)
    back = inspectcli.read("out").collect()
    assert sorted(map(objects, back)) == sorted(map(objects, records)) and back.header.names == header.names


@pytest.mark.parametrize("kind", ["coco", "yolo", "masks"])
def test_masks_survive_the_formats_that_hold_them(kind):
    numbers = blocks(1, 2)
    numbers[32:40, 10:12] = 1
    save("in/images/a.jpg"), save("in/masks/a.png", numbers), text("in/classes.txt", "background\ncrack\nrust\n")
    run("convert", "in", "out", "--to", kind)
    (before,), (after,) = read("in").values(), read("out").values()
    assert objects(after) == objects(before) and after.findings.masks.tolist() == before.findings.masks.tolist()
    if kind == "coco":
        written = COCO("out/annotations.json")
        np.testing.assert_array_equal(written.annToMask(written.anns[1]), numbers == 1)
    if kind != "yolo":
        np.testing.assert_array_equal(Image.open("out/masks/a.png"), numbers)


def test_what_a_format_cannot_hold_is_reported():
    save("in/a.jpg"), save("in/never.jpg"), coco("in/labels.json", {"a.jpg": [("crack", [1, 1, 9, 9], 0.5)]})
    said = run("convert", "in", "out", "--to", "yolo").stderr
    assert "scores (1)" in said and "never labelled, which YOLO would take for clean (1)" in said
    assert "read in as coco: 2 pictures, 1 label, 1 never labelled" in said
    assert sorted(snapshot("out")) == ["out/classes.txt", "out/data.yaml", "out/images/a.jpg", "out/labels/a.txt"]


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo", "masks"])
def test_a_name_in_a_label_file_cannot_lead_a_write_out_of_dest(kind):
    save("a.jpg"), coco("deep/down/labels.json", {"../../a.jpg": [("crack", [1, 1, 9, 9])]})
    before = snapshot()
    run("convert", "deep/down/labels.json", "deep/down/out", "--to", kind)
    assert {name: data for name, data in snapshot().items() if not name.startswith("deep/down/out/")} == before
