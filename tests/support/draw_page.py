"""The page object of the Draw tab, with its Drawings page."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QLineEdit

from nbgui.ui.controller import Tab
from tests.support.charts import get_table_cells
from tests.support.driving import (
    LEFT,
    NONE,
    PLAIN,
    click_point,
    drag_mouse,
    draw_digit,
    list_menu_actions,
    run_event_loop,
    send_mouse_event,
)
from tests.support.lines import make_line_strokes
from tests.support.pages import PageObject
from tests.support.samples import make_number_strokes
from tests.support.symbols import make_shape_strokes


def make_oval(point_count=60):
    """Return a 0, in fractions of the canvas."""
    angles = np.linspace(0, 2 * np.pi, point_count)
    return np.column_stack([0.5 + 0.22 * np.sin(angles), 0.5 - 0.35 * np.cos(angles)])


def get_pixel_position(grid, tile_index, row, column):
    rect = grid.get_tile_rect(tile_index)
    return rect.topLeft() + QPointF(column + 0.5, row + 0.5) * rect.width() / 28


class DrawPage(PageObject):
    """Drawing returns without waiting, because the prediction must be up to date once the button is released."""

    def __init__(self, window):
        super().__init__(window, window.draw_tab)
        window.show_tab(Tab.DRAW)
        self.wait_for_jobs()
        self.controller = window.draw_controller
        self.collections = window.collection_controller
        self.canvas = self.root.canvas
        self.prediction_label = self.root.prediction_panel.label
        self.posterior_bars = self.root.prediction_panel.panel.bars
        self.teach_bar = self.root.prediction_panel.teach_bar

    @property
    def state(self):
        return self.controller.state

    @property
    def strokes(self):
        return self.controller.content.strokes

    @property
    def prediction_text(self):
        return self.prediction_label.text()

    @property
    def probability_text(self):
        return self.root.prediction_panel.panel.probability_label.text()

    @property
    def notes_text(self):
        return self.root.prediction_panel.panel.notes_label.text()

    @property
    def warning_text(self):
        return self.root.prediction_panel.panel.warning_label.text()

    @property
    def current_page(self):
        return self.root.pages.tabText(self.root.pages.currentIndex())

    @property
    def strip(self):
        return self.root.strip.content

    @property
    def heatmaps(self):
        return self.strip.grid

    @property
    def explanation(self):
        return self.root.explanation_page.content.panel

    @property
    def evidence_map(self):
        return self.root.explanation_page.content.map

    @property
    def calculation(self):
        return self.root.calculation_page.content

    @property
    def drawings_page(self):
        return self.root.drawings_page.content

    @property
    def image_view(self):
        return self.root.input_panel.image_panel.content.view

    def select_model(self, name):
        PageObject(self.window, self.window).select_item("digit-model", name)

    def draw_stroke(self, points, button=LEFT, *, release=True):
        """Drag through `points`, which are fractions of the canvas."""
        drag_mouse(self.canvas, points, button, release=release)

    def draw_digit(self, digit, *placement):
        draw_digit(self.window, digit, *placement)

    def draw_number(self, text):
        for stroke in make_number_strokes(text):
            self.draw_stroke(stroke.points / 28)

    def draw_line(self, text, height=6):
        """Write `text`, which may have punctuation and spaces, with digits that are `height` cells tall."""
        for stroke in make_line_strokes(text, height):
            self.draw_stroke((stroke.points + np.array([1, 10])) / 28)

    def draw_shape(self, name, seed=0):
        for stroke in make_shape_strokes(name, seed):
            self.draw_stroke(0.2 + 0.6 * stroke)

    def map_cell(self, x, y):
        return QPointF(x, y) * self.canvas.width() / 28

    def click_cell(self, x, y, modifier=PLAIN):
        QTest.mouseClick(self.canvas, LEFT, modifier, self.map_cell(x, y).toPoint())
        self.wait_for_jobs()

    def click_symbol(self, index):
        click_point(self.canvas, self.canvas.get_symbol_rects()[index].center())

    def hover_cell(self, x, y):
        send_mouse_event(self.canvas, QEvent.Type.MouseMove, self.map_cell(x, y), NONE)

    def hover_pixel(self, grid, *position):
        """Point at a tile index, row and column of a heatmap grid, and return the strip's readout."""
        send_mouse_event(grid.viewport(), QEvent.Type.MouseMove, get_pixel_position(grid, *position), NONE)
        return self.strip.readout_label.text()

    def click_pixel(self, grid, *position):
        click_point(grid.viewport(), get_pixel_position(grid, *position))
        self.wait_for_jobs()

    def press_key(self, key, modifier=PLAIN):
        QTest.keyClick(self.window.focusWidget() or self.window, key, modifier)
        self.wait_for_jobs()

    def undo(self):
        self.press_key("z", Qt.KeyboardModifier.ControlModifier)

    def redo(self):
        self.press_key("y", Qt.KeyboardModifier.ControlModifier)

    def show_section(self, key):
        self.root.show_calculation_section(key)
        self.wait_for_jobs()

    def get_table_cells(self, name):
        return get_table_cells(self.find_widget(name))

    def add_class(self, name):
        self.find_widget("new-class", QLineEdit).setText(name)
        QTest.keyClick(self.teach_bar.name_edit, Qt.Key.Key_Return)
        self.wait_for_jobs()

    def get_teach_titles(self):
        run_event_loop()
        return [button.text() for button in self.teach_bar.buttons if button.isVisible()]

    def get_class_counts(self):
        tree = self.find_widget("Classes")
        return {item.text(0): int(item.text(1)) for item in map(tree.topLevelItem, range(tree.topLevelItemCount()))}

    def select_class(self, name):
        tree = self.find_widget("Classes")
        (item,) = tree.findItems(name, Qt.MatchFlag.MatchExactly)
        tree.setCurrentItem(item)

    @property
    def gallery(self):
        return next(widget for widget in self.find_widgets("Drawings") if hasattr(widget, "captions"))

    def select_drawing(self, index):
        click_point(self.gallery.viewport(), self.gallery.visualRect(self.gallery.model().index(index)).center())

    def trigger_menu_item(self, button_title, item_title):
        menu = self.find_widget(button_title, QAbstractButton).menu()
        next(action for action in list_menu_actions(menu) if action.text() == item_title).trigger()
        self.wait_for_jobs()
