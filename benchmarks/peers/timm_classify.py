"""Run timm's ResNet-18, untrained, on 96 px blocks of a folder's pictures: FOLDER ROWS COLUMNS."""

import sys
from itertools import batched
from pathlib import Path

import timm
import torch
from PIL import Image
from precision import NATIVE_BF16
from torchvision.transforms.v2.functional import pil_to_tensor

SIDE = 96
rows, columns = int(sys.argv[2]), int(sys.argv[3])
net = timm.create_model("resnet18", num_classes=4).eval().to(memory_format=torch.channels_last)


def blocks(path: Path) -> torch.Tensor:
    with Image.open(path) as image:
        image.draft("RGB", (columns * SIDE, rows * SIDE))
        pixels = pil_to_tensor(image.convert("RGB").resize((columns * SIDE, rows * SIDE)))
    return pixels.view(3, rows, SIDE, columns, SIDE).permute(1, 3, 0, 2, 4).flatten(0, 1)


with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=NATIVE_BF16):
    for paths in batched(sorted(Path(sys.argv[1]).iterdir()), max(1, 64 // (rows * columns)), strict=False):
        pictures = torch.cat([blocks(path) for path in paths]) / 255
        print(net(pictures.contiguous(memory_format=torch.channels_last)).argmax(1).tolist())
