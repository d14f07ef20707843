"""The interface of a likelihood, and helpers for its implementations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.statistics import SufficientStatistics
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback
from nbgui.serialization import Record

MAX_PARAMETER_COUNT = 30_000_000  # of one likelihood, summed over classes


@dataclass(frozen=True)
class Smoothing:
    """Hyperparameters that apply to the counts, so that changing them needs no pass over the rows."""

    alpha: float = 1.0  # the pseudo-count for each category
    var_smoothing: float = 0.0  # the fraction of the pooled variance that is added to every variance


@dataclass(frozen=True)
class Term:
    """The description of one summand of a log-likelihood."""

    features: tuple[int, ...]  # one feature, a pair, or none if the term involves all of them
    name: str = ""  # required if `features` is empty, as in "correlations"
    word: str = ""  # for a text feature
    weight: float | None = None  # the learned factor that the term includes, under Weighted
    parent: int | None = None  # the feature on which the term is conditional


class Likelihood(ABC):
    """The distribution p(x | y) of a subset of the features. Feature indices always refer to the whole sample."""

    name: ClassVar[str]  # stored in model files

    features: IntArray  # the features that it covers, ascending

    @classmethod
    @abstractmethod
    def fit(cls, training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Self:
        """Fit the likelihood of `features`, with the default smoothing."""

    def apply_smoothing(self, smoothing: Smoothing) -> Self:
        """Return a likelihood with the same counts and another `smoothing`. By default, smoothing has no effect."""
        return self

    @abstractmethod
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        """Return log p(x | y), of shape (samples, classes). It must be thread-safe."""

    @abstractmethod
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        """Return the terms of one sample, and their (classes, terms) values, which sum to its log-likelihood."""

    @abstractmethod
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        """Return the Shapley values of `features`, of shape (samples, classes, features), and a (classes,) intercept.

        The intercept plus the sum over the features is `compute_log_likelihood(samples)`.
        """

    @abstractmethod
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        """Return p(value | y) for one feature, of shape (values, classes)."""

    @abstractmethod
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        """Return one feature's parameters, each of shape (classes,). An integer key holds P(that category | y)."""

    def to_record(self) -> Record | None:
        """Return what a model file must store besides the sufficient statistics. By default that is nothing."""
        return None

    @classmethod
    @abstractmethod
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        """Invert `to_record`, given parsed JSON `data`. A ValueError names the invalid field."""


def make_feature_terms(features: IntArray) -> list[Term]:
    """Return one unweighted term for each feature."""
    return list(map(_get_feature_term, features.tolist()))


@cache
def _get_feature_term(feature: int) -> Term:
    return Term((feature,))


def find_feature_index(feature: int, features: IntArray) -> int:
    """Return the index of `feature` in the ascending array `features`."""
    return int(np.searchsorted(features, feature))


def check_parameter_count(parameters_per_class: int, class_count: int) -> None:
    """Raise a UserError if a likelihood would have more than `MAX_PARAMETER_COUNT` parameters."""
    if parameters_per_class * class_count > MAX_PARAMETER_COUNT:
        raise UserError(
            f"With {class_count:,} classes, this model would have {parameters_per_class * class_count:,} parameters, "
            f"and the limit is {MAX_PARAMETER_COUNT:,}. Ignore some columns, or use the Gaussian model."
        )


def validate_array(field: str, values: object, *shape: int) -> FloatArray:
    """Convert the nested lists of a stored `field` to a finite array of `shape`, or raise a ValueError."""
    error = ValueError(f"`{field}` should hold {' × '.join(map(str, shape))} numbers")
    try:
        array = np.array(values, float)
    except ValueError:
        raise error from None
    if (array.size or np.prod(shape)) and (array.shape != shape or not np.isfinite(array).all()):
        raise error
    return array.reshape(shape)


def check_numeric_features(features: IntArray, statistics: SufficientStatistics) -> None:
    """Raise a ValueError unless all stored `features` are numeric."""
    if not np.isin(features, statistics.numeric_features).all():
        raise ValueError(f"`features` should name numeric columns only, got {features.tolist()}")
