"""What the benchmarks share: where things are, and how a whole process is timed."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent.resolve()
WORK = Path(os.environ.get("BENCHMARK_WORK", HERE / "work"))
DATA = Path(os.environ.get("BENCHMARK_DATA", HERE.parent.parent / "shared" / "data"))
PEERS = Path(os.environ.get("BENCHMARK_PEERS", HERE.parent / ".peers"))
INSPECT = Path(sys.executable).with_name("inspect")

QUIET_PEERS = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": str(WORK),
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}

type Command = list[object] | str


def peer(script: str, *arguments: object) -> list[object]:
    """The command that runs one of `peers/` in the peers' own environment."""
    if not PEERS.exists():
        sys.exit("The peers are not installed: run `make peers`.")
    return [PEERS / "bin" / "python", HERE / "peers" / script, *arguments]


@dataclass
class Run:
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    output: bytes
    messages: str = ""


def timed(command: Command) -> Run:
    """Run a command, or a shell line, in the work folder."""
    WORK.mkdir(parents=True, exist_ok=True)
    words = ["bash", "-o", "pipefail", "-c", command] if isinstance(command, str) else list(map(str, command))
    # GNU time starts the command from a small process; as a child of this one, it would inherit our memory figure.
    words = ["time", "--format=%M", f"--output={WORK / 'memory'}", *words]
    start = time.perf_counter()
    done = subprocess.run(words, cwd=WORK, env=os.environ | QUIET_PEERS, capture_output=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr.decode()[-3000:]}")
    return Run(seconds, int((WORK / "memory").read_text()) / 1024, done.stdout, done.stderr.decode())


def race(commands: dict[str, Command], rounds: int = 3, before: str = "true") -> dict[str, Run]:
    """Time the commands in turn, so that a slow spell of the machine hits them alike, and print each one's median."""
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            timed(before)
            runs[name].append(timed(command))
    medians = {
        name: replace(own[-1], seconds=median(run.seconds for run in own), megabytes=max(run.megabytes for run in own))
        for name, own in runs.items()
    }
    ours = next(iter(medians.values())).seconds
    for name, run in medians.items():
        print(f"  {name:44} {run.seconds:8.2f} s {run.seconds / ours:6.2f}x {run.megabytes:6.0f} MB", flush=True)
    return medians


def repeated(name: str, pictures: list[Path], count: int) -> Path:
    """A folder of `count` links that go round and round `pictures`."""
    folder = WORK / f"{name}-{count}"
    if not folder.exists():
        folder.mkdir(parents=True)
        for number in range(count):
            picture = pictures[number % len(pictures)]
            (folder / f"{number}{picture.suffix}").symlink_to(picture)
    return folder
