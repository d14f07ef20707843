"""How a file is read, what its columns are used as, and the questions about both."""

from datetime import date, timedelta

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox

from nbgui.paths import get_resource_path
from nbgui.tables.read_options import ReadOptions
from nbgui.ui.tables.read_options_dialog import OPTION_FIELDS
from tests.support.driving import run_event_loop, type_text
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.table_page import TablePage, write_workbook

pytestmark = pytest.mark.slow

AMBIGUOUS_TABLE = "u,first,second,v,size\n" + "".join(
    f"{index * 0.37 % 5:.2f},{'ab'[index % 2]},{'cd'[index // 2 % 2]},{index * 0.91 % 3:.2f},{index * 7 % 11}\n"
    for index in range(40)
)


def drop_first_column(text):
    return "".join(line.split(",", 1)[1] for line in text.splitlines(keepends=True))


def test_bad_file_leaves_the_model(table_page, window_page, write):
    table_page.open_file(write(IRIS_PATH.read_text().replace("4.7,3.2,", "4.7,3.2,1,", 1)))
    assert "Line 4" in window_page.message_text
    assert table_page.get_text("file-name") == "iris.csv"
    assert table_page.find_widget("table-data").isEnabled()


def test_bad_first_file_falls_back_to_iris_and_keeps_its_error(window, window_page, write):
    page = TablePage(window, write("one column\n1\n2\n"))
    assert (page.get_text("file-name"), window_page.has_error) == ("iris.csv", True)


def test_open_file_cancels_pending_load(window, table_page, write):
    header, rows = IRIS_PATH.read_text().split("\n", 1)
    window.open_file(write(f"{header}\n{rows * 2000}"))
    run_event_loop(20)
    table_page.open_file(PENGUINS_PATH)
    run_event_loop(100)
    assert (table_page.get_text("file-name"), len(table_page.state.evaluation.y)) == ("penguins.csv", 344)


def test_class_question_replaces_the_previous_table_and_offers_every_column(table_page, write):
    path = write(AMBIGUOUS_TABLE)
    table_page.open_file(path)
    assert "“first”" in table_page.get_text("question-text")
    assert not table_page.is_shown("table-data")
    assert table_page.get_items("Other choices")[1:] == ["u", "first", "second", "v", "size"]
    assert table_page.get_cells("Preview")[1][:3] == ["0.37", "b", "c"]
    table_page.click_button("Cancel")
    assert table_page.get_text("file-name") == "iris.csv"
    table_page.open_file(path)
    table_page.click_header("Preview", "u")
    assert "is a measurement" in table_page.get_text("question-text")
    table_page.select_item("Other choices", "size")
    assert (table_page.get_selected_item("Class column"), table_page.is_shown("question")) == ("size", False)


def test_suggested_class_is_one_click_away(window, write):
    page = TablePage(window, write(AMBIGUOUS_TABLE))
    page.click_button("second")
    assert page.get_selected_item("Class column") == "second"


def test_column_role_is_chosen_from_its_menu(window):
    page = TablePage(window, PENGUINS_PATH)
    page.select_item("Model", "Gaussian")
    names = list(page.column_roles)
    assert [row[2] for row in page.get_cells("Columns")] == ["0", "0", "2", "2", "2", "2", "11"]
    for name, title in zip(names[1:], ("Class", "Left out", "Number, kernel density", "Category"), strict=False):
        page.choose_column_action(name, title)
    expected_roles = ["category", "class", "left out", "kernel", "category", "number", "category"]
    assert list(page.column_roles.values()) == expected_roles
    assert "left out by choice" in page.get_text("file-notes")
    model = page.state.model
    assert model.classifier.get_likelihood(model.feature_names.index(names[3])).name == "kernel"


def test_id_is_one_click_from_being_used(window, write):
    header, *rows = IRIS_PATH.read_text().splitlines()
    page = TablePage(
        window, write("\n".join([f"id,{header}", *(f"{index},{row}" for index, row in enumerate(rows, 1))]))
    )
    assert page.column_roles["id"] == "left out"
    page.toggle_column("id")
    assert page.column_roles["id"] == "number"
    assert "“id”" in page.get_text("model-warning")


def test_names_are_one_click_from_being_used(window, write):
    rows = [
        f"{'Mrs' if label == 'yes' else 'Mr'} {chr(65 + index % 26)}a{chr(97 + index // 26)} Lee,{index % 7},{label}\n"
        for index, label in enumerate(["yes", "no"] * 30)
    ]
    page = TablePage(window, write("name,age,class\n" + "".join(rows)))
    assert page.column_roles["name"] == "left out"
    page.toggle_column("name")
    assert page.column_roles["name"] == "text"
    page.type_message("name", "Mrs Other")
    assert page.prediction[0] == "yes"


def test_columns_are_found_by_name_and_changed_together(window):
    page = TablePage(window, get_resource_path("wine.csv"))
    page.type_value("Find a column", "PHENOLS")
    names = tuple(page.column_roles)
    assert len(names) == 2
    page.click_row("Columns", 0)
    page.click_row("Columns", 1, Qt.KeyboardModifier.ShiftModifier)
    page.toggle_column(names[1])
    assert (page.state.spec.ignore, len(page.state.model.feature_names)) == (names, 11)


def test_missing_markers_are_set_for_one_column_or_for_all(window, write):
    page = TablePage(window, write("glucose,dose,class\n" + "0,0,a\n90.5,1,a\n80,2,a\n150,0,b\n0,-9,b\n160,3,b\n" * 2))
    page.set_missing_markers("glucose", "0")
    assert [row[2] for row in page.get_cells("Columns")] == ["4", "0", "0"]
    page.click_button("Change…")
    page.dialog.set_value("Missing-value markers", "-9, 3")
    assert [row[2] for row in page.get_cells("Columns")] == ["4", "4", "0"]


def test_spellings_are_kept_apart_on_request(window, write):
    page = TablePage(window, write(IRIS_PATH.read_text().replace("setosa", "Setosa", 1)))
    assert page.get_text("table-size") == "150 rows · 4 features · 3 classes"
    page.choose_column_action("species", "Keep “Aa” and “aa” apart")
    assert page.get_text("table-size") == "150 rows · 4 features · 4 classes"


def test_guesses_are_shown_and_overridden(window, window_page, write):
    page = TablePage(window, write(("x;class\n" + "1,5;niño\n2,5;niña\n1,25;niño\n2,75;niña\n" * 3).encode("cp1252")))
    assert page.get_text("file-format").startswith("semicolon · header · decimal comma")
    page.click_button("Change…")
    dialog = page.dialog
    assert dialog.find_widget("Separator", QComboBox).currentText() == "guess: semicolon"
    dialog.select_item("Encoding", "cp1251")
    assert set(page.state.model.classes) == {"niсo", "niсa"}
    dialog.select_item("Separator", "bar")
    assert dialog.find_widget("read-error").text() == window_page.message_text != ""
    assert page.get_text("table-size") == "12 rows · 1 feature · 2 classes"


def test_unreadable_file_offers_the_reading_options(table_page, window_page, write):
    table_page.open_file(write(IRIS_PATH.read_text().replace(",", "!")))
    window_page.click_button("Reading options…")
    type_text(table_page.dialog.find_widget("Separator", QComboBox).lineEdit(), "!\r")
    table_page.wait_for_jobs()
    assert table_page.get_text("table-size") == "150 rows · 4 features · 3 classes"
    assert table_page.get_text("file-name") == "table.csv"


def test_toggling_the_header_keeps_the_choices_and_the_priors(table_page):
    priors = {"setosa": 1.0, "versicolor": 2.0, "virginica": 7.0}
    table_page.update_spec(priors=priors, ignore=("sepal width",))
    table_page.click_button("Change…")
    table_page.dialog.select_item("First row holds names", "no")
    spec = table_page.state.spec
    assert (spec.label, spec.ignore) == ("column 5", ("column 2",))
    assert spec.priors == pytest.approx(priors | {"species": 10 / 150})
    table_page.dialog.select_item("First row holds names", "yes")
    spec = table_page.state.spec
    assert (spec.label, spec.ignore, spec.priors) == ("species", ("sepal width",), priors)


def test_file_changed_on_disk_keeps_its_choices_by_name(window, write):
    page = TablePage(window, write(PENGUINS_PATH.read_text()))
    page.select_item("Class column", "island")
    page.toggle_column("sex")
    write(drop_first_column(PENGUINS_PATH.read_text()))
    page.choose_column_action("flipper length", "Category")
    assert list(page.column_roles.values()) == ["class", "number", "number", "category", "number", "left out"]


def test_missing_class_column_is_not_replaced_by_a_guess(window, window_page, write):
    page = TablePage(window, write(PENGUINS_PATH.read_text()))
    write(drop_first_column(PENGUINS_PATH.read_text()))
    window_page.trigger_action("Reload")
    assert "no longer has the class column “species”" in page.get_text("question-text")
    page.select_item("Other choices", "sex")
    assert (page.get_selected_item("Class column"), "species" in page.column_roles) == ("sex", False)


def test_priors_and_costs_do_not_outlive_their_class_column(window, window_page):
    page = TablePage(window, PENGUINS_PATH)
    page.update_spec(costs={"Gentoo": 3.0}, priors={"Adelie": 1.0, "Chinstrap": 3.0, "Gentoo": 0.5})
    page.select_item("Class column", "island")
    assert (page.state.spec.priors, page.state.spec.costs, window_page.message_text) == ("observed", {}, "")


def test_two_likely_sheets_are_asked_about(window, tmp_path):
    sheets = {"wine": get_resource_path("wine.csv").read_text(), "birds": PENGUINS_PATH.read_text()}
    page = TablePage(window, write_workbook(tmp_path / "book.xlsx", **sheets))
    page.click_button("birds")
    assert (page.get_selected_item("Class column"), page.get_text("file-format")) == ("species", "sheet birds · header")
    page.click_button("Change…")
    page.dialog.select_item("Sheet", "wine")
    assert page.get_text("table-size") == "178 rows · 13 features · 3 classes"


def test_every_reading_option_can_be_chosen(window, write):
    column_options = {"column_missing", "types", "keep_spellings", "merge_spellings"}
    assert {*OPTION_FIELDS, "missing", *column_options} == set(ReadOptions.__struct_fields__)
    page = TablePage(window, write(IRIS_PATH.read_text()))
    page.click_button("Change…")
    items = {"decimal": "point", "skip_lines": "2", "quote": "none", "keep_rows": "read", "short_rows": "yes"}
    for name, item in items.items():
        page.dialog.select_item(OPTION_FIELDS[name].title, item)
    expected_options = ReadOptions(decimal=".", skip_lines=2, quote="", keep_rows=True, short_rows=True)
    assert page.state.fit.table.dataset.options == expected_options
    assert page.get_text("table-size").startswith("149 rows")


def test_dates_durations_and_multiple_responses_are_edited_as_written(window, write):
    rows = []
    for index in range(112):
        day = date(2024, 1, 1) + timedelta(index)
        transport = ("Bus;Train", "Car", "Bus", "Train;Car", "Bus;Train;Car")[index % 5]
        rows.append(
            f"{day},{20 + index % 9}:{index * 7 % 60:02},{transport},{'weekend' if day.weekday() > 4 else 'weekday'}\n"
        )
    page = TablePage(window, write("day,duration,transport,class\n" + "".join(rows)))
    page.select_item("Model", "Gaussian")
    page.toggle_column("day")
    page.choose_column_action("transport", "Multiple response")
    assert list(page.column_roles.values()) == ["date", "number", "choices", "class"]
    page.load_row(0)
    assert [page.get_value(name) for name in ("day", "duration", "transport")] == ["2024-01-01", "20:00", "Bus;Train"]
    page.type_value("day", "2024-03-09")
    page.type_value("duration", "25:30")
    page.type_value("transport", "Car")
    values = page.state.input_row.values
    assert (page.prediction[0], values["duration"]) == ("weekend", 1530)
    assert (values["transport (Car)"], values["transport (Bus)"]) == ("yes", "no")
    for position in range(100, 112):
        page.move_slider("day", position)
        is_weekend = date.fromisoformat(page.get_value("day")).weekday() > 4
        assert page.prediction[0] == ("weekend" if is_weekend else "weekday")
