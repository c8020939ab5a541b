"""The networks and presets that `train detect` offers."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from inspectcli.core.errors import InputError
from inspectcli.io.files import parse_json, read_bytes
from inspectcli.nets import widened
from inspectcli.ops.anchors import fit_anchors
from inspectcli.training.plan import DetectPlan, Objects
from inspectcli.training.settings import Phase, Preset, Recipe, Settings

ARCHITECTURES = ("plain", "yolov3-tiny-se", "yolov3-tiny", "yolov4-se", "yolov4")

PRESETS = {
    "wire-rope": Preset(
        Settings(arch="yolov3-tiny-se", size=416, epochs=250, perspective=0.1),
        Recipe("adam", (Phase(125 / 250, 5e-3, 4), Phase(175 / 250, 5e-4, 4), Phase(1, 5e-5, 4))),
    ),
    # The paper says only that Adam's rate falls in steps.
    "bolt": Preset(
        Settings(arch="yolov4-se", size=416, epochs=100),
        Recipe("adam", (Phase(0.6, 1e-3, 8), Phase(0.85, 1e-4, 8), Phase(1, 1e-5, 8))),
    ),
    "bridge-cable": Preset(
        Settings(arch="yolov4-se", size=800, epochs=120),
        Recipe(
            "adam",
            (Phase(50 / 120, 1e-3, 8, frozen=True, cycles=10), Phase(1, 1e-4, 2, cycles=14)),
            floor=1e-5,
            validations=24,
            patience=3,
        ),
    ),
}

COCO_ANCHORS = {
    6: [[10, 14], [23, 27], [37, 58], [81, 82], [135, 169], [344, 319]],
    9: [[12, 16], [19, 36], [40, 28], [36, 75], [76, 55], [72, 146], [142, 110], [192, 243], [459, 401]],
}
"""The anchors that YOLOv3-tiny and YOLOv4 were published with."""

type Side = Annotated[float, msgspec.Meta(gt=0)]


class AnchorFile(msgspec.Struct):
    anchors: list[tuple[Side, Side]]
    size: Side | None = None


def architecture_for(settings: Settings, objects: Objects, plan: DetectPlan) -> dict[str, Any]:
    """The arguments that build the chosen network."""
    name, width = settings.arch or "plain", settings.width or 1
    backbone = {"backbone": settings.backbone} if settings.backbone else {}
    if name != "plain":
        anchors = _anchors(settings, 6 if "tiny" in name else 9, objects, plan).round(2)
        anchors = anchors[np.argsort(anchors.prod(axis=1), kind="stable")]
        return {"name": name, "anchors": anchors.tolist(), "se": name.endswith("-se"), "width": width} | backbone
    if settings.anchors:
        raise InputError("the plain network has no anchors; leave out --anchors, or choose a YOLO with --arch")
    stem, widths = ([widened(channels, width) for channels in part] for part in ((16, 32), (64, 96, 192)))
    own = {"stem": stem, "widths": widths, "depths": [1, 2, 2]}
    return {"name": name, **(backbone or own), "pyramid": widened(48, width)}


def _anchors(settings: Settings, count: int, objects: Objects, plan: DetectPlan) -> np.ndarray:
    if settings.anchors == "coco":
        return np.array(COCO_ANCHORS[count], float)
    if settings.anchors:
        given: AnchorFile = parse_json(read_bytes(Path(settings.anchors)), settings.anchors, AnchorFile)
        if len(given.anchors) != count:
            raise InputError(
                f"{settings.anchors}: has {len(given.anchors)} anchors, and {settings.arch} needs {count}; "
                f"make them with `inspect anchors -k {count}`"
            )
        return np.multiply(given.anchors, plan.size / (given.size or np.median(objects.longest)))
    sizes, rng = objects.seen(plan.size, plan.tiling), np.random.default_rng(settings.seed)
    if len(np.unique(sizes.round(), axis=0)) < 2 * count:  # Objects of one size still vary as training zooms them.
        sizes = rng.choice(sizes, 200) * np.exp(rng.uniform(-0.35, 0.35, (200, 1)))
    return fit_anchors(sizes, count, rng, restarts=5)
