"""Bayes' rule in log space, and the decision rule under misclassification costs. Classes are on the last axis."""

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, compute_log

MIN_FLOAT = float(np.finfo(float).min)  # replaces a maximum of -inf, which cannot be subtracted
MIN_POSITIVE_FLOAT = float(np.finfo(float).tiny)  # replaces a sum of 0, which has no logarithm
MIN_ROWS_PER_CLASS_FOR_SCAN = 10
TIE_TOLERANCE = 1e-9  # in log-odds; equal products of fractions differ by less after rounding


def compute_log_evidence(joint: FloatArray) -> FloatArray:
    """Return log p(x), the log-sum-exp of `joint`. It is -inf for a sample that every class rules out."""
    shifted, maximum = _subtract_maximum(joint)
    return np.asarray(maximum[..., 0] + compute_log(np.exp(shifted).sum(axis=-1)))


def compute_log_posterior(joint: FloatArray) -> FloatArray:
    """Normalize log p(x, y) to log P(y | x). A sample that every class rules out gets -inf, never NaN."""
    shifted, _ = _subtract_maximum(joint)
    shifted -= np.log(np.add.reduce(np.exp(shifted), axis=-1, keepdims=True, initial=MIN_POSITIVE_FLOAT))
    return shifted


def compute_posterior(joint: FloatArray) -> FloatArray:
    """Normalize log p(x, y) to P(y | x)."""
    posterior, _ = _subtract_maximum(joint)
    np.exp(posterior, out=posterior)
    posterior /= np.add.reduce(posterior, axis=-1, keepdims=True, initial=MIN_POSITIVE_FLOAT)
    return posterior


def _subtract_maximum(joint: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `joint` minus each sample's maximum, and that maximum."""
    maximum = np.maximum.reduce(joint, axis=-1, keepdims=True, initial=MIN_FLOAT)
    return joint - maximum, maximum


def subtract_logs(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return `first - second`, with 0 where both are -inf."""
    return np.asarray(np.subtract(first, second, out=np.zeros(np.shape(first)), where=first != second))


def find_top_classes(joint: FloatArray) -> IntArray:
    """Return each sample's most probable class, or -1 where every class is ruled out."""
    return np.where(np.isfinite(joint.max(axis=-1)), joint.argmax(axis=-1), -1)


def predict_classes(log_posterior: FloatArray, costs: FloatArray | None = None) -> IntArray:
    """Return the class of minimum expected cost for each row, or -1 where every class is ruled out.

    Parameters
    ----------
    log_posterior : ndarray of shape (rows, classes)
        The log-probabilities, which need not be normalized.
    costs : ndarray of shape (classes,), optional
        The false-negative cost of each class. By default all are equal, so the most probable class is returned.
    """
    scores = log_posterior if costs is None else log_posterior + np.log(costs)
    if len(scores) < MIN_ROWS_PER_CLASS_FOR_SCAN * scores.shape[1]:
        return find_top_classes(scores)
    # One branch-free pass per class is much faster than argmax along a short axis.
    best_scores = np.full(len(scores), -np.inf, scores.dtype)
    best_classes = np.full(len(scores), -1, np.int16)
    for class_index, class_scores in enumerate(scores.T):
        candidates = (class_scores > best_scores) * np.int16(class_index + 1) - np.int16(1)
        np.maximum(best_classes, candidates, out=best_classes)
        np.maximum(best_scores, class_scores, out=best_scores)
    return best_classes


def find_tied_classes(log_posterior: FloatArray, costs: FloatArray | None = None) -> BoolArray:
    """Return a mask of the classes that have the minimum expected cost. A class that is ruled out is never one."""
    scores = log_posterior if costs is None else log_posterior + np.log(costs)
    return np.asarray(_subtract_maximum(np.asarray(scores, float))[0] >= -TIE_TOLERANCE)


def find_ties(log_posterior: FloatArray, costs: FloatArray | None = None) -> BoolArray:
    """Return whether, for each row, several classes have the minimum expected cost."""
    return np.asarray(find_tied_classes(log_posterior, costs).sum(axis=-1) > 1)


def convert_cost_to_threshold(cost: float) -> float:
    """Return the probability above which a class of that `cost` is predicted over a single class of cost 1."""
    return 1 / (1 + cost)


def convert_threshold_to_cost(threshold: float) -> float:
    """Invert `convert_cost_to_threshold`."""
    return (1 - threshold) / threshold
