"""A model's log-posteriors for held-out rows, and every metric that follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes import metrics
from nbgui.bayes.arrays import Array, FloatArray, IntArray, compute_log, divide_safely, get_block_row_count, map_blocks
from nbgui.bayes.posterior import predict_classes

MIN_LOG_PROBABILITY = float(np.log(np.finfo(float).eps))  # scikit-learn's clipping, which keeps the log loss finite
COST_INDEPENDENT_PROPERTIES = ("support", "log_loss", "brier", "_ranking_scores")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Held-out predictions, with one entry for each time that a row was tested.

    Attributes
    ----------
    y : ndarray of shape (tests,)
        The true class indices.
    log_posterior : ndarray of shape (tests, classes)
    rows : ndarray of shape (tests,), optional
        Each entry's row index in its data set, unless the rows are in order.
    split_indices : ndarray of shape (tests,), optional
        The index of the split that tested each entry.
    repeats : int
        The number of repeats of a cross-validation, whose entries are consecutive.
    costs : ndarray of shape (classes,), optional
        The false-negative cost of each class.
    method : str
        A description of the splits, such as "10 folds".
    weights : ndarray of shape (tests,), optional
        The number of rows that each entry counts as, in every metric.
    groups : ndarray of shape (tests,), optional
        Non-negative identifiers of dependent entries, which widen `accuracy_interval`.

    Examples
    --------
    >>> evaluation = Evaluation(y=np.array([0, 1, 1]), log_posterior=np.log([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]))
    >>> evaluation.confusion.tolist(), round(evaluation.log_loss, 3), evaluation.auc
    ([[1, 0], [1, 1]], 0.415, 1.0)
    """

    y: IntArray
    log_posterior: FloatArray
    rows: IntArray | None = None
    split_indices: IntArray | None = None
    repeats: int = 1
    costs: FloatArray | None = None
    method: str = ""
    weights: FloatArray | None = None
    groups: IntArray | None = None

    def with_costs(self, costs: FloatArray | None) -> Self:
        """Return the evaluation of the same probabilities under other `costs`."""
        evaluation = replace(self, costs=costs)
        vars(evaluation).update({name: vars(self)[name] for name in COST_INDEPENDENT_PROPERTIES if name in vars(self)})
        return evaluation

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return int(self.log_posterior.shape[1])

    @property
    def test_count(self) -> int:
        """The number of tested rows in each repeat, counting weights."""
        return round(self._total_weight / self.repeats)

    @cached_property
    def predicted(self) -> IntArray:
        """The predicted class of each entry under `costs`, or -1 where every class is ruled out."""
        return predict_classes(self.log_posterior, self.costs)

    @cached_property
    def support(self) -> Array:
        """The number of tests of each class, summed over the repeats."""
        return self._cast_counts(np.bincount(self.y, self.weights, self.class_count))

    @cached_property
    def confusion(self) -> Array:
        """The counts by true class (rows) and predicted class (columns), summed over the repeats."""
        counts = metrics.compute_confusion_matrix(self.y, self.predicted, self.class_count, self.weights)
        return self._cast_counts(counts)

    @property
    def correct_count(self) -> int:
        """The number of correct predictions, summed over the repeats."""
        return round(float(self.confusion.trace()))

    @property
    def accuracy(self) -> float:
        """The fraction of predictions that are correct."""
        return min(float(self.confusion.trace()) / self._total_weight, 1.0)

    @cached_property
    def accuracy_sd(self) -> float | None:
        """The standard deviation of the splits' accuracies, or None for a single split."""
        if self.split_indices is None or not self.split_indices.any():
            return None
        totals = np.bincount(self.split_indices, self.weights)
        is_error = self.predicted != self.y
        error_weights = None if self.weights is None else np.compress(is_error, self.weights)
        error_totals = np.bincount(np.compress(is_error, self.split_indices), error_weights, len(totals))
        return float((1 - error_totals / totals).std(ddof=1))

    @cached_property
    def accuracy_interval(self) -> tuple[float, float]:
        """The 95% confidence interval of `accuracy`. Neither repeats nor dependent rows of a group narrow it."""
        sample_size = self._total_weight / self.repeats
        if self.groups is not None:
            sample_size = min(sample_size, self._estimate_effective_sample_size(self.groups))
        return metrics.compute_wilson_interval(self.accuracy, sample_size)

    @property
    def baseline(self) -> float:
        """The accuracy of always predicting the most frequent class."""
        return float(self.support.max()) / self._total_weight

    @property
    def precision(self) -> FloatArray:
        """The fraction of each class's predictions that are correct."""
        return divide_safely(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def recall(self) -> FloatArray:
        """The fraction of each class's rows that are predicted correctly, also called sensitivity."""
        return divide_safely(self.confusion.diagonal(), self.support)

    @property
    def specificity(self) -> FloatArray:
        """For each class, the fraction of the other classes' rows that are not predicted as it."""
        false_positives = self.confusion.sum(axis=0) - self.confusion.diagonal()
        return 1 - divide_safely(false_positives, self._total_weight - self.support)

    @property
    def f1(self) -> FloatArray:
        """The harmonic mean of each class's precision and recall."""
        return divide_safely(2 * self.precision * self.recall, self.precision + self.recall)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that were tested."""
        return float(self.recall[self.support > 0].mean())

    @property
    def macro_f1(self) -> float:
        """The mean F1 score of the classes that were tested or predicted."""
        return float(self.f1[(self.support > 0) | self.confusion.any(axis=0)].mean())

    @property
    def total_cost(self) -> float:
        """The sum of the true class's cost over the errors of one repeat. Without `costs`, each error costs 1."""
        return float(self._class_costs @ (self.support - self.confusion.diagonal())) / self.repeats

    @property
    def baseline_cost(self) -> float:
        """The lowest `total_cost` of always predicting one class."""
        class_totals = self._class_costs * self.support
        return float(class_totals.sum() - class_totals.max()) / self.repeats

    @cached_property
    def log_loss(self) -> float:
        """The mean of −log P(true class), with probabilities clipped as in scikit-learn."""
        losses = -np.maximum(self._true_class_log_posterior, MIN_LOG_PROBABILITY)
        return self._sum_over_entries(losses) / self._total_weight + 0.0  # adding 0.0 turns -0.0 into 0.0

    @property
    def baseline_log_loss(self) -> float:
        """The log loss of always predicting the class frequencies."""
        frequencies = self.support[self.support > 0] / self._total_weight
        return -float(frequencies @ compute_log(frequencies)) + 0.0

    @property
    def ruled_out_count(self) -> int:
        """The number of predictions that gave the true class a probability of exactly 0."""
        return round(self._sum_over_entries(np.isneginf(self._true_class_log_posterior)))

    @cached_property
    def brier(self) -> float:
        """The mean squared error of the probabilities, summed over the classes, and halved for two classes."""

        def sum_squares(block: slice) -> float:
            squares = np.square(np.exp(self.log_posterior[block]))
            return float((squares if self.weights is None else squares * self.weights[block, None]).sum(dtype=float))

        square_total = sum(map_blocks(sum_squares, len(self.y), 4 * get_block_row_count(self.class_count)))
        true_class_total = self._sum_over_entries(np.exp(self._true_class_log_posterior))
        score = max((square_total - 2 * true_class_total) / self._total_weight + 1, 0.0)
        return score / 2 if self.class_count == 2 else score

    @property
    def class_auc(self) -> list[float | None]:
        """Each class's one-vs-rest area under the ROC curve, or None where it is undefined."""
        return [None if scores is None else scores.auc for scores in self._ranking_scores]

    @property
    def auc(self) -> float | None:
        """The mean of the defined values of `class_auc`, or None if only one class was tested."""
        return _average_defined_values(self.class_auc)

    @property
    def class_average_precision(self) -> list[float | None]:
        """Each class's one-vs-rest average precision, or None where it is undefined."""
        return [None if scores is None else scores.average_precision for scores in self._ranking_scores]

    @property
    def average_precision(self) -> float | None:
        """The average precision of the rarer of two classes (the second in a tie), or the mean over more classes."""
        if self.class_count == 2:
            return self.class_average_precision[int(self.support[1] <= self.support[0])]
        return _average_defined_values(self.class_average_precision)

    def compute_threshold_curve(self, class_index: int) -> metrics.ThresholdCurve:
        """Return the ROC, precision-recall and gains curves of one class against the rest."""
        return metrics.compute_threshold_curve(self.log_posterior[:, class_index], self.y == class_index, self.weights)

    def compute_cost_curve(self, class_index: int) -> metrics.CostCurve:
        """Return the total cost against the probability threshold of one class.

        With more than two classes, errors among the other classes are not counted.
        """
        row_costs = self._class_costs[self.y] * (1 if self.weights is None else self.weights) / self.repeats
        return metrics.compute_cost_curve(self.log_posterior[:, class_index], self.y == class_index, row_costs)

    def compute_calibration_curve(self, class_index: int | None = None) -> metrics.CalibrationCurve:
        """Return the calibration of one class's probability, or by default of the most probable class's."""
        if class_index is None:
            log_probabilities = self.log_posterior.max(axis=1)
            outcomes = predict_classes(self.log_posterior) == self.y
        else:
            log_probabilities = self.log_posterior[:, class_index]
            outcomes = self.y == class_index
        return metrics.compute_calibration_curve(np.exp(log_probabilities), outcomes, self.weights)

    @property
    def _total_weight(self) -> float:
        return float(self.support.sum())

    @property
    def _class_costs(self) -> FloatArray:
        return np.ones(self.class_count) if self.costs is None else self.costs

    @cached_property
    def _true_class_log_posterior(self) -> FloatArray:
        return np.asarray(self.log_posterior[np.arange(len(self.y)), self.y])

    @cached_property
    def _ranking_scores(self) -> list[metrics.RankingScores | None]:
        def score_class(class_slice: slice) -> metrics.RankingScores | None:
            scores = self.log_posterior[:, class_slice.start]
            if scores.max() == -np.inf:  # a class that the model does not know
                return None
            return metrics.compute_ranking_scores(scores, self.y == class_slice.start, self.weights)

        return list(map_blocks(score_class, self.class_count, 1))

    def _sum_over_entries(self, values: Array) -> float:
        return float((values if self.weights is None else values * self.weights).sum(dtype=float))

    def _cast_counts(self, counts: Array) -> Array:
        """Return `counts` as integers, unless there are fractional weights."""
        is_integral = self.weights is None or np.array_equal(self.weights, self.weights.round())
        return counts.astype(np.int64) if is_integral else counts

    def _estimate_effective_sample_size(self, groups: IntArray) -> float:
        """Return the number of independent rows whose accuracy would have the cluster-robust variance."""
        fractions = (np.ones(len(self.y)) if self.weights is None else self.weights) / self._total_weight
        residuals = (self.predicted == self.y) - self.accuracy
        variance = float(np.square(np.bincount(groups, fractions * residuals)).sum())
        # Each group is worth at least one row. That bound also applies where the variance is 0 and says nothing.
        effective_group_count = 1 / float(np.square(np.bincount(groups, fractions)).sum())
        if not 0 < self.accuracy < 1:
            return effective_group_count
        return max(effective_group_count, float(divide_safely(self.accuracy * (1 - self.accuracy), variance, np.inf)))


def _average_defined_values(values: list[float | None]) -> float | None:
    defined_values = [value for value in values if value is not None]
    return float(np.mean(defined_values)) if defined_values else None
