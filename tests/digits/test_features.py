import numpy as np
import pytest

from nbgui.digits.features import (
    DIRECTION_ARROWS,
    distribute_edge_terms,
    extract_edge_features,
    extract_pixel_features,
    reshape_edge_features,
)


def test_pixel_is_on_from_half_intensity():
    image = np.zeros((1, 28, 28))
    image[0, 1, 2:4] = 0.49, 0.5
    assert np.flatnonzero(extract_pixel_features(image)).tolist() == [31]


@pytest.mark.parametrize(("arrow", "x", "y"), [("→", 1, 0), ("↓", 0, 1), ("↙", -1, 1), ("↖", -1, -1), ("↑", 0, -1)])
def test_edge_direction_is_that_of_intensity_gradient(arrow, x, y):
    rows, columns = np.mgrid[-14:14, -14:14]
    edges = reshape_edge_features(extract_edge_features((x * columns + y * rows >= 0)[None]))
    assert np.flatnonzero(edges[:, 7, 7]).tolist() == [DIRECTION_ARROWS.index(arrow)]


def test_edge_term_is_divided_among_its_four_pixels():
    terms = np.zeros((8, 14, 14))
    terms[[1, 6], 3, 5] = 3, 5
    pixel_map = distribute_edge_terms(terms.ravel())
    assert pixel_map[6:8, 10:12].tolist() == [[2, 2], [2, 2]]
    assert pixel_map.sum() == 8
