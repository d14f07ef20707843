"""The numbers behind the charts of one or two features. This module imports no Qt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, divide_safely, make_slices
from nbgui.bayes.posterior import compute_posterior
from nbgui.formatting import format_number
from nbgui.progress import ProgressCallback
from nbgui.tables.dataset import Notation
from nbgui.tables.model import Cell, Row, TableModel
from nbgui.tables.plot_data import AXIS_MARGIN, compute_axis_range, compute_class_correlations, snap_to_value
from nbgui.ui.tables.training import FitResult

MAX_LEVEL_COUNT = 8  # categories with a position of their own on an axis
MAX_REGION_TERMS = 20_000_000  # grid points times features times classes
REGION_BLOCK_CELLS = 1_000_000  # grid points times features, per step
MAX_AXIS_Z_SCORE = 6
HISTOGRAM_BIN_COUNT_RANGE = 10, 50
HALF_DAY_YEARS = 0.5 / 365
GRID_SIZE_RANGE = 24, 200  # grid points along a numeric axis


@dataclass(frozen=True)
class FeatureAxis:
    """Maps one feature's values to positions on a chart's axis.

    A number is its own position. Categories stand at 0, 1, 2 and so on. Of many categories only the most frequent
    get a position, and all the others have the last one in common.
    """

    feature_index: int
    name: str
    limits: tuple[float, float]
    levels: tuple[int, ...] = ()  # the category index at each position
    labels: tuple[str, ...] = ()  # of the positions, including that of the other categories
    notation: Notation = Notation()  # noqa: RUF009 (it is frozen)

    @classmethod
    def from_model(
        cls, model: TableModel, feature_index: int, value: float = math.nan, max_level_count: int = MAX_LEVEL_COUNT
    ) -> Self:
        """Lay out a feature's axis, on which the category with index `value` always gets a position of its own."""
        feature = model.schema.features[feature_index]
        if not feature.categories:
            return cls(
                feature_index, feature.name, _choose_limits(model, feature_index, value), notation=feature.notation
            )
        levels = list(range(len(feature.categories)))
        if len(levels) > max_level_count + 1:
            counts = model.classifier.statistics.category_counts[feature_index].sum(axis=0)
            levels = np.argsort(-counts, kind="stable")[:max_level_count].tolist()
            if not math.isnan(value) and int(value) not in levels:
                levels[-1] = int(value)
        labels = [feature.categories[level] for level in levels]
        if other_count := len(feature.categories) - len(levels):
            labels.append(f"other ({other_count:,})")
        return cls(feature_index, feature.name, (-0.5, len(labels) - 0.5), tuple(levels), tuple(labels))

    def to_positions(self, values: FloatArray) -> FloatArray:
        """Map numbers or category indices to positions. NaN stays NaN."""
        if not self.levels:
            return values
        positions = np.where(np.isnan(values), np.nan, len(self.levels))
        for position, level in enumerate(self.levels):
            positions[values == level] = position
        return positions

    def to_position(self, value: float) -> float:
        """Map one number or category index to a position within the limits."""
        return float(np.clip(self.to_positions(np.array([value]))[0], *self.limits))

    def to_value(self, model: TableModel, position: float) -> Cell:
        """Return the rounded number, or the named category, that is nearest to `position`."""
        if self.levels:
            position = self.levels[min(max(round(position), 0), len(self.levels) - 1)]
        return snap_to_value(model, self.feature_index, position)

    def format_position(self, position: float) -> str:
        """Format a number for a tick: as a date without its time of day, as a duration, or plainly."""
        if self.notation.style == "date":
            return self.notation.format_value(position + HALF_DAY_YEARS)[:10]
        return self.notation.format_value(position) if self.notation.is_temporal else format_number(position)

    def sum_levels(self, values: FloatArray) -> FloatArray:
        """Sum `values`, of shape (..., category_count), by position."""
        sums = values[..., list(self.levels)]
        if len(self.labels) == len(self.levels):
            return sums
        other_sums = np.delete(values, self.levels, axis=-1).sum(axis=-1, keepdims=True)
        return np.concatenate([sums, other_sums], axis=-1)

    def list_grid_values(self, size: int) -> FloatArray:
        """Return the numbers at the centers of `size` cells, or each position's category: NaN for the others."""
        if self.levels:
            return np.array([*self.levels, np.nan][: len(self.labels)], float)
        return np.linspace(*self.limits, 2 * size + 1)[1::2]


def _choose_limits(model: TableModel, feature_index: int, value: float) -> tuple[float, float]:
    """Return a number's range without the outliers that would squeeze all other rows, unless `value` is one."""
    low, high = compute_axis_range(model, feature_index)
    moments = model.classifier.statistics.moments[:, np.array([feature_index])]
    has_rows = moments.count > 0
    means = moments.mean[has_rows]
    reaches = MAX_AXIS_Z_SCORE * np.sqrt(moments.variance[has_rows])
    inner_low = max(low, float((means - reaches).min(initial=high)))
    inner_high = min(high, float((means + reaches).max(initial=low)))
    if not reaches.any() or inner_high - inner_low > (high - low) / 2 or value < inner_low or value > inner_high:
        return low, high
    margin = AXIS_MARGIN * (inner_high - inner_low)
    minimum, maximum = model.classifier.statistics.ranges[feature_index].tolist()
    return max(inner_low, minimum - margin), min(inner_high, maximum + margin)


def compute_histogram(
    result: FitResult, axis: FeatureAxis, class_indices: Sequence[int]
) -> tuple[FloatArray, FloatArray]:
    """Return bin edges over a numeric `axis`, and the plotted rows' density in each class: (classes, bins)."""
    assert result.table
    training = result.table.training
    rows = result.plotted_rows[~np.isnan(training.samples.values[result.plotted_rows, axis.feature_index])]
    values = training.samples.values[rows, axis.feature_index]
    weights = np.ones(len(rows)) if training.weights is None else training.weights[rows]
    start, stop = axis.limits
    bin_width = (stop - start) / float(np.clip(2 * np.sqrt(len(values)), *HISTOGRAM_BIN_COUNT_RANGE))
    distinct_values = np.unique(values[(start <= values) & (values <= stop)])
    if len(distinct_values) > 1:
        # Measurements come in steps. A bin width that is no multiple of the step would alias.
        step = float(np.diff(distinct_values).min())
        bin_width = step * max(round(bin_width / step), 1)
        start = distinct_values[0] - step / 2
    edges = start + bin_width * np.arange(int((stop - start) / bin_width) + 2)
    class_weights = [weights * (training.y[rows] == index) for index in class_indices]
    counts = np.array([np.histogram(values, edges, weights=row_weights)[0] for row_weights in class_weights])
    return edges, divide_safely(counts, np.sum(class_weights, axis=1, keepdims=True)) / bin_width


@dataclass(frozen=True, eq=False)
class RegionMap:
    """The prediction over two features. Each array has shape (y, x)."""

    predicted_classes: IntArray  # -1 where there is no prediction
    probabilities: FloatArray  # of the predicted class
    margins: FloatArray  # from 0 where the runner-up is as good, to 1 where the prediction is certain


def compute_region_map(
    model: TableModel, row: Row, axes: Sequence[FeatureAxis], progress: ProgressCallback
) -> RegionMap:
    """Classify a grid over the two `axes`, with the other features as in `row`."""
    encoded_row = model.encode_row(row)
    feature_count = len(model.feature_names)
    class_count = len(model.classes)
    size = int(np.clip(np.sqrt(MAX_REGION_TERMS / feature_count / class_count), *GRID_SIZE_RANGE))
    grid = np.stack(np.meshgrid(*(axis.list_grid_values(size) for axis in axes)), axis=-1)
    points = grid.reshape(-1, 2)
    blocks = []
    for block in make_slices(len(points), REGION_BLOCK_CELLS // max(feature_count, class_count)):
        samples = encoded_row.take_rows(np.zeros(block.stop - block.start, np.intp))
        samples.values[:, [axis.feature_index for axis in axes]] = points[block]
        blocks.append(compute_posterior(model.classifier.compute_joint_log_likelihood(samples)))
        progress(block.stop / len(points))
    posterior = np.nan_to_num(np.concatenate(blocks))
    scores = posterior if model.costs is None else posterior * model.costs
    predicted_classes = scores.argmax(axis=1)
    probabilities = posterior[np.arange(len(points)), predicted_classes]
    second_scores, top_scores = np.partition(scores, -2, axis=1)[:, -2:].T
    margins = divide_safely(top_scores - second_scores, scores.sum(axis=1))
    predicted_classes[(top_scores == 0) | np.isnan(points).any(axis=1)] = -1
    shape = grid.shape[:2]
    return RegionMap(predicted_classes.reshape(shape), probabilities.reshape(shape), margins.reshape(shape))


@dataclass(frozen=True, eq=False)
class Correlations:
    """Correlations within classes, between the numeric features that separate best."""

    feature_names: list[str]
    pooled: FloatArray  # (feature_count, feature_count)
    by_class: FloatArray  # (class_count, feature_count, feature_count)


def compute_correlations(result: FitResult, progress: ProgressCallback) -> Correlations | None:
    """Return the correlations within classes, or None if they are not known.

    The pooled matrix is the pooled within-class covariance, normalized. That differs from the mean of the classes'
    correlations, because a class with a larger variance counts for more.
    """
    model = result.model
    class_correlations = compute_class_correlations(model, result.table, progress)
    if class_correlations is None:
        return None
    features, by_class = class_correlations
    scales = np.sqrt(model.classifier.statistics.moments.sum_of_squares[:, features])
    scatter = np.einsum("kij,ki,kj->ij", by_class, scales, scales)
    pooled_scales = np.sqrt(np.square(scales).sum(axis=0))
    pooled = divide_safely(scatter, np.outer(pooled_scales, pooled_scales))
    return Correlations([model.feature_names[index] for index in features], pooled, by_class)


def choose_positive_class(model: TableModel) -> int:
    """Return the class whose cost is farthest from 1, or without costs the last of the rarest classes."""
    if model.costs is not None:
        return int(np.abs(np.log(model.costs)).argmax())
    return len(model.classes) - 1 - int(model.classifier.statistics.class_totals[::-1].argmin())
