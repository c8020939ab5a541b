"""No command reaches for the network, except to download a backbone that the user named."""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import steel
import typer.main
from helpers import ROOT, STORED_FILES, THOROUGH

import inspectcli
from inspectcli.cli.app import app

LINES = [
    "detect clip.mp4 frames.jsonl --model detect.model --resume --shard 1/1",
    "track frames.jsonl tracked.jsonl",
    "report tracked.jsonl report/",
    "segment found.json regions.jsonl --keep --model segment.model",
    "topo-filter regions.jsonl --target crack --context rust",
    "classify rope.jpg --model classify.model --scan",
    "deblur rope.jpg sharp/ --model deblur.model",
    "pair bolt.jpg --history bolt-before.jpg --crops --model pair.model",
    *(f"{name} found.json {name}.jsonl" for name in ("draw", "enhance", "augment", "crop")),
    "merge crop.jsonl",
    "evaluate found.jsonl --truth found.json --plots plots/",
    "split val.json parts/",
    "convert found.json yolo/ --to yolo",
    "anchors yolo/ -k 1",
    "check found.json",
    "info detect.model",
]
TRAININGS = {"segment": "val.json", "classify": "blocks", "pair": "blocks", "deblur": "blocks"}
BACKBONE = "test_resnet.r160_in1k"
COMMANDS = """
import sys
from inspectcli.cli.app import app
for line in sys.argv[1:]:
    assert not app(line.split(), standalone_mode=False), line
print("torch" in sys.modules)
"""


def offline(script, *arguments, **more):
    """Run Python as a user who has opted out of nothing. Returns its last line, and all that it tried to reach."""
    home, log = Path("home").resolve(), Path("tried").resolve()
    home.mkdir(), log.touch()
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": f"{ROOT}/tests/offline{os.pathsep}{ROOT}"}
    env |= {"HOME": str(home), "OFFLINE_LOG": str(log)} | more
    done = subprocess.run([sys.executable, "-c", script, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not (home / "intel").exists()  # Where OpenVINO keeps the id that it would send.
    return done.stdout.splitlines()[-1], set(log.read_text().splitlines())


@pytest.fixture
def workplace(data):
    shutil.copytree(STORED_FILES / "v1", ".", dirs_exist_ok=True)
    shutil.copytree(data / "images", "images"), shutil.copy(data / "val.json", ".")


def test_the_guard_sees_and_stops_a_child_process():
    with socket.create_server(("127.0.0.1", 0)) as own:
        own.setblocking(False)
        child = f"import socket; socket.socket().connect({own.getsockname()})"
        ended = offline("import subprocess, sys; print(subprocess.call([sys.executable, '-c', sys.argv[1]]))", child)
        assert ended == ("1", {"{}:{}".format(*own.getsockname())})
        with pytest.raises(BlockingIOError):
            own.accept()


def test_no_command_but_train_needs_torch_or_the_network(workplace):
    assert {line.split()[0] for line in LINES} | {"train"} == set(typer.main.get_command(app).commands)
    assert offline(COMMANDS, *LINES, CUDA_VISIBLE_DEVICES="") == ("False", set())


class Hub(BaseHTTPRequestHandler):
    """Serves one file as the model hub does."""

    def do_HEAD(self):
        found = self.path == f"/timm/{BACKBONE}/resolve/main/model.safetensors"
        self.server.asked.append(self.path)
        self.send_response(200 if found else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(self.server.weights).hexdigest())
        self.send_header("Content-Length", len(self.server.weights) * found)
        self.end_headers()
        return found

    def do_GET(self):
        if self.do_HEAD():
            self.wfile.write(self.server.weights)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    import safetensors.torch
    import timm

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.weights, server.asked = safetensors.torch.save(timm.create_model(BACKBONE).state_dict()), []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_training_asks_the_hub_for_a_named_backbone_and_nothing_else(workplace, hub):
    jobs = [f"detect val.json new.model --backbone {BACKBONE}"]
    if THOROUGH:  # They share the detector's loop and export.
        steel.write_blocks(Path("blocks"), 3, seed=0)
        jobs += [f"{task} {data} new-{task}.model --width 0.2" for task, data in TRAININGS.items()]
    address = "{}:{}".format(*hub.server_address)
    lines = [f"train {job} --size 64 --epochs 1" for job in jobs]
    assert offline(COMMANDS, *lines, HF_ENDPOINT=f"http://{address}", OFFLINE_EXCEPT=address)[1] == {address}
    assert set(hub.asked) == {f"/timm/{BACKBONE}/resolve/main/model.safetensors"}
    assert inspectcli.load_model("new.model").manifest.pretrained["name"] == BACKBONE
