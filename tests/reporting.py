"""What the tests of `report` share."""

import csv
import re
from pathlib import Path

from helpers import noise, save

import inspectcli
from inspectcli import Findings, Header, Record, Stream


def rows(folder="report"):
    with Path(folder, "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def cells(folder, *names):
    return [tuple(row[name] for name in names) for row in rows(folder)]


def figures(folder="report"):
    """The page's counts of pictures."""
    found = re.findall(r'<dd id="([\w-]+)">([\d,]+)</dd>', Path(folder, "index.html").read_text())
    return {name: int(number.replace(",", "")) for name, number in found}


def picture(name, *found, size=(96, 64), **fields):
    """A checked picture on disk, with findings given as (class, xyxy, score) or (class, xyxy, score, attributes)."""
    path = save(Path("photos", name), noise(*size, seed=len(name))).resolve()
    labels, boxes, scores = ([each[place] for each in found] for place in range(3))
    findings = Findings.of(boxes, labels, scores, attributes=[each[3] if each[3:] else None for each in found])
    return Record(name, path, *size, **{"status": "checked", "findings": findings} | fields)


def stream(*records, classes=("crack", "rust"), stages=(), **header):
    return Stream(Header(stages=tuple(stages), **header).with_classes(classes), list(records))


def saved(path, *records, **header):
    inspectcli.write(stream(*records, **header), path)
    return path
