"""Separate ink from paper, under uneven light, shadows, noise and printed lines.

The *darkness* of a pixel is the fraction of the local illumination that it absorbs. It is thresholded with hysteresis,
relative to the typical darkness of the ink.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.images.filters import (
    MARGIN_FRACTION,
    apply_gaussian_filter,
    close_array,
    compute_euclidean_distances,
    count_touched_margins,
    dilate_array,
    estimate_stroke_width,
    label_components,
    resize_array,
    resize_mask,
)
from nbgui.digits.images.line_removal import MAX_PRINT_DARKNESS, find_printed_lines, find_stroke_crossings
from nbgui.digits.images.page_detection import (
    MIN_CROPPED_ONE_ASPECT,
    find_page,
    find_punched_holes,
    find_shadows,
    has_dark_ink,
)

MIN_WORKING_SIZE = 112  # pixels along the longer side
MAX_WORKING_SIZE = 1024
MIN_HALVED_SIZE = 768  # a larger image is first binarized at half size, in a quarter of the time
MIN_RESOLVED_HEIGHT = 60  # pixels; the half-size result is kept if its digits are this tall
MIN_RESOLVED_STROKE_WIDTH = 4
MIN_RULED_SIZE = 40  # pixels along the shorter side of an image that may show printed lines
MIN_SCENE_SIZE = 200  # and of one that may show a desk, shadows or holes

# Fractions of the ink's darkness.
STRONG_THRESHOLD = 0.55  # a stroke must reach this somewhere
STRONG_THRESHOLD_ON_LINE = 0.8  # higher, or a dark stretch of a printed line would be read as a 1
DOT_THRESHOLD = 0.35  # replaces both for a small, round component
WEAK_THRESHOLD = 0.27  # a stroke extends down to this
OUTLINE_THRESHOLD = 0.45  # of the stroke's own darkness
TINY_OUTLINE_THRESHOLD = 0.65  # in a tiny image, whose blur would close the loops of a digit

MIN_SIGNAL_TO_NOISE = 6
MIN_INK_DARKNESS = 0.015
MAX_NOISE = 0.04  # a larger spread is due to ink that covers most of the image
MAX_STROKE_WIDTH_RATIO = 5  # to the typical width; a broader dark region is a shadow
MAX_DOT_SIZE = 2  # stroke widths
MAX_DOT_ASPECT = 1.5  # the remnants of a printed line are more elongated
MAX_SCENE_STROKE_WIDTH = 1 / 50  # of the longer side; broader strokes indicate a close-up
MIN_BOLD_STROKE_WIDTH = 0.12  # of the longer side
THINNED_STROKE_WIDTH = 0.15  # of the ink's size
MAX_THINNING = 0.03  # of the ink's size, on each side of a stroke
MIN_RULED_LINE_COUNT = 4  # horizontal lines; vertical ones may be a row of 1s


class _Binarization(NamedTuple):
    ink: BoolArray
    printed_lines: BoolArray | None = None


def binarize_image(image: Image.Image) -> BoolArray:
    """Find the pixels of ink. The mask has the proportions of `image`, and a size within the working range."""
    if max(image.size) > MAX_WORKING_SIZE:
        image = image.copy()
        image.thumbnail((MAX_WORKING_SIZE, MAX_WORKING_SIZE), Image.Resampling.BILINEAR)
    is_large = max(image.size) >= MIN_HALVED_SIZE and min(image.size) >= 2 * MIN_SCENE_SIZE
    small_image = image.reduce(2) if is_large else image
    gray_levels = _convert_to_gray(small_image)
    if np.ptp(gray_levels) == 0:
        return np.full(gray_levels.shape, image.height >= MIN_CROPPED_ONE_ASPECT * image.width)
    is_dark = has_dark_ink(gray_levels)
    page = find_page(small_image) if is_dark and min(image.size) >= MIN_SCENE_SIZE else None
    mask = _binarize_page(small_image, gray_levels, is_dark, page)
    if is_large and not _is_resolved(mask):
        return _binarize_page(image, _convert_to_gray(image), is_dark, page)
    return mask


def _binarize_page(image: Image.Image, gray_levels: FloatArray, is_dark: bool, page: BoolArray | None) -> BoolArray:
    if not is_dark:
        return _binarize_dark_ink(255 - gray_levels, None).ink
    if page is not None:
        page = resize_mask(page, image.size)
    binarization = _binarize_dark_ink(gray_levels, page)
    if (channel := _select_dropout_channel(image, binarization)) is not None:
        binarization = _binarize_dark_ink(channel, page)
    return binarization.ink


def _is_resolved(mask: BoolArray) -> bool:
    """Return whether the writing in `mask` is so large and bold that a higher resolution would add nothing."""
    _, areas, bounds = label_components(mask)
    if not len(areas):
        return False
    typical_height = np.quantile(bounds[:, 1] - bounds[:, 0], 0.3, weights=areas, method="inverted_cdf")
    return bool(typical_height >= MIN_RESOLVED_HEIGHT) and estimate_stroke_width(mask) >= MIN_RESOLVED_STROKE_WIDTH


def _convert_to_gray(image: Image.Image) -> FloatArray:
    """Return the luminance, or one color channel if the ink is about as bright as the paper."""
    bands = [image.convert("L"), *image.split()]
    ranges = [np.ptp(np.asarray(band.getextrema(), int)) for band in bands]
    return np.asarray(bands[int(np.argmax(ranges)) if max(ranges) > 3 * ranges[0] else 0], np.float32)


def _binarize_dark_ink(gray_levels: FloatArray, page: BoolArray | None) -> _Binarization:
    may_be_scene = min(gray_levels.shape) >= MIN_SCENE_SIZE
    may_be_ruled = min(gray_levels.shape) >= MIN_RULED_SIZE
    is_tiny = max(gray_levels.shape) < MIN_RULED_SIZE
    if max(gray_levels.shape) < MIN_WORKING_SIZE:
        enlarged = resize_array(gray_levels, MIN_WORKING_SIZE / max(gray_levels.shape), Image.Resampling.BICUBIC)
        gray_levels = enlarged.clip(gray_levels.min(), gray_levels.max())
    elif _estimate_noise(gray_levels) > 0:
        gray_levels = apply_gaussian_filter(gray_levels, 0.8)
    if page is None:
        page = np.ones(gray_levels.shape, bool)

    # The first pass measures the stroke width, so that the second can follow the illumination more closely.
    size = max(gray_levels.shape)
    ceiling = _bound_illumination(gray_levels, page) if may_be_scene else None
    darkness = _compute_darkness(gray_levels, size // 6 if may_be_scene else 2 * size, page, ceiling)
    mask, page = _find_rough_mask(gray_levels, darkness, page, may_be_scene)
    stroke_width = estimate_stroke_width(mask)
    window = max(int(MAX_STROKE_WIDTH_RATIO * stroke_width), size // 30)
    is_close_up = stroke_width >= MAX_SCENE_STROKE_WIDTH * size
    darkness = _compute_darkness(gray_levels, window, page, None if is_close_up else ceiling)
    noise = _estimate_noise(darkness[page])
    mask = _threshold_darkness(darkness, noise, stroke_width)
    if may_be_ruled:
        return _remove_printed_lines(mask, darkness, noise, page, stroke_width)
    if is_tiny and stroke_width > MIN_BOLD_STROKE_WIDTH * size:
        narrow_mask = _threshold_darkness(darkness, noise, stroke_width, outline_threshold=TINY_OUTLINE_THRESHOLD)
        if len(label_components(narrow_mask).areas) <= len(label_components(mask).areas):  # no stroke fell apart
            mask = _thin_bold_strokes(narrow_mask)
    return _Binarization(mask)


def _find_rough_mask(
    gray_levels: FloatArray, darkness: FloatArray, page: BoolArray, may_be_scene: bool
) -> tuple[BoolArray, BoolArray]:
    """Threshold `darkness` without shadows and punched holes. Return the mask, and `page` without the holes."""
    noise = _estimate_noise(darkness[page])
    mask = _threshold_darkness(darkness, noise)
    if not may_be_scene:
        return mask, page
    # A tightly cropped gray digit crosses the border as a shadow does, but on every side, or it is the only mark.
    shadows = find_shadows(gray_levels, page)
    if shadows.any() and count_touched_margins(shadows & mask) < 4:
        unshaded_mask = _threshold_darkness(darkness * ~shadows, noise)
        if unshaded_mask.any():
            darkness = darkness * ~shadows
            mask = unshaded_mask
    if (holes := find_punched_holes(mask)).any():
        page = page & ~holes
        mask = _threshold_darkness(darkness * page, noise)
    return mask, page


def _estimate_noise(values: FloatArray) -> float:
    """Estimate a standard deviation from the lower quantiles of `values`, which the ink does not affect."""
    low, high = np.quantile(values.ravel()[:: values.size // 20_000 + 1], [0.07, 0.3])
    return min(float(high - low), MAX_NOISE)


def _bound_illumination(gray_levels: FloatArray, page: BoolArray) -> FloatArray:
    """Compute an upper bound on the illumination, under which a wedge of shadow or desk continues outside the image."""
    padding = max(gray_levels.shape) // 10
    return close_array(np.pad(gray_levels * page, padding), 2 * padding + 1)[padding:-padding, padding:-padding]


def _compute_darkness(gray_levels: FloatArray, window: int, page: BoolArray, ceiling: FloatArray | None) -> FloatArray:
    """Compute the darkness. The illumination is a closing, which removes narrow marks and keeps a shadow's edge."""
    gray_levels = gray_levels * page
    illumination = close_array(gray_levels, window | 1)
    if ceiling is not None:
        illumination = np.minimum(illumination, ceiling)
    darkness = (illumination - gray_levels) / np.maximum(illumination, 0.2 * illumination.max() + 1)
    paper_darkness = min(float(np.quantile(darkness[page][::7], 0.3)), 3 * MAX_NOISE)
    return np.asarray((darkness - paper_darkness) * page, np.float32)


def _estimate_ink_darkness(darkness: FloatArray) -> float:
    """Estimate the darkness of the writing. The margins, where the page's edge may be, count if all else is blank."""
    height, width = darkness.shape
    top = int(height * MARGIN_FRACTION)
    left = int(width * MARGIN_FRACTION)
    interior = darkness[top : height - top, left : width - left]
    if interior.max() < 0.2 * darkness.max():
        interior = darkness
    max_darkness = float(interior.max())
    if max_darkness <= 0:
        return 0.0
    # A speck of dirt may be much darker than pencil, so the darkest pixels are skipped.
    rank = min(max(height, width) // 4, interior.size // 8) + 1
    values = np.sort(interior[interior >= 0.2 * max_darkness])
    peak_darkness = max(float(values[-rank]) if len(values) >= rank else 0, 0.4 * max_darkness)
    return float(np.quantile(values[values >= peak_darkness / 2], 0.7))


def _threshold_darkness(
    darkness: FloatArray,
    noise: float,
    stroke_width: float = 0,
    is_line: BoolArray | None = None,
    outline_threshold: float = OUTLINE_THRESHOLD,
) -> BoolArray:
    """Threshold with hysteresis. With a `stroke_width`, each stroke's outline follows its own darkness."""
    ink_darkness = _estimate_ink_darkness(darkness)
    if ink_darkness <= max(MIN_SIGNAL_TO_NOISE * noise, MIN_INK_DARKNESS):
        return np.zeros(darkness.shape, bool)
    is_weak = darkness > max(WEAK_THRESHOLD * ink_darkness, 3 * noise)
    if stroke_width:
        stroke_darkness = np.minimum(dilate_array(darkness, (int(stroke_width) + 2) | 1), ink_darkness)
        is_weak &= darkness > outline_threshold * stroke_darkness
    is_strong = darkness > STRONG_THRESHOLD * ink_darkness
    if is_line is not None:
        is_strong &= ~is_line | (darkness > STRONG_THRESHOLD_ON_LINE * ink_darkness)
    labels, areas, bounds = label_components(is_weak)
    is_kept = np.bincount(labels[is_strong], minlength=len(areas) + 1) > 0
    if stroke_width:
        # Blur spreads a dot in both directions, so a decimal point is much fainter than a stroke of the same pen.
        is_distinct = darkness > max(DOT_THRESHOLD * ink_darkness, MIN_SIGNAL_TO_NOISE * noise)
        short_sides, long_sides = np.sort(bounds[:, 1::2] - bounds[:, ::2]).T
        is_dot = long_sides <= np.minimum(MAX_DOT_SIZE * stroke_width, MAX_DOT_ASPECT * short_sides)
        is_kept[1:] |= is_dot & (np.bincount(labels[is_distinct], minlength=len(areas) + 1)[1:] > 0)
    is_weak[is_weak] = is_kept[labels[is_weak]]
    return is_weak


def _remove_printed_lines(
    mask: BoolArray, darkness: FloatArray, noise: float, page: BoolArray, stroke_width: float
) -> _Binarization:
    """Threshold again without the printed lines, or return `mask` if there are none."""
    ink_darkness = _estimate_ink_darkness(darkness)
    min_darkness = max(2 * noise, 0.1 * ink_darkness)
    # Most plain pages are recognized cheaply: no stroke reaches the margins, and there is nothing fainter.
    is_enclosed = page.all() and not count_touched_margins(mask)
    if is_enclosed and np.count_nonzero((darkness > min_darkness) & ~dilate_array(mask, 7)) < min(mask.shape) / 4:
        return _Binarization(mask)
    horizontal_lines, horizontal_count = find_printed_lines(darkness, min_darkness, ink_darkness, page)
    vertical_lines, vertical_count = find_printed_lines(darkness.T, min_darkness, ink_darkness, page.T)
    if not horizontal_count + vertical_count:
        return _Binarization(mask)

    # Transmittances multiply, so the print is divided out.
    print_darkness = np.minimum(1 - (1 - horizontal_lines) * (1 - vertical_lines.T), 0.9)
    residual = np.maximum(darkness - 1.15 * print_darkness, 0) / (1 - print_darkness)
    residual_darkness = _estimate_ink_darkness(residual)
    writing = _threshold_darkness(residual, noise, stroke_width, print_darkness > 0)
    is_faint = print_darkness.max() < MAX_PRINT_DARKNESS * ink_darkness
    is_ruled = horizontal_count >= MIN_RULED_LINE_COUNT
    has_writing = writing.sum() > 0.003 * mask.sum() and residual_darkness > 0.25 * print_darkness.max()
    if is_ruled and not has_writing:
        return _Binarization(np.zeros_like(writing))
    # In a tightly cropped image, the bar of a 7 or the stem of a 4 also crosses the page.
    if not (is_faint or is_ruled or (has_writing and not count_touched_margins(writing))):
        return _Binarization(mask)
    for axis, lines in enumerate([horizontal_lines, vertical_lines.T]):
        writing |= find_stroke_crossings(writing, lines > 0, axis) & (darkness > WEAK_THRESHOLD * residual_darkness)
    return _Binarization(writing, print_darkness > 0)


def _thin_bold_strokes(mask: BoolArray) -> BoolArray:
    """Erode the strokes that are much bolder than those of the training images."""
    size = max(int(mask.any(axis=axis).sum()) for axis in (0, 1))
    distances = compute_euclidean_distances(mask)
    half_widths = dilate_array(distances, (size // 5) | 1)
    return np.asarray(distances > np.clip(half_widths - THINNED_STROKE_WIDTH * size / 2, 0, MAX_THINNING * size))


def _select_dropout_channel(image: Image.Image, binarization: _Binarization) -> FloatArray | None:
    """Return a color channel in which the lines fade and the ink does not, such as blue for blue lines."""
    if binarization.printed_lines is None or image.mode != "RGB" or not binarization.ink.any():
        return None
    is_line = resize_mask(binarization.printed_lines & ~binarization.ink, image.size)
    is_ink = resize_mask(binarization.ink, image.size)
    is_paper = np.roll(is_line, (4, 4), axis=(0, 1)) & ~is_line & ~is_ink
    if not (is_paper.any() and is_ink.any()):
        return None
    colors = np.asarray(image)
    paper_color = colors[is_paper].mean(axis=0) + 1
    ink_darkness = 1 - (colors[is_ink].mean(axis=0) + 1) / paper_color
    line_darkness = 1 - (colors[is_line].mean(axis=0) + 1) / paper_color
    channel = int(line_darkness.argmin())
    if line_darkness[channel] < 0.5 * line_darkness.mean() and ink_darkness[channel] > 0.75 * ink_darkness.mean():
        return colors[..., channel].astype(np.float32)
    return None
