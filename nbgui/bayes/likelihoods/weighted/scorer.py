"""The weighted sum of terms that scores each class, and its stored form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import msgspec
import numpy as np
lazy from scipy.sparse import csr_array

from nbgui.bayes.arrays import FloatArray, IntArray, divide_safely
from nbgui.bayes.likelihoods.base import validate_array
from nbgui.bayes.likelihoods.weighted.binning import MAX_KNOTS, BinnedValues, Bins
from nbgui.bayes.likelihoods.weighted.columns import ColumnTerms
from nbgui.bayes.likelihoods.weighted.correlations import CorrelationTerms, Discriminant, InputEncoder
from nbgui.bayes.likelihoods.weighted.discriminants import LinearDiscriminant, QuadraticDiscriminant
from nbgui.bayes.likelihoods.weighted.pairs import CELL_COUNT, LEVEL_COUNT, PairTerms, map_bins_to_levels
from nbgui.serialization import Count, Record

ATTENUATION_EXPONENT = 4  # applied to the fraction of a sample's information that is in seen bins
MIN_SPARSE_PRODUCT_CLASSES = 30  # with fewer, the speedup does not repay importing SciPy
MAX_STORED_MAGNITUDE = 1e12  # far above any fitted value, and small enough that no sum of products overflows

Coefficient = Annotated[float, msgspec.Meta(ge=-MAX_STORED_MAGNITUDE, le=MAX_STORED_MAGNITUDE)]
Weight = Annotated[float, msgspec.Meta(ge=0, le=MAX_STORED_MAGNITUDE)]
RowCount = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class PairRecord(Record, frozen=True):
    """The stored form of one pair of columns."""

    columns: tuple[Count, Count]
    weight: Weight
    counts: list[list[RowCount]]  # (classes, cells)


class LinearRecord(Record, frozen=True, tag="linear"):
    """The stored form of a `LinearDiscriminant`."""

    weight: Weight
    slopes: list[list[Coefficient]]
    intercepts: list[Coefficient]


class QuadraticRecord(Record, frozen=True, tag="quadratic"):
    """The stored form of a `QuadraticDiscriminant`."""

    weight: Weight
    axes: list[list[Coefficient]]
    clusters: list[Annotated[int, msgspec.Meta(ge=1, le=1000)]]
    means: list[list[Coefficient]]
    whiteners: list[list[list[Coefficient]]]
    intercepts: list[Coefficient]


class ScorerRecord(Record, frozen=True):
    """The stored form of a `Scorer`. It holds counts, covariances and weights, and no rows."""

    weights: list[Weight]
    overlap: list[Coefficient]
    offsets: list[Coefficient]
    knots: list[Annotated[list[float], msgspec.Meta(min_length=1, max_length=MAX_KNOTS)]]
    widths: list[Annotated[float, msgspec.Meta(ge=0.01, le=MAX_KNOTS)]]
    counts: list[list[RowCount]]  # (classes, bins)
    pairs: list[PairRecord]
    input_numbers: list[Count]
    input_indicators: list[Count]
    discriminants: list[LinearRecord | QuadraticRecord]


@dataclass(frozen=True, eq=False)
class TermWeights:
    """The learned weights.

    The column weights are optimal without any other term, so that the columns explain as much as they can. In the
    full model their optimal weights are smaller by `overlap`, and that difference is subtracted from the correlations.
    """

    columns: FloatArray  # (columns,)
    overlap: FloatArray  # (columns,)
    pairs: FloatArray  # (pairs,)
    discriminants: FloatArray  # (discriminants,)
    offsets: FloatArray  # (classes,)


@dataclass(frozen=True, eq=False)
class TermValues:
    """The terms of some rows."""

    columns: FloatArray  # (columns, rows, classes), before weighting
    pairs: FloatArray  # (pairs, rows, classes), before weighting
    correlations: FloatArray  # (rows, classes)
    offsets: FloatArray  # (rows, classes)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The terms and weights of a fitted Weighted model. Arguments named `values` have shape (columns, rows)."""

    columns: ColumnTerms
    pairs: PairTerms
    correlations: CorrelationTerms
    weights: TermWeights

    def compute_terms(self, values: FloatArray) -> TermValues:
        """Return every term. A numeric column's term is interpolated linearly between knots."""
        binned = self.columns.bins.transform(values)
        column_terms = self._log_ratio_slopes.take(binned.lower_bins, axis=0)
        column_terms *= binned.fractions[..., None]
        column_terms += self._log_ratios.take(binned.lower_bins, axis=0)
        pair_terms = self.pairs.compute_terms(self._bin_levels.take(binned.nearest_bins))
        correlations = self._sum_discriminants(binned) - np.tensordot(self.weights.overlap, column_terms, 1)
        attenuation = self._compute_attenuation(binned)[:, None]
        return TermValues(column_terms, pair_terms, attenuation * correlations, attenuation * self.weights.offsets)

    def compute_scores(self, values: FloatArray) -> FloatArray:
        """Return the weighted sum of the terms, of shape (rows, classes), without materializing `compute_terms`."""
        binned = self.columns.bins.transform(values)
        attenuation = self._compute_attenuation(binned)
        weights = self.weights.columns[:, None] - attenuation * self.weights.overlap[:, None]
        pair_cells = self.pairs.locate_cells(self._bin_levels.take(binned.nearest_bins))
        scores = attenuation[:, None] * (self._sum_discriminants(binned) + self.weights.offsets)
        scores += _sum_table_rows(self._log_ratios, binned.lower_bins, weights)
        scores += _sum_table_rows(self._log_ratio_slopes, binned.lower_bins, weights * binned.fractions)
        scores += _sum_table_rows(self.pairs.log_ratios, pair_cells, self.weights.pairs[:, None])
        return np.asarray(scores)

    def to_record(self) -> ScorerRecord:
        """Return the stored form."""
        pair_counts = self.pairs.counts.reshape(len(self.columns.counts), -1, CELL_COUNT).swapaxes(0, 1).astype(int)
        pairs = zip(self.pairs.column_pairs.tolist(), self.weights.pairs.tolist(), pair_counts.tolist(), strict=True)
        discriminants = zip(self.correlations.discriminants, self.weights.discriminants.tolist(), strict=True)
        return ScorerRecord(
            weights=self.weights.columns.tolist(),
            overlap=self.weights.overlap.tolist(),
            offsets=self.weights.offsets.tolist(),
            knots=[knots[np.isfinite(knots)].tolist() for knots in self.columns.bins.knots],
            widths=self.columns.bandwidths.tolist(),
            counts=self.columns.counts.astype(int).tolist(),
            pairs=[PairRecord(tuple(columns), weight, counts) for columns, weight, counts in pairs],
            input_numbers=self.correlations.encoder.numeric_columns.tolist(),
            input_indicators=self.correlations.encoder.indicator_bins.tolist(),
            discriminants=[_dump_discriminant(discriminant, weight) for discriminant, weight in discriminants],
        )

    @classmethod
    def from_record(cls, record: ScorerRecord, category_sizes: IntArray, class_count: int) -> Self:
        """Invert `to_record`. A ValueError names the invalid field."""
        column_count = len(category_sizes)
        columns = _load_columns(record, category_sizes, class_count)
        column_pairs = _validate_indices("pairs", [pair.columns for pair in record.pairs], column_count).reshape(-1, 2)
        pair_counts = [pair.counts for pair in record.pairs]
        counts = validate_array("pairs", pair_counts, len(column_pairs), class_count, CELL_COUNT).swapaxes(0, 1)
        counts = counts.reshape(class_count, -1, LEVEL_COUNT, LEVEL_COUNT).astype(np.float32)
        encoder = InputEncoder(
            columns,
            _validate_indices("input_numbers", record.input_numbers, column_count),
            _validate_indices("input_indicators", record.input_indicators, columns.bins.bin_count),
        )
        discriminants = tuple(_load_discriminant(item, encoder, class_count) for item in record.discriminants)
        weights = TermWeights(
            columns=validate_array("weights", record.weights, column_count),
            overlap=validate_array("overlap", record.overlap, column_count),
            pairs=np.array([pair.weight for pair in record.pairs]),
            discriminants=np.array([item.weight for item in record.discriminants]),
            offsets=validate_array("offsets", record.offsets, class_count),
        )
        return cls(columns, PairTerms(columns, column_pairs, counts), CorrelationTerms(encoder, discriminants), weights)

    def _sum_discriminants(self, binned: BinnedValues) -> FloatArray:
        """Return the weighted sum of the discriminants' terms, of shape (rows, classes)."""
        total = np.zeros((binned.lower_bins.shape[1], len(self.weights.offsets)), order="F")
        for weight, term in zip(self.weights.discriminants, self.correlations.compute_terms(binned), strict=True):
            total += weight * term
        return total

    def _compute_attenuation(self, binned: BinnedValues) -> FloatArray:
        """Return each row's factor for the correlations and offsets, which were fitted on rows without unseen bins."""
        seen_fractions = self._information_fractions @ self.columns.is_seen.take(binned.lower_bins)
        return np.asarray(seen_fractions**ATTENUATION_EXPONENT)

    @cached_property
    def _log_ratios(self) -> FloatArray:
        """The column terms, of shape (bins, classes)."""
        return np.ascontiguousarray(self.columns.log_ratios.T)

    @cached_property
    def _log_ratio_slopes(self) -> FloatArray:
        return np.diff(self._log_ratios, axis=0, append=0)

    @cached_property
    def _bin_levels(self) -> IntArray:
        return map_bins_to_levels(self.columns)

    @cached_property
    def _information_fractions(self) -> FloatArray:
        """Each column's approximate fraction of a sample's information. The root gives weak columns some of it."""
        information = np.sqrt(np.maximum(self.columns.gains, 1)) * (self.columns.nonempty_bin_counts > 1)
        return divide_safely(information, information.sum())


def _sum_table_rows(table: FloatArray, cells: IntArray, weights: FloatArray) -> FloatArray:
    """Return each sample's sum of `weights * table[cells]` over terms, for `cells` of shape (terms, samples)."""
    term_count, sample_count = cells.shape
    weights = np.broadcast_to(weights, cells.shape)
    if table.shape[1] < MIN_SPARSE_PRODUCT_CLASSES:
        return np.array([np.einsum("ts,ts->s", column.take(cells), weights) for column in table.T]).T
    entries = weights.ravel("F"), cells.ravel("F"), term_count * np.arange(sample_count + 1)
    return np.asarray(csr_array(entries, (sample_count, len(table))) @ table)


def _load_columns(record: ScorerRecord, category_sizes: IntArray, class_count: int) -> ColumnTerms:
    bandwidths = validate_array("widths", record.widths, int(np.count_nonzero(category_sizes == 0)))
    if len(record.knots) != len(bandwidths) or any(knots != sorted(set(knots)) for knots in record.knots):
        raise ValueError(f"`knots` should hold ascending numbers for each of the {len(bandwidths)} numeric columns")
    padded_knots = np.array([knots + [np.inf] * (MAX_KNOTS - len(knots)) for knots in record.knots])
    bins = Bins(category_sizes, padded_knots.reshape(-1, MAX_KNOTS))
    columns = ColumnTerms(bins, validate_array("counts", record.counts, class_count, bins.bin_count), bandwidths)
    if not columns.row_count or (bins.sum_by_column(columns.counts) != columns.class_totals).any():
        raise ValueError("`counts` should have the same positive class totals for every column")
    return columns


def _validate_indices(field: str, values: object, length: int) -> IntArray:
    indices = np.array(values, np.intp)
    if (indices >= length).any():
        raise ValueError(f"`{field}` should hold indices below {length}, got {indices.max()}")
    return indices


def _dump_discriminant(discriminant: Discriminant, weight: float) -> LinearRecord | QuadraticRecord:
    if isinstance(discriminant, LinearDiscriminant):
        return LinearRecord(weight, discriminant.slopes.tolist(), discriminant.intercepts.tolist())
    return QuadraticRecord(
        weight,
        discriminant.axes.tolist(),
        discriminant.cluster_counts.tolist(),
        discriminant.means.tolist(),
        discriminant.whiteners.tolist(),
        discriminant.intercepts.tolist(),
    )


def _load_discriminant(record: LinearRecord | QuadraticRecord, encoder: InputEncoder, class_count: int) -> Discriminant:
    if isinstance(record, LinearRecord):
        return LinearDiscriminant(
            validate_array("slopes", record.slopes, len(encoder), class_count),
            validate_array("intercepts", record.intercepts, class_count),
        )
    axis_count = len(record.axes[0]) if record.axes else 0
    cluster_count = sum(record.clusters)
    return QuadraticDiscriminant(
        validate_array("axes", record.axes, len(encoder.numeric_columns), axis_count),
        validate_array("clusters", record.clusters, class_count).astype(np.intp),
        validate_array("means", record.means, cluster_count, axis_count),
        validate_array("whiteners", record.whiteners, cluster_count, axis_count, axis_count),
        validate_array("intercepts", record.intercepts, cluster_count),
    )
