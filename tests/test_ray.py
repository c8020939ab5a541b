import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import ROOT, load
from scaling import STAGES, film, photos, write, written

import inspectcli
from inspectcli import InputError

ISOLATED = ["unshare", "--map-root-user", "--net"]
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}


def test_without_ray_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("inspectcli.runtime.ray_cluster.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install '.\[ray\]'"):
        inspectcli.on_ray(inspectcli.enhance, inspectcli.read(photos()))


@pytest.mark.skipif(sys.version_info >= (3, 15) and not find_spec("ray"), reason="Ray has no build for this Python")
def test_ray_gives_one_runs_results_though_a_worker_is_killed_and_stays_on_loopback():
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("Ray is started only in a network namespace of its own, which this system does not allow")
    Path(photos(count=20), "100MEDIA/2.jpg").write_bytes(b"")
    film("a.mp4", 300, size=(192, 144))
    write(STAGES["detect"](inspectcli.read("photos")), "plain/photos.json")
    write(STAGES["detect"](inspectcli.read("a.mp4")), "plain/video.jsonl")
    write(STAGES["deblur"](inspectcli.augment(inspectcli.read("photos"))), "plain/pixels")
    done = subprocess.run(
        [*ISOLATED, sys.executable, ROOT / "tests/ray_job.py"],
        env={"PATH": os.environ["PATH"], "PYTHONPATH": f"{ROOT}:{ROOT / 'samples'}", "HOME": os.getcwd()},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert done.stdout == "", "stdout is for the stream alone"
    facts = load("facts.json")
    assert "Ray: A worker died" in done.stderr and written("ray") == written("plain")
    assert facts["code"] == 2 and "has no class called none" in facts["error"]
    assert facts["unrouted"] == 0 and facts["listening"] and LOOPBACK.issuperset(facts["listening"])
