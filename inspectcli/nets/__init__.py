"""Networks and their losses. Each network takes the number of classes first, and (B, H, W, C) uint8 pictures."""

from pkgutil import resolve_name
from typing import Any

from torch import nn

from inspectcli.core.errors import InputError

ARCHITECTURES = {
    "plain": "plain:PlainDetector",
    "yolov3-tiny-se": "yolo:TinyYolo",
    "yolov3-tiny": "yolo:TinyYolo",
    "yolov4-se": "yolo:Yolo4",
    "yolov4": "yolo:Yolo4",
    "plain-segmenter": "segmenter:PlainSegmenter",
    "deeplabv3plus": "deeplab:DeepLab",
    "plain-classifier": "classifier:PlainClassifier",
    "shallow-cnn": "shallow:ShallowCnn",
    "plain-finisher": "restorer:Finisher",
    "plain-restorer": "restorer:PlainRestorer",
    "deblur-gan": "gan:Generator",
    "plain-pair": "pairs:PlainPair",
    "se-resnext50": "pairs:SeResNextPair",
    "siamese-resnet50": "pairs:SiamesePair",
}


def build(architecture: dict[str, Any], classes: int) -> nn.Module:
    """The network that a manifest's `architecture` describes, with fresh weights."""
    settings = dict(architecture)
    name = settings.pop("name")
    if name not in ARCHITECTURES:
        raise InputError(f"there is no architecture called {name}; upgrade inspect")
    return resolve_name(f"{__name__}.{ARCHITECTURES[name]}")(classes, **settings)


def widened(channels: int, width: float | None) -> int:
    """A channel count under `--width`, in the multiples of 8 that run fastest."""
    return max(8, round(channels * (width or 1) / 8) * 8)
