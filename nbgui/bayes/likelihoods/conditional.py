"""The conditional likelihood: categorical features that each depend on the class and on at most one other feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar, Self, override

import msgspec
import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, compute_log
from nbgui.bayes.data import Samples, TrainingSet, encode_categories
from nbgui.bayes.likelihoods.base import Likelihood, Smoothing, Term, check_parameter_count, validate_array
from nbgui.bayes.likelihoods.categorical import ConditionalTable
from nbgui.bayes.posterior import MIN_FLOAT, subtract_logs
from nbgui.bayes.statistics import SufficientStatistics
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.serialization import Count, NonNegativeFloat, Record


class DependencyRecord(Record, frozen=True):
    """The stored counts of one feature that has a parent."""

    child: Count
    parent: Count
    counts: list[list[list[NonNegativeFloat]]]  # (classes, parent categories, child categories)


class ConditionalRecord(Record, frozen=True):
    """The stored form of `ConditionalLikelihood`. The counts of the roots are in the sufficient statistics."""

    dependencies: list[DependencyRecord]


@dataclass(frozen=True, eq=False)
class ConditionalLikelihood(Likelihood):
    """A tree-augmented naive Bayes likelihood, p(x | y) = Π P(x_i | parent of x_i, y), estimated by counting.

    Missing and unseen values are summed out exactly.
    """

    name: ClassVar[str] = "conditional"

    features: IntArray  # the children and their parents
    parents: Mapping[int, int]  # by child
    counts: Mapping[int, FloatArray]  # by child: (classes, parent categories, child categories)
    statistics: SufficientStatistics
    alpha: float = 1.0

    @classmethod
    @override
    def fit(
        cls,
        training: TrainingSet,
        features: IntArray,
        progress: ProgressCallback = ignore_progress,
        parents: Mapping[int, int] = frozendict(),
    ) -> Self:
        """Count each child in `parents` together with its parent, in the rows that have both values."""
        sizes = training.category_sizes
        validate_parents(parents, [f"feature {feature}" for feature in range(len(sizes))], sizes)
        parameter_count = sum(sizes[child] * sizes[parent] for child, parent in parents.items())
        check_parameter_count(parameter_count, training.class_count)
        counts = {child: training.count_categories(parent, child) for child, parent in parents.items()}
        return cls(features, dict(parents), counts, training.statistics)

    @override
    def apply_smoothing(self, smoothing: Smoothing) -> Self:
        return replace(self, alpha=smoothing.alpha)

    def get_table(self, feature: int) -> ConditionalTable:
        """Return the table of `feature` given its parent. A feature without a parent has one parent category."""
        return self._tables[feature]

    @override
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        return np.asarray(self._compute_terms(self._encode_samples(samples)).sum(axis=2))

    @override
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        """Return log P(x_i | parent, y) for each feature.

        If the parent is missing, the term is conditional on the values of the preceding features instead.
        """
        terms = [Term((feature,), parent=self.parents.get(feature)) for feature in self.features.tolist()]
        return terms, self._compute_terms(self._encode_samples(sample))[0]

    @override
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        """Divide the change that a parent makes to its child's term evenly between the two."""
        codes = self._encode_samples(samples)
        terms = self._compute_terms(codes)
        contributions = terms.copy()
        indices = {feature: index for index, feature in enumerate(self.features.tolist())}
        for child, parent in self.parents.items():
            rows = np.flatnonzero((codes[child] >= 0) & (codes[parent] >= 0))
            marginal_terms = compute_log(self._marginals[child]).T[codes[child][rows]]
            transfer = subtract_logs(terms[rows, :, indices[child]], marginal_terms) / 2
            transfer[~np.isfinite(transfer)] = 0  # a class that is ruled out stays so by one feature
            contributions[rows, :, indices[parent]] += transfer
            contributions[rows, :, indices[child]] -= transfer
        return contributions, np.zeros(self.statistics.class_count)

    @override
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        """Return P(category | y), with the feature's ancestors summed out."""
        return np.asarray(self._marginals[feature].T.take(values.astype(int), axis=0))

    @override
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        return dict(enumerate(self._marginals[feature].T))

    @override
    def to_record(self) -> ConditionalRecord:
        edges = sorted(self.parents.items())
        return ConditionalRecord([DependencyRecord(*edge, self.counts[edge[0]].tolist()) for edge in edges])

    @classmethod
    @override
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        dependencies = msgspec.convert(data, ConditionalRecord).dependencies
        parents = {item.child: item.parent for item in dependencies}
        if len(parents) < len(dependencies) or sorted({*parents, *parents.values()}) != features.tolist():
            raise ValueError(f"`dependencies` should name each child once, and cover the features {features.tolist()}")
        sizes = [0] * statistics.feature_count
        for feature, category_counts in statistics.category_counts.items():
            sizes[feature] = category_counts.shape[1]
        validate_parents(parents, [f"feature {feature}" for feature in range(len(sizes))], sizes)
        class_count = statistics.class_count
        counts = {
            item.child: validate_array("counts", item.counts, class_count, sizes[item.parent], sizes[item.child])
            for item in dependencies
        }
        return cls(features, parents, counts, statistics)

    @cached_property
    def _order(self) -> list[int]:
        """The features in topological order, with each parent before its children."""
        return _sort_topologically(dict.fromkeys(self.features.tolist()) | dict(self.parents))

    @cached_property
    def _tables(self) -> dict[int, ConditionalTable]:
        tables = {}
        for feature in self._order:
            marginal_counts = self.statistics.category_counts[feature]
            counts = self.counts.get(feature, marginal_counts[:, None])
            tables[feature] = ConditionalTable(counts, marginal_counts.any(axis=0), self.alpha)
        return tables

    @cached_property
    def _marginals(self) -> dict[int, FloatArray]:
        """P(category | y) of each feature, of shape (classes, categories)."""
        marginals: dict[int, FloatArray] = {}
        for feature in self._order:
            probabilities = self._tables[feature].probabilities
            if feature in self.parents:
                marginals[feature] = np.einsum("cp,cpv->cv", marginals[self.parents[feature]], probabilities)
            else:
                marginals[feature] = probabilities[:, 0]
        return marginals

    def _encode_samples(self, samples: Samples) -> dict[int, IntArray]:
        """Return each feature's category indices in topological order, with -1 for missing and unseen values."""
        codes = {}
        for feature, table in self._tables.items():
            indices = encode_categories(samples.values[:, feature], len(table.is_seen))
            codes[feature] = np.where(np.append(table.is_seen, False)[indices], indices, -1)
        return codes

    def _compute_terms(self, codes: Mapping[int, IntArray]) -> FloatArray:
        """Return the (rows, classes, features) terms of the chain rule, applied in topological order."""
        terms = {}
        for position, (feature, child_codes) in enumerate(codes.items()):
            parent_codes = codes[self.parents[feature]] if feature in self.parents else np.zeros_like(child_codes)
            probabilities = self._tables[feature].probabilities[:, parent_codes, child_codes]
            terms[feature] = np.where(child_codes >= 0, compute_log(probabilities), 0)
            rows = np.flatnonzero((child_codes >= 0) & (parent_codes < 0))
            if len(rows):
                preceding_codes = {preceding: codes[preceding][rows] for preceding in self._order[:position]}
                joint = self._compute_log_marginal(preceding_codes | {feature: child_codes[rows]})
                terms[feature][:, rows] = subtract_logs(joint, self._compute_log_marginal(preceding_codes))
        return np.array([terms[feature] for feature in self.features.tolist()]).T

    def _compute_log_marginal(self, codes: Mapping[int, IntArray]) -> FloatArray:
        """Return the (classes, rows) log-probability of the values of some leading features of `_order`.

        This is the sum-product algorithm, which passes a message from each feature to its parent.
        """
        incoming: dict[int | None, FloatArray] = {}
        for feature in reversed(list(codes)):
            probabilities = self._tables[feature].probabilities
            feature_codes = codes[feature][:, None]
            is_compatible = (feature_codes < 0) | (feature_codes == np.arange(probabilities.shape[2]))
            log_beliefs = np.where(is_compatible, incoming.get(feature, 0.0), -np.inf)
            maxima = log_beliefs.max(axis=-1, keepdims=True, initial=MIN_FLOAT)
            message = compute_log(np.exp(log_beliefs - maxima) @ probabilities.swapaxes(1, 2)) + maxima
            parent = self.parents.get(feature)
            incoming[parent] = incoming.get(parent, 0.0) + message
        return incoming[None][..., 0]


def validate_parents(parents: Mapping[int, int], feature_names: Sequence[str], category_sizes: Sequence[int]) -> None:
    """Raise a UserError unless `parents`, by child, links only categorical features and has no cycle."""
    for child, parent in parents.items():
        for feature in (child, parent):
            if not category_sizes[feature]:
                raise UserError(
                    f"“{feature_names[parent]}” cannot be the parent of “{feature_names[child]}”, because "
                    f"“{feature_names[feature]}” is not categorical. Change its type to category."
                )
    try:
        _sort_topologically(parents)
    except CycleError as error:
        cycle = " → ".join(f"“{feature_names[feature]}”" for feature in error.args[1])
        raise UserError(f"The parents form a cycle: {cycle}. Remove one of these dependencies.") from None


def _sort_topologically(parents: Mapping[int, int | None]) -> list[int]:
    graph = {child: [] if parent is None else [parent] for child, parent in parents.items()}
    return list(TopologicalSorter(graph).static_order())
