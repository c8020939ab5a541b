"""`topo-filter`: keep the findings that lie where they can be real."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inspectcli.core.errors import InputError, counted, some
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Findings, Record
from inspectcli.core.stream import Header, Stream
from inspectcli.io.dests import FILE_FORMATS, write
from inspectcli.io.files import absolute, refuse_overwrite, scratch
from inspectcli.ops import topology
from inspectcli.ops.topology import RELATIONS, Shapes

log = logging.getLogger(__name__)

GAP, WIDEST_GAP = 3, 100
CROWDED = 200
"""With fewer findings than this the work is mostly Python, which threads only slow down."""


@dataclass(frozen=True, slots=True)
class Rule:
    target: list[str]
    context: list[str]
    relations: list[str]
    gap: int
    strict: bool

    def apply(self, found: Findings, thresholds: dict[str, float]) -> tuple[Findings, np.ndarray, int]:
        """The findings with their relations, which of them stand, and how many of those are unsure."""
        labels, stands = np.where(found.crowd, "", found.labels).tolist(), np.ones(len(found), bool)
        if not (targets := [index for index, label in enumerate(labels) if label in self.target]):
            return found, stands, 0
        # A guess below its threshold is there for scoring; it is no part.
        parts = [
            index
            for index, (label, score) in enumerate(zip(labels, found.scores.tolist(), strict=True))
            if label in self.context and not score < thresholds.get(label, 0)
        ]
        unsure, attributes = not parts and not self.strict, found.attributes.copy()
        both, met = targets + parts, defaultdict(list)
        for target, part, share in topology.shared(
            Shapes(found.masks[both], found.boxes[both]), len(targets), self.gap
        ):
            met[both[target]].append((share, labels[both[part]]))
        for index in targets:
            share, label = max(
                met[index], key=lambda entry: (topology.relation(entry[0]) in self.relations, entry), default=(0.0, "")
            )
            notes: dict[str, object] = {"relation": (relation := topology.relation(share)), "shared": round(share, 6)}
            if unsure:
                notes["status"] = "unsure"
            elif relation not in self.relations:
                stands[index], notes["reason"] = False, self._reason(relation, label, bool(parts))
            attributes[index] = (attributes[index] or {}) | notes
        return replace(found, attributes=attributes), stands, unsure * len(targets)

    def _reason(self, relation: str, label: str, any_context: bool) -> str:
        if label:
            return f"its relation to a {label} is {relation}, not {' or '.join(self.relations)}"
        names = " or ".join(self.context)
        return f"disjoint from every {names}" if any_context else f"disjoint, as the picture shows no {names}"


def topo_filter(
    stream: Stream,
    target: str | Collection[str],
    context: str | Collection[str],
    *,
    relations: str | Collection[str] = RELATIONS[1:],
    gap: int = GAP,
    strict: bool = False,
    rejected: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> Stream:
    """Drop each finding of a `target` class that has none of the `relations` to a region of a `context` class.

    In a picture with no context at all the targets stand, marked unsure, unless `strict`. Once the stream is read,
    the file `rejected` holds those that were dropped, each with its reason.
    """
    names = stream.header.names
    rule = Rule(
        _named("--target", target, names, "class"),
        _named("--context", context, names, "class"),
        _named("--relations", relations, RELATIONS, "relation"),
        gap,
        strict,
    )
    if both := [name for name in rule.target if name in rule.context]:
        raise InputError(f"{some(both)} is both --target and --context; name it in one of them")
    if not 0 <= gap <= WIDEST_GAP:
        raise InputError(f"--gap must be from 0 to {WIDEST_GAP} pixels")
    path = None if rejected is None else _writable(rejected, stream.header)

    def describe(header: Header) -> Header:
        return header.with_stage(
            "topo-filter", target=rule.target, context=rule.context, relations=rule.relations, gap=gap, strict=strict
        )

    def judge(record: Record) -> tuple[Record, Findings, np.ndarray, int]:
        try:
            return record, *rule.apply(record.findings, stream.header.thresholds)
        except ValueError as error:
            failed = record.failed(f"{record.id}: has a damaged mask ({error}); make the stream again")
            return failed, failed.findings, np.ones(len(failed.findings), bool), 0

    def records() -> Iterator[Record]:
        dropped, counts = [], Counter[str]()
        judged = ordered_map(judge, stream.records(), threads, heavy=lambda record: len(record.findings) > CROWDED)
        for record, found, stands, unsure in judged:
            if found is not record.findings:
                record = replace(record, findings=found if stands.all() else found[stands])
                counts.update(targets=sum(label in rule.target for label in found.labels[~found.crowd]), unsure=unsure)
                counts["rejected"] += len(found) - len(record.findings)
            if path and not stands.all() and record.status != "failed":
                # Holding every restored picture would fill the memory, and the findings fit its file as well.
                pixels = record.pixels if record.origin or not record.path else None
                dropped.append(replace(record, findings=found[~stands], pixels=pixels, decoder=None))
            yield record
        if path:
            write(Stream(describe(stream.header), dropped), path)
        _sum_up(rule, counts, path)

    return stream.then(records(), describe)


def _named(option: str, given: str | Collection[str], known: Collection[str], kind: str) -> list[str]:
    """The names in a list, or in a text with commas that is not itself a name."""
    if isinstance(given, str):
        given = [given] if given in known else [name.strip() for name in given.split(",") if name.strip()]
    if (unknown := [name for name in given if name not in known]) or not given:
        fault = f"there is no {kind} {some(unknown)}" if unknown else f"names no {kind}"
        choice = f"use {some(known, 100)}" if known else "the input has no classes, so run segment or detect first"
        raise InputError(f"{option}: {fault}; {choice}")
    return list(dict.fromkeys(given))


def _writable(rejected: str | os.PathLike[str], header: Header) -> Path:
    """Find out now, not after the whole flight, that the file cannot be written."""
    path = absolute(rejected)
    if path.suffix.lower() not in FILE_FORMATS:
        raise InputError(f"--rejected {rejected}: must be a *.json or *.jsonl file")
    refuse_overwrite(path, header.inputs)
    scratch(path).close()
    return path


def _sum_up(rule: Rule, counts: Counter[str], path: Path | None) -> None:
    where = f", which {path} holds" if path else "; --rejected FILE keeps them" if counts["rejected"] else ""
    log.info("rejected %d of %s%s", counts["rejected"], counted(counts["targets"], "target"), where)
    if counts["unsure"]:
        log.warning(
            "kept %s as unsure, in pictures that show no %s",
            counted(counts["unsure"], "target"),
            " or ".join(rule.context),
        )
