"""What shards, the journal behind --resume, and Ray cost, on synthetic ropes: `scaling.py [MODEL]`.

The default model is the tiny detector of the tests, beside which any overhead shows most.
"""

import shutil
import subprocess
import sys
import time

import cv2
from common import HERE, INSPECT, WORK, race, repeated, timed

sys.path.append(str(HERE.parent / "samples"))
import ropes
from rope_video import Run

MODEL = sys.argv[1] if len(sys.argv) > 1 else HERE.parent / "tests/stored/v1/detect.model"
PHOTOS = 4000
NO_JOURNAL = (
    "import inspectcli as i, inspectcli.cli.app as a; "
    "i.run = lambda stage, stream, dest, **_: i.write(stage(stream), dest); a.main()"
)


def kill_halfway(line: str, records: int) -> None:
    with subprocess.Popen(f"exec {line}", shell=True, cwd=WORK, stderr=subprocess.DEVNULL) as process:
        while sum(path.read_bytes().count(b"\n") for path in WORK.glob(".inspect-resume-*/journal")) < records / 2:
            time.sleep(0.02)
        process.kill()


def compare(source: object, records: int) -> None:
    detect = f"detect {source} --model {MODEL}"
    shard = f"{INSPECT} {detect} shards/{{}}.jsonl --shard {{}}/2 --threads 1"
    print(f"detect, {records} of {source}")
    commands = {
        "one run": f"{INSPECT} {detect} one.jsonl",
        "one run with no journal": f"{sys.executable} -c '{NO_JOURNAL}' {detect} plain.jsonl",
        "two shards at once, a core each": f"printf '1\\n2\\n' | xargs -P2 -I{{}} {shard}",
        "joining them": f"{INSPECT} convert shards/ joined.jsonl",
    }
    race(commands)
    kill_halfway(f"{INSPECT} {detect} resumed.jsonl", records)
    race({"resumed after a kill halfway": f"{INSPECT} {detect} resumed.jsonl --resume"}, 1)
    race({"--ray local": f"{INSPECT} {detect} ray.jsonl --ray local"}, 1)
    race({"the first and": f"{INSPECT} {detect} --shard 1/10", "last of ten": f"{INSPECT} {detect} --shard 10/10"}, 1)
    whole = (WORK / "one.jsonl").read_bytes()
    print("  equal:", {name: (WORK / f"{name}.jsonl").read_bytes() == whole for name in ("joined", "resumed", "ray")})


if not (WORK / "scaling-ropes").exists():
    ropes.write_photos(WORK / "scaling-ropes", 40, seed=7)
    for path in (WORK / "scaling-ropes").glob("*.jpg"):
        (WORK / "scaling-smeared").mkdir(exist_ok=True)
        cv2.imwrite(WORK / "scaling-smeared" / path.name, cv2.blur(cv2.imread(path), (9, 1)))
    Run(100).write(WORK / "scaling.mp4")
shutil.rmtree(WORK / "shards", ignore_errors=True)
compare(repeated("scaling", sorted((WORK / "scaling-ropes").glob("*.jpg")), PHOTOS).name, PHOTOS)
compare("scaling.mp4", timed(f"{INSPECT} convert scaling.mp4").output.count(b"\n") - 2)
print("deblur, 40 photos to a folder")
deblur = "deblur scaling-smeared restored/ --kernel 9,0"
race({"one run": f"{INSPECT} {deblur}", "with no journal": f"{sys.executable} -c '{NO_JOURNAL}' {deblur}"})
