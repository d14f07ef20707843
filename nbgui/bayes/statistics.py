"""Sufficient statistics of a training set, and the diagonal normal distribution that they determine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes.arrays import (
    BLOCK_CELL_COUNT,
    THREAD_COUNT,
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    divide_safely,
    gather_rows,
    get_block_row_count,
    group_row_indices,
    make_slices,
    map_blocks,
)
from nbgui.progress import ProgressCallback, ignore_progress

MAX_UNMERGED_BLOCKS = 64  # per group; bounds the memory of `Moments.from_samples`
POOLED_VARIANCE_FLOOR = 0.15  # fraction of the pooled within-class variance
TOTAL_VARIANCE_FLOOR = 1e-3  # fraction of the total variance, used where the pooled variance is 0
MAX_Z_SCORE = 1e100  # the square of a larger z-score could overflow
MAX_EXPANDED_SQUARED_Z_SCORE = 1e8  # above this, expanding (x - mean)² suffers catastrophic cancellation
UNUSUAL_Z_SCORE = 3.0


@dataclass(frozen=True, eq=False)
class Moments:
    """Moments and extremes of numeric features. Every array has shape (groups, features), and NaN is not counted."""

    count: FloatArray
    mean: FloatArray
    sum_of_squares: FloatArray  # of deviations from the mean
    minimum: FloatArray  # +inf where `count` is 0
    maximum: FloatArray  # -inf where `count` is 0
    minimum_count: FloatArray  # the number of values equal to `minimum`
    maximum_count: FloatArray

    @classmethod
    def from_samples(
        cls,
        X: Array,
        group_indices: IntArray,
        group_count: int,
        progress: ProgressCallback = ignore_progress,
        weights: FloatArray | None = None,
    ) -> Self:
        """Compute the moments of each group's rows of `X`, omitting rows whose group index is `group_count`."""
        block_size = 2 * get_block_row_count(X.shape[1])
        blocks = [
            (group_index, rows[row_slice])
            for group_index, rows in enumerate(group_row_indices(group_indices, group_count))
            for row_slice in make_slices(len(rows), block_size)
        ]
        blocks.sort(key=lambda block: block[1][0])  # adjacent rows are then read while they are still cached
        has_large_blocks = X.size > len(blocks) * BLOCK_CELL_COUNT / 4  # small blocks only contend for the GIL

        def summarize_block(block_slice: slice) -> FloatArray:
            rows = blocks[block_slice.start][1]
            return _compute_block_moments(gather_rows(X, rows), None if weights is None else weights[rows])

        parts_by_group: list[list[FloatArray]] = [[] for _ in range(group_count)]
        results = map_blocks(summarize_block, len(blocks), 1, progress, THREAD_COUNT if has_large_blocks else 1)
        for (group_index, _), result in zip(blocks, results, strict=True):
            parts = parts_by_group[group_index]
            parts.append(result)
            if len(parts) == MAX_UNMERGED_BLOCKS:
                parts[:] = [_merge_moments(np.stack(parts, axis=1))]
        empty = _compute_block_moments(np.full((X.shape[1], 1), np.nan))
        for parts in parts_by_group:
            if len(parts) != 1:
                parts[:] = [_merge_moments(np.stack(parts, axis=1)) if parts else empty]
        return cls(*np.stack([parts[0] for parts in parts_by_group], axis=1))

    @classmethod
    def from_parts(cls, parts: Sequence[Moments]) -> Self:
        """Merge the moments of disjoint sets of rows, group by group."""
        return cls(*_merge_moments(np.stack([part.arrays for part in parts], axis=1)))

    @property
    def arrays(self) -> list[FloatArray]:
        """The seven arrays, in the order of the fields."""
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, index: slice | IntArray | tuple[slice, IntArray]) -> Moments:
        return Moments(*(array[index] for array in self.arrays))

    def merge_groups(self) -> Moments:
        """Merge all groups into one, so that each array has shape (features,)."""
        return Moments(*_merge_moments(np.array(self.arrays)))

    @property
    def variance(self) -> FloatArray:
        """The maximum-likelihood variance, which is 0 where `count` is 0."""
        return divide_safely(self.sum_of_squares, self.count)

    @property
    def pooled_variance(self) -> FloatArray:
        """The within-group variance, of shape (features,)."""
        return divide_safely(self.sum_of_squares.sum(axis=0), self.count.sum(axis=0))


@np.errstate(invalid="ignore", over="ignore")
def _compute_block_moments(values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the (7, features) moments of `values`, which has shape (features, rows) and is overwritten."""
    minimum = values.min(axis=1)
    maximum = values.max(axis=1)
    is_missing = np.isnan(values) if np.isnan(minimum).any() else None
    if is_missing is not None:
        minimum = np.fmin.reduce(values, axis=1, initial=np.inf)
        maximum = np.fmax.reduce(values, axis=1, initial=-np.inf)
    minimum_count = _count_true_by_row(values == minimum[:, None], weights)
    maximum_count = _count_true_by_row(values == maximum[:, None], weights)
    if is_missing is None:
        count = np.full(len(values), values.shape[1] if weights is None else weights.sum(), float)
    else:
        count = _count_true_by_row(~is_missing, weights)
        np.putmask(values, is_missing, 0)
    total = values.sum(axis=1) if weights is None else np.einsum("fr,r->f", values, weights)
    mean = np.where(minimum == maximum, minimum, divide_safely(total, count))
    values -= mean[:, None]
    if is_missing is not None:
        np.putmask(values, is_missing, 0)
    sum_of_squares = np.einsum("fr,fr->f", values, values if weights is None else values * weights)
    return np.array([count, mean, sum_of_squares, minimum, maximum, minimum_count, maximum_count])


def _count_true_by_row(mask: BoolArray, weights: FloatArray | None) -> Array:
    if weights is not None:
        return np.asarray(np.einsum("fr,r->f", mask, weights))
    return np.asarray(np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1))


def _merge_moments(parts: FloatArray) -> FloatArray:
    """Reduce (7, parts, ...) to (7, ...) by Chan's formula, which never subtracts two large sums."""
    counts, means, sums_of_squares, minima, maxima, minimum_counts, maximum_counts = parts
    count = counts.sum(axis=0)
    minimum = minima.min(axis=0)
    maximum = maxima.max(axis=0)
    mean = np.where(minimum == maximum, minimum, divide_safely((counts * means).sum(axis=0), count))
    sum_of_squares = (sums_of_squares + counts * (means - mean) ** 2).sum(axis=0)
    minimum_count = (minimum_counts * (minima == minimum)).sum(axis=0)
    maximum_count = (maximum_counts * (maxima == maximum)).sum(axis=0)
    return np.array([count, mean, sum_of_squares, minimum, maximum, minimum_count, maximum_count])


def compute_variance_floor(moments: Moments) -> FloatArray:
    """Return the minimum variance of each class and feature, of shape (classes, features).

    It is 0 unless at least half of the class's values equal its minimum or its maximum.
    """
    pooled_variance = moments.pooled_variance
    total_variance = moments.merge_groups().variance
    floor = np.where(
        pooled_variance > 0, POOLED_VARIANCE_FLOOR * pooled_variance, TOTAL_VARIANCE_FLOOR * total_variance
    )
    is_degenerate = 2 * np.maximum(moments.minimum_count, moments.maximum_count) >= moments.count
    return np.where(is_degenerate, floor, 0)


@dataclass(frozen=True, eq=False)
class DiagonalNormal:
    """An independent normal distribution for each class and feature."""

    mean: FloatArray  # (classes, features)
    variance: FloatArray  # (classes, features)
    is_varying: BoolArray  # (features,); a constant feature is skipped

    @classmethod
    def from_moments(cls, moments: Moments, var_smoothing: float = 0.0) -> Self:
        """Build the distribution, adding `var_smoothing` times the pooled variance to every variance.

        A class without values of a feature gets the mean and variance of all classes.
        """
        merged = moments.merge_groups()
        has_values = moments.count > 0
        variance = np.maximum(moments.variance, compute_variance_floor(moments))
        variance = np.where(has_values, variance + var_smoothing * moments.pooled_variance, merged.variance)
        is_varying = variance.min(axis=0) > 0
        return cls(np.where(has_values, moments.mean, merged.mean), np.where(is_varying, variance, 1), is_varying)

    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        """Return the density of one feature at `values`, of shape (values, classes)."""
        marginal = DiagonalNormal(self.mean[:, [feature]], self.variance[:, [feature]], self.is_varying[[feature]])
        return np.exp(marginal.compute_log_density(values[:, None])[..., 0])

    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        """Return the mean and standard deviation of one feature, each of shape (classes,)."""
        return {"mean": self.mean[:, feature], "sd": np.sqrt(self.variance[:, feature]) * self.is_varying[feature]}

    def compute_log_density(self, X: FloatArray) -> FloatArray:
        """Return each value's log-density, of shape (samples, classes, features). A missing value gets 0."""
        z = np.clip((X[:, None] - self.mean) / np.sqrt(self.variance), -MAX_Z_SCORE, MAX_Z_SCORE)
        return np.asarray(np.where(np.isnan(z) | ~self.is_varying, 0, self._log_normalizer - z * z / 2))

    def compute_log_likelihood(
        self, X: FloatArray, check_non_finite: Callable[[FloatArray], None] | None = None
    ) -> FloatArray:
        """Return the sum of `compute_log_density` over features, of shape (samples, classes), by matrix products.

        `check_non_finite` is called with `X` if that is not all finite, which saves the caller a pass over it.
        """
        with np.errstate(over="ignore", invalid="ignore"):  # an overflow selects the direct sum below
            quadratic, linear, constant = self._coefficients
            # Subtracting an array of the same shape is twice as fast as broadcasting a short row.
            use_tiled = X.flags.c_contiguous and 1 < len(X) <= get_block_row_count(X.shape[1])
            offsets = X - (self._tiled_center[: len(X)] if use_tiled else self._center)
            if not np.isfinite(offsets).all():
                if check_non_finite:
                    check_non_finite(X)
                is_missing = np.isnan(offsets)
                np.putmask(offsets, is_missing, 0)
                total = constant @ (~is_missing).T.astype(float) + linear @ offsets.T
            else:
                total = constant.sum(axis=1, keepdims=True) + linear @ offsets.T
            total += quadratic @ np.square(offsets, out=offsets).T
        if self._is_ill_conditioned or not np.isfinite(total).all():
            return np.asarray(self.compute_log_density(X).sum(axis=2))
        return np.asarray(total.T)

    @cached_property
    def _log_normalizer(self) -> FloatArray:
        return np.asarray(-np.log(2 * np.pi * self.variance) / 2)

    @cached_property
    def _center(self) -> FloatArray:
        return np.asarray(np.average(self.mean, axis=0, weights=1 / self.variance))

    @cached_property
    def _tiled_center(self) -> FloatArray:
        return np.tile(self._center, (get_block_row_count(self.mean.shape[1]), 1))

    @cached_property
    def _coefficients(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The quadratic, linear and constant coefficients of the log-density as a polynomial in `x - _center`."""
        precision = 1 / self.variance
        offsets = self.mean - self._center
        constant = self._log_normalizer - offsets**2 * precision / 2
        return -precision / 2 * self.is_varying, offsets * precision * self.is_varying, constant * self.is_varying

    @cached_property
    def _is_ill_conditioned(self) -> bool:
        return bool(((self.mean - self._center) ** 2 > MAX_EXPANDED_SQUARED_Z_SCORE * self.variance).any())


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """The counts and moments that every classifier keeps of its training rows, whatever its likelihoods."""

    class_totals: FloatArray  # (classes,): the number of rows, or the sum of their weights
    moments: Moments  # (classes, features); meaningful for numeric features only
    category_counts: Mapping[int, FloatArray]  # by categorical feature: (classes, categories)
    text_features: frozenset[int] = frozenset()

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(self.class_totals)

    @property
    def feature_count(self) -> int:
        """The number of features."""
        return int(self.moments.count.shape[1])

    @cached_property
    def numeric_features(self) -> IntArray:
        """The indices of the features that are neither categorical nor text."""
        return np.delete(np.arange(self.feature_count), [*self.category_counts, *self.text_features])

    @cached_property
    def normal(self) -> DiagonalNormal:
        """The mean and floored variance of every feature."""
        return DiagonalNormal.from_moments(self.moments)

    @cached_property
    def ranges(self) -> FloatArray:
        """The minimum and maximum of each numeric feature, of shape (features, 2)."""
        merged = self.moments.merge_groups()
        return np.where(merged.count > 0, [merged.minimum, merged.maximum], 0).T

    @cached_property
    def separation(self) -> FloatArray:
        """Each feature's association with the class, from 0 to 1: η² if numeric, and Cramér's V² if categorical."""
        separation = 1 - divide_safely(self.moments.pooled_variance, self.moments.merge_groups().variance, 1.0)
        for feature, counts in self.category_counts.items():
            separation[feature] = _compute_cramers_v_squared(counts)
        return np.asarray(np.clip(separation, 0, 1))

    def find_unusual_values(self, values: FloatArray, class_indices: IntArray) -> BoolArray:
        """Flag unseen categories, and numbers that are outside their class's range and far from its mean.

        `values` and the result have shape (rows, features), and `class_indices` has shape (rows,).
        """
        lower_bounds, upper_bounds = self._usual_bounds
        return np.asarray((lower_bounds[class_indices] > values) | (upper_bounds[class_indices] < values))

    @cached_property
    def _usual_bounds(self) -> tuple[FloatArray, FloatArray]:
        normal = self.normal
        expected_max_z_score = np.sqrt(2 * np.log(self.feature_count + 1))
        radius = (UNUSUAL_Z_SCORE + expected_max_z_score) * np.sqrt(normal.variance)
        lower_bounds = np.where(normal.is_varying, np.minimum(self.moments.minimum, normal.mean - radius), -np.inf)
        upper_bounds = np.where(normal.is_varying, np.maximum(self.moments.maximum, normal.mean + radius), np.inf)
        for feature, counts in self.category_counts.items():
            lower_bounds[:, feature] = 0
            upper_bounds[:, feature] = counts.shape[1] - 1
        return lower_bounds, upper_bounds


def _compute_cramers_v_squared(counts: FloatArray) -> float:
    max_association = min(np.count_nonzero(counts.any(axis=0)), np.count_nonzero(counts.any(axis=1))) - 1
    if max_association < 1:
        return 0.0
    margin_products = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return float((divide_safely(counts**2, margin_products).sum() - 1) / max_association)
