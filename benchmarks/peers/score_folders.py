"""The usual scripts for two folders: `score_folders.py miou|quality FOUND TRUTH`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

kind, found, truth = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
paths = {path.name: path for path in found.rglob("*") if path.is_file()}
pairs = ([np.asarray(Image.open(each)) for each in (path, paths[path.name])] for path in sorted(truth.iterdir()))
if kind == "miou":
    counts = sum(np.bincount(a.ravel() * np.int64(256) + b.ravel(), minlength=256**2) for a, b in pairs).reshape(
        256, -1
    )
    unions = counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
    print((counts.diagonal()[unions > 0] / unions[unions > 0]).mean())
else:
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    rows = [
        (peak_signal_noise_ratio(a, b), structural_similarity(a, b, channel_axis=2 if a.ndim == 3 else None))
        for a, b in pairs
    ]
    print(*np.mean(rows, axis=0))
