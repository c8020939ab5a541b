"""The pictures of a bolt that a pair network sees. Training and use both go through here."""

import numpy as np

from inspectcli.ops.sightings import Sighting, Spot

REACH = 1.45
"""How far a close-up reaches from the bolt's middle, in radii of its top."""


def framed(sighting: Sighting, top: float, side: int, reach: float = REACH) -> Spot:
    """The spot whose patch of `side` pixels is the close-up of a bolt with a top of this radius."""
    return sighting.spot.moved(sighting.middle, 2 * reach * top / side)


def stacked(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(side, side, 2) uint8 from two grey patches, each brought to the same brightness and contrast."""
    evened = [(patch - patch.mean()) * (45 / (patch.std() + 2)) + 128.5 for patch in (before, after)]
    return np.stack(evened, axis=2).clip(0, 255).astype(np.uint8)


def network_input(before: Sighting, after: Sighting, side: int) -> np.ndarray:
    """A batch of one pair, from sightings whose patches are aligned."""
    return stacked(*(framed(each, after.top, side).patch(side) for each in (before, after)))[None]
