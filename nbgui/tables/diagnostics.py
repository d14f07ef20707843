"""Warnings about an evaluation: a feature that leaks the class, no gain on the baseline, and drift over time."""

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, gather_rows
from nbgui.bayes.evaluation import MIN_LOG_PROBABILITY, Evaluation
from nbgui.formatting import format_number
from nbgui.tables.naming import format_names, quote_text
from nbgui.tables.preparation import PreparedTable

MAX_SAMPLE_ROWS = 2000
MAX_SAMPLE_CELLS = 1_000_000
MIN_SAMPLE_ROWS = 30  # in fewer, a feature can separate the classes by chance
MIN_BASELINE_ERRORS = 10
MAX_LEAK_ERROR_RATIO = 0.04  # a leak leaves at most this fraction of the baseline's errors
MIN_ROWS_PER_LEVEL = 4
Z_95 = 1.96
MIN_ACCURACY_DROP = 0.02
MIN_LOG_LOSS_RATIO = 1.3
MIN_DRIFT_Z_SCORE = 3


def detect_leaks(table: PreparedTable) -> list[str]:
    """Return a warning that names the features that alone determine the class, if there are any."""
    training = table.training
    max_row_count = max(min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(training.category_sizes)), MIN_SAMPLE_ROWS)
    rows = np.random.default_rng(0).choice(training.rows, min(max_row_count, len(training.rows)), replace=False)
    values = gather_rows(training.samples.values, rows)  # (features, rows)
    y = training.y[rows]
    if training.groups is not None:  # among copies, every value would seem to determine the class
        keys = np.column_stack([training.groups[rows], y, np.nan_to_num(values.T)])
        distinct_rows = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        values = values[:, distinct_rows]
        y = y[distinct_rows]
    baseline_errors = len(y) - np.bincount(y).max()
    if len(y) < MIN_SAMPLE_ROWS or baseline_errors < MIN_BASELINE_ERRORS or len(values) < 2:
        return []
    names = [
        feature.name
        for feature, column in zip(table.schema.features, values, strict=True)
        if _estimate_errors(column, y, is_categorical=bool(feature.categories))
        <= MAX_LEAK_ERROR_RATIO * baseline_errors
    ]
    if not names:
        return []
    subject = f"{format_names(names)} alone gives" if len(names) == 1 else f"Each of {format_names(names, 4)} gives"
    return [f"{subject} the class away. If that is only known once the class is, leave it out."]


def _estimate_errors(values: FloatArray, y: IntArray, *, is_categorical: bool) -> float:
    """Estimate how many rows a classifier of this one feature would get wrong."""
    order = np.argsort(values, kind="stable")
    sorted_y = y[order]
    # Along a number's values, one stray row makes two class changes. Those between whole classes do not count.
    change_count = np.count_nonzero(sorted_y[1:] != sorted_y[:-1])
    errors = (change_count - np.count_nonzero(np.bincount(y)) + 1) / 2
    levels = np.append(0, np.cumsum(np.diff(np.nan_to_num(values[order], nan=np.finfo(float).max)) != 0))
    level_count = levels[-1] + 1
    if level_count * MIN_ROWS_PER_LEVEL > len(y) or not (is_categorical or level_count <= MIN_SAMPLE_ROWS):
        return float(errors)
    # With few levels, each predicts its most frequent class. A level with one row is no evidence.
    counts = np.zeros((level_count, y.max() + 1), int)
    np.add.at(counts, (levels, sorted_y), 1)
    level_sizes = counts.sum(axis=1)
    baseline_error_rate = 1 - np.bincount(y).max() / len(y)
    level_errors = len(y) - counts.max(axis=1).sum() + baseline_error_rate * np.count_nonzero(level_sizes == 1)
    return float(min(errors, level_errors))


def compare_with_baseline(evaluation: Evaluation) -> list[str]:
    """Return a warning if the model does not clearly beat ignoring the features: by cost, or else by log loss."""
    if evaluation.costs is not None:
        if evaluation.total_cost < evaluation.baseline_cost:
            return []
        return [
            f"The model is no better than the baseline: its total cost is {format_number(evaluation.total_cost)}, "
            f"and always predicting one class costs {format_number(evaluation.baseline_cost)}."
        ]
    gain = evaluation.baseline_log_loss - evaluation.log_loss
    is_more_accurate = evaluation.accuracy_interval[0] > evaluation.baseline
    comparison = (
        f"its log loss is {evaluation.log_loss:.3f}, and that of the class frequencies alone is "
        f"{evaluation.baseline_log_loss:.3f}"
    )
    if gain <= 0:
        finding = (
            "probabilities are overconfident" if is_more_accurate else "predictions are no better than the baseline"
        )
        return [f"The model’s {finding}: {comparison}."]
    if not is_more_accurate and gain <= Z_95 * _compute_standard_error(evaluation, relative_to_baseline=True):
        return [f"The model’s lead over the baseline may be chance: {comparison}."]
    return []


def detect_drift(evaluation: Evaluation, latest: Evaluation, column_name: str) -> list[str]:
    """Return a warning if the `latest` rows, held out by `column_name`, score clearly worse than `evaluation`."""
    accuracy_drop = evaluation.accuracy - latest.accuracy
    margin = MIN_DRIFT_Z_SCORE / Z_95 * (latest.accuracy_interval[1] - latest.accuracy)
    is_less_accurate = accuracy_drop > max(margin, MIN_ACCURACY_DROP)
    has_higher_loss = (
        latest.log_loss > MIN_LOG_LOSS_RATIO * evaluation.log_loss
        and latest.log_loss - evaluation.log_loss > MIN_DRIFT_Z_SCORE * _compute_standard_error(latest)
    )
    if not (is_less_accurate or has_higher_loss):
        return []
    return [
        f"Trained on earlier rows, the model scores worse on the latest ones by {quote_text(column_name)}: accuracy "
        f"{latest.accuracy:.1%} against {evaluation.accuracy:.1%}, and log loss {latest.log_loss:.3f} against "
        f"{evaluation.log_loss:.3f}. To estimate the scores on future rows, make that the time column (--time)."
    ]


def _compute_standard_error(evaluation: Evaluation, *, relative_to_baseline: bool = False) -> float:
    """Compute the standard error of the log loss, or of its difference from the baseline's. A group counts once."""
    y = evaluation.y
    losses = -np.maximum(evaluation.log_posterior[np.arange(len(y)), y], MIN_LOG_PROBABILITY).astype(float)
    if relative_to_baseline:
        losses += np.log(evaluation.support[y] / evaluation.support.sum())
    weights = np.ones(len(y)) if evaluation.weights is None else evaluation.weights
    deviations = losses - np.average(losses, weights=weights)
    if evaluation.groups is None:
        variance = evaluation.repeats * (weights * deviations**2).sum()
    else:
        variance = np.square(np.bincount(evaluation.groups, weights * deviations)).sum()
    return float(np.sqrt(variance) / weights.sum())
