"""Two CPU processes over gloo, on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from helpers import dump, load

import inspectcli
from inspectcli.training import checkpoint

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}

IN_STEP = """
import sys, torch, inspectcli
from inspectcli.training import finishing
from inspectcli.training.detect import Job

finishing.native_precisions = lambda: ["fp32"]
samples, step, firsts = Job.samples, Job.step, set()

def noted(job, first, count):
    firsts.add(first)
    return samples(job, first, count)

def checked(job):
    losses = step(job)
    weights = torch.cat([weight.flatten() for weight in job.net.parameters()])
    (a, ours), (b, theirs) = job.team.gathered((weights.detach(), firsts))
    assert torch.equal(a, b) and not ours & theirs
    return losses

Job.samples, Job.step = noted, checked
try:
    model = inspectcli.train("detect", sys.argv[1], "a.model", epochs=4, size=64, device="cpu")
    print("returned", model.manifest.training["batch"], flush=True)
except inspectcli.PicturesFailed as failure:
    print("failed", *failure.errors, flush=True)
"""


def test_processes_learn_from_different_samples_and_keep_the_same_weights(data):
    document = load(data / "val.json")
    for image in document["images"]:
        image["file_name"] = str(data / "images" / image["file_name"])
    document["images"][0]["file_name"] = "gone.jpg"
    Path("script.py").write_text(IN_STEP)
    command = [*TORCHRUN, "script.py", dump("labels.json", document)]
    done = subprocess.run(command, env=LOOPBACK, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("gone.jpg") == 1 and "returned 16" in done.stdout


def test_a_team_that_is_stopped_resumes_and_learns(data):
    command = [*TORCHRUN, "-m", "inspectcli", "train", "detect", data / "train.json", "a.model", "--device", "cpu"]
    command += ["--val", data / "val.json", "--epochs", "12", "--size", "96"]
    with subprocess.Popen(command, env=LOOPBACK, stderr=subprocess.PIPE, text=True) as process:
        assert any("ap50" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        assert process.stderr.read().count("stopped at step") == 1
    assert checkpoint.read_state(Path("a.model.resume")).step > 0 and not Path("a.model").exists()
    done = subprocess.run([*command, "--resume"], env=LOOPBACK, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and done.stderr.count("in 2 processes") == 1, done.stderr
    manifest = inspectcli.load_model("a.model").manifest
    assert manifest.training["epochs"] == 12 and manifest.validation["ap50"] > 0.02 and os.listdir() == ["a.model"]
