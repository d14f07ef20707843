from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies
from numpy.testing import assert_allclose

from nbgui.bayes.classifier import ClassifierConfig, ModelKind, fit_classifier
from nbgui.bayes.data import Samples
from nbgui.bayes.likelihoods import get_likelihood_class
from nbgui.bayes.likelihoods.base import Smoothing
from nbgui.bayes.likelihoods.conditional import validate_parents
from nbgui.errors import UserError
from tests.support.engine import dump_record, fit_model, make_training_set, predict_probabilities

XOR_X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
XOR_Y = np.array([0, 1, 1, 0])
SIZES = (2, 3, 2, 3, 2)
PARENTS = {0: 3, 1: 3, 3: 4, 2: 0}


def fit_network(X, y, sizes, parents, alpha=1.0, kind=ModelKind.AUTO, **options):
    config = ClassifierConfig(kind, smoothing=Smoothing(alpha=alpha), parents=parents)
    return fit_classifier(make_training_set(X, y, sizes, **options), config)


def make_random_rows(rng, row_count, missing_fraction):
    X = ((rng.integers(0, 2, (row_count, 5)) + rng.integers(0, 3, (row_count, 1))) % SIZES).astype(float)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X


@pytest.mark.parametrize(("alpha", "expected"), [(0, 1), (1, 2 / 3)])
def test_parent_solves_xor(alpha, expected):
    assert predict_probabilities(fit_model("auto", XOR_X, XOR_Y, (2, 2)), XOR_X).tolist() == [[0.5, 0.5]] * 4
    classifier = fit_network(XOR_X, XOR_Y, (2, 2), {1: 0}, alpha)
    assert_allclose(predict_probabilities(classifier, XOR_X)[range(4), XOR_Y], expected)
    assert_allclose(predict_probabilities(classifier, [[np.nan, 1], [-1, 0], [1, np.nan]]), 0.5)


def test_table_holds_fractions_of_weighted_complete_rows():
    X = [[0, 0], [0, 1], [1, 1], [np.nan, 0], [0, 0]]
    weights = np.array([3.0, 1, 2, 5, 7])
    likelihood = fit_network(X, [0, 0, 0, 0, 1], (2, 3), {1: 0}, weights=weights).get_likelihood(1)
    table = likelihood.get_table(1)
    assert table.counts[0].tolist() == [[3, 1, 0], [0, 2, 0]]
    assert table.numerators[0].tolist() == [[4, 2, 0], [1, 3, 0]]
    assert table.denominators[0].tolist() == [[6], [4]]
    assert_allclose(likelihood.get_table(0).probabilities[0], [[5 / 8, 3 / 8]])
    terms, values = likelihood.compute_log_terms(Samples(np.array([[1.0, 0]])))
    assert [term.parent for term in terms] == [None, 0]
    assert_allclose(np.exp(values[0]), [3 / 8, 1 / 4])
    assert likelihood.compute_density(1, np.array([0.0]))[0, 0] == pytest.approx(5 / 8 * 4 / 6 + 3 / 8 * 1 / 4)


@given(seed=strategies.integers(0, 2**32), alpha=strategies.sampled_from([0, 0.5]))
def test_missing_values_are_summed_out_exactly(seed, alpha):
    rng = np.random.default_rng(seed)
    (likelihood,) = fit_network(make_random_rows(rng, 90, 0.1), np.arange(90) % 3, SIZES, PARENTS, alpha).likelihoods
    complete_rows = np.array(list(np.ndindex(SIZES)))
    joint = np.ones((3, len(complete_rows)))
    for feature in range(5):
        parent_codes = complete_rows[:, PARENTS[feature]] if feature in PARENTS else 0
        joint *= likelihood.get_table(feature).probabilities[:, parent_codes, complete_rows[:, feature]]
    queries = make_random_rows(rng, 12, 0.4)
    is_compatible = (np.isnan(queries[:, None]) | (queries[:, None] == complete_rows)).all(axis=2)
    expected = is_compatible @ joint.T

    assert_allclose(np.exp(likelihood.compute_log_likelihood(Samples(queries))), expected)
    assert_allclose(np.exp(likelihood.compute_contributions(Samples(queries))[0].sum(axis=2)), expected)
    _, terms = likelihood.compute_log_terms(Samples(queries[:1]))
    assert_allclose(np.exp(terms.sum(axis=1)), expected[0])
    assert not terms[:, np.isnan(queries[0])].any()


def test_xor_contributions_are_equal_for_parent_and_child():
    (likelihood,) = fit_network(XOR_X, XOR_Y, (2, 2), {1: 0}).likelihoods
    contributions, _ = likelihood.compute_contributions(Samples(np.array([[0.0, 1]])))
    assert_allclose(contributions[0, 1] - contributions[0, 0], [np.log(2) / 2] * 2)


@pytest.mark.parametrize("kind", ModelKind)
def test_other_features_keep_selected_model(kind):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=200), rng.integers(0, 2, (200, 3))])
    y = X[:, 1] != X[:, 3]
    classifier = fit_network(X, y, (0, 2, 2, 2), {1: 3}, kind=kind)
    expected = [likelihood.name for likelihood in fit_model(kind, X[:, [0, 2]], y, (0, 2)).likelihoods]
    assert [likelihood.name for likelihood in classifier.likelihoods] == [*expected, "conditional"]
    assert predict_probabilities(classifier, X).argmax(axis=1).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({0: 1, 1: 0}, "cycle: “a” → “b” → “a”"),
        ({1: 1}, "cycle: “b” → “b”"),
        ({0: 2}, "“c” cannot be the parent of “a”, because “c” is not categorical"),
        ({2: 0}, "“a” cannot be the parent of “c”, because “c” is not categorical"),
    ],
)
def test_invalid_parents_error_names_columns(parents, message):
    with pytest.raises(UserError, match=message):
        validate_parents(parents, "abc", (2, 2, 0))


def test_record_round_trips_and_rejects_corruption():
    X = make_random_rows(np.random.default_rng(0), 60, 0.2)
    classifier = fit_network(X, np.arange(60) % 2, SIZES, PARENTS)
    (likelihood,) = classifier.likelihoods
    first, *others = dump_record(likelihood)["dependencies"]

    def load_likelihood(**changes):
        data = {"dependencies": [first | changes, *others]}
        return get_likelihood_class("conditional").from_record(data, likelihood.features, classifier.statistics)

    restored = replace(classifier, likelihoods=(load_likelihood(),))
    assert np.array_equal(predict_probabilities(restored, X), predict_probabilities(classifier, X))
    corruptions = {"cycle": {"parent": 2}, "`dependencies`": {"parent": 9}, "`counts`": {"counts": first["counts"][1:]}}
    for message, changes in corruptions.items():
        with pytest.raises(ValueError, match=message):
            load_likelihood(**changes)
