"""The layout model: naive Bayes over a candidate symbol's size, shape and position in its line.

Each feature has a log-density per class, tabulated at evenly spaced knots and interpolated linearly between them. A
candidate's score for a class is the sum of these terms. Lengths are fractions of the line height.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray
from nbgui.digits.rasterization import Stroke
from nbgui.digits.segmentation import CACHE_SIZE, Lattice, StrokeGroup, get_corners
from nbgui.paths import get_resource_path, write_atomically

LAYOUT_FILE_NAME = "layout.npz"
LAYOUT_VERSION = 1
LAYOUT_CLASSES = ("digit", ".", ",", "-", "/", ":", "speck")
DIGIT_CLASS = LAYOUT_CLASSES.index("digit")
SPECK_CLASS = LAYOUT_CLASSES.index("speck")
SPACE_COLUMN = len(LAYOUT_CLASSES)  # the scores' last column: the log-odds of a space before the candidate

# The range of each feature's knots. Values outside it are clipped, and NaN means that the feature does not apply.
FEATURE_RANGES = {
    "size": (0.0, 1.4),  # square root of the longer side
    "height": (0.0, 2.0),
    "width": (0.0, 1.8),
    "height against neighbors": (-2.0, 1.0),  # logarithm of the ratio
    "top": (-0.8, 1.4),  # below the neighbors' top
    "bottom": (-1.3, 0.9),  # below the neighbors' bottom
    "center": (-1.0, 1.0),  # below the neighbors' center
    "center against previous": (-1.0, 1.0),
    "center against next": (-1.0, 1.0),
    "height against taller neighbor": (-1.0, 0.8),
    "aspect": (0.0, math.pi / 2),  # angle of the bounding box's diagonal
    "slant": (-math.pi / 2, math.pi / 2),  # of the principal axis, clockwise from vertical
    "slant against neighbors": (-0.6, 1.0),
    "roundness": (0.0, 0.9),  # ratio of the principal standard deviations
    "path length": (0.8, 4.0),  # over the longer side
    "thickness": (0.3, 1.4),  # of a component, against the line's
    "stroke count": (1.0, 6.5),
    "smallest stroke": (0.0, 1.1),
    "stroke separation": (0.0, 0.9),  # square root of the distance from the most isolated stroke to the others
    "stroke offset across": (0.0, 1.1),  # between the centers of the strokes
    "stroke offset down": (0.0, 1.1),
    "strokes drawn between": (0.0, 2.0),
    "specks inside": (0.0, 2.0),
    "cuts": (0.0, 2.0),
    "gap before": (-0.8, 1.8),
    "gap after": (-0.8, 1.8),
    "gap against other gaps": (-0.8, 1.8),  # logarithm of the ratio to their median
    "advance": (0.0, 2.6),  # from the center of the previous stroke
    "distance before": (0.0, 1.0),  # square root of the distance between the nearest points across the boundary
    "distance after": (0.0, 1.0),
    "symbols in line": (1.0, 6.5),
    "several digits": (-12.0, 8.0),  # this and the following are log-odds from the digit model
    "sign": (-12.0, 8.0),
    "best digit": (-2.0, 10.0),
    "digit 1": (-10.0, 10.0),
    "digit with pen lift": (-8.0, 8.0),  # 4, 5 or 7, for several strokes
}
FEATURE_NAMES = tuple(FEATURE_RANGES)
KNOT_COUNT = 12
SLOT_COUNT = KNOT_COUNT + 1  # the last slot holds the term for NaN

MAX_SPECK_EXTENT = 0.3
MAX_DOT_EXTENT = 0.15  # smaller strokes do not narrow the gap between their neighbors
MAX_PUNCTUATION_STROKES = 3
GAP_OFFSET = 0.3  # keeps the ratio of two narrow gaps near 1
NEIGHBOR_DECAY = 0.6  # the distance over which a stroke's weight as a neighbor falls by a factor of e
MIN_NEIGHBOR_WEIGHT = 1e-4
OUTLINE_POINT_COUNT = 32
PEN_LIFT_DIGITS = [4, 5, 7]


@dataclass(frozen=True, eq=False)
class LayoutModel:
    """The parameters for one kind of input: pen strokes, or connected components."""

    tables: FloatArray  # (feature_count, SLOT_COUNT, class_count + 1)
    transition_scores: FloatArray  # one per entry of `decoding.TRANSITIONS`

    def compute_terms(self, features: FloatArray) -> FloatArray:
        """Return the term of each of the `features`, with shape (candidate_count, feature_count, class_count + 1)."""
        slots, fractions = locate_features(features)
        table = self.tables.reshape(-1, self.tables.shape[-1])
        lower = table[slots]
        upper = table[slots + (fractions > 0)]
        return np.asarray(lower + (upper - lower) * fractions[..., None])


def locate_features(features: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return each value's lower slot among the slots of all features, and its fraction of the way to the next."""
    low, high = np.array(list(FEATURE_RANGES.values())).T
    positions = np.clip((features - low) / (high - low), 0, 1) * (KNOT_COUNT - 1)
    positions[np.isnan(positions)] = KNOT_COUNT
    knots = positions.astype(np.intp)
    return knots + np.arange(len(FEATURE_NAMES)) * SLOT_COUNT, positions - knots


def save_layout_models(pen_model: LayoutModel, component_model: LayoutModel, path: Path) -> None:
    """Write both layout models to a NumPy archive."""
    arrays: dict[str, Array] = {
        "version": np.array(LAYOUT_VERSION),
        "tables": np.array([pen_model.tables, component_model.tables], np.float32),
        "transition_scores": np.array([pen_model.transition_scores, component_model.transition_scores], np.float32),
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


@cache
def load_layout_model(for_components: bool) -> LayoutModel:
    """Return the shipped layout model for connected components, or for pen strokes."""
    with np.load(get_resource_path(LAYOUT_FILE_NAME)) as archive:
        index = int(for_components)
        return LayoutModel(archive["tables"][index].astype(float), archive["transition_scores"][index].astype(float))


def find_eligible_classes(features: FloatArray) -> BoolArray:
    """Return which classes each candidate may have, with shape (candidate_count, class_count)."""
    columns = dict(zip(FEATURE_NAMES, features.T, strict=True))
    is_eligible = np.empty((len(features), len(LAYOUT_CLASSES)), bool)
    is_eligible[:] = (columns["stroke count"] <= MAX_PUNCTUATION_STROKES)[:, None]
    is_eligible[:, DIGIT_CLASS] = True
    is_small = columns["size"] ** 2 < MAX_SPECK_EXTENT
    is_eligible[:, SPECK_CLASS] = is_small & (columns["stroke count"] == 1) & (columns["cuts"] == 0)
    return is_eligible


class _Shape(NamedTuple):
    """Measurements of a group of strokes that do not depend on its line. Lengths are in cells."""

    left: float
    top: float
    right: float
    bottom: float
    slant: float
    roundness: float
    path_length: float
    thickness: float
    smallest_extent: float
    separation: float
    offset_x: float
    offset_y: float


class _Side(NamedTuple):
    """What lies on one side of each boundary. Each array has shape (boundary_count,), with NaN for nothing."""

    edge: FloatArray  # the horizontal coordinate nearest to the boundary
    center: FloatArray  # the horizontal center of the stroke at that edge
    top: FloatArray
    bottom: FloatArray
    slant: FloatArray
    weight: FloatArray  # from 0 to 1: how much tall ink is near

    def select_boundaries(self, indices: IntArray) -> _Side:
        return _Side(*(values[indices] for values in self))


def extract_layout_features(lattice: Lattice) -> FloatArray:
    """Return the features of each candidate, with shape (candidate_count, feature_count)."""
    line_height = lattice.line_height
    pieces = _measure_groups([(piece.stroke,) for piece in lattice.pieces], line_height)
    ink_width = np.average(pieces.thickness, weights=[len(piece.stroke.points) for piece in lattice.pieces])
    pieces = _remove_ink_width(pieces, ink_width)
    shapes = _measure_groups([candidate.strokes for candidate in lattice.candidates], line_height)
    shapes = _remove_ink_width(shapes, ink_width)
    columns = {
        **_describe_shapes(shapes, ink_width),
        **_describe_grouping(lattice),
        **_describe_context(lattice, shapes, pieces),
        **_describe_digit_scores(lattice),
    }
    return np.column_stack([columns[name] for name in FEATURE_NAMES])


def _measure_groups(groups: list[StrokeGroup], line_height: float) -> np.recarray:
    """Return a record of `_Shape` fields per group, with lengths as fractions of `line_height`."""
    scales = [1 if name in ("slant", "roundness") else line_height for name in _Shape._fields]
    values = np.array([_measure_shape(group) for group in groups]) / scales
    records: np.recarray = values.view([(name, float) for name in _Shape._fields])[:, 0].view(np.recarray)
    return records


def _remove_ink_width(shapes: np.recarray, ink_width: float) -> np.recarray:
    """Shrink the bounding boxes of components, in place, to those of their center lines."""
    for low, high in ((shapes.left, shapes.right), (shapes.top, shapes.bottom)):
        margin = np.minimum(ink_width, high - low) / 2
        low += margin
        high -= margin
    return shapes


@lru_cache(CACHE_SIZE)
def _sample_outline(stroke: Stroke) -> FloatArray:
    """Return `OUTLINE_POINT_COUNT` evenly spread points of `stroke`, as complex numbers."""
    points = stroke.resample_points(max(stroke.length, 1e-6) / OUTLINE_POINT_COUNT)
    x, y = points[np.linspace(0, len(points) - 1, OUTLINE_POINT_COUNT).round().astype(np.intp)].T
    return np.asarray(x + 1j * y)


@lru_cache(CACHE_SIZE)
def _measure_shape(group: StrokeGroup) -> _Shape:
    minima, maxima = get_corners(group)
    left, top = minima.min(axis=0).tolist()
    right, bottom = maxima.max(axis=0).tolist()
    outlines = np.array([_sample_outline(stroke) for stroke in group])
    deviations = outlines.ravel() - outlines.mean()
    # The mean complex square has twice the principal axis's angle, and the variances' difference as its modulus.
    anisotropy = complex(np.mean(deviations**2))
    total_variance = float(np.mean(np.abs(deviations) ** 2)) + 1e-9
    slant = math.atan2(-anisotropy.imag, -anisotropy.real) / 2
    roundness = math.sqrt(max(total_variance - abs(anisotropy), 0) / (total_variance + abs(anisotropy)))
    path_length = sum(stroke.length for stroke in group) or math.nan
    thickness = max(stroke.width for stroke in group)
    if len(group) == 1:
        return _Shape(left, top, right, bottom, slant, roundness, path_length, thickness, *[math.nan] * 4)

    distances = np.array([np.abs(outline[:, None, None] - outlines).min(axis=(0, 2)) for outline in outlines])
    np.fill_diagonal(distances, np.inf)
    offset_x, offset_y = np.ptp(minima + maxima, axis=0) / 2
    return _Shape(
        *(left, top, right, bottom, slant, roundness, path_length, thickness),
        smallest_extent=min(stroke.extent for stroke in group),
        separation=distances.min(axis=1).max(),
        offset_x=offset_x,
        offset_y=offset_y,
    )


def _describe_shapes(shapes: np.recarray, ink_width: float) -> dict[str, FloatArray]:
    width = shapes.right - shapes.left
    height = shapes.bottom - shapes.top
    extent = np.maximum(width, height)
    # The shape of a dot is noise, and a click has none.
    if_not_dot = np.where(extent > MAX_DOT_EXTENT / 2, 1, np.nan)
    return {
        "size": np.sqrt(np.abs(extent)),
        "height": height,
        "width": width,
        "aspect": np.arctan2(height, width) * if_not_dot,
        "slant": shapes.slant * if_not_dot,
        "roundness": shapes.roundness * if_not_dot,
        "path length": shapes.path_length / (extent * if_not_dot),
        "thickness": shapes.thickness / (ink_width or np.nan),
        "smallest stroke": shapes.smallest_extent,
        "stroke separation": np.sqrt(shapes.separation),
        "stroke offset across": shapes.offset_x,
        "stroke offset down": shapes.offset_y,
    }


def _describe_grouping(lattice: Lattice) -> dict[str, FloatArray]:
    is_ordered = not any(piece.stroke.width for piece in lattice.pieces)
    rows = []
    for candidate in lattice.candidates:
        indices = candidate.stroke_indices
        skipped_count = indices[-1] - indices[0] + 1 - len(indices) if is_ordered and len(indices) > 1 else np.nan
        rows.append((len(indices), skipped_count, len(candidate.specks), candidate.cut_count))
    names = ("stroke count", "strokes drawn between", "specks inside", "cuts")
    return dict(zip(names, np.array(rows, float).T, strict=True))


def _describe_context(lattice: Lattice, shapes: np.recarray, pieces: np.recarray) -> dict[str, FloatArray]:
    starts = np.array([candidate.start for candidate in lattice.candidates])
    stops = np.array([candidate.stop for candidate in lattice.candidates])
    left_side = _measure_side(lattice.boundaries, pieces, pieces.right)
    right_side = _measure_side(~lattice.boundaries, pieces, -pieces.left)
    previous = left_side.select_boundaries(starts)
    following = right_side.select_boundaries(stops)

    def average_sides(previous_values: FloatArray, following_values: FloatArray) -> FloatArray:
        total = np.nan_to_num(previous_values) * previous.weight + np.nan_to_num(following_values) * following.weight
        weight = previous.weight + following.weight
        return np.asarray(total / np.where(weight > 0, weight, np.nan))

    top = average_sides(previous.top, following.top)
    bottom = average_sides(previous.bottom, following.bottom)
    center = (shapes.top + shapes.bottom) / 2
    height = shapes.bottom - shapes.top + MAX_DOT_EXTENT
    taller_height = np.fmax(previous.bottom - previous.top, following.bottom - following.top)
    gap_before = shapes.left - previous.edge
    distances = np.sqrt(_measure_boundary_distances(lattice, pieces))
    gaps = -right_side.edge - left_side.edge
    gaps = np.unique(gaps[gaps > 0])
    median_gap = gaps[(len(gaps) - 1) // 2] if len(gaps) > 1 else np.nan
    return {
        "height against neighbors": np.log(height / (bottom - top + MAX_DOT_EXTENT)),
        "height against taller neighbor": np.log(height / (taller_height + MAX_DOT_EXTENT)),
        "top": shapes.top - top,
        "bottom": shapes.bottom - bottom,
        "center": center - (top + bottom) / 2,
        "center against previous": center - (previous.top + previous.bottom) / 2,
        "center against next": center - (following.top + following.bottom) / 2,
        "slant against neighbors": shapes.slant - average_sides(previous.slant, following.slant),
        "gap before": gap_before,
        "gap after": -following.edge - shapes.right,
        "gap against other gaps": np.log((np.maximum(gap_before, 0) + GAP_OFFSET) / (median_gap + GAP_OFFSET)),
        "advance": (shapes.left + shapes.right) / 2 - previous.center,
        "distance before": distances[starts],
        "distance after": distances[stops],
        "symbols in line": np.full(len(starts), len(gaps) + 1.0),
    }


def _measure_side(is_on_side: BoolArray, pieces: np.recarray, edges: FloatArray) -> _Side:
    """Average the pieces on one side of each boundary, favoring the tall and the near. `edges` grow towards it."""
    heights = pieces.bottom - pieces.top
    is_counted = is_on_side & (np.maximum(heights, pieces.right - pieces.left) > MAX_DOT_EXTENT)
    nearest = np.where(is_counted, edges, -np.inf).argmax(axis=1)
    edge, center = np.where(is_counted.any(axis=1), [edges[nearest], (pieces.left + pieces.right)[nearest] / 2], np.nan)
    closeness = np.exp(np.where(is_counted, edges - edge[:, None], -np.inf) / NEIGHBOR_DECAY)
    weights = closeness * np.minimum(heights, 1) ** 4
    total = weights.sum(axis=1)
    has_neighbor = total > MIN_NEIGHBOR_WEIGHT
    values = np.column_stack([pieces.top, pieces.bottom, np.clip(pieces.slant, -0.6, 0.8)])
    top, bottom, slant = (weights @ values).T / np.where(has_neighbor, total, np.nan)
    return _Side(edge, center, top, bottom, slant, np.where(has_neighbor, np.tanh(2 * total), 0))


def _measure_boundary_distances(lattice: Lattice, pieces: np.recarray) -> FloatArray:
    """Return the distance between the two sides of each boundary, up to 1, or NaN if a side is empty."""
    is_near = (pieces.left[:, None] - pieces.right < 1) & (pieces.left - pieces.right[:, None] < 1)
    first, second = np.nonzero(np.triu(is_near, 1))
    strokes = [piece.stroke for piece in lattice.pieces]
    pair_distances = [_measure_distance(strokes[i], strokes[j]) for i, j in zip(first, second, strict=True)]
    is_crossing = lattice.boundaries[:, first] != lattice.boundaries[:, second]
    distances = np.where(is_crossing, np.divide(pair_distances, lattice.line_height), 1).min(axis=1, initial=1)
    distances[[0, -1]] = np.nan
    return np.asarray(distances)


@lru_cache(CACHE_SIZE)
def _measure_distance(first: Stroke, second: Stroke) -> float:
    return float(np.abs(_sample_outline(first)[:, None] - _sample_outline(second)).min())


def _describe_digit_scores(lattice: Lattice) -> dict[str, FloatArray]:
    posterior = np.exp([scores.log_posterior for scores in lattice.scores])
    digit, sign, multiple_digits = np.maximum(
        [(row.digit, row.sign, row.multiple_digits) for row in lattice.scores], -50
    ).T
    has_pen_lift = np.array([len(candidate.strokes) > 1 for candidate in lattice.candidates])
    return {
        "several digits": multiple_digits - np.logaddexp(digit, sign),
        "sign": sign - digit,
        "best digit": _compute_logit(posterior.max(axis=1)),
        "digit 1": _compute_logit(posterior[:, 1]),
        "digit with pen lift": np.where(has_pen_lift, _compute_logit(posterior[:, PEN_LIFT_DIGITS].sum(1)), np.nan),
    }


def _compute_logit(probabilities: FloatArray) -> FloatArray:
    clipped = np.clip(probabilities, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(clipped) - np.log1p(-clipped))
