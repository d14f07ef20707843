"""The correlated likelihood: a multivariate normal distribution for each class, with a regularized covariance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar, Self, override

import msgspec
import numpy as np

from nbgui.bayes.arrays import (
    BLOCK_CELL_COUNT,
    BoolArray,
    FloatArray,
    IntArray,
    compute_log,
    divide_safely,
    gather_rows,
    get_block_row_count,
    group_row_indices,
    limit_blas_threads,
    make_slices,
    select_columns,
)
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.likelihoods.base import (
    Likelihood,
    Smoothing,
    Term,
    check_numeric_features,
    check_parameter_count,
    find_feature_index,
    make_feature_terms,
    validate_array,
)
from nbgui.bayes.posterior import compute_posterior
from nbgui.bayes.splits import Splits
from nbgui.bayes.statistics import MAX_Z_SCORE, DiagonalNormal, Moments, SufficientStatistics
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress
from nbgui.serialization import Fraction, Record

MAX_FEATURE_COUNT = 1000
MIN_BLOCK_ROW_COUNT = 1024  # smaller blocks would rewrite a large covariance matrix too often
MAX_DIRECT_INVERSION_SIZE = 64  # a larger matrix is factored recursively
MAX_MARGINALIZATION_CELLS = 1_000_000  # in one batch of linear systems

POOLING_CANDIDATES = (0.5, 0.25, 0.75, 1.0, 0.05, 0.0)  # in order of preference
SHRINKAGE_CANDIDATES = (0.1, 0.01, 0.3, 0.7)  # likewise
MAX_TRIAL_ROWS = 2000
MAX_TRIAL_FEATURES = 200
TRIAL_FOLD_COUNT = 5
MAX_SIZE_FOR_ALL_FOLDS = 100  # with more features or classes, only one fold is scored


def compute_class_correlations(
    X: FloatArray,
    y: IntArray,
    moments: Moments,
    progress: ProgressCallback = ignore_progress,
    weights: FloatArray | None = None,
) -> FloatArray:
    """Return the (classes, features, features) correlations within each class, with missing values at the mean."""
    class_count, feature_count = moments.count.shape
    block_size = max(2 * get_block_row_count(feature_count), MIN_BLOCK_ROW_COUNT)
    matrices = np.zeros((class_count, feature_count, feature_count))
    for class_index, rows in enumerate(group_row_indices(y, class_count)):
        matrix = matrices[class_index]
        for block in make_slices(len(rows), block_size):
            residuals = gather_rows(X, rows[block])
            residuals -= moments.mean[class_index, :, None]
            np.putmask(residuals, np.isnan(residuals), 0)
            if weights is not None:
                residuals *= np.sqrt(weights[rows[block]])
            matrix += residuals @ residuals.T
            progress((class_index + block.stop / len(rows)) / class_count)
        _scale_symmetrically(matrix, divide_safely(1, np.sqrt(matrix.diagonal())))
        np.fill_diagonal(matrix, 1)
    return matrices


@dataclass(frozen=True, eq=False)
class MultivariateNormal:
    """A normal distribution for each class, whose covariance is pooled with the others' and shrunk to its diagonal."""

    moments: Moments
    correlation: FloatArray  # (classes, features, features), before regularization
    pooling: float  # the weight of the pooled covariance in each class's
    shrinkage: float  # the fraction of each correlation that is then removed
    var_smoothing: float = 0.0

    @cached_property
    def marginal(self) -> DiagonalNormal:
        """The marginal distribution of each feature."""
        variance = self._unpooled_marginal.variance
        pooled_variance = self._class_fractions @ variance
        return replace(self._unpooled_marginal, variance=variance + self.pooling * (pooled_variance - variance))

    def compute_log_density(self, X: FloatArray) -> FloatArray:
        """Return the (samples, classes) log-densities of `X`, with missing values integrated out."""
        X = X[:, self.marginal.is_varying]
        center, transforms, log_normalizers = self._affine_whiteners
        log_density = np.empty((len(log_normalizers), len(X)))
        with np.errstate(over="ignore", invalid="ignore"):
            points = np.vstack([(X - center).T, np.ones(len(X))])
            for block in make_slices(len(transforms), max(BLOCK_CELL_COUNT // max(points.size, 1), 1)):
                whitened = transforms[block] @ points
                log_density[block] = log_normalizers[block, None] - np.einsum("cfr,cfr->cr", whitened, whitened) / 2
        irregular_rows = np.flatnonzero(~np.isfinite(log_density).all(axis=0))  # missing values, or an overflow
        if len(irregular_rows):
            log_density[:, irregular_rows] = self._compute_marginal_log_density(X[irregular_rows]).T
        return log_density.T

    def _compute_marginal_log_density(self, X: FloatArray) -> FloatArray:
        """Return `compute_log_density` of the varying features `X`, one class at a time."""
        is_varying = self.marginal.is_varying
        mean = self.marginal.mean[:, is_varying]
        variance = self.marginal.variance[:, is_varying]
        is_missing = np.isnan(X)
        deviance = np.log(2 * np.pi * variance) @ (~is_missing).T.astype(float)
        for class_index, whitener in enumerate(self._whiteners):
            with np.errstate(over="ignore"):
                z = np.clip((X - mean[class_index]) / np.sqrt(variance[class_index]), -MAX_Z_SCORE, MAX_Z_SCORE)
            np.putmask(z, is_missing, 0)
            whitened = z @ whitener.T
            deviance[class_index] += np.einsum("ij,ij->i", whitened, whitened) - 2 * np.log(whitener.diagonal()).sum()
            if is_missing.any():
                precision = self._precisions[class_index]
                deviance[class_index] += _marginalize_missing_values(whitened @ whitener, precision, is_missing)
        return np.asarray(-deviance.T / 2)

    def compute_contributions(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (samples, classes, features) Shapley values of the log-density, and the (classes,) intercept.

        The intercept is the log-density at the overall mean, which is the baseline of the Shapley values. Missing
        values change that log-density, and the change is divided evenly among the features that are present.
        """
        baseline = self._class_fractions @ self.marginal.mean
        intercept = self.compute_log_density(baseline[None])[0]
        features = np.flatnonzero(self.marginal.is_varying)
        is_missing = np.isnan(X[:, features])
        contributions = np.zeros((len(X), len(intercept), X.shape[1]))
        for class_index, precision in enumerate(self._precisions):
            sd = np.sqrt(self.marginal.variance[class_index, features])
            with np.errstate(over="ignore"):
                steps = np.clip((X[:, features] - baseline[features]) / sd, -MAX_Z_SCORE, MAX_Z_SCORE)
            midpoints = steps / 2 + (baseline - self.marginal.mean[class_index])[features] / sd
            steps[is_missing] = midpoints[is_missing] = 0
            gradients = midpoints @ precision
            for rows, missing_features, solutions, _ in _iter_missing_value_systems(gradients, precision, is_missing):
                padded_solutions = np.zeros((len(rows), len(features)))
                np.put_along_axis(padded_solutions, missing_features, solutions, axis=1)
                gradients[rows] -= padded_solutions @ precision  # the gradient of the marginal distribution
            contributions[:, class_index, features] = -steps * gradients

        incomplete_rows = np.flatnonzero(is_missing.any(axis=1))
        remainders = (
            self.compute_log_density(X[incomplete_rows]) - intercept - contributions[incomplete_rows].sum(axis=2)
        )
        is_recipient = ~np.isnan(X[incomplete_rows]) & self.marginal.is_varying
        fractions = divide_safely(is_recipient, is_recipient.sum(axis=1, keepdims=True), 1 / X.shape[1])
        contributions[incomplete_rows] += remainders[..., None] * fractions[:, None]
        return contributions, intercept

    @cached_property
    def _unpooled_marginal(self) -> DiagonalNormal:
        return DiagonalNormal.from_moments(self.moments, self.var_smoothing)

    @cached_property
    def _class_fractions(self) -> FloatArray:
        class_totals = self.moments.count.max(axis=1) + 1e-9
        return np.asarray(class_totals / class_totals.sum())

    @cached_property
    def _whiteners(self) -> list[FloatArray]:
        """The inverse Cholesky factor of each class's regularized correlation matrix, over the varying features."""
        features = np.flatnonzero(self._unpooled_marginal.is_varying)
        class_sds = np.sqrt(self._unpooled_marginal.variance[:, features])
        matrices = [
            _scale_symmetrically(correlation.take(features, axis=0).take(features, axis=1), sd)
            for correlation, sd in zip(self.correlation, class_sds, strict=True)
        ]
        pooled_part = sum(
            self.pooling * fraction * covariance
            for fraction, covariance in zip(self._class_fractions, matrices, strict=True)
        )
        for matrix, variance in zip(matrices, self.marginal.variance[:, features], strict=True):
            matrix *= 1 - self.pooling
            matrix += pooled_part
            np.fill_diagonal(_scale_symmetrically(matrix, np.sqrt((1 - self.shrinkage) / variance)), 1)
            _invert_cholesky_factor(matrix)
        return matrices

    @cached_property
    def _affine_whiteners(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """A center, each class's matrix that whitens (x - center, 1), and each class's log-density at its mean."""
        mean = self.marginal.mean[:, self.marginal.is_varying]
        variance = self.marginal.variance[:, self.marginal.is_varying]
        center = np.average(mean, axis=0, weights=1 / variance)
        linear = np.array(self._whiteners) / np.sqrt(variance)[:, None]
        transforms = np.concatenate([linear, linear @ (center - mean)[..., None]], axis=2)
        return center, transforms, np.log(linear.diagonal(axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)

    @cached_property
    def _precisions(self) -> list[FloatArray]:
        return [whitener.T @ whitener for whitener in self._whiteners]


def _scale_symmetrically(matrix: FloatArray, factors: FloatArray) -> FloatArray:
    """Multiply each row and each column of `matrix` by its factor, in place."""
    matrix *= factors
    matrix *= factors[:, None]
    return matrix


def _invert_cholesky_factor(matrix: FloatArray) -> None:
    """Overwrite a positive definite `matrix` with the inverse of its lower Cholesky factor.

    NumPy has no triangular inverse. Block recursion uses only matrix products, and is three times as fast as `inv`.
    """
    if len(matrix) <= MAX_DIRECT_INVERSION_SIZE:
        matrix[:] = np.linalg.inv(np.linalg.cholesky(matrix))
        return
    first = slice(len(matrix) // 2)
    second = slice(len(matrix) // 2, None)
    _invert_cholesky_factor(matrix[first, first])
    lower_left = matrix[second, first] @ matrix[first, first].T
    matrix[second, second] -= lower_left @ lower_left.T
    _invert_cholesky_factor(matrix[second, second])
    matrix[second, first] = -matrix[second, second] @ (lower_left @ matrix[first, first])
    matrix[first, second] = 0


def _marginalize_missing_values(gradients: FloatArray, precision: FloatArray, is_missing: BoolArray) -> FloatArray:
    """Return the change in each row's deviance from integrating out its missing values.

    `gradients` is the product of the z-scores, with 0 for missing values, and `precision`.
    """
    changes = np.zeros(len(is_missing))
    for rows, missing_features, solutions, matrices in _iter_missing_value_systems(gradients, precision, is_missing):
        changes[rows] = np.linalg.slogdet(matrices)[1] - (gradients[rows[:, None], missing_features] * solutions).sum(1)
    return changes


def _iter_missing_value_systems(
    gradients: FloatArray, precision: FloatArray, is_missing: BoolArray
) -> Iterator[tuple[IntArray, IntArray, FloatArray, FloatArray]]:
    """Solve `precision[m][:, m] @ x = gradients[row, m]` for each row's missing features m.

    Each item covers rows with equally many missing values, and holds the rows, m, x and the submatrices.
    """
    missing_counts = is_missing.sum(axis=1)
    for missing_count in set(missing_counts.tolist()) - {0}:
        matching_rows = np.flatnonzero(missing_counts == missing_count)
        for block in make_slices(len(matching_rows), max(1, MAX_MARGINALIZATION_CELLS // missing_count**2)):
            rows = matching_rows[block]
            missing_features = np.nonzero(is_missing[rows])[1].reshape(len(rows), -1)
            matrices = precision[missing_features[..., None], missing_features[:, None]]
            solutions = np.linalg.solve(matrices, gradients[rows[:, None], missing_features, None])[..., 0]
            yield rows, missing_features, solutions, matrices


class CorrelatedRecord(Record, frozen=True):
    """The stored form of `CorrelatedLikelihood`."""

    pooling: Fraction
    shrinkage: Fraction
    correlations: list[list[float]]  # (classes × features, features)


@dataclass(frozen=True, eq=False)
class CorrelatedLikelihood(Likelihood):
    """A multivariate normal distribution for each class, with cross-validated regularization. It is not naive."""

    name: ClassVar[str] = "correlated"

    features: IntArray
    normal: MultivariateNormal

    @classmethod
    @override
    @limit_blas_threads()
    def fit(cls, training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Self:
        if len(features) > MAX_FEATURE_COUNT:
            raise UserError(
                f"Correlated takes up to {MAX_FEATURE_COUNT:,} numeric columns; this table has {len(features):,}."
            )
        check_parameter_count(len(features) ** 2, training.class_count)
        X = select_columns(training.samples.values, features)
        moments = training.statistics.moments[:, features]
        counting_progress = scale_progress(progress, 0, 0.5)
        correlation = compute_class_correlations(X, training.y, moments, counting_progress, training.weights)
        pooling, shrinkage = _select_regularization(training, features, scale_progress(progress, 0.5, 1))
        return cls(features, MultivariateNormal(moments, correlation, pooling, shrinkage))

    @property
    def correlation(self) -> FloatArray:
        """The (classes, features, features) correlations within each class, before regularization."""
        return self.normal.correlation

    @override
    def apply_smoothing(self, smoothing: Smoothing) -> Self:
        return replace(self, normal=replace(self.normal, var_smoothing=smoothing.var_smoothing))

    @override
    @limit_blas_threads()
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        return self.normal.compute_log_density(select_columns(samples.values, self.features))

    @override
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        """Return each feature's marginal log-density, followed by the remainder that is due to the correlations."""
        marginal_terms = self.normal.marginal.compute_log_density(sample.values[:, self.features])[0]
        remainder = self.compute_log_likelihood(sample)[0] - marginal_terms.sum(axis=1)
        terms = [*make_feature_terms(self.features), Term((), "correlations")]
        return terms, np.column_stack([marginal_terms, remainder])

    @override
    @limit_blas_threads()
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        return self.normal.compute_contributions(select_columns(samples.values, self.features))

    @override
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        return self.normal.marginal.compute_density(find_feature_index(feature, self.features), values)

    @override
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        return self.normal.marginal.get_parameters(find_feature_index(feature, self.features))

    @override
    def to_record(self) -> CorrelatedRecord:
        rows = self.correlation.reshape(-1, len(self.features)).tolist()
        return CorrelatedRecord(self.normal.pooling, self.normal.shrinkage, rows)

    @classmethod
    @override
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        check_numeric_features(features, statistics)
        record = msgspec.convert(data, CorrelatedRecord)
        size = len(features)
        rows = validate_array("correlations", record.correlations, statistics.class_count * size, size)
        moments = statistics.moments[:, features]
        normal = MultivariateNormal(moments, rows.reshape(-1, size, size), record.pooling, record.shrinkage)
        return cls(features, normal)


def _select_regularization(
    training: TrainingSet, features: IntArray, progress: ProgressCallback
) -> tuple[float, float]:
    """Select the pooling, and then the shrinkage, by cross-validated Brier score on a sample of rows and features."""
    class_count = training.class_count
    by_separation = np.argsort(-training.statistics.separation[features], kind="stable")
    features = features[np.sort(by_separation[:: math.ceil(len(features) / MAX_TRIAL_FEATURES)])]
    rows = _sample_trial_rows(training, features)
    X = gather_rows(training.samples.values, rows)[features].T
    y = training.y[rows]
    fold_indices: IntArray
    if training.groups is None:
        fold_indices = np.arange(len(y)) % TRIAL_FOLD_COUNT
    else:
        fold_indices = next(Splits(TRIAL_FOLD_COUNT).assign_folds(y, class_count, training.groups[rows]))

    folds = []
    fold_count = TRIAL_FOLD_COUNT if max(len(features), class_count) <= MAX_SIZE_FOR_ALL_FOLDS else 1
    for fold_index in range(min(fold_count, int(fold_indices.max()) + 1)):
        is_training = fold_indices != fold_index
        moments = Moments.from_samples(X[is_training], y[is_training], class_count)
        correlation = compute_class_correlations(X[is_training], y[is_training], moments)
        log_prior = compute_log(np.bincount(y[is_training], minlength=class_count))
        test_rows = np.flatnonzero(~is_training)[:: max(len(y) // MAX_TRIAL_ROWS, 1)]  # many classes enlarge the sample
        folds.append((moments, correlation, log_prior, test_rows))

    @cache
    def compute_brier_score(pooling: float, shrinkage: float) -> float:
        progress(compute_brier_score.cache_info().currsize / (len(POOLING_CANDIDATES) + len(SHRINKAGE_CANDIDATES)))
        total = 0.0
        for moments, correlation, log_prior, test_rows in folds:
            normal = MultivariateNormal(moments, correlation, pooling, shrinkage)
            errors = compute_posterior(normal.compute_log_density(X[test_rows]) + log_prior)
            errors[np.arange(len(errors)), y[test_rows]] -= 1
            total += float((errors**2).sum())
        return round(total, 3)  # so that rounding error never breaks a tie

    pooling = min(POOLING_CANDIDATES, key=lambda pooling: compute_brier_score(pooling, SHRINKAGE_CANDIDATES[0]))
    return pooling, min(SHRINKAGE_CANDIDATES, key=lambda shrinkage: compute_brier_score(pooling, shrinkage))


def _sample_trial_rows(training: TrainingSet, features: IntArray) -> IntArray:
    """Return a systematic sample of each class that is invariant to row order, column order and units."""
    X = select_columns(training.samples.values, features)
    moments = training.statistics.moments[:, features]
    normal = DiagonalNormal.from_moments(moments)
    # The sign makes the order invariant to negating a feature.
    signed_sd = np.copysign(np.sqrt(normal.variance), normal.mean - moments.merge_groups().mean)
    sorted_rows = []
    for class_index, rows in enumerate(training.expanded_rows_by_class):
        sort_keys = np.empty(len(rows))
        for block in make_slices(len(rows), get_block_row_count(len(features))):
            z = (gather_rows(X, rows[block]).T - normal.mean[class_index]) / signed_sd[class_index]
            np.putmask(z, np.isnan(z), 0)
            sort_keys[block] = z.sum(axis=1) + np.einsum("ij,ij->i", z, z) / np.pi
        sorted_rows.append(rows[np.argsort(sort_keys)])
    stride = math.ceil(sum(map(len, sorted_rows)) / MAX_TRIAL_ROWS)
    return np.concatenate([rows[:: max(min(stride, len(rows) // (2 * TRIAL_FOLD_COUNT)), 1)] for rows in sorted_rows])
