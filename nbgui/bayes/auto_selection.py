"""Auto: select the Gaussian model unless Weighted has a clearly lower held-out log loss on the training rows.

Both models are scored on the same rows, with the observed priors and the default smoothing. Each row is held out
alone or, if the training set has groups, together with its group.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nbgui.bayes.arrays import (
    FloatArray,
    IntArray,
    compute_log,
    divide_safely,
    gather_rows,
    get_block_row_count,
    limit_blas_threads,
    make_slices,
)
from nbgui.bayes.data import Samples, TrainingSet, encode_categories
from nbgui.bayes.likelihoods import get_likelihood_class
from nbgui.bayes.likelihoods.weighted.binning import count_bins
from nbgui.bayes.likelihoods.weighted.holdout import GroupHoldout
from nbgui.bayes.likelihoods.weighted.likelihood import WeightedLikelihood
from nbgui.bayes.likelihoods.weighted.training import fit_scorer, sample_training_rows
from nbgui.bayes.posterior import compute_log_posterior
from nbgui.bayes.statistics import (
    MAX_Z_SCORE,
    TOTAL_VARIANCE_FLOOR,
    DiagonalNormal,
    SufficientStatistics,
    compute_variance_floor,
)
from nbgui.progress import ProgressCallback, ignore_progress

MIN_ROW_COUNT = 40
MAX_COUNT_CELLS = 5_000_000  # bins × classes; Weighted would be slow with more
MIN_PRECHECK_CELLS = 100_000  # in a larger table, Gaussian is scored first, which can make Weighted unnecessary
PRECHECK_ROW_COUNT = 2000
MAX_ROW_LOSS = float(np.log(1e6))

# Weighted's reduction in log loss must exceed all of these.
MIN_GAIN_STANDARD_ERRORS = 1.5
MIN_GAIN_FRACTION_OF_GAUSSIAN = 0.03
MIN_GAIN_FRACTION_OF_PRIOR = 0.005
MIN_TOTAL_GAIN = 18.0  # summed over the rows, so that one or two rows cannot decide


@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome of `select_model`."""

    weighted: WeightedLikelihood | None  # None if the Gaussian model is selected
    reason: str


@dataclass(frozen=True, eq=False)
class HeldOutScore:
    """A model's performance on a sample of rows, each held out of its training."""

    losses: FloatArray  # (rows,)
    row_weights: FloatArray  # sum to 1, and undo the oversampling of rare classes
    error_rate: float

    @classmethod
    def from_log_likelihood(cls, training: TrainingSet, rows: IntArray, log_likelihood: FloatArray) -> Self:
        """Score the (rows, classes) held-out `log_likelihood` of those `rows` of `training`."""
        y = training.y[rows]
        joint = log_likelihood + compute_log(training.class_totals)
        row_weights = training.class_totals[y] / np.bincount(y)[y]
        row_weights /= row_weights.sum()
        losses = np.minimum(-compute_log_posterior(joint)[np.arange(len(y)), y], MAX_ROW_LOSS)
        return cls(losses, row_weights, float(row_weights @ (joint.argmax(axis=1) != y)))

    @property
    def log_loss(self) -> float:
        """The weighted mean of `losses`."""
        return float(self.row_weights @ self.losses)

    def is_clearly_better(self, other: HeldOutScore, min_gain: float) -> bool:
        """Return whether the log loss is below that of `other`, on the same rows, by `min_gain` and beyond chance."""
        gain = other.log_loss - self.log_loss
        standard_error = float(np.linalg.norm(self.row_weights * (other.losses - self.losses - gain)))
        return gain > max(
            min_gain,
            MIN_GAIN_STANDARD_ERRORS * standard_error,
            MIN_GAIN_FRACTION_OF_GAUSSIAN * other.log_loss,
            MIN_TOTAL_GAIN / len(self.losses),
        )


@limit_blas_threads()
def select_model(training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Selection:
    """Select between Gaussian and Weighted for the numeric and categorical `features`, which may be empty."""
    if not len(features):
        return Selection(None, "")
    name = "Gaussian" if len(training.statistics.numeric_features) else "Categorical"
    row_count = len(training.expanded_rows)
    if row_count < MIN_ROW_COUNT:
        return Selection(
            None, f"Auto kept {name}: {row_count} rows are too few for Weighted, which needs {MIN_ROW_COUNT}."
        )
    if count_bins(np.take(training.category_sizes, features)).sum() * training.class_count > MAX_COUNT_CELLS:
        return Selection(None, f"Auto kept {name}: Weighted would be slow with so many columns and classes.")

    prior = training.class_totals[training.class_totals > 0] / training.class_totals.sum()
    min_gain = -MIN_GAIN_FRACTION_OF_PRIOR * float(prior @ np.log(prior))
    if row_count * len(features) > MIN_PRECHECK_CELLS and training.groups is None:
        rows = sample_training_rows(training, PRECHECK_ROW_COUNT)
        log_likelihood = compute_gaussian_leave_one_out(training, features, rows)
        if HeldOutScore.from_log_likelihood(training, rows, log_likelihood).log_loss < min_gain / 2:
            return Selection(None, f"Auto kept {name}: it is almost perfect on held-out rows.")

    fit = fit_scorer(training, features, progress)
    if isinstance(fit.holdout, GroupHoldout):
        log_likelihood = cross_fit_gaussian(training, features, fit.counted_rows, fit.holdout)[fit.tuning_indices]
    else:
        log_likelihood = compute_gaussian_leave_one_out(training, features, fit.tuning_rows)
    gaussian = HeldOutScore.from_log_likelihood(training, fit.tuning_rows, log_likelihood)
    weighted = HeldOutScore.from_log_likelihood(training, fit.tuning_rows, fit.held_out_scores)
    if weighted.is_clearly_better(gaussian, min_gain):
        reason = f"Auto chose Weighted, which beat {name} on held-out rows: {_compare_scores(weighted, gaussian)}."
        return Selection(WeightedLikelihood(features, fit.scorer, training.statistics), reason)
    comparison = _compare_scores(gaussian, weighted)
    return Selection(None, f"Auto kept {name}, which Weighted did not clearly beat on held-out rows: {comparison}.")


def _compare_scores(first: HeldOutScore, second: HeldOutScore) -> str:
    error_rates = f"error rate {first.error_rate:.1%} against {second.error_rate:.1%}"
    return f"log loss {first.log_loss:.2f} against {second.log_loss:.2f}, {error_rates}"


def cross_fit_gaussian(training: TrainingSet, features: IntArray, rows: IntArray, holdout: GroupHoldout) -> FloatArray:
    """Return the Gaussian model's (rows, classes) log-likelihoods, each from the other folds of `holdout`."""
    samples = Samples(gather_rows(training.samples.values, rows)[features].T)
    category_sizes = np.take(training.category_sizes, features)
    subset = TrainingSet(samples, holdout.y, training.class_count, tuple(category_sizes.tolist()))
    log_likelihood = np.zeros((len(rows), training.class_count))
    for fold_rows in holdout.rows_by_fold:
        remaining = subset.hold_out_rows(fold_rows)
        for name, is_covered in (("gaussian", category_sizes == 0), ("categorical", category_sizes > 0)):
            if is_covered.any():
                likelihood = get_likelihood_class(name).fit(remaining, np.flatnonzero(is_covered), ignore_progress)
                log_likelihood[fold_rows] += likelihood.compute_log_likelihood(samples.take_rows(fold_rows))
    return log_likelihood


def compute_gaussian_leave_one_out(training: TrainingSet, features: IntArray, rows: IntArray) -> FloatArray:
    """Return the Gaussian model's (rows, classes) log-likelihoods, each without one repetition of that row."""
    statistics = training.statistics
    values = training.samples.values[rows]
    y = training.y[rows]
    weights = training.get_repetition_weights(rows)[:, None]
    log_likelihood = _compute_numeric_leave_one_out(statistics, values, y, weights)
    removed_counts = weights * (y[:, None] == np.arange(training.class_count))
    for feature in sorted(statistics.category_counts.keys() & features.tolist()):
        counts = statistics.category_counts[feature]
        codes = encode_categories(values[:, feature], counts.shape[1])
        known_rows = np.flatnonzero(codes < counts.shape[1])
        numerators = counts.T[codes[known_rows]] - removed_counts[known_rows] + 1
        denominators = counts.sum(axis=1) + np.count_nonzero(counts.any(axis=0)) - removed_counts[known_rows]
        log_likelihood[known_rows] += np.log(numerators / denominators)
    return log_likelihood


@np.errstate(over="ignore", invalid="ignore")
def _compute_numeric_leave_one_out(
    statistics: SufficientStatistics, values: FloatArray, y: IntArray, weights: FloatArray
) -> FloatArray:
    features = statistics.numeric_features[statistics.normal.is_varying[statistics.numeric_features]]
    log_likelihood = np.zeros((len(y), statistics.class_count))
    if not len(features):
        return log_likelihood
    moments = statistics.moments[:, features]
    normal = DiagonalNormal.from_moments(moments)
    min_variance = np.maximum(compute_variance_floor(moments), TOTAL_VARIANCE_FLOOR * normal.variance)
    for block in make_slices(len(y), get_block_row_count(len(features))):
        X = values[block][:, features]
        classes = y[block]
        log_likelihood[block] = normal.compute_log_likelihood(X)
        # Only the score of the true class changes when the row is removed.
        remaining_counts = moments.count[classes] - weights[block]
        residuals = X - moments.mean[classes]
        residual_scales = divide_safely(moments.count[classes], remaining_counts, 1.0)
        sums_of_squares = moments.sum_of_squares[classes] - weights[block] * residual_scales * residuals**2
        variance = np.maximum(divide_safely(sums_of_squares, remaining_counts), min_variance[classes])
        z = np.minimum(np.abs(residual_scales * residuals) / np.sqrt(variance), MAX_Z_SCORE)
        deviance = np.nansum(z * z + np.log(2 * np.pi * variance), axis=1)
        log_likelihood[block][np.arange(len(classes)), classes] = -deviance / 2
    return log_likelihood
