"""The kernel likelihood: a binned kernel density estimate for each class and numeric feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self, override

import msgspec
import numpy as np

from nbgui.bayes.arrays import (
    BLOCK_CELL_COUNT,
    BoolArray,
    FloatArray,
    IntArray,
    compute_log,
    divide_safely,
    gather_rows,
    get_block_row_count,
    group_row_indices,
    limit_blas_threads,
    make_slices,
    map_blocks,
    select_columns,
    stack_blocks,
)
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.likelihoods.base import (
    Likelihood,
    Smoothing,
    Term,
    check_numeric_features,
    check_parameter_count,
    find_feature_index,
    make_feature_terms,
    validate_array,
)
from nbgui.bayes.statistics import MAX_Z_SCORE, DiagonalNormal, Moments, SufficientStatistics, compute_variance_floor
from nbgui.progress import ProgressCallback, scale_progress
from nbgui.serialization import Count, NonNegativeFloat, Record

MAX_FLOAT = float(np.finfo(float).max)
MAX_TRIAL_ROWS = 1000  # on which the transform is selected
MIN_DISTINCT_VALUES = 5  # fewer give no useful quantiles
SKEW_RATIO = 2.0  # of the outer deciles' distances from the median, above which a feature is skewed
LINEAR_RANGE_QUANTILES = (0.02, 0.2)  # candidate scales of a skewed feature, measured from its short tail
MIN_GAIN_PER_ROW = 0.25  # in log-likelihood; a feature that gains less is not transformed
MIN_TOTAL_GAIN = 10.0  # required in addition, summed over the rows

GRID_SIZE = 255  # odd, so that the midpoint of a range is a grid point and not a tie between two
GRID_MARGIN = 4  # bandwidths beyond the minimum and the maximum
NORMAL_IQR = 1.34  # the interquartile range of a standard normal distribution
MAX_KERNEL_RADIUS = 30  # bandwidths; the kernel would underflow beyond this
FFT_TOLERANCE = 1e-9
BLOCK_CURVE_COUNT = 128


@dataclass(frozen=True, eq=False)
class AsinhTransform:
    """The map x -> asinh((x - center) / scale), which is linear near the center and logarithmic far from it."""

    center: FloatArray  # (features,)
    scale: FloatArray  # (features,); 0 leaves the feature unchanged

    @classmethod
    def fit(cls, training: TrainingSet, features: IntArray) -> Self:
        """Select for each feature the candidate that makes the classes most nearly normal, if one clearly helps."""
        rows = training.expanded_rows
        is_sampled = len(rows) > MAX_TRIAL_ROWS
        if is_sampled:
            rows = rows[np.random.default_rng(0).choice(len(rows), MAX_TRIAL_ROWS, replace=False)]
        values = gather_rows(training.samples.values, rows)[features]
        weights = training.get_repetition_weights(rows)
        if is_sampled:  # the sample would miss a single outlier, which is enough to ruin a grid
            values[:, :2] = training.statistics.ranges[features]
        blocks = make_slices(len(features), get_block_row_count(len(rows)))
        return cls(*np.hstack([_select_transform(values[block], training.y[rows], weights) for block in blocks]))

    @property
    def is_active(self) -> BoolArray:
        """Whether each feature is transformed."""
        return np.asarray(self.scale > 0)

    def __getitem__(self, features: IntArray | BoolArray) -> AsinhTransform:
        return AsinhTransform(self.center[features], self.scale[features])

    @np.errstate(over="ignore")
    def transform(self, X: FloatArray) -> FloatArray:
        """Transform `X`, of shape (rows, features)."""
        if not self.is_active.any():
            return X
        active = self[self.is_active]
        standardized = (X[:, self.is_active] - active.center) / active.scale
        transformed = X.astype(float)
        transformed[:, self.is_active] = np.arcsinh(np.clip(standardized, -MAX_FLOAT, MAX_FLOAT))
        return transformed

    @np.errstate(over="ignore")
    def compute_log_jacobian(self, X: FloatArray) -> FloatArray:
        """Return the log-derivative of the transform at each value of `X`, and 0 for a missing value."""
        active = self[self.is_active]
        reciprocal_slopes = np.minimum(np.hypot(X[:, self.is_active] - active.center, active.scale), MAX_FLOAT)
        log_jacobian = np.zeros(X.shape)
        log_jacobian[:, self.is_active] = np.nan_to_num(-np.log(reciprocal_slopes))
        return log_jacobian

    def transform_extremes(self, moments: Moments) -> Moments:
        """Return `moments` with the minimum and maximum transformed."""
        minimum = np.where(moments.count > 0, self.transform(moments.minimum), moments.minimum)
        maximum = np.where(moments.count > 0, self.transform(moments.maximum), moments.maximum)
        return replace(moments, minimum=minimum, maximum=maximum)


def _iter_candidate_transforms(values: FloatArray) -> Iterator[AsinhTransform]:
    """Yield a transform centered on the median, for outliers, and then near-logarithmic ones for skewed features.

    `values` has shape (features, rows). Quantiles are those of the distinct values, so that a feature that is mostly
    zero still has a scale.
    """
    ordered = np.sort(values, axis=1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = np.nan
    distinct = np.sort(ordered, axis=1)
    distinct_counts = np.isfinite(distinct).sum(axis=1)

    def compute_quantile(level: FloatArray | float) -> FloatArray:
        position = level * np.maximum(distinct_counts - 1, 0)
        lower = distinct[np.arange(len(values)), np.floor(position).astype(np.intp)]
        upper = distinct[np.arange(len(values)), np.ceil(position).astype(np.intp)]
        return np.asarray(np.nan_to_num(lower + (upper - lower) * (position % 1)))

    has_quantiles = distinct_counts >= MIN_DISTINCT_VALUES
    median = compute_quantile(0.5)
    yield AsinhTransform(median, np.where(has_quantiles, compute_quantile(0.75) - compute_quantile(0.25), 0))

    lower_spread = median - compute_quantile(0.1)
    upper_spread = compute_quantile(0.9) - median
    is_skewed = np.maximum(lower_spread, upper_spread) > SKEW_RATIO * np.minimum(lower_spread, upper_spread)
    short_tail_level = np.where(upper_spread > lower_spread, 0.0, 1.0)
    center = compute_quantile(short_tail_level)
    for level in LINEAR_RANGE_QUANTILES:
        scale = np.abs(compute_quantile(np.abs(short_tail_level - level)) - center)
        yield AsinhTransform(center, np.where(has_quantiles & is_skewed, scale, 0))


@np.errstate(over="ignore", invalid="ignore")
def _select_transform(values: FloatArray, y: IntArray, weights: FloatArray) -> FloatArray:
    """Return the (2, features) centers and scales that maximize the normal likelihood of (features, rows) `values`."""
    value_weights = ~np.isnan(values) * weights
    total_weights = value_weights.sum(axis=1)
    class_indicators = (y[:, None] == np.unique(y)).astype(float)

    def compute_log_pooled_sd(points: FloatArray) -> FloatArray:
        points = np.nan_to_num(points)
        means = divide_safely((value_weights * points) @ class_indicators, value_weights @ class_indicators)
        sums_of_squares = (value_weights * (points - means @ class_indicators.T) ** 2).sum(axis=1)
        return compute_log(divide_safely(sums_of_squares, total_weights)) / 2

    best_parameters = np.zeros((2, len(values)))
    best_scores = -compute_log_pooled_sd(values) + MIN_GAIN_PER_ROW + divide_safely(MIN_TOTAL_GAIN, total_weights)
    for candidate in _iter_candidate_transforms(values):
        scores = divide_safely((value_weights * candidate.compute_log_jacobian(values.T).T).sum(axis=1), total_weights)
        scores -= compute_log_pooled_sd(candidate.transform(values.T).T)
        is_better = scores > best_scores
        best_parameters[:, is_better] = candidate.center[is_better], candidate.scale[is_better]
        best_scores[is_better] = scores[is_better]
    return best_parameters


@dataclass(frozen=True, eq=False)
class DensityGrid:
    """Gaussian kernel density estimates from counts on uniform grids.

    One pseudo-observation is distributed as the class's normal density, so that no value has a density of 0.
    """

    counts: FloatArray  # (classes, features, GRID_SIZE): the number of values nearest to each point
    moments: Moments  # of the values; they determine the grid points
    var_smoothing: float = 0.0

    @classmethod
    def fit(
        cls, X: FloatArray, y: IntArray, weights: FloatArray | None, moments: Moments, progress: ProgressCallback
    ) -> Self:
        """Count the values of `X` at their nearest grid points."""
        origins, steps = _compute_grid_axes(moments)
        class_count, feature_count = moments.count.shape
        block_size = 4 * get_block_row_count(feature_count)
        blocks = [
            (class_index, rows[row_slice])
            for class_index, rows in enumerate(group_row_indices(y, class_count))
            for row_slice in make_slices(len(rows), block_size)
        ]

        def count_block(block_slice: slice) -> FloatArray:
            class_index, rows = blocks[block_slice.start]
            positions = gather_rows(X, rows)
            positions -= origins[class_index, :, None]
            positions /= steps[class_index, :, None]
            cells = np.fmin(positions + 0.5, GRID_SIZE, out=positions).astype(np.intp)  # NaN goes to an extra cell
            cells += (GRID_SIZE + 1) * np.arange(feature_count)[:, None]
            cell_weights = None if weights is None else np.tile(weights[rows], feature_count)
            block_counts = np.bincount(cells.ravel(), cell_weights, feature_count * (GRID_SIZE + 1))
            return np.asarray(block_counts, float).reshape(feature_count, -1)[:, :GRID_SIZE]

        counts = np.zeros((class_count, feature_count, GRID_SIZE))
        for (class_index, _), result in zip(blocks, map_blocks(count_block, len(blocks), 1, progress), strict=True):
            counts[class_index] += result
        return cls(counts, moments)

    def __getitem__(self, features: IntArray) -> DensityGrid:
        return DensityGrid(self.counts[:, features], self.moments[:, features], self.var_smoothing)

    @np.errstate(over="ignore")
    def compute_log_density(self, X: FloatArray, classes: slice) -> FloatArray:
        """Interpolate the log-densities at `X`, returning shape (classes, features, rows). A missing value gets 0."""
        origins, steps = self._axes
        values = np.ascontiguousarray(X.T)
        positions = values - origins[classes, :, None]
        positions /= steps[classes, :, None]
        fractions = np.fmax(np.fmin(positions, GRID_SIZE - 1.000001), 0)  # below the last point, so that a next exists
        off_grid = np.flatnonzero(fractions != positions)
        cells = fractions.astype(np.intp)
        fractions -= cells
        curves = np.arange(origins[classes].size)
        cells += GRID_SIZE * curves.reshape(*cells.shape[:2], 1)
        table = self._log_density_table[classes].ravel()
        log_density: FloatArray = table.take(cells)
        fractions *= table[1:].take(cells) - log_density
        log_density += fractions

        # Off the grid, only the pseudo-observation contributes.
        tail_curves = off_grid // max(len(X), 1)
        means, sds, log_peaks = (array[classes].take(tail_curves) for array in self._tail_parameters)
        z = np.clip((values.take(off_grid % max(values.size, 1)) - means) / sds, -MAX_Z_SCORE, MAX_Z_SCORE)
        log_density.put(off_grid, np.where(np.isnan(z), 0, log_peaks - z * z / 2))
        return log_density

    @cached_property
    def _tail_parameters(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The pseudo-observation's mean, standard deviation and log peak. The mean of a constant feature is NaN."""
        normal = self._normal
        log_peaks = -np.log(2 * np.pi * normal.variance) / 2 - np.log1p(self.moments.count)
        parameters = np.where(normal.is_varying, normal.mean, np.nan), np.sqrt(normal.variance), log_peaks
        means, sds, log_peaks = map(np.ascontiguousarray, parameters)
        return means, sds, log_peaks

    @cached_property
    def _axes(self) -> tuple[FloatArray, FloatArray]:
        return _compute_grid_axes(self.moments)

    @cached_property
    def _normal(self) -> DiagonalNormal:
        return DiagonalNormal.from_moments(self.moments, self.var_smoothing)

    def _compute_bandwidths(self) -> FloatArray:
        """Return the (classes, features) bandwidths, in grid steps."""
        _, steps = self._axes
        iqr_steps = np.empty(self.moments.count.shape)
        for class_index, counts in enumerate(self.counts):
            cumulative = counts.cumsum(axis=1)
            totals = self.moments.count[class_index, :, None]
            is_interquartile = (cumulative >= totals / 4) & (cumulative < 3 * totals / 4)
            iqr_steps[class_index] = np.count_nonzero(is_interquartile, axis=1)
        robust_sd = iqr_steps * steps / NORMAL_IQR
        sd = np.sqrt(DiagonalNormal.from_moments(self.moments).variance)
        bandwidths = _compute_silverman_bandwidths(self.moments, np.where(robust_sd > 0, np.minimum(sd, robust_sd), sd))
        return np.maximum(np.sqrt(bandwidths**2 + self.var_smoothing * self.moments.pooled_variance) / steps, 1)

    @cached_property
    def _log_density_table(self) -> FloatArray:
        """The log-density at each grid point, of shape (classes, features, GRID_SIZE)."""
        counts = self.counts.reshape(-1, GRID_SIZE)
        origins, steps = (array.reshape(-1, 1) for array in self._axes)
        bandwidths = self._compute_bandwidths().reshape(-1, 1)
        means = self._normal.mean.reshape(-1, 1)
        variances = self._normal.variance.reshape(-1, 1)
        totals = self.moments.count.reshape(-1, 1)

        def compute_curves(block: slice) -> FloatArray:
            squared_offsets = (origins[block] - means[block] + steps[block] * np.arange(GRID_SIZE)) ** 2
            log_normal = -(squared_offsets / variances[block] + np.log(2 * np.pi * variances[block])) / 2
            kernel_sum = _convolve_with_gaussians(counts[block], bandwidths[block]) / steps[block]
            log_sum = np.maximum(compute_log(kernel_sum + np.exp(log_normal)), log_normal)
            return np.asarray(log_sum - np.log1p(totals[block]))

        table = stack_blocks(compute_curves, len(counts), BLOCK_CURVE_COUNT).reshape(self.counts.shape)
        return np.ascontiguousarray(table * self._normal.is_varying[:, None])


def _compute_silverman_bandwidths(moments: Moments, spread: FloatArray) -> FloatArray:
    """Apply Silverman's rule of thumb, with the root of the Gaussian model's variance floor as a minimum."""
    bandwidths = 0.9 * spread * np.maximum(moments.count, 1) ** -0.2
    return np.asarray(np.maximum(bandwidths, np.sqrt(compute_variance_floor(moments))))


def _compute_grid_axes(moments: Moments) -> tuple[FloatArray, FloatArray]:
    """Return the first point and the step of the grid of each class and feature."""
    normal = DiagonalNormal.from_moments(moments)
    margin = GRID_MARGIN * _compute_silverman_bandwidths(moments, np.sqrt(normal.variance))
    minimum = np.where(moments.count > 0, moments.minimum, normal.mean)
    maximum = np.where(moments.count > 0, moments.maximum, normal.mean)
    return minimum - margin, (maximum - minimum + 2 * margin) / (GRID_SIZE - 1)


def _convolve_with_gaussians(counts: FloatArray, bandwidths: FloatArray) -> FloatArray:
    """Convolve each row of (curves, GRID_SIZE) `counts` with a Gaussian kernel of its bandwidth, by FFT."""
    half_kernel = np.exp(-(np.minimum(np.arange(GRID_SIZE + 2) / bandwidths, MAX_KERNEL_RADIUS) ** 2) / 2)
    spectrum = np.fft.hfft(half_kernel)[:, : GRID_SIZE + 2]
    smoothed = np.fft.irfft(np.fft.rfft(counts, 2 * (GRID_SIZE + 1)) * spectrum)[:, :GRID_SIZE]
    smoothed[smoothed < FFT_TOLERANCE] = 0
    return divide_safely(smoothed, spectrum[:, :1])


class TransformRecord(Record, frozen=True):
    """The stored transform of one feature, with each class's moments on the transformed scale."""

    index: Count = msgspec.field(name="place")  # into `KernelRecord.grids`
    center: float = msgspec.field(name="centre")
    scale: Annotated[float, msgspec.Meta(gt=0)]
    mean: list[Annotated[float, msgspec.Meta(ge=-1000, le=1000)]]
    sum_of_squares: list[NonNegativeFloat] = msgspec.field(name="squares")


class KernelRecord(Record, frozen=True):
    """The stored form of `KernelLikelihood`."""

    grids: list[list[list[NonNegativeFloat]]]  # (features, classes, GRID_SIZE)
    transforms: tuple[TransformRecord, ...] = msgspec.field(default=(), name="compressed")


@dataclass(frozen=True, eq=False)
class KernelLikelihood(Likelihood):
    """An independent kernel density estimate for each class and feature, on a scale that limits outliers and skew."""

    name: ClassVar[str] = "kernel"

    features: IntArray
    asinh: AsinhTransform
    grid: DensityGrid  # of the transformed values
    statistics: SufficientStatistics

    @classmethod
    @override
    @limit_blas_threads()
    def fit(cls, training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Self:
        check_parameter_count(len(features) * GRID_SIZE, training.class_count)
        asinh = AsinhTransform.fit(training, features)
        X = asinh.transform(select_columns(training.samples.values, features))
        moments = training.statistics.moments[:, features]
        if asinh.is_active.any():
            moments_progress = scale_progress(progress, 0, 0.4)
            moments = Moments.from_samples(X, training.y, training.class_count, moments_progress, training.weights)
        grid = DensityGrid.fit(X, training.y, training.weights, moments, scale_progress(progress, 0.4, 1))
        return cls(features, asinh, grid, training.statistics)

    @override
    def apply_smoothing(self, smoothing: Smoothing) -> Self:
        return replace(self, grid=replace(self.grid, var_smoothing=smoothing.var_smoothing))

    @override
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        X = select_columns(samples.values, self.features)
        total = np.concatenate([log_density.sum(axis=1) for log_density in self._iter_log_densities(X)])
        if self.asinh.is_active.any():
            total += self.asinh.compute_log_jacobian(X).sum(axis=1)
        return total.T

    @override
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        return make_feature_terms(self.features), self.compute_contributions(sample)[0][0]

    @override
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        X = select_columns(samples.values, self.features)
        terms: FloatArray = np.concatenate(list(self._iter_log_densities(X))).transpose(2, 0, 1)
        terms += self.asinh.compute_log_jacobian(X)[:, None]
        return terms, np.zeros(terms.shape[1])

    @override
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        indices = np.array([find_feature_index(feature, self.features)])
        marginal = KernelLikelihood(np.array([0]), self.asinh[indices], self.grid[indices], self.statistics)
        return np.exp(marginal.compute_log_likelihood(Samples(values[:, None])))

    @override
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        parameters = self.statistics.normal.get_parameters(feature)
        return {f"{name} (under the kernel)": values for name, values in parameters.items()}

    @override
    def to_record(self) -> KernelRecord:
        transforms = tuple(
            TransformRecord(
                index,
                float(self.asinh.center[index]),
                float(self.asinh.scale[index]),
                self.grid.moments.mean[:, index].tolist(),
                self.grid.moments.sum_of_squares[:, index].tolist(),
            )
            for index in np.flatnonzero(self.asinh.is_active).tolist()
        )
        counts = self.grid.counts.swapaxes(0, 1)
        is_integral = np.array_equal(counts, counts.round())  # integers halve the size of the file
        return KernelRecord((counts.astype(int) if is_integral else counts).tolist(), transforms)

    @classmethod
    @override
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        check_numeric_features(features, statistics)
        record = msgspec.convert(data, KernelRecord)
        class_count = statistics.class_count
        counts = validate_array("grids", record.grids, len(features), class_count, GRID_SIZE).swapaxes(0, 1)
        asinh = AsinhTransform(np.zeros(len(features)), np.zeros(len(features)))
        moments = statistics.moments[:, features]  # a copy
        for transform in record.transforms:
            index = transform.index
            if index >= len(features):
                raise ValueError(f"`place` should be below {len(features)}, got {index}")
            asinh.center[index] = transform.center
            asinh.scale[index] = transform.scale
            moments.mean[:, index] = validate_array("mean", transform.mean, class_count)
            moments.sum_of_squares[:, index] = validate_array("squares", transform.sum_of_squares, class_count)
        grid = DensityGrid(np.ascontiguousarray(counts), asinh.transform_extremes(moments))
        return cls(features, asinh, grid, statistics)

    def _iter_log_densities(self, X: FloatArray) -> Iterator[FloatArray]:
        """Yield the log-densities of the transformed `X`, without the Jacobian, for one block of classes at a time."""
        transformed = np.asfortranarray(self.asinh.transform(X))
        for classes in make_slices(self.statistics.class_count, max(BLOCK_CELL_COUNT // max(2 * X.size, 1), 1)):
            yield self.grid.compute_log_density(transformed, classes)
