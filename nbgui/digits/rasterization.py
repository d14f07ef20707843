"""Strokes, whether from a pen or from an image, and their rasterization onto the 28×28 grid.

Coordinates are in cells of that grid, as (x, y) with y growing downwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray

IMAGE_SIZE = 28
SUPERSAMPLING = 4  # raster points per cell, along each axis
DIGIT_BOX_SIZE = 20  # MNIST's digits fit a square of this many cells
PEN_WIDTH = 2.3  # cells, on the canvas and after normalization
MAX_SPECK_RATIO = 0.12  # a speck is smaller than this fraction of the digit's size, and at least as far from it
MIN_EXTENT = 1.0  # cells; anything smaller is a dot, and is not enlarged further
MAX_STROKE_COUNT = 48
MAX_TOTAL_LENGTH = 600.0  # cells


@dataclass(frozen=True, eq=False)
class Stroke:
    """The center line of a pen stroke, or the pixels of a connected component of an image.

    Strokes compare and hash by identity, which makes them cheap cache keys.
    """

    points: FloatArray  # (point_count, 2)
    width: float = 0.0  # the thickness of a component; 0 for a center line

    @cached_property
    def min_corner(self) -> FloatArray:
        """The minimum x and y."""
        return np.asarray(self.points.min(axis=0))

    @cached_property
    def max_corner(self) -> FloatArray:
        """The maximum x and y."""
        return np.asarray(self.points.max(axis=0))

    @cached_property
    def extent(self) -> float:
        """The longer side of the bounding box."""
        return float((self.max_corner - self.min_corner).max())

    @cached_property
    def length(self) -> float:
        """The arc length of a center line; 0 for a component."""
        return 0.0 if self.width else float(self._arc_lengths[-1])

    @cached_property
    def _arc_lengths(self) -> FloatArray:
        steps = self.points[1:] - self.points[:-1]
        arc_lengths = np.zeros(len(self.points))
        np.hypot(steps[:, 0], steps[:, 1]).cumsum(out=arc_lengths[1:])
        return arc_lengths

    def resample_points(self, step: float) -> FloatArray:
        """Return evenly spaced points at most `step` apart along a center line, or a component's own points."""
        if self.width or len(self.points) < 2:
            return self.points
        segment_count = int(self.length / step) + 1
        positions = np.arange(segment_count + 1) * (self.length / segment_count)
        return np.array([np.interp(positions, self._arc_lengths, axis) for axis in self.points.T]).T


type Strokes = Sequence[Stroke]


class BoundingBox(NamedTuple):
    """An axis-aligned rectangle."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def from_strokes(cls, strokes: Strokes) -> BoundingBox:
        """Return the bounds of the points of `strokes`. A center line is drawn half a `PEN_WIDTH` beyond them."""
        min_corner, max_corner = _compute_bounds(strokes)
        return cls(*min_corner.tolist(), *max_corner.tolist())

    @property
    def width(self) -> float:
        """The horizontal size."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """The vertical size."""
        return self.bottom - self.top


def convert_mask_to_stroke(mask: Array, pixel_size: float) -> Stroke:
    """Return the true pixels of `mask` as one component. `pixel_size` is in cells."""
    padded = np.pad(mask, 1)
    perimeter = np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(padded[:, 1:] != padded[:, :-1])
    # A ribbon's area is its width times half its perimeter, which a pixel staircase overstates by 4 / pi.
    width = 2 * np.count_nonzero(mask) / (perimeter * np.pi / 4)
    return Stroke((np.argwhere(mask)[:, ::-1] + 0.5) * pixel_size, float(width * pixel_size))


def convert_image_to_strokes(image: Array) -> tuple[Stroke, ...]:
    """Return a 28×28 `image` as one component that can be drawn on and erased, or as none if it is blank."""
    mask = (image >= 0.5).repeat(SUPERSAMPLING, axis=0).repeat(SUPERSAMPLING, axis=1)
    return (convert_mask_to_stroke(mask, 1 / SUPERSAMPLING),) if mask.any() else ()


def erase_strokes(strokes: Strokes, path: Stroke, radius: float) -> tuple[Stroke, ...]:
    """Remove everything within `radius` of `path`. A center line that is cut in the middle becomes two."""
    eraser_points = path.resample_points(radius / 4)
    remaining: list[Stroke] = []
    for stroke in strokes:
        if (stroke.min_corner > path.max_corner + radius).any() or (stroke.max_corner < path.min_corner - radius).any():
            remaining.append(stroke)
            continue
        points = stroke.resample_points(1 / SUPERSAMPLING)
        is_kept = np.ones(len(points), bool)
        for x, y in eraser_points:
            is_kept &= np.hypot(points[:, 0] - x, points[:, 1] - y) > radius
        if is_kept.all():
            remaining.append(stroke)
        elif not stroke.width:
            runs = np.split(np.arange(len(points)), np.flatnonzero(np.diff(is_kept)) + 1)
            remaining += [Stroke(points[run]) for run in runs if is_kept[run[0]]]
        elif is_kept.any():
            remaining.append(Stroke(points[is_kept], stroke.width))
    return tuple(remaining)


def limit_strokes(strokes: tuple[Stroke, ...]) -> tuple[Stroke, ...]:
    """Merge `strokes` into one component once they exceed the limits, so that their cost stops growing."""
    if len(strokes) <= MAX_STROKE_COUNT and sum(stroke.length for stroke in strokes) <= MAX_TOTAL_LENGTH:
        return strokes
    return (convert_mask_to_stroke(_rasterize_untransformed(strokes), 1 / SUPERSAMPLING),)


def remove_specks(strokes: Strokes) -> Strokes:
    """Remove the small, isolated strokes of one symbol, which would shrink and displace it in normalization."""
    max_extent = max(stroke.extent for stroke in strokes)
    body = [stroke for stroke in strokes if stroke.extent >= MAX_SPECK_RATIO * max_extent]
    dots = [stroke for stroke in strokes if stroke.extent < MAX_SPECK_RATIO * max_extent]
    is_dashed = sum(dot.extent for dot in dots) > 2 * max_extent
    if not dots or is_dashed or max_extent < MIN_EXTENT:
        return strokes
    min_corner, max_corner = _compute_bounds(body)
    size = float((max_corner - min_corner).max())
    points = np.concatenate([stroke.resample_points(size / 40) for stroke in body])
    return body + [dot for dot in dots if np.hypot(*(points - dot.points[0]).T).min() < MAX_SPECK_RATIO * size]


def rasterize_strokes(strokes: Strokes) -> FloatArray:
    """Return the fraction of each cell that `strokes` cover, without normalization. The shape is (28, 28)."""
    return _downsample_mask(_rasterize_untransformed(strokes))


def normalize_strokes(strokes: Strokes, pen_width: float = PEN_WIDTH, *, keep_specks: bool = False) -> FloatArray:
    """Rasterize `strokes` as MNIST was prepared: fitted into 20×20, with the center of mass on cell 14.

    Parameters
    ----------
    strokes : sequence of Stroke
        One symbol, of any size and position.
    pen_width : float
        The minimum stroke width in the result, in cells.
    keep_specks : bool
        Whether small, isolated strokes are part of the symbol.

    Returns
    -------
    ndarray of shape (28, 28)
        The covered fraction of each cell.
    """
    image, _, _ = _normalize_with_transform(strokes if keep_specks else remove_specks(strokes), pen_width)
    return image


def compute_normalization_matrix(strokes: Strokes, *, keep_specks: bool = False) -> FloatArray:
    """Return the 3×3 matrix that maps a point (x, y, 1) of `strokes` into the image of `normalize_strokes`."""
    _, scale, shift = _normalize_with_transform(strokes if keep_specks else remove_specks(strokes), PEN_WIDTH)
    return np.array([[scale, 0, shift[0]], [0, scale, shift[1]], [0, 0, 1]])


def _normalize_with_transform(strokes: Strokes, pen_width: float) -> tuple[FloatArray, float, FloatArray]:
    """Return the normalized image, and the scale and shift that produce it."""
    min_corner, max_corner = _compute_bounds(strokes)
    component_width = max(stroke.width for stroke in strokes)
    size = max(float((max_corner - min_corner).max()), MIN_EXTENT)
    scale = min((DIGIT_BOX_SIZE - pen_width) / max(size - component_width, size / 2), DIGIT_BOX_SIZE / size)
    shift = IMAGE_SIZE / 2 - (min_corner + max_corner) / 2 * scale
    mask = _rasterize_mask(strokes, scale, shift, pen_width)
    shift_x = _compute_centering_shift(mask.view(np.uint8).sum(axis=0, dtype=np.uint8))
    shift_y = _compute_centering_shift(mask.view(np.uint8).sum(axis=1, dtype=np.uint8))
    # No ink crosses the border, so one roll of the flattened mask shifts it along both axes.
    centered = np.roll(mask.ravel(), shift_y * len(mask) + shift_x).reshape(mask.shape)
    return _downsample_mask(centered), scale, shift + np.array([shift_x, shift_y]) / SUPERSAMPLING


def _compute_centering_shift(profile: Array) -> int:
    """Return the shift that puts the center of mass of `profile` on cell 14, limited so that no mass is lost."""
    indices = np.flatnonzero(profile)
    shift = round((IMAGE_SIZE // 2 + 0.5) * SUPERSAMPLING - 0.5 - indices @ profile[indices] / profile.sum())
    return int(min(max(shift, -indices[0]), len(profile) - 1 - indices[-1]))


def _compute_bounds(strokes: Strokes) -> tuple[FloatArray, FloatArray]:
    min_corner = np.min([stroke.min_corner for stroke in strokes], axis=0)
    max_corner = np.max([stroke.max_corner for stroke in strokes], axis=0)
    return min_corner, max_corner


def _rasterize_untransformed(strokes: Strokes) -> BoolArray:
    center_lines = [stroke for stroke in strokes if not stroke.width]
    components = [stroke for stroke in strokes if stroke.width]
    origin = np.zeros(2)
    return _rasterize_mask(center_lines, 1.0, origin, PEN_WIDTH) | _rasterize_mask(components, 1.0, origin, 0.0)


def _rasterize_mask(strokes: Strokes, scale: float, shift: FloatArray, pen_width: float) -> BoolArray:
    """Return a supersampled mask of `strokes`, scaled, shifted and thickened to at least `pen_width` cells."""
    margin = 3 * SUPERSAMPLING
    size = IMAGE_SIZE * SUPERSAMPLING
    padded_size = size + 2 * margin
    mask = np.zeros(padded_size * padded_size, bool)
    for stroke in strokes:
        points = stroke.resample_points(1 / (SUPERSAMPLING * scale)) * scale + shift
        x, y = np.floor(points * SUPERSAMPLING).astype(np.intp).T
        is_inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < size)
        # An enlarged component needs a disc at least as wide as the gaps between its points.
        min_radius = 0.75 * scale if stroke.width and scale > 1 else 0
        radius = max((pen_width - stroke.width * scale) * SUPERSAMPLING / 2, min_radius)
        centers = (y[is_inside] + margin) * padded_size + x[is_inside] + margin
        mask[centers[:, None] + _compute_disc_offsets(min(round(radius**2), margin**2), padded_size)] = True
    return mask.reshape(padded_size, padded_size)[margin:-margin, margin:-margin]


@lru_cache
def _compute_disc_offsets(radius_squared: int, row_length: int) -> IntArray:
    """Return the offsets of a disc's points from its center, in a flattened mask."""
    radius = int(radius_squared**0.5)
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    return np.asarray((y * row_length + x)[x * x + y * y <= radius_squared])


def _downsample_mask(mask: BoolArray) -> FloatArray:
    row_sums = mask.reshape(IMAGE_SIZE, SUPERSAMPLING, -1).sum(axis=1, dtype=np.uint8)
    cell_sums = sum(row_sums[:, start::SUPERSAMPLING] for start in range(SUPERSAMPLING))
    return np.asarray(cell_sums, np.float32) / SUPERSAMPLING**2
