"""CVAT's XML, for pictures and for video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io import listing, video
from inspectcli.io.files import read_xml
from inspectcli.io.labels import shapes
from inspectcli.io.labels.shapes import Shape, Size, findings_of
from inspectcli.io.labels.tree import MALFORMED, Tree


def read(tree: Tree, names: list[str]) -> Stream:
    path = tree.root / names[0]
    root = read_xml(path)
    try:
        records = [_image(tree, path, image) for image in root.iterfind("image")] or list(_tracks(tree, path, root))
    except MALFORMED as error:
        raise InputError(f"{path}: not as CVAT writes it ({error!r}); export it again") from error
    if not records:
        raise InputError(f"{path}: names no pictures; export it again as CVAT 1.1")
    return tree.stream(records, [name.text for name in root.iterfind("meta//labels/label/name") if name.text])


def _image(tree: Tree, path: Path, image: Element) -> Record:
    name, stated = image.attrib["name"].replace("\\", "/"), (int(image.get("width", 0)), int(image.get("height", 0)))
    name += "" if listing.media_among([name]) else ".png"  # Frames of a video are named without a suffix.
    if len(tree.pictures_named(name)) > 1 and image.get("subset"):
        name = f"{image.get('subset')}/{name}"
    return tree.record(f"{path}: {name}", name, partial(_shapes, list(image)), stated, name)


def _tracks(tree: Tree, path: Path, root: Element) -> Iterator[Record]:
    frames: defaultdict[int, list[Element]] = defaultdict(list)
    for track in root.iterfind("track"):
        for element in track:
            if element.get("outside") != "1":  # That one only marks the frame in which the object is gone.
                element.attrib |= {"label": track.attrib["label"], "track": track.attrib["id"]}
                frames[int(element.attrib["frame"])].append(element)
    for tag in root.iterfind("tag"):
        frames[int(tag.attrib["frame"])].append(tag)
    start, stop = (int(root.findtext(f"meta//{end}_frame") or -1) for end in ("start", "stop"))
    step = re.search(r"step=(\d+)", root.findtext("meta//frame_filter") or "")
    shown = {int(found[1]) for name in tree.media if (found := re.search(r"frame_(\d+)\.\w+$", name))}
    numbers = sorted({*frames, *(range(max(start, 0), stop + 1, int(step[1]) if step else 1) or shown)})
    videos = [name for name in tree.media if listing.is_video(name)]
    videos = [name for name in videos if Path(name).name == root.findtext("meta//source")] or videos
    if shown or len(videos) != 1:
        stated = tuple(int(root.findtext(f"meta//original_size/{side}") or 0) for side in ("width", "height"))
        for number in numbers:
            record = tree.record(
                path, f"frame_{number:06d}.png", partial(_shapes, frames[number]), (stated[0], stated[1])
            )
            yield replace(record, attributes={"group": path.parent.name})
        return
    wanted = set(numbers)
    for record in video.records(videos[0], tree.picture_root / videos[0]):
        if record.status == "failed":
            yield record
        elif record.frame is not None and (record.frame in wanted or stop < 0):
            size = record.width, record.height
            yield replace(
                record, status="checked", findings=findings_of(_shapes(frames[record.frame], size), size), decoder=None
            )


def _shapes(elements: list[Element], size: Size) -> list[Shape]:
    return [_shape(element, size) for element in elements]


def _shape(element: Element, size: Size) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(number) for key in keys for number in re.split("[,;]", element.attrib[key])]

    degrees = float(element.get("rotation", 0))
    match element.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            shape = shapes.turned_rectangle(
                left, top, right, bottom, degrees, ((left + right) / 2, (top + bottom) / 2), size
            )
        case "polygon":
            shape = shapes.polygon(numbers("points"), size)
        case "polyline" | "points":
            shape = shapes.stroke(numbers("points"), size, joined=element.tag == "polyline")
        case "ellipse":
            shape = shapes.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees, size)
        case "mask":  # Runs go along the rows of the mask's own box.
            left, top, width, height, *runs = map(int, numbers("left", "top", "width", "height", "rle"))
            if sum(runs) != width * height or width * height > 4 * size[0] * size[1]:
                raise ValueError("a mask's runs do not fill its box")
            inside = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
            shape = shapes.patch(inside, int(left), int(top), size)
        case "tag":
            shape = shapes.whole(size)
        case other:
            raise ValueError(f"shapes of type {other} are not supported")
    attributes: dict[str, object] = {each.attrib["name"]: each.text for each in element.iterfind("attribute")}
    attributes |= {"occluded": True} if element.get("occluded") == "1" else {}
    attributes |= {"track": int(element.attrib["track"])} if "track" in element.attrib else {}
    return replace(shape, label=element.attrib["label"], attributes=attributes)
