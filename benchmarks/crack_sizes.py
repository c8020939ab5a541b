"""How far the measured length and width of drawn cracks are from the truth, at any angle."""

import sys

import numpy as np
from common import HERE

from inspectcli.core import masks
from inspectcli.ops import measure

sys.path.append(str(HERE.parent / "samples"))
from girder import ribbon, wandering

rng = np.random.default_rng(0)
print("80 to 500 px by 2 to 12 | length error: mean, worst, share within 3% | the same for width, within 1 px")
for name, bend in (("straight", 0), ("winding", 0.4), ("very winding", 0.9)):
    errors, box_errors = [], []
    for number in range(300):
        length, width = rng.uniform(80, 500), rng.uniform(2, 12)
        heading = number * np.pi / 4 if number < 40 else rng.uniform(0, 2 * np.pi)
        line = wandering(rng, length, heading, bend)
        line += rng.uniform(10, 11, 2) - line.min(axis=0)
        mask = masks.encode(ribbon(line, width, tuple((line.max(axis=0) + 12).astype(int).tolist())))
        size = measure.of_mask(mask)
        errors.append((100 * (size.length / length - 1), size.width - width))
        box_errors.append(100 * (measure.of_box(masks.box(mask)).length / length - 1))
    lengths, widths = np.transpose(errors)
    print(
        f"{name:13} | {lengths.mean():+.2f}% {abs(lengths).max():.2f}% {np.mean(abs(lengths) <= 3):.3f}"
        f" | {widths.mean():+.2f} {abs(widths).max():.2f} {np.mean(abs(widths) <= 1):.3f}"
        f" | the box's longer side is off by up to {np.abs(box_errors).max():.0f}%"
    )
