import numpy as np
import pytest
from hypothesis import given, strategies
from numpy.testing import assert_allclose
from scipy.stats import norm
from scipy.stats.contingency import association

from nbgui.bayes.statistics import DiagonalNormal, Moments
from tests.support.engine import IRIS_CATEGORIES, IRIS_X, IRIS_Y, make_training_set


@given(seed=strategies.integers(0, 2**32), missing_fraction=strategies.sampled_from([0, 0.3, 0.95]))
def test_weighted_and_merged_moments_equal_those_of_repeated_rows(seed, missing_fraction):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (40, 3)) + 1e6
    X[rng.random(X.shape) < missing_fraction] = np.nan
    y = rng.integers(0, 4, 40)
    counts = rng.integers(1, 5, 40)
    expected = Moments.from_samples(X.repeat(counts, axis=0), y.repeat(counts), 3)
    halves = [Moments.from_samples(X[rows], y[rows], 3, weights=1.0 * counts[rows]) for rows in np.s_[:25, 25:]]
    assert_allclose(Moments.from_parts(halves).arrays, expected.arrays, atol=1e-6)


def test_moments_skip_missing_values_and_count_extremes():
    moments = Moments.from_samples(np.array([[1], [1], [np.nan], [4], [9]]), np.array([0, 0, 0, 0, 1]), 1)
    assert np.ravel(moments.arrays).tolist() == [3, 2, 6, 1, 4, 2, 1]


@pytest.mark.parametrize("class_distance", [1, 1e7])
def test_log_likelihood_equals_sum_of_normal_log_densities(class_distance):
    normal = DiagonalNormal(np.array([[0, 1], [class_distance, 2.0]]), np.array([[1, 4], [2, 9.0]]), np.ones(2, bool))
    X = np.array([[0.5, 3], [class_distance + 0.3, np.nan]])
    expected = np.nansum(norm(normal.mean, np.sqrt(normal.variance)).logpdf(X[:, None]), axis=2)
    assert_allclose(normal.compute_log_likelihood(X), expected)


def test_separation_is_eta_squared_or_cramers_v_squared():
    separation = make_training_set(IRIS_X, IRIS_Y).statistics.separation
    assert separation == pytest.approx([0.6187, 0.4008, 0.9414, 0.9289], abs=1e-4)
    statistics = make_training_set(IRIS_CATEGORIES, IRIS_Y, (3, 3)).statistics
    tables = statistics.category_counts.values()
    expected = [association(counts[:, counts.any(axis=0)].astype(int)) ** 2 for counts in tables]
    assert min(expected) > 0.1
    assert statistics.separation == pytest.approx(expected)


def test_degenerate_class_gets_fraction_of_pooled_variance():
    training = make_training_set([[5], [5], [5], [5], [0], [2], [4], [6]], np.repeat([0, 1], 4))
    assert training.statistics.normal.variance[:, 0] == pytest.approx([0.15 * 20 / 8, 5])


def test_number_is_unusual_only_far_outside_its_class():
    setosa = IRIS_X[:50, 0]
    radius = (3 + np.sqrt(2 * np.log(5))) * setosa.std()
    values = np.full((4, 4), np.nan)
    values[:, 0] = setosa.mean() + radius * np.array([0.99, 1.01, -0.99, -1.01])
    is_unusual = make_training_set(IRIS_X, IRIS_Y).statistics.find_unusual_values(values, np.zeros(4, int))
    assert is_unusual[:, 0].tolist() == [False, True, False, True]
