"""The Rows page: held-out predictions, and a file that was classified."""

import csv

import numpy as np
import pytest
from python_calamine import CalamineWorkbook
from sklearn.naive_bayes import GaussianNB

from tests.support.charts import click_value
from tests.support.samples import IRIS_PATH
from tests.support.table_page import IRIS_LABELS, IRIS_VALUES, TablePage, write_workbook

NEW_ROWS = (
    "name,sepal length,sepal width,petal length,petal width\n"
    "Ana,5.1,3.5,1.4,0.2\nBen,6.7,3,5,1.7\nCy,6,2.9,4.5,1.5\n=Dé(),7.7,3,10,2.3\n"
)


def get_row_numbers(page):
    return [int(row[0]) for row in page.get_cells("Rows")]


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def scored_page(table_page, window_page, write, queue_dialog_paths):
    queue_dialog_paths(write(NEW_ROWS, "new.csv"))
    window_page.trigger_action("Classify a file")
    return table_page


def test_confusion_cell_and_class_list_their_rows(table_page):
    table_page.show_page("Evaluation")
    click_value(table_page.get_chart("Confusion matrix"), 2, 1)
    table_page.wait_for_jobs()
    expected_rows = [[number, "versicolor", "virginica ✗"] for number in ("53", "71", "78")]
    assert [row[:3] for row in table_page.get_cells("Rows")] == expected_rows
    table_page.click_row("Rows", 0)
    assert table_page.get_value("sepal length") == "6.9"
    table_page.show_page("Evaluation")
    table_page.click_row("Scores by class", 2)
    assert get_row_numbers(table_page) == list(range(101, 151))


def test_search_conditions_and_subsets(table_page):
    table_page.show_page("Rows")
    table_page.type_value("Search rows", "SETO")
    assert get_row_numbers(table_page) == list(range(1, 51))
    table_page.type_value("Search rows", "Petal length >= 6.6")
    assert get_row_numbers(table_page) == (np.flatnonzero(IRIS_VALUES[:, 2] >= 6.6) + 1).tolist()
    table_page.type_value("Search rows", "7.9")
    assert get_row_numbers(table_page) == [132]
    table_page.type_value("Search rows", "species = versicolor")
    table_page.select_item("Rows to show", "Mistakes")
    assert get_row_numbers(table_page) == [53, 71, 78]
    table_page.type_value("Search rows", "(")
    assert table_page.get_text("rows-summary") == "0 of 150 rows in iris.csv"


def test_rows_sort_and_export_their_held_out_probabilities(window, write, queue_dialog_paths, tmp_path):
    page = TablePage(window, write(IRIS_PATH.read_text().replace("setosa", "=cmd()")))
    page.show_page("Rows")
    evaluation = page.state.evaluation
    probabilities = np.exp(evaluation.log_posterior[np.argsort(evaluation.rows)].astype(float))
    assert page.get_cells("Rows")[70][3:7] == ["<0.1%", *(f"{value:.1%}" for value in probabilities[70, 1:]), "5.9"]
    page.click_header("Rows", "P(versicolor)")
    order = np.array(get_row_numbers(page)) - 1
    assert probabilities[order, 1].tolist() == sorted(probabilities[:, 1], reverse=True)
    queue_dialog_paths(tmp_path / "rows.csv")
    page.export_rows("Rows as CSV…")
    rows = read_rows(tmp_path / "rows.csv")
    assert [int(row["row"]) - 1 for row in rows] == order.tolist()
    assert [float(row["p(virginica)"]) for row in rows] == pytest.approx(probabilities[order, 2], abs=1e-6)
    first_row = rows[order.argmin()]
    assert (first_row["species"], first_row["prediction"], first_row["sepal length"]) == ("'=cmd()", "'=cmd()", "5.1")


def test_classified_file_is_listed_searched_and_explained(scored_page):
    assert scored_page.get_text("rows-summary") == "4 rows in new.csv"
    assert [row[1] for row in scored_page.get_cells("Rows")] == ["setosa", "virginica", "versicolor", "virginica"]
    scored_page.click_header("Rows", "petal length")
    assert get_row_numbers(scored_page) == [1, 3, 2, 4]
    scored_page.click_header("Rows", "P(virginica)")
    assert get_row_numbers(scored_page) == [4, 2, 3, 1]
    scored_page.click_row("Rows", 1)
    expected_probability = GaussianNB().fit(IRIS_VALUES, IRIS_LABELS).predict_proba([[6.7, 3, 5, 1.7]]).max()
    assert scored_page.prediction == ("virginica", f"{expected_probability:.1%}")
    assert scored_page.get_text("row-origin") == "2 of new.csv"
    name, value = max(scored_page.get_bars()[:-1], key=lambda bar: bar[1])
    scored_page.show_page("Rows")
    scored_page.click_row("Rows", 1)
    assert scored_page.get_text("row-reasons").startswith(f"For virginica: {name} (+{value:.1f}"[:-1])
    scored_page.select_item("Rows to show", "Unusual")
    assert get_row_numbers(scored_page) == [4]
    scored_page.select_item("Rows to show", "Predicted virginica")
    scored_page.type_value("Search rows", "P(virginica) < 99%")
    assert get_row_numbers(scored_page) == [2]
    scored_page.click_button("Close file")
    assert scored_page.get_text("rows-summary") == "150 rows in iris.csv"


def test_classified_file_follows_the_model(scored_page):
    scored_page.update_spec(costs={"versicolor": 20.0})
    assert [row[1] for row in scored_page.get_cells("Rows")] == ["setosa", "versicolor", "versicolor", "virginica"]


def test_classified_rows_export_as_listed(scored_page, window_page, queue_dialog_paths, tmp_path):
    scored_page.select_item("Rows to show", "Predicted virginica")
    scored_page.click_header("Rows", "P(virginica)")
    scored_page.set_value("Reasons", 1)
    queue_dialog_paths(tmp_path / "out.csv", tmp_path / "out.xlsx", tmp_path / "new.csv")
    scored_page.export_rows("Rows as CSV…")
    rows = read_rows(tmp_path / "out.csv")
    assert ([row["name"] for row in rows], list(rows[0])[-1]) == (["'=Dé()", "Ben"], "reason 1")
    assert rows[0]["reason 1"].startswith("petal length = 10")
    scored_page.export_rows("Rows as an Excel workbook…")
    _, *rows = (
        CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert [row[:2] for row in rows] == [["=Dé()", 7.7], ["Ben", 6.7]]
    scored_page.export_rows("Rows as CSV…")
    assert (window_page.has_error, (tmp_path / "new.csv").read_text("utf-8")) == (True, NEW_ROWS)


def test_close_guess_about_a_file_to_classify_is_asked_about(table_page, window_page, queue_dialog_paths, tmp_path):
    header, *rows = IRIS_PATH.read_text().splitlines(keepends=True)
    sheets = {"may": "".join([header, *rows[:70]]), "june": "".join([header, *rows[70:]])}
    queue_dialog_paths(write_workbook(tmp_path / "book.xlsx", **sheets))
    window_page.trigger_action("Classify a file")
    window_page.click_button("may")
    assert table_page.get_text("rows-summary") == "70 rows in book.xlsx"
