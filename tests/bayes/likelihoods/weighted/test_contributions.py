from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.likelihoods.weighted.contributions import compute_weighted_contributions
from nbgui.bayes.likelihoods.weighted.likelihood import WeightedLikelihood
from nbgui.progress import ignore_progress


def make_table(class_count):
    """Return two correlated numbers, and two categories that matter only together."""
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=1500)
    noise = rng.normal(size=len(y))
    first_category = (rng.random(len(y)) < 0.25).astype(int)
    second_category = (first_category + y + (rng.random(len(y)) < 0.2)) % 2
    signal = noise + 0.6 * y + rng.normal(0, 0.4 + 0.3 * (y == 1))
    return np.column_stack([noise, signal, first_category, second_category]), y


def fit_scorer(X, y):
    training = TrainingSet(Samples(X), y, int(y.max()) + 1, (0, 0, 2, 2))
    return WeightedLikelihood.fit(training, np.arange(4), ignore_progress).scorer


def compute_shapley_values(scorer, rows, background):
    """Return the exact interventional Shapley values: (rows, classes, columns)."""
    values = np.zeros((len(rows), len(scorer.weights.offsets), 4))
    for order in permutations(range(4)):
        hybrids = np.tile(background, (len(rows), 1, 1))
        previous_means = scorer.compute_scores(background.T).mean(axis=0)
        for column in order:
            hybrids[:, :, column] = rows[:, [column]]
            means = scorer.compute_scores(hybrids.reshape(-1, 4).T).reshape(len(rows), len(background), -1).mean(axis=1)
            values[:, :, column] += (means - previous_means) / 24
            previous_means = means
    return values


def center_values(values):
    values = values - values.mean(axis=1, keepdims=True)
    return values - values.mean(axis=0)


@pytest.mark.parametrize(("class_count", "tolerance"), [(2, 0.05), (5, 0.12)])  # five share one baseline
def test_contributions_match_shapley_values(class_count, tolerance):
    X, y = make_table(class_count)
    scorer = fit_scorer(X, y)
    assert scorer.weights.discriminants.any() and len(scorer.pairs)
    actual = center_values(compute_weighted_contributions(scorer, X[:20].T)[0])
    expected = center_values(compute_shapley_values(scorer, X[:20], X[100:200]))
    relative_errors = np.square(actual - expected).sum(axis=(0, 1)) / np.square(expected).sum(axis=(0, 1))
    assert relative_errors.max() < tolerance


def test_contributions_sum_to_scores_with_missing_and_unseen_values():
    X, y = make_table(3)
    scorer = fit_scorer(X, y)
    rows = np.array([X[0], [np.nan, 1, 0, 1], [1e9, -1e9, -1, 0], [np.nan] * 4])
    contributions, intercept = compute_weighted_contributions(scorer, rows.T)
    assert_allclose(intercept + contributions.sum(axis=2), scorer.compute_scores(rows.T), atol=1e-9)
    assert_allclose(compute_weighted_contributions(scorer, rows[:1].T)[0], contributions[:1], atol=1e-9)
