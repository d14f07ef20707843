"""The segmentation lattice of a line: every plausible way to group its strokes into symbols.

A stroke that may hold several symbols is first cut into pieces. A *boundary* divides the pieces into a left and a right
set, and a *candidate* symbol is the difference between two nested boundaries. Each path from the empty boundary to the
full one is a segmentation. Lengths are fractions of the line height, unless stated otherwise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray
from nbgui.bayes.posterior import compute_log_posterior
from nbgui.digits.inference import ScoredImage, score_images
from nbgui.digits.model import DigitModel, NonDigitClass
from nbgui.digits.rasterization import MIN_EXTENT, Stroke, Strokes, normalize_strokes, remove_specks

type StrokeGroup = tuple[Stroke, ...]

MAX_SYMBOL_STROKES = 6
MAX_SYMBOL_PIECES = 12
MAX_SYMBOL_WIDTH = 2.0  # of a symbol of several pieces
MAX_INNER_GAP = 0.5  # horizontally, between the pieces of one symbol
MAX_OVERLAP = 1.2  # horizontally, between the two sides of a boundary
MAX_INVERSION = 0.5  # how far the center of a piece on the left of a boundary may lie past one on its right
MIN_TALL_RATIO = 0.33  # of the tallest stroke, for a stroke to take part in the line height
MAX_STROKE_WIDTH = 8.0  # bounds the line height from below where every stroke is flat
MIN_BODY_EXTENT = 0.5  # a smaller stroke is never cut, and no speck is removed from a group of smaller strokes
ORDERING_SLANT = 0.5  # horizontal displacement per unit of height in slanted writing

CUT_SLANTS = (0.0, 0.25, 0.5)  # directions in which a connected component may be cut
CUT_POSITION_COUNT = 48
CUT_MARGIN = 0.15  # the minimum size of a piece, as a fraction of the component's height or the pen stroke's length
MAX_PEN_CUTS = 4
MAX_COMPONENT_CUTS = 9
MIN_PEN_CUT_PROBABILITY = 0.2  # of several digits, for a pen stroke to be cut
MAX_UNCUT_ERROR = 0.03  # a component is cut if it is less likely than this to be its most probable digit
MAX_UNCUT_ASPECT = 1.0  # or if its width exceeds this multiple of its height
CACHE_SIZE = 512


class DigitScores(NamedTuple):
    """The digit model's output for a group of strokes."""

    log_posterior: FloatArray  # (10,), given that the group is one digit
    digit: float  # log-probability of one digit
    sign: float  # of a sign or scribble
    multiple_digits: float  # of more than one digit
    scored_image: ScoredImage


class Piece(NamedTuple):
    """A whole stroke, or the part of one between two cuts."""

    stroke: Stroke
    stroke_index: int  # of the uncut stroke, in the input
    part_index: int


class Candidate(NamedTuple):
    """A group of strokes that may be one symbol."""

    start: int  # index of the boundary before it
    stop: int  # index of the boundary after it
    strokes: StrokeGroup
    specks: StrokeGroup  # between the two boundaries, but too small and too distant to be part of the symbol
    stroke_indices: tuple[int, ...]  # ascending, in the input
    cut_count: int


@dataclass(frozen=True, eq=False)
class Lattice:
    """The candidate symbols of a line. Boundaries are in topological order, from the empty one to the full one."""

    pieces: Sequence[Piece]
    boundaries: BoolArray  # (boundary_count, piece_count): whether the piece is on the left
    candidates: Sequence[Candidate]
    scores: Sequence[DigitScores]  # one per candidate
    line_height: float  # in cells


@dataclass(frozen=True, eq=False)
class _CutStroke:
    """A stroke and its cut positions. Parts are cached, so that equal ranges are the same `Stroke`."""

    stroke: Stroke
    points: FloatArray
    offsets: Sequence[int]  # part i is points[offsets[i]:offsets[i + 1]]
    _parts: dict[tuple[int, int], Stroke] = field(default_factory=dict)

    @property
    def part_count(self) -> int:
        return len(self.offsets) - 1

    def join_parts(self, start: int, stop: int) -> Stroke:
        if stop - start == self.part_count:
            return self.stroke
        part = Stroke(self.points[self.offsets[start] : self.offsets[stop]], self.stroke.width)
        return self._parts.setdefault((start, stop), part)


class Segmenter:
    """Builds lattices with a digit model that has non-digit classes.

    Scores are cached by stroke identity, so while a stroke is drawn only the candidates that contain it are scored.
    Threads may share an instance.
    """

    def __init__(self, model: DigitModel) -> None:
        self._model = model
        self._scores: dict[StrokeGroup, DigitScores] = {}
        self._get_cut_stroke = lru_cache(CACHE_SIZE)(_cut_stroke)

    def build_lattice(self, strokes: Strokes) -> Lattice:
        """Return the lattice of one or more `strokes`. Pen strokes must be in the order in which they were drawn."""
        line_height = estimate_line_height(strokes)
        stroke_scores = self.score_groups([(stroke,) for stroke in strokes])
        cut_strokes = [
            self._get_cut_stroke(stroke, _should_cut(stroke, scores, line_height))
            for stroke, scores in zip(strokes, stroke_scores, strict=True)
        ]
        pieces = [
            Piece(cut_stroke.join_parts(part_index, part_index + 1), stroke_index, part_index)
            for stroke_index, cut_stroke in enumerate(cut_strokes)
            for part_index in range(cut_stroke.part_count)
        ]
        boundaries, required_links = _find_boundaries(pieces, line_height)
        candidates = list(_find_candidates(pieces, cut_strokes, boundaries, required_links, line_height))
        scores = self.score_groups([candidate.strokes for candidate in candidates])
        return Lattice(pieces, boundaries, candidates, scores, line_height)

    def score_groups(self, groups: Sequence[StrokeGroup]) -> list[DigitScores]:
        """Return the scores of `groups`. Those that are not cached are computed in one batch."""
        if len(self._scores) > CACHE_SIZE:
            self._scores = {}
        cache = self._scores
        if new_groups := [group for group in dict.fromkeys(groups) if group not in cache]:
            images = np.array([normalize_strokes(group) for group in new_groups])
            for group, scored in zip(new_groups, score_images(self._model, images), strict=True):
                digit, *non_digits = scored.category_log_posterior.tolist()
                cache[group] = DigitScores(
                    log_posterior=compute_log_posterior(scored.log_joint),
                    digit=digit,
                    sign=non_digits[NonDigitClass.SIGN],
                    multiple_digits=non_digits[NonDigitClass.MULTIPLE_DIGITS],
                    scored_image=scored,
                )
        return [cache[group] for group in groups]


def get_corners(strokes: Strokes) -> tuple[FloatArray, FloatArray]:
    """Return the minimum and maximum corners of `strokes`, each of shape (stroke_count, 2)."""
    return np.array([stroke.min_corner for stroke in strokes]), np.array([stroke.max_corner for stroke in strokes])


def estimate_line_height(strokes: Strokes) -> float:
    """Return the height of a typical digit in cells: the median over the tall strokes, with those stacked on each."""
    minima, maxima = get_corners(strokes)
    widths, heights = (maxima - minima).T
    is_tall = heights >= MIN_TALL_RATIO * heights.max()
    left, top = minima[is_tall].T
    right, bottom = maxima[is_tall].T
    centers = (left + right) / 2
    is_stacked = (left <= centers[:, None]) & (centers[:, None] <= right)
    is_stacked |= is_stacked.T
    spans = np.where(is_stacked, bottom, -np.inf).max(axis=1) - np.where(is_stacked, top, np.inf).min(axis=1)
    return max(float(np.median(spans)), float(widths.max()) / MAX_STROKE_WIDTH, MIN_EXTENT)


def _should_cut(stroke: Stroke, scores: DigitScores, line_height: float) -> bool:
    width, height = stroke.max_corner - stroke.min_corner
    if min(width, height) < MIN_BODY_EXTENT * line_height:
        return False
    if not stroke.width:
        return bool(np.exp(scores.multiple_digits) > MIN_PEN_CUT_PROBABILITY)
    error_probability = 1 - np.exp(scores.digit + scores.log_posterior.max())
    return bool(error_probability > MAX_UNCUT_ERROR or width > MAX_UNCUT_ASPECT * height)


def _cut_stroke(stroke: Stroke, should_cut: bool) -> _CutStroke:
    if not should_cut:
        return _CutStroke(stroke, stroke.points, (0, len(stroke.points)))
    points, offsets = _cut_component(stroke) if stroke.width else _cut_pen_stroke(stroke)
    return _CutStroke(stroke, points, sorted({0, *offsets.tolist(), len(points)}))


def _cut_pen_stroke(stroke: Stroke) -> tuple[FloatArray, IntArray]:
    """Return resampled points, and the indices at which the earlier and later points overlap least horizontally."""
    points = stroke.resample_points(stroke.length / CUT_POSITION_COUNT)
    x = points[:, 0]
    overlaps = np.maximum.accumulate(x) - np.minimum.accumulate(x[::-1])[::-1]
    return points, _select_minima(overlaps, round(CUT_MARGIN * len(points)), MAX_PEN_CUTS)


def _cut_component(stroke: Stroke) -> tuple[FloatArray, IntArray]:
    """Return the points sorted across the writing's slant, and the indices at which a cut crosses the fewest."""
    x, y = stroke.points.T
    bin_width = max(np.ptp(y), MIN_EXTENT) / CUT_POSITION_COUNT * 2
    projections = [x + slant * y for slant in CUT_SLANTS]
    bin_indices = [((projection - projection.min()) / bin_width).astype(np.intp) for projection in projections]
    # Along the slant of the writing, the projection profile has the sharpest peaks.
    best_bins = max(bin_indices, key=lambda indices: int((np.bincount(indices) ** 2).sum()))
    profile = np.bincount(best_bins)
    costs = np.convolve(profile.astype(float), [1, 2, 1])[1:-1]
    cut_bins = _select_minima(costs, round(CUT_MARGIN * CUT_POSITION_COUNT / 2), MAX_COMPONENT_CUTS)
    return stroke.points[np.argsort(best_bins, kind="stable")], profile.cumsum()[cut_bins]


def _select_minima(costs: FloatArray, min_distance: int, max_count: int) -> IntArray:
    """Greedily select the indices of the lowest `costs`, `min_distance` from each other and from both ends."""
    selected: list[int] = []
    for index in np.argsort(costs, kind="stable").tolist():
        if len(selected) == max_count:
            break
        if all(abs(index - other) >= min_distance for other in (0, len(costs) - 1, *selected)):
            selected.append(index)
    return np.array(selected, np.intp)


def _find_boundaries(pieces: Sequence[Piece], line_height: float) -> tuple[BoolArray, set[tuple[int, int]]]:
    """Return the boundaries, and links between them that form a complete path.

    The boundaries are prefixes of the pieces in order of horizontal center, of center across slanted writing, and of
    time (for components, which have no time, of the right edge). The extra orders separate overlapping symbols.
    """
    minima, maxima = get_corners([piece.stroke for piece in pieces])
    center_x, center_y = (minima + maxima).T / 2
    stroke_indices = np.array([piece.stroke_index for piece in pieces])
    has_components = any(piece.stroke.width for piece in pieces)
    sort_keys = [center_x, center_x + ORDERING_SLANT * center_y, maxima[:, 0] if has_components else stroke_indices]

    paths = []
    for sort_key in sort_keys:
        # The parts of a cut stroke keep their order, so that a candidate holds one contiguous range of them.
        keys = sort_key[np.lexsort((sort_key, stroke_indices))]
        order = np.argsort(keys, kind="stable")
        overlaps = -compute_gaps(minima[order, 0], maxima[order, 0])
        inversions = -compute_gaps(center_x[order], center_x[order])
        is_plausible = (overlaps < MAX_OVERLAP * line_height) & (inversions < MAX_INVERSION * line_height)
        left_counts = np.array([0, *(np.flatnonzero(is_plausible) + 1), len(pieces)])
        paths.append([row.tobytes() for row in np.argsort(order) < left_counts[:, None]])

    rows = sorted(dict.fromkeys(row for path in paths for row in path), key=lambda row: row.count(1))
    indices = {row: index for index, row in enumerate(rows)}
    required_links = {(indices[start], indices[stop]) for start, stop in pairwise(paths[0])}
    return np.frombuffer(b"".join(rows), bool).reshape(len(rows), -1), required_links


def compute_gaps(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the gap after each interval but the last, between all those so far and all later ones.

    An overlap is negative.
    """
    return np.minimum.accumulate(left[::-1])[::-1][1:] - np.maximum.accumulate(right)[:-1]


def _find_candidates(
    pieces: Sequence[Piece],
    cut_strokes: Sequence[_CutStroke],
    boundaries: BoolArray,
    required_links: set[tuple[int, int]],
    line_height: float,
) -> Iterator[Candidate]:
    """Yield the plausible groups between nested boundaries, in order of their start."""
    left_sets = [frozenset(np.flatnonzero(row).tolist()) for row in boundaries]
    intervals = [(float(piece.stroke.min_corner[0]), float(piece.stroke.max_corner[0])) for piece in pieces]
    links = {(0, len(boundaries) - 1), *required_links}
    for start, left_set in enumerate(left_sets):
        for stop in range(start + 1, len(left_sets)):
            if len(left_sets[stop]) - len(left_set) > MAX_SYMBOL_PIECES:
                break
            if left_set < left_sets[stop]:
                links.add((start, stop))

    for start, stop in sorted(links):
        indices = sorted(left_sets[stop] - left_sets[start])
        members = [pieces[index] for index in indices]
        stroke_count = len({piece.stroke_index for piece in members})
        is_required = (start, stop) in required_links or stroke_count == 1 == len(cut_strokes)
        if not is_required:
            if stroke_count > MAX_SYMBOL_STROKES and len(members) < len(pieces):
                continue
            if not _is_compact([intervals[index] for index in indices], line_height):
                continue
        candidate = _build_candidate(start, stop, members, cut_strokes, line_height)
        # A speck beside a single piece is already a candidate of its own.
        if is_required or not candidate.specks or len(members) - len(candidate.specks) > 1:
            yield candidate


def _is_compact(intervals: list[tuple[float, float]], line_height: float) -> bool:
    """Return whether horizontal `intervals` are close enough to each other to be one symbol."""
    (left, right), *others = sorted(intervals)
    for next_left, next_right in others:
        if next_left - right > MAX_INNER_GAP * line_height:
            return False
        right = max(right, next_right)
    return not others or right - left <= MAX_SYMBOL_WIDTH * line_height


def _build_candidate(
    start: int, stop: int, members: Sequence[Piece], cut_strokes: Sequence[_CutStroke], line_height: float
) -> Candidate:
    indices_by_stroke = {}
    cut_count = 0
    for stroke_index, stroke_pieces in groupby(members, key=lambda piece: piece.stroke_index):
        part_indices = [piece.part_index for piece in stroke_pieces]
        cut_stroke = cut_strokes[stroke_index]
        indices_by_stroke[cut_stroke.join_parts(part_indices[0], part_indices[-1] + 1)] = stroke_index
        cut_count += (part_indices[0] > 0) + (part_indices[-1] + 1 < cut_stroke.part_count)
    group = tuple(indices_by_stroke)
    has_body = len(group) > 1 and max(stroke.extent for stroke in group) >= MIN_BODY_EXTENT * line_height
    body = remove_specks(group) if has_body else group
    strokes = tuple(stroke for stroke in group if stroke in body)
    specks = tuple(stroke for stroke in group if stroke not in body)
    return Candidate(start, stop, strokes, specks, tuple(indices_by_stroke[stroke] for stroke in strokes), cut_count)
