import re

import numpy as np
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from nbgui.digits.features import FEATURE_NAMES, extract_edge_features
from nbgui.ui.digits.feature_images import format_probability, render_edges
from tests.support.samples import load_mnist_test

FRACTION_PATTERN = r"\((\S+) \+ (\S+)\) / \((\S+) \+ (\S+)\) = (\S+)$"


@pytest.mark.parametrize(
    ("model_name", "views", "subtitle"),
    [
        ("Textbook", [], "The model scores this view."),
        ("Styles", ["Closest style"], "The model scores Closest style, not this view."),
        ("Edges", ["Closest style", "Edge features"], "The model scores Edge features, not this view."),
    ],
)
@pytest.mark.slow
def test_every_model_shows_ten_heatmaps_that_match_their_fractions(draw_page, model_name, views, subtitle):
    draw_page.select_model(model_name)
    heatmaps = draw_page.heatmaps
    assert draw_page.strip.title_label.accessibleName() == "P_xy = P(pixel on | digit)"
    assert draw_page.strip.subtitle_label.text() == subtitle
    assert (list(heatmaps.captions), heatmaps.get_tile_rect(9).width() >= 100) == (list("0123456789"), True)
    assert [view for view in ("Closest style", "Edge features") if draw_page.is_shown(view)] == views
    for index, view in enumerate([None, *views]):
        if view:
            draw_page.click_button(view)
        readout = draw_page.hover_pixel(heatmaps, 4, 12, 10 + index)
        on_count, alpha, image_count, double_alpha, probability = (
            float(text.replace(",", "")) for text in re.search(FRACTION_PATTERN, readout).groups()
        )
        assert probability == pytest.approx((on_count + alpha) / (image_count + double_alpha), rel=5e-3)
        if view != "Edge features":
            assert probability == pytest.approx(heatmaps.images[4][12, 10 + index], rel=5e-3)
    assert draw_page.strip.subtitle_label.text().startswith("The model scores this view")


def test_hover_highlights_same_pixel_in_every_view(draw_page):
    draw_page.select_model("Textbook")
    draw_page.controller.show_image(load_mnist_test().pixels[0], "7")
    readout = draw_page.hover_pixel(draw_page.heatmaps, 0, 14, 14)
    on_count = draw_page.state.model.feature_counts[0, 14 * 28 + 14]
    assert readout.startswith(f"Pixel 14, 14 in 0: ({on_count} + 1) / (5,923 + 2) = ")
    draw_page.hover_cell(20.5, 8.5)
    assert draw_page.strip.readout_label.text().startswith("Pixel 8, 20 in 7: ")
    assert np.argwhere(draw_page.heatmaps.highlight).tolist() == [[8, 20]]
    assert np.unique(np.argwhere(draw_page.evidence_map.highlight) // 3, axis=0).tolist() == [[8, 20]]
    center = draw_page.canvas.get_highlight_path().boundingRect().center()
    assert center.toTuple() == pytest.approx(draw_page.map_cell(20.5, 8.5).toTuple())
    QApplication.sendEvent(draw_page.canvas, QEvent(QEvent.Type.Leave))
    assert (draw_page.heatmaps.highlight, draw_page.strip.subtitle_label.isVisible()) == (None, True)


@pytest.mark.slow
def test_log_scale_and_impossible_pixels(draw_page):
    draw_page.select_model("Textbook")
    draw_page.set_value("Log scale", True)
    assert (draw_page.heatmaps.colormap.is_logarithmic, draw_page.heatmaps.impossible) == (True, None)
    draw_page.controller.models.retrain_model(alpha=0)
    draw_page.wait_for_jobs()
    expected = draw_page.state.model.feature_counts.reshape(10, 28, 28) == 0
    assert np.array_equal(draw_page.heatmaps.impossible, expected)
    draw_page.controller.show_image(np.eye(28, dtype=bool), "")
    assert (draw_page.prediction_text, draw_page.warning_text) == ("No class", "Impossible under every class.")
    assert draw_page.evidence_map.values[0, 0] == 10
    draw_page.show_page("Calculation")
    assert "nan" not in str(draw_page.get_table_cells("Counts")).lower()


@pytest.mark.slow
def test_edge_view_shows_closest_style_and_selects_edge(draw_page):
    draw_page.draw_digit("3")
    draw_page.click_button("Edge features")
    state = draw_page.state
    probabilities = state.model.counted_likelihood.compute_probabilities(state.prediction.best_components[8])
    image = draw_page.heatmaps.images[8]
    assert image == pytest.approx(render_edges(probabilities, len(image)))
    draw_page.click_pixel(draw_page.heatmaps, 8, 14, 14)
    assert re.fullmatch("edge . 7, 7", FEATURE_NAMES[draw_page.state.counted_feature])
    assert (draw_page.current_page, draw_page.state.focus_class) == ("Calculation", 8)
    draw_page.select_model("Textbook")
    assert FEATURE_NAMES[draw_page.state.counted_feature] == "pixel 14, 14"
    assert draw_page.heatmaps.images[8].shape == (28, 28)


def test_dash_runs_along_its_edge():
    image = np.zeros((1, 28, 28), np.float32)
    image[0, :, 12:16] = 1
    middle_rows = render_edges(extract_edge_features(image)[0], 140)[50:90]
    assert middle_rows.max() == 1
    assert (middle_rows.min(axis=0) > 0.5).any()
    assert not (middle_rows[:, 50:90].min(axis=1) > 0).any()


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0, "0"), (1, "1"), (0.40464, "0.405"), (3.71e-6, "0.00000371"), (0.999831, "0.99983")],
)
def test_format_probability(probability, expected):
    assert format_probability(probability) == expected
