"""Detect the printed lines of ruled and squared paper, and repair the strokes that their removal cuts."""

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.images.filters import dilate_array, erode_array, label_components

SLOPES = np.tan(np.radians(np.arange(-20, 20.1, 0.5)))
SLOPE_OFFSETS = np.tan(np.radians([0, -1.5, 1.5, -3, 3, -5, 5]))  # from the dominant slope, due to perspective
MAX_SAMPLED_PIXEL_COUNT = 20_000
MIN_PAGE_WIDTH = 48  # pixels
MAX_THICKNESS_RATIO = 1 / 14  # of a line's length
MAX_PRINT_DARKNESS = 0.7  # of the ink's; a fainter straight line is printed
MIN_PARALLEL_LINE_COUNT = 3  # this many faint lines are printed even if they do not cross the page
# Fractions of the page's width.
SEGMENT_LENGTH = 1 / 6  # a line is traced in straight segments, so it may bend
MIN_LINE_LENGTH = 0.25
MIN_PROJECTION_PEAK = 0.35
MIN_CROSSING_LENGTH = 0.85
MAX_EDGE_GAP = 0.06


def find_printed_lines(
    darkness: FloatArray, min_darkness: float, ink_darkness: float, page: BoolArray
) -> tuple[FloatArray, int]:
    """Find the roughly horizontal printed lines. Transpose the arrays to find vertical ones.

    Parameters
    ----------
    darkness
        The fraction of the light that each pixel absorbs.
    min_darkness
        The threshold above the noise.
    ink_darkness
        The typical darkness of the writing.
    page
        The pixels of the page.

    Returns
    -------
    tuple
        The darkness that the lines contribute to each pixel, and the number of lines.
    """
    line_darkness = np.zeros_like(darkness)
    page_width = int(page.sum(axis=1).max())
    if page_width < MIN_PAGE_WIDTH:
        return line_darkness, 0
    slope = _find_dominant_slope(darkness > min_darkness, page_width)
    if slope is None:
        return line_darkness, 0
    segments = _extract_segments(darkness, slope, int(page_width * SEGMENT_LENGTH))
    labeling = label_components(segments > min_darkness)
    crossing_lines = []
    faint_lines = []
    for index in range(len(labeling.areas)):
        box = labeling.get_box(index)
        length = box[1].stop - box[1].start
        if length < MIN_LINE_LENGTH * page_width:
            continue
        is_line = labeling.extract_mask(index)
        if np.median(is_line.sum(axis=0)) > MAX_THICKNESS_RATIO * length + 2:
            continue
        # Where a stroke runs along the line, only the line's typical darkness is removed.
        line = np.where(is_line, segments[box], 0)
        low_darkness, median_darkness = np.quantile(line.max(axis=0), [0.15, 0.5])
        typical_darkness = min(median_darkness, 2 * low_darkness)
        if _crosses_page(is_line, box, page, page_width):
            crossing_lines.append((box, np.minimum(line, typical_darkness)))
        elif typical_darkness < MAX_PRINT_DARKNESS * ink_darkness:
            faint_lines.append((box, np.minimum(line, typical_darkness)))
    lines = crossing_lines + faint_lines
    if len(lines) < MIN_PARALLEL_LINE_COUNT:
        lines = crossing_lines
    for box, line in lines:
        line_darkness[box] = np.maximum(line_darkness[box], line)
    return line_darkness, len(lines)


def find_stroke_crossings(writing: BoolArray, is_line: BoolArray, axis: int) -> BoolArray:
    """Find the pixels of `is_line` that have `writing` on both sides along `axis`."""
    if not is_line.any():
        return is_line
    thickness = 2 * np.count_nonzero(is_line) / max(int(np.count_nonzero(np.diff(is_line, axis=axis))), 1)
    size = (int(thickness) + 3) | 1
    dilated = dilate_array(writing, (3, size) if axis else (size, 3))
    return np.asarray(is_line & erode_array(dilated, (1, size) if axis else (size, 1)))


def _find_dominant_slope(mask: BoolArray, page_width: int) -> float | None:
    """Find the slope with the sharpest projection profile, or return None if no slope has a long line."""
    y, x = np.nonzero(mask)
    if not len(x):
        return None
    step = len(x) // MAX_SAMPLED_PIXEL_COUNT + 1
    y = y[::step]
    x = x[::step]
    profiles = [np.bincount((y - slope * x + mask.shape[1]).astype(np.intp)) for slope in SLOPES]
    if max(profile.max() for profile in profiles) * step < MIN_PROJECTION_PEAK * page_width:
        return None
    return float(SLOPES[np.argmax([np.square(np.diff(profile)).sum() for profile in profiles])])


def _extract_segments(darkness: FloatArray, slope: float, length: int) -> FloatArray:
    """Keep the darkness that persists for `length` pixels along a line of about `slope`, by a sheared opening."""
    height, width = darkness.shape
    step = max(length // 16, 1)  # columns are averaged in bins, which is faster and reduces the noise
    bin_starts = np.arange(0, width, step)
    bins = np.add.reduceat(darkness, bin_starts, axis=1) / np.diff(bin_starts, append=width).astype(np.float32)
    bins = dilate_array(bins, (3, 1))
    window = (1, (length // step) | 1)
    segments = np.zeros_like(bins)
    columns = np.arange(len(bin_starts))
    for slope_offset in SLOPE_OFFSETS:
        shifts = np.round(bin_starts * (slope + slope_offset)).astype(np.intp)
        rows = np.arange(height)[:, None] + shifts.max() - shifts
        # A blank column on each side keeps a segment from extending past the image.
        sheared = np.zeros((height + np.ptp(shifts), len(columns) + 2), np.float32, order="F")
        sheared[rows, columns + 1] = bins
        opened = dilate_array(erode_array(sheared, window), window)
        segments = np.maximum(segments, opened[rows, columns + 1])
    return np.asarray(segments.repeat(step, axis=1)[:, :width])


def _crosses_page(is_line: BoolArray, box: tuple[slice, ...], page: BoolArray, page_width: int) -> bool:
    """Return whether a line spans most of the page, or leaves it at both ends, as one does near a tilted corner."""
    if is_line.shape[1] >= MIN_CROSSING_LENGTH * page_width:
        return True
    gap = int(MAX_EDGE_GAP * page_width)
    for column, direction in ((0, -1), (is_line.shape[1] - 1, 1)):
        y = box[0].start + int(is_line[:, column].argmax())
        x = box[1].start + column + direction * gap
        if 0 <= x < page.shape[1] and 2 < y < page.shape[0] - 6 and page[y, x]:
            return False
    return True
