"""A Bayesian network over pixels, in which each pixel depends on its class and on at most one other pixel.

With a Chow-Liu tree for each class, this is the tree-augmented naive Bayes multinet of Friedman, Geiger and Goldszmidt.
Every parameter is a ratio of counts.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import override

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, compute_log, divide_safely, make_slices
from nbgui.bayes.bernoulli import Bernoulli
from nbgui.digits.features import PIXEL_COUNT
from nbgui.digits.rasterization import IMAGE_SIZE

NO_PARENT = -1
GRAM_BATCH_SIZE = 8192  # float32 counts exactly up to 2**24, far more than one batch can reach


@dataclass(frozen=True, eq=False)
class PixelParents:
    """The structure of each class's network, and the counts that it needs. Both have shape (class_count, 784)."""

    indices: IntArray  # of each pixel's parent, or NO_PARENT
    pair_counts: IntArray  # images in which the pixel and its parent are both on; 0 for a root


@dataclass(frozen=True, eq=False)
class ConditionalBernoulli(Bernoulli):
    """A Bernoulli likelihood with P(pixel | parent, class). `compute_probabilities` remains the marginal."""

    parents: PixelParents = field(kw_only=True)

    @cached_property
    def conditional_counts(self) -> tuple[IntArray, IntArray]:
        """How often each pixel is on, and in how many images, with its parent off and with its parent on.

        Both arrays have shape (2, class_count, 784). A root's parent is always off.
        """
        on_counts = self.feature_counts.astype(np.int64)
        parent_counts = _select_parent_values(on_counts, self.parents.indices)
        pair_counts = self.parents.pair_counts
        return (
            np.array([on_counts - pair_counts, pair_counts]),
            np.array([self.sample_counts[:, None] - parent_counts, parent_counts]),
        )

    @cached_property
    def _conditional_probabilities(self) -> FloatArray:
        on_counts, image_counts = self.conditional_counts
        return divide_safely(on_counts + float(self.alpha), image_counts + 2.0 * self.alpha, 0.5)

    @cached_property
    def _log_table(self) -> FloatArray:
        """The log-probabilities, indexed by (pixel value, parent value, class, pixel)."""
        return compute_log(np.array([1 - self._conditional_probabilities, self._conditional_probabilities]))

    @override
    def compute_log_terms(self, x: BoolArray, classes: int | slice | IntArray = slice(None)) -> FloatArray:
        is_parent_on = _select_parent_values(x[None], self.parents.indices)
        log_table = np.where(x, self._log_table[1], self._log_table[0])
        return np.asarray(np.where(is_parent_on, log_table[1], log_table[0])[classes])

    @override
    def compute_log_likelihood(self, X: BoolArray) -> FloatArray:
        log_likelihood = np.empty((len(X), len(self.sample_counts)))
        pixels = np.vstack([X.T, np.zeros(len(X), bool)])  # NO_PARENT indexes the last row, which is always off
        for class_index, parent_indices in enumerate(self.parents.indices):
            states = 2 * pixels[:-1].view(np.uint8) + pixels[parent_indices]
            log_table = self._log_table[:, :, class_index].reshape(4, PIXEL_COUNT).T
            log_likelihood[:, class_index] = np.take_along_axis(log_table, states, axis=1).sum(axis=0)
        return log_likelihood

    def sample_pixels(self, class_index: int, rng: np.random.Generator) -> BoolArray:
        """Draw an image of a class by ancestral sampling: each pixel after its parent."""
        parent_indices = self.parents.indices[class_index]
        value_if_off, value_if_on = rng.random(PIXEL_COUNT) < self._conditional_probabilities[:, class_index]
        pixels = np.zeros(PIXEL_COUNT + 1, bool)
        for pixel in np.argsort(compute_depths(parent_indices), kind="stable"):
            pixels[pixel] = value_if_on[pixel] if pixels[parent_indices[pixel]] else value_if_off[pixel]
        return pixels[:-1]


def _select_parent_values(values: Array, parent_indices: IntArray) -> Array:
    """Return the entry of `values` at each pixel's parent, and 0 for a root."""
    return np.asarray(np.take_along_axis(values, parent_indices, axis=1) * (parent_indices != NO_PARENT))


def compute_depths(parent_indices: IntArray) -> IntArray:
    """Return each pixel's number of ancestors. A pixel in or below a cycle gets at least `PIXEL_COUNT`."""
    ancestors = np.concatenate([parent_indices, [NO_PARENT]])
    depths = (ancestors != NO_PARENT).astype(np.intp)
    for _ in range(PIXEL_COUNT.bit_length()):  # pointer jumping doubles the distance in each round
        depths += depths[ancestors]
        ancestors = ancestors[ancestors]
    return np.asarray(depths[:-1])


def fit_parents(structure: str, class_pixels: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the parent indices and pair counts of one class, from its images of shape (image_count, 784).

    `structure` is "left", "above" or "tree".
    """
    pixel_indices = np.arange(PIXEL_COUNT)
    parent_indices: IntArray
    match structure:
        case "left":
            parent_indices = np.where(pixel_indices % IMAGE_SIZE > 0, pixel_indices - 1, NO_PARENT)
        case "above":
            parent_indices = np.where(pixel_indices >= IMAGE_SIZE, pixel_indices - IMAGE_SIZE, NO_PARENT)
        case _:
            parent_indices = _find_maximum_spanning_forest(_compute_mutual_information(class_pixels))
    pair_counts = np.count_nonzero(class_pixels & class_pixels.take(parent_indices, axis=1), axis=0)
    return parent_indices, pair_counts * (parent_indices != NO_PARENT)


def _compute_mutual_information(pixels: BoolArray) -> FloatArray:
    """Return the empirical mutual information of every pair of pixels, in nats."""
    both_on = np.zeros((PIXEL_COUNT, PIXEL_COUNT))
    for batch in make_slices(len(pixels), GRAM_BATCH_SIZE):
        values = pixels[batch].astype(np.float32)
        both_on += values.T @ values
    image_count = len(pixels)
    on_counts = both_on.diagonal()
    only_first_on = on_counts[:, None] - both_on
    both_off = image_count - on_counts - only_first_on

    def multiply_by_log(counts: Array) -> FloatArray:
        return np.asarray(counts * np.log(np.maximum(counts, 1)))

    # I(a; b) = H(a) + H(b) - H(a, b), with each entropy written in terms of counts.
    marginal_terms = multiply_by_log(on_counts) + multiply_by_log(image_count - on_counts)
    one_on_terms = multiply_by_log(only_first_on)
    joint_terms = multiply_by_log(both_on) + one_on_terms + one_on_terms.T + multiply_by_log(both_off)
    return np.asarray((joint_terms - marginal_terms - marginal_terms[:, None]) / image_count + np.log(image_count))


def _find_maximum_spanning_forest(weights: FloatArray) -> IntArray:
    """Return each node's parent by Prim's algorithm, from the node with the largest weight to itself.

    A node with no positive weight to the tree, such as a pixel that is never on, is a root.
    """
    min_weight = 1e-12  # above the rounding error of a mutual information of 0
    parent_indices = np.full(len(weights), NO_PARENT)
    best_weights = np.full(len(weights), min_weight)
    is_outside = np.ones(len(weights), bool)
    node = int(weights.diagonal().argmax())
    for _ in range(len(weights) - 1):
        is_outside[node] = False
        best_weights[node] = -np.inf
        is_improved = is_outside & (weights[node] > best_weights)
        best_weights[is_improved] = weights[node, is_improved]
        parent_indices[is_improved] = node
        node = int(best_weights.argmax())
    return parent_indices
