"""Scoring the status and the turn of bolts. Only a loose bolt that is called `loose` is a hit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspectcli.core import boxes
from inspectcli.core.errors import InputError
from inspectcli.core.records import Findings, Record
from inspectcli.metrics.classes import class_figures
from inspectcli.metrics.results import Result, from_tallies, mistaken
from inspectcli.metrics.shares import share

STATUSES = ("tight", "loose", "missing", "unsure")
ALARMS = ("loose", "missing")
MAX_TURN = 4
"""The degrees beyond which a bolt is loose, where neither the truth nor the predictions say."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A true bolt and what was said of it. `true` is None for an alarm at no bolt, and `given` if it was not found."""

    true: str | None
    given: str | None
    error: float | None
    """The measured turn less the true one, in degrees."""
    place: Findings


def score_bolts(truth: Sequence[Record], found: Sequence[Findings], max_turn: float | None = None) -> Result:
    limit = MAX_TURN if max_turn is None else max_turn
    pictures = [_verdicts(record, own, limit) for record, own in zip(truth, found, strict=True)]
    bolts = [verdict for own in pictures for verdict in own if verdict.true]
    if not bolts:
        raise InputError("no finding of the truth has a `status` or a `rotation_deg` attribute; label the bolts")
    tallies = np.array([_tally(own) for own in pictures])
    by_status = class_figures([each.true or "" for each in bolts], [each.given for each in bolts], STATUSES)
    errors = np.array([each.error for each in bolts if each.error is not None])
    figures: dict[str, Any] = _figures(tallies.sum(axis=0)) | {
        "worst_angle_error": float(_wrapped(errors, 360).max()) if len(errors) else None,
        "angle_error_60": share(_wrapped(errors, 60).sum(), len(errors)),
        "pictures": len(truth),
    }
    rows = {name: row for name, row in by_status["classes"].items() if name != "unsure"}
    rows["loose"] = {key: figures[key] for key in ("precision", "recall", "hits", "misses", "false_alarms")} | {
        "objects": figures["hits"] + figures["misses"]
    }
    figures["classes"] = {name: {key: row[key] for key in rows["loose"]} for name, row in rows.items()}
    figures["confusion"] = by_status["confusion"]
    return Result(figures, from_tallies(tallies, _figures), lambda: [_mistakes(own) for own in pictures])


def _tally(verdicts: Sequence[Verdict]) -> list[float]:
    true, given = (np.array([getattr(each, side) or "" for each in verdicts], str) for side in ("true", "given"))
    errors = _wrapped(np.array([each.error for each in verdicts if each.error is not None]), 360)
    loose, called, tight, bolt = true == "loose", given == "loose", true == "tight", true != ""
    kinds = [bolt, true == given, loose, called, loose & called, tight, tight & np.isin(given, ALARMS)]
    return [*(kind.sum() for kind in [*kinds, bolt & (given == "unsure"), given == ""]), len(errors), errors.sum()]


def _figures(tally: np.ndarray) -> dict[str, Any]:
    bolts, right, loose, called, hits, tight, alarmed, unsure, lost, measured = tally[:-1].astype(int).tolist()
    return {
        "precision": share(hits, called),
        "recall": share(hits, loose),
        "accuracy": share(right, bolts),
        "unsure": share(unsure, bolts),
        "false_alarm_rate": share(alarmed, tight),
        "angle_error": share(tally[-1], measured),
        "objects": bolts,
        "hits": hits,
        "misses": loose - hits,
        "false_alarms": called - hits,
        "not_found": lost,
        "measured": measured,
    }


def _wrapped(degrees: np.ndarray, period: float) -> np.ndarray:
    return np.abs((degrees + period / 2) % period - period / 2)


def _verdicts(record: Record, found: Findings, max_turn: float) -> list[Verdict]:
    found = found[np.array([(own or {}).get("status") in STATUSES for own in found.attributes], bool)]
    true = record.findings
    statuses = [_true_status(own or {}, max_turn, record.id) for own in true.attributes]
    partners = _partners(true.boxes, found.boxes, np.array([status is None for status in statuses], bool))
    verdicts = []
    for index, status in enumerate(statuses):
        said = found.attributes[partners[index]] if index in partners else {}
        turns = _turn(said, record.id), _turn(true.attributes[index] or {}, record.id)
        error = None if turns[0] is None or turns[1] is None or said["status"] == "unsure" else turns[0] - turns[1]
        if status:
            place = found[[partners[index]]] if said else true[[index]]
            verdicts.append(Verdict(status, said.get("status"), error, place))
    strays = sorted(set(range(len(found))).difference(partners.values()))
    return verdicts + [
        Verdict(None, status, None, found[[index]])
        for index in strays
        if (status := found.attributes[index]["status"]) in ALARMS
    ]


def _true_status(attributes: dict[str, Any], max_turn: float, place: str) -> str | None:
    """None for a finding of which the truth is not known."""
    if (stated := attributes.get("status")) in (None, ""):
        turn = _turn(attributes, place)
        return None if turn is None else "loose" if abs(turn) > max_turn else "tight"
    if (status := str(stated).strip().lower()) not in STATUSES:
        raise InputError(f"{place}: the truth gives a bolt the status {stated}; use one of {', '.join(STATUSES)}")
    return None if status == "unsure" else status


def _turn(attributes: dict[str, Any], place: str) -> float | None:
    value = attributes.get("rotation_deg")
    try:
        turn = np.nan if value is None or value == "" else float(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: the rotation_deg {value} is not a number; give it in degrees") from error
    return turn if np.isfinite(turn) else None


def _partners(true: np.ndarray, found: np.ndarray, unknown: np.ndarray) -> dict[int, int]:
    """For each true bolt the nearest free finding whose box holds its centre. Those of known status choose first."""
    gaps = np.abs((true[:, None, :2] + true[:, None, 2:]) - (found[:, :2] + found[:, 2:]))
    rows, columns = np.nonzero((gaps <= boxes.sizes(found)).all(axis=2))
    order = np.lexsort((np.hypot(*gaps[rows, columns].T), unknown[rows]))
    partners: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in partners and column not in taken:
            partners[row] = column
            taken.add(column)
    return partners


def _mistakes(verdicts: Sequence[Verdict]) -> Findings:
    wrong = []
    for each in verdicts:
        if each.true in ALARMS and each.given != each.true:
            reason = f"is {each.true}, and was {f'called {each.given}' if each.given else 'not found'}"
            wrong.append(mistaken(each.place, "miss", [reason]))
        elif each.given in ALARMS and each.given != each.true:
            reason = f"is {each.true or 'no bolt of the truth'}, and was called {each.given}"
            wrong.append(mistaken(each.place, "false alarm", [reason]))
    return Findings.join(wrong)
