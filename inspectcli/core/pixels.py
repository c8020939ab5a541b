"""Pictures as arrays: (H, W) grey or (H, W, C) with C of 2 (grey, alpha), 3 (RGB) or 4 (RGBA), at any depth."""

import cv2
import numpy as np

type Levels = tuple[float, float]

PADDING = 114
"""The grey that fills whatever lies outside a picture."""


def levels(pixels: np.ndarray) -> Levels:
    """The stored values that stand for black and white.

    Cameras put 10, 12 or 14 significant bits in 16-bit files, so white is the top of the narrowest of those ranges
    that holds the picture. Other depths, such as a thermal camera's degrees, span their own finite values.
    """
    if pixels.dtype == np.uint8:
        return 0, 255
    if pixels.dtype == np.uint16:
        top = int(without_alpha(pixels).max())
        return 0, next(white for white in (255, 1023, 4095, 16383, 65535) if top <= white)
    finite = pixels[np.isfinite(pixels)]
    black, white = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    return black, white if white > black else black + 1


def without_alpha(pixels: np.ndarray) -> np.ndarray:
    """A view of the grey or colour channels."""
    if pixels.ndim == 2:
        return pixels
    return pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]


def to_rgb8(pixels: np.ndarray, scale: Levels | None = None) -> np.ndarray:
    """The (H, W, 3) uint8 picture that models and people see. Training and use both go through this."""
    pixels = without_alpha(pixels)
    if pixels.dtype != np.uint8:
        black, white = scale or levels(pixels)
        shades = (pixels.astype(np.float32) - black) * (255 / (white - black))
        pixels = np.nan_to_num(shades).clip(0, 255).round().astype(np.uint8)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else np.ascontiguousarray(pixels)


def to_grey8(pixels: np.ndarray, scale: Levels | None = None) -> np.ndarray:
    """The (H, W) uint8 picture that blur and turns are measured on."""
    shades = without_alpha(pixels)
    if shades.ndim == 2 and shades.dtype == np.uint8:
        return shades
    return cv2.cvtColor(to_rgb8(pixels, scale), cv2.COLOR_RGB2GRAY)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation from 1 to 8."""
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def upright_map(orientation: int, width: int, height: int) -> np.ndarray:
    """The 2 x 3 map from stored pixel edges to those of the upright picture, which is `width` x `height`."""
    matrix = np.eye(2, 3)[::-1].copy() if orientation >= 5 else np.eye(2, 3)
    if orientation in (2, 3, 6, 7):
        matrix[0] = (0, 0, width) - matrix[0]
    if orientation in (3, 4, 7, 8):
        matrix[1] = (0, 0, height) - matrix[1]
    return matrix


def fitted_size(width: int, height: int, longest: int) -> tuple[int, int]:
    """The size of a picture once its longer side is `longest`."""
    scale = longest / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize without aliasing: halve by averaging, as reduced JPEG decoding does, then interpolate the rest."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels if pixels.shape[:2] == (height, width) else cv2.resize(pixels, (width, height))
