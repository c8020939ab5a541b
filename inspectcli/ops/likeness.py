"""Finding pictures that are copies of one another, however they were resized, compressed, lit or mirrored."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

THUMBNAIL = 128
"""The longer side at which pictures are read for this."""
SIDE, BANDS = 64, 20
ALIKE = 0.84
BUCKET = 512
"""Beyond a few times this many pictures, only those in one hash bucket are compared."""

_rows, _columns = np.mgrid[:BANDS, :BANDS]
# Scenes of one kind share their coarse shape, so finer detail is given the weight that it lacks in energy.
_WEIGHTS = np.hypot(_rows, _columns).astype(np.float32)
# Mirroring a picture only changes the signs of its odd cosine terms.
_MIRRORS = np.array([((-1.0) ** (x * _columns + y * _rows)).ravel() for x in (0, 1) for y in (0, 1)], np.float32)


def signature(pixels: np.ndarray) -> np.ndarray:
    """A unit vector for an RGB picture; zero for a blank one, which is like nothing."""
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    terms = (cv2.dct(grey.astype(np.float32))[:BANDS, :BANDS] * _WEIGHTS).ravel()
    total = np.abs(terms).sum()
    # Roots keep one strong edge, such as a rope's, from making different pictures alike.
    return np.sign(terms) * np.sqrt(np.abs(terms) / total) if total > 10 else terms * 0


def near_duplicates(signatures: np.ndarray) -> dict[tuple[int, int], float]:
    """The likeness, from `ALIKE` to 1, of pairs of rows. A row is paired with its likest earlier rows only.

    That is enough to link every set of copies, and keeps a still camera's thousands from making millions of pairs.
    """
    pairs: dict[tuple[int, int], float] = {}
    for mirrored, rows, others in _buckets(signatures):
        for start in range(0, len(rows), BUCKET):
            block = rows[start : start + BUCKET]
            likeness = np.where(others < block[:, None], mirrored[block] @ signatures[others].T, 0)
            for row in np.flatnonzero(likeness.max(axis=1, initial=0) >= ALIKE):
                for place in np.argsort(-likeness[row], kind="stable")[:8]:
                    key = int(others[place]), int(block[row])
                    if likeness[row, place] >= max(ALIKE, pairs.get(key, 0)):
                        pairs[key] = min(1.0, float(likeness[row, place]))
    return pairs


def _buckets(signatures: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Mirrored signatures, some of their rows, and the plain rows that those could match.

    Rows are hashed by which side of some random planes they lie on, often enough to find 99% of borderline pairs.
    """
    bits = 0 if len(signatures) < 8 * BUCKET else round(math.log2(len(signatures) / BUCKET))
    rounds = math.ceil(math.log(0.01) / math.log(1 - (1 - math.acos(ALIKE) / math.pi) ** bits)) if bits else 1
    planes = np.random.default_rng(0).standard_normal((rounds, BANDS**2, bits), np.float32)
    for mirror in _MIRRORS:
        mirrored = signatures * mirror
        for plane in planes:
            ours, theirs = ((each @ plane > 0) @ (1 << np.arange(bits)) for each in (mirrored, signatures))
            for code in np.unique(ours):
                yield mirrored, np.flatnonzero(ours == code), np.flatnonzero(theirs == code)
