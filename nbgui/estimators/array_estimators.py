"""Bernoulli and Gaussian naive Bayes over plain arrays, with scikit-learn's interface."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, override

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import binarize
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from nbgui.bayes.arrays import Array, FloatArray, IntArray, compute_log, get_block_row_count, stack_blocks
from nbgui.bayes.bernoulli import Bernoulli, count_features
from nbgui.bayes.posterior import compute_log_posterior, compute_posterior
from nbgui.bayes.statistics import DiagonalNormal, Moments
from nbgui.estimators.validation import encode_labels, validate_labels, validate_priors, validate_sample_weight

INPUT_DTYPES = [np.float64, np.float32, np.bool_, np.uint8, np.int32, np.int64]
MIN_ALPHA = 1e-10  # scikit-learn's, where `force_alpha` is off


class ArrayNB(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The fitting and prediction that `BernoulliNB` and `GaussianNB` share."""

    classes_: Array
    class_count_: Array
    class_log_prior_: FloatArray
    n_features_in_: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        """
        return self._fit_batch(self._validate_samples(X, reset=True), y, sample_weight, None, reset=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows to the fitted classifier.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array-like of shape (n_classes,), optional
            Classes to include even if `y` lacks them. A new class may appear in any batch.
        """
        reset = not hasattr(self, "classes_")
        return self._fit_batch(self._validate_samples(X, reset=reset), y, sample_weight, classes, reset=reset)

    def predict_joint_log_proba(self, X: Any) -> FloatArray:
        """Return log p(x, y), of shape (n_samples, n_classes)."""
        return self._map_joint_log_likelihood(self._validate_samples(X), lambda joint: joint)

    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return log P(y | x), of shape (n_samples, n_classes)."""
        return self._map_joint_log_likelihood(self._validate_samples(X), compute_log_posterior)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return P(y | x), of shape (n_samples, n_classes)."""
        return self._map_joint_log_likelihood(self._validate_samples(X), compute_posterior)

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        class_indices = self._map_joint_log_likelihood(self._validate_samples(X), lambda joint: joint.argmax(axis=1))
        return np.asarray(self.classes_[class_indices])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    @abstractmethod
    def _update_statistics(
        self, X: Any, y: IntArray, weights: FloatArray | None, class_totals: Array, old_indices: IntArray | None
    ) -> None:
        """Add a batch. `class_totals` includes it, and `old_indices` locates the classes of earlier batches."""

    @abstractmethod
    def _map_joint_log_likelihood(self, X: Any, function: Callable[[FloatArray], Array]) -> Array:
        """Apply `function` to the joint log-likelihoods of the validated `X`, possibly in blocks of rows."""

    @abstractmethod
    def _get_explicit_priors(self, class_count: int) -> Any:
        """Return a weight for each class, or None for the observed frequencies."""

    def _fit_batch(self, X: Any, y: Any, sample_weight: Any, declared_classes: Any, reset: bool) -> Self:
        batch_classes, class_indices = encode_labels(validate_labels(y, X.shape[0]))
        class_lists = [batch_classes]
        if declared_classes is not None:
            class_lists.append(np.asarray(declared_classes))
        if not reset:
            class_lists.append(self.classes_)
        classes = np.unique(np.concatenate(class_lists))
        if len(classes) != len(batch_classes):
            class_indices = np.searchsorted(classes, batch_classes)[class_indices]

        weights, class_indices = validate_sample_weight(sample_weight, class_indices, len(classes))
        class_totals = np.bincount(class_indices, weights, len(classes))[: len(classes)].astype(float)
        old_indices = None if reset else np.searchsorted(classes, self.classes_)
        if old_indices is not None:
            class_totals[old_indices] += self.class_count_
        priors = self._get_explicit_priors(len(classes))
        prior = validate_priors(class_totals if priors is None else priors, len(classes))

        self._update_statistics(X, class_indices, weights, class_totals, old_indices)
        self.classes_ = classes
        self.class_count_ = class_totals
        self.class_log_prior_ = compute_log(prior)
        return self

    def _validate_samples(self, X: Any, reset: bool = False) -> Any:
        """Return `X` as a numeric array or sparse matrix. The subclass checks its values as it reads them."""
        if not reset:
            if not hasattr(self, "classes_"):
                check_is_fitted(self)
            # scikit-learn's validation takes longer than scoring one image does.
            is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" and len(X) > 0
            if is_plain and X.shape[1] == self.n_features_in_ and not hasattr(self, "feature_names_in_"):
                return X
        accept_sparse = "csr" if self.__sklearn_tags__().input_tags.sparse else False
        return validate_data(
            self, X, reset=reset, accept_sparse=accept_sparse, dtype=INPUT_DTYPES, ensure_all_finite=False
        )

    def _validate_single_sample(self, x: Any) -> Any:
        """Return a list, a pandas Series or a one-row table as validated samples of shape (1, n_features)."""
        if np.ndim(x) == 1:
            x = x.to_frame().T if hasattr(x, "index") and hasattr(x, "to_frame") else np.asarray(x)[None]
        return self._validate_samples(x)[:1]


class BernoulliNB(ArrayNB):
    """Naive Bayes for binary features, in an array or a sparse matrix.

    Parameters
    ----------
    alpha : float, default=1.0
        The pseudo-count added to each feature's count of ones, and to its count of zeros.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    binarize : float or None, default=0.0
        The threshold above which a value is 1. With None, the values are used as they are.
    fit_prior : bool, default=True
        Whether the priors are the observed class frequencies, rather than equal.
    class_prior : array-like of shape (n_classes,), optional
        A weight for each class, in the order of `classes_`. It overrides `fit_prior`.

    Examples
    --------
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["left", "right"]).predict([[1, 0]]).tolist()
    ['left']
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    @property
    def feature_count_(self) -> Array:
        """The number of rows of each class in which each feature is 1: (n_classes, n_features)."""
        return self._bernoulli.feature_counts

    @property
    def feature_log_prob_(self) -> FloatArray:
        """The values of log P(x_i = 1 | y), of shape (n_classes, n_features)."""
        return compute_log(self._bernoulli.compute_probabilities())

    def terms(self, x: Any) -> FloatArray:
        """Return each feature's log-likelihood for the single sample `x`, of shape (n_classes, n_features)."""
        sample = self._binarize_samples(self._validate_single_sample(x))
        values = _densify_array(sample)[0].astype(float)
        probabilities = self._bernoulli.compute_probabilities()
        return np.asarray(compute_log(probabilities**values) + compute_log((1 - probabilities) ** (1 - values)))

    @override
    def predict(self, X: Any) -> Array:
        samples = self._binarize_samples(self._validate_samples(X))
        if _is_boolean(samples):
            return np.asarray(self.classes_[self._bernoulli.predict_classes(samples, self.class_log_prior_)])
        return np.asarray(self.classes_[self._compute_joint_log_likelihood(samples).argmax(axis=1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.poor_score = True  # on continuous features, which it binarizes
        return tags

    @override
    def _get_explicit_priors(self, class_count: int) -> Any:
        if self.class_prior is None and not self.fit_prior:
            return np.ones(class_count)
        return self.class_prior

    @override
    def _update_statistics(
        self, X: Any, y: IntArray, weights: FloatArray | None, class_totals: Array, old_indices: IntArray | None
    ) -> None:
        alpha = self._validate_alpha()
        samples = self._binarize_samples(X)
        class_count = len(class_totals)
        if _is_boolean(samples) and weights is None:
            feature_counts = count_features(samples, y, class_count).astype(float)
        else:
            row_weights = np.ones(len(y)) if weights is None else weights
            indicators = sparse.csr_array((row_weights, (y, np.arange(len(y)))), (class_count + 1, len(y)))
            feature_counts = _densify_array(indicators[:class_count] @ samples)
        if old_indices is not None:
            feature_counts[old_indices] += self._bernoulli.feature_counts
        self._bernoulli: Bernoulli = Bernoulli(feature_counts, class_totals, alpha)

    @override
    def _map_joint_log_likelihood(self, X: Any, function: Callable[[FloatArray], Array]) -> Array:
        return function(self._compute_joint_log_likelihood(self._binarize_samples(X)))

    def _validate_alpha(self) -> float:
        if np.ndim(self.alpha) or not self.alpha >= 0:
            raise ValueError(f"alpha must be one number of at least 0, got {self.alpha}.")
        if self.force_alpha or self.alpha >= MIN_ALPHA:
            return self.alpha
        warnings.warn(f"alpha={self.alpha} is raised to {MIN_ALPHA}, because force_alpha is False.", stacklevel=5)
        return MIN_ALPHA

    def _binarize_samples(self, X: Any) -> Any:
        """Return `X` as booleans, which are the fastest to count, unless it is sparse or holds fractions to keep."""
        if _is_boolean(X) and (self.binarize is None or 0 <= self.binarize < 1):
            return X
        assert_all_finite(X, input_name="X")
        if not isinstance(X, np.ndarray):
            return X.astype(float) if self.binarize is None else binarize(X.astype(float), threshold=self.binarize)
        if self.binarize is not None:
            return np.greater(X, self.binarize)
        is_one = np.equal(X, 1)
        return is_one if np.array_equal(is_one, X) else X

    def _compute_joint_log_likelihood(self, samples: Any) -> FloatArray:
        if _is_boolean(samples):
            return self._bernoulli.compute_log_likelihood(samples) + self.class_log_prior_
        probabilities = self._bernoulli.compute_probabilities()
        # Without smoothing, a feature that is never or always 1 can rule a class out.
        is_never = probabilities == 0
        is_always = probabilities == 1
        log_one = compute_log(np.where(is_never, 1, probabilities))
        log_zero = compute_log(np.where(is_always, 1, 1 - probabilities))
        joint: FloatArray = samples @ (log_one - log_zero).T + log_zero.sum(axis=1) + self.class_log_prior_
        if is_never.any() or is_always.any():
            violation_counts = samples @ (is_never.astype(float) - is_always).T + is_always.sum(axis=1)
            joint[violation_counts > 0] = -np.inf
        return joint


class GaussianNB(ArrayNB):
    """Naive Bayes with a normal distribution for each class and feature. NaN is a missing value.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        A weight for each class, in the order of `classes_`. The default is the observed frequencies.
    var_smoothing : float, default=0.0
        The fraction of each feature's own pooled variance that is added to its variances. Unlike scikit-learn's, it
        does not depend on the other features' units.

    Examples
    --------
    >>> GaussianNB().fit([[1.0], [1.2], [5.0], [5.4]], [0, 0, 1, 1]).predict([[4.5]]).tolist()
    [1]
    """

    def __init__(self, *, priors: Any = None, var_smoothing: float = 0.0) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    @property
    def theta_(self) -> FloatArray:
        """The means, of shape (n_classes, n_features)."""
        return self._normal.mean

    @property
    def var_(self) -> FloatArray:
        """The variances, of shape (n_classes, n_features)."""
        return self._normal.variance * self._normal.is_varying

    @property
    def epsilon_(self) -> FloatArray:
        """The amount that `var_smoothing` adds to each feature's variances, of shape (n_features,)."""
        return self.var_smoothing * self._moments.pooled_variance

    @property
    def class_prior_(self) -> FloatArray:
        """P(y), of shape (n_classes,)."""
        return np.exp(self.class_log_prior_)

    def terms(self, x: Any) -> FloatArray:
        """Return each feature's log-likelihood for the single sample `x`, of shape (n_classes, n_features)."""
        sample = self._validate_single_sample(x)
        _reject_infinity(sample)
        return np.asarray(self._normal.compute_log_density(sample)[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @override
    def _get_explicit_priors(self, class_count: int) -> Any:
        return self.priors

    @override
    def _update_statistics(
        self, X: Any, y: IntArray, weights: FloatArray | None, class_totals: Array, old_indices: IntArray | None
    ) -> None:
        if not self.var_smoothing >= 0:
            raise ValueError(f"var_smoothing must be at least 0, got {self.var_smoothing}.")
        with np.errstate(invalid="ignore", over="ignore"):
            moments = Moments.from_samples(X, y, len(class_totals), weights=weights)
        if not np.isfinite(moments.sum_of_squares).all() or not np.isfinite(moments.mean).all():
            raise ValueError("X contains an infinite value, or one too large to square.")
        if old_indices is not None:
            merged = Moments.from_parts([moments[old_indices], self._moments])
            for array, merged_array in zip(moments.arrays, merged.arrays, strict=True):
                array[old_indices] = merged_array
        self._moments: Moments = moments
        self._normal = DiagonalNormal.from_moments(moments, self.var_smoothing)

    @override
    def _map_joint_log_likelihood(self, X: Any, function: Callable[[FloatArray], Array]) -> Array:
        def compute_block(rows: slice) -> Array:
            return function(self._normal.compute_log_likelihood(X[rows], _reject_infinity) + self.class_log_prior_)

        return stack_blocks(compute_block, len(X), get_block_row_count(X.shape[1]))


def _is_boolean(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind == "b"


def _densify_array(X: Any) -> Array:
    return X if isinstance(X, np.ndarray) else np.asarray(X.toarray())


def _reject_infinity(X: Array) -> None:
    if np.isinf(X).any():
        raise ValueError("X contains an infinite value. Use NaN for a missing one.")
