"""Discretization of columns. Numeric bins follow quantiles, so they are robust to skew, outliers and units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, get_block_row_count, make_slices

MAX_KNOTS = 32  # per numeric column; each knot is the center of a bin
KNOT_SAMPLE_SIZE = 10_000
WIDE_KNOT_SAMPLE_SIZE = 2000  # for a table with more than MAX_NARROW_COLUMNS
MAX_NARROW_COLUMNS = 100
# Chebyshev spacing is denser in the tails, where rare classes tend to lie.
KNOT_QUANTILES = (1 - np.cos(np.pi * (np.arange(MAX_KNOTS) + 0.5) / MAX_KNOTS)) / 2
ROUNDING_THRESHOLD = 0.5 + 1e-6  # a value midway between two knots takes the lower one despite rounding error


@dataclass(frozen=True, eq=False)
class BinnedValues:
    """Values as bin indices. Both arrays have shape (columns, rows)."""

    lower_bins: IntArray  # the bin at or below the value
    fractions: FloatArray  # a numeric value's relative distance toward the next bin

    @cached_property
    def nearest_bins(self) -> IntArray:
        """The bin nearest to each value."""
        return self.lower_bins + (self.fractions > ROUNDING_THRESHOLD)

    def take_rows(self, rows: slice | IntArray) -> BinnedValues:
        """Return the values of `rows`."""
        return BinnedValues(self.lower_bins[:, rows], self.fractions[:, rows])


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of all columns, numbered consecutively.

    A numeric column has `MAX_KNOTS` bins, used or not, and a categorical column has one per category. Each is followed
    by a bin for missing values. The last bin takes the unseen categories of every column, so it is empty in training.
    """

    category_sizes: IntArray  # (columns,): the number of categories, or 0 for a numeric column
    knots: FloatArray  # (numeric columns, MAX_KNOTS): ascending, and padded with +inf

    @classmethod
    def fit(cls, values: FloatArray, category_sizes: IntArray) -> Self:
        """Select knots for (columns, rows) `values`. A column with few distinct values gets a knot at each."""
        column_count, row_count = values.shape
        sample_size = WIDE_KNOT_SAMPLE_SIZE if column_count > MAX_NARROW_COLUMNS else KNOT_SAMPLE_SIZE
        if row_count > sample_size:
            values = values.take(np.random.default_rng(0).permutation(row_count)[:sample_size], axis=1)
        ordered = np.sort(values[category_sizes == 0], axis=1)
        value_counts = np.isfinite(ordered).sum(axis=1, keepdims=True)
        quantiles = np.take_along_axis(ordered, (KNOT_QUANTILES * value_counts).astype(np.intp), axis=1)
        distinct = _drop_duplicates(np.pad(ordered, ((0, 0), (0, MAX_KNOTS)), constant_values=np.inf))
        has_many_values = np.isfinite(distinct[:, [MAX_KNOTS]])
        knots = np.where(has_many_values, _drop_duplicates(quantiles), distinct[:, :MAX_KNOTS])
        knots[np.isinf(knots[:, 0]), 0] = 0  # a column whose values are all missing
        return cls(category_sizes, knots)

    @cached_property
    def is_numeric(self) -> BoolArray:
        """Whether each column is numeric."""
        return np.asarray(self.category_sizes == 0)

    @cached_property
    def level_counts(self) -> IntArray:
        """The number of knots or categories of each column."""
        level_counts = self.category_sizes.copy()
        level_counts[self.is_numeric] = np.isfinite(self.knots).sum(axis=1)
        return level_counts

    @cached_property
    def missing_bins(self) -> IntArray:
        """Each column's bin for missing values, which is its last."""
        return np.cumsum(count_bins(self.category_sizes)) - 1

    @cached_property
    def first_bins(self) -> IntArray:
        """Each column's first bin."""
        return np.append(0, self.missing_bins[:-1] + 1)

    @cached_property
    def bin_count(self) -> int:
        """The number of bins of all columns."""
        return int(self.missing_bins[-1]) + 2

    @cached_property
    def bin_columns(self) -> IntArray:
        """Each bin's column. The bin for unseen categories belongs to the last column."""
        columns = np.arange(len(self.category_sizes))
        return np.append(np.repeat(columns, count_bins(self.category_sizes)), columns[-1])

    @cached_property
    def knot_bins(self) -> IntArray:
        """The bin of each knot, of shape (numeric columns, MAX_KNOTS)."""
        return self.first_bins[self.is_numeric, None] + np.arange(MAX_KNOTS)

    def get_level_bins(self, column: int) -> IntArray:
        """Return the bins of one column's knots or categories."""
        return np.asarray(self.first_bins[column] + np.arange(self.level_counts[column]))

    def get_knots(self, column: int) -> FloatArray:
        """Return the knots of one numeric column, without padding."""
        return np.asarray(self.knots[np.count_nonzero(self.is_numeric[:column]), : self.level_counts[column]])

    def sum_by_column(self, values: FloatArray) -> FloatArray:
        """Reduce `values` from shape (..., bins) to (..., columns)."""
        return np.add.reduceat(values, self.first_bins, axis=-1)

    def transform(self, values: FloatArray) -> BinnedValues:
        """Discretize (columns, rows) `values`. A number outside the range of the knots is clipped to it."""
        lower_bins = np.empty(values.shape, np.intp)
        fractions = np.zeros(values.shape)
        numeric = np.flatnonzero(self.is_numeric)
        for block in make_slices(len(numeric), get_block_row_count(values.shape[1]) // 4):
            columns = numeric[block]
            lower_bins[columns], fractions[columns] = _locate_between_knots(values[columns], self.knots[block])
        lower_bins[numeric] += self.first_bins[numeric, None]

        categorical = np.flatnonzero(~self.is_numeric)
        codes = values[categorical]
        is_known = (codes >= 0) & (codes < self.category_sizes[categorical, None])
        fallback_bins = np.where(np.isnan(codes), self.missing_bins[categorical, None], self.bin_count - 1)
        lower_bins[categorical] = np.where(is_known, codes + self.first_bins[categorical, None], fallback_bins)
        return BinnedValues(lower_bins, fractions)


def count_bins(category_sizes: IntArray) -> IntArray:
    """Return the number of bins of each column, including the bin for missing values."""
    return np.where(category_sizes == 0, MAX_KNOTS, category_sizes) + 1


def _drop_duplicates(ordered: FloatArray) -> FloatArray:
    """Return the distinct finite values of each sorted row, padded with +inf."""
    is_kept = np.isfinite(ordered)
    is_kept[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    return np.sort(np.where(is_kept, ordered, np.inf), axis=1)


@np.errstate(over="ignore", invalid="ignore")
def _locate_between_knots(values: FloatArray, knots: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the index of the knot at or below each value, or `MAX_KNOTS` if missing, and the fraction to the next."""
    values = np.clip(values, knots[:, :1], np.finfo(float).max)
    # A linear scan is faster than a binary search, whose branches are unpredictable.
    knot_indices = np.zeros(values.shape, np.uint8)
    for knot in knots.T[1:]:
        knot_indices += (values >= knot[:, None]).view(np.uint8)
    flat_indices = knot_indices + MAX_KNOTS * np.arange(len(knots))[:, None]
    values -= knots.take(flat_indices)
    values /= np.diff(knots, append=np.inf).take(flat_indices)
    is_missing = np.isnan(values)  # also true where the distance overflowed, which is best ignored too
    knot_indices[is_missing] = MAX_KNOTS
    values[is_missing] = 0
    return knot_indices, values
