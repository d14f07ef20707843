"""The interaction term of a pair of columns, log p(a, b | y) - log p(a | y) p(b | y), and the selection of pairs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, get_block_row_count, make_slices
from nbgui.bayes.likelihoods.weighted.columns import ColumnTerms, HeldOutTable, make_gaussian_kernel
from nbgui.bayes.likelihoods.weighted.solver import Solution

# A pair is counted on coarse levels, into which each column's bins are merged.
VALUE_LEVEL_COUNT = 9  # odd, so that no knot lies on the boundary between two levels
MISSING_LEVEL = VALUE_LEVEL_COUNT
UNSEEN_LEVEL = VALUE_LEVEL_COUNT + 1
LEVEL_COUNT = VALUE_LEVEL_COUNT + 2
CELL_COUNT = LEVEL_COUNT * LEVEL_COUNT
BANDWIDTH = 0.6  # of the smoothing along a numeric column's levels
MIN_SMOOTHED_KNOTS = 4  # a numeric column with fewer knots is not smoothed
PSEUDO_COUNT = 2.0  # added to both the observed count and the count expected under independence

MAX_SCREENED_CELLS = 4_000_000  # rows, or count cells, summed over the screened pairs
MAX_CANDIDATES = 120
MAX_CANDIDATE_TERMS = 4_000_000  # summed over tuning rows and classes
MAX_PAIRS = 30
STRONG_DEPENDENCE = 5.0  # in log-likelihood
MIN_Z_SCORE = 0.5  # of a strongly dependent pair
FALSE_DISCOVERY_RATE = 0.2


def map_bins_to_levels(columns: ColumnTerms) -> IntArray:
    """Return each bin's coarse level. Adjacent knots are merged, and so are a large column's rarer categories."""
    bins = columns.bins
    offsets = np.arange(bins.bin_count) - bins.first_bins[bins.bin_columns]
    level_counts = bins.level_counts[bins.bin_columns]
    is_category = ~bins.is_numeric[bins.bin_columns] & (offsets < level_counts)
    by_descending_frequency = np.lexsort((-columns.bin_totals * is_category, bins.bin_columns))
    levels = np.empty(bins.bin_count, np.uint8)
    levels[by_descending_frequency] = np.minimum(offsets, VALUE_LEVEL_COUNT - 1)
    merged = np.where(level_counts > VALUE_LEVEL_COUNT, (offsets + 0.5) * VALUE_LEVEL_COUNT / level_counts, offsets)
    levels[bins.knot_bins] = np.minimum(merged[bins.knot_bins], VALUE_LEVEL_COUNT - 1)
    levels[bins.missing_bins] = MISSING_LEVEL
    levels[~columns.is_seen] = UNSEEN_LEVEL
    return levels


@dataclass(frozen=True, eq=False)
class PairTerms:
    """The contingency tables of some pairs of columns. Arguments named `levels` have shape (columns, rows)."""

    columns: ColumnTerms
    column_pairs: IntArray  # (pairs, 2)
    counts: FloatArray  # (classes, pairs, LEVEL_COUNT, LEVEL_COUNT)

    @classmethod
    def fit(cls, columns: ColumnTerms, column_pairs: IntArray, levels: IntArray, y: IntArray) -> Self:
        """Count the rows in each cell of each pair."""
        class_count = len(columns.counts)
        counts = np.empty((class_count, len(column_pairs), LEVEL_COUNT, LEVEL_COUNT), np.float32)
        for block in make_slices(len(column_pairs), get_block_row_count(len(y)) // 4):
            cells_per_class = CELL_COUNT * (block.stop - block.start)
            cells = _compute_cell_indices(column_pairs[block], levels)
            cells += cells_per_class * y
            block_counts = np.bincount(cells.ravel(), minlength=class_count * cells_per_class)
            counts[:, block] = block_counts.reshape(class_count, -1, LEVEL_COUNT, LEVEL_COUNT)
        return cls(columns, column_pairs, counts)

    def __len__(self) -> int:
        return len(self.column_pairs)

    def take_pairs(self, indices: IntArray) -> PairTerms:
        """Return the pairs at `indices`."""
        return PairTerms(self.columns, self.column_pairs[indices], self.counts[:, indices])

    def compute_dependence(self, test_counts: FloatArray | None = None) -> FloatArray:
        """Return each pair's held-out log-likelihood ratio against independence within each class.

        It is that of the rows in `test_counts`, or by default of the counted rows, each left out in turn.
        """
        first_margin, second_margin, totals = _compute_margins(self.counts)
        training_counts = np.maximum(self.counts - 1, 0) if test_counts is None else self.counts
        log_ratios = np.log((training_counts + 1) / (first_margin / totals * second_margin + 1))
        weighted_ratios = (self.counts if test_counts is None else test_counts) * log_ratios
        return np.asarray(weighted_ratios.sum(axis=(0, 2, 3), dtype=float))

    @cached_property
    def log_ratios(self) -> FloatArray:
        """The term of each cell, of shape (pairs × CELL_COUNT, classes)."""
        return np.ascontiguousarray(_compute_log_ratios(*self._smoothed_counts).T, float)

    def locate_cells(self, levels: IntArray) -> IntArray:
        """Return the (pairs, rows) indices into `log_ratios`."""
        return _compute_cell_indices(self.column_pairs, levels)

    def compute_terms(self, levels: IntArray) -> FloatArray:
        """Return the terms, of shape (pairs, rows, classes)."""
        return self.log_ratios.take(self.locate_cells(levels), axis=0)

    def compute_leave_one_out_terms(self, levels: IntArray, y: IntArray) -> FloatArray:
        """Return the (classes, rows, pairs) terms of counted rows, each removed from the counts."""
        counts, first_margin, second_margin, totals = (np.maximum(array - 1, 0) for array in self._smoothed_counts)
        true_class_terms = _compute_log_ratios(counts, first_margin, second_margin, np.maximum(totals, 1))
        table = HeldOutTable(true_class_terms, _compute_log_ratios(*self._smoothed_counts))
        return table.gather_terms(self.locate_cells(levels), y)

    @cached_property
    def _smoothed_counts(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """The smoothed cell counts, their two margins, and the class totals."""
        bins = self.columns.bins
        kernels = np.array([np.eye(LEVEL_COUNT), np.eye(LEVEL_COUNT)], np.float32)
        kernels[1, :VALUE_LEVEL_COUNT, :VALUE_LEVEL_COUNT] = make_gaussian_kernel(VALUE_LEVEL_COUNT, BANDWIDTH)
        is_smoothed = bins.is_numeric & (bins.level_counts >= MIN_SMOOTHED_KNOTS)
        first_kernels, second_kernels = kernels[is_smoothed.astype(np.intp)[self.column_pairs.T]]
        first_margin, second_margin, totals = _compute_margins(self.counts)
        counts = first_kernels @ self.counts @ second_kernels
        return counts, first_kernels @ first_margin, second_margin @ second_kernels, totals


def _compute_cell_indices(column_pairs: IntArray, levels: IntArray) -> IntArray:
    """Return the (pairs, rows) cell indices, numbered consecutively over all pairs."""
    cells = levels[column_pairs[:, 0]] * LEVEL_COUNT + levels[column_pairs[:, 1]]
    return np.asarray(cells + CELL_COUNT * np.arange(len(column_pairs))[:, None])


def _compute_margins(counts: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    first_margin = np.einsum("cpab->cpa", counts)[..., None]
    second_margin = np.einsum("cpab->cpb", counts)[:, :, None]
    return first_margin, second_margin, np.maximum(second_margin.sum(axis=3, keepdims=True), 1)


def _compute_log_ratios(
    counts: FloatArray, first_margin: FloatArray, second_margin: FloatArray, totals: FloatArray
) -> FloatArray:
    """Return the log of each observed count over its expectation under independence, of shape (classes, cells)."""
    expected_counts = first_margin / totals * second_margin
    return np.log((counts + PSEUDO_COUNT) / (expected_counts + PSEUDO_COUNT)).reshape(len(counts), -1)


def screen_pairs(columns: ColumnTerms, ranked_columns: IntArray, levels: IntArray, y: IntArray) -> tuple[IntArray, int]:
    """Return the most dependent pairs of the leading `ranked_columns`, and the number of pairs that were screened.

    `levels` and `y` are those of the tuning rows. The pairs have shape (pairs, 2).
    """
    class_count = len(columns.counts)
    column_count = math.isqrt(2 * MAX_SCREENED_CELLS // max(len(y), class_count * CELL_COUNT))
    top_columns = np.sort(ranked_columns[:column_count])
    column_pairs = top_columns[np.column_stack(np.triu_indices(len(top_columns), 1))]
    max_count = min(MAX_CANDIDATES, MAX_CANDIDATE_TERMS // (class_count * len(y)))
    if len(column_pairs) <= max_count:
        return column_pairs, len(column_pairs)
    dependence = PairTerms.fit(columns, column_pairs, levels, y).compute_dependence()
    return column_pairs[np.argsort(-dependence, kind="stable")[:max_count]], len(column_pairs)


def select_pairs(terms: FloatArray, dependence: FloatArray, solution: Solution, test_count: int) -> IntArray:
    """Return the indices of the candidates that pass a score test against `solution`, by descending z-score.

    Parameters
    ----------
    terms : ndarray of shape (classes, rows, candidates)
        The held-out terms of the rows of `solution`.
    dependence : ndarray of shape (candidates,)
        The result of `PairTerms.compute_dependence`.
    solution : Solution
        The model without pair terms.
    test_count : int
        The number of screened pairs, for the multiple testing correction.
    """
    row_scores = solution.problem.select_true_class(terms) - solution.compute_expectation(terms)
    row_scores = solution.problem.sum_within_groups(row_scores)
    variance = 2 * np.einsum("rp,rp->p", row_scores, row_scores, dtype=float)  # doubled: rows of a cell are correlated
    z_scores = row_scores.sum(axis=0, dtype=float) / np.sqrt(variance + 1)
    order = np.argsort(-z_scores, kind="stable")
    # A strongly dependent pair needs only a small z-score. Any other must be a significant discovery.
    is_selected = (dependence > STRONG_DEPENDENCE) & (z_scores > MIN_Z_SCORE)
    is_selected[order[: _count_discoveries(z_scores[order], test_count)]] = True
    return np.asarray(order[is_selected[order]][:MAX_PAIRS])


def _count_discoveries(descending_z_scores: FloatArray, test_count: int) -> int:
    """Return the number of leading z-scores that the Benjamini-Hochberg procedure accepts."""
    p_values = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in descending_z_scores])
    accepted = np.flatnonzero(p_values * test_count <= FALSE_DISCOVERY_RATE * np.arange(1, len(p_values) + 1))
    return int(accepted.max(initial=-1)) + 1
