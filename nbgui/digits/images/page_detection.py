"""Analyze the background of an image: the polarity of the ink, the page on a desk, shadows and punched holes."""

import numpy as np
from PIL import Image, ImageDraw

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.images.filters import (
    apply_median_filter,
    close_array,
    compute_euclidean_distances,
    compute_otsu_threshold,
    compute_taxicab_distances,
    dilate_array,
    erode_array,
    estimate_stroke_width,
    get_border_pixels,
    label_components,
    resize_array,
    upsample_array,
)

POLARITY_THUMBNAIL_SIZE = 128  # pixels along the longer side
MEDIAN_WINDOW = 5  # pixels of the half-size thumbnail; a mark that the median removes is thin
MIN_THIN_PIXEL_COUNT = 20
MIN_POLARITY_RATIO = 3  # of one polarity's thin marks to the other's
MIN_POLARITY_SCENE_SIZE = 64  # pixels; a smaller image has no room for a desk or a shadow
MIN_PAGE_RADIUS = 0.14  # of the longer side: the radius of a disk that fits in a page, and in no stroke
MIN_PAGE_COMPACTNESS = 0.35  # the fraction of a region that its largest inscribed disk covers
MIN_DARK_CONTRAST = 0.04  # of the image's range
MIN_LIGHT_CONTRAST = 0.12  # higher, because light ink is rare
MIN_CROPPED_ONE_ASPECT = 4  # height over width; with a uniform center column, the image is a tightly cropped 1

PAGE_THUMBNAIL_SIZE = 160  # pixels along the longer side
WRITING_WINDOW = 9  # thumbnail pixels; narrower dark marks are removed before the paper is classified
MIN_PAPER_WIDTH = 7  # thumbnail pixels
PAGE_INSET = 3  # thumbnail pixels that are discarded along the page's edge
MIN_PAGE_FRACTION = 0.04  # of the image
MIN_DESK_FRACTION = 0.02
MAX_CHROMATICITY_DISTANCE = 0.075  # between parts of one page
MAX_EXCESS_TEXTURE = 0.03  # the median fraction of the light that a surface's texture absorbs, above the paper's
MIN_SHADOW_BRIGHTNESS = 0.3  # of the lit paper's
MAX_SHADOW_BRIGHTNESS = 0.8
MIN_SHADOW_BORDER_FRACTION = 0.04

MIN_HOLE_SIZE = 0.015  # of the longer side
MAX_HOLE_SIZE = 0.08
MAX_HOLE_ASPECT = 1.3
MIN_HOLE_OFFSET = 0.3  # from the center, as a fraction of the image's height or width
MIN_HOLE_STROKE_RATIO = 2.5  # of its size to the stroke width; a smaller disk may be a decimal point
MIN_HOLE_FILL = 0.72  # of its bounding box
HOLE_PADDING = 3  # pixels


def has_dark_ink(gray_levels: FloatArray) -> bool:
    """Return whether the ink is darker than the paper.

    The paper is normally the region that surrounds the other. A desk surrounds the paper, however, so a clear majority
    of thin marks takes precedence.
    """
    thumbnail = resize_array(gray_levels, POLARITY_THUMBNAIL_SIZE / max(gray_levels.shape))
    is_light = thumbnail > compute_otsu_threshold(thumbnail)
    center_column = is_light[2:-2, is_light.shape[1] // 2]
    height, width = gray_levels.shape
    if height >= MIN_CROPPED_ONE_ASPECT * width and (center_column.all() or not center_column.any()):
        return not center_column.any()
    is_background_light = _score_background(is_light) >= _score_background(~is_light)
    if min(height, width) < MIN_POLARITY_SCENE_SIZE:
        return is_background_light
    is_foreground = is_light != is_background_light
    if _is_panel(is_foreground):
        return not is_background_light

    is_solid = apply_median_filter(is_foreground[::2, ::2], MEDIAN_WINDOW)
    radius = float(compute_euclidean_distances(is_solid).max())
    is_bulky = radius > MIN_PAGE_RADIUS * max(is_solid.shape)
    is_compact = np.pi * radius**2 > MIN_PAGE_COMPACTNESS * is_solid.sum()
    # Thin gaps inside a thick stroke are not marks, so the foreground is searched only if it may be a page.
    may_be_page = is_compact or (is_bulky and not is_background_light)
    dark_weight, light_weight = _weigh_thin_marks(thumbnail, np.ones_like(is_solid) if may_be_page else ~is_solid)
    if max(dark_weight, light_weight) > MIN_POLARITY_RATIO * min(dark_weight, light_weight):
        return dark_weight > light_weight
    return is_background_light or is_bulky


def _score_background(region: BoolArray) -> float:
    """Score `region` as paper, which covers the border, the corners and most pixels, and which cropped ink splits."""
    corners = region[[0, 0, -1, -1], [0, -1, 0, -1]]
    largest_fraction = int(label_components(region).areas.max(initial=0)) / max(int(region.sum()), 1)
    return float(2 * get_border_pixels(region).mean() + corners.mean() + region.mean() + (1 - largest_fraction))


def _is_panel(region: BoolArray) -> bool:
    """Return whether `region` is an upright rectangle with marks inside, like a canvas in a screenshot."""
    rows = np.flatnonzero(region.mean(axis=1) > 0.2)
    columns = np.flatnonzero(region.mean(axis=0) > 0.2)
    if min(len(rows), len(columns)) < POLARITY_THUMBNAIL_SIZE / 4:
        return False
    interior = region[rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]]
    return bool(get_border_pixels(interior).mean() > 0.98 and 0.6 < interior.mean() < 0.995)


def _weigh_thin_marks(thumbnail: FloatArray, region: BoolArray) -> tuple[float, float]:
    """Weigh the thin dark marks and the thin light marks in the half-size `region`.

    A median filter removes thin marks and keeps the edge of a shadow, so its residual holds only the marks.
    """
    medians = apply_median_filter(thumbnail[::2, ::2], MEDIAN_WINDOW)
    gradients = np.where(region, dilate_array(medians, MEDIAN_WINDOW) - erode_array(medians, MEDIAN_WINDOW), np.inf)
    residuals = thumbnail - upsample_array(medians, thumbnail.shape)
    contrasts = residuals[np.abs(residuals) > 2 * upsample_array(gradients, thumbnail.shape)] / np.ptp(thumbnail)

    def sum_cubes(values: FloatArray) -> float:
        return float((values**3).sum()) if len(values) >= MIN_THIN_PIXEL_COUNT else 0.0

    return sum_cubes(-contrasts[contrasts < -MIN_DARK_CONTRAST]), sum_cubes(contrasts[contrasts > MIN_LIGHT_CONTRAST])


def find_page(image: Image.Image) -> BoolArray | None:
    """Find the page in a thumbnail of an image with dark ink, or return None if no desk is visible.

    A shadow only dims the paper. A desk has another color or a texture, or is darker than any shadow.
    """
    thumbnail = image.convert("RGB")
    thumbnail.thumbnail((PAGE_THUMBNAIL_SIZE, PAGE_THUMBNAIL_SIZE))
    colors = np.asarray(thumbnail, np.float32) + 1
    background = close_array(colors, WRITING_WINDOW)
    brightness = background.mean(axis=2)
    is_lit = brightness >= np.quantile(brightness, 1 - MIN_PAGE_FRACTION) * 0.85
    chromaticity = background / background.sum(axis=2, keepdims=True)
    distances = np.linalg.norm(chromaticity - np.median(chromaticity[is_lit], axis=0), axis=2)
    is_paper = (distances < MAX_CHROMATICITY_DISTANCE) & (
        brightness > MIN_SHADOW_BRIGHTNESS * np.median(brightness[is_lit])
    )
    if np.mean(is_paper & is_lit) >= 1 - MIN_DESK_FRACTION:
        return None
    texture = _estimate_texture(1 - colors.mean(axis=2) / brightness)
    is_paper &= is_lit | (texture < np.median(texture[is_lit]) + MAX_EXCESS_TEXTURE)
    is_paper = dilate_array(erode_array(np.pad(is_paper, 1), MIN_PAPER_WIDTH), MIN_PAPER_WIDTH)[1:-1, 1:-1]
    if not 0 < is_paper.mean() < 1 - MIN_DESK_FRACTION:
        return None
    labels = label_components(is_paper, diagonal=False).labels
    page = _fill_convex_hull(labels == np.bincount(labels[is_lit], minlength=2)[1:].argmax() + 1)
    if not MIN_PAGE_FRACTION < page.mean() < 1 - MIN_DESK_FRACTION:
        return None
    return compute_taxicab_distances(page) > PAGE_INSET


def _estimate_texture(darkness: FloatArray) -> FloatArray:
    """Compute the local median of `darkness`, which sparse writing does not raise, dilated up to the page's edge."""
    medians = apply_median_filter(darkness[::2, ::2], WRITING_WINDOW)
    return upsample_array(dilate_array(medians, WRITING_WINDOW), darkness.shape)


def _fill_convex_hull(region: BoolArray) -> BoolArray:
    rows = np.flatnonzero(region.any(axis=1))
    left_columns = region[rows].argmax(axis=1)
    right_columns = region.shape[1] - 1 - region[rows, ::-1].argmax(axis=1)
    outline = _compute_half_hull(np.column_stack([right_columns, rows]).tolist())
    outline += _compute_half_hull(np.column_stack([left_columns, rows])[::-1].tolist())
    hull = Image.new("1", region.shape[::-1])
    ImageDraw.Draw(hull).polygon(outline, fill=1)
    return np.asarray(hull)


def _compute_half_hull(points: list[list[int]]) -> list[tuple[int, int]]:
    """Compute one side of a convex hull by Andrew's monotone chain."""
    chain: list[tuple[int, int]] = []
    for x, y in points:
        while len(chain) > 1:
            (x0, y0), (x1, y1) = chain[-2:]
            if (x1 - x0) * (y - y0) > (y1 - y0) * (x - x0):
                break
            chain.pop()
        chain.append((x, y))
    return chain


def find_shadows(gray_levels: FloatArray, page: BoolArray) -> BoolArray:
    """Find the blank pixels in broad shadows that cross the border of `page`. Ink inside a shadow is excluded."""
    step = max(max(gray_levels.shape) // PAGE_THUMBNAIL_SIZE, 1)
    thumbnail = close_array(gray_levels[::step, ::step], 3)
    is_page = page[::step, ::step]
    lit_level = float(np.quantile(thumbnail[is_page], 0.8))
    labels = label_components((thumbnail < MAX_SHADOW_BRIGHTNESS * lit_level) & is_page, diagonal=False).labels
    is_border = is_page & (compute_taxicab_distances(np.pad(is_page, 1))[1:-1, 1:-1] <= 2)
    shadows = np.zeros(gray_levels.shape, bool)
    for label in np.unique(labels[is_border & (labels > 0)]):
        region = labels == label
        border_levels = thumbnail[region & is_border]
        level = float(np.median(border_levels))
        is_broad = len(border_levels) > MIN_SHADOW_BORDER_FRACTION * is_border.sum()
        if is_broad and level > MIN_SHADOW_BRIGHTNESS * lit_level:
            dilated_region = upsample_array(compute_taxicab_distances(~region) <= 2, gray_levels.shape, step)
            shadows |= dilated_region & (gray_levels > MAX_SHADOW_BRIGHTNESS * level)
    return shadows


def find_punched_holes(mask: BoolArray) -> BoolArray:
    """Find the padded bounding boxes of the solid disks near the sides of `mask` that are too large to be points."""
    labels, areas, bounds = label_components(mask)
    sides = np.sort(bounds[:, 1::2] - bounds[:, ::2])
    short_sides, long_sides = sides.T
    centers = (bounds[:, 1::2] + bounds[:, ::2]) / 2 / mask.shape
    is_disk = (
        (short_sides > MIN_HOLE_SIZE * max(mask.shape))
        & (long_sides < np.minimum(MAX_HOLE_ASPECT * short_sides, MAX_HOLE_SIZE * max(mask.shape)))
        & (areas > MIN_HOLE_FILL * short_sides * long_sides)
        & (np.abs(centers - 0.5) > MIN_HOLE_OFFSET).any(axis=1)
    )
    holes = np.zeros_like(mask)
    if not is_disk.any():
        return holes
    stroke_width = estimate_stroke_width(np.append(False, ~is_disk)[labels])
    for top, bottom, left, right in bounds[is_disk & (short_sides > MIN_HOLE_STROKE_RATIO * stroke_width)].tolist():
        holes[top:bottom, left:right] = True
    return dilate_array(holes, 2 * HOLE_PADDING + 1)
