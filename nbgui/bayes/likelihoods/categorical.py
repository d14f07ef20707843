"""The categorical likelihood: a table of smoothed frequencies for each feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, override

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, compute_log, divide_safely
from nbgui.bayes.data import Samples, TrainingSet, encode_categories
from nbgui.bayes.likelihoods.base import Likelihood, Smoothing, Term, make_feature_terms
from nbgui.bayes.statistics import SufficientStatistics
from nbgui.progress import ProgressCallback


@dataclass(frozen=True, eq=False)
class ConditionalTable:
    """The smoothed probabilities of one feature's categories, as fractions. Categories are on the last axis."""

    counts: FloatArray  # (classes, categories), or (classes, parent categories, categories)
    is_seen: BoolArray  # (categories,); a category that no training row has gets no pseudo-count
    alpha: float

    @property
    def numerators(self) -> FloatArray:
        """Each count plus `alpha`."""
        return np.asarray(self.counts + self.alpha * self.is_seen, float)

    @property
    def denominators(self) -> FloatArray:
        """The sums of `numerators` over the categories, with a last axis of length 1."""
        return np.asarray(self.numerators.sum(axis=-1, keepdims=True))

    @cached_property
    def probabilities(self) -> FloatArray:
        """The values of the fractions, or a uniform distribution where the denominator is 0."""
        return divide_safely(self.numerators, self.denominators, divide_safely(self.is_seen, self.is_seen.sum()))


@dataclass(frozen=True, eq=False)
class CategoricalLikelihood(Likelihood):
    """P(category | y) = (count + alpha) / (rows + alpha × categories). Missing and unseen values add nothing."""

    name: ClassVar[str] = "categorical"

    features: IntArray
    counts: Mapping[int, FloatArray]  # by feature: (classes, categories)
    alpha: float = 1.0

    @classmethod
    @override
    def fit(cls, training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Self:
        return cls(features, training.statistics.category_counts)

    @override
    def apply_smoothing(self, smoothing: Smoothing) -> Self:
        return replace(self, alpha=smoothing.alpha)

    def compute_probabilities(self, feature: int) -> FloatArray:
        """Return P(category | y), of shape (classes, categories). It is 0 for a category that no training row has."""
        counts = self.counts[feature]
        return ConditionalTable(counts, counts.any(axis=0), self.alpha).probabilities

    @override
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        return np.asarray(sum(self._compute_term(samples, feature) for feature in self._log_tables)).T

    @override
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        return make_feature_terms(self.features), self.compute_contributions(sample)[0][0]

    @override
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        terms = np.array([self._compute_term(samples, feature) for feature in self._log_tables]).T
        return terms, np.zeros(terms.shape[1])

    @override
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        return np.asarray(self.compute_probabilities(feature).T.take(values.astype(int), axis=0))

    @override
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        return dict(enumerate(self.compute_probabilities(feature).T))

    @classmethod
    @override
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        if not set(features.tolist()) <= set(statistics.category_counts):
            raise ValueError(f"`features` should name columns of categories only, got {features.tolist()}")
        return cls(features, statistics.category_counts)

    def _compute_term(self, samples: Samples, feature: int) -> FloatArray:
        """Return the log-probabilities of one feature's values, of shape (classes, samples)."""
        table = self._log_tables[feature]
        return table.take(encode_categories(samples.values[:, feature], table.shape[1] - 1), axis=1)

    @cached_property
    def _log_tables(self) -> dict[int, FloatArray]:
        """The (classes, categories + 1) log-probabilities of each feature. The last column is for missing values."""
        tables = {}
        for feature in self.features.tolist():
            is_seen = self.counts[feature].any(axis=0)
            table = np.where(is_seen, compute_log(self.compute_probabilities(feature)), 0)
            tables[feature] = np.pad(table, ((0, 0), (0, 1)))
        return tables
