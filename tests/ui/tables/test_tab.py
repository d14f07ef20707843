"""The input row, its prediction and its explanation."""

import gc
import os
import weakref

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel
from sklearn.naive_bayes import GaussianNB

from nbgui.paths import get_resource_path
from nbgui.ui.theme import get_class_color
from tests.support.charts import click_value, drag_values
from tests.support.driving import click_point, wait_until
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.table_page import IRIS_FEATURES, IRIS_LABELS, IRIS_VALUES, TablePage

IRIS_ORACLE = GaussianNB().fit(IRIS_VALUES, IRIS_LABELS)


def test_initial_row_is_a_row_of_the_table(table_page):
    row_index = table_page.state.input_row.row_index
    name, probability = table_page.prediction
    assert [float(table_page.get_value(name)) for name in IRIS_FEATURES] == IRIS_VALUES[row_index].tolist()
    assert table_page.get_text("row-origin") == f"{row_index + 1}, true class {name}"
    assert probability == f"{IRIS_ORACLE.predict_proba(IRIS_VALUES[[row_index]]).max():.1%}"
    assert table_page.get_selected_item("Model") == "Auto: Gaussian"
    assert table_page.get_text("model-accuracy") == "Accuracy 95.3%, 10 folds"
    assert table_page.page_titles == ["Explanation", "Calculation", "Features", "Regions", "Evaluation", "Rows"]


def test_prediction_follows_boxes_sliders_and_the_chart(table_page):
    table_page.load_row(60)
    table_page.type_iris_values("6,1", 2.8, 4.3, 1.3)
    assert (table_page.prediction[0], table_page.get_text("row-origin")) == ("versicolor", "61, edited")
    table_page.move_slider("petal length", 180)
    chart = table_page.get_chart("Densities of the edited feature")
    assert table_page.prediction[0] == "virginica"
    assert chart.marker == (float(table_page.get_value("petal length")), None)
    click_value(chart, 1.5, 0.1)
    assert table_page.get_value("petal length") == "1.5"


def test_integer_column_slides_in_integers(window, write):
    page = TablePage(window, write("siblings,rate,class\n" + "0,0,a\n1,0.25,a\n3,1,a\n2,0,b\n5,0.3,b\n4,1,b\n" * 3))
    for name in ("siblings", "rate"):
        page.move_slider(name, 77)
    assert [page.get_value("siblings"), page.get_value("rate")] == ["2", "0.37"]


def test_unusual_values_are_flagged_and_an_empty_box_is_missing(table_page):
    table_page.type_iris_values(51, 3.5, 14, "")
    assert "“sepal length”, “petal length”" in table_page.prediction_panel.warning_label.text()
    assert dict(table_page.get_bars())["petal width = missing"] == 0


@pytest.mark.slow
def test_bars_add_up_under_every_model(window):
    page = TablePage(window, PENGUINS_PATH)
    for kind in ("Gaussian", "Kernel", "Correlated", "Weighted"):
        page.select_item("Model", kind)
        for row_index in (0, 3, 200, 300):
            page.load_row(row_index)
            *bars, (_, total) = page.get_bars()
            second, first = np.sort(np.round(page.state.input_row.explanation.log_posterior, 2))[-2:]
            assert sum(value for _, value in bars) == pytest.approx(total) == pytest.approx(first - second)


def test_click_on_a_posterior_bar_sets_the_contrast_class(table_page):
    table_page.load_row(77)
    bars = table_page.prediction_panel.bars
    click_point(bars, bars.get_row_rect(0, 3).center())
    log_posterior = IRIS_ORACLE.predict_log_proba(IRIS_VALUES[[77]])[0]
    assert table_page.get_bars()[-1][1] == pytest.approx(log_posterior[2] - log_posterior[0], abs=0.02)


def test_explanation_plots_the_strongest_features(table_page):
    *bars, _ = table_page.get_bars()
    strongest_names = [name.split(" = ")[0] for name, _ in sorted(bars, key=lambda bar: -abs(bar[1]))[:2]]
    assert {chart.title for chart in table_page.find_widgets("Densities")} == set(strongest_names)


def test_drag_in_an_explanation_chart_edits_one_feature(table_page):
    chart = table_page.find_widgets("Densities")[0]
    name = chart.title
    drag_values(chart, *((x, 0.1) for x in np.linspace(*chart.x_scale.range, 12)[1:-1]))
    assert list(table_page.state.input_row.edits) == [name]


def test_auto_gives_its_reason_and_gaussian_is_one_click_away(window):
    page = TablePage(window, get_resource_path("xor.csv"))
    assert page.get_selected_item("Model") == "Auto: Weighted"
    assert page.get_text("model-reason").startswith("Auto chose Weighted")
    plain_text = page.get_text("plain-prediction")
    assert plain_text != "Gaussian: {}, probability {}".format(*page.prediction)
    page.click_button("Use it")
    assert plain_text == "Gaussian: {}, probability {}".format(*page.prediction)
    assert (page.get_selected_item("Model"), page.is_shown("plain-prediction")) == ("Gaussian", False)


def test_priors_and_smoothing_change_the_prediction(table_page):
    table_page.expand_section(None, "Priors and smoothing")
    table_page.load_row(77)
    table_page.move_slider("Variance smoothing", 6)
    widened_oracle = GaussianNB().fit(IRIS_VALUES, IRIS_LABELS)
    widened_oracle.var_ += widened_oracle.var_.mean(axis=0)
    assert table_page.prediction[1] == f"{widened_oracle.predict_proba(IRIS_VALUES[[77]]).max():.1%}"
    table_page.type_iris_values("", "", "", "")
    table_page.select_item("Priors", "custom")
    table_page.select_item("Class to weigh", "virginica")
    table_page.set_number("Prior weight", 600)
    assert table_page.prediction == ("virginica", "90.0%")


@pytest.mark.slow
def test_hidden_pages_release_the_previous_table(window):
    page = TablePage(window, get_resource_path("cycling.csv"))
    dataset_reference = weakref.ref(page.state.fit.table.dataset)
    assert len(list(page.visit_everything())) == 6
    page.show_page("Explanation")
    page.open_file(IRIS_PATH)
    wait_until(lambda: gc.collect() >= 0 and dataset_reference() is None)


def test_wide_table_of_many_classes(window, write):
    generator = np.random.default_rng(0)
    rows = [[*generator.normal(index % 15, 30, 200).round(1), f"c{index % 15}"] for index in range(45)]
    page = TablePage(window, write("\n".join(",".join(map(str, row)) for row in rows)))
    *bars, (_, total) = page.get_bars()
    assert bars[-1][0].endswith("others")
    assert sum(value for _, value in bars) == pytest.approx(total)
    assert not all(page.is_shown(f"column {number}") for number in (176, 177))
    page.type_value("Find a feature", "column 177")
    assert (page.is_shown("column 177"), page.is_shown("column 176")) == (True, False)


def test_markup_stays_text(window, write):
    text = IRIS_PATH.read_text().replace("petal length", "<h1>x</h1>").replace("setosa", "<img src=a>&b")
    page = TablePage(window, write(text, "<b>name.csv" if os.name == "posix" else "name.csv"))
    page.load_row(0)
    assert page.prediction[0] == "<img src=a>&b"
    labels = [label for label in page.root.findChildren(QLabel) if "<" in label.text()]
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    assert any("&lt;h1&gt;" in label.toolTip() for label in labels)


def test_typed_message_is_classified_and_its_words_colored(window):
    page = TablePage(window)
    page.open_file(get_resource_path("messages.csv"))
    (name,) = page.state.model.feature_names
    page.type_message(name, "Are you coming for dinner?")
    assert (page.prediction[0], page.get_selected_item("Model")) == ("wanted", "Auto: Words")
    page.type_message(name, "😀 <b>CLAIM</b> cash prize now, kids zzzz")
    assert page.prediction[0] == "spam"
    colors = page.get_word_colors(name)
    bars = dict(page.get_bars())
    assert (colors["CLAIM"].rgb(), colors["kids"].rgb()) == (get_class_color(0).rgb(), get_class_color(1).rgb())
    assert "zzzz" not in colors
    opacity_ratio = colors["CLAIM"].alphaF() / colors["kids"].alphaF()
    assert opacity_ratio == pytest.approx(-bars["“claim”"] / bars["“kids”"], rel=0.05)
    assert list(page.visit_everything()) == ["Explanation", "Calculation", "Features", "Evaluation", "Rows"]


def test_bars_name_columns_with_their_values_and_unfold_into_pairs(window, write):
    bits = np.random.default_rng(0).integers(2, size=(300, 3))
    rows = [f"{'ab'[left]},{'cd'[right]},{'ef'[noise]},{left ^ right}\n" for left, right, noise in bits]
    page = TablePage(window, write("left,right,noise,outcome\n" + "".join(rows)))
    page.controller.set_values({"left": "a", "right": "d", "noise": "e"})
    *bars, (_, total) = page.get_bars()
    bars = dict(bars)
    assert list(bars)[1:] == ["left = a", "right = d", "noise = e"]
    assert min(bars["left = a"], bars["right = d"]) > 0.3 * total > 3 * abs(bars["noise = e"])
    assert "Why outcome = 1 rather than" in page.get_label_texts()
    page.click_button("Unfold")
    *terms, (_, unfolded_total) = page.get_bars()
    assert (max(terms, key=lambda term: term[1])[0], unfolded_total) == ("left × right", total)
