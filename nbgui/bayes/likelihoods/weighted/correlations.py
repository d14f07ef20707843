"""The terms that involve all columns: discriminants over normal scores and category indicators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    divide_safely,
    get_block_row_count,
    group_row_indices,
    make_slices,
)
from nbgui.bayes.likelihoods.weighted.binning import BinnedValues
from nbgui.bayes.likelihoods.weighted.columns import ColumnTerms
from nbgui.bayes.likelihoods.weighted.discriminants import (
    LinearDiscriminant,
    QuadraticDiscriminant,
    Scatter,
    bisect_rows,
)

type Discriminant = LinearDiscriminant | QuadraticDiscriminant
type Clustering = list[list[IntArray]]  # the rows of each cluster of each class

MAX_INPUTS = 1000
MAX_INDICATORS = 300  # or one per column, if that is more; the most frequent bins get them
INDICATOR_SCALE = 2.0  # gives unit variance to the indicator of half of the rows
MIN_BLOCK_ROW_COUNT = 256
MAX_QUADRATIC_CLASSES = 100
MAX_BISECTION_DEPTH = 3
MAX_COVARIANCE_CELLS = 100_000  # summed over all clusters
MAX_SCORE_DEFICIT = 20.0  # in log-likelihood, relative to a discriminant's best class


@dataclass(frozen=True, eq=False)
class InputEncoder:
    """The conversion of binned values to discriminant inputs. A missing number or an unseen bin becomes the mean."""

    columns: ColumnTerms
    numeric_columns: IntArray  # each is encoded as a normal score
    indicator_bins: IntArray  # bins of categories and missing values, each encoded as a centered indicator

    @classmethod
    def fit(cls, columns: ColumnTerms, candidates: IntArray) -> Self:
        """Select at most `MAX_INPUTS` inputs from the columns in `candidates`."""
        bins = columns.bins
        totals = columns.bin_totals
        is_eligible = np.isin(bins.bin_columns, candidates) & (totals > 1) & (totals < columns.row_count)
        is_eligible[bins.knot_bins] = False
        indicator_bins = np.flatnonzero(is_eligible)
        indicator_columns = bins.bin_columns[indicator_bins]
        is_binary = columns.nonempty_bin_counts[indicator_columns] == 2
        is_redundant = is_binary & (np.diff(indicator_columns, prepend=-1) == 0)
        indicator_bins = indicator_bins[~is_redundant]

        numeric_columns = candidates[bins.is_numeric[candidates] & (bins.level_counts[candidates] > 1)]
        max_count = min(max(MAX_INDICATORS, len(candidates)), MAX_INPUTS - len(numeric_columns))
        if len(indicator_bins) > max_count:  # bins tied at the cutoff are all dropped, so that order has no effect
            cutoff = np.sort(totals[indicator_bins])[-max_count - 1]
            indicator_bins = indicator_bins[totals[indicator_bins] > cutoff]
        return cls(columns, numeric_columns, indicator_bins)

    def __len__(self) -> int:
        return len(self.numeric_columns) + len(self.indicator_bins)

    @cached_property
    def indicator_columns(self) -> IntArray:
        """The column of each of `indicator_bins`."""
        return self.columns.bins.bin_columns[self.indicator_bins]

    def transform(self, binned: BinnedValues) -> FloatArray:
        """Return the inputs, of shape (rows, inputs): normal scores first, and then indicators."""
        inputs = np.empty((len(self), binned.lower_bins.shape[1]))
        scores, indicators = np.split(inputs, [len(self.numeric_columns)])

        lower_bins = binned.lower_bins[self.numeric_columns]
        slopes = np.diff(self._normal_scores, append=0)
        np.multiply(slopes.take(lower_bins), binned.fractions[self.numeric_columns], out=scores)
        scores += self._normal_scores.take(lower_bins)

        row_bins = binned.lower_bins[self.indicator_columns]
        frequencies = self.columns.bin_totals[self.indicator_bins, None] / self.columns.row_count
        np.subtract(row_bins == self.indicator_bins[:, None], frequencies, out=indicators)
        indicators *= (INDICATOR_SCALE * self.columns.is_seen).take(row_bins)
        return inputs.T

    @cached_property
    def _normal_scores(self) -> FloatArray:
        """The centered normal quantile of each bin's mid-rank. A nearly constant column has a small variance."""
        bins = self.columns.bins
        totals = self.columns.bin_totals[bins.knot_bins]
        frequencies = divide_safely(totals, totals.sum(axis=1, keepdims=True))
        ranks = np.clip(frequencies.cumsum(axis=1) - frequencies / 2, 0, 1)
        knot_scores = 4.91 * (ranks**0.14 - (1 - ranks) ** 0.14)  # Tukey's approximation of the normal quantile
        knot_scores -= (frequencies * knot_scores).sum(axis=1, keepdims=True)
        scores = np.zeros(bins.bin_count)
        scores[bins.knot_bins] = knot_scores
        return scores


@dataclass(frozen=True, eq=False)
class CorrelationTerms:
    """Up to three discriminants: a linear one, a quadratic one, and a quadratic one over clusters of each class."""

    encoder: InputEncoder
    discriminants: tuple[Discriminant, ...]

    @classmethod
    def fit(
        cls,
        encoder: InputEncoder,
        binned: BinnedValues,
        y: IntArray,
        rows: IntArray,
        fold_indices: IntArray | None = None,
    ) -> tuple[Self, FloatArray]:
        """Return the discriminants, and the (classes, rows, discriminants) held-out terms of `rows`.

        Each row is held out alone or, if there are `fold_indices`, together with its fold.
        """
        class_count = len(encoder.columns.counts)
        if len({*encoder.indicator_columns, *encoder.numeric_columns}) < 2:
            return cls(encoder, ()), np.zeros((class_count, len(rows), 0), np.float32)
        inputs = np.empty((len(y), len(encoder)), np.float32)
        for block in make_slices(len(y), max(get_block_row_count(len(encoder)), MIN_BLOCK_ROW_COUNT)):
            inputs[block] = encoder.transform(binned.take_rows(block))

        rows_by_class = group_row_indices(y, class_count)
        scatter = Scatter.from_clusters(inputs, rows_by_class)
        axes: FloatArray = np.zeros((0, 0))
        if len(encoder.numeric_columns) > 1 and class_count <= MAX_QUADRATIC_CLASSES:
            axes = scatter.compute_principal_axes(len(encoder.numeric_columns))
        points = inputs[:, : len(axes)] @ axes.astype(np.float32)
        clusterings = _make_clusterings(points, rows_by_class) if len(axes) else []

        def fit_discriminants(
            scatter: Scatter, clusterings: list[Clustering], rows: IntArray
        ) -> list[tuple[Discriminant, FloatArray]]:
            quadratic = [QuadraticDiscriminant.fit(axes, points, clustering, rows) for clustering in clusterings]
            return [LinearDiscriminant.fit(scatter, rows), *quadratic]

        if fold_indices is None:
            results = fit_discriminants(scatter, clusterings, rows)
            scores = [held_out_scores for _, held_out_scores in results]
        else:
            no_rows = rows[:0]
            results = fit_discriminants(scatter, clusterings, no_rows)
            scores = [np.empty((len(rows), class_count)) for _ in results]
            for fold in np.unique(fold_indices[rows]):
                is_training = fold_indices != fold
                fold_scatter = Scatter.from_clusters(inputs, _restrict_clusters(rows_by_class, is_training))
                fold_clusterings = [
                    [_restrict_clusters(clusters, is_training) for clusters in clustering] for clustering in clusterings
                ]
                is_tested = ~is_training[rows]
                for index, (discriminant, _) in enumerate(fit_discriminants(fold_scatter, fold_clusterings, no_rows)):
                    scores[index][is_tested] = discriminant.compute_scores(inputs[rows[is_tested]])
        terms = np.stack([clip_scores(item).T for item in scores], axis=2, dtype=np.float32)
        return cls(encoder, tuple(discriminant for discriminant, _ in results)), terms

    def __len__(self) -> int:
        return len(self.discriminants)

    def take_discriminants(self, indices: IntArray) -> CorrelationTerms:
        """Return the discriminants at `indices`."""
        return CorrelationTerms(self.encoder, tuple(self.discriminants[index] for index in indices))

    def compute_terms(self, binned: BinnedValues) -> list[FloatArray]:
        """Return the (rows, classes) term of each discriminant."""
        inputs = self.encoder.transform(binned)
        return [clip_scores(discriminant.compute_scores(inputs)) for discriminant in self.discriminants]


def _make_clusterings(points: FloatArray, rows_by_class: list[IntArray]) -> list[Clustering]:
    """Return the clustering with one cluster per class and, if any class can be bisected, a finer one."""
    max_cluster_count = MAX_COVARIANCE_CELLS / (len(rows_by_class) * points.shape[1] ** 2)
    max_depth = int(np.clip(np.log2(max_cluster_count), 0, MAX_BISECTION_DEPTH))
    unsplit = [[rows] for rows in rows_by_class]
    bisected = [bisect_rows(points, rows, max_depth) for rows in rows_by_class]
    return [unsplit, bisected] if max(map(len, bisected)) > 1 else [unsplit]


def _restrict_clusters(clusters: list[IntArray], is_kept: BoolArray) -> list[IntArray]:
    return [rows[is_kept[rows]] for rows in clusters]


def clip_scores(scores: FloatArray) -> FloatArray:
    """Subtract each row's maximum from (rows, classes) `scores`, and clip them at `-MAX_SCORE_DEFICIT`."""
    scores = np.asfortranarray(scores)
    return np.asarray(np.maximum(scores - scores.max(axis=1, keepdims=True), -MAX_SCORE_DEFICIT))
