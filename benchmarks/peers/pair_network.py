"""The pairs a second of timm's SE-ResNeXt-50 on two stacked crops, by input size."""

import json
import time

import timm
import torch
from precision import NATIVE_BF16

net = timm.create_model("seresnext50_32x4d", in_chans=2, num_classes=2).eval().to(memory_format=torch.channels_last)


def rate(size: int) -> float:
    batch = torch.rand(8, 2, size, size).to(memory_format=torch.channels_last)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, NATIVE_BF16):
        net(batch)
        start = time.perf_counter()
        for _ in range(4):
            net(batch)
    return 4 * len(batch) / (time.perf_counter() - start)


print(json.dumps({size: rate(size) for size in (224, 96)}))
