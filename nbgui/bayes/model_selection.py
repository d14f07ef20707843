"""Cross-validation, and validation curves over the smoothing and the training set size."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nbgui.bayes.arrays import THREAD_COUNT, FloatArray, IntArray, group_row_indices, limit_blas_threads
from nbgui.bayes.classifier import Classifier, ClassifierConfig, ModelKind, fit_classifier
from nbgui.bayes.data import TrainingSet
from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.likelihoods.base import MAX_PARAMETER_COUNT, Smoothing
from nbgui.bayes.splits import Splits
from nbgui.bayes.statistics import Moments
from nbgui.errors import UserError
from nbgui.progress import JobCancelledError, ProgressCallback, ignore_progress, scale_progress

MIN_ROWS_PER_FOLD_AND_CLASS = 14  # with fewer, per-fold moments would take more memory than the rows
MOMENTS_PROGRESS_FRACTION = 0.1
MIN_CONCURRENT_CELLS = 100_000  # the range of table sizes for which several folds are fitted at once
MAX_CONCURRENT_CELLS = 20_000_000
PROGRESS_INTERVAL_SECONDS = 0.05

type FoldPredictor = Callable[[Fold, ProgressCallback], FloatArray]


@dataclass(frozen=True, eq=False)
class Fold:
    """One split into training and test rows."""

    training: TrainingSet
    test_rows: IntArray
    test_weights: FloatArray | None = None  # (test_rows,), if the training set has weights


@dataclass(eq=False)
class CrossValidator:
    """The folds of one training set.

    With `times`, each fold trains on earlier rows and tests later ones. Otherwise the folds are stratified, and keep
    each of the training set's groups together. Without groups, a weighted row is divided among the folds as its
    repetitions would be.
    """

    training: TrainingSet
    splits: Splits
    times: FloatArray | None = None  # (rows,); a row whose time is NaN is neither trained on nor tested
    _moments: Moments | None = None

    @property
    def full_training_set(self) -> TrainingSet:
        """All of the training set, with its moments if `iter_folds` has computed them."""
        return replace(self.training, known_moments=self._moments) if self._moments else self.training

    @property
    def repeats(self) -> int:
        """The number of repeats, which is 1 for a split by time."""
        return self.splits.repeats if self.times is None else 1

    @cached_property
    def test_fold_count(self) -> int:
        """The number of tested folds in each repeat."""
        training = self.training
        if self.times is not None:
            return int(self._time_blocks.max())
        if training.groups is None:
            return self.splits.count_test_folds(len(training.expanded_rows))
        group_count = int(np.count_nonzero(np.bincount(training.groups[training.rows])))
        if group_count < 2:
            raise UserError(f"A split by group needs at least 2 groups, got {group_count}.")
        return self.splits.count_test_folds(group_count)

    @property
    def method(self) -> str:
        """A description of the folds, such as "10 grouped folds"."""
        if self.times is None:
            return self.splits.describe_method(self.test_fold_count, is_grouped=self.training.groups is not None)
        if self.test_fold_count > 1:
            return f"{self.test_fold_count} expanding folds by time"
        totals = np.bincount(self._time_blocks + 1, self.training.weights)[1:]
        return f"latest {totals[1] / totals.sum():.0%} held out"

    def iter_folds(self, progress: ProgressCallback = ignore_progress) -> Iterator[tuple[Fold, ProgressCallback]]:
        """Yield every fold of every repeat, with the part of `progress` that belongs to the caller's work on it."""
        fold_count = self.test_fold_count * self.repeats
        moments_progress = scale_progress(progress, 0, MOMENTS_PROGRESS_FRACTION / self.repeats)
        folds_progress = scale_progress(progress, MOMENTS_PROGRESS_FRACTION / self.repeats, 1)
        if self.times is not None:
            folds = self._iter_time_folds()
        elif self.training.weights is not None and self.training.groups is None:
            folds = self._iter_weighted_folds()
        else:
            folds = self._iter_partition_folds(moments_progress)
        for index, fold in enumerate(folds):
            fold_progress = scale_progress(folds_progress, index / fold_count, (index + 1) / fold_count)
            yield fold, fold_progress
            fold_progress(1)

    def _iter_partition_folds(self, progress: ProgressCallback) -> Iterator[Fold]:
        """Yield folds in which each row is wholly in the training part or in the test part."""
        training = self.training
        fold_count = max(self.test_fold_count, 2)
        for fold_indices in self.splits.assign_folds(
            training.y, training.class_count, training.groups, training.weights
        ):
            fold_indices[training.y == training.class_count] = fold_count
            moments = _compute_fold_moments(training, fold_indices, fold_count, progress)
            progress = ignore_progress  # only the first repeat has a part of the progress for its moments
            self._moments = Moments.from_parts(moments) if moments else None
            for index, test_rows in enumerate(group_row_indices(fold_indices, fold_count)[: self.test_fold_count]):
                remaining_moments = Moments.from_parts(moments[:index] + moments[index + 1 :]) if moments else None
                yield self._make_fold(training.hold_out_rows(test_rows, remaining_moments), test_rows)

    def _iter_weighted_folds(self) -> Iterator[Fold]:
        training = self.training
        expanded_y = training.y[training.expanded_rows]
        for fold_indices in self.splits.assign_folds(expanded_y, training.class_count):
            for index in range(self.test_fold_count):
                test_weights = training.sum_expanded_weights(fold_indices == index)
                test_rows = np.flatnonzero(test_weights)
                remaining = training.with_weights(training.sum_expanded_weights(fold_indices != index))
                yield Fold(remaining, test_rows, test_weights[test_rows])

    def _iter_time_folds(self) -> Iterator[Fold]:
        blocks = self._time_blocks
        for block in range(1, self.test_fold_count + 1):
            earlier = self.training.hold_out_rows(np.flatnonzero((blocks < 0) | (blocks >= block)))
            yield self._make_fold(earlier, np.flatnonzero(blocks == block))

    def _make_fold(self, training: TrainingSet, test_rows: IntArray) -> Fold:
        return Fold(training, test_rows, None if training.weights is None else training.weights[test_rows])

    @cached_property
    def _time_blocks(self) -> IntArray:
        """Each row's period, or -1 if it has no class or no time."""
        assert self.times is not None
        training = self.training
        rows = training.rows[~np.isnan(self.times[training.rows])]
        blocks = np.full(len(self.times), -1)
        weights = None if training.weights is None else training.weights[rows]
        blocks[rows] = self.splits.assign_time_blocks(self.times[rows], weights)
        return blocks


def _compute_fold_moments(
    training: TrainingSet, fold_indices: IntArray, fold_count: int, progress: ProgressCallback
) -> list[Moments]:
    """Return the moments of each fold's rows from one pass over the data, or an empty list if that would not pay."""
    class_count = training.class_count
    values = training.samples.values
    cell_count = fold_count * class_count
    if cell_count * MIN_ROWS_PER_FOLD_AND_CLASS > len(values) or cell_count * values.shape[1] > MAX_PARAMETER_COUNT:
        return []
    cell_indices = np.minimum(fold_indices * class_count + training.y, cell_count)
    moments = Moments.from_samples(values, cell_indices, cell_count, progress, training.weights)
    return [moments[index * class_count : (index + 1) * class_count] for index in range(fold_count)]


@limit_blas_threads()
def cross_validate(
    validator: CrossValidator, config: ClassifierConfig, progress: ProgressCallback = ignore_progress
) -> Evaluation:
    """Fit and test a classifier on each fold. Every choice, including Auto's, uses only its training rows."""
    samples = validator.training.samples

    def predict_fold(fold: Fold, fold_progress: ProgressCallback) -> FloatArray:
        classifier = fit_classifier(fold.training, config, scale_progress(fold_progress, 0, 0.8))
        return classifier.compute_log_posterior(samples, fold.test_rows, scale_progress(fold_progress, 0.8, 1))

    # Small fits only contend for the GIL. Large tables use the threads within each fold, and would need more memory.
    learns_weights = config.kind in (ModelKind.AUTO, ModelKind.WEIGHTED) and samples.values.size >= MIN_CONCURRENT_CELLS
    is_concurrent = (learns_weights or bool(samples.texts)) and samples.values.size <= MAX_CONCURRENT_CELLS
    return evaluate_folds(validator, predict_fold, progress, THREAD_COUNT if is_concurrent else 1)


def evaluate_folds(
    validator: CrossValidator,
    predict_fold: FoldPredictor,
    progress: ProgressCallback = ignore_progress,
    thread_count: int = 1,
) -> Evaluation:
    """Evaluate any model, given a function that trains on a fold and returns the log-posteriors of its test rows."""
    training = validator.training
    max_test_count = len(training.expanded_rows) * validator.repeats  # pages that stay unused take no memory
    log_posterior = np.empty((max_test_count, training.class_count), np.float32, order="F")
    test_count = 0
    rows_by_fold = []
    weights_by_fold = []
    if thread_count > 1:
        results = _predict_concurrently(validator, predict_fold, progress, thread_count)
    else:
        results = ((fold, predict_fold(fold, fold_progress)) for fold, fold_progress in validator.iter_folds(progress))
    for fold, fold_log_posterior in results:
        with np.errstate(over="ignore"):  # a value below the range of float32 becomes -inf
            log_posterior[test_count : test_count + len(fold.test_rows)] = fold_log_posterior
        test_count += len(fold.test_rows)
        rows_by_fold.append(fold.test_rows)
        if fold.test_weights is not None:
            weights_by_fold.append(fold.test_weights)
    rows = np.concatenate(rows_by_fold)
    return Evaluation(
        y=training.y[rows],
        log_posterior=log_posterior[:test_count],
        rows=rows,
        split_indices=np.repeat(np.arange(len(rows_by_fold), dtype=np.int32), list(map(len, rows_by_fold))),
        repeats=validator.repeats,
        method=validator.method,
        weights=np.concatenate(weights_by_fold) if weights_by_fold else None,
        groups=None if training.groups is None else training.groups[rows],
    )


def _predict_concurrently(
    validator: CrossValidator, predict_fold: FoldPredictor, progress: ProgressCallback, thread_count: int
) -> Iterator[tuple[Fold, FloatArray]]:
    """Yield each fold with its predictions, in order. Only the calling thread calls `progress`."""
    fractions = np.zeros(validator.test_fold_count * validator.repeats)
    is_stopped = threading.Event()

    def record_progress(fold_index: int, fraction: float) -> None:
        if is_stopped.is_set():
            raise JobCancelledError
        fractions[fold_index] = max(fractions[fold_index], fraction)

    def run_fold(fold_index: int, fold: Fold) -> tuple[Fold, FloatArray]:
        log_posterior = predict_fold(fold, partial(record_progress, fold_index))
        record_progress(fold_index, 1)
        return fold, log_posterior

    def wait_for_result(future: Future[tuple[Fold, FloatArray]]) -> tuple[Fold, FloatArray]:
        while not wait([future], PROGRESS_INTERVAL_SECONDS).done:
            progress(float(fractions.mean()))
        progress(float(fractions.mean()))
        return future.result()

    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[tuple[Fold, FloatArray]]] = deque()
        try:
            for fold_index, (fold, _) in enumerate(validator.iter_folds()):
                pending.append(pool.submit(run_fold, fold_index, fold))
                if len(pending) > thread_count:
                    yield wait_for_result(pending.popleft())
            yield from map(wait_for_result, pending)
        finally:
            is_stopped.set()  # after an error or a cancellation, the running folds stop at their next progress call


@dataclass(frozen=True, eq=False)
class ValidationCurve:
    """Held-out scores, with one entry for each setting that was tried."""

    training_sizes: FloatArray  # the mean number of training rows
    accuracy: FloatArray
    log_loss: FloatArray


def compute_smoothing_curve(
    training: TrainingSet,
    config: ClassifierConfig,
    splits: Splits,
    smoothings: Sequence[Smoothing],
    progress: ProgressCallback = ignore_progress,
    times: FloatArray | None = None,
) -> ValidationCurve:
    """Cross-validate each of `smoothings`, fitting only once per fold. `times` is as in `CrossValidator`."""
    scores = []
    for fold, fold_progress in CrossValidator(training, splits, times).iter_folds(progress):
        classifier = fit_classifier(fold.training, config, fold_progress)
        variants = (classifier.apply_hyperparameters(config.prior_weights, smoothing) for smoothing in smoothings)
        scores.append([_score_fold(variant, training, fold) for variant in variants])
    return _average_fold_scores(np.array(scores))


def compute_learning_curve(
    training: TrainingSet,
    config: ClassifierConfig,
    splits: Splits,
    fractions: Sequence[float],
    progress: ProgressCallback = ignore_progress,
    times: FloatArray | None = None,
) -> ValidationCurve:
    """Cross-validate on each of those `fractions` of the training rows, with at least one row of every class."""
    scores = []
    rng = np.random.default_rng(splits.seed)
    for fold, fold_progress in CrossValidator(training, splits, times).iter_folds(progress):
        expanded_rows = fold.training.expanded_rows
        indices_by_class = group_row_indices(fold.training.y[expanded_rows], training.class_count)
        shuffled_by_class = [rng.permutation(indices) for indices in indices_by_class]
        fold_scores = []
        for index, fraction in enumerate(fractions):
            is_kept = np.zeros(len(expanded_rows), bool)
            for indices in shuffled_by_class:
                is_kept[indices[: max(round(fraction * len(indices)), 1)]] = True
            if fold.training.weights is None:
                subset = fold.training.hold_out_rows(expanded_rows[~is_kept])
            else:
                subset = fold.training.with_weights(fold.training.sum_expanded_weights(is_kept))
            subset_progress = scale_progress(fold_progress, index / len(fractions), (index + 1) / len(fractions))
            fold_scores.append(_score_fold(fit_classifier(subset, config, subset_progress), training, fold))
        scores.append(fold_scores)
    return _average_fold_scores(np.array(scores))


def _score_fold(classifier: Classifier, training: TrainingSet, fold: Fold) -> list[float]:
    """Return the test size, the training size, the accuracy and the log loss."""
    log_posterior = classifier.compute_log_posterior(training.samples, fold.test_rows)
    evaluation = Evaluation(training.y[fold.test_rows], log_posterior, weights=fold.test_weights)
    training_size = float(classifier.statistics.class_totals.sum())
    return [float(evaluation.support.sum()), training_size, evaluation.accuracy, evaluation.log_loss]


def _average_fold_scores(scores: FloatArray) -> ValidationCurve:
    """Average the (folds, settings, 4) results of `_score_fold`, weighting each fold by its test size."""
    return ValidationCurve(*np.average(scores[..., 1:], axis=0, weights=scores[:, 0, 0]).T)
