"""The Weighted likelihood, which learns a weight for each column and for a few pairs of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, override

import msgspec
import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, limit_blas_threads, make_slices
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.likelihoods.base import Likelihood, Term, find_feature_index
from nbgui.bayes.likelihoods.weighted.scorer import Scorer, ScorerRecord
from nbgui.bayes.likelihoods.weighted.training import fit_scorer
from nbgui.bayes.statistics import SufficientStatistics
from nbgui.progress import ProgressCallback
lazy from nbgui.bayes.likelihoods.weighted.contributions import compute_weighted_contributions

BLOCK_TERM_COUNT = 200_000  # rows × terms


@dataclass(frozen=True, eq=False)
class WeightedLikelihood(Likelihood):
    """A likelihood of numeric and categorical features whose terms are weighted log-ratios, log p(x | y) - log p(x).

    Dividing by p(x) changes no posterior, and makes a term positive where the value favors the class. The weights are
    fitted for the model's built-in smoothing, so `apply_smoothing` has no effect.
    """

    name: ClassVar[str] = "weighted"

    features: IntArray
    scorer: Scorer
    statistics: SufficientStatistics

    @classmethod
    @override
    def fit(cls, training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Self:
        return cls(features, fit_scorer(training, features, progress).scorer, training.statistics)

    @cached_property
    def terms(self) -> list[Term]:
        """One term per feature, the pairs by descending weight, the correlations if any, and the class offset."""
        weights = self.scorer.weights
        term_features = [*self.features[:, None].tolist(), *self.features[self.scorer.pairs.column_pairs].tolist()]
        term_weights = [*weights.columns.tolist(), *weights.pairs.tolist()]
        terms = [
            Term(tuple(features), weight=weight) for features, weight in zip(term_features, term_weights, strict=True)
        ]
        if self._has_correlations:
            terms.append(Term((), "correlations"))
        return [*terms, Term((), "class offset")]

    @override
    @limit_blas_threads()
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        scores = np.empty((len(samples), self.statistics.class_count), order="F")
        for block in make_slices(len(samples), max(BLOCK_TERM_COUNT // len(self.terms), 1)):
            scores[block] = self.scorer.compute_scores(samples.values[block].T[self.features])
        return scores

    @override
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        values = self.scorer.compute_terms(sample.values.T[self.features])
        weights = self.scorer.weights
        parts: list[FloatArray] = [
            values.columns[:, 0] * weights.columns[:, None],
            values.pairs[:, 0] * weights.pairs[:, None],
        ]
        if self._has_correlations:
            parts.append(values.correlations)
        return self.terms, np.vstack([*parts, values.offsets]).T

    @override
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        return compute_weighted_contributions(self.scorer, samples.values.T[self.features])

    @override
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        """Return the density before weighting."""
        column = find_feature_index(feature, self.features)
        if feature in self.statistics.category_counts:
            return np.asarray(self.scorer.columns.compute_level_probabilities(column).take(values.astype(int), axis=0))
        return self.scorer.columns.compute_numeric_density(column, values)

    @override
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        column = find_feature_index(feature, self.features)
        weight = np.full(self.statistics.class_count, self.scorer.weights.columns[column])
        parameters: dict[str | int, FloatArray] = {"weight": weight}
        if feature in self.statistics.category_counts:
            parameters.update(enumerate(self.scorer.columns.compute_level_probabilities(column)))
        else:
            parameters.update(self.statistics.normal.get_parameters(feature))
        return parameters

    @override
    def to_record(self) -> ScorerRecord:
        return self.scorer.to_record()

    @classmethod
    @override
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        if not len(features) or statistics.text_features.intersection(features.tolist()):
            raise ValueError(f"`features` should name numeric or categorical columns, got {features.tolist()}")
        counts = statistics.category_counts
        category_sizes = [counts[feature].shape[1] if feature in counts else 0 for feature in features.tolist()]
        record = msgspec.convert(data, ScorerRecord)
        return cls(features, Scorer.from_record(record, np.array(category_sizes), statistics.class_count), statistics)

    @cached_property
    def _has_correlations(self) -> bool:
        return bool(self.scorer.weights.discriminants.any() or self.scorer.weights.overlap.any())
