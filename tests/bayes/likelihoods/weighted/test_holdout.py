"""Held-out terms under groups: each must equal refitting without the row's fold."""

import re
from dataclasses import replace

import numpy as np
import pytest

from nbgui.bayes.auto_selection import cross_fit_gaussian
from nbgui.bayes.likelihoods.weighted.binning import Bins
from nbgui.bayes.likelihoods.weighted.columns import ColumnTerms
from nbgui.bayes.likelihoods.weighted.correlations import CorrelationTerms, InputEncoder
from nbgui.bayes.likelihoods.weighted.holdout import GroupHoldout, estimate_design_effect, make_holdout
from nbgui.bayes.likelihoods.weighted.pairs import PairTerms, map_bins_to_levels
from tests.support.engine import fit_model, make_training_set, predict_probabilities

RNG = np.random.default_rng(0)
ROWS = np.arange(120)
GROUPS = ROWS // 4
Y = GROUPS % 3
VALUES = np.vstack([RNG.normal(size=(2, 120)) + Y, (Y + RNG.integers(0, 2, 120)) % 4])
BINS = Bins.fit(VALUES, np.array([0, 0, 4]))
BINNED = BINS.transform(VALUES)
HOLDOUT = make_holdout(Y, 3, GROUPS)
TEST_ROWS = HOLDOUT.rows_by_fold[2]
TRAINING_ROWS = np.delete(ROWS, TEST_ROWS)
COLUMNS, TABLE, _ = HOLDOUT.fit_columns(BINS, BINNED)


def make_subjects(seed, subject_count, rows_per_subject, signal, noise):
    """Return skewed features that vary by `noise` within each subject, a class per subject, and the subjects."""
    rng = np.random.default_rng(seed)
    groups = np.arange(subject_count).repeat(rows_per_subject)
    y = groups % 2
    X = rng.normal(size=(subject_count, 8))[groups] + noise * rng.normal(size=(len(y), 8))
    X[:, :3] += signal * y[:, None]
    return np.exp(X), y, groups


def test_column_terms_exclude_fold():
    refitted = ColumnTerms.fit(BINS, BINNED.take_rows(TRAINING_ROWS), Y[TRAINING_ROWS], 3)
    expected = replace(refitted, bandwidths=COLUMNS.bandwidths).log_ratios[:, BINNED.nearest_bins[:, TEST_ROWS].T]
    actual = TABLE.gather_terms(HOLDOUT.locate_cells(COLUMNS, BINNED, TEST_ROWS), Y[TEST_ROWS])
    assert np.allclose(actual, expected, atol=1e-5)


def test_pair_terms_exclude_fold():
    levels = map_bins_to_levels(COLUMNS).take(BINNED.nearest_bins)
    column_pairs = np.array([[0, 1], [1, 2]])
    refitted = PairTerms.fit(COLUMNS, column_pairs, levels[:, TRAINING_ROWS], Y[TRAINING_ROWS])
    actual, _ = HOLDOUT.compute_pair_terms(PairTerms.fit(COLUMNS, column_pairs, levels, Y), levels, ROWS)
    assert np.allclose(actual[:, TEST_ROWS], refitted.compute_terms(levels[:, TEST_ROWS]).T, atol=1e-5)


def test_discriminant_terms_exclude_fold():
    encoder = InputEncoder.fit(COLUMNS, np.arange(3))
    refitted, _ = CorrelationTerms.fit(encoder, BINNED.take_rows(TRAINING_ROWS), Y[TRAINING_ROWS], ROWS[:1])
    _, actual = HOLDOUT.fit_correlations(encoder, BINNED, ROWS)
    expected = np.array(refitted.compute_terms(BINNED.take_rows(TEST_ROWS))).T
    assert np.allclose(actual[:, TEST_ROWS, :2], expected[..., :2], atol=1e-4)


def test_gaussian_scores_for_auto_exclude_fold():
    training = make_training_set(VALUES.T, Y, (0, 0, 4))
    actual = cross_fit_gaussian(training, np.arange(3), ROWS, HOLDOUT)[TEST_ROWS]
    refitted = fit_model("gaussian", VALUES.T[TRAINING_ROWS], Y[TRAINING_ROWS], (0, 0, 4))
    expected = refitted.compute_joint_log_likelihood(training.samples.take_rows(TEST_ROWS))
    assert np.allclose(actual + np.log(refitted.prior), expected)


def test_design_effect_is_group_size_only_for_single_class_groups():
    assert estimate_design_effect(Y, GROUPS) == pytest.approx(4)
    assert estimate_design_effect(ROWS % 2, GROUPS) == 1


@pytest.mark.parametrize("groups", [None, ROWS, np.zeros(120, int)])
def test_trivial_groups_use_leave_one_out(groups):
    assert not isinstance(make_holdout(Y, 3, groups), GroupHoldout)


@pytest.mark.parametrize("kind", ["weighted", "auto"])
@pytest.mark.parametrize(("signal", "noise", "max_loss"), [(0, 0.2, 0.76), (1, 0, 0.55)], ids=["noise", "copies"])
def test_groups_prevent_overconfidence_on_new_subjects(kind, signal, noise, max_loss):
    X, y, groups = make_subjects(0, 80, 8, signal, noise)
    X_test, y_test, _ = make_subjects(1, 1000, 1, signal, noise)

    def compute_test_loss(**options):
        probabilities = predict_probabilities(fit_model(kind, X, y, **options), X_test)
        return -np.log(probabilities[np.arange(1000), y_test].clip(1e-6)).mean()

    assert compute_test_loss(groups=groups) < max_loss < 1 < compute_test_loss()


def test_auto_reports_error_rate_of_new_subjects():
    X, y, groups = make_subjects(0, 80, 8, signal=0, noise=0.2)
    reason = fit_model("auto", X, y, groups=groups).selection_reason
    assert all(float(percentage) > 35 for percentage in re.findall(r"([\d.]+)%", reason))
    assert reason.count("%") == 2
