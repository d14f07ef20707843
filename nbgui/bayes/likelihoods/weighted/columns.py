"""The term of each column, log p(x | y) - log p(x), from smoothed counts by class and bin."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, divide_safely
from nbgui.bayes.likelihoods.weighted.binning import MAX_KNOTS, BinnedValues, Bins

PSEUDO_COUNT = 3.0  # added to each bin, in proportion to the class frequencies
BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # in knots; the first leaves the counts almost unchanged
DEFAULT_BANDWIDTH_FRACTION = 1 / 12  # of the column's number of knots
BANDWIDTH_PENALTY = 2.0  # in log-likelihood, for each doubling or halving of the default bandwidth
MAX_KERNEL_RADIUS = 6  # bandwidths; smaller kernel values are negligible, and subnormal ones are slow
PLOT_BANDWIDTH = 2.0  # in mean distances to the adjacent knots
MAX_PLOT_BANDWIDTH = 4.0  # in distances to the nearer adjacent knot, so that an outlier widens no other kernel


@dataclass(frozen=True, eq=False)
class HeldOutTable:
    """The terms of training rows, from counts that exclude them. Both arrays have shape (classes, cells)."""

    true_class_terms: FloatArray
    other_class_terms: FloatArray

    def gather_terms(self, cells: IntArray, y: IntArray) -> FloatArray:
        """Look up (terms, rows) `cells`, returning shape (classes, rows, terms)."""
        cells = np.ascontiguousarray(cells.T)
        terms = self.other_class_terms.astype(np.float32).take(cells, axis=1)
        terms[y, np.arange(len(y))] = self.true_class_terms.take(cells + self.true_class_terms.shape[1] * y[:, None])
        return terms


@dataclass(frozen=True, eq=False)
class ColumnTerms:
    """The counts of every column, and the log-ratios that follow from them."""

    bins: Bins
    counts: FloatArray  # (classes, bins)
    bandwidths: FloatArray  # (numeric columns,): of the smoothing along each column's knots

    @classmethod
    def fit(cls, bins: Bins, binned: BinnedValues, y: IntArray, class_count: int) -> Self:
        """Count the rows, and select each numeric column's bandwidth by penalized leave-one-out likelihood."""
        cells = binned.nearest_bins + bins.bin_count * y
        counts = np.bincount(cells.ravel(), minlength=class_count * bins.bin_count).reshape(class_count, -1)
        knot_counts = counts[:, bins.knot_bins].astype(np.float32)
        class_totals = np.bincount(y, minlength=class_count)[:, None, None].astype(np.float32)
        scores = []
        for bandwidth in BANDWIDTHS:
            terms = _compute_true_class_terms(_smooth_along_knots(knot_counts, bandwidth), class_totals)
            scores.append((knot_counts * terms).sum(axis=(0, 2), dtype=float))
        return cls(bins, counts.astype(float), _select_bandwidths(bins, np.array(scores)))

    @classmethod
    def cross_fit(
        cls,
        bins: Bins,
        binned: BinnedValues,
        y: IntArray,
        class_count: int,
        fold_indices: IntArray,
        design_effect: float,
    ) -> tuple[Self, HeldOutTable, FloatArray]:
        """Count the rows like `fit`, but hold out whole folds, and divide log-likelihoods by `design_effect`.

        Also return the table of the other folds' terms, whose cells are `fold × bin_count + bin`, and each column's
        held-out gain.
        """
        fold_count = int(fold_indices.max()) + 1
        cells = binned.nearest_bins + bins.bin_count * (fold_indices * class_count + y)
        flat_counts = np.bincount(cells.ravel(), minlength=fold_count * class_count * bins.bin_count)
        fold_counts: Array = flat_counts.reshape(fold_count, class_count, -1).astype(np.float32)
        counts = fold_counts.sum(axis=0)

        def cross_fit_bandwidths(bandwidths: FloatArray) -> tuple[FloatArray, FloatArray]:
            terms = np.array([cls(bins, counts - held_out, bandwidths).log_ratios for held_out in fold_counts])
            return terms, bins.sum_by_column(np.einsum("fcb,fcb->b", fold_counts, terms)) / design_effect

        scores = [cross_fit_bandwidths(np.full(len(bins.knots), bandwidth))[1] for bandwidth in BANDWIDTHS]
        bandwidths = _select_bandwidths(bins, np.array(scores)[:, bins.is_numeric])
        terms, gains = cross_fit_bandwidths(bandwidths)
        table = terms.swapaxes(0, 1).reshape(class_count, -1)
        return cls(bins, counts.astype(float), bandwidths), HeldOutTable(table, table), gains

    @cached_property
    def class_totals(self) -> FloatArray:
        """The number of rows of each class, of shape (classes, 1)."""
        return np.asarray(self.counts[:, : self.bins.missing_bins[0] + 1].sum(axis=1, keepdims=True))

    @cached_property
    def row_count(self) -> float:
        """The number of counted rows."""
        return float(self.class_totals.sum())

    @cached_property
    def bin_totals(self) -> FloatArray:
        """The number of rows in each bin."""
        return np.asarray(self.counts.sum(axis=0))

    @cached_property
    def nonempty_bin_counts(self) -> FloatArray:
        """The number of each column's bins that contain rows, which is 1 for a constant column."""
        return self.bins.sum_by_column((self.bin_totals > 0).astype(float))

    @cached_property
    def is_seen(self) -> BoolArray:
        """By bin: False for a category, or a column's missing value, that no counted row has."""
        is_seen = self.bin_totals > 0
        is_seen[self.bins.knot_bins] = True
        return is_seen

    @cached_property
    def log_ratios(self) -> FloatArray:
        """The terms log p(bin | y) - log p(bin), of shape (classes, bins). They are 0 for an unseen bin."""
        counts = self._smoothed_counts
        return _compute_log_ratios(counts, counts.sum(axis=0), self.class_totals / self.row_count)

    @cached_property
    def leave_one_out(self) -> HeldOutTable:
        """The terms of a counted row after it is removed from the counts."""
        counts = self._smoothed_counts
        class_fractions = self.class_totals / max(self.row_count - 1, 1)
        other_class_terms = _compute_log_ratios(counts, np.maximum(counts.sum(axis=0) - 1, 0), class_fractions)
        return HeldOutTable(_compute_true_class_terms(counts, self.class_totals), other_class_terms)

    @cached_property
    def gains(self) -> FloatArray:
        """Each column's leave-one-out log-likelihood minus that of the prior."""
        return self.bins.sum_by_column((self.counts * self.leave_one_out.true_class_terms).sum(axis=0))

    def compute_level_probabilities(self, column: int) -> FloatArray:
        """Return the smoothed P(level | y) of one column's knots or categories, of shape (levels, classes)."""
        level_bins = self.bins.get_level_bins(column)
        masses = (self.bin_totals[level_bins] * np.exp(self.log_ratios[:, level_bins])).T
        return divide_safely(masses, masses.sum(axis=0))

    @np.errstate(over="ignore")
    def compute_numeric_density(self, column: int, values: FloatArray) -> FloatArray:
        """Return p(value | y) for plots, of shape (values, classes): the column's density times each class's ratio."""
        knots = self.bins.get_knots(column)
        if len(knots) < 2:
            return np.ones((len(values), len(self.counts)))
        steps = np.pad(np.diff(knots), 1, mode="edge")
        bandwidths = np.minimum(
            PLOT_BANDWIDTH * (steps[:-1] + steps[1:]) / 2, MAX_PLOT_BANDWIDTH * np.minimum(steps[:-1], steps[1:])
        )
        bandwidths *= len(knots) / MAX_KNOTS  # a few knots are discrete values, and get narrow peaks
        kernels = np.exp(-(((values[:, None] - knots) / bandwidths) ** 2) / 2) / (bandwidths * np.sqrt(2 * np.pi))
        level_bins = self.bins.get_level_bins(column)
        marginal_density = kernels @ divide_safely(self.bin_totals[level_bins], self.bin_totals[level_bins].sum())
        ratios = np.exp([np.interp(values, knots, log_ratios) for log_ratios in self.log_ratios[:, level_bins]])
        return np.asarray((marginal_density * ratios).T)

    @cached_property
    def _smoothed_counts(self) -> FloatArray:
        counts = self.counts.copy()
        for bandwidth in set(self.bandwidths.tolist()):
            knot_bins = self.bins.knot_bins[self.bandwidths == bandwidth]
            counts[:, knot_bins] = _smooth_along_knots(counts[:, knot_bins], bandwidth)
        return counts


def select_top_columns(candidates: IntArray, gains: FloatArray, max_count: int) -> IntArray:
    """Return all `candidates` if there are at most `max_count`, and otherwise those whose gains most exceed chance."""
    if len(candidates) <= max_count:
        return candidates
    top_columns = candidates[np.argsort(-gains[candidates], kind="stable")[:max_count]]
    return np.sort(top_columns[gains[top_columns] > np.log(len(candidates))])


def make_gaussian_kernel(size: int, bandwidth: float) -> FloatArray:
    """Return the (size, size) matrix that smooths counts along `size` bins, with ones on its diagonal."""
    distances = (np.arange(size)[:, None] - np.arange(size)) / bandwidth
    return np.where(np.abs(distances) < MAX_KERNEL_RADIUS, np.exp(-(distances**2) / 2), 0)


def _smooth_along_knots(counts: FloatArray, bandwidth: float) -> FloatArray:
    """Smooth `counts`, of shape (..., MAX_KNOTS), along the last axis."""
    kernel = make_gaussian_kernel(MAX_KNOTS, bandwidth).astype(counts.dtype)
    return np.asarray((counts.reshape(-1, MAX_KNOTS) @ kernel).reshape(counts.shape))


def _select_bandwidths(bins: Bins, scores: FloatArray) -> FloatArray:
    """Return each numeric column's best bandwidth, from held-out log-likelihoods of shape (BANDWIDTHS, columns)."""
    penalty = max(BANDWIDTH_PENALTY, np.log(len(bins.level_counts)))  # among many columns, some gain by chance
    # The default is rounded to one of BANDWIDTHS, or two would have the same penalty.
    log_defaults = np.rint(np.log2(DEFAULT_BANDWIDTH_FRACTION * bins.level_counts[bins.is_numeric]))
    distances = np.abs(np.log2(BANDWIDTHS)[:, None] - np.maximum(log_defaults, np.log2(BANDWIDTHS[0])))
    return np.take(BANDWIDTHS, np.argmax(scores - penalty * distances, axis=0))


def _compute_log_ratios(counts: FloatArray, bin_totals: FloatArray, class_fractions: FloatArray) -> FloatArray:
    """Return log P(y | bin) - log P(y), with P(y | bin) = (count + PSEUDO_COUNT × P(y)) / (total + PSEUDO_COUNT)."""
    return np.log((counts * divide_safely(1, class_fractions) + PSEUDO_COUNT) / (bin_totals + PSEUDO_COUNT))


def _compute_true_class_terms(counts: FloatArray, class_totals: FloatArray) -> FloatArray:
    """Return the log-ratio of each class and bin after removing one row of that class from that bin."""
    class_fractions = (class_totals - 1) / max(float(class_totals.sum()) - 1, 1)
    return _compute_log_ratios(np.maximum(counts - 1, 0), np.maximum(counts.sum(axis=0) - 1, 0), class_fractions)
