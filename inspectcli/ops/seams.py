"""Putting the findings of a photo's crops together, so that each object is there once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from inspectcli.core import boxes, masks
from inspectcli.core.records import PIECE, Findings, column

TOUCH = 2.0
"""A box that ends within this many pixels of a seam may go on beyond it."""
AGREEMENT = 0.5
SCORE_RATIO = 0.2
"""A guess this much weaker than a finding does not stretch it."""


def join(windows: np.ndarray, parts: Sequence[Findings], width: int, height: int) -> Findings:
    """The findings of a `width` x `height` photo, from those on each of its xyxy `windows`.

    Labels that `crop` cut say which object they are of. Other findings are joined where two crops agree about what
    they share, and never with a finding of their own crop, so that neighbours stay apart.
    """
    moved = [_on_photo(part, window, width, height) for part, window in zip(parts, windows, strict=True)]
    found = Findings.join(moved)
    crops = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    pieces = [(attributes or {}).get(PIECE) for attributes in found.attributes]
    labels = defaultdict(list)
    for index, piece in enumerate(pieces):
        if piece:
            labels[piece["of"], found.labels[index]].append(index)

    groups = {index: [index] for index, piece in enumerate(pieces) if not piece}
    members = [
        [index for index in np.flatnonzero(crops == crop).tolist() if index in groups] for crop in range(len(parts))
    ]
    for _, first, second in sorted(_links(windows, found, members), reverse=True) if groups else ():
        one, other = groups[first], groups[second]
        outlined = found.masks[first] and found.masks[second]  # A bent crack can leave a tile and come back.
        if one is not other and (outlined or set(crops[one]).isdisjoint(crops[other])):
            one += other
            groups |= dict.fromkeys(other, one)
    distinct = {id(group): group for group in groups.values()}.values()
    return _united(found, [*(labels[key] for key in sorted(labels)), *distinct])


def _on_photo(part: Findings, window: np.ndarray, width: int, height: int) -> Findings:
    left, top = window[:2].astype(int).tolist()
    placed = []
    for mask in part.masks:
        inside, x, y = masks.patch(mask) if mask else (None, 0, 0)
        placed.append(None if inside is None else masks.paste(inside, left + x, top + y, width, height))
    return replace(part, boxes=(part.boxes + (left, top, left, top)).round(boxes.DECIMALS), masks=column(placed))


def _links(windows: np.ndarray, found: Findings, members: list[list[int]]) -> Iterator[tuple[float, int, int]]:
    """(strength, finding, finding) for each two findings of neighbouring crops that look like one object."""
    scores, reach = found.confidence, found.boxes + np.multiply((-1, -1, 1, 1), TOUCH + 1e-6)
    for a, b in np.argwhere(np.triu(boxes.overlaps(windows + (-0.5, -0.5, 0.5, 0.5), windows) > 0, 1)).tolist():
        ours, theirs = (np.array(members[crop], int) for crop in (a, b))
        ours, theirs = (
            side[boxes.overlaps(windows[[other]], reach[side])[0] > 0] for side, other in ((ours, b), (theirs, a))
        )
        agreement = _box_agreement(windows[a], windows[b], found.boxes[ours], found.boxes[theirs])
        for row, place in np.argwhere(boxes.overlaps(reach[ours], found.boxes[theirs]) > 0).tolist():
            first, second = int(ours[row]), int(theirs[place])
            weaker, stronger = sorted((scores[first], scores[second]))
            if found.labels[first] == found.labels[second] and weaker >= SCORE_RATIO * stronger:
                outlined = found.masks[first] and found.masks[second]
                fit = (
                    _mask_agreement(windows[a], windows[b], found[[first, second]])
                    if outlined
                    else agreement[row, place]
                )
                if fit >= AGREEMENT:
                    yield float(fit * weaker), first, second


def _shared(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The near and far corners of what two windows share."""
    return np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:])


def _box_agreement(
    our_window: np.ndarray, their_window: np.ndarray, ours: np.ndarray, theirs: np.ndarray
) -> np.ndarray:
    """(N, M) IoU of the boxes within what both crops show. Across a bare seam, it is that of their extents along it."""
    near, far = _shared(our_window, their_window)
    views = [side.clip(np.tile(near, 2), np.tile(far, 2)) for side in (ours, theirs)]
    agreement = boxes.pairwise_iou(*views)
    if (bare := far - near <= 2 * TOUCH).sum() != 1:
        return agreement
    axis = int(bare.argmax())
    for view, side in zip(views, (ours, theirs), strict=True):
        spanning = (side[:, axis] <= near[axis] + TOUCH) & (side[:, axis + 2] >= far[axis] - TOUCH)
        view[:, axis], view[:, axis + 2] = 0, spanning
    return np.maximum(agreement, boxes.pairwise_iou(*views))


def _mask_agreement(our_window: np.ndarray, their_window: np.ndarray, pair: Findings) -> float:
    """The IoU of two masks within what both crops show. Across a bare seam, it is 1 if they touch."""
    near, far = _shared(our_window, their_window)
    bare = bool((far - near <= 2 * TOUCH).any())
    left, top, right, bottom = np.concatenate([near - bare, far + bare]).astype(int).tolist()
    first, second = (masks.region(mask, (left, top, right, bottom)) for mask in pair.masks)
    if bare:
        return float((cv2.dilate(first.view(np.uint8), np.ones((3, 3), np.uint8)) & second).any())
    return float((first & second).sum() / max(1, (first | second).sum()))


def _united(found: Findings, groups: list[list[int]]) -> Findings:
    """One finding per group, with the score and attributes of its best member."""
    scores = found.confidence
    united = found[[max(group, key=scores.__getitem__) for group in groups]]
    for row, group in enumerate(groups):
        if len(group) > 1:
            united.boxes[row] = *found.boxes[group, :2].min(axis=0), *found.boxes[group, 2:].max(axis=0)
            if outlines := [mask for mask in found.masks[group] if mask]:
                united.masks[row] = masks.union(outlines)
        if PIECE in (attributes := united.attributes[row] or {}):
            united.boxes[row] = attributes[PIECE]["box"]
            united.attributes[row] = {key: value for key, value in attributes.items() if key != PIECE} or None
    return united
