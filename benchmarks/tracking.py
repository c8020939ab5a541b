"""`track` on synthetic rope videos: `tracking.py counts`, `tracking.py speed [MODEL]` or `tracking.py memory`."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from common import HERE, INSPECT, WORK, peer, race, timed

import inspectcli
from inspectcli.io.loading import with_decoders
from inspectcli.stages.motion import Recorder

sys.path.append(str(HERE.parent / "samples"))
import ropes
from rope_video import RATE, Run, detections

RUNS = {
    "slow, 2% of the width a frame": Run(50, speed=0.02),
    "4%": Run(50),
    "4%, climbing camera": Run(50, parallax=0.3),
    "12%, half the defects twins": Run(50, speed=0.12, exposure=0.4, twins=0.5),
    "22%": Run(50, speed=0.22, exposure=0.2),
}
SEEDS = (101, 102, 103)


def detected(run: Run, name: str) -> Path:
    """A video, and a saved stream with what a detector that misses a fifth would find in it."""
    video, path = WORK / f"{name}.mp4", WORK / f"{name}.jsonl"
    if not path.exists():
        records = [
            replace(record, status="checked", decoder=None, findings=as_findings(seen))
            for seen, record in zip(detections(run.write(video), run.seed), inspectcli.read(video), strict=True)
        ]
        inspectcli.write(inspectcli.Stream(inspectcli.Header().with_classes(ropes.CLASSES), records), path)
    return path


def as_findings(seen: list) -> inspectcli.Findings:
    rows = [(each.box, each.label, score, {"defect": each.defect}) for each, score in seen]
    boxes, labels, scores, attributes = zip(*rows, strict=True) if rows else ((),) * 4
    return inspectcli.Findings.of(boxes, labels, scores, attributes=attributes)


def counts() -> None:
    """Rows for 50 defects, and in brackets the defects that have no row."""
    for number, (name, run) in enumerate(RUNS.items()):
        paths = [detected(replace(run, seed=seed), f"rope-{number}-{seed}") for seed in SEEDS]
        theirs = [json.loads(line) for line in timed(peer("bytetrack.py", *paths)).output.splitlines()[-len(paths) :]]
        tracked = [inspectcli.track(inspectcli.read(path)) for path in paths]
        results = {"track": [[own["defect"] for each in one for own in each.findings.attributes] for one in tracked]}
        results |= {f"ByteTrack, {key}": [each[key] for each in theirs] for key in theirs[0]}
        print(name)
        for tracker, runs in results.items():
            print(f"  {tracker:20}", ", ".join(f"{len(rows)} ({50 - len(set(rows))})" for rows in runs), flush=True)


API = "import inspectcli as i; i.write(i.track(i.detect(i.read('{}'), '{}')), 'out.jsonl')"
PLAIN = "import inspectcli.stages.motion as m, inspectcli.cli.app as a; m.Recorder.see = lambda *_: None; a.main()"


def speed(model: str = "") -> None:
    model = Path(model).resolve() if model else WORK / "rope.model"
    if not model.exists():
        data = ropes.write_set(WORK / "ropes", "train", 200, seed=1, size=(480, 360))
        timed([INSPECT, "train", "detect", data, model, "--minutes", 1])
    for name, run in {"360p": Run(50, speed=0.025), "1080p": Run(25, size=(1920, 1080))}.items():
        video = WORK / f"{name}.mp4"
        if not video.exists():
            run.write(video)
        detect = f"{INSPECT} detect {video} --model {model}"
        plain = f"{sys.executable} -c '{PLAIN}'"
        print(name)
        race(
            {
                "detect, noting no motion": f"{detect.replace(str(INSPECT), plain)} > bare.jsonl",
                "detect": f"{detect} > found.jsonl",
                "detect | track": f"{detect} | {INSPECT} track > out.jsonl",
                "  from Python": [sys.executable, "-c", API.format(video, model)],
                "track alone": f"{INSPECT} track found.jsonl > out.jsonl",
                "track alone, reading the video": f"{INSPECT} track bare.jsonl > out.jsonl",
            },
            int(sys.argv[3]) if sys.argv[3:] else 3,
        )


def memory() -> None:
    """The findings and noted motion of one video, repeated as one long one."""
    source, recorder = inspectcli.read(detected(Run(50, seed=SEEDS[0]), f"rope-1-{SEEDS[0]}")), Recorder()
    seen = (recorder.see(each, inspectcli.load_rgb(each)) or each for each in with_decoders(source))
    once = [replace(record, decoder=None) for record in recorder.noted(seen)][1:]
    for minutes in (1, 60):
        records = (
            replace(
                record,
                id=f"long#frame={number}",
                frame=number,
                seconds=number / RATE,
                attributes={"motion": record.attributes["motion"] | {"since": f"long#frame={number - 1}"}},
            )
            for number in range(minutes * 60 * RATE)
            for record in [once[number % len(once)]]
        )
        inspectcli.write(inspectcli.Stream(source.header, records), WORK / "long.jsonl")
        race({f"{minutes} minutes at {RATE} frames a second": f"{INSPECT} track long.jsonl > out.jsonl"}, 1)


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    {"counts": counts, "speed": speed, "memory": memory}[sys.argv[1]](*sys.argv[2:3])
