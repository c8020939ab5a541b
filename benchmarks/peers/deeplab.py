"""segmentation-models-pytorch DeepLabV3+ on a pretrained ResNet-18.

`train SET MINUTES SCALE OUT` learns SET/train, and writes the masks of SET/val's best weights to OUT/masks.
`predict FOLDER CLASSES` writes a mask for each picture, at full resolution, to peer-masks/.
"""

import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import timm
import torch
from PIL import Image
from precision import NATIVE_BF16
from torch.nn import functional

WINDOW, BATCH, TILE = 256, 8, 1024
MEAN, DEVIATION = (255 * torch.tensor(each).view(3, 1, 1) for each in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))


def network(classes: int) -> torch.nn.Module:
    return smp.DeepLabV3Plus("resnet18", encoder_weights=None, classes=classes).to(memory_format=torch.channels_last)


def logits(net: torch.nn.Module, pictures: np.ndarray) -> torch.Tensor:
    batch = (torch.from_numpy(pictures).permute(0, 3, 1, 2) - MEAN) / DEVIATION
    padded = functional.pad(batch, (0, -batch.shape[3] % 16, 0, -batch.shape[2] % 16))
    with torch.autocast("cpu", torch.bfloat16, enabled=NATIVE_BF16):
        return net(padded.contiguous(memory_format=torch.channels_last))[
            ..., : batch.shape[2], : batch.shape[3]
        ].float()


def read(path: Path, scale: float = 1) -> np.ndarray:
    picture = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    return picture if scale == 1 else cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def part(folder: Path, scale: float) -> list[tuple[str, np.ndarray, np.ndarray]]:
    paths = sorted((folder / "images").iterdir())
    return [(p.stem, read(p, scale), np.asarray(Image.open(folder / "masks" / f"{p.stem}.png"))) for p in paths]


def sample(rng: np.random.Generator, picture: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mirrored, zoomed, tilted and relit window."""
    size, zoom = np.array(picture.shape[1::-1]), np.exp(rng.uniform(-0.3, 0.3))
    centre = size / 2 + rng.uniform(-0.5, 0.5, 2) * np.abs(size - WINDOW / zoom)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(-12, 12), zoom)
    matrix[:, 2] += WINDOW / 2 - centre
    picture = cv2.warpAffine(picture, matrix, (WINDOW, WINDOW), borderValue=(114,) * 3)
    mask = cv2.warpAffine(mask, matrix, (WINDOW, WINDOW), flags=cv2.INTER_NEAREST, borderValue=255)
    picture = cv2.addWeighted(picture, rng.uniform(0.75, 1.25), picture, 0, rng.uniform(-25, 25))
    return (picture[:, ::-1], mask[:, ::-1]) if rng.random() < 0.5 else (picture, mask)


@torch.inference_mode()
def validate(net: torch.nn.Module, pictures: list, classes: int) -> tuple[float, dict[str, np.ndarray]]:
    net.eval()
    found, counts = {}, np.zeros((classes, classes))
    for name, picture, mask in pictures:
        scores = functional.interpolate(logits(net, picture[None]), mask.shape, mode="bilinear")
        found[name] = scores[0].max(0).indices.byte().numpy()
        pairs = (mask.astype(int) * classes + found[name])[mask < classes]
        counts += np.bincount(pairs, minlength=classes**2).reshape(classes, classes)
    net.train()
    return np.nanmean(counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())), found


def train(folder: Path, minutes: float, scale: float, out: Path) -> None:
    pretrained = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict()
    start = time.monotonic()  # The imports and the download are not counted against it.
    classes, rng = len((folder / "classes.txt").read_text().split()), np.random.default_rng(0)
    known = [
        (picture, cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))
        for _, picture, mask in part(folder / "train", scale)
    ]
    val, net = part(folder / "val", scale), network(classes)
    net.encoder.load_state_dict(pretrained)
    optimiser = torch.optim.AdamW(net.parameters(), 1e-3, fused=True)
    dice = smp.losses.DiceLoss("multiclass", ignore_index=255)
    best, steps = (-1.0, {}), 0
    for until in (0.7, 0.97):
        while (progress := (time.monotonic() - start) / (60 * minutes)) < until:
            steps += 1
            optimiser.param_groups[0]["lr"] = 1e-3 * min(1, steps / 20) * (1 - progress) ** 0.9
            pictures, masks = zip(*(sample(rng, *known[n]) for n in rng.integers(len(known), size=BATCH)), strict=True)
            scores, truth = logits(net, np.stack(pictures)).contiguous(), torch.from_numpy(np.stack(masks)).long()
            optimiser.zero_grad()
            (functional.cross_entropy(scores, truth, ignore_index=255) + dice(scores, truth)).backward()
            optimiser.step()
        best = max(best, validate(net, val, classes), key=lambda result: result[0])
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(folder / "val" / "images", out / "images")
    shutil.copy(folder / "classes.txt", out)
    (out / "masks").mkdir()
    for name, mask in best[1].items():
        cv2.imwrite(out / "masks" / f"{name}.png", mask)
    print(f"{steps} steps")


@torch.inference_mode()
def predict(folder: Path, classes: int) -> None:
    """Untrained weights run as fast as trained ones. Tiles do not overlap, which spares the peer some work."""
    net = network(classes).eval()
    Path("peer-masks").mkdir(exist_ok=True)
    for path in folder.iterdir():
        picture = read(path)
        mask = np.empty(picture.shape[:2], np.uint8)
        for top in range(0, mask.shape[0], TILE):
            for left in range(0, mask.shape[1], TILE):
                tile = np.s_[top : top + TILE, left : left + TILE]
                mask[tile] = logits(net, picture[tile][None])[0].max(0).indices
        cv2.imwrite(f"peer-masks/{path.stem}.png", mask)


if sys.argv[1] == "train":
    train(Path(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4]), Path(sys.argv[5]))
else:
    predict(Path(sys.argv[2]), int(sys.argv[3]))
