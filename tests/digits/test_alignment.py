import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbgui.digits.alignment import (
    DIGIT_STANDARD_DEVIATION,
    PIXEL_COORDINATES,
    SYMBOL_WARP_COUNT,
    align_symbols,
    compute_deskew_matrix,
    deskew_images,
    map_points_to_aligned_symbol,
    sample_bilinear,
    warp_symbols,
)
from nbgui.digits.rasterization import Stroke, rasterize_strokes

TRIANGLE = np.array([[0, 10], [5, 0], [10, 10], [0, 10.0]])
SLASH = [[20, 4], [8, 24]]


def rasterize_path(points):
    return rasterize_strokes([Stroke(np.array(points, float))])


def test_deskewed_slash_is_upright_centered_and_of_standard_size():
    (image,) = deskew_images(rasterize_path(SLASH)[None])
    points = np.array(np.meshgrid(PIXEL_COORDINATES, PIXEL_COORDINATES)).reshape(2, -1)
    covariance = np.cov(points, aweights=image.ravel())
    assert_allclose([*np.average(points, axis=1, weights=image.ravel()), covariance[0, 1]], 0, atol=0.3)
    assert covariance[1, 1] ** 0.5 == pytest.approx(DIGIT_STANDARD_DEVIATION, abs=0.2)


def test_deskew_matrix_maps_points_onto_deskewed_strokes():
    points = Stroke(np.array([[9, 8], [21, 8], [10, 22.0]])).resample_points(1)
    image = rasterize_path(points)
    x, y, _ = (compute_deskew_matrix(image) @ np.column_stack([points, np.ones(len(points))]).T).astype(int)
    assert deskew_images(image[None])[0, y, x].min() > 0.6


def test_bilinear_sampling_reproduces_linear_function_and_pads_with_zero():
    image = 2 * PIXEL_COORDINATES + 3 * PIXEL_COORDINATES[:, None]
    samples = sample_bilinear(image[None], np.array([[[1.25, 40]]]), np.array([[[-2.75, 0]]]))
    assert_allclose(samples, [[[2 * 1.25 - 3 * 2.75, 0]]])


def test_symbol_alignment_removes_position_and_size():
    images = np.array([rasterize_path(TRIANGLE * 1.5 + 2), rasterize_path(TRIANGLE * 2 + 6)])
    assert np.corrcoef(images.reshape(2, -1))[0, 1] < 0.4
    assert np.corrcoef(align_symbols(images).reshape(2, -1))[0, 1] > 0.9


def test_symbol_alignment_keeps_slant():
    (image,) = align_symbols(rasterize_path(SLASH)[None])
    assert np.corrcoef(np.nonzero(image > 0.5))[0, 1] < -0.7


def test_symbol_alignment_spreads_dense_strokes():
    image = rasterize_strokes([Stroke(np.array([[x, 4], [x, 24.0]])) for x in (4, 8, 24)])
    first, second, third = map_points_to_aligned_symbol(image, np.array([[4, 14], [8, 14], [24, 14.0]]))[:, 0]
    assert (second - first) / (third - first) > 0.23  # 0.2 before alignment


def test_mapped_points_lie_on_aligned_symbol():
    points = Stroke(TRIANGLE * [1.2, 2] + 4).resample_points(1)
    image = rasterize_path(points)
    x, y = map_points_to_aligned_symbol(image, points).astype(int).T
    is_inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < 28)
    assert is_inside.mean() > 0.8
    assert align_symbols(image[None])[0, y[is_inside], x[is_inside]].min() > 0.5


def test_first_symbol_warp_is_identity_and_others_are_distinct():
    image = rasterize_path(TRIANGLE * 2 + 4)
    copies = warp_symbols(image[None].repeat(SYMBOL_WARP_COUNT, axis=0), np.arange(SYMBOL_WARP_COUNT))
    assert_allclose(copies[0], image)
    assert len({copy.tobytes() for copy in copies}) == SYMBOL_WARP_COUNT
