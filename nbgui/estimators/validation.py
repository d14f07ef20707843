"""Validation of labels, sample weights and priors, by scikit-learn's conventions."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nbgui.bayes.arrays import Array, FloatArray, IntArray


def validate_labels(y: Any, row_count: int) -> Array:
    """Return `y` as an array of `row_count` class labels, or raise ValueError."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    labels: Array = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(labels) != row_count or not row_count:
        raise ValueError(f"y must have one label for each row, got {len(labels)} labels for {row_count} rows.")
    if labels.dtype.kind == "O":
        distinct_labels = set(labels.tolist())
        for label in distinct_labels:
            if not isinstance(label, str | int | float) or label != label:
                raise ValueError(f"Unknown label type: y must hold text or numbers, got {label!r}.")
        if len({isinstance(label, str) for label in distinct_labels}) > 1:
            raise ValueError("Unknown label type: y mixes text and numbers.")
    elif labels.dtype.kind not in "iubU":  # these are always valid, and the check would sort them
        check_classification_targets(check_array(labels, ensure_2d=False, dtype=None, input_name="y"))
    return labels


def encode_labels(labels: Array) -> tuple[Array, IntArray]:
    """Return the sorted distinct `labels`, and each row's index among them."""
    if labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < len(labels):  # these need no sorting
        is_present = np.bincount(labels) > 0
        return np.flatnonzero(is_present).astype(labels.dtype), (is_present.cumsum() - 1)[labels]
    classes = np.array(sorted(set(labels.tolist())), object) if labels.dtype.kind == "O" else np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def validate_sample_weight(sample_weight: Any, y: IntArray, class_count: int) -> tuple[FloatArray | None, IntArray]:
    """Return the weights, and `y` with `class_count` in each row of zero weight, which excludes it."""
    if sample_weight is None:
        return None, y
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != y.shape:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {y.shape}.")
    if (weights < 0).any():
        raise ValueError(f"sample_weight must not be negative, got {weights.min()}.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    return weights, np.where(weights > 0, y, class_count)


def validate_priors(priors: Any, class_count: int) -> FloatArray:
    """Return `priors`, a weight for each class, normalized to sum to 1."""
    weights = np.asarray(priors, float)
    if weights.shape != (class_count,):
        raise ValueError(f"The number of priors must match the number of classes, {class_count}, got {priors!r}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError(f"priors must be finite, not negative and not all zero, got {priors!r}.")
    return np.asarray(weights / weights.sum())
