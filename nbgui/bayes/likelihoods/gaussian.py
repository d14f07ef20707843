"""The Gaussian likelihood for numeric features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, override

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, select_columns
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.likelihoods.base import (
    Likelihood,
    Smoothing,
    Term,
    check_numeric_features,
    find_feature_index,
    make_feature_terms,
)
from nbgui.bayes.statistics import DiagonalNormal, Moments, SufficientStatistics
from nbgui.progress import ProgressCallback


@dataclass(frozen=True, eq=False)
class GaussianLikelihood(Likelihood):
    """An independent normal distribution for each class and feature."""

    name: ClassVar[str] = "gaussian"

    features: IntArray
    moments: Moments  # of `features`
    var_smoothing: float = 0.0

    @classmethod
    @override
    def fit(cls, training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Self:
        return cls(features, training.statistics.moments[:, features])

    @override
    def apply_smoothing(self, smoothing: Smoothing) -> Self:
        return replace(self, var_smoothing=smoothing.var_smoothing)

    @cached_property
    def normal(self) -> DiagonalNormal:
        """The smoothed distribution of `features`."""
        return DiagonalNormal.from_moments(self.moments, self.var_smoothing)

    @override
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        return self.normal.compute_log_likelihood(select_columns(samples.values, self.features))

    @override
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        return make_feature_terms(self.features), self.normal.compute_log_density(sample.values[:, self.features])[0]

    @override
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        terms = self.normal.compute_log_density(select_columns(samples.values, self.features))
        return terms, np.zeros(terms.shape[1])

    @override
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        return self.normal.compute_density(find_feature_index(feature, self.features), values)

    @override
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        return self.normal.get_parameters(find_feature_index(feature, self.features))

    @classmethod
    @override
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        check_numeric_features(features, statistics)
        return cls(features, statistics.moments[:, features])
