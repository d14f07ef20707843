import time
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from nbgui.bayes.classifier import ClassifierConfig, ModelKind, fit_classifier
from nbgui.bayes.likelihoods.base import Smoothing
from nbgui.bayes.model_selection import (
    CrossValidator,
    compute_learning_curve,
    compute_smoothing_curve,
    cross_validate,
    evaluate_folds,
)
from nbgui.bayes.splits import Splits
from nbgui.errors import UserError
from nbgui.progress import JobCancelledError
from tests.support.engine import IRIS_CATEGORIES, IRIS_X, IRIS_Y, make_training_set, predict_probabilities

IRIS = make_training_set(IRIS_X, IRIS_Y)
CATEGORICAL_IRIS = make_training_set(IRIS_CATEGORIES, IRIS_Y, (3, 3))
GAUSSIAN = ClassifierConfig(ModelKind.GAUSSIAN)
COUNTS = np.random.default_rng(0).integers(1, 6, 150)
GROUPS = np.arange(150) // 3
TIMES = (np.arange(150) % 50).astype(float)


def test_cross_validation_applies_priors_smoothing_and_repeats():
    splits = Splits(folds=3, repeats=2, seed=4)
    config = replace(GAUSSIAN, prior_weights=np.array([1, 2, 7]), smoothing=Smoothing(alpha=9))
    evaluation = cross_validate(CrossValidator(CATEGORICAL_IRIS, splits), config)
    assert (len(evaluation.y), evaluation.split_indices.max(), evaluation.method) == (300, 5, "3 folds, 2 times")
    oracle = CategoricalNB(alpha=9, class_prior=[0.1, 0.2, 0.7])
    for repeat, folds in enumerate(splits.assign_folds(IRIS_Y, 3)):
        expected = cross_val_predict(oracle, IRIS_CATEGORIES, IRIS_Y, cv=PredefinedSplit(folds), method="predict_proba")
        entries = slice(150 * repeat, 150 * (repeat + 1))
        assert np.allclose(np.exp(evaluation.log_posterior[entries]), expected[evaluation.rows[entries]], atol=1e-6)


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize("fold_count", [3, 10], ids=["merged moments", "recomputed moments"])
def test_folds_match_scikit_learn(fold_count, groups):
    validator = CrossValidator(replace(IRIS, groups=groups), Splits(fold_count))
    evaluation = cross_validate(validator, GAUSSIAN)
    oracle = GaussianNB(var_smoothing=0)
    folds = PredefinedSplit(next(Splits(fold_count).assign_folds(IRIS_Y, 3, groups)))
    expected = cross_val_predict(oracle, IRIS_X, IRIS_Y, cv=folds, method="predict_proba")
    assert np.allclose(np.exp(evaluation.log_posterior), expected[evaluation.rows], atol=1e-6)
    full_model = fit_classifier(validator.full_training_set, GAUSSIAN)
    assert np.allclose(predict_probabilities(full_model, IRIS_X), oracle.fit(IRIS_X, IRIS_Y).predict_proba(IRIS_X))


@pytest.mark.parametrize(
    ("training", "splits", "times", "expected"),
    [
        (make_training_set([[0], [1], [4], [5]], [0, 0, 1, 1]), Splits(), None, "4 folds"),
        (replace(IRIS, groups=np.arange(150) % 6), Splits(), None, "6 grouped folds"),
        (replace(IRIS, groups=GROUPS), Splits(holdout=0.2, repeats=2), None, "20% held out by group, 2 times"),
        (IRIS, Splits(4, repeats=3), TIMES, "4 expanding folds by time"),
        (IRIS, Splits(holdout=0.1), TIMES // 10, "latest 20% held out"),
    ],
)
def test_method_describes_actual_splits(training, splits, times, expected):
    assert cross_validate(CrossValidator(training, splits, times), GAUSSIAN).method == expected


def test_single_group_is_refused():
    with pytest.raises(UserError, match="at least 2 groups, got 1"):
        cross_validate(CrossValidator(replace(IRIS, groups=np.zeros(150, int)), Splits()), GAUSSIAN)


def test_time_folds_train_on_all_earlier_rows_and_omit_missing_times():
    times = np.where(TIMES < 45, TIMES, np.nan)
    folds = [fold for fold, _ in CrossValidator(IRIS, Splits(2), times).iter_folds()]
    assert [sorted(set(times[fold.test_rows])) for fold in folds] == [[*range(15, 30)], [*range(30, 45)]]
    for fold, first_test_time in zip(folds, (15, 30), strict=True):
        assert fold.training.rows.tolist() == np.flatnonzero(times < first_test_time).tolist()
        assert fold.training.statistics.moments.count[:, 0].tolist() == [first_test_time] * 3


@pytest.mark.parametrize("kind", ModelKind)
@pytest.mark.parametrize(
    ("splits", "groups", "times"),
    [(Splits(3), None, None), (Splits(holdout=0.3), None, None), (Splits(3), GROUPS, None), (Splits(2), None, TIMES)],
    ids=["folds", "holdout", "groups", "time"],
)
def test_integer_weights_equal_repeated_rows(kind, splits, groups, times):
    X = np.column_stack([np.exp(3 * IRIS_X[:, :3]), IRIS_CATEGORIES[:, 0]])

    def evaluate_rows(rows, weights):
        row_groups = None if groups is None else groups[rows]
        training = make_training_set(X[rows], IRIS_Y[rows], (0, 0, 0, 3), weights=weights, groups=row_groups)
        validator = CrossValidator(training, splits, None if times is None else times[rows])
        return cross_validate(validator, ClassifierConfig(kind))

    actual = evaluate_rows(np.arange(150), COUNTS.astype(float))
    expected = evaluate_rows(np.arange(150).repeat(COUNTS), None)
    assert actual.confusion.tolist() == expected.confusion.tolist()
    assert actual.method == expected.method
    assert actual.log_loss == pytest.approx(expected.log_loss, rel=1e-5)
    for name in ("test_count", "accuracy_sd", "accuracy_interval"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name))


@pytest.mark.parametrize("scale", [0.37, 1e9])
def test_fractional_and_huge_weights_are_conserved(scale, monkeypatch):
    monkeypatch.setattr("nbgui.bayes.data.MAX_EXPANDED_ROW_COUNT", 5000)
    weights = scale * COUNTS
    tested_weights = np.zeros(150)
    for fold, _ in CrossValidator(replace(IRIS, weights=weights), Splits(3)).iter_folds():
        fold_weights = np.bincount(fold.test_rows, fold.test_weights, 150)
        assert np.allclose(fold.training.weights + fold_weights, weights)
        assert len(fold.training.expanded_rows) < 5200
        tested_weights += fold_weights
    assert np.allclose(tested_weights, weights)


def test_progress_is_monotonic_and_complete():
    fractions = []
    cross_validate(CrossValidator(IRIS, Splits(3, repeats=2)), GAUSSIAN, fractions.append)
    assert np.diff(fractions).min() > -1e-9
    assert fractions[-1] == pytest.approx(1)


@pytest.mark.parametrize("weights", [None, COUNTS.astype(float)])
def test_curves_agree_with_cross_validation(weights):
    training = replace(CATEGORICAL_IRIS, weights=weights)
    config = replace(GAUSSIAN, smoothing=Smoothing(alpha=30))
    expected = cross_validate(CrossValidator(training, Splits(3)), config)
    by_smoothing = compute_smoothing_curve(training, GAUSSIAN, Splits(3), [Smoothing(), config.smoothing])
    by_size = compute_learning_curve(training, config, Splits(3), [0.25, 1])
    for curve in (by_smoothing, by_size):
        assert (curve.accuracy[1], curve.log_loss[1]) == pytest.approx((expected.accuracy, expected.log_loss))
    assert by_smoothing.log_loss[0] < by_smoothing.log_loss[1] < by_size.log_loss[0]
    assert by_size.training_sizes == pytest.approx(np.array([0.25, 1]) * expected.test_count * 2 / 3, abs=1.5)


def predict_gaussian_fold(fold, progress):
    return fit_classifier(fold.training, GAUSSIAN, progress).compute_log_posterior(IRIS.samples, fold.test_rows)


def test_concurrent_folds_equal_sequential_folds():
    validator = CrossValidator(IRIS, Splits(5, repeats=2))
    calls = []
    actual = evaluate_folds(validator, predict_gaussian_fold, lambda value: calls.append((get_ident(), value)), 3)
    expected = cross_validate(validator, GAUSSIAN)
    assert np.array_equal(actual.rows, expected.rows)
    assert np.array_equal(actual.log_posterior, expected.log_posterior)
    thread_ids, fractions = zip(*calls, strict=True)
    assert set(thread_ids) == {get_ident()}
    assert (list(fractions), fractions[-1]) == (sorted(fractions), 1)


def test_cancellation_stops_running_concurrent_folds():
    timed_out_folds = []

    def poll_until_cancelled(fold, progress):
        for _ in range(2000):
            progress(0)
            time.sleep(0.005)
        timed_out_folds.append(fold)

    def cancel_job(fraction):
        raise JobCancelledError

    with pytest.raises(JobCancelledError):
        evaluate_folds(CrossValidator(IRIS, Splits()), poll_until_cancelled, cancel_job, 2)
    assert not timed_out_folds
