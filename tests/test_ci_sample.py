import re
import shutil
from dataclasses import replace
from pathlib import Path

import yaml
from helpers import ROOT, load, shell

import inspectcli
from inspectcli.io.model_file import save_model


def test_the_workflow_passes_the_released_model_and_stops_a_worse_or_broken_one(data, model):
    shutil.copytree(data, "demo"), shutil.copytree(ROOT / "samples/ci", "samples/ci")
    shell("set -e\n" + re.search(r"```sh\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1])
    assert load("demo/results/figures.json") == load("demo/last-release.json")

    shutil.copytree("samples/ci", "ci"), shutil.copytree("demo", "models"), shutil.move("demo", "data")
    steps = yaml.safe_load(Path("ci/github-workflow.yml").read_text())["jobs"]["gate"]["steps"]
    (line,) = (step["run"] for step in steps if "gate.sh" in step.get("run", ""))
    worse = inspectcli.load_model(model)
    worse.manifest.thresholds["rust"] = 1
    save_model(replace(worse, path=Path("models/rope.model")))
    assert "gate failed: recall" in shell(line, 1).stderr and ",miss,rust," in Path("results/mistakes.csv").read_text()

    Path("models/rope.model").write_bytes(b"version 1 of a large file that was never fetched")
    assert "rope.model: damaged" in shell(line, 2).stderr and 'errors="1"' in Path("results/junit.xml").read_text()
