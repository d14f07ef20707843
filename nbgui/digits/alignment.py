"""Geometric normalization of 28×28 images by their moments, and random warps for data augmentation.

Digits are deskewed and scaled. Custom symbols keep their slant, which may be all that distinguishes / from |, and have
their strokes spread towards an even density instead. Lengths are in cells, measured from the image's center.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, FloatArray
from nbgui.digits.rasterization import IMAGE_SIZE

PIXEL_COORDINATES = np.arange(IMAGE_SIZE, dtype=np.float32) - (IMAGE_SIZE - 1) / 2
PIXEL_VARIANCE = 1 / 12  # of a uniform distribution over one cell
MIN_MASS = 1e-6

DIGIT_STANDARD_DEVIATION = 7.0  # of an aligned digit, along its longer axis
DIGIT_STRETCH = 0.8  # from 0 to 1: how far the shorter axis is stretched towards the longer
MAX_SLANT = 1.0  # horizontal displacement per unit of height

SYMBOL_STANDARD_DEVIATION = 6.3
SYMBOL_STRETCH = 0.6
EQUALIZATION_STRENGTH = 0.4  # from 0 to 1: how far strokes move towards an even density
DENSITY_BLUR_ALONG = 3.0  # standard deviation of the density estimate, along a row
DENSITY_BLUR_ACROSS = 5.0  # and across rows
SYMBOL_EDGE_THRESHOLD = 0.015  # lower than the default, so that a symbol's short strokes and corners count

WARP_LINEAR_DEVIATIONS = np.array([[0.05, 0.06], [0.12, 0.04]])  # standard deviations of a warp's linear part
WARP_KNOT_DEVIATION = 0.8  # of the displacement of each knot
WARP_KNOT_COUNT = 4  # per axis
SYMBOL_WARP_COUNT = 32  # fixed warps, of which the first is the identity
SYMBOL_WARP_SCALE = 1.6  # relative to a digit's warp, because a few examples must represent every writer

_KNOT_DISTANCES = np.linspace(0, WARP_KNOT_COUNT - 1, IMAGE_SIZE)[:, None] - np.arange(WARP_KNOT_COUNT)
_KNOT_INTERPOLATION = np.maximum(0, 1 - np.abs(_KNOT_DISTANCES)).astype(np.float32)


class _Frames(NamedTuple):
    """The coordinate frame of each aligned image within its source. Each array has shape (image_count,)."""

    center_x: FloatArray
    center_y: FloatArray
    step_x: FloatArray  # the size of an aligned cell in the source
    step_y: FloatArray
    slant: FloatArray


def deskew_images(images: Array, rng: np.random.Generator | None = None) -> FloatArray:
    """Center `images` of shape (image_count, 28, 28), remove their slant and normalize their size.

    With `rng`, each image is also warped at random.
    """
    images = images.astype(np.float32)
    center_x, center_y, step_x, step_y, slant = (values[:, None, None] for values in _compute_digit_frames(images))
    grid_x: FloatArray
    grid_y: FloatArray
    if rng is None:
        grid_x = PIXEL_COORDINATES[None, None, :]
        grid_y = PIXEL_COORDINATES[None, :, None]
    else:
        grid_x, grid_y = generate_warp_grids(len(images), rng)
    y = grid_y * step_y
    x = grid_x * step_x + slant * y
    return sample_bilinear(images, x + center_x, y + center_y)


def compute_deskew_matrix(image: Array) -> FloatArray:
    """Return the 3×3 matrix that maps a point (x, y, 1) of `image` into the result of `deskew_images`."""
    frames = _compute_digit_frames(image[None].astype(np.float32))
    center_x, center_y, step_x, step_y, slant = (float(values[0]) for values in frames)
    inverse = np.eye(3)
    inverse[:2, :2] = [[step_x, slant * step_y], [0, step_y]]
    image_center = np.full(2, IMAGE_SIZE / 2)
    inverse[:2, 2] = image_center + np.array([center_x, center_y]) - inverse[:2, :2] @ image_center
    return np.linalg.inv(inverse)


def _compute_digit_frames(images: FloatArray) -> _Frames:
    mass = np.maximum(images.sum(axis=(1, 2)), MIN_MASS)
    center_x, variance_x = _compute_profile_moments(images.sum(axis=1) / mass[:, None])
    center_y, variance_y = _compute_profile_moments(images.sum(axis=2) / mass[:, None])
    covariance = ((images * PIXEL_COORDINATES).sum(axis=2) * PIXEL_COORDINATES).sum(axis=1) / mass - center_x * center_y
    slant = np.clip(covariance / variance_y, -MAX_SLANT, MAX_SLANT)
    deviations = np.sqrt([variance_x - 2 * slant * covariance + slant**2 * variance_y, variance_y])
    step_x, step_y = _compute_steps(deviations, DIGIT_STANDARD_DEVIATION, DIGIT_STRETCH)
    return _Frames(center_x, center_y, step_x, step_y, slant)


def _compute_profile_moments(profiles: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of `profiles`, which sum to 1 along their last axis."""
    mean = (profiles * PIXEL_COORDINATES).sum(axis=-1)
    return mean, (profiles * PIXEL_COORDINATES**2).sum(axis=-1) - mean**2 + PIXEL_VARIANCE


def _compute_steps(deviations: FloatArray, target_deviation: float, stretch: float) -> FloatArray:
    """Return the size of an aligned cell, from standard `deviations` of shape (2, image_count).

    The shorter axis is stretched only part of the way, or a 1 would become a block.
    """
    aspect = deviations / deviations.max(axis=0)
    aligned_aspect = np.sqrt(stretch * np.sin(np.pi / 2 * aspect) + (1 - stretch) * aspect)
    return np.asarray(deviations / (target_deviation * aligned_aspect))


def align_symbols(images: Array) -> FloatArray:
    """Center `images` of shape (image_count, 28, 28), normalize their size and equalize their stroke density."""
    resized = _normalize_symbol_size(images.astype(np.float32))
    shift_x, shift_y = _compute_equalization_shifts(resized)
    return sample_bilinear(resized, PIXEL_COORDINATES[None, :] - shift_x, PIXEL_COORDINATES[:, None] - shift_y)


def map_points_to_aligned_symbol(image: Array, points: FloatArray) -> FloatArray:
    """Map `points` of `image`, with shape (point_count, 2), into the result of `align_symbols`."""
    images = image[None].astype(np.float32)
    centers, steps = _compute_symbol_frames(images)
    resized_points = (points - IMAGE_SIZE / 2 - centers.T) / steps.T
    shifts = np.concatenate(_compute_equalization_shifts(_normalize_symbol_size(images)))
    x, y = np.clip(resized_points, PIXEL_COORDINATES[0], PIXEL_COORDINATES[-1]).T
    return np.asarray(resized_points + sample_bilinear(shifts, x[None, None], y[None, None])[:, 0].T + IMAGE_SIZE / 2)


def _compute_symbol_frames(images: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each image's center of mass and the size of an aligned cell, both of shape (2, image_count)."""
    profiles = np.stack([images.sum(axis=1), images.sum(axis=2)])
    profiles /= np.maximum(profiles.sum(axis=2, keepdims=True), MIN_MASS)
    centers, variances = _compute_profile_moments(profiles)
    return centers, _compute_steps(np.sqrt(variances), SYMBOL_STANDARD_DEVIATION, SYMBOL_STRETCH)


def _normalize_symbol_size(images: FloatArray) -> FloatArray:
    centers, steps = _compute_symbol_frames(images)
    x, y = centers[..., None] + steps[..., None] * PIXEL_COORDINATES
    return sample_bilinear(images, x[:, None, :], y[:, :, None])


def _compute_equalization_shifts(images: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each cell's displacement in x and in y."""
    return _compute_row_shifts(images), _compute_row_shifts(images.mT).mT


def _compute_row_shifts(images: FloatArray) -> FloatArray:
    """Return each cell's displacement towards an even density along its row. Rows with little mass move less."""
    density = _build_blur_matrix(DENSITY_BLUR_ACROSS) @ images @ _build_blur_matrix(DENSITY_BLUR_ALONG)
    row_mass = density.sum(axis=2, keepdims=True) + MIN_MASS
    equalized = ((density.cumsum(axis=2) - density / 2) / row_mass - 0.5) * IMAGE_SIZE
    row_weights = np.sqrt(row_mass / row_mass.max(axis=1, keepdims=True))
    return np.asarray(EQUALIZATION_STRENGTH * row_weights * (equalized - PIXEL_COORDINATES))


@cache
def _build_blur_matrix(deviation: float) -> FloatArray:
    return np.asarray(np.exp(-0.5 * ((PIXEL_COORDINATES[:, None] - PIXEL_COORDINATES) / deviation) ** 2))


def warp_images(images: Array, rng: np.random.Generator) -> FloatArray:
    """Apply a small random warp to each of `images`, without aligning them."""
    return sample_bilinear(images, *generate_warp_grids(len(images), rng))


def warp_symbols(images: FloatArray, warp_indices: Array) -> FloatArray:
    """Apply to each of `images` the fixed warp at its entry of `warp_indices`."""
    x, y = _build_symbol_warp_grids()
    return sample_bilinear(images, x[warp_indices], y[warp_indices])


def generate_warp_grids(count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Return the x and y sampling grids of `count` random warps, each a linear map plus a smooth displacement."""
    linear = (np.eye(2) + rng.normal(size=(count, 2, 2)) * WARP_LINEAR_DEVIATIONS).astype(np.float32)[..., None, None]
    knots = (rng.normal(size=(count, 2, WARP_KNOT_COUNT, WARP_KNOT_COUNT)) * WARP_KNOT_DEVIATION).astype(np.float32)
    displacements = _KNOT_INTERPOLATION @ knots @ _KNOT_INTERPOLATION.T
    grids = linear[:, :, 0] * PIXEL_COORDINATES[None, :] + linear[:, :, 1] * PIXEL_COORDINATES[:, None] + displacements
    return grids[:, 0], grids[:, 1]


@cache
def _build_symbol_warp_grids() -> FloatArray:
    """Return grids of shape (2, SYMBOL_WARP_COUNT, 28, 28), in opposite pairs so that their mean is the identity."""
    identity = np.array(np.meshgrid(PIXEL_COORDINATES, PIXEL_COORDINATES))[:, None]
    grids = np.array(generate_warp_grids(SYMBOL_WARP_COUNT // 2, np.random.default_rng(0)))
    displacements = (SYMBOL_WARP_SCALE * (grids - identity)).repeat(2, axis=1)
    displacements[:, 1::2] *= -1
    displacements[:, 0] = 0
    return np.asarray(identity + displacements)


def sample_bilinear(images: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    """Interpolate each of `images` at coordinates `x` and `y` from its center. Everything outside an image is 0."""
    padded_size = IMAGE_SIZE + 3
    padded = np.zeros((len(images), padded_size, padded_size), np.float32)
    padded[:, 1:-2, 1:-2] = images
    x, y = (np.clip(axis + np.float32((IMAGE_SIZE + 1) / 2), 0, IMAGE_SIZE + 1) for axis in (x, y))
    left = np.floor(x)
    top = np.floor(y)
    image_offsets = (np.arange(len(images)) * padded_size**2)[:, None, None]
    indices = (top * padded_size + left).astype(np.intp) + image_offsets
    pixels = padded.ravel()
    fraction_x = x - left
    upper = pixels.take(indices)
    lower = pixels[padded_size:].take(indices)
    upper += (pixels[1:].take(indices) - upper) * fraction_x
    lower += (pixels[padded_size + 1 :].take(indices) - lower) * fraction_x
    return np.asarray(upper + (lower - upper) * (y - top))
