"""Punctuation, specks and second readings on the canvas."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

from nbgui.digits.layout import FEATURE_NAMES
from nbgui.digits.numbers import LinePrediction
from nbgui.formatting import format_percent
from nbgui.ui.theme import get_colors


@pytest.mark.slow
def test_punctuation_is_drawn_with_plain_clicks_and_strokes(draw_page):
    texts = ["3.14", "-27", "0,5", "1/2", "2:30", "2 3"]
    predictions = []
    for text in texts:
        draw_page.controller.clear_canvas()
        draw_page.draw_line(text)
        predictions.append(draw_page.prediction_text)
    assert predictions == texts


def test_click_between_digits_makes_point(draw_page):
    draw_page.draw_digit("2", 0.3, 0.1, 0.3)
    draw_page.draw_digit("5", 0.3, 0.5, 0.3)
    first, second = (symbol.box for symbol in draw_page.state.symbols)
    strokes = draw_page.strokes
    position = (first.right + second.left) / 2, first.bottom
    draw_page.click_cell(*position, Qt.KeyboardModifier.ShiftModifier)
    for x, y in ((second.right + 1, 1), (27.5, first.bottom), (0.5, first.bottom)):
        draw_page.click_cell(x, y)
    assert draw_page.strokes == strokes
    assert draw_page.state.is_punctuation_position((second.right + 2, second.bottom))
    draw_page.click_cell(*position)
    assert draw_page.prediction_text == "2.5"
    draw_page.click_symbol(0)
    draw_page.click_cell(*position)
    assert (draw_page.prediction_text, draw_page.state.selected_index) == ("2.5", 1)


@pytest.mark.slow
def test_punctuation_is_explained_by_size_and_position(draw_page):
    draw_page.draw_line("3.14")
    draw_page.click_symbol(1)
    bars = draw_page.posterior_bars
    assert (bars.classes[bars.top_class], bars.reference) == ("point", None)
    assert draw_page.explanation.selector.question_label.text() == "Why point rather than"
    *rows, (_, total) = draw_page.explanation.bars.get_rows()
    assert rows[1][0] in FEATURE_NAMES
    assert sum(dict(rows).values()) == pytest.approx(total)
    assert not draw_page.evidence_map.isVisible()
    assert not draw_page.controller.can_teach
    draw_page.show_page("Calculation")
    assert not draw_page.is_shown("Counts")
    assert draw_page.calculation.panel.bayes_rule.table.get_cell_grid().header[1] == "point"
    draw_page.select_model("Styles")
    draw_page.click_symbol(3)
    assert (bars.classes[bars.top_class], draw_page.is_shown("Counts")) == ("4", True)


def test_ignored_speck_is_gray(draw_page):
    draw_page.draw_digit("7")
    draw_page.click_cell(2.5, 1.5, Qt.KeyboardModifier.ShiftModifier)
    assert (draw_page.prediction_text, draw_page.notes_text.split(" · ")[0]) == ("7", "1 speck ignored")
    image = draw_page.canvas.grab().toImage()
    speck_color = image.pixelColor(draw_page.map_cell(2.5, 1.5).toPoint())
    stroke_color = image.pixelColor(draw_page.map_cell(*draw_page.strokes[0].points[0]).toPoint())
    assert stroke_color == QColor(get_colors().text)
    assert speck_color.lightness() > stroke_color.lightness() + 60
    assert speck_color.hslSaturation() < 60


@pytest.mark.slow
def test_second_reading_is_one_click_away(draw_page):
    draw_page.draw_digit("7")
    assert not draw_page.is_shown("Second reading")
    for length in np.linspace(0.2, 0.02, 19):  # a 7 whose bar shrinks until it may be a 1
        draw_page.controller.clear_canvas()
        draw_page.draw_stroke([(0.6 - length, 0.2), (0.6, 0.2), (0.45, 0.8)])
        if alternative := draw_page.state.recognition.alternative:
            break
    first_text = draw_page.prediction_text
    assert (
        draw_page.find_widget("Second reading").text()
        == f"or {alternative.text} ({format_percent(alternative.confidence)})"
    )
    draw_page.click_button("Second reading")
    assert draw_page.prediction_text == draw_page.state.symbol.label == alternative.text != first_text
    assert draw_page.probability_text == f"probability {format_percent(alternative.confidence)}"
    draw_page.click_button("Second reading")
    assert draw_page.prediction_text == first_text


def test_unusual_line_is_flagged_although_its_symbols_are_not(draw_page, monkeypatch):
    monkeypatch.setattr(LinePrediction, "is_unusual", True)
    draw_page.draw_line("27")
    assert not any(symbol.is_unusual for symbol in draw_page.state.symbols)
    assert (draw_page.probability_text, draw_page.warning_text) == ("best guess", "A mark is unlike any digit.")
