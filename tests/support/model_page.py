"""The page object of the Digit model tab."""

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtWidgets import QLabel

from nbgui.ui.controller import Tab
from nbgui.ui.plots.heatmaps import HeatmapGrid
from nbgui.ui.plots.table_view import TableView
from tests.support.charts import click_table_cell
from tests.support.driving import click_point, get_grid_cells, list_menu_actions, send_mouse_event
from tests.support.pages import PageObject


class ModelPage(PageObject):
    def __init__(self, window):
        super().__init__(window, window)
        self.controller = window.model_controller
        window.show_tab(Tab.MODEL)
        self.wait_for_jobs()

    @property
    def model(self):
        return self.controller.state.experiment.model

    @property
    def model_title(self):
        return self.window.model_picker.currentText()

    @property
    def heatmaps(self):
        (grid,) = [grid for grid in self.window.model_tab.findChildren(HeatmapGrid) if grid.isVisible()]
        return grid

    def select_model(self, title):
        self.select_item("Digit model", title)

    def retrain_model(self, **changes):
        self.controller.retrain_model(**changes)
        self.wait_for_jobs()
        return self.model

    def get_text(self, name):
        return self.find_widget(name, QLabel).text()

    def hover_pixel(self, tile_index, row, column):
        """Point at a pixel of a heatmap, and return the readout."""
        rect = self.heatmaps.get_tile_rect(tile_index)
        point = rect.topLeft() + QPointF(column + 0.5, row + 0.5) * (rect.width() / 28)
        send_mouse_event(self.heatmaps.viewport(), QEvent.Type.MouseMove, point, Qt.MouseButton.NoButton)
        return self.get_text("template-readout")

    def click_heatmap(self, tile_index):
        click_point(self.heatmaps.viewport(), self.heatmaps.get_tile_rect(tile_index).center())

    def click_test_image(self, index):
        gallery = self.find_widget("Test images")
        click_point(gallery.viewport(), gallery.visualRect(gallery.model().index(index)).center())
        self.wait_for_jobs()

    def get_history_rows(self):
        return get_grid_cells(self.find_widget("Models", TableView))

    def click_history_row(self, row_index):
        click_table_cell(self.find_widget("Models", TableView), row_index)
        self.wait_for_jobs()

    def get_dataset_menu(self):
        return self.find_widget("Data set").menu()

    def trigger_dataset_action(self, title):
        next(action for action in list_menu_actions(self.get_dataset_menu()) if action.text() == title).trigger()
        self.wait_for_jobs()
