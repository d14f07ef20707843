import numpy as np
import pytest

from nbgui.digits.numbers import recognize_line
from nbgui.formatting import format_percent
from nbgui.ui.digits.draw_prediction import PredictionLabel
from tests.support.driving import click_point
from tests.support.samples import load_mnist_test, load_shipped_model


@pytest.mark.slow
def test_headline_probability_equals_top_bar(draw_page):
    draw_page.select_model("Styles")
    probabilities = set()
    for image in load_mnist_test().pixels[:70]:
        draw_page.controller.show_image(image, "")
        if not draw_page.state.prediction.is_unusual:
            probability = draw_page.posterior_bars.get_rows()[draw_page.posterior_bars.top_class].probability_text
            probabilities.add(probability)
            assert draw_page.probability_text == f"probability {probability}"
    assert len(probabilities) > 3


def test_number_probability_is_that_of_whole_line(draw_page):
    draw_page.draw_number("2027")
    expected = recognize_line(draw_page.state.model, draw_page.strokes).confidence
    assert draw_page.probability_text == f"probability {format_percent(expected)}"


@pytest.mark.slow
def test_textbook_log_posteriors_stand_beside_other_models(draw_page):
    image = load_mnist_test().pixels[15]
    draw_page.controller.show_image(image, "5")
    (expected,) = load_shipped_model("textbook").compute_log_posterior(image[None])
    texts = [row.reference_text for row in draw_page.posterior_bars.get_rows()]
    assert [float(text.replace("−", "-")) for text in texts] == pytest.approx(expected, abs=0.051)
    assert (draw_page.prediction_text, draw_page.warning_text) == ("5", "")
    assert draw_page.notes_text == f"True label 5 · Textbook predicts {expected.argmax()}"
    draw_page.select_model("Textbook")
    assert (draw_page.posterior_bars.reference, draw_page.notes_text) == (None, "True label 5")
    assert "84" in draw_page.warning_text
    assert draw_page.get_teach_titles() == []


def test_unusual_drawing_gets_no_confident_bar(draw_page):
    draw_page.controller.show_image(np.indices((28, 28)).sum(axis=0) % 8 < 3, "")
    assert (draw_page.warning_text, draw_page.probability_text) == ("Unlike any digit.", "best guess")
    assert (draw_page.posterior_bars.is_unusual, draw_page.heatmaps.marked) == (True, {})


@pytest.mark.slow
def test_click_on_bar_selects_contrast_class(draw_page):
    draw_page.draw_digit("3")
    bars = draw_page.posterior_bars
    assert bars.contrast_class == draw_page.state.prediction.explanation.ranking[1]
    click_point(bars, bars.get_row_rect(6, 10).center())
    assert draw_page.explanation.selector.combo_box.currentText() == "6"
    assert draw_page.evidence_map.values == pytest.approx(draw_page.state.prediction.compute_evidence(6).pixel_map)
    draw_page.show_page("Calculation")
    assert draw_page.calculation.panel.running_totals.totals.class_indices[:2] == [3, 6]


@pytest.mark.parametrize("text", ["7", "20270", "1234567 7654321 1234567 7654321", "a very long name of a class"])
def test_long_prediction_is_not_clipped(app, text):
    label = PredictionLabel()
    label.setText(text)
    label.resize(180, label.fontMetrics().height())
    rects = label.get_character_rects()
    assert len(rects) == len(text.replace(" ", ""))
    assert all(label.rect().toRectF().adjusted(-3, -3, 3, 3).contains(rect) for rect in rects)
