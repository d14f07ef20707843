"""Bins, and the column, pair and discriminant terms. Each closed-form leave-one-out term must match refitting."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp
from scipy.stats import multivariate_normal

from nbgui.bayes.arrays import group_row_indices
from nbgui.bayes.likelihoods.weighted.binning import MAX_KNOTS, Bins
from nbgui.bayes.likelihoods.weighted.columns import ColumnTerms
from nbgui.bayes.likelihoods.weighted.correlations import InputEncoder
from nbgui.bayes.likelihoods.weighted.discriminants import (
    POOLED_PSEUDO_COUNT,
    LinearDiscriminant,
    QuadraticDiscriminant,
    Scatter,
    bisect_rows,
)
from nbgui.bayes.likelihoods.weighted.pairs import UNSEEN_LEVEL, PairTerms, map_bins_to_levels

RNG = np.random.default_rng(0)
ROWS = np.arange(90)
Y = ROWS % 3
POINTS = RNG.normal(size=(90, 4)) + 0.7 * RNG.normal(size=(3, 4))[Y]
VALUES = np.vstack([POINTS.T[:2], (Y + RNG.integers(0, 2, 90)) % 4])
VALUES[0, ::9] = np.nan
BINS = Bins.fit(VALUES, np.array([0, 0, 4]))
BINNED = BINS.transform(VALUES)
COLUMNS = ColumnTerms.fit(BINS, BINNED, Y, 3)


def fit_columns(values, category_sizes, y=None):
    bins = Bins.fit(values, np.array(category_sizes))
    return ColumnTerms.fit(bins, bins.transform(values), np.arange(values.shape[1]) % 2 if y is None else y, 2)


def compute_scatter_without_row(row, clusters):
    """Return each cluster's mean and scatter matrix without `row`, which may be None."""
    parts = [POINTS[rows[rows != row]] for rows in clusters]
    return [part.mean(axis=0) for part in parts], np.array([np.cov(part.T) * (len(part) - 1) for part in parts])


def test_transform_locates_bins_and_fractions():
    bins = Bins.fit(np.array([[0, 1, 2, 1, 1], [10, 20, np.nan, 60, 20]]), np.array([3, 0]))
    binned = bins.transform(np.array([[2, np.nan, -1, 3, 0, 1], [-5, 15, 50, 1e308, np.nan, 20]]))
    unseen_bin = bins.bin_count - 1
    assert binned.lower_bins.tolist() == [[2, 3, unseen_bin, unseen_bin, 0, 1], [4, 4, 5, 6, 4 + MAX_KNOTS, 5]]
    assert binned.fractions[1].tolist() == [0, 0.5, 0.75, 0, 0, 0]
    assert binned.nearest_bins[1].tolist() == [4, 4, 6, 6, 4 + MAX_KNOTS, 5]


def test_category_term_is_smoothed_ratio():
    columns = fit_columns(np.array([[0.0, 0, 0, 1, 1, 1, 1, 1]]), [2], np.array([0, 0, 1, 1, 1, 1, 1, 1]))
    assert np.exp(columns.log_ratios[0]) == pytest.approx([(2 + 3 / 4) / (3 + 3) * 4, (0 + 3 / 4) / (5 + 3) * 4, 1, 1])


def test_bandwidth_is_narrow_for_detail_and_wide_for_noise():
    values = np.random.default_rng(0).uniform(size=(2, 3000))
    detail_bandwidth, noise_bandwidth = fit_columns(values, [0, 0], (values[0] * 10).astype(int) % 2).bandwidths
    assert detail_bandwidth <= 0.5 < 2 <= noise_bandwidth


def test_frequent_categories_get_individual_pair_levels():
    columns = fit_columns(np.repeat(np.arange(11.0), np.arange(1, 12))[None], [12])
    assert map_bins_to_levels(columns)[:12].tolist() == [8, 8, 8, 7, 6, 5, 4, 3, 2, 1, 0, UNSEEN_LEVEL]


def test_unseen_category_is_encoded_as_mean():
    columns = fit_columns(np.array([[0.0, 0, 1, 1, 2, 2, 2, 2]]), [4])
    inputs = InputEncoder.fit(columns, np.array([0])).transform(columns.bins.transform(np.array([[2, 3, -1, np.nan]])))
    assert inputs.tolist() == [[-0.5, -0.5, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]]


def test_bisection_separates_clusters_of_sufficient_size():
    points = np.random.default_rng(0).normal(size=(100, 3)) + np.repeat([0, 10], [80, 20])[:, None]
    clusters = bisect_rows(points, np.arange(100), 1)
    assert sorted(rows.tolist() for rows in clusters) == [[*range(80)], [*range(80, 100)]]
    assert len(bisect_rows(points, np.arange(83), 1)) == 1


@pytest.mark.parametrize("row", [0, 1, 17])
def test_column_leave_one_out_matches_refitting(row):
    other_rows = np.delete(ROWS, row)
    refitted = ColumnTerms.fit(BINS, BINNED.take_rows(other_rows), Y[other_rows], 3)
    expected = replace(refitted, bandwidths=COLUMNS.bandwidths).log_ratios[:, BINNED.nearest_bins[:, row]]
    assert np.allclose(COLUMNS.leave_one_out.gather_terms(BINNED.nearest_bins, Y)[:, row], expected, atol=1e-5)


@pytest.mark.parametrize("row", [0, 1, 17])
def test_pair_leave_one_out_matches_refitting(row):
    other_rows = np.delete(ROWS, row)
    levels = map_bins_to_levels(COLUMNS).take(BINNED.nearest_bins)
    column_pairs = np.array([[0, 1], [1, 2]])
    refitted = PairTerms.fit(COLUMNS, column_pairs, levels[:, other_rows], Y[other_rows])
    actual = PairTerms.fit(COLUMNS, column_pairs, levels, Y).compute_leave_one_out_terms(levels, Y)[:, row]
    assert np.allclose(actual, refitted.compute_terms(levels)[:, row].T, atol=1e-5)


@pytest.mark.parametrize("row", [None, 0, 1, 17])
def test_linear_discriminant_matches_scipy(row):
    scatter = Scatter.from_clusters(POINTS, group_row_indices(Y, 3))
    discriminant, held_out_scores = LinearDiscriminant.fit(scatter, ROWS)
    actual = discriminant.compute_scores(POINTS)[5] if row is None else held_out_scores[row]
    means, matrices = compute_scatter_without_row(row, group_row_indices(Y, 3))
    covariance = matrices.sum(axis=0) / len(Y) + scatter.ridge
    expected = [multivariate_normal(mean, covariance).logpdf(POINTS[5 if row is None else row]) for mean in means]
    assert np.allclose(log_softmax(actual), log_softmax(expected))


@pytest.mark.parametrize("row", [None, 0, 1, 17])
def test_quadratic_discriminant_with_clusters_matches_scipy(row):
    first, second, third = group_row_indices(Y, 3)
    clusters = [first[:10], first[10:], second, third]
    discriminant, held_out_scores = QuadraticDiscriminant.fit(
        np.eye(4), POINTS, [clusters[:2], [second], [third]], ROWS
    )
    actual = discriminant.compute_scores(POINTS)[5] if row is None else held_out_scores[row]
    means, matrices = compute_scatter_without_row(row, clusters)
    ridge = Scatter.from_clusters(POINTS, clusters).ridge
    pooled_matrix = POOLED_PSEUDO_COUNT * matrices.sum(axis=0) / len(Y)
    point = POINTS[5 if row is None else row]
    cluster_scores = [
        multivariate_normal(mean, (matrix + pooled_matrix) / (len(rows) + POOLED_PSEUDO_COUNT) + ridge).logpdf(point)
        for mean, matrix, rows in zip(means, matrices, clusters, strict=True)
    ]
    expected = [logsumexp(cluster_scores[:2], b=[1 / 3, 2 / 3]), *cluster_scores[2:]]
    assert np.allclose(log_softmax(actual), log_softmax(expected), atol=1e-4)
