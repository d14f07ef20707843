import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbgui.digits.layout import (
    FEATURE_NAMES,
    KNOT_COUNT,
    LAYOUT_CLASSES,
    SLOT_COUNT,
    SPACE_COLUMN,
    LayoutModel,
    extract_layout_features,
    find_eligible_classes,
    load_layout_model,
)
from nbgui.digits.segmentation import Segmenter
from tests.support.lines import convert_to_components, make_stroke
from tests.support.samples import load_shipped_model

# Two upright strokes, 20 cells tall, with a short slanted stroke between them.
STROKES = [make_stroke((0, 0), (0, 20)), make_stroke((8, 16), (5, 20)), make_stroke((20, 0), (20, 20))]


def extract_features(strokes, stroke_indices):
    lattice = Segmenter(load_shipped_model("edges")).build_lattice(strokes)
    row = [candidate.stroke_indices for candidate in lattice.candidates].index(stroke_indices)
    return dict(zip(FEATURE_NAMES, extract_layout_features(lattice)[row], strict=True))


def test_features_are_relative_to_neighbors_and_line_height():
    expected = {
        "height": 0.2,
        "width": 0.15,
        "top": 0.8,
        "bottom": 0,
        "center": 0.4,
        "slant": math.atan(3 / 4),
        "gap before": 0.25,
        "gap after": 0.6,
        "advance": 0.325,
        "distance after": math.sqrt(0.6),
        "path length": 1.25,
        "stroke count": 1,
    }
    features = extract_features(STROKES, (1,))
    assert {name: features[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_features_of_missing_neighbor_are_nan():
    features = extract_features(STROKES, (0, 1))
    assert np.isnan([features["gap before"], features["center against previous"], features["distance before"]]).all()
    assert [features["stroke count"], features["smallest stroke"], features["stroke separation"]] == pytest.approx(
        [2, 0.2, 0.5], abs=1e-3
    )


def test_component_is_measured_along_its_center_line():
    components = sorted(convert_to_components(STROKES, pen_width=2), key=lambda component: component.min_corner[0])
    features = extract_features(components, (1,))
    assert [features["height"], features["gap before"]] == pytest.approx([0.2, 0.25], abs=0.04)


@pytest.mark.parametrize(("height", "expected"), [(-1, 0), (0.5, 2.75), (2, KNOT_COUNT - 1), (9, 11), (np.nan, 12)])
def test_terms_interpolate_between_knots(height, expected):
    tables = np.zeros((len(FEATURE_NAMES), SLOT_COUNT, SPACE_COLUMN + 1))
    tables[FEATURE_NAMES.index("height")] = np.arange(SLOT_COUNT)[:, None]
    terms = LayoutModel(tables, np.zeros(0)).compute_terms(np.full((1, len(FEATURE_NAMES)), float(height)))
    assert_allclose(terms.sum(axis=1), expected)


@pytest.mark.parametrize(("extent", "stroke_count", "expected"), [(0.2, 1, 7), (0.4, 1, 6), (0.2, 2, 6), (1, 4, 1)])
def test_only_small_single_stroke_may_be_speck(extent, stroke_count, expected):
    values = {"size": math.sqrt(extent), "stroke count": stroke_count}
    (is_eligible,) = find_eligible_classes(np.array([[values.get(name, 0) for name in FEATURE_NAMES]]))
    assert is_eligible.tolist() == [index < expected for index in range(len(LAYOUT_CLASSES))]


@pytest.mark.parametrize("for_components", [False, True])
def test_shipped_tables_are_distributions(for_components):
    assert_allclose(np.exp(load_layout_model(for_components).tables[..., :SPACE_COLUMN]).sum(axis=1), 1, atol=1e-5)
