"""Networks and their losses."""

from typing import Any

from torch import nn

from inspectcli.core.errors import InputError
from inspectcli.nets.plain import PlainDetector

ARCHITECTURES = {"plain": PlainDetector}


def build(architecture: dict[str, Any], classes: int) -> nn.Module:
    """The network that a manifest's `architecture` describes, with fresh weights."""
    settings = dict(architecture)
    name = settings.pop("name")
    if name not in ARCHITECTURES:
        raise InputError(f"there is no architecture called {name}; use one of {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name](classes, **settings)
