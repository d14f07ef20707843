"""The Features page."""

import numpy as np
import pytest
from scipy.stats import norm

from nbgui.paths import get_resource_path
from tests.support.charts import click_value, hover_value
from tests.support.table_page import IRIS_LABELS, IRIS_VALUES, TablePage, make_country_table


def test_densities_are_drawn_over_histograms(table_page):
    table_page.show_page("Features")
    table_page.select_item("Feature", "petal length")
    series = table_page.get_chart("Densities").series
    bars, curve = series[1], series[4]
    values = IRIS_VALUES[50:100, 2]
    assert bars.heights == pytest.approx(np.histogram(values, [*bars.start, bars.stop[-1]], density=True)[0])
    assert (curve.name, curve.y) == (
        "versicolor",
        pytest.approx(norm.pdf(curve.x, values.mean(), values.std()), abs=1e-6),
    )


def test_many_levels_show_the_top_levels_and_other(window, write):
    page = TablePage(window, write(make_country_table()))
    page.update_spec(model="gaussian", alpha=0.0)
    page.show_page("Features")
    page.select_item("Feature", "country")
    page.select_item("country", "rare 57")
    chart = page.get_chart("Densities")
    labels = chart.y_scale.axis.categories
    assert (labels[:2], labels[-2:]) == (("Zambia", "Yemen"), ("rare 57", f"other ({62 - len(labels) + 1})"))
    assert [bars.heights.sum() for bars in chart.series] == pytest.approx([1, 1])
    assert chart.series[0].heights[0] == pytest.approx(120 / 200)
    assert chart.marker == (None, len(labels) - 2)


def test_parameters_and_correlations(table_page):
    table_page.expand_section("Features", "Correlations")
    table_page.controller.show_section("Parameters")
    table_page.wait_for_jobs()
    assert table_page.get_cells("Parameters")[2] == ["petal length", "mean", "0.9414", "1.462", "4.26", "5.552"]
    class_means = np.array([IRIS_VALUES[label == IRIS_LABELS].mean(axis=0) for label in range(3)])
    matrix = table_page.get_chart("Correlations")
    assert matrix.values == pytest.approx(np.corrcoef((IRIS_VALUES - class_means[IRIS_LABELS]).T))
    assert round(matrix.values[0, 2], 2) == 0.76
    table_page.select_item("Class of the correlations", "setosa")
    assert matrix.values == pytest.approx(np.corrcoef(IRIS_VALUES[:50].T))


def test_text_shows_the_predicted_class_strongest_words(window):
    page = TablePage(window, get_resource_path("messages.csv"))
    (name,) = page.state.model.feature_names
    page.type_message(name, "Claim your cash prize")
    page.show_page("Features")
    chart = page.get_chart("Effect")
    assert chart.title == "Strongest words for spam"
    assert {"claim", "reply"} & set(chart.y_scale.axis.categories)
    page.type_message(name, "Are you coming for dinner?")
    assert chart.title == "Strongest words for wanted"
    assert not {"claim", "prize"} & set(chart.y_scale.axis.categories)


def test_importance_ranks_columns_and_a_click_shows_the_effect(window, write):
    page = TablePage(window, write(make_country_table()))
    page.update_spec(model="gaussian", alpha=0.0)
    page.show_page("Features")
    importance = page.get_chart("Importance")
    assert importance.y_scale.axis.categories[0] == page.get_selected_item("Feature") == "country"
    assert sum(importance.series[0].heights) == pytest.approx(1)
    effect = page.get_chart("Effect")
    assert (effect.title, effect.y_scale.axis.categories[:2]) == (
        "Effect on class = yes",
        ["Zambia (38%)", "Yemen (32%)"],
    )
    positive_bars, negative_bars = effect.series
    assert positive_bars.heights[0] - negative_bars.heights[0] == pytest.approx(np.log(110 / 20 * 120 / 30), abs=1e-3)
    assert hover_value(page.get_chart("Observed rate"), 0.1, 0) == "Zambia: observed rate 20.0%; 37.5% of the rows"
    click_value(importance, 0.5, importance.y_scale.axis.categories.index("income"))
    page.wait_for_jobs()
    curve = effect.series[-1]
    assert (page.get_selected_item("Feature"), page.get_chart("Densities").title) == ("income", "income")
    assert np.corrcoef(curve.x, curve.y)[0, 1] > 0.7
    assert effect.marker == (float(page.get_value("income")), None)


def test_outlier_does_not_squeeze_the_axis_unless_it_is_the_row(window, write):
    values = np.random.default_rng(0).normal(100, 10, 2000).round(1)
    values[7] = 5000
    page = TablePage(
        window, write("price,class\n" + "".join(f"{value},{'ab'[index % 2]}\n" for index, value in enumerate(values)))
    )
    page.load_row(0)
    chart = page.get_chart("Densities of the edited feature")
    assert 130 < chart.x_scale.range[1] < 1200
    page.load_row(7)
    assert (chart.x_scale.range[1] > 5000, chart.marker) == (True, (5000, None))
