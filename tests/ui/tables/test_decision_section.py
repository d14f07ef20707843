"""Thresholds and costs."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication, QSlider
from sklearn import metrics

from nbgui.paths import get_resource_path
from nbgui.tables.persistence import load_model
from nbgui.ui.theme import get_class_color
from tests.support.charts import drag_values, get_color_at, hover_value
from tests.support.table_page import TablePage

pytestmark = pytest.mark.slow


@pytest.fixture
def page(window):
    page = TablePage(window, get_resource_path("two-humps.csv"))
    page.select_item("Model", "Gaussian")
    page.expand_section("Evaluation", "Threshold and costs")
    return page


def get_labels_and_probabilities(page):
    evaluation = page.state.evaluation
    class_index = page.state.model.classes.index(page.get_selected_item("Positive class"))
    return evaluation.y == class_index, np.exp(evaluation.log_posterior[:, class_index].astype(float))


def format_rates(labels, predictions):
    recall = metrics.recall_score(labels, predictions)
    specificity = metrics.recall_score(~labels, ~predictions)
    precision = metrics.precision_score(labels, predictions)
    return f"Recall {recall:.1%} · specificity {specificity:.1%} · precision {precision:.1%}"


def test_rates_follow_a_threshold_or_a_cost(page):
    for class_index, name in enumerate(page.state.model.classes):
        page.select_item("Positive class", name)
        labels, probabilities = get_labels_and_probabilities(page)
        page.move_slider("Threshold", 30)
        predictions = probabilities > 0.3
        assert page.get_text("decision-rates") == format_rates(labels, predictions)
        assert page.find_widgets("Confusion matrix")[0].values[:, class_index].sum() == predictions.sum()
        assert page.get_chart("ROC").marker == pytest.approx([predictions[~labels].mean(), predictions[labels].mean()])
    page.update_spec(costs={})
    page.set_number("False-negative cost", 4)
    assert page.get_text("threshold-value") == "20%"
    assert page.get_text("decision-rates") == format_rates(labels, probabilities > 0.2)
    assert get_labels_and_probabilities(page)[1].tolist() == probabilities.tolist()


def test_curves_are_the_positive_class_and_the_ring_drags(page):
    labels, probabilities = get_labels_and_probabilities(page)
    chart = page.get_chart("ROC")
    roc = chart.series[0]
    precision = page.get_chart("Precision and recall").series[0]
    calibration = page.get_chart("Calibration of the class").series[1]
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(metrics.roc_auc_score(labels, probabilities), abs=0.003)
    assert (precision.x[-1], precision.y[-1]) == (1, labels.mean())
    bin_indices = (10 * probabilities).astype(int)
    is_low = bin_indices <= np.sort(bin_indices)[4]  # the lowest bins merge until they have five rows
    assert (calibration.x[0], calibration.y[0]) == pytest.approx((probabilities[is_low].mean(), labels[is_low].mean()))
    point = roc.x[60], roc.y[60]
    threshold = np.sort(probabilities)[-round(point[0] * (~labels).sum() + point[1] * labels.sum())]
    assert hover_value(chart, *point).startswith(f"Threshold {threshold:.1%}: false-positive rate {point[0]:.1%}")
    drag_values(chart, chart.marker, point)
    page.wait_for_jobs()
    assert chart.marker == pytest.approx(point, abs=0.011)


def test_cost_changes_the_prediction_and_is_saved(table_page, window_page, queue_dialog_paths, tmp_path):
    table_page.type_iris_values(6.7, 3, 5, 1.7)
    table_page.expand_section("Evaluation", "Threshold and costs")
    table_page.select_item("Positive class", "versicolor")
    table_page.set_number("False-negative cost", 20)
    assert table_page.prediction == ("versicolor", "7.5%")
    expected_warning = "“virginica” is more probable, but missing “versicolor” costs more."
    assert table_page.prediction_panel.warning_label.text() == expected_warning
    table_page.show_page("Regions")
    color = get_color_at(table_page.get_chart("Decision regions"), 5.4, 1.2)
    assert color.hue() == pytest.approx(get_class_color(1).hue(), abs=5)
    assert table_page.get_text("model-accuracy").endswith("10 folds, with costs")
    queue_dialog_paths(tmp_path / "model.json")
    window_page.trigger_action("Save model")
    assert load_model(tmp_path / "model.json").costs.tolist() == [1, 20, 1]


def test_cheapest_threshold_is_one_click_away(page):
    labels, probabilities = get_labels_and_probabilities(page)

    def compute_total_cost(predictions):
        return 3 * (labels & ~predictions).sum() + (~labels & predictions).sum()

    min_cost = min(compute_total_cost(probabilities >= threshold) for threshold in probabilities)
    page.set_number("False-negative cost", 3)
    curve, minimum = page.get_chart("Total cost").series
    assert list(curve.y) == [compute_total_cost(probabilities >= threshold) for threshold in curve.x]
    assert compute_total_cost(probabilities > 0.25) > min_cost == minimum.y[0]
    page.click_button("Use the cheapest threshold")
    class_index = page.state.model.classes.index(page.get_selected_item("Positive class"))
    assert compute_total_cost(page.state.evaluation.predicted == class_index) == min_cost
    assert page.get_chart("Total cost").marker == (pytest.approx(minimum.x[0]), None)
    assert page.get_text("cost-hint").endswith("keeps your cost of 3.")


def test_gains_curve_gives_the_recall_of_the_top_rows(page):
    labels, probabilities = get_labels_and_probabilities(page)
    gains = page.get_chart("Gains")
    selected_fraction = gains.series[0].x[50]
    top_rows = np.argsort(-probabilities)[: round(selected_fraction * len(labels))]
    assert gains.series[0].y[50] == pytest.approx(labels[top_rows].sum() / labels.sum())
    assert gains.marker == pytest.approx(((probabilities > 0.5).mean(), (probabilities[labels] > 0.5).mean()))


def test_scrolling_past_the_threshold_does_not_change_it(page):
    slider = page.find_widget("Threshold", QSlider)
    position = QPointF(slider.rect().center())
    buttons = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    event = QWheelEvent(position, position, QPoint(), QPoint(0, -120), *buttons, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(slider, event)
    assert (slider.value(), event.isAccepted()) == (50, False)
