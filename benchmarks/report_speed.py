"""`report` beside decoding the photos and encoding the close-ups: `report_speed.py [SET ...] [--count N]`.

Each set's labels stand for the findings, and its photos are repeated to reach the count.
"""

import argparse
import sys
from dataclasses import replace
from itertools import cycle

from common import DATA, HERE, INSPECT, WORK, race

import inspectcli

SETS = ["neu-det", "cable-damage", "insulator-defects", "crackforest"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sets", nargs="*", default=SETS)
parser.add_argument("--count", type=int, default=1000)
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()

for name in options.sets:
    source = DATA / name / "train.json"
    labelled = inspectcli.read(source if source.exists() else source.with_suffix("")).collect()
    folder, records = WORK / f"report-{name}-{options.count}", []
    folder.mkdir(parents=True, exist_ok=True)
    for number, record in zip(range(options.count), cycle(labelled.records())):
        # Each file gets its own bytes and each box its own place, or the report would save equal pictures once.
        path = folder / f"{number}.jpg"
        path.write_bytes(record.path.read_bytes() + b"%d" % number)
        found = replace(record.findings, boxes=record.findings.boxes + number // labelled.total)
        records.append(replace(record, id=path.name, path=path, image_id=None, findings=found))
    for suffix in (".json", ".jsonl"):
        inspectcli.write(inspectcli.Stream(labelled.header, records), found := folder.with_suffix(suffix))
    megapixels = sum(record.width * record.height for record in records) / len(records) / 1e6
    print(
        f"{name}: {len(records)} photos of {megapixels:.2f} MP, {sum(len(each.findings) for each in records)} defects"
    )
    coco = found.with_suffix(".json")
    commands = {
        "decoding and close-ups alone": [sys.executable, HERE / "peers" / "close_ups.py", coco, "out"],
        "inspect report": [INSPECT, "report", coco, "out"],
        "in a pipe": f"cat {found} | {INSPECT} report - out",
        "from Python": [sys.executable, "-c", f"import inspectcli as i; i.report(i.read('{coco}'), 'out')"],
    }
    race(commands, options.rounds, before="rm -rf out")
