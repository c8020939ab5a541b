"""The pairs a second of timm's SE-ResNeXt-50 on two stacked crops, by input size, in its faster precision."""

import json
import time

import timm
import torch

net = timm.create_model("seresnext50_32x4d", in_chans=2, num_classes=2).eval().to(memory_format=torch.channels_last)


def rate(size: int, bf16: bool) -> float:
    batch = torch.rand(8, 2, size, size).to(memory_format=torch.channels_last)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, bf16):
        net(batch)
        start = time.perf_counter()
        for _ in range(2):
            net(batch)
    return 2 * len(batch) / (time.perf_counter() - start)


print(json.dumps({size: max(rate(size, False), rate(size, True)) for size in (224, 96)}))
