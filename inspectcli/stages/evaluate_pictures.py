"""`evaluate` for restored pictures: each is compared with its true one as it comes, and then let go."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from inspectcli.core.alongside import alongside
from inspectcli.core.errors import InputError, PictureError, counted, some
from inspectcli.core.pixels import without_alpha
from inspectcli.core.pool import ordered_map
from inspectcli.core.records import Record
from inspectcli.core.stream import Failures
from inspectcli.io.loading import load_scaled, with_decoders
from inspectcli.metrics.pairing import Finder
from inspectcli.metrics.pictures import aligned, psnr, ssim, white_of
from inspectcli.metrics.results import Result, from_tallies
from inspectcli.metrics.shares import share

log = logging.getLogger(__name__)


def score_pictures(
    found: Iterable[Record], truth: Sequence[Record], failures: Failures, align: int, border: int, allow_missing: bool
) -> Result:
    truth = [record for record in truth if record.status != "failed"]
    seen: dict[int, str] = {}
    sharp = alongside(_pairs(found, truth, seen), lambda pair: pair[0], with_decoders)
    pairs = ((true, own) for (_, true), own in alongside(sharp, lambda item: item[0][1], with_decoders))
    rows: dict[str, dict[str, Any]] = {}
    for id, row in ordered_map(partial(_compare, align, border), pairs):
        if isinstance(row, PictureError):
            failures.add(row)
        else:
            rows[id] = row
    missing = [record.id for number, record in enumerate(truth) if number not in seen]
    if missing:
        message = f"no picture to compare with {counted(len(missing), 'picture')} of the truth: {some(missing)}"
        if not allow_missing:
            raise InputError(f"{message}; pictures are matched by name, and --partial scores the rest")
        log.warning("%s; left out", message)
    tallies = np.array([(1, row["psnr"], row["ssim"] is not None, row["ssim"] or 0) for row in rows.values()])
    figures = _means(tallies.reshape(-1, 4).sum(axis=0)) | {
        "worst_psnr": min((row["psnr"] for row in rows.values()), default=None),
        "pictures": len(rows),
        "unchecked": len(missing),
        "by_picture": rows,
    }
    return Result(figures, from_tallies(tallies, _means))


def _means(tally: np.ndarray) -> dict[str, Any]:
    return {"psnr": share(tally[1], tally[0]), "ssim": share(tally[3], tally[2])}


def _pairs(found: Iterable[Record], truth: Sequence[Record], seen: dict[int, str]) -> Iterator[tuple[Record, Record]]:
    find, extra = Finder(truth), 0
    for record in found:
        if (number := find(record)) is None:
            extra += 1
        elif number in seen:
            raise InputError(
                f"{truth[number].id}: matches several pictures ({seen[number]}, {record.id}); "
                "give both sides the same names"
            )
        else:
            seen[number] = record.id
            if record.status != "failed":
                yield truth[number], record
    if extra:
        log.warning("%s with no counterpart in the truth, left out", counted(extra, "picture"))


def _compare(align: int, border: int, pair: tuple[Record, Record]) -> tuple[str, dict[str, Any] | PictureError]:
    try:
        true, own, white = _comparable(*pair)
        if min(true.shape[:2]) <= 2 * max(align, border):
            raise PictureError(f"{pair[0].id}: nothing of it is left inside the border; lower --border or --align")
    except PictureError as error:
        return pair[0].id, error
    true, own = aligned(true, own, align, border)
    return pair[0].id, {"psnr": psnr(true, own, white), "ssim": ssim(true, own, white)}


def _comparable(truth: Record, found: Record) -> tuple[np.ndarray, np.ndarray, float]:
    """Both pictures without alpha, with the same channels and on the truth's scale, and that scale's range."""
    for record in (truth, found):
        if record.status == "failed":
            raise PictureError(record.error)
    true, own = (np.ascontiguousarray(without_alpha(load_scaled(record)[0])) for record in (truth, found))
    if true.shape[:2] != own.shape[:2]:
        raise PictureError(
            f"{found.id}: is {found.width} x {found.height}, and its truth {truth.width} x {truth.height}; "
            "only pictures of one size can be compared"
        )
    for record, pixels in ((truth, true), (found, own)):
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise PictureError(f"{record.id}: holds values that are not numbers; it cannot be scored")
    if true.ndim != own.ndim:
        true, own = (cv2.cvtColor(each, cv2.COLOR_GRAY2RGB) if each.ndim == 2 else each for each in (true, own))
    white = white_of(true)
    if true.dtype != own.dtype:
        true, own = true.astype(np.float32), np.multiply(own, white / white_of(own), dtype=np.float32)
    return true, own, white
