from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from numpy.testing import assert_allclose
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from nbgui.bayes.classifier import ClassifierConfig, ModelKind, fit_classifier
from nbgui.bayes.data import Samples
from nbgui.bayes.explanation import Explanation, round_preserving_sum
from nbgui.bayes.likelihoods.base import Smoothing
from tests.support.engine import (
    IRIS_CATEGORIES,
    IRIS_X,
    IRIS_Y,
    dump_record,
    fit_model,
    make_training_set,
    predict_probabilities,
)

IRIS = make_training_set(IRIS_X, IRIS_Y)
GAUSSIAN = ClassifierConfig(ModelKind.GAUSSIAN)
RANDOM_CATEGORY_SIZES = (0, 0, 0, 0, 0, 3)
SEEDS = strategies.integers(0, 2**32)
FEW_EXAMPLES = settings(max_examples=6)


def make_random_table(rng):
    """Return numbers of any scale, a mostly zero column, a constant one and a category, all with missing values."""
    row_count = rng.integers(30, 200)
    y = np.arange(row_count) % rng.integers(2, 5)
    X = (rng.normal(size=(row_count, 6)) + y[:, None] * rng.normal(size=6)) * 10.0 ** rng.integers(-6, 7, 6)
    X[:, 3] = np.maximum(X[:, 3], 0)
    X[:, 4] = 7
    X[:, 5] = (y + rng.integers(0, 2, row_count)) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def explain_row(classifier, x):
    _, terms = classifier.compute_log_terms(Samples(x[None]))
    return Explanation(range(len(terms)), (), np.log(classifier.prior), terms)


def test_priors_and_var_smoothing_match_scikit_learn():
    oracle = GaussianNB(priors=[0.1, 0.2, 0.7], var_smoothing=0).fit(IRIS_X, IRIS_Y)
    oracle.var_ += 0.5 * oracle.var_.mean(axis=0)
    config = replace(GAUSSIAN, prior_weights=np.array([1, 2, 7]), smoothing=Smoothing(var_smoothing=0.5))
    assert np.allclose(predict_probabilities(fit_classifier(IRIS, config), IRIS_X), oracle.predict_proba(IRIS_X))


@pytest.mark.parametrize("kind", [ModelKind.KERNEL, ModelKind.CORRELATED])
def test_var_smoothing_widens_every_density(kind):
    def compute_peak_densities(var_smoothing):
        classifier = fit_classifier(IRIS, ClassifierConfig(kind, smoothing=Smoothing(var_smoothing=var_smoothing)))
        return classifier.get_likelihood(2).compute_density(2, np.linspace(0, 8, 400)).max(axis=0)

    assert (compute_peak_densities(1) < 0.9 * compute_peak_densities(0)).all()


@pytest.mark.parametrize(
    ("X", "category_sizes", "oracle"),
    [(IRIS_X, None, GaussianNB(var_smoothing=0)), (IRIS_CATEGORIES, (3, 3), CategoricalNB())],
)
def test_fractional_weights_match_scikit_learn(X, category_sizes, oracle):
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(X))
    classifier = fit_model("gaussian", X, IRIS_Y, category_sizes, weights=weights)
    assert np.allclose(predict_probabilities(classifier, X), oracle.fit(X, IRIS_Y, weights).predict_proba(X))


@pytest.mark.parametrize("kind", ModelKind)
def test_terms_follow_feature_order_and_records_round_trip(kind):
    X = np.column_stack([IRIS_X[:, :2], IRIS_CATEGORIES, IRIS_X[:, 2:]])
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    training = make_training_set(X, IRIS_Y, (0, 0, 3, 3, 0, 0))
    classifier = fit_classifier(training, ClassifierConfig(kind, kernel_features=frozenset({1})))
    terms, _ = classifier.compute_log_terms(Samples(X[:1]))
    assert [term.features for term in terms[:6]] == [(feature,) for feature in range(6)]
    assert classifier.get_likelihood(1).name == ("weighted" if classifier.kind == ModelKind.WEIGHTED else "kernel")
    for likelihood in classifier.likelihoods:
        restored = type(likelihood).from_record(dump_record(likelihood), likelihood.features, classifier.statistics)
        assert np.allclose(restored.compute_log_likelihood(Samples(X)), likelihood.compute_log_likelihood(Samples(X)))


def test_class_without_rows_has_zero_prior():
    config = replace(GAUSSIAN, prior_weights=np.array([6, 1, 3]))
    assert fit_classifier(IRIS.hold_out_rows(np.arange(50)), config).prior.tolist() == [0, 0.25, 0.75]


def test_category_absent_from_training_gets_no_pseudo_count():
    density = fit_model("gaussian", IRIS_CATEGORIES, IRIS_Y, (5, 3)).get_likelihood(0).compute_density(0, np.arange(5))
    assert np.allclose(density[:3].T, np.exp(CategoricalNB().fit(IRIS_CATEGORIES, IRIS_Y).feature_log_prob_[0]))


@pytest.mark.parametrize("kind", ModelKind)
@FEW_EXAMPLES
@given(seed=SEEDS)
def test_posteriors_are_normalized_and_terms_sum_to_joint(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = make_random_table(rng)
    classifier = fit_model(kind, X, y, RANDOM_CATEGORY_SIZES)
    queries = np.vstack([X[:10], X[:3] * 1e30, np.full(6, np.nan)])
    assert_allclose(predict_probabilities(classifier, queries).sum(axis=1), 1)
    for x, joint in zip(queries, classifier.compute_joint_log_likelihood(Samples(queries)), strict=True):
        assert_allclose(explain_row(classifier, x).joint, joint, rtol=1e-6, atol=1e-6)

    explanation = explain_row(classifier, X[rng.integers(len(X))])
    contrast_class = explanation.get_contrast_class()
    parts = np.append(*explanation.compute_log_odds(contrast_class))
    total = explanation.compute_displayed_log_odds(contrast_class, 2)
    assert_allclose(parts.sum(), explanation.log_posterior.max() - explanation.log_posterior[contrast_class])
    assert_allclose(round_preserving_sum(parts, total, 2).sum(), total, atol=1e-9)
    assert_allclose(round_preserving_sum(parts, total, 2), parts, atol=0.02)


@pytest.mark.parametrize("kind", [ModelKind.GAUSSIAN, ModelKind.KERNEL, ModelKind.CORRELATED])
@FEW_EXAMPLES
@given(seed=SEEDS)
def test_posteriors_are_invariant_to_order_and_units(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = make_random_table(rng)
    rows = rng.permutation(len(X))
    columns = rng.permutation(6)
    sign = 1 if kind == ModelKind.KERNEL else -1  # negation can move a quartile of the kernel grid by one value
    converted = (X * [1000, sign * 0.001, 2.54, 60, 3, 1])[:, columns]
    expected = predict_probabilities(fit_model(kind, X, y, RANDOM_CATEGORY_SIZES), X)
    classifier = fit_model(kind, converted[rows], y[rows], np.take(RANDOM_CATEGORY_SIZES, columns).tolist())
    assert_allclose(predict_probabilities(classifier, converted), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ModelKind)
@FEW_EXAMPLES
@given(seed=SEEDS)
def test_contributions_sum_to_log_likelihood(kind, seed):
    X, y = make_random_table(np.random.default_rng(seed))
    queries = Samples(np.vstack([X[:30], np.full(6, np.nan)]))
    for likelihood in fit_model(kind, X, y, RANDOM_CATEGORY_SIZES).likelihoods:
        contributions, intercept = likelihood.compute_contributions(queries)
        assert contributions.shape == (31, y.max() + 1, len(likelihood.features))
        assert_allclose(intercept + contributions.sum(axis=2), likelihood.compute_log_likelihood(queries), atol=1e-8)
