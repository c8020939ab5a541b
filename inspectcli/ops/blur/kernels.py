"""Blur kernels: odd-sided float32 squares that sum to 1, with blurred = sharp convolved with the kernel."""

import math

import cv2
import numpy as np


def path(points: np.ndarray) -> np.ndarray:
    """The kernel of a movement through (N, 2) xy points, at each of which the shutter spends the same time."""
    points = points - points.mean(axis=0)
    reach = math.ceil(abs(points).max()) + 1
    steps = np.arange(-reach, reach + 1)
    across, down = ((1 - abs(points[:, axis, None] - steps)).clip(0) for axis in (0, 1))
    return centred(down.T @ across)


def line(length: float, degrees: float) -> np.ndarray:
    """A straight smear. The angle runs anticlockwise from the horizontal, as the picture is seen."""
    angle = math.radians(degrees)
    # A pixel is itself one long, so that a smear of 5 along a row is five equal weights.
    along = np.linspace(-0.5, 0.5, max(math.ceil(length - 1e-6), 1)) * max(length - 1, 0)
    return path(along[:, None] * (math.cos(angle), -math.sin(angle)))


def disc(diameter: float) -> np.ndarray:
    """Defocus."""
    reach = math.ceil(diameter / 2)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    return centred((diameter / 2 + 0.5 - np.hypot(x, y)).clip(0, 1))


def shake(rng: np.random.Generator, length: float) -> np.ndarray:
    """A random tremor that spans `length` pixels: a steady drift, with an acceleration that wanders."""
    velocity = rng.normal(size=2) + rng.uniform(0.05, 0.4) * rng.normal(size=(96, 2)).cumsum(axis=0)
    points = velocity.cumsum(axis=0)
    return path(points * (length / math.hypot(*np.ptp(points, axis=0))))


def centroid(kernel: np.ndarray) -> np.ndarray:
    """The xy centre of mass, in pixel indices."""
    return np.array([sums @ np.arange(len(sums)) for sums in (kernel.sum(axis=0), kernel.sum(axis=1))]) / kernel.sum()


def centred(weights: np.ndarray, margin: int = 0) -> np.ndarray:
    """The smallest kernel with these weights whose middle pixel is their centre of mass, so that nothing moves."""
    x, y = centroid(weights).round().astype(int)
    rows, columns = np.nonzero(weights)
    reach = max(abs(rows - y).max(), abs(columns - x).max()) + margin
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    kernel[rows - y + reach, columns - x + reach] = weights[rows, columns] / weights.sum()
    return kernel


def enlarged(kernel: np.ndarray, factor: float) -> np.ndarray:
    """The same blur in a picture `factor` times as large, centred to a fraction of a pixel."""
    reach = math.ceil((len(kernel) / 2 + 1) * factor)
    matrix = np.column_stack([np.eye(2) * factor, reach - centroid(kernel) * factor])
    return centred(cv2.warpAffine(kernel, matrix, (2 * reach + 1, 2 * reach + 1)))


def halved(kernel: np.ndarray) -> np.ndarray:
    """The same blur in a picture half as large."""
    padded = np.pad(kernel, 2 + len(kernel) // 2 % 2)
    tent = np.array([0.5, 1, 0.5])
    return centred(cv2.sepFilter2D(padded, -1, tent, tent)[::2, ::2])


def spread(kernel: np.ndarray) -> tuple[float, float, float]:
    """The length and width in pixels of an even smear with the same second moments, and its angle in degrees."""
    moments = cv2.moments(kernel)
    variances, axes = np.linalg.eigh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    width, length = np.sqrt(12 * variances.clip(0) + 1)
    return float(length), float(width), math.degrees(math.atan2(-axes[1, 1], axes[0, 1])) % 180


def blurred(pixels: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """A picture convolved with a kernel."""
    return cv2.filter2D(pixels, -1, kernel[::-1, ::-1].copy(), borderType=cv2.BORDER_REFLECT)


def wrapped(kernel: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The kernel in an array of `shape` with its middle at the origin, as a Fourier transform wants it."""
    whole = np.zeros(shape, np.float32)
    steps = np.arange(len(kernel)) - len(kernel) // 2
    np.add.at(whole, np.ix_(steps % shape[0], steps % shape[1]), kernel)
    return whole
