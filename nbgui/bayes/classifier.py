"""The naive Bayes classifier for tables, and the assignment of a likelihood to each feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, compute_log, get_block_row_count, limit_blas_threads, stack_blocks
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.likelihoods import get_likelihood_class
from nbgui.bayes.likelihoods.base import Likelihood, Smoothing, Term, check_parameter_count
from nbgui.bayes.posterior import compute_log_posterior
from nbgui.bayes.statistics import SufficientStatistics
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress
lazy from nbgui.bayes.auto_selection import select_model
lazy from nbgui.bayes.likelihoods.conditional import ConditionalLikelihood

MIN_BLOCK_ROW_COUNT = 256  # smaller blocks would read a wide model's parameters too often


class ModelKind(StrEnum):
    """The table models. The values are option values, and are stored in model and project files."""

    AUTO = "auto"
    GAUSSIAN = "gaussian"
    KERNEL = "kernel"
    CORRELATED = "correlated"
    WEIGHTED = "weighted"


@dataclass(frozen=True, eq=False)
class Classifier:
    """A class prior, and likelihoods that together cover each feature once."""

    kind: ModelKind  # never AUTO, but the kind that Auto selected
    statistics: SufficientStatistics
    likelihoods: tuple[Likelihood, ...]
    selection_reason: str = ""  # set by Auto
    prior_weights: FloatArray | None = None  # (classes,); replaces the observed class frequencies

    def apply_hyperparameters(self, prior_weights: FloatArray | None, smoothing: Smoothing) -> Classifier:
        """Return a classifier with the same counts, and other priors and smoothing."""
        likelihoods = tuple(likelihood.apply_smoothing(smoothing) for likelihood in self.likelihoods)
        return replace(self, likelihoods=likelihoods, prior_weights=prior_weights)

    @cached_property
    def prior(self) -> FloatArray:
        """P(y), which is 0 for a class without training rows."""
        weights = self.statistics.class_totals
        if self.prior_weights is not None and self.prior_weights[weights > 0].any():
            weights = np.where(weights > 0, self.prior_weights, 0)
        return np.asarray(weights / weights.sum())

    def get_likelihood(self, feature: int) -> Likelihood:
        """Return the likelihood that covers `feature`."""
        return self._likelihoods_by_feature[feature]

    def compute_joint_log_likelihood(self, samples: Samples) -> FloatArray:
        """Return log p(x, y) for one block of rows, of shape (samples, classes)."""
        joint = np.empty((len(samples), self.statistics.class_count), order="F")  # for fast reductions over classes
        joint[:] = compute_log(self.prior)
        for likelihood in self.likelihoods:
            joint += likelihood.compute_log_likelihood(samples)
        return joint

    @limit_blas_threads()
    def compute_log_posterior(
        self, samples: Samples, rows: IntArray | None = None, progress: ProgressCallback = ignore_progress
    ) -> FloatArray:
        """Return log P(y | x) for any number of `samples`, or for those at `rows`, of shape (rows, classes)."""

        def compute_block(block: slice) -> FloatArray:
            block_samples = samples.take_rows(block if rows is None else rows[block])
            return compute_log_posterior(self.compute_joint_log_likelihood(block_samples))

        column_count = max(self.statistics.feature_count, self.statistics.class_count)
        block_size = max(2 * get_block_row_count(column_count), MIN_BLOCK_ROW_COUNT)
        return stack_blocks(compute_block, len(samples if rows is None else rows), block_size, progress, order="F")

    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        """Return the terms of one sample's log-likelihood, and their values, of shape (classes, terms).

        Terms of a single feature come first, in feature order.
        """
        parts = [likelihood.compute_log_terms(sample) for likelihood in self.likelihoods]
        terms, order = self._sort_terms(parts) if self.statistics.text_features else self._fixed_term_order
        return terms, np.hstack([values for _, values in parts])[:, order]

    @cached_property
    def _likelihoods_by_feature(self) -> dict[int, Likelihood]:
        return {feature: likelihood for likelihood in self.likelihoods for feature in likelihood.features.tolist()}

    @cached_property
    def _fixed_term_order(self) -> tuple[Sequence[Term], IntArray]:
        """The result of `_sort_terms`, which is the same for every sample unless there are text features."""
        empty_sample = Samples(np.full((1, self.statistics.feature_count), np.nan))
        return self._sort_terms([likelihood.compute_log_terms(empty_sample) for likelihood in self.likelihoods])

    def _sort_terms(self, parts: Sequence[tuple[Sequence[Term], FloatArray]]) -> tuple[Sequence[Term], IntArray]:
        terms = [term for part_terms, _ in parts for term in part_terms]
        keys = [term.features[0] if len(term.features) == 1 else self.statistics.feature_count for term in terms]
        order = np.argsort(keys, kind="stable")
        return [terms[index] for index in order.tolist()], order


@dataclass(frozen=True, eq=False)
class ClassifierConfig:
    """The hyperparameters of `fit_classifier`."""

    kind: ModelKind = ModelKind.AUTO
    kernel_features: frozenset[int] = frozenset()  # numeric features that get a kernel density estimate
    prior_weights: FloatArray | None = None
    smoothing: Smoothing = field(default_factory=Smoothing)
    parents: Mapping[int, int] = field(default_factory=dict)  # by child; these features are counted, under any `kind`


def fit_classifier(
    training: TrainingSet, config: ClassifierConfig, progress: ProgressCallback = ignore_progress
) -> Classifier:
    """Fit a classifier to the included rows of `training`.

    Raises
    ------
    UserError
        If the model would exceed a size limit, or `config.parents` is invalid.
    """
    check_parameter_count(sum(training.category_sizes), training.class_count)
    training = training.with_moments(scale_progress(progress, 0, 0.3))
    text_features = sorted(training.samples.texts)
    network_features = sorted({*config.parents, *config.parents.values()})
    features = np.delete(np.arange(len(training.category_sizes)), text_features + network_features)
    table_progress = scale_progress(progress, 0.3, 0.6 if text_features else 1)

    kind = config.kind
    reason = ""
    weighted: Likelihood | None = None
    if kind == ModelKind.AUTO:
        selection = select_model(training, features, table_progress)
        weighted = selection.weighted
        reason = selection.reason
        kind = ModelKind.WEIGHTED if weighted else ModelKind.GAUSSIAN
    elif kind == ModelKind.WEIGHTED and len(features):
        weighted = get_likelihood_class("weighted").fit(training, features, table_progress)
    if weighted:
        likelihoods = [weighted]
    else:
        likelihoods = _fit_unweighted_likelihoods(training, features, kind, config.kernel_features, table_progress)
    if network_features:
        likelihoods.append(ConditionalLikelihood.fit(training, np.array(network_features), parents=config.parents))

    text_progress = scale_progress(progress, 0.6, 1)
    for index, feature in enumerate(text_features):
        feature_progress = scale_progress(text_progress, index / len(text_features), (index + 1) / len(text_features))
        likelihoods.append(get_likelihood_class("words").fit(training, np.array([feature]), feature_progress))
    classifier = Classifier(kind, training.statistics, tuple(likelihoods), reason)
    return classifier.apply_hyperparameters(config.prior_weights, config.smoothing)


def _fit_unweighted_likelihoods(
    training: TrainingSet,
    features: IntArray,
    kind: ModelKind,
    kernel_features: frozenset[int],
    progress: ProgressCallback,
) -> list[Likelihood]:
    """Fit the likelihoods of the numeric and categorical `features` for any `kind` but Weighted."""
    is_categorical = np.take(training.category_sizes, features) > 0
    numeric_features = features[~is_categorical]
    has_kernel = np.isin(numeric_features, list(kernel_features)) | (kind == ModelKind.KERNEL)
    features_by_name: dict[str, IntArray] = {
        "correlated" if kind == ModelKind.CORRELATED else "gaussian": numeric_features[~has_kernel],
        "kernel": numeric_features[has_kernel],
        "categorical": features[is_categorical],
    }
    return [
        get_likelihood_class(name).fit(training, covered_features, progress)
        for name, covered_features in features_by_name.items()
        if len(covered_features)
    ]
