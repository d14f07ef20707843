import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbgui.bayes.metrics import CalibrationCurve, compute_calibration_curve, compute_threshold_curve, fit_temperature
from nbgui.bayes.posterior import compute_posterior


@pytest.mark.parametrize("overconfidence", [1, 4, 60])
def test_temperature_undoes_known_overconfidence(overconfidence):
    rng = np.random.default_rng(0)
    joint = rng.normal(0, 3, (20_000, 4))
    y = (joint + rng.gumbel(size=joint.shape)).argmax(axis=1)  # sampled from the posteriors
    temperature = fit_temperature(joint * overconfidence, y)
    assert temperature == pytest.approx(overconfidence, rel=0.06)
    posterior = compute_posterior(joint * overconfidence / temperature)
    assert compute_calibration_curve(posterior.max(axis=1), posterior.argmax(axis=1) == y).error < 0.01


def test_temperature_keeps_error_free_model_below_certainty():
    joint = np.tile([100.0, 0.0], (50, 1))
    assert 0.997 <= compute_posterior(joint / fit_temperature(joint, np.zeros(50, int)))[0, 0] < 0.999


def test_calibration_curve_matches_manual_calculation():
    curve = compute_calibration_curve(np.array([0.62, 0.68, 0.9, 1.0]), np.array([True, False, True, True]))
    assert_allclose([curve.mean_probabilities, curve.positive_fractions], [[0.65, 0.95], [0.5, 1.0]])
    assert curve.error == pytest.approx((0.3 + 0.1) / 4)


def test_merge_sparse_bins_weights_by_sample_count():
    curve = CalibrationCurve(np.array([0.5, 0.6, 0.8, 0.9]), np.array([1, 0, 1, 0.5]), np.array([1, 3, 6, 2]))
    merged = curve.merge_sparse_bins(4)
    assert_allclose(merged.mean_probabilities, [0.575, 0.825])
    assert_allclose(merged.positive_fractions, [0.25, 0.875])
    assert merged.sample_counts.tolist() == [4, 8]


def test_threshold_curve_of_many_rows_is_sampled_and_spans_unit_square():
    scores = np.log(np.random.default_rng(0).random(100_000))
    curve = compute_threshold_curve(scores, np.arange(len(scores)) % 3 == 0)
    assert len(curve.threshold) < 4500
    assert curve.recall[[0, -1]].tolist() == curve.selected_fraction[[0, -1]].tolist() == [0, 1]
