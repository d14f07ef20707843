from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from nbgui.bayes.likelihoods.weighted.solver import Penalty, Problem, minimize_loss
from nbgui.bayes.likelihoods.weighted.training import (
    compute_class_quotas,
    draw_stratified_sample,
    fit_scorer,
    sample_training_rows,
)
from nbgui.progress import ignore_progress
from tests.support.engine import make_training_set

ROWS = np.arange(120)


def make_problem(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 120)
    terms = rng.normal(size=(3, 120, 5)).astype(np.float32)
    terms[y, ROWS] += [1, -1, 0.3, 0.1, -1]
    penalty = (
        Penalty.from_scalars(2, 4, center=0.3)
        + Penalty.from_scalars(2, 1, slope=3)
        + Penalty.from_scalars(1, 1, lower_bound=-np.inf)
    )
    return Problem(terms[:, rows], np.log([[0.2], [0.3], [0.5]]), y[rows], penalty)


def test_single_row_class_is_excluded_from_tuning():
    training = make_training_set(np.arange(7)[:, None], [0, 0, 0, 2, 1, 1, 1])
    assert fit_scorer(training, np.array([0]), ignore_progress).tuning_rows.tolist() == [0, 1, 2, 4, 5, 6]


def test_stratified_sample_oversamples_rare_classes():
    y = np.repeat([0, 1, 2], [9000, 960, 40])
    rows = draw_stratified_sample(y, compute_class_quotas(np.bincount(y).astype(float), 600))
    assert np.bincount(y[rows]).tolist() == [540, 100, 40]
    assert rows[:540].mean() == pytest.approx(4500, rel=0.1)


def test_stratified_sample_follows_weights_without_replacement():
    rows = draw_stratified_sample(np.zeros(3000, int), np.array([600.0]), np.tile([1.0, 3.0], 1500))
    assert len(set(rows)) == len(rows) == 600
    assert np.mean(rows % 2) == pytest.approx(0.75, abs=0.05)


def test_solver_matches_scipy():
    problem = make_problem(ROWS)

    def compute_loss(weights):
        log_likelihood = log_softmax(problem.terms @ weights + problem.log_prior, axis=0)[problem.y, ROWS].sum()
        ridge = 2 * ((weights[:2] - 0.3) ** 2).sum() + (weights[2:] ** 2).sum() / 2
        return ridge + 3 * weights[2:4].sum() - log_likelihood

    expected = minimize(compute_loss, np.zeros(5), bounds=[(0, None)] * 4 + [(None, None)]).x
    assert expected[1] == 0 > expected[4]
    assert minimize_loss(problem, np.full(5, 3.0)).weights == pytest.approx(expected, abs=0.01)


def test_held_out_scores_approximate_refitting():
    problem = make_problem(ROWS)
    solution = minimize_loss(problem, np.zeros(5))
    row = problem.select_true_class(solution.posterior).argmin()
    refitted = minimize_loss(make_problem(np.delete(ROWS, row)), np.zeros(5))
    expected = problem.terms[:, row] @ refitted.weights + problem.log_prior[:, 0]
    error = np.linalg.norm(solution.compute_held_out_scores()[:, row] - expected)
    assert error < 0.3 * np.linalg.norm(solution.scores[:, row] - expected)


def test_large_table_sample_meets_quotas_and_omits_held_out_rows(monkeypatch):
    monkeypatch.setattr("nbgui.bayes.likelihoods.weighted.training.MAX_SHUFFLED_ROWS", 100)
    y = np.repeat([0, 1, 2], [10_000, 960, 40])
    rows = sample_training_rows(make_training_set(y[:, None], y).hold_out_rows(np.arange(1000)), 600)
    assert np.bincount(y[np.unique(rows)]).tolist() == [540, 100, 40]
    assert rows.min() >= 1000
    assert rows[:540].mean() == pytest.approx(5500, rel=0.1)


def test_grouped_copies_give_solution_of_distinct_rows():
    distinct = make_problem(ROWS)
    groups = ROWS.repeat(4)
    penalty = replace(distinct.penalty, center=4 * distinct.penalty.center).apply_design_effect(4)
    actual = minimize_loss(replace(make_problem(groups), penalty=penalty, groups=groups), np.zeros(5))
    expected = minimize_loss(distinct, np.zeros(5))
    assert actual.weights == pytest.approx(expected.weights, abs=0.005)
    assert np.allclose(actual.compute_held_out_scores()[:, ::4], expected.compute_held_out_scores(), atol=0.02)


def test_class_of_single_group_is_excluded_from_tuning():
    training = make_training_set(np.arange(10)[:, None], [0, 0, 0, 0, 2, 2, 1, 1, 1, 1], groups=np.arange(10) // 2)
    assert fit_scorer(training, np.array([0]), ignore_progress).tuning_rows.tolist() == [0, 1, 2, 3, 6, 7, 8, 9]
