"""Every command through files, a pipe and Python, at two sizes, beside a peer or the floor. Prints a Markdown table."""

import argparse
import shlex
import sys
from dataclasses import dataclass

from common import INSPECT, PEERS, WORK, Run, peer, timed
from everything_inputs import MODELS, inputs

DETECT, SEGMENT, CLASSIFY = (MODELS / f"{task}.model" for task in ("detect", "segment", "classify"))


def line(script: str, *arguments: object) -> str:
    return shlex.join(map(str, peer(script, *arguments)))


@dataclass(frozen=True)
class Job:
    source: str
    rest: str
    """The command's arguments after SOURCE."""
    python: str
    """The same job, where `i` is inspectcli and `s` the source's stream."""
    rival: tuple[str, str]


def floor(action: str, source: str) -> tuple[str, str]:
    names = {"decode": "decoding", "recode": "decoding and encoding", "json": "JSON in and out", "video": "decoding"}
    return names[action], line("floor.py", action, source, "out")


HOTCOCO = (
    "import json, hotcoco as h; truth = h.COCO('labels.json'); found = json.load(open('guesses.json'))['annotations']; "
    "e = h.COCOeval(truth, truth.loadRes(found), 'bbox'); e.evaluate(); e.accumulate(); e.summarize()"
)
SAHI = (
    f"{PEERS}/bin/sahi coco slice --image_dir images --dataset_json_path labels.json --slice_size 640 --output_dir out"
)
FILTER = "--target missing-pin --context clamp,plate"
JOBS = {
    "train detect": Job(
        "labels.json", "out.model --size 320 --epochs 1", "i.train('detect', s, 'out.model', size=320, epochs=1)",
        floor("decode", "images"),
    ),
    "detect": Job(
        "images", f"out.json --model {DETECT}", f"i.write(i.detect(s, '{DETECT}'), 'out.json')",
        ("YOLO26n on OpenVINO", line("yolo_detect.py", "predict", WORK / "yolo1", 1, "images")),
    ),
    "segment": Job(
        "fittings/images", f"out.json --model {SEGMENT}", f"i.write(i.segment(s, '{SEGMENT}'), 'out.json')",
        floor("decode", "fittings/images"),
    ),
    "topo-filter": Job(
        "regions.jsonl", f"out.jsonl {FILTER}",
        "i.write(i.topo_filter(s, ['missing-pin'], ['clamp', 'plate']), 'out.jsonl')", floor("json", "regions.jsonl"),
    ),
    "classify": Job(
        "steel", f"out.json --model {CLASSIFY} --scan", f"i.write(i.classify(s, '{CLASSIFY}', scan=True), 'out.json')",
        floor("decode", "steel"),
    ),
    "pair": Job(
        "bolts/visit2.json", "out.json --history bolts/visit1.json",
        "i.write(i.pair(s, ['bolts/visit1.json']), 'out.json')", floor("decode", "bolts"),
    ),
    "track": Job("frames.jsonl", "out.jsonl", "i.write(i.track(s), 'out.jsonl')", floor("json", "frames.jsonl")),
    "evaluate": Job(
        "guesses.json", "--truth labels.json", "i.evaluate(s, i.read('labels.json'))",
        ("hotcoco", shlex.join([sys.executable, "-c", HOTCOCO])),
    ),
    "report": Job(
        "found.json", "out/", "i.report(s, 'out')", ("close-ups alone", line("close_ups.py", "found.json", "out")),
    ),
    "deblur": Job("images", "out/", "i.write(i.deblur(s), 'out/')", floor("decode", "images")),
    "draw": Job("found.json", "out/", "i.write(i.draw(s), 'out/')", floor("recode", "images")),
    "enhance": Job("images", "out/", "i.write(i.enhance(s), 'out/')", floor("recode", "images")),
    "augment": Job(
        "labels.json", "out/ --copies 1", "i.write(i.augment(s, copies=1), 'out/')",
        ("albumentations", line("augment.py", "labels.json", "out", 1)),
    ),
    "crop": Job("labels.json", "out/ --size 640", "i.write(i.crop(s, size=640), 'out/')", ("SAHI", SAHI)),
    "merge": Job("crops.jsonl", "out.json", "i.write(i.merge(s), 'out.json')", floor("json", "crops.jsonl")),
    "convert": Job("labels.json", "out.jsonl", "i.write(s, 'out.jsonl')", floor("json", "labels.json")),
    "check": Job("labels.json", "", "i.check(s)", floor("decode", "images")),
    "split": Job("labels.json", "out/", "i.write(i.split(s), 'out/', format='parts')", floor("decode", "images")),
    "anchors": Job("labels.json", "", "i.anchors(s, 9)", floor("json", "labels.json")),
}  # fmt: skip
CHAINS = {
    "crop | detect | merge": (
        f"crop images --size 640 | inspect detect --model {DETECT} | inspect merge - out.json",
        f"i.write(i.merge(i.detect(i.crop(i.read('images'), size=640), '{DETECT}')), 'out.json')",
    ),
    "augment | detect | draw": (
        f"augment images --copies 1 | inspect detect --model {DETECT} | inspect draw - out/",
        f"i.write(i.draw(i.detect(i.augment(i.read('images'), copies=1), '{DETECT}')), 'out/')",
    ),
    "detect | track | report": (
        f"detect rope.mp4 --model {DETECT} | inspect track | inspect report - out/",
        f"i.report(i.track(i.detect(i.read('rope.mp4'), '{DETECT}')), 'out')",
    ),
}


def in_python(code: str) -> str:
    return shlex.join([sys.executable, "-c", f"import inspectcli as i; {code}"])


def best(count: int, commands: list[str], rounds: int) -> list[Run]:
    """Each command's quickest run, when they are run in turn. Exit 1 is `check` finding something."""
    start = f"cd {inputs(count)}; PATH={INSPECT.parent}:$PATH"
    runs = [
        [
            timed(f"{start}; rm -rf out out.*") and timed(f"{start}; {each} || [ $? = 1 -a {'check' in each} = True ]")
            for each in commands
        ]
        for _ in range(rounds)
    ]
    return [min(own, key=lambda run: run.seconds) for own in zip(*runs, strict=True)]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("commands", nargs="*", help="default: all, and the chains")
parser.add_argument("--photos", type=int, nargs="+", default=[40, 400])
parser.add_argument("--rounds", type=int, default=1)
options = parser.parse_args()
wanted = options.commands or [*JOBS, "info", "chains"]
if "detect" in wanted and not (WORK / "yolo1_openvino_model").exists():
    timed(peer("yolo_detect.py", "export", "yolo1", 1))

print("| Command | Photos | Files | Pipe | Python | Peak MB | Beside | Seconds | Ours over its |\n" + "|---" * 9 + "|")
for name, job in JOBS.items():
    for count in options.photos if name.split()[0] in wanted or name in wanted else ():
        feed = f"cat {job.source}" if job.source.endswith(".jsonl") else f"inspect convert {job.source}"
        ways = [
            f"inspect {name} {job.source} {job.rest}",
            f"{feed} | inspect {name} - {job.rest}",
            in_python(f"s = i.read('{job.source}'); {job.python}"),
        ]
        *ours, rival = best(count, [*ways, job.rival[1]], options.rounds)
        cells = [f"`{name}`", count, *(f"{run.seconds:.2f}" for run in ours), f"{max(r.megabytes for r in ours):.0f}"]
        cells += [job.rival[0], f"{rival.seconds:.2f}", f"{ours[0].seconds / rival.seconds:.2f}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
if "info" in wanted:
    files, python = best(options.photos[0], [f"inspect info {DETECT}", in_python(f"i.load_model('{DETECT}')")], 3)
    print(f"| `info` | | {files.seconds:.2f} | | {python.seconds:.2f} | {files.megabytes:.0f} | | | |")

print("\n| Stages | Photos | Pipe | One process | Ratio |\n" + "|---" * 5 + "|")
for name, (pipe, python) in CHAINS.items() if "chains" in wanted else ():
    for count in options.photos:
        piped, alone = (run.seconds for run in best(count, [f"inspect {pipe}", in_python(python)], options.rounds))
        print(
            f"| `{name.replace('|', r'\|')}` | {count} | {piped:.2f} | {alone:.2f} | {piped / alone:.2f} |", flush=True
        )
