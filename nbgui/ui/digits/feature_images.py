"""A digit model's features as images and as text. An edge feature is a dash along the edge, as bright as its value."""

import math
from functools import cache

import numpy as np

from nbgui.bayes.arrays import Array, FloatArray, IntArray
from nbgui.digits.features import (
    DIRECTION_COUNT,
    EDGE_FEATURE_COUNT,
    EDGE_GRID_SIZE,
    FEATURE_NAMES,
    PIXEL_COUNT,
    reshape_edge_features,
)
from nbgui.digits.model import DigitModel
from nbgui.digits.rasterization import IMAGE_SIZE

MIN_CELL_SIZE = 4  # in screen pixels
MAX_CELL_SIZE = 24
DASH_THICKNESS = 0.17  # in cells
MIN_DASH_THICKNESS = 1.3  # in screen pixels; a thinner dash would be paler than its value
DASH_OFFSET = 0.14  # in cells, away from the ink, so that the two sides of a stroke can be told apart


def get_feature_counts(
    model: DigitModel, class_index: int, feature_index: int, component: int | None = None
) -> tuple[int, int]:
    """Return in how many images of a class, or of one of its styles, a feature is on, and of how many."""
    if component is None:
        return model.get_class_counts(class_index, feature_index)
    return int(model.feature_counts[component, feature_index]), int(model.sample_counts[component])


def smooth_counts(on_count: int, image_count: int, alpha: float) -> float:
    """Return (on_count + alpha) / (image_count + 2 alpha), or a half if there is nothing to count."""
    return (on_count + alpha) / (image_count + 2 * alpha) if image_count or alpha else 0.5


def format_fraction(on_count: int, image_count: int, alpha: float) -> str:
    """Write out the fraction of `smooth_counts`."""
    return f"({on_count:,} + {alpha:g}) / ({image_count:,} + {2 * alpha:g})"


def format_probability(probability: float) -> str:
    """Format `probability` to three significant digits, or to more near 1 so that its complement has two."""
    nine_count = int(-math.log10(1 - probability)) if probability < 1 else 0
    return np.format_float_positional(probability, max(nine_count + 2, 3), fractional=False, unique=False, trim="-")


def describe_feature(model: DigitModel, class_index: int, feature_index: int, component: int | None = None) -> str:
    """Return a feature's fraction and probability in a class, or in one of its styles."""
    counts = (*get_feature_counts(model, class_index, feature_index, component), model.config.alpha)
    source = model.classes[class_index] if component is None else f"this style of {model.classes[class_index]}"
    probability = format_probability(smooth_counts(*counts))
    return f"{FEATURE_NAMES[feature_index]} in {source}: {format_fraction(*counts)} = {probability}"


def get_tree_segments(model: DigitModel, class_index: int, min_probability: float = 0.03) -> IntArray:
    """Return a line from each pixel to its parent, as row, column, row and column.

    Pixels whose P_xy is below `min_probability` are left out, since their parents are arbitrary.
    """
    assert model.parent_indices is not None
    parents = model.parent_indices[class_index]
    is_common = model.templates[class_index, :PIXEL_COUNT] >= min_probability
    children = np.flatnonzero((parents >= 0) & is_common & is_common[parents])
    return np.column_stack([*np.divmod(children, IMAGE_SIZE), *np.divmod(parents[children], IMAGE_SIZE)])


def get_pixel_image(values: Array) -> Array:
    """Return the pixels' part of one value per feature, of shape (28, 28)."""
    return values[:PIXEL_COUNT].reshape(IMAGE_SIZE, IMAGE_SIZE)


def get_edge_direction(feature_index: int) -> int:
    """Return the index of an edge feature's direction."""
    return (feature_index - PIXEL_COUNT) // EDGE_GRID_SIZE**2


def render_edges(values: Array, size: float, direction: int | None = None) -> FloatArray:
    """Render the edge features at the end of `values`, from 0 to 1, as a square image of about `size` pixels.

    Only the edges of `direction` are drawn if that is given.
    """
    cell_size = min(max(math.ceil(size / EDGE_GRID_SIZE), MIN_CELL_SIZE), MAX_CELL_SIZE)
    directions = slice(None) if direction is None else slice(direction, direction + 1)
    cells = reshape_edge_features(values[-EDGE_FEATURE_COUNT:]).astype(np.float32)[directions, :, None, :, None]
    dashes = _create_dashes(cell_size)[directions, None, :, None, :]
    return np.asarray((cells * dashes).max(axis=0).reshape(EDGE_GRID_SIZE * cell_size, -1))


@cache
def _create_dashes(cell_size: int) -> FloatArray:
    """Return a dash for each direction, of shape (DIRECTION_COUNT, cell_size, cell_size)."""
    y, x = (np.mgrid[:cell_size, :cell_size] + 0.5) / cell_size - 0.5
    angles = (np.arange(DIRECTION_COUNT) * 2 * np.pi / DIRECTION_COUNT)[:, None, None]
    across = x * np.cos(angles) + y * np.sin(angles) + DASH_OFFSET
    along = y * np.cos(angles) - x * np.sin(angles)
    thickness = max(DASH_THICKNESS, MIN_DASH_THICKNESS / cell_size)
    depth = np.minimum(thickness / 2 - np.abs(across), 0.5 - np.abs(along))
    return np.asarray(np.clip(depth * cell_size + 0.6, 0, 1), np.float32)
