"""The Evaluation page: splits, the comparison of models, and curves."""

import numpy as np
import pytest
from PySide6.QtWidgets import QSlider

from nbgui.bayes.splits import Splits
from nbgui.tables.io.dataset_reader import read_dataset
from nbgui.tables.references import evaluate_reference
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import evaluate
from tests.support.charts import click_value
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.table_page import TablePage

pytestmark = pytest.mark.slow

SPEC = TableSpec(splits=Splits(folds=3, seed=2))


def evaluate_iris(**choices):
    return evaluate(read_dataset(IRIS_PATH), SPEC.replace_fields(**choices))


def format_scores(**choices):
    result = evaluate_iris(**choices)
    return [f"{result.accuracy:.1%}", *(f"{value:.3f}" for value in (result.log_loss, result.brier, result.auc))]


def test_each_choice_of_splits_has_its_effect(table_page):
    table_page.show_page("Evaluation")
    matrix = table_page.get_chart("Confusion matrix")
    assert table_page.get_text("accuracy") == "Accuracy 95.3%"
    assert table_page.get_text("evaluation-summary") == "± 4.5% · 10 folds"
    first_rows = table_page.state.evaluation.rows
    table_page.set_value("Seed", 5)
    assert table_page.state.evaluation.rows.tolist() != first_rows.tolist()
    table_page.set_value("Folds", 3)
    table_page.set_value("Repeats", 2)
    assert (matrix.values.sum(), table_page.state.evaluation.split_indices.max()) == (300, 5)
    table_page.set_value("Repeats", 1)
    table_page.select_item("Splits", "Holdout")
    table_page.set_value("Held out", 20)
    assert matrix.values.sum() == 30
    assert "95% interval" in table_page.get_text("evaluation-summary")
    table_page.show_page("Rows")
    assert sum(row[2] != "" for row in table_page.get_cells("Rows")) == 30


@pytest.mark.parametrize("is_saved", [False, True])
def test_model_is_evaluated_on_a_separate_file(table_page, window_page, write, queue_dialog_paths, tmp_path, is_saved):
    header, *rows = IRIS_PATH.read_text().splitlines()
    test_path = write("\n".join([header, rows[0], rows[77], rows[149], rows[1].replace("setosa", "rose")]), "test.csv")
    if is_saved:
        queue_dialog_paths(tmp_path / "model.json")
        window_page.trigger_action("Save model")
        table_page.open_file(tmp_path / "model.json")
        assert table_page.get_text("model-accuracy") == "Not evaluated"
    queue_dialog_paths(test_path)
    window_page.trigger_action("Test on a file")
    assert table_page.get_text("model-accuracy") == "Accuracy 50.0%, tested on test.csv"
    table_page.show_page("Rows")
    assert [row[2] for row in table_page.get_cells("Rows")] == ["setosa", "virginica ✗", "virginica", "setosa ✗"]
    table_page.click_row("Rows", 1)
    assert table_page.get_text("row-origin") == "2 of test.csv, true class versicolor"
    assert table_page.prediction[1] == "92.5%"


def test_models_are_compared_on_the_same_folds_and_costs(table_page):
    table_page.update_spec(splits=SPEC.splits)
    table_page.expand_section("Evaluation", "Compare models")
    kinds = ("auto", "gaussian", "kernel", "correlated", "weighted")
    assert [row[1:5] for row in table_page.get_cells("Models")] == [format_scores(model=kind) for kind in kinds]
    curve = table_page.get_chart("Calibration of each model").series[1]
    expected_curve = table_page.state.evaluation.compute_calibration_curve().merge_sparse_bins(15)
    assert (curve.name, curve.y.tolist()) == ("Gaussian", expected_curve.positive_fractions.tolist())
    costs = {"versicolor": 50.0}
    table_page.update_spec(costs=costs)
    expected_rows = [format_scores(model=kind, costs=costs) for kind in kinds]
    assert [row[1:5] for row in table_page.get_cells("Models")] == expected_rows
    assert "with your costs" in table_page.get_text("comparison-hint")
    table_page.click_row("Models", 3)
    assert table_page.get_selected_item("Model") == "Correlated"
    assert table_page.get_cells("Models")[3][0] == "✓ Correlated"


def test_history_keeps_the_first_model_and_the_end_of_a_drag(table_page):
    table_page.update_spec(model="gaussian")
    table_page.expand_section(None, "Priors and smoothing")
    slider = table_page.find_widget("Variance smoothing", QSlider)
    slider.setSliderDown(True)
    for position in (1, 2, 3):
        table_page.move_slider("Variance smoothing", position)
    slider.setSliderDown(False)
    table_page.update_spec(costs={"setosa": 2.0})
    table_page.expand_section("Evaluation", "Compare models")
    assert [row[:2] for row in table_page.get_cells("History")] == [
        ["Gaussian", "var-smoothing 0.1 cost setosa=2.0"],
        ["Gaussian", "var-smoothing 0.1"],
        ["Gaussian", ""],
        ["Auto: Gaussian", ""],
    ]
    table_page.click_row("History", 3)
    assert table_page.state.spec == TableSpec(label="species")


def test_history_starts_again_for_another_class_column(window):
    page = TablePage(window, PENGUINS_PATH)
    page.select_item("Model", "Gaussian")
    page.select_item("Class column", "island")
    assert [record.request.spec.label for record in page.state.history] == ["island"]


def test_curves_pass_through_the_evaluation(table_page):
    table_page.update_spec(splits=SPEC.splits, model="gaussian")
    table_page.expand_section("Evaluation", "Smoothing and learning curves")
    widened = evaluate_iris(model="gaussian", var_smoothing=2)
    charts = [table_page.get_chart(f"{score} against smoothing") for score in ("Accuracy", "Log loss")]
    (accuracy,), (loss,) = (chart.series for chart in charts)
    assert (accuracy.x[7], accuracy.y[7], loss.y[7]) == pytest.approx((2, widened.accuracy, widened.log_loss))
    (accuracy,), (loss,) = (
        table_page.get_chart(f"{score} against training size").series for score in ("Accuracy", "Log loss")
    )
    evaluation = table_page.state.evaluation
    assert (accuracy.x[-1], accuracy.y[-1], loss.y[-1]) == pytest.approx(
        (100, evaluation.accuracy, evaluation.log_loss)
    )
    assert accuracy.x[2] == pytest.approx(20, abs=1.5)
    click_value(charts[1], 2, widened.log_loss)
    table_page.wait_for_jobs()
    assert (table_page.state.spec.var_smoothing, charts[0].marker) == (2, (2, None))


def make_visit_table(id_name):
    """Return 60 subjects with 5 similar visits each, whose classes are coin tosses."""
    generator = np.random.default_rng(0)
    rows = []
    for subject in range(60):
        center = generator.normal(size=3) * 10
        label = generator.choice(["ill", "well"])
        for visit in range(5):
            numbers = ",".join(f"{value:.3f}" for value in center + generator.normal(size=3) / 10)
            rows.append(f"P{subject:03},2024-{visit + 1:02}-{subject % 15 + 13},{numbers},{label}\n")
    return f"{id_name},visited,a,b,c,class\n" + "".join(rows)


def test_group_and_time_columns_are_shown_and_overridden(window, write):
    path = write(make_visit_table("patient_id"))
    page = TablePage(window, path)
    page.select_item("Model", "Gaussian")
    page.show_page("Evaluation")
    assert page.column_roles["patient_id"] == "group"
    assert page.get_selected_item("Group column") == "Group: patient_id (guess)"
    assert page.state.evaluation.method == "10 grouped folds"
    page.select_item("Group column", "Group: none")
    assert page.state.evaluation.method == "10 folds"
    page.select_item("Time column", "Time: visited")
    expected = evaluate(read_dataset(path), TableSpec(model="gaussian", group=False, time="visited"))
    assert (page.state.evaluation.method, page.state.evaluation.log_loss) == (expected.method, expected.log_loss)
    assert page.column_roles["visited"] == "time"
    page.choose_column_action("visited", "Left out")
    assert (page.state.spec.time, page.get_selected_item("Time column")) == (None, "Time: none")


def test_weight_column_counts_rows_and_can_be_turned_off(window, write):
    rows = "a,x,yes,30\na,y,yes,10\nb,x,yes,5\nb,y,yes,15\na,x,no,4\na,y,no,16\nb,x,no,25\nb,y,no,35\n"
    page = TablePage(window, write("first,second,class,Freq\n" + rows))
    assert (page.column_roles["Freq"], page.get_text("table-size")) == ("weight", "140 rows · 2 features · 2 classes")
    page.choose_column_action("Freq", "Number")
    assert (page.state.spec.weight, page.get_text("table-size")) == (False, "8 rows · 3 features · 2 classes")
    page.choose_column_action("Freq", "Weight: how many times the row counts")
    assert page.state.evaluation.confusion.sum() == 140
    page.show_page("Features")
    page.select_item("Feature", "first")
    page.select_item("Class of the effect", "yes")
    assert page.get_chart("Observed rate").series[0].heights == pytest.approx([20 / 80, 40 / 60])


def test_close_guess_about_a_group_is_asked_about(window, write):
    page = TablePage(window, write(make_visit_table("batch")))
    page.click_button("Use “batch” as the group")
    assert (page.column_roles["batch"], page.state.evaluation.method) == ("group", "10 grouped folds")


def test_reference_models_are_added_on_request(table_page, window_page):
    table_page.update_spec(splits=SPEC.splits)
    table_page.expand_section("Evaluation", "Compare models")
    assert len(table_page.get_cells("Models")) == 5
    table_page.click_button("Add logistic regression and boosted trees")
    expected = evaluate_reference("Logistic regression", table_page.state.fit.table, SPEC)
    regression_row, tree_row = table_page.get_cells("Models")[5:]
    assert regression_row[:3] == ["Logistic regression", f"{expected.accuracy:.1%}", f"{expected.log_loss:.3f}"]
    assert (tree_row[0], float(tree_row[1].removesuffix("%")) > 90) == ("Boosted trees", True)
    table_page.click_row("Models", 6)
    assert (table_page.state.spec.model, "only a reference" in window_page.message_text) == ("auto", True)
