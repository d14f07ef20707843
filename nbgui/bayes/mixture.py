"""A mixture of Bernoulli components for each class: scoring, clustering, and discriminative fine-tuning."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import override

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, compute_log, group_row_indices, make_slices
from nbgui.bayes.bernoulli import ALL_CLASSES, Bernoulli, ClassSelector, count_features
from nbgui.bayes.posterior import MIN_FLOAT
from nbgui.progress import ProgressCallback, ignore_progress

K_MEANS_ITERATIONS = 4
EM_ITERATIONS = 5
CLUSTERING_BLOCK_ROW_COUNT = 4096

SHIFT_STEP = 0.25  # in log-odds; a shift is stored as an int8 multiple of this
BLOCK_COMPONENT_COUNT = 384  # large, because each NumPy call may have to wait for the GIL behind the GUI thread
MARGIN = 3.0  # the log-odds by which the true class should lead
CONFIDENT_POSTERIOR = 0.99  # a sample whose true class reaches this after the margin is skipped
SAMPLES_PER_STEP = 256  # not counting the skipped ones
WEIGHT_LEARNING_RATE_RATIO = 0.3  # of the component weights' learning rate to that of the log-odds
MIN_LOG_RESPONSIBILITY = -60.0  # lower values would underflow in float32


@dataclass(frozen=True, eq=False)
class BernoulliMixture:
    """A model in which p(x, y) is the weighted sum of the likelihoods of the components of class y."""

    components: Bernoulli  # has one row per component, in place of one per class
    component_classes: IntArray  # (components,); every class has at least one component
    weights: FloatArray  # (components,): P(component)
    temperature: float = 1.0  # divides each log-likelihood, so that similar components reinforce each other

    @cached_property
    def components_by_class(self) -> list[IntArray]:
        """The component indices of each class."""
        return group_row_indices(self.component_classes, int(self.component_classes.max()) + 1)

    @cached_property
    def prior(self) -> FloatArray:
        """P(y), the sum of each class's component weights."""
        return np.bincount(self.component_classes, self.weights).astype(float)

    @cached_property
    def dominant_components(self) -> IntArray:
        """The component of each class that has the largest weight."""
        return np.asarray(self.find_closest_components(self.weights[None])[0])

    def compute_component_joint(self, X: BoolArray) -> FloatArray:
        """Return the tempered log p(x, component), of shape (samples, components)."""
        return self.components.compute_log_likelihood(X) / self.temperature + self._log_weights

    def compute_class_joint(self, component_joint: FloatArray) -> FloatArray:
        """Sum `component_joint` within each class, giving log p(x, y) of shape (samples, classes)."""
        shifted, maxima = self._subtract_class_maxima(component_joint)
        return np.asarray(maxima + compute_log(np.add.reduceat(np.exp(shifted), self._class_offsets, axis=1)))

    def find_closest_components(self, component_joint: FloatArray) -> IntArray:
        """Return each class's most probable component, or its first if all are ruled out, as (samples, classes)."""
        shifted, _ = self._subtract_class_maxima(component_joint)
        sentinel = len(self.component_classes)
        closest = np.minimum.reduceat(np.where(shifted == 0, self._order, sentinel), self._class_offsets, axis=1)
        return np.where(closest == sentinel, self._order[self._class_offsets], closest)

    def _subtract_class_maxima(self, component_joint: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the columns in `_order` minus their class's maximum, and the (samples, classes) maxima."""
        ordered = component_joint.take(self._order, axis=1)
        maxima = np.maximum(np.maximum.reduceat(ordered, self._class_offsets, axis=1), MIN_FLOAT)
        return ordered - maxima.take(self.component_classes[self._order], axis=1), maxima

    @cached_property
    def _log_weights(self) -> FloatArray:
        return compute_log(self.weights)

    @cached_property
    def _order(self) -> IntArray:
        """The component indices, sorted by class."""
        return np.argsort(self.component_classes, kind="stable")

    @cached_property
    def _class_offsets(self) -> IntArray:
        """The index in `_order` of each class's first component."""
        return np.searchsorted(self.component_classes[self._order], np.arange(self.component_classes.max() + 1))


def fit_components(
    X: BoolArray, component_count: int, rng: np.random.Generator, progress: ProgressCallback = ignore_progress
) -> Bernoulli:
    """Cluster the rows of `X` into at most `component_count` components, by k-means followed by hard EM."""
    seeds = X[rng.choice(len(X), component_count, replace=False)].astype(np.int64)
    components = Bernoulli(seeds, np.ones(component_count, np.int64), dtype=np.float32)
    iteration_count = K_MEANS_ITERATIONS + EM_ITERATIONS
    for iteration in range(iteration_count):
        centroids = (components.feature_counts / components.sample_counts[:, None]).astype(np.float32)
        half_squared_norms = (centroids**2).sum(axis=1) / 2
        assignments = np.empty(len(X), np.intp)
        for block in make_slices(len(X), CLUSTERING_BLOCK_ROW_COUNT):
            if iteration < K_MEANS_ITERATIONS:
                scores = X[block].astype(np.float32) @ centroids.T - half_squared_norms
            else:
                scores = components.compute_log_likelihood(X[block])
            assignments[block] = scores.argmax(axis=1)
            progress((iteration + block.stop / len(X)) / iteration_count)
        _, assignments, sample_counts = np.unique(assignments, return_inverse=True, return_counts=True)
        components = Bernoulli(count_features(X, assignments, len(sample_counts)), sample_counts, dtype=np.float32)
    return components


@dataclass(frozen=True, eq=False)
class TunedBernoulli(Bernoulli):
    """Counts with a learned shift of each log-odds. Every component is still a normalized distribution."""

    shifts: Array = field(kw_only=True)  # (components, features), in multiples of SHIFT_STEP

    def compute_log_odds(self, classes: ClassSelector = ALL_CLASSES) -> FloatArray:
        """Return the log-odds of each feature, including its shift."""
        return np.asarray(compute_count_log_odds(self, classes) + self.shifts[classes] * SHIFT_STEP)

    @override
    def compute_probabilities(self, classes: ClassSelector = ALL_CLASSES) -> FloatArray:
        return np.exp(-np.logaddexp(0, -self.compute_log_odds(classes)))

    @override
    def compute_log_terms(self, x: BoolArray, classes: ClassSelector = ALL_CLASSES) -> FloatArray:
        log_odds = self.compute_log_odds(classes)
        return np.asarray(-np.logaddexp(0, np.where(x, -log_odds, log_odds)))

    @cached_property
    def _linear_form(self) -> tuple[FloatArray, FloatArray]:
        if self.alpha == 0:
            log_on = np.nan_to_num(self.compute_log_terms(np.array(True)), neginf=0)
            log_off = np.nan_to_num(self.compute_log_terms(np.array(False)), neginf=0)
            return (log_on - log_off).astype(self.dtype), log_off.sum(axis=1).astype(self.dtype)
        weights = np.empty(self.feature_counts.shape, self.dtype)
        bias = np.empty(len(weights), self.dtype)
        for block in make_slices(len(weights), BLOCK_COMPONENT_COUNT):
            feature_counts = self.feature_counts[block].astype(self.dtype)
            sample_counts = self.sample_counts[block, None].astype(self.dtype)
            odds = (feature_counts + self.alpha) / (sample_counts - feature_counts + self.alpha)
            odds *= np.exp(self.shifts[block].astype(self.dtype) * SHIFT_STEP)
            np.log(odds, out=weights[block])
            bias[block] = -np.log(odds + 1).sum(axis=1)
        return weights, bias

    @cached_property
    def _deterministic_features(self) -> tuple[BoolArray, BoolArray]:
        return self.feature_counts == 0, self.feature_counts == self.sample_counts[:, None]


def compute_count_log_odds(components: Bernoulli, classes: ClassSelector = ALL_CLASSES) -> FloatArray:
    """Return log(P / (1 - P)) from the smoothed counts alone, ignoring any shifts."""
    on_counts = components.feature_counts[classes].astype(float)
    off_counts = np.asarray(components.sample_counts[classes])[..., None] - on_counts
    return np.asarray(compute_log(on_counts + components.alpha) - compute_log(off_counts + components.alpha))


def quantize_shifts(shifts: FloatArray) -> Array:
    """Convert log-odds `shifts` to the int8 multiples of `SHIFT_STEP` that `TunedBernoulli` stores."""
    return np.asarray(np.round(shifts / SHIFT_STEP).clip(-127, 127).astype(np.int8))


def tune_mixture(
    mixture: BernoulliMixture, batches: Iterable[tuple[BoolArray, IntArray, float]]
) -> tuple[Array, FloatArray]:
    """Maximize log P(y | x) by stochastic gradient descent, starting from `mixture`, whose alpha must be positive.

    Parameters
    ----------
    mixture : BernoulliMixture
        The initial model.
    batches : iterable of (X, y, learning_rate)
        The training samples, their classes, and the learning rate of each batch.

    Returns
    -------
    shifts : ndarray of shape (components, features)
        The quantized shifts of the counts' log-odds.
    weights : ndarray of shape (components,)
    """
    trainer = _MixtureTrainer(mixture)
    pending: list[tuple[FloatArray, FloatArray]] = []
    for X, y, learning_rate in batches:
        pending.append(trainer.compute_joint_gradients(X, y))
        if sum(len(values) for values, _ in pending) >= SAMPLES_PER_STEP:
            values, gradients = (np.vstack(parts) for parts in zip(*pending, strict=True))
            trainer.update_parameters(values, gradients, learning_rate)
            pending.clear()
    shifts = quantize_shifts(trainer.log_odds.values - compute_count_log_odds(mixture.components))
    weights = np.exp(trainer.log_weights.values.astype(float))
    return shifts, weights / weights.sum()


class AdamParameter:
    """An array that the Adam optimizer (Kingma and Ba) updates in place."""

    BETA_1 = 0.9
    BETA_2 = 0.99
    EPSILON = 1e-3
    BLOCK_CELL_COUNT = 32_768

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self._first_moment = np.zeros_like(values)
        self._second_moment = np.zeros_like(values)
        self._step_count = 0

    def apply_gradient(self, gradient: FloatArray, learning_rate: float) -> None:
        """Take one descent step. `gradient` has the shape of `values`."""
        self._step_count += 1
        learning_rate *= (1 - self.BETA_2**self._step_count) ** 0.5 / (1 - self.BETA_1**self._step_count)
        for block in make_slices(len(gradient), max(1, self.BLOCK_CELL_COUNT // gradient[0].size)):
            first_moment = self._first_moment[block]
            second_moment = self._second_moment[block]
            first_moment += (1 - self.BETA_1) * (gradient[block] - first_moment)
            second_moment += (1 - self.BETA_2) * (gradient[block] ** 2 - second_moment)
            self.values[block] -= learning_rate * first_moment / (np.sqrt(second_moment) + self.EPSILON)


class _MixtureTrainer:
    """A mixture parameterized by trainable log-odds and log-weights."""

    def __init__(self, mixture: BernoulliMixture) -> None:
        self._component_classes = mixture.component_classes
        self._temperature = mixture.temperature
        components = mixture.components
        if isinstance(components, TunedBernoulli):
            log_odds = components.compute_log_odds()
        else:
            log_odds = compute_count_log_odds(components)
        self.log_odds = AdamParameter(log_odds.astype(np.float32))
        self.log_weights = AdamParameter(compute_log(mixture.weights).astype(np.float32))
        self._update_derived_values()

    def compute_joint_gradients(self, X: BoolArray, y: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the samples that are not yet confident, and the loss's gradient in their component joints."""
        values = X.view(np.uint8).astype(np.float32)
        is_true_class = self._component_classes == y[:, None]
        joint = values @ self.log_odds.values.T / self._temperature + self._bias - np.float32(MARGIN) * is_true_class
        masses = np.exp(np.maximum(joint - joint.max(axis=1, keepdims=True), MIN_LOG_RESPONSIBILITY))
        true_masses = masses * is_true_class
        totals = masses.sum(axis=1, keepdims=True)
        true_totals = true_masses.sum(axis=1, keepdims=True)
        rows = np.flatnonzero(true_totals < CONFIDENT_POSTERIOR * totals)
        return values[rows], masses[rows] / totals[rows] - true_masses[rows] / true_totals[rows]

    def update_parameters(self, values: FloatArray, joint_gradients: FloatArray, learning_rate: float) -> None:
        weight_gradient = joint_gradients.sum(axis=0)
        log_odds_gradient = joint_gradients.T @ values - weight_gradient[:, None] * self._probabilities
        self.log_odds.apply_gradient(log_odds_gradient, learning_rate)
        self.log_weights.apply_gradient(weight_gradient, WEIGHT_LEARNING_RATE_RATIO * learning_rate)
        self._update_derived_values()

    def _update_derived_values(self) -> None:
        odds = np.exp(self.log_odds.values)
        normalizers = odds + 1
        self._probabilities = odds / normalizers
        self._bias = self.log_weights.values - np.log(normalizers).sum(axis=1) / self._temperature
