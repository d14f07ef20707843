"""Minimize the penalized log loss of a weighted sum of terms, by Newton's method with lower bounds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray

MAX_NEWTON_STEPS = 30
MAX_STEP_HALVINGS = 12
MAX_ACTIVE_SET_UPDATES = 12
LOSS_TOLERANCE = 0.02  # a step that lowers the total loss by less is the last
HESSIAN_PROBABILITY_CUTOFF = 1e-3  # a probability this close to 0 or 1 is omitted from the Hessian
MIN_LOG_PROBABILITY = -50.0  # avoids subnormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class Penalty:
    """The cost `ridge / 2 × (w - center)² + slope × w` of each weight w, and its bound. Arrays have shape (terms,)."""

    center: FloatArray
    ridge: FloatArray
    slope: FloatArray
    lower_bound: FloatArray

    @classmethod
    def from_scalars(
        cls, term_count: int, ridge: float, center: float = 0.0, slope: float = 0.0, lower_bound: float = 0.0
    ) -> Self:
        """Build the same penalty for each of `term_count` weights."""
        return cls(*(np.full(term_count, value, float) for value in (center, ridge, slope, lower_bound)))

    def apply_design_effect(self, design_effect: float) -> Penalty:
        """Return the penalty for rows of which `design_effect` are worth one independent row.

        It is that much stronger, as if the log-likelihood were divided. Its center is that much lower, because counts
        of dependent rows exaggerate the terms.
        """
        return replace(
            self, center=self.center / design_effect, ridge=self.ridge * design_effect, slope=self.slope * design_effect
        )

    def __add__(self, other: Penalty) -> Penalty:
        """Concatenate two penalties."""
        return Penalty(*(np.append(array, vars(other)[name]) for name, array in vars(self).items()))


@dataclass(frozen=True, eq=False)
class Problem:
    """A conditional logit model, whose scores are `terms @ weights + log_prior`."""

    terms: FloatArray  # (classes, rows, terms), float32
    log_prior: FloatArray  # (classes, 1)
    y: IntArray
    penalty: Penalty
    groups: IntArray | None = None  # (rows,): consecutive indices of groups of dependent rows

    def append_terms(self, terms: FloatArray, penalty: Penalty) -> Problem:
        """Return the problem with more `terms`, whose weights have that `penalty`."""
        return replace(self, terms=np.concatenate([self.terms, terms], axis=2), penalty=self.penalty + penalty)

    def select_true_class(self, values: FloatArray) -> FloatArray:
        """Reduce `values` from shape (classes, rows, ...) to (rows, ...) by taking each row's true class."""
        return values[self.y, np.arange(len(self.y))]

    def sum_within_groups(self, values: FloatArray) -> FloatArray:
        """Reduce `values` from shape (rows, terms) to (groups, terms). Without groups, each row is its own."""
        if self.groups is None:
            return values
        sums = np.zeros((int(self.groups.max()) + 1, values.shape[1]), values.dtype)
        np.add.at(sums, self.groups, values)
        return sums

    @cached_property
    def true_class_terms(self) -> FloatArray:
        """The (rows, terms) terms of each row's true class."""
        return self.select_true_class(self.terms)


@dataclass(frozen=True, eq=False)
class Solution:
    """A problem evaluated at some weights."""

    problem: Problem
    weights: FloatArray

    @cached_property
    def scores(self) -> FloatArray:
        """The unnormalized log-posteriors, of shape (classes, rows)."""
        return np.asarray(self.problem.terms @ self.weights.astype(np.float32) + self.problem.log_prior)

    @cached_property
    def posterior(self) -> FloatArray:
        """The class probabilities, of shape (classes, rows)."""
        return np.exp(np.maximum(self._log_posterior, MIN_LOG_PROBABILITY)).astype(np.float32)

    @cached_property
    def loss(self) -> float:
        """The negative log-likelihood of all rows, plus the penalty."""
        penalty = self.problem.penalty
        cost = penalty.ridge @ (self.weights - penalty.center) ** 2 / 2 + penalty.slope @ self.weights
        return float(cost - self.problem.select_true_class(self._log_posterior).sum())

    def compute_expectation(self, terms: FloatArray) -> FloatArray:
        """Average (classes, rows, terms) `terms` under each row's posterior, returning shape (rows, terms)."""
        return np.asarray(np.einsum("cr,crt->rt", self.posterior, terms))

    def compute_newton_step(self) -> FloatArray:
        """Return the change of weights that minimizes the quadratic model of the loss within the bounds."""
        penalty = self.problem.penalty
        gradient = self._row_gradients.sum(axis=0, dtype=float)
        gradient += penalty.ridge * (self.weights - penalty.center) + penalty.slope
        return minimize_bounded_quadratic(self._hessian, gradient, penalty.lower_bound - self.weights)

    def compute_held_out_scores(self) -> FloatArray:
        """Return each row's scores under the weights that the other rows, or groups, would give, to first order."""
        is_free = self.weights > self.problem.penalty.lower_bound
        inverse_hessian = np.zeros(self._hessian.shape, np.float32)
        inverse_hessian[np.ix_(is_free, is_free)] = np.linalg.inv(self._hessian[np.ix_(is_free, is_free)])
        weight_changes = self.problem.sum_within_groups(self._row_gradients) @ inverse_hessian
        if self.problem.groups is not None:
            weight_changes = weight_changes[self.problem.groups]
        return np.asarray(self.scores + np.einsum("crt,rt->cr", self.problem.terms, weight_changes))

    @cached_property
    def _log_posterior(self) -> FloatArray:
        shifted = self.scores - self.scores.max(axis=0)
        return np.asarray(shifted - np.log(np.exp(np.maximum(shifted, MIN_LOG_PROBABILITY)).sum(axis=0)))

    @cached_property
    def _expected_terms(self) -> FloatArray:
        return self.compute_expectation(self.problem.terms)

    @cached_property
    def _row_gradients(self) -> FloatArray:
        return self._expected_terms - self.problem.true_class_terms

    @cached_property
    def _hessian(self) -> FloatArray:
        class_count, row_count, term_count = self.problem.terms.shape
        min_probability = HESSIAN_PROBABILITY_CUTOFF * min(1, 10 / class_count)  # with many classes, all are small
        cells = np.flatnonzero((self.posterior > min_probability) & (self.posterior < 1 - HESSIAN_PROBABILITY_CUTOFF))
        deviations = self.problem.terms.reshape(-1, term_count).take(cells, axis=0)
        deviations -= self._expected_terms.take(cells % row_count, axis=0)
        deviations *= np.sqrt(self.posterior.take(cells))[:, None]
        return np.asarray(deviations.T @ deviations + np.diag(self.problem.penalty.ridge))


def minimize_loss(problem: Problem, initial_weights: FloatArray) -> Solution:
    """Run Newton's method with a backtracking line search."""
    solution = Solution(problem, initial_weights)
    for _ in range(MAX_NEWTON_STEPS):
        previous = solution
        step = previous.compute_newton_step()
        for halving_count in range(MAX_STEP_HALVINGS):
            candidate = Solution(problem, previous.weights + step / 2**halving_count)
            if candidate.loss < previous.loss:
                solution = candidate
                break
        if previous.loss - solution.loss < LOSS_TOLERANCE:
            break
    return solution


def minimize_bounded_quadratic(hessian: FloatArray, gradient: FloatArray, lower_bound: FloatArray) -> FloatArray:
    """Return the x >= `lower_bound` that minimizes `gradient · x + x' hessian x / 2`, by the active-set method."""
    is_free: BoolArray = (lower_bound < 0) | (gradient < 0)
    for _ in range(MAX_ACTIVE_SET_UPDATES):
        x = np.where(is_free, 0, lower_bound)
        x[is_free] = -np.linalg.solve(hessian[is_free][:, is_free], (gradient + hessian @ x)[is_free])
        was_free = is_free
        is_free = np.where(is_free, x > lower_bound, gradient + hessian @ x < 0)
        if (is_free == was_free).all():
            break
    return np.maximum(x, lower_bound)
