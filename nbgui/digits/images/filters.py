"""Filters, morphology and connected-component labeling for two-dimensional arrays.

`scipy.ndimage` has equivalents, which the tests use as oracles. Importing it takes half a second, as long as the rest
of `nbgui digits read` on one photo, and its minimum and maximum filters are not vectorized.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray

MARGIN_FRACTION = 0.07  # of the image's height or width

type WindowShape = int | tuple[int, int]  # odd sizes: one for both axes, or the height and the width


class Labeling(NamedTuple):
    """The connected components of a mask, in the order of their first pixels."""

    labels: IntArray  # 0 for the background, and otherwise the component's index plus 1
    areas: IntArray
    bounds: IntArray  # (component_count, 4): top, bottom, left and right; bottom and right are exclusive

    def get_box(self, index: int) -> tuple[slice, slice]:
        """Return the rows and columns of a component's bounding box."""
        top, bottom, left, right = self.bounds[index].tolist()
        return slice(top, bottom), slice(left, right)

    def extract_mask(self, index: int) -> BoolArray:
        """Return the pixels of a component within its bounding box."""
        return np.asarray(self.labels[self.get_box(index)] == index + 1)


def resize_array(values: Array, scale: float, method: Image.Resampling = Image.Resampling.BILINEAR) -> FloatArray:
    """Resample `values` by the factor `scale`."""
    height, width = (max(round(size * scale), 1) for size in values.shape)
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((width, height), method))


def resize_mask(mask: BoolArray, size: tuple[int, int]) -> BoolArray:
    """Resample `mask` to `size`, given as width and height."""
    return np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))


def upsample_array(values: Array, shape: tuple[int, ...], step: int = 2) -> Array:
    """Restore the `shape` of an array that was subsampled to every `step`-th row and column."""
    return values.repeat(step, axis=0).repeat(step, axis=1)[: shape[0], : shape[1]]


def get_border_pixels(values: Array) -> Array:
    """Return the outermost rows and columns as one vector."""
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def get_margin_sizes(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the height of the top and bottom margins, and the width of the left and right ones."""
    return max(round(shape[0] * MARGIN_FRACTION), 1), max(round(shape[1] * MARGIN_FRACTION), 1)


def count_touched_margins(mask: BoolArray) -> int:
    """Count how many of the four margins contain a pixel of `mask`."""
    height, width = get_margin_sizes(mask.shape)
    return sum(bool(margin.any()) for margin in (mask[:height], mask[-height:], mask[:, :width], mask[:, -width:]))


def find_bounding_box(mask: BoolArray) -> tuple[slice, slice]:
    """Return the rows and columns that enclose the pixels of a non-empty `mask`."""
    rows = np.flatnonzero(mask.any(axis=1)).tolist()
    columns = np.flatnonzero(mask.any(axis=0)).tolist()
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def label_components(mask: BoolArray, *, diagonal: bool = True) -> Labeling:
    """Label the components of `mask` by joining its horizontal runs. Without `diagonal` they are 4-connected."""
    height, width = mask.shape
    stride = width + 1  # a blank column ends each row's last run
    pixels = np.zeros(height * stride + 1, bool)
    pixels[1:].reshape(height, stride)[:, :width] = mask
    starts, stops = np.flatnonzero(pixels[1:] != pixels[:-1]).reshape(-1, 2).T

    # Each run touches a contiguous range of the runs in the row above it.
    first_neighbors = np.searchsorted(stops, starts - stride - diagonal, "right")
    neighbor_counts = np.searchsorted(starts, stops - stride + diagonal) - first_neighbors
    lower_runs = np.arange(len(starts)).repeat(neighbor_counts)
    upper_runs = np.arange(len(lower_runs)) + (first_neighbors - neighbor_counts.cumsum() + neighbor_counts)[lower_runs]
    roots, run_components = np.unique(_find_roots(len(starts), lower_runs, upper_runs), return_inverse=True)

    lengths = stops - starts
    labels = np.zeros(mask.shape, np.int32)
    labels[mask] = (run_components + 1).repeat(lengths)
    rows, columns = np.divmod(starts, stride)
    bounds = np.array([rows[roots], rows[roots], columns[roots], columns[roots]])
    np.maximum.at(bounds[1], run_components, rows + 1)
    np.minimum.at(bounds[2], run_components, columns)
    np.maximum.at(bounds[3], run_components, columns + lengths)
    return Labeling(labels, np.bincount(run_components, lengths).astype(np.intp), bounds.T)


def _find_roots(node_count: int, first_nodes: IntArray, second_nodes: IntArray) -> IntArray:
    """Find the lowest node that each node is connected to by the given edges, by hooking and pointer jumping."""
    roots = np.arange(node_count)
    while not np.array_equal(first_roots := roots[first_nodes], second_roots := roots[second_nodes]):
        np.minimum.at(roots, np.maximum(first_roots, second_roots), np.minimum(first_roots, second_roots))
        while not np.array_equal(next_roots := roots[roots], roots):
            roots = next_roots
    return roots


def compute_otsu_threshold(values: FloatArray) -> float:
    """Compute the threshold that maximizes the variance between the values below it and those above."""
    counts, edges = np.histogram(values, 64)
    lower_counts = np.cumsum(counts)[:-1]
    sums = np.cumsum(counts * edges[1:])
    variances = (sums[-1] * lower_counts / values.size - sums[:-1]) ** 2
    variances /= np.maximum(lower_counts * (values.size - lower_counts), 1)
    return float(edges[1:-1][variances >= variances.max() * 0.999].mean())


def estimate_stroke_width(mask: BoolArray) -> float:
    """Estimate the typical stroke width in pixels on the ridge of the distance transform, where blots weigh little."""
    if not mask.any():
        return 1.0
    mask = np.pad(mask[find_bounding_box(mask)], 1)
    distances = compute_taxicab_distances(mask)
    return 2 * float(np.quantile(distances[mask & (distances == dilate_array(distances, 3))], 0.6))


def compute_taxicab_distances(mask: BoolArray, axes: tuple[int, ...] = (0, 1)) -> IntArray:
    """Compute each pixel's distance to the nearest pixel outside `mask`, in steps along `axes`."""
    distances = mask * np.int32(sum(mask.shape))
    for axis in axes:
        distances = distances.swapaxes(0, axis)
        offsets = np.arange(len(distances), dtype=np.int32)[:, None]
        distances = np.minimum.accumulate(distances - offsets) + offsets
        distances = np.minimum.accumulate((distances + offsets)[::-1])[::-1] - offsets
        distances = distances.swapaxes(0, axis)
    return distances


def compute_euclidean_distances(mask: BoolArray) -> FloatArray:
    """Compute each pixel's distance to the background, which surrounds `mask`. The cost is cubic, for thumbnails."""
    vertical_distances = compute_taxicab_distances(np.pad(mask, 1), axes=(0,))
    columns = np.arange(mask.shape[1] + 2, dtype=np.int32)
    squares = (vertical_distances[:, :, None] ** 2 + (columns[:, None] - columns) ** 2).min(axis=1)
    return np.asarray(np.sqrt(squares[1:-1, 1:-1]))


def apply_median_filter(values: Array, size: int) -> Array:
    """Compute the median over a centered square window of odd `size`, with reflection at the border."""
    windows = sliding_window_view(np.pad(values, size // 2, "symmetric"), (size, size)).reshape(*values.shape, -1)
    return np.partition(windows, size**2 // 2)[..., size**2 // 2]


def apply_gaussian_filter(values: FloatArray, sigma: float) -> FloatArray:
    """Convolve `values` with a Gaussian that is truncated at four times `sigma`, with reflection at the border."""
    radius = round(4 * sigma)
    densities = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    weights: list[float] = (densities / densities.sum()).tolist()
    values = np.pad(values, radius, "symmetric")
    for _ in range(2):
        length = len(values) - 2 * radius
        total = weights[0] * values[:length]
        for offset, weight in enumerate(weights[1:], 1):
            total += weight * values[offset : offset + length]
        values = total.T
    return values


def dilate_array(values: Array, window: WindowShape) -> Array:
    """Compute the maximum over a centered `window` at each pixel."""
    return _reduce_windows(values, window, np.maximum)


def erode_array(values: Array, window: WindowShape) -> Array:
    """Compute the minimum over a centered `window` at each pixel."""
    return _reduce_windows(values, window, np.minimum)


def close_array(values: Array, window: WindowShape) -> Array:
    """Remove dark details that are narrower than `window`, by morphological closing."""
    return erode_array(dilate_array(values, window), window)


def _reduce_windows(values: Array, window: WindowShape, operation: np.ufunc) -> Array:
    """Reduce each window in a logarithmic number of vectorized passes, which each double the length covered."""
    for axis, size in enumerate((window, window) if isinstance(window, int) else window):
        length = values.shape[axis]
        radius = min(size // 2, length - 1)
        if not radius:
            continue
        values = values.swapaxes(0, axis)
        padded = np.empty_like(values, shape=(length + 2 * radius, *values.shape[1:]))
        padded[:radius] = values[0]
        padded[radius:-radius] = values
        padded[-radius:] = values[-1]
        while excess := len(padded) - length:
            step = min(2 * radius + 1 - excess, excess)  # the window so far, or what is left of the full one
            padded = operation(padded[:-step], padded[step:])
        values = padded.swapaxes(0, axis)
    return values
