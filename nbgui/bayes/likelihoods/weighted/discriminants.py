"""Linear and quadratic discriminant analysis, with closed-form leave-one-out scores.

Removing a row is a rank-one update of each covariance, so the Sherman-Morrison formula gives those scores without
refitting. Inputs have shape (rows, inputs), mean 0 and a variance of at most 1. Scores have shape (rows, classes).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, divide_safely, get_block_row_count, make_slices
from nbgui.bayes.posterior import compute_log_evidence

RIDGE_FRACTION = 0.01  # of each input's variance plus RIDGE_BASE_VARIANCE
RIDGE_BASE_VARIANCE = 0.1  # prevents an input that is constant within a class from dominating
DIMENSIONALITY_RIDGE = 0.1  # also added, multiplied by the ratio of inputs to rows
POOLED_PSEUDO_COUNT = 3.0  # the weight, in rows, of the pooled covariance in each cluster's
MAX_AXES = 48  # with more inputs, the quadratic discriminant uses their principal components
EMPTY_CLUSTER_SCORE = -1e6

MIN_SPLIT_ROWS = 30
MIN_CLUSTER_ROWS = 8  # a cluster's mean is saved, and must not disclose a row
SPLIT_SAMPLE_SIZE = 500
K_MEANS_ITERATIONS = 3


@dataclass(frozen=True, eq=False)
class Scatter:
    """The means and scatter matrices of clusters of training rows. A cluster is a class, or a part of one."""

    inputs: FloatArray  # (rows, inputs)
    cluster_indices: IntArray  # (rows,)
    cluster_sizes: FloatArray  # (clusters,)
    means: FloatArray  # (clusters, inputs)
    matrices: FloatArray  # (clusters, inputs, inputs), or their sum with shape (1, inputs, inputs)
    pooled_covariance: FloatArray  # (inputs, inputs)

    @classmethod
    def from_clusters(cls, inputs: FloatArray, clusters: list[IntArray], keep_each_matrix: bool = False) -> Self:
        """Summarize `inputs`, given the rows of each cluster. `keep_each_matrix` is practical for few inputs only."""
        input_count = inputs.shape[1]
        cluster_indices = np.zeros(len(inputs), np.intp)
        means = np.zeros((len(clusters), input_count))
        matrices = np.zeros((len(clusters) if keep_each_matrix else 1, input_count, input_count))
        for cluster_index, rows in enumerate(clusters):
            cluster_indices[rows] = cluster_index
            residuals = inputs.take(rows, axis=0)
            means[cluster_index] = np.einsum("ri->i", residuals) / max(len(rows), 1)
            residuals -= means[cluster_index].astype(inputs.dtype)
            matrices[cluster_index if keep_each_matrix else 0] += residuals.T @ residuals
        cluster_sizes = np.array([len(rows) for rows in clusters], float)
        return cls(inputs, cluster_indices, cluster_sizes, means, matrices, matrices.sum(axis=0) / cluster_sizes.sum())

    @property
    def row_count(self) -> float:
        """The number of rows in all clusters."""
        return float(self.cluster_sizes.sum())

    @property
    def ridge(self) -> FloatArray:
        """The diagonal matrix that is added to every covariance."""
        variances = self.pooled_covariance.diagonal()
        inputs_per_row = len(variances) / self.row_count
        return np.diag(RIDGE_FRACTION * (variances + RIDGE_BASE_VARIANCE) + DIMENSIONALITY_RIDGE * inputs_per_row)

    @property
    def empty_cluster_offsets(self) -> FloatArray:
        """The score offset of each cluster, which rules out an empty one."""
        return np.where(self.cluster_sizes > 0, 0, EMPTY_CLUSTER_SCORE)

    def compute_residuals(self, rows: IntArray) -> FloatArray:
        """Return the inputs of `rows` minus their clusters' means."""
        return self.inputs.take(rows, axis=0) - self.means.take(self.cluster_indices[rows], axis=0)

    def compute_principal_axes(self, input_count: int) -> FloatArray:
        """Return the (input_count, axes) principal axes of the leading inputs, or the identity if they are few."""
        if input_count <= MAX_AXES:
            return np.eye(input_count)
        means = self.means[:, :input_count]
        between_covariance = (means.T * self.cluster_sizes) @ means / self.row_count
        covariance = self.pooled_covariance[:input_count, :input_count] + between_covariance
        return np.asarray(np.linalg.eigh(covariance)[1][:, -MAX_AXES:])

    def apply_leave_one_out_update(
        self,
        rows: IntArray,
        distances: FloatArray,
        cross_products: FloatArray,
        leverages: FloatArray,
        influence: FloatArray | float,
    ) -> FloatArray:
        """Return the (rows, clusters) leave-one-out scores of `rows`, without the intercepts.

        Let e be a row's offset from a cluster's mean, r its residual, and P that cluster's precision. `distances` is
        e'Pe, `cross_products` is e'Pr and `leverages` is r'Pr. The covariance contains `influence` times rr'.
        """
        row_clusters = self.cluster_indices[rows]
        residual_scales = (self.cluster_sizes / np.maximum(self.cluster_sizes - 1, 1))[row_clusters]
        update_weights = influence * residual_scales[:, None]
        determinant_ratios = np.maximum(1 - update_weights * leverages, np.finfo(float).eps)
        distances = distances + update_weights * cross_products**2 / determinant_ratios
        distances[np.arange(len(rows)), row_clusters] *= residual_scales**2
        return np.asarray(-(distances + np.log(determinant_ratios)) / 2)


@dataclass(frozen=True, eq=False)
class LinearDiscriminant:
    """Normal classes with a common covariance."""

    slopes: FloatArray  # (inputs, classes)
    intercepts: FloatArray  # (classes,)

    @classmethod
    def fit(cls, scatter: Scatter, rows: IntArray) -> tuple[Self, FloatArray]:
        """Return the discriminant of a `scatter` by class, and the leave-one-out scores of `rows`."""
        precision = np.linalg.inv(scatter.pooled_covariance + scatter.ridge)
        slopes = precision @ scatter.means.T
        squared_norms = np.einsum("ci,ic->c", scatter.means, slopes)
        discriminant = cls(slopes, scatter.empty_cluster_offsets - squared_norms / 2)

        y = scatter.cluster_indices[rows]
        residuals = scatter.compute_residuals(rows)
        leverages = _multiply_rows(residuals @ precision, residuals)[:, None]
        projections = residuals @ slopes
        cross_products = leverages + projections[np.arange(len(y)), y, None] - projections
        mean_distances = squared_norms[y, None] - 2 * scatter.means[y] @ slopes + squared_norms
        distances = 2 * cross_products - leverages + mean_distances
        scores = scatter.apply_leave_one_out_update(rows, distances, cross_products, leverages, 1 / scatter.row_count)
        return discriminant, scatter.empty_cluster_offsets + scores

    def compute_scores(self, inputs: FloatArray) -> FloatArray:
        """Return each class's log-likelihood, up to a constant for each row."""
        return np.asarray(inputs @ self.slopes + self.intercepts)


@dataclass(frozen=True, eq=False)
class QuadraticDiscriminant:
    """Classes that are mixtures of one or more normal clusters, each with its own covariance."""

    axes: FloatArray  # (leading inputs, axes)
    cluster_counts: IntArray  # (classes,)
    means: FloatArray  # (clusters, axes)
    whiteners: FloatArray  # (clusters, axes, axes): each maps its cluster's covariance to the identity
    intercepts: FloatArray  # (clusters,)

    @classmethod
    def fit(
        cls, axes: FloatArray, points: FloatArray, clusters_by_class: list[list[IntArray]], rows: IntArray
    ) -> tuple[Self, FloatArray]:
        """Return the discriminant, and the leave-one-out scores of `rows`.

        `points` are the inputs projected on `axes`, and `clusters_by_class` has the rows of each class's clusters.
        """
        cluster_counts = np.array([len(clusters) for clusters in clusters_by_class])
        all_clusters = [cluster for clusters in clusters_by_class for cluster in clusters]
        scatter = Scatter.from_clusters(points, all_clusters, keep_each_matrix=True)
        smoothed_sizes = scatter.cluster_sizes + POOLED_PSEUDO_COUNT
        smoothed_matrices = POOLED_PSEUDO_COUNT * scatter.pooled_covariance + scatter.matrices
        cholesky_factors = np.linalg.cholesky(smoothed_matrices / smoothed_sizes[:, None, None] + scatter.ridge)
        whiteners = np.linalg.inv(cholesky_factors).swapaxes(1, 2)
        class_sizes = np.repeat([sum(map(len, clusters)) for clusters in clusters_by_class], cluster_counts)
        log_weights = np.log(divide_safely(np.maximum(scatter.cluster_sizes, 1), class_sizes, 1.0))
        half_log_determinants = np.log(cholesky_factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        intercepts = scatter.empty_cluster_offsets + log_weights - half_log_determinants
        discriminant = cls(axes, cluster_counts, scatter.means, whiteners, intercepts)
        if not len(rows):
            return discriminant, np.zeros((0, len(cluster_counts)))
        return discriminant, discriminant._compute_leave_one_out_scores(scatter, rows)

    def compute_scores(self, inputs: FloatArray) -> FloatArray:
        """Return each class's log-likelihood, up to a constant."""
        axis_count = self.axes.shape[1]
        coefficients = self._polynomial_coefficients
        scores = np.empty((len(self.means), len(inputs)))
        for block in make_slices(len(inputs), 2 * get_block_row_count(coefficients.shape[1])):
            points = np.ones((axis_count + 1, block.stop - block.start))
            np.matmul(self.axes.T, inputs[block, : len(self.axes)].T, out=points[:-1])
            monomials = np.empty((coefficients.shape[1], points.shape[1]))
            start = 0
            for axis, coordinates in enumerate(points):
                np.multiply(points[: axis + 1], coordinates, out=monomials[start : start + axis + 1])
                start += axis + 1
            scores[:, block] = coefficients @ monomials
        return self._merge_cluster_scores(scores.T)

    @cached_property
    def _polynomial_coefficients(self) -> FloatArray:
        """Each cluster's score as a polynomial in (point, 1), with the monomials in lower triangular order.

        All clusters then need one matrix product. The inputs are bounded, so the expansion loses no precision.
        """
        transforms = np.concatenate([self.whiteners, -self.means[:, None] @ self.whiteners], axis=1)
        forms = -transforms @ transforms.swapaxes(1, 2) / 2
        forms[:, -1, -1] += self.intercepts
        first, second = np.tril_indices(forms.shape[1])
        return np.asarray(forms[:, first, second] * np.where(first == second, 1, 2))

    def _compute_leave_one_out_scores(self, scatter: Scatter, rows: IntArray) -> FloatArray:
        row_clusters = scatter.cluster_indices[rows]
        residuals = scatter.compute_residuals(rows).astype(np.float32)
        distances, cross_products, leverages = np.empty((3, len(self.means), len(rows)))
        for cluster, whitener in enumerate(self.whiteners):
            whitened_residuals = residuals @ whitener.astype(np.float32)
            offsets = ((self.means - self.means[cluster]) @ whitener).astype(np.float32).take(row_clusters, axis=0)
            offsets += whitened_residuals
            distances[cluster] = _multiply_rows(offsets, offsets)
            cross_products[cluster] = _multiply_rows(offsets, whitened_residuals)
            leverages[cluster] = _multiply_rows(whitened_residuals, whitened_residuals)
        is_member = (row_clusters == np.arange(len(self.means))[:, None]).T
        smoothed_sizes = scatter.cluster_sizes + POOLED_PSEUDO_COUNT
        influence = (is_member + POOLED_PSEUDO_COUNT / scatter.row_count) / smoothed_sizes
        scores = scatter.apply_leave_one_out_update(rows, distances.T, cross_products.T, leverages.T, influence)
        return self._merge_cluster_scores(self.intercepts + scores)

    def _merge_cluster_scores(self, scores: FloatArray) -> FloatArray:
        """Reduce (rows, clusters) log-likelihoods to (rows, classes) by log-sum-exp."""
        if len(self.cluster_counts) == scores.shape[1]:
            return scores
        scores_by_class = np.split(scores, np.cumsum(self.cluster_counts)[:-1], axis=1)
        return np.array([compute_log_evidence(class_scores) for class_scores in scores_by_class]).T


def _multiply_rows(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the dot products along the last axis."""
    return np.asarray(np.einsum("...a,...a->...", first, second))


def bisect_rows(points: FloatArray, rows: IntArray, max_depth: int) -> list[IntArray]:
    """Split `rows` of `points` into at most `2 ** max_depth` clusters, by bisecting k-means."""
    if not max_depth or len(rows) < MIN_SPLIT_ROWS:
        return [rows]
    cluster_points = points.take(rows, axis=0)
    sample = cluster_points[:: max(len(rows) // SPLIT_SAMPLE_SIZE, 1)].astype(float)
    normal, threshold = _find_splitting_plane(sample)
    is_above = cluster_points @ normal > threshold
    if not MIN_CLUSTER_ROWS <= np.count_nonzero(is_above) <= len(rows) - MIN_CLUSTER_ROWS:
        return [rows]
    return bisect_rows(points, rows[is_above], max_depth - 1) + bisect_rows(points, rows[~is_above], max_depth - 1)


def _find_splitting_plane(points: FloatArray) -> tuple[FloatArray, float]:
    """Return the normal and offset of the 2-means boundary, initialized perpendicular to the principal axis."""
    center = points.mean(axis=0)
    points = points - center
    normal = np.linalg.eigh(points.T @ points)[1][:, -1]
    threshold = 0.0
    for _ in range(K_MEANS_ITERATIONS):
        is_above = points @ normal > threshold
        above_count = np.count_nonzero(is_above)
        if not 0 < above_count < len(points):
            break
        above_sum = is_above @ points  # the points are centered, so the others sum to its negative
        above_mean = above_sum / above_count
        below_mean = -above_sum / (len(points) - above_count)
        normal = above_mean - below_mean
        threshold = (above_mean @ above_mean - below_mean @ below_mean) / 2
    return normal, float(threshold + center @ normal)
