from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from nbgui.digits.inference import predict_image
from nbgui.digits.rasterization import BoundingBox, Stroke, normalize_strokes
from nbgui.ui.digits.draw_explanation import REGION_RADIUS, find_decisive_region
from nbgui.ui.digits.draw_state import Symbol, create_feature_mask
from tests.support.driving import click_point
from tests.support.samples import load_mnist_test, load_shipped_model, make_digit_strokes


def create_two_class_model(first_template, second_template):
    return replace(
        load_shipped_model("textbook"),
        classes=("a", "b"),
        feature_counts=np.array([first_template, second_template]).reshape(2, -1) * 50,
        sample_counts=np.array([50, 50]),
        component_classes=np.arange(2),
    )


@pytest.mark.parametrize("name", ["styles", "edges"])
def test_decisive_region_sums_evidence_map(name):
    prediction = predict_image(load_shipped_model(name), normalize_strokes(make_digit_strokes("7")))
    region = find_decisive_region(prediction, 2)
    rows, columns = np.indices((28, 28))
    is_inside = np.hypot(rows - region.row, columns - region.column) <= REGION_RADIUS
    assert region.log_odds == pytest.approx(prediction.compute_evidence(2).pixel_map[is_inside].sum())
    assert f"({region.log_odds:+.1f} inside the ring)" in region.description


def test_description_names_region_where_classes_differ():
    ring = np.zeros((28, 28), bool)
    ring[4:24, 4:24] = True
    ring[7:21, 7:21] = False
    broken_ring = ring.copy()
    broken_ring[18:24, 4:7] = False
    model = create_two_class_model(ring, broken_ring)
    description = find_decisive_region(predict_image(model, ring), None).description
    assert description.startswith("The stroke at the bottom left counts most")
    description = find_decisive_region(predict_image(model, broken_ring), None).description
    assert description.startswith("The gap at the bottom left")
    assert description.endswith("a usually has ink there.")
    assert find_decisive_region(predict_image(create_two_class_model(ring, ring), ring), None) is None


def test_impossible_pixel_is_decisive():
    model = load_shipped_model("textbook")
    prediction = predict_image(replace(model, config=replace(model.config, alpha=0)), load_mnist_test().pixels[0])
    contrast_class = int(np.flatnonzero(np.isinf(prediction.explanation.joint))[0])
    region = find_decisive_region(prediction, contrast_class)
    assert model.feature_counts[contrast_class, region.row * 28 + region.column] == 0
    assert region.description.startswith(f"No {contrast_class} in training was inked")


@pytest.mark.parametrize("custom_symbols", [False, True])
def test_unaligned_image_overlaps_drawing(custom_symbols):
    model = load_shipped_model("edges")
    model = replace(model, config=replace(model.config, custom_symbols=custom_symbols))
    strokes = [Stroke(stroke.points @ [[0.6, 0], [-0.4, 1]] + (12, 0)) for stroke in make_digit_strokes("2")]
    symbol = Symbol(strokes, BoundingBox.from_strokes(strokes), "2", predict_image(model, normalize_strokes(strokes)))
    unaligned = symbol.unalign_values(symbol.prediction.preprocessed_image)[1::3, 1::3] >= 0.5
    drawn = symbol.prediction.image >= 0.5
    assert (unaligned & drawn).sum() / (unaligned | drawn).sum() > 0.7


@pytest.mark.slow
def test_displayed_bars_sum_to_displayed_log_odds(draw_page):
    draw_page.draw_digit("3")
    draw_page.select_item("Contrast class", "9")
    for model_name in ("Textbook", "Styles", "Edges"):
        draw_page.select_model(model_name)
        *rows, (_, total) = draw_page.explanation.bars.get_rows()
        log_posteriors = np.round(draw_page.posterior_bars.log_posteriors, 1)
        assert sum(value for _, value in rows) == pytest.approx(total)
        assert total == pytest.approx(log_posteriors[3] - log_posteriors[9])


@pytest.mark.slow
def test_evidence_lies_under_painted_stroke(draw_page):
    draw_page.draw_digit("7", 0.3, 0.6, 0.1)
    evidence_map = draw_page.evidence_map
    image = evidence_map.grab().toImage()
    bottom = int(evidence_map.get_tile_rect(0).bottom())
    points = [QPointF(x, y) for x in range(0, evidence_map.width(), 3) for y in range(0, bottom, 3)]
    stroke_points = [point for point in points if max(image.pixelColor(point.toPoint()).getRgb()[:3]) < 60]
    assert len(stroke_points) > 30
    pixels = draw_page.state.prediction.pixels
    assert np.mean([pixels[evidence_map.find_scored_pixel(point)] for point in stroke_points]) > 0.9
    expected = evidence_map.find_scored_pixel(stroke_points[0])
    click_point(evidence_map.viewport(), stroke_points[0])
    assert (draw_page.state.focus.pixel, draw_page.current_page) == (expected, "Calculation")


def test_every_pixel_of_stretched_digit_can_be_highlighted():
    strokes = [Stroke(np.array([[14.0, 5], [14, 22]]))]
    prediction = predict_image(load_shipped_model("edges"), normalize_strokes(strokes))
    symbol = Symbol(strokes, BoundingBox.from_strokes(strokes), "1", prediction)
    for column in np.flatnonzero(prediction.pixels[14]):
        rows, columns = np.nonzero(symbol.unalign_mask(create_feature_mask(14 * 28 + column)))
        assert len(rows)
        assert prediction.image[rows // 3, columns // 3].min() > 0
