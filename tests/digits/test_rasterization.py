import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from nbgui.digits.rasterization import (
    PEN_WIDTH,
    BoundingBox,
    Stroke,
    compute_normalization_matrix,
    convert_image_to_strokes,
    convert_mask_to_stroke,
    erase_strokes,
    limit_strokes,
    normalize_strokes,
    rasterize_strokes,
    remove_specks,
)
from tests.support.lines import make_stroke
from tests.support.samples import DIGIT_STROKES, make_digit_strokes


def test_resampled_points_are_evenly_spaced_along_corner():
    stroke = make_stroke((0, 0), (3, 0), (3, 3))
    assert stroke.length == 6
    assert_allclose(stroke.resample_points(1.6), [(0, 0), (1.5, 0), (3, 0), (3, 1.5), (3, 3)])


def test_bounding_box_covers_all_strokes():
    box = BoundingBox.from_strokes([make_stroke((1, 5), (2, 3)), make_stroke((7, 4))])
    assert (box, box.width, box.height) == ((1, 3, 7, 5), 6, 2)


def test_component_width_is_that_of_diagonal_ribbon():
    y, x = np.mgrid[:200, :200]
    stroke = convert_mask_to_stroke(np.abs(y - x / 2 - 50) < 5.6, pixel_size=0.5)
    assert stroke.width == pytest.approx(5, rel=0.1)


def test_rasterized_line_has_pen_width():
    image = rasterize_strokes([make_stroke((4, 14), (24, 14))])
    assert image[:, 14].sum() == pytest.approx(PEN_WIDTH, abs=0.1)
    assert not image[:12].any()


@given(st.sampled_from(sorted(DIGIT_STROKES)), st.floats(3, 100), st.floats(-50, 50), st.floats(-50, 50))
def test_normalized_digit_is_centered_and_twenty_cells_tall(digit, size, left, top):
    image = normalize_strokes(make_digit_strokes(digit, size, left, top))
    center = [np.average(np.arange(28), weights=image.sum(axis=axis)) for axis in (0, 1)]
    assert_allclose(center, 14, atol=0.15)
    assert image.max(axis=1).sum() == pytest.approx(20, abs=0.8)


def test_dot_is_not_enlarged():
    assert 3 < normalize_strokes([make_stroke((3, 3))]).sum() < 8


def test_normalization_matrix_maps_points_onto_normalized_strokes():
    strokes = make_digit_strokes("7", 11, 2, 13)
    points = strokes[0].resample_points(1)
    x, y, _ = (compute_normalization_matrix(strokes) @ np.column_stack([points, np.ones(len(points))]).T).astype(int)
    assert normalize_strokes(strokes)[y, x].min() > 0.6


def test_remove_specks_keeps_dots_near_digit():
    line = make_stroke((10, 0), (10, 20))
    near = make_stroke((12, 10))
    assert remove_specks([near, line, make_stroke((13, 10))]) == [line, near]


def test_remove_specks_keeps_dashed_digit():
    strokes = [make_stroke((0, 0), (10, 0)), *(make_stroke((10, y), (10, y + 1)) for y in range(3, 70, 3))]
    assert remove_specks(strokes) == strokes


def test_eraser_cuts_stroke_in_two():
    left, right = erase_strokes([make_stroke((2, 14), (26, 14))], make_stroke((14, 2), (14, 26)), 3)
    assert_allclose([*left.points[[0, -1], 0], *right.points[[0, -1], 0]], [2, 11, 17, 26], atol=0.3)


def test_eraser_removes_pixels_of_component():
    strokes = erase_strokes(convert_image_to_strokes(np.ones((28, 28))), make_stroke((14, 14)), 3)
    assert len(strokes) == 1
    assert 784 - rasterize_strokes(strokes).sum() == pytest.approx(np.pi * 9, abs=1)


@pytest.mark.parametrize(("stroke_count", "expected_count"), [(48, 48), (49, 1)])
def test_limit_strokes_merges_without_changing_image(stroke_count, expected_count):
    strokes = tuple(Stroke(points) for points in np.random.default_rng(0).uniform(2, 12, (stroke_count, 2, 2)))
    assert len(limit_strokes(strokes)) == expected_count
    assert_allclose(rasterize_strokes(limit_strokes(strokes)), rasterize_strokes(strokes))
