"""Laying one photo of a place on another.

Corners, and the pattern of any known objects, propose maps. Each is refined and judged on the pictures' texture, and
must then beat its own copies slid along whatever repeats in the scene.
"""

import numpy as np

from inspectcli.ops.registration.fits import Fit, unrivalled
from inspectcli.ops.registration.guesses import guesses
from inspectcli.ops.registration.maps import project
from inspectcli.ops.registration.scenes import SIZE, Scene

__all__ = ["SIZE", "Scene", "project", "register"]


def register(first: Scene | np.ndarray, second: Scene | np.ndarray) -> np.ndarray | None:
    """The 3 x 3 map from the pixel edges of `first` to those of `second`, or None if no map can be trusted."""
    one, other = (each if isinstance(each, Scene) else Scene(each) for each in (first, second))
    if min(len(one.anchors), len(other.anchors)) < 3:
        return None
    for guess, share in guesses(one, other):
        fit = Fit.refined(one, other, guess)
        if fit and fit.is_sound(share) and (unique := unrivalled(fit)):
            matrix = other.to_picture @ unique.matrix @ np.linalg.inv(one.to_picture)
            return matrix / matrix[2, 2]
    return None
