import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbgui.bayes.bernoulli import Bernoulli, count_features
from nbgui.bayes.mixture import SHIFT_STEP, BernoulliMixture, TunedBernoulli, fit_components, tune_mixture
from nbgui.bayes.posterior import compute_log_posterior

ALL_SAMPLES = np.array(list(np.ndindex(2, 2, 2)), bool)
FEATURE_COUNTS = np.array([[1, 0, 3], [2, 5, 5]])
SAMPLE_COUNTS = np.array([4, 5])
SHIFTS = np.array([[4, -8, 0], [-2, 1, 127]], np.int8)


def test_class_joint_is_weighted_sum_of_tempered_components():
    components = Bernoulli(np.array([[1], [7], [4]]), np.array([8, 8, 8]))
    mixture = BernoulliMixture(components, np.array([0, 1, 0]), np.array([0.1, 0.5, 0.4]), temperature=2)
    component_joint = mixture.compute_component_joint(np.array([[True]]))
    expected = [[0.1 * 0.2**0.5 + 0.4 * 0.5**0.5, 0.5 * 0.8**0.5]]
    assert_allclose(np.exp(mixture.compute_class_joint(component_joint)), expected)
    assert mixture.find_closest_components(component_joint).tolist() == [[2, 1]]


def test_fit_components_recovers_two_templates():
    rng = np.random.default_rng(1)
    templates = np.array([[0.9] * 15 + [0.1] * 15, [0.1] * 15 + [0.9] * 15])
    components = fit_components(rng.random((900, 30)) < templates.repeat([300, 600], axis=0), 2, rng)
    assert sorted(components.sample_counts) == [300, 600]
    assert_allclose(components.compute_probabilities()[components.sample_counts.argsort()], templates, atol=0.06)


def test_shift_multiplies_odds():
    odds = 2 / 4 * np.exp(4 * SHIFT_STEP)
    probabilities = TunedBernoulli(FEATURE_COUNTS, SAMPLE_COUNTS, shifts=SHIFTS).compute_probabilities()
    assert probabilities[0, 0] == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize("alpha", [0, 1e-9, 1])
def test_tuned_component_is_normalized_and_terms_sum_to_likelihood(alpha):
    components = TunedBernoulli(FEATURE_COUNTS, SAMPLE_COUNTS, alpha, shifts=SHIFTS)
    log_likelihood = components.compute_log_likelihood(ALL_SAMPLES)
    assert_allclose(np.exp(log_likelihood).sum(axis=0), 1)
    assert_allclose([components.compute_log_terms(x).sum(axis=1) for x in ALL_SAMPLES], log_likelihood)


def test_tuning_discounts_duplicated_feature():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    strong, weak = ((y == 1) == (rng.random(len(y)) < accuracy) for accuracy in (0.95, 0.7))
    X = np.column_stack([strong, *[weak] * 9])
    counts = count_features(X, y, 2), np.bincount(y)
    initial = BernoulliMixture(Bernoulli(*counts), np.arange(2), np.array([0.5, 0.5]))
    shifts, weights = tune_mixture(initial, [(X, y, 0.1 * (1 - step / 150)) for step in range(150)])
    tuned = BernoulliMixture(TunedBernoulli(*counts, shifts=shifts), np.arange(2), weights)
    accuracies = [np.mean(mixture.compute_component_joint(X).argmax(axis=1) == y) for mixture in (initial, tuned)]
    assert accuracies == pytest.approx([0.7, 0.95], abs=0.02)
    assert weights.sum() == pytest.approx(1)


def test_tuning_step_descends_margin_loss():
    rng = np.random.default_rng(0)
    X = rng.random((400, 6)) < 0.5
    y = rng.integers(2, size=400)
    feature_counts = rng.integers(1, 19, (4, 6))

    def make_mixture(shifts):
        components = TunedBernoulli(feature_counts, np.full(4, 20), shifts=shifts)
        return BernoulliMixture(components, np.array([0, 0, 1, 1]), np.array([0.3, 0.3, 0.2, 0.2]), temperature=2)

    def compute_loss(shifts):
        mixture = make_mixture(shifts)
        joint = mixture.compute_class_joint(mixture.compute_component_joint(X)) - 3.0 * np.eye(2)[y]
        return -compute_log_posterior(joint)[np.arange(len(y)), y].sum()

    perturbations = 1e-4 * np.eye(24).reshape(-1, 4, 6)
    gradient = np.array([compute_loss(step) - compute_loss(-step) for step in perturbations])
    shifts, _ = tune_mixture(make_mixture(np.zeros((4, 6))), [(X, y, 1.0)])
    assert_allclose(np.sign(shifts.ravel()), -np.sign(gradient))  # Adam's first step depends only on the signs


def test_tuning_moves_weights_toward_class_frequencies():
    y = (np.arange(400) % 10 == 0).astype(int)
    mixture = BernoulliMixture(Bernoulli(np.full((2, 1), 5), np.full(2, 10)), np.arange(2), np.array([0.5, 0.5]))
    _, weights = tune_mixture(mixture, [(np.zeros((400, 1), bool), y, 0.1)] * 10)
    assert weights[0] > 0.6
