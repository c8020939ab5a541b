import os
import pty
import re
import shutil
import subprocess
import sys
import termios

import pytest
import typer.main
from helpers import ROOT, run, run_example, save, shell

import inspectcli
from inspectcli.cli import completions
from inspectcli.cli.app import app

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture
def workplace(data, model):
    """The files that the examples name."""
    shutil.copytree(data, ".", dirs_exist_ok=True)
    run("detect", "photos", "found.json", "--model", model)


# The examples of these commands need other files, and run in those commands' own tests.
ELSEWHERE = {"segment", "topo-filter", "classify", "deblur", "pair", "track", "report"}


@pytest.mark.parametrize("name", ["", *(name for name in COMMANDS if name not in ELSEWHERE)])
def test_every_help_has_an_example_that_runs(workplace, name):
    run_example(name)


def test_the_python_page_runs(workplace):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))
    exec(re.sub(r"minutes=\d+", "epochs=1", code), {})
    assert [name for name in inspectcli.__all__ if f"`{name}" not in (ROOT / "docs/python.md").read_text()] == []


def test_every_command_and_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name, command in COMMANDS.items():
        assert f"\n## {name}\n" in manual
        options = [option for each in command.params for option in each.opts if option.startswith("-")]
        assert [option for option in options if not re.search(f"`{option}[ `]", manual)] == []


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "inspectcli", "train", "--help"]
    imported = re.findall(r"\| +(\w+)$", subprocess.run(command, capture_output=True, text=True).stderr, re.MULTILINE)
    assert "typer" in imported and {"numpy", "torch", "cv2", "openvino", "rich"}.isdisjoint(imported)


def test_both_names_of_the_command_work():
    assert shell("inspectcli --version").stdout == run("--version").stdout != b""


def test_the_completion_scripts_are_current():
    assert {path.name: path.read_text() for path in (ROOT / "completions").iterdir()} == completions.scripts()


@pytest.mark.parametrize(("typed", "offered"), [("ev", b"evaluate"), ("detect --mo", b"--model")])
def test_bash_completes(typed, offered):
    setup = f"source {ROOT}/completions/inspect.bash; COMP_WORDS=(inspect {typed}); COMP_CWORD={len(typed.split())}"
    assert shell(f'{setup}; _inspect_completion inspect; echo "${{COMPREPLY[@]}}"').stdout.strip() == offered


def test_progress_shows_only_on_a_terminal():
    save("in/a.jpg")
    assert "%|" not in run("convert", "in", "out.json").stderr
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(["inspect", "convert", "in", "out.json"], stderr=terminal, check=True)
    assert b"%|" in os.read(screen, 4096)
