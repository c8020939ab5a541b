"""Fine-tune timm's pretrained ResNet-18 on class folders: TRAIN VAL MINUTES SIZE SEED. Prints its figures as JSON.

It gets what speeds ours up (decoded pictures, channels-last, native bf16), and is scored on the best of five
validations. Its minutes count from after the imports and the decoding.
"""

import json
import math
import sys
import time

import timm
import torch
from precision import NATIVE_BF16
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

minutes, size, seed = float(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5])
torch.manual_seed(seed)
sets = [ImageFolder(folder, v2.Compose([v2.Resize((size, size)), v2.ToImage()])) for folder in sys.argv[1:3]]
(train, labels), (val, truth) = ((torch.stack([p for p, _ in each]), torch.tensor(each.targets)) for each in sets)
net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(sets[0].classes))
net.to(memory_format=torch.channels_last)
normalise = v2.Normalize(net.pretrained_cfg["mean"], net.pretrained_cfg["std"])
flips = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()])
optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.05, fused=True)


def logits(pictures: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=NATIVE_BF16):
        return net(normalise(pictures / 255).contiguous(memory_format=torch.channels_last)).float()


@torch.no_grad()
def mistakes() -> int:
    net.eval()
    guesses = torch.cat([logits(part).argmax(1) for part in val.split(32)])
    net.train()
    return int((guesses != truth).sum())


errors, spent = [], 0.0
while (progress := spent / (60 * minutes)) < 1:
    start = time.monotonic()
    optimiser.param_groups[0]["lr"] = 1e-3 * min(1, 0.05 + 10 * progress) * (1 + math.cos(math.pi * progress)) / 2
    chosen = torch.randperm(len(train))[:32]
    pictures = torch.stack([flips(picture) for picture in train[chosen]])
    torch.nn.functional.cross_entropy(logits(pictures), labels[chosen], label_smoothing=0.05).backward()
    optimiser.step()
    optimiser.zero_grad()
    spent += time.monotonic() - start
    if spent / (60 * minutes) >= (len(errors) + 1) / 5:
        errors.append(mistakes())
print(json.dumps({"accuracy": 1 - min(errors) / len(val), "errors": min(errors), "pictures": len(val)}))
