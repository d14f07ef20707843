"""Layout analysis: group the connected components of ink into text lines, and discard what is not writing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.images.filters import count_touched_margins, estimate_stroke_width, get_margin_sizes, label_components

MAX_COMPONENT_COUNT = 1500  # the largest are kept
MIN_VERTICAL_OVERLAP = 0.4  # of the shorter of two neighbors on one line
MIN_MARK_AREA = 0.3  # of the squared stroke width; the pen cannot have made a smaller component
# Fractions of the digit height.
MIN_TALL_HEIGHT = 0.5  # only a tall component can start a line
MIN_FRAGMENT_SIZE = 0.08
MAX_FRAGMENT_GAP = 0.3  # a short component this near another belongs to its line, like the bar of a 5
MAX_FRAGMENT_SIZE = 2.5  # a longer short component is an underline
MAX_BREAK_HEIGHT = 0.1  # between the upper and lower parts of a broken digit
MAX_PUNCTUATION_GAP = 1.2
MAX_PUNCTUATION_DESCENT = 0.45


@dataclass(frozen=True, eq=False)
class Component:
    """A connected region of ink: its mask, and the position of the mask in the image."""

    mask: BoolArray
    left: int
    top: int

    @cached_property
    def height(self) -> int:
        """The height in pixels."""
        return int(self.mask.shape[0])

    @cached_property
    def width(self) -> int:
        """The width in pixels."""
        return int(self.mask.shape[1])

    @cached_property
    def right(self) -> int:
        """The column after the last."""
        return self.left + self.width

    @cached_property
    def bottom(self) -> int:
        """The row after the last."""
        return self.top + self.height

    @cached_property
    def area(self) -> int:
        """The number of pixels of ink."""
        return int(np.count_nonzero(self.mask))

    @property
    def extent(self) -> int:
        """The longer side of the bounding box."""
        return max(self.height, self.width)

    @property
    def center(self) -> tuple[float, float]:
        """The x and y of the bounding box's center."""
        return self.left + self.width / 2, self.top + self.height / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and columns of the bounding box."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def measure_gap(self, other: Component) -> float:
        """Measure the distance between the two bounding boxes."""
        horizontal_gap = max(self.left - other.right, other.left - self.right, 0)
        vertical_gap = max(self.top - other.bottom, other.top - self.bottom, 0)
        return math.hypot(horizontal_gap, vertical_gap)


class Layout(NamedTuple):
    """The writing in an image."""

    lines: list[list[Component]]  # from top to bottom
    ignored_marks: list[Component]  # they belong to no line, but are neither dust nor a rule or frame


def find_components(mask: BoolArray) -> list[Component]:
    """Find the connected components of `mask`, largest first."""
    labeling = label_components(mask)
    return [
        Component(labeling.extract_mask(index), int(labeling.bounds[index, 2]), int(labeling.bounds[index, 0]))
        for index in np.argsort(-labeling.areas, kind="stable")[:MAX_COMPONENT_COUNT].tolist()
    ]


def merge_components(components: Sequence[Component]) -> Component:
    """Combine `components` into one mask."""
    left = min(component.left for component in components)
    top = min(component.top for component in components)
    right = max(component.right for component in components)
    bottom = max(component.bottom for component in components)
    mask = np.zeros((bottom - top, right - left), bool)
    for component in components:
        mask[Component(component.mask, component.left - left, component.top - top).slices] |= component.mask
    return Component(mask, left, top)


def remove_border_components(components: list[Component], shape: tuple[int, ...]) -> list[Component]:
    """Remove a form's boxes and dividers, and what lies in the margins, such as the page's edge or a cut-off digit."""
    components = [component for component in components if not _is_box(component, components)]
    components = [component for component in components if not _is_divider(component, components)]
    margin_height, margin_width = get_margin_sizes(shape)
    interior = np.zeros(shape, bool)
    interior[margin_height:-margin_height, margin_width:-margin_width] = True
    inner_components = [component for component in components if not _is_in_margin(component, interior)]
    max_extent = max((component.extent for component in inner_components), default=0)
    if len(inner_components) == len(components) or max_extent < 0.03 * max(shape):
        return components
    writing = np.zeros(shape, bool)
    for component in inner_components:
        if component.extent > MIN_TALL_HEIGHT * max_extent:
            writing[component.slices] |= component.mask
    is_tightly_cropped = count_touched_margins(writing) >= 2 and max_extent > 0.7 * min(shape)
    return components if is_tightly_cropped else inner_components


def _is_in_margin(component: Component, interior: BoolArray) -> bool:
    """Return whether `component` is mostly outside `interior`, and touches the image's edge or frames the image."""
    height, width = interior.shape
    touches_edge = min(component.left, component.top, width - component.right, height - component.bottom) <= 1
    is_frame = component.width > 0.8 * width and component.height > 0.8 * height
    return (touches_edge or is_frame) and bool(interior[component.slices][component.mask].mean() <= 0.3)


def _is_box(component: Component, components: Sequence[Component]) -> bool:
    """Return whether `component` is the outline of a rectangle with writing inside."""
    inset = max(min(component.height, component.width) // 12, 1)
    if component.height < 4 * inset or component.mask[inset:-inset, inset:-inset].sum() > 0.1 * component.area:
        return False
    return any(
        component.left < other.left < other.right < component.right
        and component.top < other.top < other.bottom < component.bottom
        and other.height > 0.15 * component.height
        for other in components
    )


def _is_divider(component: Component, components: Sequence[Component]) -> bool:
    """Return whether `component` is a thin vertical line that is much too tall to be a 1."""
    thickness = component.area / component.height
    if component.height < 40 * thickness or component.width > component.height / 4:
        return False
    max_other_height = max((other.height for other in components if other is not component), default=0)
    return 6 * thickness < max_other_height < component.height / 4


def analyze_layout(mask: BoolArray) -> Layout:
    """Group the components of `mask` into text lines."""
    all_components = find_components(mask)
    components = remove_border_components(all_components, mask.shape)
    if not components:
        return Layout([], [])
    digit_height = _estimate_digit_height(components)
    min_tall_height = MIN_TALL_HEIGHT * digit_height
    max_extent = MAX_FRAGMENT_SIZE * digit_height
    tall_components = [component for component in components if component.height >= min_tall_height]
    short_components = [
        component for component in components if component.height < min_tall_height and component.extent <= max_extent
    ]
    lines = _chain_components(tall_components)
    lines.sort(key=lambda line: np.mean([component.center[1] for component in line]))
    lines = _merge_broken_lines(lines)
    line_by_component = {component: line for line in lines for component in line}

    fragments = [component for component in short_components if component.extent >= MIN_FRAGMENT_SIZE * digit_height]
    _attach_fragments(fragments, line_by_component, digit_height)
    min_mark_area = MIN_MARK_AREA * estimate_stroke_width(merge_components(tall_components).mask) ** 2
    for component in short_components:
        if component.area >= min_mark_area and component not in line_by_component:
            neighbors = [other for other in tall_components if _may_punctuate(component, other, digit_height)]
            if neighbors:
                line_by_component[component] = line_by_component[_find_nearest_component(component, neighbors)]
                line_by_component[component].append(component)
    ignored_marks = [
        component
        for component in all_components
        if component not in line_by_component and component.area >= min_mark_area and component.extent <= max_extent
    ]
    return Layout(lines, ignored_marks)


def estimate_slope(line: Sequence[Component]) -> float:
    """Estimate dy/dx of a text line, as the median over its pairs of digits."""
    digit_height = _estimate_digit_height(line)
    centers: FloatArray = np.array([component.center for component in line if component.height >= 0.7 * digit_height])
    dx, dy = (centers[:, None] - centers).reshape(-1, 2).T
    is_distant = dx > 1.5 * digit_height
    return float(np.median(dy[is_distant] / dx[is_distant])) if is_distant.sum() >= 2 else 0.0


def _estimate_digit_height(components: Sequence[Component]) -> float:
    """Estimate the digit height as a quantile of the heights, weighted towards large components."""
    heights = np.array([component.height for component in components])
    weights = heights * np.sqrt([component.area for component in components])
    order = np.argsort(heights)
    return float(heights[order][np.searchsorted(np.cumsum(weights[order]), 0.6 * weights.sum())])


def _chain_components(components: Sequence[Component]) -> list[list[Component]]:
    """Append each component, from left to right, to the line whose last components overlap it most in height."""
    lines: list[list[Component]] = []
    for component in sorted(components, key=lambda component: component.left):
        overlaps = [max(_measure_vertical_overlap(component, other) for other in line[-2:]) for line in lines]
        if overlaps and max(overlaps) >= MIN_VERTICAL_OVERLAP:
            lines[int(np.argmax(overlaps))].append(component)
        else:
            lines.append([component])
    return lines


def _measure_vertical_overlap(first: Component, second: Component) -> float:
    return (min(first.bottom, second.bottom) - max(first.top, second.top)) / min(first.height, second.height)


def _merge_broken_lines(lines: list[list[Component]]) -> list[list[Component]]:
    """Merge the upper and lower parts of a broken digit, which look like two short lines."""
    merged_lines = lines[:1]
    for line in lines[1:]:
        upper_line = merged_lines[-1]
        total_height = max(component.bottom for component in line) - min(component.top for component in upper_line)
        is_short = min(len(upper_line), len(line)) == 1 or max(len(upper_line), len(line)) <= 2
        gaps = (component.measure_gap(other) for component in line for other in upper_line)
        if is_short and min(gaps) <= MAX_BREAK_HEIGHT * total_height:
            upper_line += line
        else:
            merged_lines.append(line)
    return merged_lines


def _attach_fragments(
    fragments: Sequence[Component], line_by_component: dict[Component, list[Component]], digit_height: float
) -> None:
    """Append each fragment to the line of its nearest component, if it is part of a digit or a small digit."""
    for _ in range(2):  # a faint stroke may be broken into a chain of fragments
        attached_components = list(line_by_component)
        for fragment in fragments:
            if fragment in line_by_component:
                continue
            neighbor = _find_nearest_component(fragment, attached_components)
            max_gap = min(MAX_FRAGMENT_GAP * digit_height, fragment.extent)
            if fragment.measure_gap(neighbor) <= max_gap or _is_small_digit(fragment, neighbor, digit_height):
                line_by_component[fragment] = line_by_component[neighbor]
                line_by_component[fragment].append(fragment)


def _find_nearest_component(component: Component, candidates: Sequence[Component]) -> Component:
    """Find the candidate with the smallest gap. The vertical distance between the centers breaks ties."""
    y = component.center[1]
    return min(candidates, key=lambda other: component.measure_gap(other) + abs(y - other.center[1]) / 100)


def _is_small_digit(component: Component, neighbor: Component, digit_height: float) -> bool:
    """Return whether `component` may be a digit beside `neighbor`. A 0 is often written much smaller than the rest."""
    is_beside = _measure_vertical_overlap(component, neighbor) > 0.8 and component.measure_gap(neighbor) < digit_height
    return is_beside and min(component.height, component.width) > MAX_FRAGMENT_GAP * digit_height


def _may_punctuate(component: Component, digit: Component, digit_height: float) -> bool:
    """Return whether `component` lies beside `digit` at the height of a point, comma, colon or minus sign."""
    horizontal_gap = max(component.left - digit.right, digit.left - component.right)
    is_underline = (
        horizontal_gap < 0 and component.width > MIN_TALL_HEIGHT * digit_height and component.top > digit.bottom
    )
    is_level = digit.top <= component.center[1] <= digit.bottom + MAX_PUNCTUATION_DESCENT * digit_height
    return is_level and horizontal_gap <= MAX_PUNCTUATION_GAP * digit_height and not is_underline
