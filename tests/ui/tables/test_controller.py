"""What the Table tab saves, opens and remembers."""

import errno
import json
import os
import shlex

import pytest
from PySide6.QtWidgets import QApplication, QCheckBox

from nbgui.bayes.splits import Splits
from nbgui.paths import get_resource_path
from nbgui.tables.persistence import load_model
from nbgui.tables.project import load_project
from nbgui.tables.read_options import ColumnType, ReadOptions
from nbgui.ui.window import MainWindow
from tests.support.driving import close_window, list_menu_actions
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.table_page import TablePage

pytestmark = pytest.mark.slow


def make_many_choices(page):
    page.update_spec(
        reading=ReadOptions(separator=",", missing=("NA", "-1"), types={"flipper length": ColumnType.CATEGORY}),
        ignore=("island",),
        kernel=("bill depth",),
        model="correlated",
        priors={"Adelie": 1.0, "Chinstrap": 3.0, "Gentoo": 0.5},
        alpha=0.3,
        var_smoothing=0.1,
        costs={"Adelie": 7.0},
        splits=Splits(folds=4, repeats=2, seed=3),
    )
    page.load_row(200)
    page.type_value("bill length", "44.4")


def read_screen(page):
    texts = [page.get_text(name) for name in ("model-accuracy", "row-origin")]
    return page.state.spec, page.prediction, page.get_value("bill length"), texts


def paste_iris(window_page):
    text = IRIS_PATH.read_text().replace(",", "\t")
    QApplication.clipboard().setText(text)
    window_page.trigger_action("Paste")
    return text


def test_saved_model_gives_the_same_explanation(window, table_page, window_page, queue_dialog_paths, tmp_path):
    model_path = tmp_path / "model.txt"
    table_page.type_iris_values(6, 3, 5, 1.6)
    bars = table_page.get_bars()
    queue_dialog_paths(tmp_path / "evaluation.csv", tmp_path / "parameters.csv", model_path, model_path, IRIS_PATH)
    for title in ("Export evaluation", "Export parameters", "Save model", "Open…", "Classify"):
        window_page.trigger_action(title)
    assert "144 of 150 rows correct" in window_page.message_text
    table_page.type_iris_values(6, 3, 5, 1.6)
    assert (table_page.state.fit.table, table_page.get_bars()) == (None, bars)
    assert window.preferences.recent_files == [model_path]
    assert "Accuracy,0.953" in (tmp_path / "evaluation.csv").read_text()
    assert "petal length,mean" in (tmp_path / "parameters.csv").read_text()
    assert len(list(table_page.visit_everything())) == 6


def test_save_during_training_writes_the_requested_model(window, table_page, queue_dialog_paths, tmp_path):
    table_page.controller.update_spec(model="kernel", ignore=("sepal width",))
    queue_dialog_paths(tmp_path / "model.json")
    next(action for action in list_menu_actions(window.menuBar()) if "Save model" in action.text()).trigger()
    table_page.update_spec(model="correlated")
    saved_model = load_model(tmp_path / "model.json")
    assert (saved_model.title, len(saved_model.feature_names)) == ("Kernel", 3)
    assert table_page.state.model.title == "Correlated"


def test_saving_says_what_the_file_discloses(window, window_page, write, queue_dialog_paths, tmp_path):
    TablePage(window, write(IRIS_PATH.read_text().replace("setosa", "lone", 1)))
    queue_dialog_paths(tmp_path / "model.json")
    window_page.trigger_action("Save model")
    assert "single rows of “lone”" in window_page.message_text


def test_copied_commands_and_programs_give_the_same_scores(window, window_page, cli):
    page = TablePage(window, PENGUINS_PATH)
    make_many_choices(page)
    evaluation = page.state.evaluation
    window_page.trigger_action("Copy as command")
    words = [word.strip('"') for word in shlex.split(QApplication.clipboard().text(), posix=os.name == "posix")]
    scores = json.loads(cli(*words[1:], "--json")[1])
    assert (scores["accuracy"], scores["log_loss"]) == (evaluation.accuracy, evaluation.log_loss)
    window_page.trigger_action("Copy as Python")
    exec(QApplication.clipboard().text(), names := {})
    assert (names["evaluation"].accuracy, names["evaluation"].log_loss) == (evaluation.accuracy, evaluation.log_loss)


def test_project_restores_everything_and_stores_only_typed_values(
    window, window_page, write, queue_dialog_paths, tmp_path
):
    page = TablePage(window, write(PENGUINS_PATH.read_text()))
    make_many_choices(page)
    screen = read_screen(page)
    queue_dialog_paths(tmp_path / "birds.nbgui")
    window_page.trigger_action("Save project")
    project = load_project(tmp_path / "birds.nbgui")
    assert (project.row_index, project.sample) == (200, {"bill length": 44.4})
    page.open_file(IRIS_PATH)
    project_path = (tmp_path / "birds.nbgui").rename(tmp_path / "birds.csv")
    page.open_file(project_path)
    assert (read_screen(page), window.preferences.recent_files[0]) == (screen, project_path)
    page.update_spec(alpha=2.0)
    page.open_file(IRIS_PATH)
    assert window_page.question_text == "Your change to the project is not saved."


def test_table_opens_as_it_was_left(window):
    page = TablePage(window, PENGUINS_PATH)
    make_many_choices(page)
    screen = read_screen(page)
    page.open_file(IRIS_PATH)
    page.load_row(77)
    page.controller.set_test_file(IRIS_PATH)
    page.wait_for_jobs()
    page.open_file(PENGUINS_PATH)
    assert read_screen(page) == screen
    page.load_row(5)
    window.close()
    next_window = MainWindow()
    next_window.show()
    page = TablePage(next_window, IRIS_PATH)
    assert page.get_text("row-origin") == "78, true class versicolor"
    assert page.get_text("model-accuracy") == "Accuracy 96.0%, tested on iris.csv"
    page.open_file(PENGUINS_PATH)
    assert page.get_text("row-origin") == "6, true class Adelie"
    close_window(next_window)


def test_change_on_disk_is_noticed_and_reloaded(window, window_page, write):
    page = TablePage(window, write(IRIS_PATH.read_text()))
    page.update_spec(ignore=("sepal width",))
    page.load_row(77)
    page.controller.handle_window_activated()
    assert window_page.message_text == ""
    write(IRIS_PATH.read_text() + "5,3,1.4,0.2,setosa\n")
    page.controller.handle_window_activated()
    window_page.click_button("Reload")
    assert page.get_text("table-size") == "151 rows · 3 features · 3 classes"
    assert page.get_text("row-origin") == "78, true class versicolor"
    write(IRIS_PATH.read_text().replace("5.1,3.5,1.4,0.2,setosa\n", "", 1))
    window_page.trigger_action("Reload")
    assert (page.get_text("row-origin"), page.get_value("sepal length")) == ("your own values", "6.7")


def test_pasted_cells_are_saved_before_another_file_opens(
    window, table_page, window_page, queue_dialog_paths, tmp_path
):
    text = paste_iris(window_page)
    assert table_page.get_text("model-accuracy") == "Accuracy 95.3%, 10 folds"
    assert window.preferences.recent_files == []
    table_page.open_file(PENGUINS_PATH)
    assert window_page.question_text == "The table that you pasted is not saved."
    assert table_page.get_text("file-name") == "pasted cells.tsv"
    queue_dialog_paths(tmp_path / "mine.tsv")
    window_page.respond_to_question("Save…")
    assert ((tmp_path / "mine.tsv").read_text(), table_page.get_text("file-name")) == (text, "penguins.csv")
    assert not table_page.controller.get_unsaved_work()


def test_failed_save_keeps_pasted_cells(table_page, window_page, queue_dialog_paths, tmp_path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    paste_iris(window_page)
    table_page.open_file(PENGUINS_PATH)
    queue_dialog_paths(tmp_path / "mine.tsv")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    window_page.respond_to_question("Save…")
    assert table_page.get_text("file-name") == "pasted cells.tsv"
    assert window_page.message_text == f"{tmp_path / 'mine.tsv'}: No space left on device."


def test_example_suspends_and_restores_unsaved_work(window, table_page, window_page):
    paste_iris(window_page)
    table_page.show_page("Rows")
    controller = table_page.controller
    restore_snapshot = controller.create_snapshot()
    window.settings.is_paused = True
    path = get_resource_path("cycling.csv")
    controller.open_example(path, values={"weather": "rain"}, test_path=path)
    table_page.show_page("Calculation")
    assert table_page.get_selected_item("weather") == "rain"
    assert table_page.get_text("model-accuracy").endswith("tested on cycling.csv")
    assert [item.description for item in controller.get_unsaved_work()] == ["The table that you pasted"]
    restore_snapshot()
    table_page.wait_for_jobs()
    assert table_page.get_text("rows-summary") == "150 rows in pasted cells.tsv"


def test_changes_to_a_saved_model_are_unsaved_until_written(table_page, window_page, queue_dialog_paths, tmp_path):
    model_path = tmp_path / "model.json"
    queue_dialog_paths(model_path, model_path)
    window_page.trigger_action("Save model")
    table_page.open_file(model_path)
    assert not table_page.controller.get_unsaved_work()
    table_page.update_spec(priors="equal", costs={"setosa": 2.0})
    assert len(table_page.controller.get_unsaved_work()) == 1
    window_page.trigger_action("Save model")
    assert (table_page.controller.get_unsaved_work(), load_model(model_path).spec.costs) == ([], {"setosa": 2})


@pytest.mark.parametrize("includes_row", [False, True])
def test_report_has_the_row_only_on_request(table_page, window_page, queue_dialog_paths, tmp_path, includes_row):
    table_page.type_iris_values(6.789, 3, 5, 1.7)
    queue_dialog_paths(tmp_path / "report.html")
    window_page.trigger_action("Report")
    check_box = table_page.dialog.root.findChild(QCheckBox)
    assert not check_box.isChecked()
    check_box.setChecked(includes_row)
    window_page.respond_to_question("Save")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert ("6.789" in text, "95.3%" in text, "nbgui evaluate iris.csv" in text) == (includes_row, True, True)


def test_message_posted_during_training_outlasts_it(table_page, window_page):
    table_page.controller.show_message("Old news.")
    table_page.update_spec(model="kernel")
    assert window_page.message_text == ""
    table_page.controller.update_spec(model="correlated")
    table_page.controller.show_message("Saved model.json.")
    table_page.wait_for_jobs()
    assert window_page.message_text == "Saved model.json."


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json"])
def test_json_lines_open_as_a_table(window, write, name):
    lines = [json.dumps({"size": index * 0.37 % 5, "class": "ab"[index % 2]}) for index in range(20)]
    page = TablePage(window, write("\n".join(lines), name))
    assert page.get_text("table-size") == "20 rows · 1 feature · 2 classes"
