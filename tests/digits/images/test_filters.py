import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from nbgui.digits.images.filters import (
    apply_gaussian_filter,
    apply_median_filter,
    close_array,
    compute_euclidean_distances,
    compute_otsu_threshold,
    compute_taxicab_distances,
    count_touched_margins,
    dilate_array,
    erode_array,
    estimate_stroke_width,
    label_components,
)

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=12)
ODD_SIZES = st.integers(0, 15).map(lambda radius: 2 * radius + 1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(np.uint8, SHAPES), st.tuples(ODD_SIZES, ODD_SIZES))
def test_morphology_matches_scipy(values, window):
    assert np.array_equal(dilate_array(values, window), ndimage.maximum_filter(values, window))
    assert np.array_equal(erode_array(values, window), ndimage.minimum_filter(values, window))
    assert np.array_equal(close_array(values, window), ndimage.grey_closing(values, window))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(SHAPES, st.floats(0, 1), st.booleans())
def test_labeling_matches_scipy(shape, density, diagonal):
    mask = np.random.default_rng(0).random(np.multiply(shape, 3)) < density
    labeling = label_components(mask, diagonal=diagonal)
    expected_labels, count = ndimage.label(mask, np.ones((3, 3)) if diagonal else None)
    assert np.array_equal(labeling.labels, expected_labels)
    assert [labeling.get_box(index) for index in range(count)] == ndimage.find_objects(expected_labels)
    assert labeling.areas.tolist() == np.bincount(expected_labels.ravel())[1:].tolist()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(arrays(bool, SHAPES))
def test_distances_match_scipy(mask):
    padded = np.pad(mask, 1)
    assert np.array_equal(compute_taxicab_distances(padded), ndimage.distance_transform_cdt(padded, "taxicab"))
    assert np.allclose(compute_euclidean_distances(mask), ndimage.distance_transform_edt(padded)[1:-1, 1:-1])


def test_smoothing_matches_scipy():
    values = np.random.default_rng(0).random((9, 14), np.float32)
    assert np.array_equal(apply_median_filter(values, 5), ndimage.median_filter(values, 5))
    assert np.allclose(apply_gaussian_filter(values, 0.8), ndimage.gaussian_filter(values, 0.8))


def test_otsu_threshold_separates_two_modes():
    values = np.random.default_rng(0).normal([[50], [200]], 5, (2, 500))
    assert compute_otsu_threshold(values) == pytest.approx(125, abs=5)


def test_stroke_width_ignores_blot():
    mask = np.zeros((100, 200), bool)
    mask[10:16] = True
    mask[40:80, 40:80] = True
    assert estimate_stroke_width(mask) == 6


def test_count_touched_margins():
    mask = np.zeros((100, 100), bool)
    mask[7:93, 50] = True
    assert count_touched_margins(mask) == 0
    mask[50, 6:94] = True
    assert count_touched_margins(mask) == 2
