"""What feeds a card is tested everywhere. The rest needs a card, on which every other training test uses it too."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from helpers import ROOT, load, noise
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import inspectcli
from inspectcli import InputError, nets
from inspectcli.core.stream import Failures
from inspectcli.runtime.batching import Batcher
from inspectcli.runtime.torch_engine import TorchEngine
from inspectcli.training.checkpoint import State
from inspectcli.training.loaders import Loaders

with_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


def test_callers_share_batches_and_each_gets_its_own_result():
    sizes, all_came = [], threading.Event()

    def run(arrays, room):
        all_came.wait()
        sizes.append(len(arrays))
        assert len({array.shape for array in arrays}) == 1 and len(arrays) <= room == 4
        return np.concatenate(arrays) + 1, np.concatenate(arrays).max(axis=(1, 2, 3))

    batcher = Batcher(run, 4)
    pictures = [np.full((1 + number % 2, 8, 8, 3), number) for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(batcher, pictures)
        while len(batcher._waiting) < 15:
            all_came.wait(0.01)
        all_came.set()
        for own, (changed, peaks) in zip(pictures, results, strict=True):
            assert np.array_equal(changed, own + 1) and peaks.tolist() == [own.max()] * len(own)
    assert sum(sizes) == 16 and len(sizes) <= 5


def test_loaders_follow_the_batch_size_and_bring_failures_home():
    state, failures = State("detect", {}, "", {}), Failures()

    def make(first, count):
        if first >= 8:
            failures.add("a.jpg: is gone")
        if first == 100:
            raise InputError("no picture can be read")
        return (torch.arange(first, first + count),)

    loaders = Loaders(make, state, failures, processes=2, stride=2)
    for first, count in (4, 4), (12, 4), (20, 4), (26, 2), (30, 2):
        assert loaders(first, count)[0].tolist() == list(range(first, first + count))
    assert failures.errors == ["a.jpg: is gone"]
    with pytest.raises(InputError, match=r"^no picture can be read$"):
        loaders(100, 1)
    loaders.close()


def test_loaders_give_the_very_model_that_one_process_does(data, monkeypatch):
    monkeypatch.setattr("inspectcli.training.finishing.native_precisions", lambda: ["fp32"])
    options = {"epochs": 2, "size": 64, "width": 0.25, "threads": 1, "device": "cpu"}
    alone = inspectcli.train("detect", data / "val.json", "a.model", **options)
    monkeypatch.setattr("inspectcli.training.job.loaders_for", lambda _: 2)
    assert inspectcli.train("detect", data / "val.json", "b.model", **options).sha256 == alone.sha256


class StaysOnDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        tensors = [each for each in tree_leaves((arguments, named)) if isinstance(each, torch.Tensor)]
        assert all(each.is_meta or not each.ndim for each in tensors), f"{operation} reads the host's memory"
        return operation(*arguments, **(named or {}))


def channels_of(architecture):
    place = nets.ARCHITECTURES[architecture["name"]]
    return 2 if place.startswith("pairs:") else 48 if place.endswith("Finisher") else 3


@pytest.mark.parametrize("network", load(ROOT / "tests/stored/networks.json"), ids=lambda each: each["layout"])
def test_every_network_can_be_recorded_as_a_graph(network, monkeypatch):
    """A recording may neither copy from the host nor wait for a value. Tensors on `meta` have no values to give."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    architecture = network["architecture"]
    net = nets.build(architecture, 2).to("meta").eval()
    pictures = torch.empty(3, 64, 64, channels_of(architecture), dtype=torch.uint8, device="meta")
    with torch.no_grad(), StaysOnDevice():
        outputs = net(pictures)
    assert outputs and all(len(output) == 3 for output in outputs)


@with_a_card
@pytest.mark.parametrize("path", sorted((ROOT / "tests/stored").glob("*/*.model")), ids=lambda path: path.name)
def test_batched_replays_agree_with_the_cpu(path):
    model = inspectcli.load_model(path)
    side, channels = model.manifest.input_size, channels_of(model.manifest.architecture)
    pictures = [np.tile(noise(side, side, seed), 16)[None, ..., :channels].copy() for seed in range(20)]
    on_cpu, on_card = TorchEngine.of(model, "cpu"), TorchEngine.of(model, "cuda").for_threads(8)
    with ThreadPoolExecutor(8) as pool:
        for picture, outputs in zip(pictures, pool.map(on_card, pictures), strict=True):
            for ours, theirs, alone in zip(outputs, on_cpu(picture), on_card(picture), strict=True):
                np.testing.assert_allclose(ours, theirs, atol=0.01 * np.abs(theirs).max())
                np.testing.assert_array_equal(ours, alone)


@with_a_card
def test_a_model_trained_on_a_card_finds_the_same_on_both(data, model):
    assert inspectcli.load_model(model).manifest.training["hardware"].startswith("cuda")
    scores = {}
    for device in ("cuda", "cpu"):
        found = inspectcli.detect(inspectcli.read(data / "val.json"), model, device=device, min_score=0.001)
        scores[device] = inspectcli.evaluate(found, inspectcli.read(data / "val.json"))["ap50"]
    assert scores["cuda"] > 0.7 and scores["cuda"] == pytest.approx(scores["cpu"], abs=0.02)
