import os
import sys
from pathlib import Path

import pytest
import ropes
from filelock import FileLock
from helpers import run

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Synthetic ropes: train.json, val.json, images/ and photos/."""
    folder = tmp_path_factory.mktemp("ropes")
    ropes.write_set(folder, "train", 96, seed=1, size=(192, 144))
    ropes.write_set(folder, "val", 30, seed=2, size=(192, 144))
    ropes.write_photos(folder / "photos", 6, seed=3, size=(384, 288))
    return folder


@pytest.fixture(scope="session")
def model(data, tmp_path_factory, worker_id):
    """A detector that has really learnt the ropes. Under `pytest -n` one worker trains it, and each gets a copy."""
    own = tmp_path_factory.getbasetemp()
    trained = (own if worker_id == "master" else own.parent) / "rope.model"
    with FileLock(trained.with_suffix(".lock")):
        if not trained.exists():
            run("train", "detect", data / "train.json", trained, "--val", data / "val.json", "--epochs", 40)
    return trained.copy(data / "rope.model")
