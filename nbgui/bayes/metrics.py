"""Metrics and curves for predictions and probabilities. Optional `weights` count each row that many times."""

from dataclasses import dataclass

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, divide_safely
from nbgui.bayes.posterior import compute_posterior

Z_95 = 1.959964  # the 97.5% quantile of the standard normal distribution
CALIBRATION_BIN_COUNT = 10
MAX_CURVE_POINTS = 2000  # per sampled sequence of thresholds; more are indistinguishable on screen
MIN_COST_CURVE_PROBABILITY = 1e-9  # keeps every threshold convertible to a finite cost
TEMPERATURES = np.geomspace(1, 400, 128)
MAX_CALIBRATION_ERROR = 0.003  # that a temperature above the optimal one may have


def compute_confusion_matrix(y: IntArray, predicted: IntArray, class_count: int, weights: Array | None = None) -> Array:
    """Return the matrix of true classes (rows) by predicted classes (columns), omitting negative predictions."""
    column_count = class_count + 1
    cells = y.astype(np.intp) * column_count + (predicted + 1)
    return np.bincount(cells, weights, class_count * column_count).reshape(class_count, column_count)[:, 1:]


def compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval for a `proportion`."""
    correction = Z_95**2 / sample_size
    center = (proportion + correction / 2) / (1 + correction)
    half_width = float(np.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4)) / (1 + correction)
    return max(center - half_width, 0.0), min(center + half_width, 1.0)


class _SortedScores:
    """The selected scores in ascending order, with their cumulative weights."""

    def __init__(self, scores: FloatArray, is_selected: BoolArray, weights: Array | None) -> None:
        scores = np.compress(is_selected, scores)
        self.weights = None
        if weights is None:
            self.scores = np.sort(scores)  # several times faster than argsort
            self.total = float(len(scores))
        else:
            order = np.argsort(scores)
            self.scores = scores[order]
            self.weights = np.compress(is_selected, weights)[order]
            self._cumulative_weights = np.append(0.0, np.cumsum(self.weights))
            self.total = float(self._cumulative_weights[-1])

    def sum_leading_weights(self, lengths: IntArray) -> Array:
        """Return the total weight of the lowest scores, for each number of scores in `lengths`."""
        return lengths if self.weights is None else self._cumulative_weights[lengths]

    def sum_weights_from(self, thresholds: FloatArray) -> FloatArray:
        """Return the total weight of the scores that reach each of `thresholds`."""
        return self.total - self.sum_leading_weights(np.searchsorted(self.scores, thresholds))

    def sample_thresholds(self) -> FloatArray:
        """Return the scores at about `MAX_CURVE_POINTS` evenly spaced ranks."""
        return self.scores[:: max(len(self.scores) // MAX_CURVE_POINTS, 1)]


@dataclass(frozen=True)
class RankingScores:
    """How well a score ranks positive rows above negative ones."""

    auc: float  # the area under the ROC curve, in which a tie counts half
    average_precision: float  # the mean precision at the score of each positive row


def compute_ranking_scores(
    scores: FloatArray, is_positive: BoolArray, weights: Array | None = None
) -> RankingScores | None:
    """Return the AUC and the average precision, or None unless there are both positive and negative rows."""
    positives = _SortedScores(scores, is_positive, weights)
    negatives = _SortedScores(scores, ~is_positive, weights)
    if not positives.total or not negatives.total:
        return None
    ranks = np.searchsorted(negatives.scores, positives.scores)
    negatives_below = negatives.sum_leading_weights(ranks)
    wins = negatives_below.astype(float)
    tied = np.flatnonzero(negatives.scores.take(ranks, mode="clip") == positives.scores)
    negatives_below_or_tied = negatives.sum_leading_weights(
        np.searchsorted(negatives.scores, positives.scores[tied], "right")
    )
    wins[tied] = (wins[tied] + negatives_below_or_tied) / 2
    true_positives = positives.sum_weights_from(positives.scores)
    precisions = true_positives / (true_positives + negatives.total - negatives_below)
    return RankingScores(
        auc=float(np.average(wins, weights=positives.weights)) / negatives.total,
        average_precision=float(np.average(precisions, weights=positives.weights)),
    )


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """The results of predicting positive from each probability threshold upward, by descending threshold.

    `recall` against `false_positive_rate` is the ROC curve, and against `selected_fraction` the gains curve. At the
    first point no row is predicted positive.
    """

    threshold: FloatArray
    recall: FloatArray
    false_positive_rate: FloatArray
    precision: FloatArray
    selected_fraction: FloatArray  # of all rows, that are predicted positive


def compute_threshold_curve(
    log_probabilities: FloatArray, is_positive: BoolArray, weights: Array | None = None
) -> ThresholdCurve:
    """Return the curve at every distinct probability, or at a sample of them if there are many."""
    positives = _SortedScores(log_probabilities, is_positive, weights)
    negatives = _SortedScores(log_probabilities, ~is_positive, weights)
    thresholds = np.union1d(positives.sample_thresholds(), negatives.sample_thresholds())[::-1]
    true_positives = np.append(0.0, positives.sum_weights_from(thresholds))
    false_positives = np.append(0.0, negatives.sum_weights_from(thresholds))
    selected = true_positives + false_positives
    return ThresholdCurve(
        threshold=np.append(1.0, np.exp(thresholds.astype(float))),
        recall=divide_safely(true_positives, positives.total),
        false_positive_rate=divide_safely(false_positives, negatives.total),
        precision=divide_safely(true_positives, selected, 1.0),
        selected_fraction=divide_safely(selected, positives.total + negatives.total),
    )


@dataclass(frozen=True, eq=False)
class CostCurve:
    """The total cost of predicting positive above each probability threshold."""

    thresholds: FloatArray  # ascending, strictly between 0 and 1, and including `best_threshold`
    total_costs: FloatArray
    best_threshold: float  # midway between two observed probabilities, so that rounding changes no prediction
    min_cost: float


def compute_cost_curve(log_probabilities: FloatArray, is_positive: BoolArray, row_costs: FloatArray) -> CostCurve:
    """Return the curve and its exact minimum, given the cost of misclassifying each row."""
    probabilities = np.exp(log_probabilities.astype(float))
    probabilities = probabilities.clip(MIN_COST_CURVE_PROBABILITY, 1 - MIN_COST_CURVE_PROBABILITY)
    positives = _SortedScores(probabilities, is_positive, row_costs)
    negatives = _SortedScores(probabilities, ~is_positive, row_costs)
    edges = np.concatenate([[0.0], np.unique(probabilities), [1.0]])
    thresholds = (edges[:-1] + edges[1:]) / 2
    total_costs = positives.total - positives.sum_weights_from(thresholds) + negatives.sum_weights_from(thresholds)
    best_index = int(total_costs.argmin())
    evenly_ranked = np.linspace(0, len(thresholds) - 1, MAX_CURVE_POINTS).astype(np.intp)
    evenly_spaced = np.searchsorted(thresholds[:-1], np.linspace(0, 1, MAX_CURVE_POINTS))
    indices = np.unique(np.concatenate([evenly_ranked, evenly_spaced, [best_index]]))
    return CostCurve(
        thresholds[indices], total_costs[indices], float(thresholds[best_index]), float(total_costs[best_index])
    )


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """The mean predicted probability and the observed frequency in each non-empty probability bin."""

    mean_probabilities: FloatArray
    positive_fractions: FloatArray
    sample_counts: Array

    @property
    def error(self) -> float:
        """The expected calibration error: the mean absolute difference between probability and frequency."""
        differences = np.abs(self.mean_probabilities - self.positive_fractions)
        return float(np.average(differences, weights=self.sample_counts))

    def merge_sparse_bins(self, min_sample_count: int) -> CalibrationCurve:
        """Merge adjacent bins until each has `min_sample_count` samples. A remainder joins the last full bin."""
        targets = []
        full_bin_count = 0
        pending_count = 0
        for sample_count in self.sample_counts.tolist():
            targets.append(full_bin_count)
            pending_count += sample_count
            if pending_count >= min_sample_count:
                full_bin_count += 1
                pending_count = 0
        bin_indices = np.minimum(targets, max(full_bin_count - 1, 0))
        return _average_by_bin(bin_indices, self.mean_probabilities, self.positive_fractions, self.sample_counts)


def compute_calibration_curve(
    probabilities: FloatArray, outcomes: BoolArray, weights: Array | None = None
) -> CalibrationCurve:
    """Group `outcomes` into `CALIBRATION_BIN_COUNT` equal-width bins of `probabilities`, omitting empty bins."""
    bin_indices = np.minimum((probabilities * CALIBRATION_BIN_COUNT).astype(np.intp), CALIBRATION_BIN_COUNT - 1)
    return _average_by_bin(bin_indices, probabilities, outcomes, weights)


def _average_by_bin(
    bin_indices: IntArray, probabilities: FloatArray, outcomes: Array, weights: Array | None
) -> CalibrationCurve:
    sample_counts = np.bincount(bin_indices, weights)
    is_nonempty = sample_counts > 0

    def compute_means(values: Array) -> FloatArray:
        sums = np.bincount(bin_indices, values if weights is None else values * weights)
        return np.asarray(sums[is_nonempty] / sample_counts[is_nonempty])

    return CalibrationCurve(compute_means(probabilities), compute_means(outcomes), sample_counts[is_nonempty])


def fit_temperature(joint: FloatArray, y: IntArray) -> float:
    """Return the divisor of held-out `joint` scores that calibrates their posteriors.

    It is the temperature with the lowest log loss, or the highest whose calibration error is at most
    `MAX_CALIBRATION_ERROR`. The higher one keeps errors from getting a probability near 1, and costs little when
    nearly every prediction is correct.
    """
    is_correct = joint.argmax(axis=1) == y
    joint = np.asfortranarray(joint)  # for fast reductions over classes
    losses = []
    errors = []
    for temperature in TEMPERATURES:
        posterior = compute_posterior(joint / temperature)
        losses.append(-np.log(np.maximum(posterior[np.arange(len(y)), y], 1e-12)).sum())
        errors.append(compute_calibration_curve(posterior.max(axis=1), is_correct).error)
    calibrated_temperatures = TEMPERATURES[np.array(errors) <= MAX_CALIBRATION_ERROR]
    return float(calibrated_temperatures.max(initial=TEMPERATURES[np.argmin(losses)]))
