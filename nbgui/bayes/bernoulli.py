"""The Bernoulli likelihood for binary features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nbgui.bayes.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    compute_log,
    divide_safely,
    group_row_indices,
    make_slices,
)

type ClassSelector = int | slice | IntArray

ALL_CLASSES = slice(None)
MAX_UINT8 = 255
MIN_BLOCK_ROW_COUNT = 64
BLOCK_CLASS_COUNT = 256
FLOAT32_TOLERANCE = 1e-5  # far above the relative rounding error of a float32 sum


def count_features(X: BoolArray, y: IntArray, class_count: int) -> IntArray:
    """Count the rows of each class in which each feature is on, as an array of shape (classes, features)."""
    feature_count = X.shape[1]
    if feature_count % 8:
        X = np.pad(X, ((0, 0), (0, -feature_count % 8)))
    # Eight booleans form a 64-bit word, and 255 words can be summed before a byte carries into the next.
    words = np.ascontiguousarray(X).view(np.uint64)
    counts = np.zeros((class_count, X.shape[1]), np.int64)
    for class_index, rows in enumerate(group_row_indices(y, class_count)):
        for block in make_slices(len(rows), MAX_UINT8):
            counts[class_index] += words.take(rows[block], axis=0).sum(axis=0).view(np.uint8)
    return counts[:, :feature_count]


@dataclass(frozen=True, eq=False)
class Bernoulli:
    """Counts of binary features by class, and the smoothed probabilities that follow from them."""

    feature_counts: Array  # (classes, features): the number of rows in which the feature is on
    sample_counts: Array  # (classes,)
    alpha: float = 1.0  # the pseudo-count for on and for off: a Beta(alpha, alpha) prior
    dtype: type[np.floating[Any]] = np.float64  # of `compute_log_likelihood`

    def compute_probabilities(self, classes: ClassSelector = ALL_CLASSES) -> FloatArray:
        """Return P_xy = (n_xy + alpha) / (n_y + 2 alpha), of shape (classes, features)."""
        alpha = float(self.alpha)  # an int would be added in the narrow dtype of the counts, and could overflow
        totals = np.asarray(self.sample_counts[classes])[..., None] + 2 * alpha
        return divide_safely(self.feature_counts[classes] + alpha, totals, 0.5)

    def compute_log_terms(self, x: BoolArray, classes: ClassSelector = ALL_CLASSES) -> FloatArray:
        """Return each feature's log-likelihood for the sample `x`, of shape (classes, features)."""
        probabilities = self.compute_probabilities(classes)
        return compute_log(np.where(x, probabilities, 1 - probabilities))

    def compute_log_likelihood(self, X: BoolArray) -> FloatArray:
        """Return the sum of each sample's terms, of shape (samples, classes), by a matrix product."""
        weights, bias = self._linear_form
        # With few classes a block should fit in the cache; with many, the weights should be read rarely.
        block_size = max(MIN_BLOCK_ROW_COUNT, len(weights))
        if len(X) > block_size:
            return np.concatenate([self.compute_log_likelihood(X[block]) for block in make_slices(len(X), block_size)])
        values = X.view(np.uint8).astype(self.dtype)
        log_likelihood: FloatArray = np.dot(values, weights.T)
        log_likelihood += bias
        if self.alpha == 0:
            is_never_on, is_always_on = self._deterministic_features
            log_likelihood[values @ is_never_on.T + (1 - values) @ is_always_on.T > 0] = -np.inf
        return log_likelihood

    def predict_classes(self, X: BoolArray, log_prior: FloatArray) -> IntArray:
        """Return each sample's most probable class.

        Scores are computed in float32, which is twice as fast, and near ties are recomputed at full precision.
        """
        approximate = self._float32_model.compute_log_likelihood(X)
        joint = np.add(approximate.T, log_prior[:, None], dtype=np.float32, order="C")
        is_candidate = joint >= joint.max(axis=0) - self._float32_error_bound
        predicted = np.arange(len(is_candidate)) @ is_candidate
        ambiguous_rows = np.flatnonzero(is_candidate.sum(axis=0, dtype=np.int32) > 1)
        predicted[ambiguous_rows] = (self.compute_log_likelihood(X[ambiguous_rows]) + log_prior).argmax(axis=1)
        return np.asarray(predicted)

    @cached_property
    def _float32_model(self) -> Bernoulli:
        return replace(self, dtype=np.float32)

    @cached_property
    def _float32_error_bound(self) -> float:
        weights, bias = self._linear_form
        return float(FLOAT32_TOLERANCE * (np.abs(weights).sum(axis=1).max() - bias.min() + weights.shape[1]))

    @cached_property
    def _linear_form(self) -> tuple[FloatArray, FloatArray]:
        """The log-odds of each feature and the log-likelihood of an all-off sample, omitting infinite terms."""
        weights = np.empty(self.feature_counts.shape, self.dtype)
        bias = np.empty(len(weights), self.dtype)
        for block in make_slices(len(weights), BLOCK_CLASS_COUNT):
            feature_counts = self.feature_counts[block].astype(self.dtype)
            sample_counts = self.sample_counts[block, None].astype(self.dtype)
            on_counts = feature_counts + self.alpha
            off_counts = sample_counts - feature_counts + self.alpha
            totals = sample_counts + np.float64(2 * self.alpha)
            if self.alpha == 0:
                on_counts = np.where(totals > 0, np.where(on_counts > 0, on_counts, totals), 1)
                off_counts = np.where(totals > 0, np.where(off_counts > 0, off_counts, totals), 1)
                totals = np.where(totals > 0, totals, 2)
            log_off_counts = np.log(off_counts)
            np.subtract(np.log(on_counts), log_off_counts, out=weights[block])
            bias[block] = log_off_counts.sum(axis=1, dtype=float) - weights.shape[1] * np.log(totals[:, 0])
        return weights, bias

    @cached_property
    def _deterministic_features(self) -> tuple[BoolArray, BoolArray]:
        """Masks of the probabilities that equal 0, and of those that equal 1."""
        probabilities = self.compute_probabilities()
        return probabilities == 0, probabilities == 1
