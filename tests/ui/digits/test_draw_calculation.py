import math
import re

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from nbgui.digits.datasets import MNIST
from nbgui.digits.dependence import extract_class_features
from nbgui.digits.features import FEATURE_NAMES
from nbgui.ui.digits import draw_calculation
from nbgui.ui.digits.feature_images import get_tree_segments
from tests.support.driving import wait_until
from tests.support.samples import load_mnist_test

pytestmark = pytest.mark.slow


def parse_number(text):
    return float(text.replace("−", "-").replace(",", ""))


def evaluate_fraction(text):
    on_count, alpha, image_count, double_alpha = map(parse_number, re.findall(r"[\d.,]+", text))
    return (on_count + alpha) / (image_count + double_alpha)


def show_test_seven(draw_page):
    draw_page.select_model("Textbook")
    draw_page.controller.show_image(load_mnist_test().pixels[0], "7")


@pytest.mark.parametrize(("row", "column", "value"), [(8, 14, "on"), (14, 12, "off")])
def test_pixel_counts_match_training_images(draw_page, row, column, value):
    show_test_seven(draw_page)
    draw_page.click_cell(column + 0.5, row + 0.5)
    training_set = MNIST.load_train()
    assert draw_page.calculation.counts.title_label.text() == f"Pixel {row}, {column} is {value} here"
    for class_index, (name, fraction, probability, term) in enumerate(draw_page.get_table_cells("Counts")):
        values = training_set.pixels[training_set.labels == class_index, row, column]
        expected = (values.sum() + 1) / (len(values) + 2)
        assert (name, fraction) == (str(class_index), f"({values.sum():,} + 1) / ({len(values):,} + 2)")
        assert parse_number(probability) == pytest.approx(expected, rel=5e-3)
        assert parse_number(term) == pytest.approx(math.log(expected if value == "on" else 1 - expected), abs=6e-4)
    assert not draw_page.is_shown("Beyond plain counting")

    draw_page.show_section("dependence")
    section = draw_page.calculation.dependence
    sevens = training_set.pixels[training_set.labels == 7]
    is_on = sevens[:, row, column]
    assert section.examples_label.text().startswith(f"On in {is_on.sum():,} of 6,265 training images of 7")
    assert (section.gallery.images[:5] == sevens[is_on][:5]).all()
    assert section.dependence_map.images[0] == pytest.approx(sevens[is_on].mean(axis=0) - sevens[~is_on].mean(axis=0))
    y, x, percent_if_on, _, _, percent_if_off = map(int, re.findall(r"\d+", section.summary_label.text()))
    assert abs(y - row) + abs(x - column) == 1
    assert percent_if_on == round(100 * sevens[is_on, y, x].mean())
    assert percent_if_off == round(100 * sevens[~is_on, y, x].mean())


@pytest.mark.parametrize("model_name", ["Styles", "Edges"])
def test_refined_model_leads_with_counts_and_folds_scored_terms(draw_page, model_name):
    draw_page.select_model(model_name)
    draw_page.draw_digit("2")
    draw_page.click_cell(14, 23)
    assert not draw_page.is_shown("Scored terms")
    draw_page.show_section("details")
    section = draw_page.calculation.refinements
    assert {"Styles", "Tuning", "Temperature"} <= set(re.findall(r"(\w+):", section.description_label.text()))
    for x, y in ((14, 23), (6, 12)):
        draw_page.click_cell(x, y)
        for name in ("Counts", "Scored terms"):
            for _, fraction, probability, *_ in draw_page.get_table_cells(name):
                assert parse_number(probability) == pytest.approx(evaluate_fraction(fraction), rel=5e-3)
        pattern = r"log (\(1 − )?([\d.]+)\)? ÷ ([\d.]+) = (\S+)\.$"
        is_off, probability, temperature, term = re.search(pattern, section.term_label.text()).groups()
        expected = math.log(1 - float(probability) if is_off else float(probability)) / float(temperature)
        assert parse_number(term) == pytest.approx(expected, abs=0.002, rel=0.02)


@pytest.mark.parametrize("model_name", ["Textbook", "Styles"])
def test_click_on_small_drawing_finds_its_pixel(draw_page, model_name):
    draw_page.select_model(model_name)
    draw_page.draw_digit("7", 0.3, 0.6, 0.1)
    for x, y in draw_page.strokes[0].resample_points(4)[1:-1]:
        draw_page.click_cell(x, y)
        assert " is on " in draw_page.calculation.counts.title_label.text()
        rect = draw_page.canvas.get_highlight_path().boundingRect().adjusted(-3, -3, 3, 3)
        assert rect.contains(draw_page.map_cell(x, y))
    draw_page.click_cell(19, 9)
    assert " is off " in draw_page.calculation.counts.title_label.text()


def test_enlarged_template_follows_clicks_and_arrow_keys(draw_page):
    draw_page.select_model("Textbook")
    draw_page.click_pixel(draw_page.heatmaps, 4, 12, 14)
    draw_page.show_section("dependence")
    template_map = draw_page.calculation.dependence.template_map
    assert template_map.images[0].ravel() == pytest.approx(draw_page.state.model.templates[4])
    draw_page.click_pixel(template_map, 0, 20, 9)
    QTest.keyClick(template_map, Qt.Key.Key_Right)
    assert (template_map.captions, FEATURE_NAMES[draw_page.state.counted_feature]) == (["P(on | 4)"], "pixel 20, 10")


def test_feature_list_offers_edge_directions(draw_page):
    draw_page.click_pixel(draw_page.heatmaps, 8, 14, 14)
    draw_page.select_item("Feature", "edge ↖")
    feature_index = FEATURE_NAMES.index("edge ↖ 7, 7")
    on_count, image_count = draw_page.state.model.get_class_counts(8, feature_index)
    assert draw_page.get_table_cells("Counts")[8][1] == f"({on_count:,} + 0.5) / ({image_count:,} + 1)"
    assert draw_page.heatmaps.highlight.sum() == 4


def test_preprocessing_omits_steps_that_change_nothing(draw_page):
    draw_page.draw_digit("7", 0.3, 0.6, 0.1)
    draw_page.show_page("Calculation")
    grid = draw_page.calculation.preprocessing.grid
    assert grid.captions == ["drawn →", "centered →", "aligned →", "edges"]
    show_test_seven(draw_page)
    assert grid.captions == ["binary image"]
    rows = {row[0]: row[1:] for row in draw_page.get_table_cells("Bayes' rule table")}
    assert rows["plain float32 product"] == ["0 (underflow)"] * 10


def test_tempered_model_shows_normalized_priors(draw_page):
    draw_page.draw_digit("3")
    draw_page.show_page("Calculation")
    rows = draw_page.get_table_cells("Bayes' rule table")
    assert sum(map(parse_number, rows[0][1:])) == pytest.approx(1, abs=1e-3)
    expected = sorted(np.exp(draw_page.posterior_bars.log_posteriors), reverse=True)
    assert list(map(parse_number, rows[4][1:])) == pytest.approx(expected, rel=1e-3)
    assert rows[2][0] == "= score"


def test_page_is_redrawn_when_pen_pauses(draw_page):
    draw_page.controller.clear_canvas()
    draw_page.show_page("Calculation")
    chart = draw_page.calculation.panel.running_totals
    totals_at_prediction = []
    draw_page.controller.state_changed.connect(lambda: totals_at_prediction.append(chart.totals))
    draw_page.draw_stroke([(0.2, 0.2), (0.8, 0.2), (0.4, 0.9)], release=False)
    wait_until(lambda: chart.totals is not None)
    assert (totals_at_prediction, chart.totals.class_indices[0]) == ([None], 7)


def test_class_features_are_extracted_once_per_class(draw_page, monkeypatch):
    calls = []

    def record_call(*arguments):
        calls.append(arguments)
        return extract_class_features(*arguments)

    monkeypatch.setattr(draw_calculation, "extract_class_features", record_call)
    draw_page.select_model("Textbook")
    draw_page.draw_digit("0")
    draw_page.show_section("dependence")
    for index in (2, 3, 2):
        draw_page.controller.show_image(load_mnist_test().pixels[index], "")
        draw_page.wait_for_jobs()
    assert len(calls) == 2
    assert "of 1, such as" in draw_page.calculation.dependence.examples_label.text()


def test_pixel_with_parent_shows_conditional_counts(draw_page):
    show_test_seven(draw_page)
    draw_page.controller.models.retrain_model(parents="left", max_images=2000)
    draw_page.wait_for_jobs()
    draw_page.click_cell(14.5, 8.5)
    training_set = MNIST.load_train()
    sevens = training_set.pixels[:2000][training_set.labels[:2000] == 7]
    values = sevens[sevens[:, 8, 13], 8, 14]
    _, parent, fraction, _, term = draw_page.get_table_cells("Counts")[7]
    assert (parent, fraction) == ("8,13 on", f"({values.sum()} + 1) / ({len(values)} + 2)")
    assert parse_number(term) == pytest.approx(draw_page.state.prediction.explanation.terms[7, 8 * 28 + 14], abs=6e-4)
    assert [8, 14, 8, 13] in get_tree_segments(draw_page.state.model, 7).tolist()
    assert "given its parent" in draw_page.strip.subtitle_label.text()
