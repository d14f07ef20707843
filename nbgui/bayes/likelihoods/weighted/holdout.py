"""Terms of training rows that are computed without those rows, so that the learned weights do not overtrust them.

Independent rows are left out one at a time, in closed form. Rows in groups are cross-fitted instead: a row's terms come
from the folds that contain no row of its group.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import override

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, group_row_indices
from nbgui.bayes.likelihoods.weighted.binning import BinnedValues, Bins
from nbgui.bayes.likelihoods.weighted.columns import ColumnTerms, HeldOutTable
from nbgui.bayes.likelihoods.weighted.correlations import CorrelationTerms, InputEncoder
from nbgui.bayes.likelihoods.weighted.pairs import PairTerms
from nbgui.bayes.splits import Splits

GROUP_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class RowHoldout:
    """Leave-one-out terms. Arguments named `rows` index `y`, and arrays over all rows have them on the last axis."""

    y: IntArray
    class_count: int

    def count_class_parts(self) -> IntArray:
        """Return the number of separately held-out parts that contain each class."""
        return np.bincount(self.y, minlength=self.class_count)

    def compute_design_effect(self, rows: IntArray | slice = slice(None)) -> float:
        """Return the number of `rows` that are worth one independent row."""
        return 1.0

    def get_groups(self, rows: IntArray) -> IntArray | None:
        """Return consecutive indices of the groups of `rows`, or None if the rows are independent."""
        return None

    def fit_columns(self, bins: Bins, binned: BinnedValues) -> tuple[ColumnTerms, HeldOutTable, FloatArray]:
        """Return the column terms, their held-out table, and each column's held-out gain in log-likelihood."""
        columns = ColumnTerms.fit(bins, binned, self.y, self.class_count)
        return columns, columns.leave_one_out, columns.gains

    def locate_cells(self, columns: ColumnTerms, binned: BinnedValues, rows: IntArray) -> IntArray:
        """Return the (columns, rows) cells of `rows` in the table of `fit_columns`."""
        return binned.nearest_bins.take(rows, axis=1)

    def fit_correlations(
        self, encoder: InputEncoder, binned: BinnedValues, rows: IntArray
    ) -> tuple[CorrelationTerms, FloatArray]:
        """Return the discriminants, and the (classes, rows, discriminants) held-out terms of `rows`."""
        return CorrelationTerms.fit(encoder, binned, self.y, rows)

    def compute_pair_terms(self, pairs: PairTerms, levels: IntArray, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the (classes, rows, pairs) held-out terms of `rows`, and each pair's held-out dependence."""
        return pairs.compute_leave_one_out_terms(levels.take(rows, axis=1), self.y[rows]), pairs.compute_dependence()


@dataclass(frozen=True, eq=False)
class GroupHoldout(RowHoldout):
    """Terms that are cross-fitted on folds of whole groups."""

    groups: IntArray  # (rows,), with at least two distinct values

    @cached_property
    def fold_indices(self) -> IntArray:
        """Each row's fold."""
        return next(Splits(GROUP_FOLD_COUNT).assign_folds(self.y, self.class_count, self.groups)).astype(np.intp)

    @cached_property
    def rows_by_fold(self) -> list[IntArray]:
        """The rows of each fold."""
        return group_row_indices(self.fold_indices, int(self.fold_indices.max()) + 1)

    @override
    def count_class_parts(self) -> IntArray:
        classes_by_fold = [np.unique(self.y[rows]) for rows in self.rows_by_fold]
        return np.bincount(np.concatenate(classes_by_fold), minlength=self.class_count)

    @override
    def compute_design_effect(self, rows: IntArray | slice = slice(None)) -> float:
        return estimate_design_effect(self.y[rows], self.groups[rows])

    @override
    def get_groups(self, rows: IntArray) -> IntArray:
        return np.unique(self.groups[rows], return_inverse=True)[1]

    @override
    def fit_columns(self, bins: Bins, binned: BinnedValues) -> tuple[ColumnTerms, HeldOutTable, FloatArray]:
        return ColumnTerms.cross_fit(
            bins, binned, self.y, self.class_count, self.fold_indices, self.compute_design_effect()
        )

    @override
    def locate_cells(self, columns: ColumnTerms, binned: BinnedValues, rows: IntArray) -> IntArray:
        return binned.nearest_bins.take(rows, axis=1) + columns.bins.bin_count * self.fold_indices[rows]

    @override
    def fit_correlations(
        self, encoder: InputEncoder, binned: BinnedValues, rows: IntArray
    ) -> tuple[CorrelationTerms, FloatArray]:
        return CorrelationTerms.fit(encoder, binned, self.y, rows, self.fold_indices)

    @override
    def compute_pair_terms(self, pairs: PairTerms, levels: IntArray, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        terms = np.empty((self.class_count, len(rows), len(pairs)), np.float32)
        dependence = np.zeros(len(pairs))
        for fold, fold_rows in enumerate(self.rows_by_fold):
            counts = PairTerms.fit(pairs.columns, pairs.column_pairs, levels[:, fold_rows], self.y[fold_rows]).counts
            remaining = replace(pairs, counts=pairs.counts - counts)
            indices = np.flatnonzero(self.fold_indices[rows] == fold)
            terms[:, indices] = remaining.compute_terms(levels[:, rows[indices]]).T
            dependence += remaining.compute_dependence(counts)
        return terms, dependence / self.compute_design_effect()


def make_holdout(y: IntArray, class_count: int, groups: IntArray | None) -> RowHoldout:
    """Return a `GroupHoldout` if there are several `groups` and any has several rows, and otherwise a `RowHoldout`."""
    if groups is not None:
        distinct_groups, groups = np.unique(groups, return_inverse=True)
        if 1 < len(distinct_groups) < len(y):
            return GroupHoldout(y, class_count, groups)
    return RowHoldout(y, class_count)


def estimate_design_effect(y: IntArray, groups: IntArray) -> float:
    """Return the factor, at least 1, by which `groups` inflate the variance of the class frequencies of `y`.

    It is about the group size if each group has one class, and 1 if classes are independent of groups.
    """
    frequencies = np.bincount(y) / len(y)
    sizes = np.bincount(groups)
    _, cell_counts = np.unique(groups * len(frequencies) + y, return_counts=True)
    # The sum over groups of |class counts - size × frequencies|², expanded so that it needs no dense table.
    group_squares = (
        cell_counts @ cell_counts - 2 * sizes[groups] @ frequencies[y] + sizes @ sizes * (frequencies**2).sum()
    )
    row_squares = len(y) * (1 - (frequencies**2).sum())
    return max(float(group_squares / row_squares), 1.0) if row_squares else 1.0
