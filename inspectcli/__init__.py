"""Visual inspection of ropes, cables, bolts, crane steel and power lines.

The functions here are the command line's own stages; docs/python.md shows them at work. Each is imported on first
use, so that nothing loads torch unless it trains.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspectcli.core.errors import InputError as InputError
    from inspectcli.core.errors import PicturesFailed as PicturesFailed
    from inspectcli.core.records import Findings as Findings
    from inspectcli.core.records import Record as Record
    from inspectcli.core.stream import Header as Header
    from inspectcli.core.stream import Stream as Stream
    from inspectcli.io.dests import write as write
    from inspectcli.io.loading import load_rgb as load_rgb
    from inspectcli.io.model_file import load_model as load_model
    from inspectcli.io.sharding import shard as shard
    from inspectcli.io.sources import read as read
    from inspectcli.metrics.gates import failed_gates as failed_gates
    from inspectcli.stages.anchors import anchors as anchors
    from inspectcli.stages.augment import augment as augment
    from inspectcli.stages.check import check as check
    from inspectcli.stages.classify import classify as classify
    from inspectcli.stages.crop import crop as crop
    from inspectcli.stages.deblur import deblur as deblur
    from inspectcli.stages.detect import detect as detect
    from inspectcli.stages.draw import draw as draw
    from inspectcli.stages.enhance import enhance as enhance
    from inspectcli.stages.evaluate import evaluate as evaluate
    from inspectcli.stages.merge import merge as merge
    from inspectcli.stages.on_ray import on_ray as on_ray
    from inspectcli.stages.pair import pair as pair
    from inspectcli.stages.report import report as report
    from inspectcli.stages.resuming import run as run
    from inspectcli.stages.segment import segment as segment
    from inspectcli.stages.split import split as split
    from inspectcli.stages.topo_filter import topo_filter as topo_filter
    from inspectcli.stages.track import track as track
    from inspectcli.training.train import train as train

_HOMES = {
    "InputError": "core.errors",
    "PicturesFailed": "core.errors",
    "Findings": "core.records",
    "Record": "core.records",
    "Header": "core.stream",
    "Stream": "core.stream",
    "write": "io.dests",
    "load_rgb": "io.loading",
    "load_model": "io.model_file",
    "read": "io.sources",
    "shard": "io.sharding",
    "failed_gates": "metrics.gates",
    "detect": "stages.detect",
    "draw": "stages.draw",
    "evaluate": "stages.evaluate",
    "anchors": "stages.anchors",
    "augment": "stages.augment",
    "check": "stages.check",
    "crop": "stages.crop",
    "enhance": "stages.enhance",
    "merge": "stages.merge",
    "split": "stages.split",
    "segment": "stages.segment",
    "topo_filter": "stages.topo_filter",
    "classify": "stages.classify",
    "deblur": "stages.deblur",
    "pair": "stages.pair",
    "track": "stages.track",
    "report": "stages.report",
    "run": "stages.resuming",
    "on_ray": "stages.on_ray",
    "train": "training.train",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
