"""Starting a network from an earlier model's weights, though its classes may differ."""

from collections.abc import Sequence

import safetensors.torch
import torch
from torch import nn

from inspectcli import nets
from inspectcli.io.model_file import WEIGHTS, Model


@torch.no_grad()
def inherit(net: nn.Module, classes: Sequence[str], earlier: Model) -> None:
    """Copy the weights of a model of the same architecture. Classes are matched by name, and new ones start afresh.

    An output layer has one or more equal groups of rows, each of which ends with a row per class. Building the
    network with one class more shows which tensors those are, and how many groups they have.
    """
    known, theirs = earlier.manifest.classes, safetensors.torch.load(earlier.parts[WEIGHTS])
    wider = nets.build(earlier.manifest.architecture, len(classes) + 1).state_dict()
    for name, ours in net.state_dict().items():
        if ours.shape == wider[name].shape:
            ours.copy_(theirs[name])
            continue
        groups = len(wider[name]) - len(ours)
        target, source = ours.unflatten(0, (groups, -1)), theirs[name].unflatten(0, (groups, -1))
        leading = target.shape[1] - len(classes)
        target[:, :leading] = source[:, :leading]
        for row, label in enumerate(classes, leading):
            if label in known:
                target[:, row] = source[:, leading + known.index(label)]
