"""scikit-image's 30 Richardson-Lucy steps on each channel, given the kernel: richardson_lucy.py IN OUT KERNEL.csv"""

import sys
from pathlib import Path

import numpy as np
from skimage import io, restoration, util

source, dest, kernel = Path(sys.argv[1]), Path(sys.argv[2]), np.loadtxt(sys.argv[3], np.float32, delimiter=",")
dest.mkdir(exist_ok=True)
for path in sorted(source.iterdir()):
    channels = np.atleast_3d(util.img_as_float32(io.imread(path))).transpose(2, 0, 1)
    restored = np.dstack([restoration.richardson_lucy(channel, kernel, 30) for channel in channels])
    io.imsave(dest / path.name, util.img_as_ubyte(restored.squeeze()), check_contrast=False)
