import re

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB

from nbgui.bayes import auto_selection
from nbgui.bayes.auto_selection import HeldOutScore, compute_gaussian_leave_one_out
from nbgui.bayes.classifier import ClassifierConfig, ModelKind, fit_classifier
from nbgui.bayes.likelihoods.base import Smoothing
from nbgui.bayes.model_selection import CrossValidator, cross_validate
from nbgui.bayes.posterior import compute_posterior
from nbgui.bayes.splits import Splits
from tests.support.engine import IRIS_X, IRIS_Y, fit_model, make_training_set, predict_probabilities


def make_skewed_table(row_count):
    rng = np.random.default_rng(0)
    y = (rng.random(row_count) < 0.2).astype(int)
    return np.exp(rng.normal(size=(row_count, 5)) + rng.normal(size=(row_count, 1)) + 2 * y[:, None]), y


def parse_scores(classifier):
    """Return the two log losses and the two error percentages in Auto's reason, the selected model's first."""
    return [float(number) for number in re.findall(r"\d+\.\d+", classifier.selection_reason)]


@pytest.mark.slow
def test_iris_selects_gaussian_and_reports_leave_one_out_scores():
    folds = CrossValidator(make_training_set(IRIS_X, IRIS_Y), Splits(10, repeats=3)).iter_folds()
    assert {fit_classifier(fold.training, ClassifierConfig()).kind for fold, _ in folds} == {ModelKind.GAUSSIAN}
    classifier = fit_model("auto", IRIS_X, IRIS_Y)
    assert classifier.selection_reason.startswith("Auto kept Gaussian")
    oracle = GaussianNB(priors=[1 / 3] * 3)
    expected = cross_val_predict(oracle, IRIS_X, IRIS_Y, cv=LeaveOneOut(), method="predict_proba")
    error_rate = np.mean(expected.argmax(axis=1) != IRIS_Y)
    assert parse_scores(classifier)[::2] == [round(log_loss(IRIS_Y, expected), 2), round(100 * error_rate, 1)]


@pytest.mark.parametrize("row_count", [100, 3000])
def test_independent_normal_features_select_gaussian(row_count):
    y = np.arange(row_count) % 2
    X = np.random.default_rng(0).normal(size=(row_count, 6)) + y[:, None]
    assert fit_model("auto", X, y).kind == ModelKind.GAUSSIAN


def test_small_significant_gain_selects_gaussian():
    rng = np.random.default_rng(0)
    y = np.arange(10_000) % 2
    classifier = fit_model("auto", rng.normal(size=(len(y), 2)) + 0.8 * rng.normal(size=(len(y), 1)) + y[:, None], y)
    gaussian_loss, weighted_loss = parse_scores(classifier)[:2]
    assert classifier.kind == ModelKind.GAUSSIAN
    assert weighted_loss < gaussian_loss


def test_gain_must_exceed_standard_error_and_minimum():
    row_weights = np.full(1000, 1 / 1000)
    reference = HeldOutScore(np.tile([0.0, 10.0], 500), row_weights, error_rate=0.5)
    consistent = HeldOutScore(np.tile([0.0, 9.4], 500), row_weights, error_rate=0.5)
    noisy = HeldOutScore(consistent.losses[::-1], row_weights, error_rate=0.5)
    assert consistent.is_clearly_better(reference, min_gain=0.01)
    assert not consistent.is_clearly_better(reference, min_gain=0.4)
    assert not noisy.is_clearly_better(reference, min_gain=0.01)


def test_skewed_table_selects_weighted_and_estimates_test_error(monkeypatch):
    monkeypatch.setattr("nbgui.bayes.likelihoods.weighted.training.MAX_TUNING_ROWS", 3000)
    X, y = make_skewed_table(40_000)
    is_kept = (y == 0) | (X[:, 0] > 20)
    X = X[is_kept]
    y = y[is_kept]
    classifier = fit_model("auto", X[::2], y[::2])
    assert classifier.kind == ModelKind.WEIGHTED
    assert classifier.selection_reason.startswith("Auto chose Weighted")
    expected = predict_probabilities(fit_model("weighted", X[::2], y[::2]), X[:50])
    assert np.array_equal(predict_probabilities(classifier, X[:50]), expected)
    test_error_rate = np.mean(predict_probabilities(classifier, X[1::2]).argmax(axis=1) != y[1::2])
    assert parse_scores(classifier)[2] == pytest.approx(100 * test_error_rate, abs=0.5)


def test_nearly_perfect_gaussian_skips_weighted():
    y = np.arange(3000) % 2
    X = np.random.default_rng(0).normal(size=(len(y), 40))
    assert "almost perfect" in fit_model("auto", X + 2 * y[:, None], y).selection_reason
    assert "did not clearly beat" in fit_model("auto", X + 0.5 * y[:, None], y).selection_reason


def test_size_limits_select_gaussian(monkeypatch):
    assert "too few" in fit_model("auto", *make_skewed_table(39)).selection_reason
    assert "too few" not in fit_model("auto", *make_skewed_table(40)).selection_reason
    monkeypatch.setattr(auto_selection, "MAX_COUNT_CELLS", 100)
    classifier = fit_model("auto", *make_skewed_table(400))
    assert classifier.kind == ModelKind.GAUSSIAN
    assert "slow" in classifier.selection_reason


def test_reason_names_categorical_model_without_numeric_features():
    X = np.random.default_rng(0).integers(0, 2, (200, 2))
    for y in (X[:20, 0], X[:, 0], X[:, 0] ^ X[:, 1]):
        reason = fit_model("auto", X[: len(y)], y, (2, 2)).selection_reason
        assert "Categorical" in reason
        assert "Gaussian" not in reason


def test_priors_and_smoothing_apply_after_selection():
    X, y = make_skewed_table(400)
    default = fit_model("auto", X, y)
    config = ClassifierConfig(prior_weights=np.ones(2), smoothing=Smoothing(9, 9))
    classifier = fit_classifier(make_training_set(X, y), config)
    assert classifier.selection_reason == default.selection_reason
    expected = compute_posterior(np.log(predict_probabilities(default, X) / default.prior))
    assert np.allclose(predict_probabilities(classifier, X), expected)


def test_selection_within_fold_ignores_test_rows():
    X, y = make_skewed_table(400)
    evaluation = cross_validate(CrossValidator(make_training_set(X, y), Splits(3)), ClassifierConfig())
    is_in_fold = evaluation.split_indices == 1
    test_rows = evaluation.rows[is_in_fold]
    classifier = fit_model("auto", np.delete(X, test_rows, axis=0), np.delete(y, test_rows))
    assert classifier.kind == ModelKind.WEIGHTED
    expected = predict_probabilities(classifier, X[test_rows])
    assert np.allclose(np.exp(evaluation.log_posterior[is_in_fold]), expected, atol=1e-5)


def test_gaussian_leave_one_out_matches_refitting():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    X = np.column_stack([rng.normal(size=(60, 2)) + y[:, None], np.ones(60), (y + rng.integers(0, 2, 60)) % 3])
    X[::7, 0] = X[::11, 3] = np.nan
    weights = rng.uniform(0.5, 1.49, 60)
    category_sizes = (0, 0, 0, 3)
    training = make_training_set(X, y, category_sizes, weights=weights)
    for row, log_likelihood in enumerate(compute_gaussian_leave_one_out(training, np.arange(4), np.arange(12))):
        is_kept = np.arange(60) != row
        refitted = fit_model("gaussian", X[is_kept], y[is_kept], category_sizes, weights=weights[is_kept])
        expected = predict_probabilities(refitted, X[[row]])[0]
        assert np.allclose(compute_posterior(log_likelihood + np.log(refitted.prior)), expected)
