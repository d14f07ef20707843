import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgui.digits.rasterization import Stroke
from nbgui.digits.segmentation import Segmenter, compute_gaps, estimate_line_height
from tests.support.lines import convert_to_components, make_line_strokes, make_stroke
from tests.support.samples import load_shipped_model, make_digit_strokes


def build_lattice(strokes):
    return Segmenter(load_shipped_model("edges")).build_lattice(strokes)


def find_groups(strokes):
    return {candidate.stroke_indices for candidate in build_lattice(strokes).candidates}


def test_gaps_are_between_all_earlier_and_all_later_intervals():
    assert compute_gaps(np.array([0, 2, 7, 6]), np.array([5, 3, 8, 9])).tolist() == [-3, 1, -2]


@pytest.mark.parametrize("text", ["7", "1/2", "-0,5", "1:1", "8"])
def test_line_height_is_digit_height(text):
    assert estimate_line_height(make_line_strokes(text, height=30)) == pytest.approx(30, rel=0.05)


def test_wide_gap_is_never_inside_candidate():
    strokes = [make_stroke((x, 0), (x, 20)) for x in (0, 9, 20)]
    assert find_groups(strokes) == {(0,), (1,), (2,), (0, 1)}


def test_stroke_order_groups_overlapping_digits():
    body = make_stroke((3, 0), (1, 9), (9, 10), (9, 19), (0, 20))
    bar = make_stroke((6, 0), (34, -2))
    upright = make_stroke((12, 3), (12, 22))
    assert (0, 1) in find_groups([body, bar, upright])
    assert (0, 2) not in find_groups([body, upright, bar])


def test_speck_between_strokes_of_digit_is_set_aside():
    left, right = make_digit_strokes("4")
    speck = make_stroke((15.5, -6))
    (candidate,) = (candidate for candidate in build_lattice([left, speck, right]).candidates if candidate.specks)
    assert (candidate.strokes, candidate.specks) == ((left, right), (speck,))


def test_only_component_of_several_digits_is_cut():
    touching = [*make_digit_strokes("3", 20, 0, 0), *make_digit_strokes("0", 20, 12, 0)]
    components = convert_to_components([*touching, *make_digit_strokes("7", 20, 40, 0)])
    joined, seven = sorted(components, key=lambda component: component.min_corner[0])
    pieces = build_lattice([joined, seven]).pieces
    assert pieces[-1].stroke is seven
    assert len(pieces) > 3
    assert sum(len(piece.stroke.points) for piece in pieces[:-1]) == len(joined.points)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_candidates_join_nested_boundaries_and_form_path(seed, stroke_count):
    rng = np.random.default_rng(seed)
    lattice = build_lattice([Stroke(rng.uniform(0, 15, (3, 2)) + rng.uniform(0, [50, 5])) for _ in range(stroke_count)])
    reachable = {0}
    for candidate in lattice.candidates:
        assert (lattice.boundaries[candidate.start] <= lattice.boundaries[candidate.stop]).all()
        if candidate.start in reachable:
            reachable.add(candidate.stop)
    assert not lattice.boundaries[0].any()
    assert lattice.boundaries[max(reachable)].all()
