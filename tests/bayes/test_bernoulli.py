import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.naive_bayes import BernoulliNB

from nbgui.bayes.bernoulli import Bernoulli, count_features

RNG = np.random.default_rng(0)
Y = np.arange(900) % 3
X = RNG.random((900, 13)) < RNG.uniform(0.3, 1.2, (3, 13))[Y]


def test_count_features_handles_more_rows_than_a_byte_holds():
    assert count_features(X, Y, 3).tolist() == [X[class_index::3].sum(axis=0).tolist() for class_index in range(3)]


@pytest.mark.parametrize("alpha", [0.01, 2])
def test_log_likelihood_and_predictions_match_scikit_learn(alpha):
    oracle = BernoulliNB(alpha=alpha, class_prior=[0.2, 0.3, 0.5]).fit(X, Y)
    model = Bernoulli(count_features(X, Y, 3), np.bincount(Y), alpha)
    assert_allclose(model.compute_log_likelihood(X) + oracle.class_log_prior_, oracle.predict_joint_log_proba(X))
    assert model.predict_classes(X, oracle.class_log_prior_).tolist() == oracle.predict(X).tolist()


def test_prediction_resolves_differences_below_float32_precision():
    model = Bernoulli(np.array([[3], [3]]), np.array([8, 8]))
    assert model.predict_classes(np.array([[True]]), np.array([-1e-10, 0])).tolist() == [1]
    assert model.predict_classes(np.array([[True]]), np.array([0, -1e-10])).tolist() == [0]


def test_unsmoothed_model_rules_out_unseen_values():
    model = Bernoulli(np.array([[0, 1], [4, 2]]), np.array([4, 4]), alpha=0)
    likelihood = np.exp(model.compute_log_likelihood(np.array([[False, True], [True, True]])))
    assert_allclose(likelihood, [[0.25, 0], [0, 0.5]])
