"""Pascal VOC, as labelImg and CVAT write it: one XML file a picture, with pixel edges from 0."""

from dataclasses import replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io.files import read_xml
from inspectcli.io.labels import shapes
from inspectcli.io.labels.shapes import Shape
from inspectcli.io.labels.tree import Tree, class_list

EDGES = ("xmin", "ymin", "xmax", "ymax")
FLAGS = ("difficult", "truncated", "occluded")


def read(tree: Tree, names: list[str]) -> Stream:
    listed = tree.root / "classes.txt"
    return tree.stream([_record(tree, name) for name in names], class_list(listed) if listed.exists() else ())


def _record(tree: Tree, name: str) -> Record:
    try:
        root = read_xml(tree.root / name)
        if root.tag != "annotation":
            raise InputError(f"{tree.root / name}: is not a VOC <annotation>; move it out of the folder")
        stated = round(_number(root, "size/width", 0)), round(_number(root, "size/height", 0))
    except InputError as error:
        return tree.broken(name, error)
    except (ValueError, OverflowError) as error:
        return tree.broken(name, InputError(f"{tree.root / name}: {error}; correct it"))
    # The name inside goes stale when photos are renamed, so the file's own stem comes first.
    hint = (root.findtext("filename") or "").strip()
    return tree.record(
        tree.root / name, name, lambda _: [_shape(each) for each in root.iterfind("object")], stated, hint
    )


def _number(element: Element, path: str, default: float | None = None) -> float:
    text = (element.findtext(path) or "").strip()
    try:
        return float(text) if text or default is None else default
    except ValueError:
        raise ValueError(f"<{path}> is {text!r}, not a number such as 12.5") from None


def _shape(element: Element) -> Shape:
    return replace(
        shapes.rectangle([_number(element, f"bndbox/{edge}") for edge in EDGES]),
        label=(element.findtext("name") or "").strip(),
        attributes={flag: True for flag in FLAGS if (element.findtext(flag) or "").strip().lower() in ("1", "true")},
    )


def document(record: Record) -> bytes:
    """The XML for a record whose picture has been saved."""
    root = Element("annotation")
    SubElement(root, "filename").text = record.path.name if record.path else record.id
    _children(SubElement(root, "size"), {"width": record.width, "height": record.height, "depth": 3})
    found = record.findings
    for label, box, attributes in zip(found.labels, found.boxes.tolist(), found.attributes, strict=True):
        entry = SubElement(root, "object")
        flags = {flag: int(bool((attributes or {}).get(flag))) for flag in FLAGS}
        _children(entry, {"name": label, "pose": "Unspecified"} | flags)
        _children(SubElement(entry, "bndbox"), {edge: f"{value:.10g}" for edge, value in zip(EDGES, box, strict=True)})
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8") + b"\n"


def _children(parent: Element, values: dict[str, object]) -> None:
    for tag, value in values.items():
        SubElement(parent, tag).text = str(value)
