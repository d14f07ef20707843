"""The inputs of a classifier: feature values, and labeled rows for training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, gather_rows, group_row_indices
from nbgui.bayes.documents import DocumentTermMatrix
from nbgui.bayes.statistics import Moments, SufficientStatistics
from nbgui.progress import ProgressCallback, ignore_progress

MAX_EXPANDED_ROW_COUNT = 2_000_000  # a larger total weight is represented by proportionally fewer repetitions


@dataclass(frozen=True, eq=False)
class Samples:
    """Feature values of some rows.

    A categorical value is its category's index, or -1 for a category that the model has not seen. A missing value is
    NaN. A text feature is NaN in `values`, and has its words in `texts`.
    """

    values: FloatArray  # (rows, features)
    texts: Mapping[int, DocumentTermMatrix] = field(default_factory=dict)  # by feature

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, rows: slice | IntArray) -> Samples:
        """Return the samples at `rows`."""
        values = self.values[rows] if isinstance(rows, slice) else gather_rows(self.values, rows).T
        return Samples(values, {feature: documents.take_rows(rows) for feature, documents in self.texts.items()})


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Samples with their classes.

    A row whose `y` equals `class_count` is excluded, so that a fold is held out without copying the other rows.
    """

    samples: Samples
    labels: IntArray  # (rows,): class indices, including those of `held_out_rows`
    class_count: int
    category_sizes: tuple[int, ...]  # by feature: the number of categories, or 0 if numeric or text
    weights: FloatArray | None = None  # (rows,), positive if included; a weight of 2 is equivalent to repeating the row
    groups: IntArray | None = None  # (rows,), non-negative; rows with equal values are always held out together
    known_moments: Moments | None = None  # of the included rows, if the caller has computed them
    known_class_totals: FloatArray | None = None  # likewise
    held_out_rows: IntArray | None = None

    @cached_property
    def y(self) -> IntArray:
        """Each row's class index, or `class_count` for an excluded row."""
        if self.held_out_rows is None:
            return self.labels
        y = self.labels.copy()
        y[self.held_out_rows] = self.class_count
        return y

    @cached_property
    def rows(self) -> IntArray:
        """The indices of the included rows."""
        return np.flatnonzero(self.y < self.class_count)

    @cached_property
    def expanded_rows(self) -> IntArray:
        """The included rows, each repeated as often as its weight, rounded to at least 1.

        An algorithm that samples or splits these gives the same result for integer weights as for repeated rows.
        """
        return self.rows if self.weights is None else np.repeat(self.rows, self._repetition_counts[self.rows])

    @cached_property
    def expanded_rows_by_class(self) -> list[IntArray]:
        """The `expanded_rows` of each class."""
        if self.weights is None:
            return group_row_indices(self.y, self.class_count)
        indices_by_class = group_row_indices(self.y[self.expanded_rows], self.class_count)
        return [self.expanded_rows[indices] for indices in indices_by_class]

    @cached_property
    def expanded_weights(self) -> FloatArray | None:
        """The weight of each of `expanded_rows`, or None if all are 1."""
        if self.weights is None:
            return None
        weights = self.get_repetition_weights(self.expanded_rows)
        return None if (weights == 1).all() else weights

    @cached_property
    def class_totals(self) -> FloatArray:
        """The number of included rows in each class, or the sum of their weights."""
        if self.known_class_totals is not None:
            return self.known_class_totals
        return np.bincount(self.y, self.weights, self.class_count)[: self.class_count].astype(float)

    @cached_property
    def statistics(self) -> SufficientStatistics:
        """The counts and moments of the included rows."""
        moments = self.known_moments or self._compute_moments(ignore_progress)
        counts = {feature: self.count_categories(feature) for feature, size in enumerate(self.category_sizes) if size}
        return SufficientStatistics(self.class_totals, moments, counts, frozenset(self.samples.texts))

    def count_categories(self, *features: int) -> FloatArray:
        """Return the contingency table of the class and categorical `features`, in the rows that have all values."""
        cells = self.y.astype(np.intp)
        shape = [self.class_count + 1]
        for feature in features:
            category_count = self.category_sizes[feature]
            cells *= category_count + 1
            cells += encode_categories(self.samples.values[:, feature], category_count)
            shape.append(category_count + 1)
        counts = np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)
        return counts[(slice(-1),) * len(shape)].astype(float)

    def with_moments(self, progress: ProgressCallback = ignore_progress) -> TrainingSet:
        """Return the same rows with `known_moments` set, which is the slow part of `statistics`."""
        return self if self.known_moments else replace(self, known_moments=self._compute_moments(progress))

    def hold_out_rows(self, rows: IntArray, moments: Moments | None = None) -> TrainingSet:
        """Return a training set that also excludes `rows`. `moments`, if given, are those of the remaining rows."""
        class_totals = None  # subtracting weights would leave rounding errors in place of zeros
        if self.weights is None:
            held_out_totals = np.bincount(self.y[rows], minlength=self.class_count)[: self.class_count]
            class_totals = self.class_totals - held_out_totals
        return replace(self, labels=self.y, held_out_rows=rows, known_moments=moments, known_class_totals=class_totals)

    def get_repetition_weights(self, rows: IntArray) -> FloatArray:
        """Return the weight of one repetition of each of `rows`, which is 1 if the row's weight is an integer."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows] / self._repetition_counts[rows]

    def sum_expanded_weights(self, is_selected: BoolArray) -> FloatArray:
        """Return each row's total weight among the `expanded_rows` where `is_selected` is true."""
        weights = None if self.expanded_weights is None else self.expanded_weights[is_selected]
        return np.bincount(self.expanded_rows[is_selected], weights, len(self.labels)).astype(float)

    def with_weights(self, weights: FloatArray) -> TrainingSet:
        """Return the same samples with other `weights`, excluding the rows whose weight is 0."""
        labels = np.where(weights > 0, self.y, self.class_count)
        return TrainingSet(self.samples, labels, self.class_count, self.category_sizes, weights, self.groups)

    @cached_property
    def _repetition_counts(self) -> IntArray:
        assert self.weights is not None
        scale = min(1.0, MAX_EXPANDED_ROW_COUNT / float(self.class_totals.sum()))
        return np.rint(scale * self.weights).clip(1, MAX_EXPANDED_ROW_COUNT).astype(np.intp)

    def _compute_moments(self, progress: ProgressCallback) -> Moments:
        return Moments.from_samples(self.samples.values, self.y, self.class_count, progress, self.weights)


def encode_categories(values: FloatArray, category_count: int) -> IntArray:
    """Convert categorical `values` to indices, with `category_count` for a missing value or an unseen category."""
    return np.where((values >= 0) & (values < category_count), values, category_count).astype(np.intp)
