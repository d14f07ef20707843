"""The page object of the Table tab."""

import numpy as np
import xlsxwriter
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDoubleSpinBox,
    QInputDialog,
    QLabel,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSlider,
    QTabWidget,
)

from nbgui.ui.controller import Tab
from nbgui.ui.panels.prediction import PredictionPanel
from nbgui.ui.plots.bars import EvidenceBars
from nbgui.ui.plots.charts import Chart
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.widgets import CollapsibleSection
from tests.support.charts import click_table_cell, click_table_header, get_table_cells
from tests.support.driving import drop_file, type_text
from tests.support.pages import PageObject
from tests.support.samples import IRIS_PATH

IRIS_FEATURES = ("sepal length", "sepal width", "petal length", "petal width")
IRIS_VALUES = np.loadtxt(IRIS_PATH, delimiter=",", skiprows=1, usecols=range(4))
IRIS_LABELS = np.repeat(range(3), 50)


class TablePage(PageObject):
    """Shows the Table tab, which opens iris unless `path` is given."""

    def __init__(self, window, path=None):
        super().__init__(window, window.table_tab)
        self.controller = window.table_controller
        if path:
            self.open_file(path)
        window.show_tab(Tab.TABLE)
        self.wait_for_jobs()

    @property
    def state(self):
        return self.controller.state

    @property
    def prediction_panel(self):
        return self.root.findChild(PredictionPanel)

    @property
    def prediction(self):
        """The predicted class and its probability."""
        panel = self.prediction_panel
        return panel.headline.text(), panel.probability_label.text().removeprefix("probability ")

    @property
    def page_titles(self):
        tabs = self.root.findChild(QTabWidget)
        return [tabs.tabText(index) for index in range(tabs.count()) if tabs.isTabVisible(index)]

    @property
    def column_roles(self):
        return {row[0]: row[1].removesuffix(" ▾") for row in self.get_cells("Columns")}

    @property
    def dialog(self):
        (dialog,) = [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]
        return PageObject(self.window, dialog)

    def open_file(self, path):
        drop_file(self.window, path)

    def update_spec(self, **choices):
        self.controller.update_spec(**choices)
        self.wait_for_jobs()

    def load_row(self, row_index):
        self.controller.load_row(row_index)
        self.wait_for_jobs()

    def get_text(self, name):
        """Return the text of a label, or nothing if it is hidden."""
        return "".join(label.text() for label in self.find_widgets(name, QLabel))

    def get_items(self, name):
        combo_box = self.find_widget(name, QComboBox)
        return [combo_box.itemText(index) for index in range(combo_box.count())]

    def get_selected_item(self, name):
        return self.find_widget(name, QComboBox).currentText()

    def get_value(self, name):
        return self.find_widget(name, QLineEdit).text()

    def type_value(self, name, value):
        type_text(self.find_widget(name, QLineEdit), str(value))
        self.wait_for_jobs()

    def type_iris_values(self, *values):
        for name, value in zip(IRIS_FEATURES, values, strict=True):
            self.type_value(name, value)

    def move_slider(self, name, position):
        self.find_widget(name, QSlider).setValue(position)
        self.wait_for_jobs()

    def set_number(self, name, value):
        self.find_widget(name, QDoubleSpinBox).setValue(value)
        self.wait_for_jobs()

    def type_message(self, name, text):
        self.find_widget(name, QPlainTextEdit).setPlainText(text)
        self.wait_for_jobs()

    def get_word_colors(self, name):
        selections = self.find_widget(name, QPlainTextEdit).extraSelections()
        return {selection.cursor.selectedText(): selection.format.background().color() for selection in selections}

    def expand_section(self, page_title, title):
        if page_title:
            self.show_page(page_title)
        if not self.find_widget(title).parentWidget().is_expanded:
            self.click_button(title)

    def visit_everything(self):
        """Show and paint every page, with all its sections expanded, and yield each page's title."""
        for title in self.page_titles:
            self.show_page(title)
            for section in self.root.findChildren(CollapsibleSection):
                if section.isVisible():
                    section.set_expanded(True)
            self.wait_for_jobs()
            self.root.grab()
            yield title

    def get_bars(self):
        """Return the explanation's bars as (name, value) pairs, and last their sum."""
        self.show_page("Explanation")
        return self.root.findChild(EvidenceBars).get_rows()

    def get_chart(self, name):
        return self.find_widget(name, Chart)

    def get_header(self, name):
        return [title.rstrip(" ▲▼") for title in self.find_widget(name, TableView).get_cell_grid().header]

    def get_cells(self, name):
        return get_table_cells(self.find_widget(name, TableView))

    def click_row(self, name, row, modifiers=Qt.KeyboardModifier.NoModifier):
        click_table_cell(self.find_widget(name, TableView), row, modifiers=modifiers)
        self.wait_for_jobs()

    def click_header(self, name, title):
        click_table_header(self.find_widget(name, TableView), title)
        self.wait_for_jobs()

    def toggle_column(self, name):
        table = self.find_widget("Columns", TableView)
        y = table.visualRect(table.model().index(list(self.column_roles).index(name), 0)).center().y()
        QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(9, y))
        self.wait_for_jobs()

    def choose_column_action(self, name, title):
        """Click a column's role, and choose from its menu."""
        click_table_cell(self.find_widget("Columns", TableView), list(self.column_roles).index(name), 1)
        (menu,) = [menu for menu in self.root.findChildren(QMenu) if menu.isVisible()]
        self._trigger_menu_action(menu, title)

    def set_missing_markers(self, name, text):
        self.choose_column_action(name, "Missing-value markers…")
        dialog = self.root.findChild(QInputDialog)
        dialog.setTextValue(text)
        dialog.accept()
        self.wait_for_jobs()

    def export_rows(self, title):
        button = self.find_widget("Export…", QPushButton)
        assert button.isEnabled()
        self._trigger_menu_action(button.menu(), title)

    def _trigger_menu_action(self, menu, title):
        actions = [action for submenu in [menu, *menu.findChildren(QMenu)] for action in submenu.actions()]
        action = next(action for action in actions if action.text() == title)
        assert action.isEnabled()
        action.trigger()
        menu.hide()
        self.wait_for_jobs()


def write_workbook(path, **sheets):
    """Write a workbook whose sheets are given as the text of CSV files."""
    with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as workbook:
        for name, text in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row, line in enumerate(text.splitlines()):
                sheet.write_row(row, 0, line.split(","))
    return path


def make_country_table():
    """Return a table of 400 rows whose best feature has two frequent levels and 60 rare ones."""
    generator = np.random.default_rng(0)
    rare_countries = [f"rare {index}" for index in range(60)]
    countries = {
        "no": ["Zambia"] * 120 + ["Yemen"] * 20 + rare_countries,
        "yes": ["Zambia"] * 30 + ["Yemen"] * 110 + rare_countries,
    }
    rows = [
        f"{country},{generator.normal(40, 9):.1f},{generator.normal(50 + 5 * (label == 'yes'), 20):.2f},{label}\n"
        for label, class_countries in countries.items()
        for country in class_countries
    ]
    return "country,age,income,class\n" + "".join(generator.permutation(rows))
