import math
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tests.support.engine import fit_model, score_second_half


def make_correlated_table(row_count, feature_count):
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % 2
    return rng.normal(size=(row_count, feature_count)) + rng.normal(size=(row_count, 1)) * (1 + y[:, None]), y


def fit_normal(X, y, **options):
    return fit_model("correlated", X, y, **options).likelihoods[0].normal


def test_log_density_matches_scipy_with_regularization_and_missing_values():
    X, y = make_correlated_table(400, 150)
    normal = replace(fit_normal(X, y), pooling=0.25, shrinkage=0.1)
    class_covariances = [np.cov(X[y == class_index].T, bias=True) for class_index in (0, 1)]
    pooled = 0.75 * class_covariances[1] + 0.25 * np.mean(class_covariances, axis=0)
    covariance = 0.9 * pooled + 0.1 * np.diag(pooled.diagonal())
    queries = X[:3].copy()
    queries[1, 4] = queries[2, 100:120] = np.nan
    for x, actual in zip(queries, normal.compute_log_density(queries)[:, 1], strict=True):
        is_present = ~np.isnan(x)
        oracle = multivariate_normal(X[y == 1].mean(axis=0)[is_present], covariance[is_present][:, is_present])
        assert actual == pytest.approx(oracle.logpdf(x[is_present]))


def test_weights_give_weighted_correlations():
    X, y = make_correlated_table(60, 3)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    covariance = np.cov(X[y == 1].T, aweights=weights[y == 1])
    expected = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    assert np.allclose(fit_normal(X, y, weights=weights).correlation[1], expected)


def test_regularization_adapts_to_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    with_opposite_correlations = fit_normal(X, X[:, 0] * X[:, 1] > 0)
    assert (with_opposite_correlations.pooling, with_opposite_correlations.shrinkage) <= (0.05, 0.01)
    y = np.arange(60) % 2
    assert fit_normal(rng.normal(size=(60, 40)) + 0.4 * y[:, None], y).shrinkage == 0.7


def test_regularization_from_feature_sample_applies_to_all_features():
    X, y = make_correlated_table(1200, 210)
    X[:, ::2] += 0.5 * y[:, None]
    assert score_second_half("correlated", X, y)[0] < 0.1


@pytest.mark.parametrize("is_third_missing", [False, True])
def test_contributions_are_shapley_values_relative_to_mean(is_third_missing):
    X, y = make_correlated_table(200, 3)
    X += y[:, None] * [1, -1, 2]
    normal = fit_normal(X, y)
    features = [0, 1] if is_third_missing else [0, 1, 2]
    x = np.where(np.isin(range(3), features), X[7], np.nan)
    expected = np.zeros((2, 3))
    for order in permutations(features):
        path = [np.where(np.isin(range(3), order[:length]) | np.isnan(x), x, X.mean(axis=0)) for length in range(4)]
        expected[:, order] += np.diff(normal.compute_log_density(np.array(path)), axis=0)[: len(order)].T
    expected /= math.factorial(len(features))
    actual = normal.compute_contributions(x[None])[0][0]
    assert np.allclose(np.diff(actual[:, features]), np.diff(expected[:, features]))
    assert not actual[:, 2].any() if is_third_missing else np.allclose(actual, expected)


def test_copies_in_groups_do_not_weaken_regularization():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 40)) + 0.4 * y[:, None]
    rows = np.arange(60).repeat(5)
    assert fit_normal(X[rows], y[rows], groups=rows).shrinkage >= 0.3 > fit_normal(X[rows], y[rows]).shrinkage
