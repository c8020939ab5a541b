import json
from pathlib import Path

import numpy as np
import pytest
from helpers import coco, dump, load, run, save
from pycocotools import mask as reference
from pycocotools.coco import COCO

import inspectcli
from inspectcli import InputError
from inspectcli.core import masks


@pytest.fixture
def document():
    save("a.jpg"), save("b.jpg")
    return load(coco("labels.json", {"a.jpg": [("crack", [10, 20, 30, 15]), ("rust", [1, 2, 3, 4])], "b.jpg": []}))


def read(document, **settings):
    return list(inspectcli.read(dump("labels.json", document), **settings).records())


def summary(records):
    return [(each.status, each.findings.labels.tolist(), each.findings.boxes.tolist()) for each in records]


EXPECTED = [("checked", ["crack", "rust"], [[10, 20, 40, 35], [1, 2, 4, 6]]), ("checked", [], [])]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(document, encoding):
    Path("labels.json").write_text(json.dumps(document, indent=1), encoding)
    assert summary(inspectcli.read("labels.json")) == EXPECTED


def test_files_as_programs_and_people_write_them(document):
    for row in document["annotations"]:
        del row["area"], row["iscrowd"]
        row |= {"id": 0, "image_id": "0012", "segmentation": [], "bbox": list(map(str, row["bbox"])), "by": "Jo"}
    document["images"][0] |= {"id": "0012", "file_name": "D:\\job\\a.jpg", "width": 96.0}
    document["images"][1] |= {"id": "12", "width": None, "height": 0}
    document["categories"].insert(0, {"id": 0, "name": "crack"})
    records = read(document)
    assert summary(records) == EXPECTED and records[0].findings.attributes[0] == {"by": "Jo"}
    assert [(each.id, each.name) for each in inspectcli.read("labels.json").header.categories] == [
        (1, "crack"),
        (2, "rust"),
    ]


def test_pictures_are_found_beside_the_file_in_images_or_where_told():
    save("a.jpg"), save("images/west/b.jpg"), save("elsewhere/c.jpg")
    coco("labels.json", {"a.jpg": [], "west\\b.jpg": [], "c.jpg": []})
    assert [each.status for each in inspectcli.read("labels.json").records()] == ["checked", "checked", "failed"]
    assert [each.status for each in inspectcli.read("labels.json", images="elsewhere").records()][2] == "checked"


def test_images_stands_in_for_the_folders_in_a_name():
    save("elsewhere/c.jpg"), coco("labels.json", {"upload/3/c.jpg": []})
    assert [each.path.parent.name for each in inspectcli.read("labels.json", images="elsewhere")] == ["elsewhere"]


def test_masks_in_all_three_forms(document):
    mask = np.zeros((64, 96), np.uint8, order="F")
    mask[20:35, 10:40] = 1
    runs = np.diff(np.flatnonzero(np.diff(mask.ravel("F"), prepend=2, append=2))).tolist()
    packed = reference.encode(mask)["counts"].decode()
    forms = [[10, 20, 40, 20, 40, 35, 10, 35]], {"size": [64, 96], "counts": runs}, {"size": [64, 96], "counts": packed}
    document["annotations"] = [{"image_id": 1, "category_id": 1, "segmentation": form} for form in forms]
    found = read(document)[0].findings
    assert found.boxes.tolist() == [[10, 20, 40, 35]] * 3
    assert all(np.array_equal(masks.decode(each), mask) for each in found.masks)


def test_crowds_stay_crowds_unless_they_are_all_there_is(document, caplog):
    document["annotations"][0]["iscrowd"] = 1
    assert read(document)[0].findings.crowd.tolist() == [True, False]
    document["annotations"][1]["iscrowd"] = 1
    assert read(document)[0].findings.crowd.tolist() == [False, False] and "iscrowd" in caplog.text


@pytest.mark.parametrize(
    ("box", "info", "frame", "expected"),
    [
        ([0, 72, 16, 24], {}, None, [0, 0, 24, 16]),
        ([72, 0, 24, 16], {}, None, [72, 0, 96, 16]),
        ([0, 0, 24, 16], {"contributor": "Label Studio"}, None, [0, 0, 24, 16]),
        ([0, 0, 24, 16], {}, "upright", [0, 0, 24, 16]),
    ],
)
def test_labels_that_give_the_stored_size_of_a_turned_photo(box, info, frame, expected):
    save("a.jpg", orientation=6)
    coco("labels.json", {"a.jpg": [("crack", box)]}, size=(64, 96), info=info)
    (record,) = inspectcli.read("labels.json", label_frame=frame)
    assert (record.width, record.height, record.findings.boxes.tolist()) == (96, 64, [expected])


def test_a_photo_resized_after_labelling_fails(document):
    document["images"][0] |= {"width": 192, "height": 128}
    assert "a.jpg: is 96 x 64 but was labelled or listed at 192 x 128" in read(document)[0].error


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"image_id": 9}, "no image has the id 9"),
        ("annotations", {"category_id": 9}, "no category has the id 9"),
        ("annotations", {"bbox": [1, 2, 3]}, "needs a bbox"),
        ("annotations", {"bbox": [1, 2, 3, "nan"]}, "finite"),
        ("annotations", {"bbox": "wide"}, "bbox"),
        ("annotations", {"segmentation": {"size": [64, 96], "counts": [5]}}, "segmentation"),
        ("annotations", {"segmentation": {"size": [64, 96], "counts": "0a"}}, "segmentation"),
        ("annotations", {"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "far outside"),
        ("images", {"id": 2}, "share an id"),
        ("images", {"file_name": "b.jpg"}, "twice"),
        ("images", {"file_name": None}, "file_name"),
        ("categories", {"id": 2}, "two categories"),
    ],
)
def test_faults_are_named(document, part, change, message):
    document[part][0] |= change
    with pytest.raises(InputError, match=f"labels.json.*{message}"):
        read(document)


def test_a_file_that_says_nothing_does_not_pass_for_clean(document):
    del document["annotations"]
    assert [record.status for record in read(document)] == ["unlabelled"] * 2
    with pytest.raises(InputError, match="lists no images"):
        read(document | {"images": []})


def test_a_cut_file_is_named(document):
    Path("labels.json").write_text(json.dumps(document)[:-20])
    assert "labels.json: empty, cut short or not JSON" in run("convert", "labels.json", code=2).stderr


def test_pycocotools_loads_the_output_with_the_ids_of_the_source(document):
    document["images"][0]["id"] = 70
    document["categories"][0]["id"] = document["annotations"][0]["category_id"] = 9
    for row in document["annotations"]:
        row["image_id"] = 70
    run("convert", dump("labels.json", document), "out.json")
    written = COCO("out.json")
    assert list(written.imgs) == [70, 2] and list(written.anns.values()) == document["annotations"]
