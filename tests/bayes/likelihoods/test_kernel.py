import numpy as np
import pytest
from scipy.stats import gaussian_kde, lognorm, norm

from nbgui.bayes.data import Samples
from nbgui.bayes.likelihoods.kernel import KernelLikelihood
from tests.support.engine import dump_record, fit_model, score_second_half

Y = np.arange(1000) % 2


def make_bimodal_feature():
    """Return a feature in which class 0 has modes at 0 and 4, and class 1 at 2 and 6."""
    rng = np.random.default_rng(0)
    return (2 * Y + 4 * rng.integers(0, 2, len(Y)) + rng.normal(0, 0.25, len(Y)))[:, None]


def make_skewed_feature():
    return np.exp(3 * np.random.default_rng(0).normal(size=len(Y)) + 6 * Y)[:, None]


def test_density_is_silverman_estimate_with_one_pseudo_observation():
    X = np.random.default_rng(0).uniform(size=(len(Y), 1))
    class_values = X[Y == 1, 0]
    count = len(class_values)
    points = np.linspace(0, 1, 9)
    estimate = gaussian_kde(class_values, 0.9 * count**-0.2)(points)
    expected = (count * estimate + norm(class_values.mean(), class_values.std()).pdf(points)) / (count + 1)
    assert fit_model("kernel", X, Y).likelihoods[0].compute_density(0, points)[:, 1] == pytest.approx(expected, 0.01)


def test_density_outside_grid_is_that_of_pseudo_observation():
    X = np.random.default_rng(0).uniform(size=(len(Y), 1))
    expected = norm(X[Y == 1].mean(), X[Y == 1].std()).pdf(3) / 501
    density = fit_model("kernel", X, Y).likelihoods[0].compute_density(0, np.array([3.0]))
    assert density[0, 1] / expected == pytest.approx(1)


@pytest.mark.parametrize("outliers", [(9999, 9999), (-1e30, 1e30)])
def test_outlier_in_each_class_keeps_grid_resolution(outliers):
    X = make_bimodal_feature()
    X[:2, 0] = outliers
    assert score_second_half("kernel", X, Y)[0] < 0.02


def test_outlier_outside_trial_sample_is_detected():
    X = np.tile(make_bimodal_feature(), (40, 1))
    X[100:102] = 9999
    assert score_second_half("kernel", X, np.tile(Y, 40))[0] < 0.02


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_density_approximates_true_density(sign):
    X = sign * make_skewed_feature()
    points = np.exp([-2.0, 0, 2])
    density = fit_model("kernel", X, Y).likelihoods[0].compute_density(0, sign * points)
    assert density[:, 0] == pytest.approx(lognorm(3).pdf(points), rel=0.35)
    assert score_second_half("kernel", X, Y)[0] < 0.19  # the Bayes error is 0.16


def test_transformed_features_round_trip_and_terms_sum_to_likelihood():
    X = np.hstack([make_bimodal_feature(), make_skewed_feature()])
    X[::7, 1] = np.nan
    classifier = fit_model("kernel", X, Y, class_count=3)
    likelihood = classifier.likelihoods[0]
    data = dump_record(likelihood)
    (transform,) = data["compressed"]
    assert list(transform) == ["place", "centre", "scale", "mean", "squares"]
    assert transform["place"] == 1

    queries = Samples(np.vstack([X[:9], [[1e300, -1e308]]]))
    expected = likelihood.compute_log_likelihood(queries)
    restored = KernelLikelihood.from_record(data, likelihood.features, classifier.statistics)
    assert np.allclose(restored.compute_log_likelihood(queries), expected)
    assert np.allclose(likelihood.compute_log_terms(Samples(X[1:2]))[1].sum(axis=1), expected[1])
    assert not likelihood.compute_log_terms(Samples(X[:1]))[1][:, 1].any()

    transform["place"] = 2
    with pytest.raises(ValueError, match="`place` should be below 2, got 2"):
        KernelLikelihood.from_record(data, likelihood.features, classifier.statistics)
