"""The binary features of a 28×28 image: its pixels, and the directions of its edges."""

from functools import cache

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray
from nbgui.digits.rasterization import IMAGE_SIZE

PIXEL_COUNT = IMAGE_SIZE * IMAGE_SIZE
# An edge's direction is that of the intensity gradient: right, then clockwise in steps of 45 degrees.
DIRECTION_VECTORS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))
DIRECTION_ARROWS = "→↘↓↙←↖↑↗"
DIRECTION_COUNT = len(DIRECTION_VECTORS)
EDGE_GRID_SIZE = IMAGE_SIZE // 2  # an edge feature covers 2×2 pixels
EDGE_FEATURE_COUNT = DIRECTION_COUNT * EDGE_GRID_SIZE * EDGE_GRID_SIZE
FEATURE_NAMES = (
    *(f"pixel {row}, {column}" for row, column in np.ndindex(IMAGE_SIZE, IMAGE_SIZE)),
    *(
        f"edge {arrow} {row}, {column}"
        for arrow in DIRECTION_ARROWS
        for row, column in np.ndindex(EDGE_GRID_SIZE, EDGE_GRID_SIZE)
    ),
)
GRADIENT_BLUR = 0.7  # pixels; smooths the staircase edges of a binary image
DEFAULT_EDGE_RADIUS = 1.3  # pixels; the standard deviation of the pooling window
DEFAULT_EDGE_THRESHOLD = 0.04  # the pooled gradient, in intensity per pixel, from which a feature is on

_PIXEL_INDICES = np.arange(IMAGE_SIZE, dtype=float)


def _build_gaussian_matrix(centers: FloatArray, deviation: float) -> FloatArray:
    """Return the matrix that maps a row of 28 pixels to its Gaussian averages at `centers`."""
    distances = centers[:, None] - _PIXEL_INDICES
    return np.asarray(np.exp(-0.5 * (distances / deviation) ** 2) / (deviation * np.sqrt(2 * np.pi)), np.float32)


_SMOOTHING_MATRIX = _build_gaussian_matrix(_PIXEL_INDICES, GRADIENT_BLUR)
_DERIVATIVE_MATRIX = (
    _build_gaussian_matrix(_PIXEL_INDICES + 1, GRADIENT_BLUR)
    - _build_gaussian_matrix(_PIXEL_INDICES - 1, GRADIENT_BLUR)
) / 2


@cache
def _build_pooling_matrix(radius: float) -> FloatArray:
    return _build_gaussian_matrix(_PIXEL_INDICES[::2] + 0.5, radius)


def extract_pixel_features(images: Array) -> BoolArray:
    """Return which pixels of `images` have an intensity of at least 0.5, with shape (image_count, 784)."""
    pixels = images.reshape(len(images), PIXEL_COUNT)
    return pixels if pixels.dtype == bool else np.asarray(pixels >= 0.5)


def extract_edge_features(
    images: Array, radius: float = DEFAULT_EDGE_RADIUS, threshold: float = DEFAULT_EDGE_THRESHOLD
) -> BoolArray:
    """Return whether an edge of each direction passes each cell, with shape (image_count, 8 × 14 × 14).

    Each gradient is decomposed into the two directions on either side of it, and pooled over a Gaussian window of
    standard deviation `radius`. A feature is on where the result reaches `threshold`.
    """
    images = images.astype(np.float32, copy=False)
    gradient_x = _SMOOTHING_MATRIX @ images @ _DERIVATIVE_MATRIX.T
    gradient_y = _DERIVATIVE_MATRIX @ images @ _SMOOTHING_MATRIX.T
    diagonal_length = np.float32(np.sqrt(2))
    planes = np.empty((len(images), DIRECTION_COUNT, IMAGE_SIZE, IMAGE_SIZE), np.float32)
    for direction, (x, y) in enumerate(DIRECTION_VECTORS):
        if x and y:
            planes[:, direction] = diagonal_length * np.minimum(x * gradient_x, y * gradient_y)
        elif x:
            planes[:, direction] = x * gradient_x - np.abs(gradient_y)
        else:
            planes[:, direction] = y * gradient_y - np.abs(gradient_x)
    np.maximum(planes, 0, out=planes)
    pooling = _build_pooling_matrix(radius)
    pooled_rows = (planes.reshape(-1, IMAGE_SIZE) @ pooling.T).reshape(-1, IMAGE_SIZE, EDGE_GRID_SIZE)
    return np.asarray((pooling @ pooled_rows).reshape(len(images), EDGE_FEATURE_COUNT) >= threshold)


def reshape_edge_features(values: Array) -> Array:
    """Reshape one value per edge feature to (direction, row, column)."""
    return values.reshape(DIRECTION_COUNT, EDGE_GRID_SIZE, EDGE_GRID_SIZE)


def distribute_edge_terms(terms: FloatArray) -> FloatArray:
    """Divide each edge feature's term evenly among its four pixels. The (28, 28) result has the same sum."""
    return np.asarray(reshape_edge_features(terms).sum(axis=0).repeat(2, axis=0).repeat(2, axis=1) / 4)
