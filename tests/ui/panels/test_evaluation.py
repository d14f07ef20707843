"""The evaluation and comparison panels, with scikit-learn as the oracle."""

import numpy as np
import pytest
from sklearn import metrics

from nbgui.bayes.evaluation import Evaluation
from nbgui.ui.panels.comparison import ModelComparisonPanel
from nbgui.ui.panels.evaluation import EvaluationPanel, ValidationCurve
from nbgui.ui.panels.scores import ModelScores
from nbgui.ui.plots.charts import Axis
from tests.support.charts import click_table_cell, click_table_header, click_value, get_table_cells

pytestmark = pytest.mark.usefixtures("app")


def make_predictions(class_count, row_count=600):
    generator = np.random.default_rng(0)
    labels = generator.integers(class_count, size=row_count)
    scores = np.exp(generator.normal(size=(row_count, class_count)) + 2 * np.eye(class_count)[labels])
    return labels, scores / scores.sum(axis=1, keepdims=True)


def show_widget(widget):
    widget.resize(600, 700)
    widget.show()
    return widget


def show_evaluation(labels, probabilities):
    panel = show_widget(EvaluationPanel())
    panel.set_data(Evaluation(labels, np.log(probabilities)), [f"c{index}" for index in range(labels.max() + 1)])
    return panel


def test_scores_match_scikit_learn():
    labels, probabilities = make_predictions(3)
    predictions = probabilities.argmax(axis=1)
    panel = show_evaluation(labels, probabilities)
    expected_scores = {
        "Log loss": metrics.log_loss(labels, probabilities),
        "Brier score": metrics.brier_score_loss(labels, probabilities),
        "AUC": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
        "Macro-F1": metrics.f1_score(labels, predictions, average="macro"),
        "Average precision": metrics.average_precision_score(np.eye(3)[labels], probabilities),
    }
    assert panel.accuracy_label.text() == f"Accuracy {metrics.accuracy_score(labels, predictions):.1%}"
    for title, value in expected_scores.items():
        assert panel.score_labels[title].text() == f"{value:.3f}"
    assert (
        panel.score_labels["Balanced accuracy"].text() == f"{metrics.balanced_accuracy_score(labels, predictions):.1%}"
    )
    assert panel.score_labels["Total cost"].text() == str((labels != predictions).sum())
    assert panel.matrix.values.tolist() == metrics.confusion_matrix(labels, predictions).tolist()
    precision, recall, f1, support = metrics.precision_recall_fscore_support(labels, predictions, average=None)
    specificity = metrics.recall_score(labels != 2, predictions != 2)
    expected_row = ["c2", str(support[2]), *(f"{value:.3f}" for value in (precision[2], recall[2], specificity, f1[2]))]
    assert get_table_cells(panel.class_table)[2][:6] == expected_row
    is_confident = probabilities.max(axis=1) >= 0.9
    curve = panel.calibration_chart.series[1]
    assert curve.x[-1] == pytest.approx(probabilities.max(axis=1)[is_confident].mean())
    assert curve.y[-1] == pytest.approx((predictions == labels)[is_confident].mean())


def test_many_classes_list_the_most_confused_pairs():
    labels, probabilities = make_predictions(30)
    probabilities[labels == 7] = np.where(np.arange(30) == 21, 0.71, 0.01)
    panel = show_evaluation(labels, probabilities)
    cells = []
    panel.cell_selected.connect(lambda *cell: cells.append(cell))
    assert not panel.matrix.isVisible()
    assert get_table_cells(panel.pair_table)[0] == ["c7", "c21", str((labels == 7).sum())]
    click_table_cell(panel.pair_table, 0)
    assert cells == [(7, 21)]
    panel.confusion_view.setCurrentIndex(1)
    assert panel.matrix.isVisible()


def test_class_scores_are_sortable():
    labels, probabilities = make_predictions(30)
    panel = show_evaluation(labels, probabilities)
    recalls = metrics.recall_score(labels, probabilities.argmax(axis=1), average=None)
    classes = []
    panel.class_selected.connect(classes.append)
    click_table_header(panel.class_table, "Recall")
    assert [row[3] for row in get_table_cells(panel.class_table)] == [f"{value:.3f}" for value in np.sort(recalls)]
    click_table_header(panel.class_table, "Recall")
    click_table_cell(panel.class_table, 0)
    assert classes == [recalls.argmax()]


def test_validation_curve_emits_the_clicked_value():
    panel = show_widget(ValidationCurve("smoothing"))
    values = []
    panel.value_selected.connect(values.append)
    panel.set_data([0, 1, 10], {"": [0.8, 0.9, 0.7]}, {"": [0.5, 0.3, 0.6]}, Axis("α", is_log=True), current_value=1)
    click_value(panel.log_loss_chart, 9, 0.59)
    assert (values, panel.accuracy_chart.marker) == ([10], (1, None))


def test_comparison_hides_empty_columns():
    panel = show_widget(ModelComparisonPanel("Models"))
    panel.set_data([ModelScores("A", accuracy=0.9, log_loss=0.25, is_current=True), ModelScores("B", status="…")])
    assert list(panel.table.get_cell_grid().header) == ["Model", "Accuracy", "Log loss"]
    assert get_table_cells(panel.table) == [["✓ A", "90.0%", "0.250"], ["B", "…", ""]]
    assert not panel.calibration_chart.isVisible()
