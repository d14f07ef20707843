"""The Regions page."""

import numpy as np
from PySide6.QtGui import QColor
from sklearn.naive_bayes import GaussianNB

from nbgui.paths import get_resource_path
from nbgui.ui.theme import get_class_color, get_colors
from tests.support.charts import click_value, drag_values, get_color_at, hover_value
from tests.support.table_page import IRIS_LABELS, IRIS_VALUES, TablePage, make_country_table


def show_chart(page):
    page.show_page("Regions")
    return page.get_chart("Decision regions")


def test_regions_have_the_predicted_class_color(table_page):
    table_page.load_row(77)
    chart = show_chart(table_page)
    oracle = GaussianNB().fit(IRIS_VALUES, IRIS_LABELS)
    points = [(1.5, 0.75), (1, 1.7), (4, 0.3), (3.2, 1.7), (6.9, 0.3), (4, 2.45), (0.8, 0.15)]
    expected_classes = oracle.predict([[*IRIS_VALUES[77, :2], *point] for point in points]).tolist()
    class_hues = np.array([get_class_color(index).hue() for index in range(3)])
    assert [np.abs(get_color_at(chart, *point).hue() - class_hues).argmin() for point in points] == expected_classes
    assert set(expected_classes) == {0, 1, 2}
    assert hover_value(chart, 3.2, 0.4) == "versicolor, probability >99.9%"


def test_near_ties_are_not_shaded(window):
    page = TablePage(window, get_resource_path("xor.csv"))
    page.select_item("Model", "Gaussian")
    background = np.array(QColor(get_colors().card).getRgb())[:3]
    center = np.s_[60:140, 60:140]
    assert np.abs(show_chart(page).image.get_pixels()[center] - background).max() < 15
    page.select_item("Model", "Correlated")
    assert np.abs(show_chart(page).image.get_pixels()[center] - background).max() > 50


def test_ring_moves_the_row_and_a_point_loads_its_row(table_page):
    chart = show_chart(table_page)
    drag_values(chart, chart.marker, (6, 2.2))
    assert [table_page.get_value("petal length"), table_page.get_value("petal width")] == ["6", "2.2"]
    assert (table_page.prediction[0], chart.marker) == ("virginica", (6, 2.2))
    assert hover_value(chart, 3, 1.1) == "Row 99: species = versicolor, petal length = 3, petal width = 1.1"
    click_value(chart, 3, 1.1)
    assert table_page.get_text("row-origin") == "99, true class versicolor"


def test_selection_filters_the_rows(table_page):
    drag_values(show_chart(table_page), (2.55, 0.75), (3.95, 1.25))
    table_page.click_button("List the selected rows")
    is_inside = ((IRIS_VALUES[:, 2:] > (2.55, 0.75)) & (IRIS_VALUES[:, 2:] < (3.95, 1.25))).all(axis=1)
    assert [int(row[0]) - 1 for row in table_page.get_cells("Rows")] == np.flatnonzero(is_inside).tolist()
    assert table_page.get_text("rows-summary") == f"{is_inside.sum()} of 150 rows: selected in Regions"
    table_page.click_button("Show all")
    assert len(table_page.get_cells("Rows")) == 150
    assert show_chart(table_page).selection is None


def test_regions_open_on_numbers_and_pool_rare_levels(window, write):
    page = TablePage(window, write(make_country_table()))
    chart = show_chart(page)
    assert {page.get_selected_item("X feature"), page.get_selected_item("Y feature")} == {"age", "income"}
    page.select_item("Y feature", "country")
    labels = chart.y_scale.axis.categories
    assert (labels[0], labels[-1], len(labels)) == ("Zambia", "other (54)", 9)
    click_value(chart, chart.x_scale.range[1] - 0.1, 1)
    assert page.get_selected_item("country") == "Yemen"
