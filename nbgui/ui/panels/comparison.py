"""A table of models with their scores, for comparisons and histories."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from nbgui.ui.panels.evaluation import MIN_CHART_LINES, CalibrationChart
from nbgui.ui.panels.scores import ModelScores
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.widgets import create_column

MAX_VISIBLE_ROWS = 8
MIN_ROWS_PER_BIN = 15  # fewer rows make a calibration curve mere noise


class ModelComparisonPanel(QWidget):
    """Models' scores side by side, above their calibration curves if they have any. Empty columns are hidden."""

    model_activated = Signal(int)

    def __init__(self, name: str, accuracy_format: str = ".1%") -> None:
        super().__init__()
        self.first_color_index = 0  # of the curves, so that they need not look like classes
        self._accuracy_format = accuracy_format
        self.table = TableView(name, fit_width=True)
        self.table.fit_height(MAX_VISIBLE_ROWS)
        self.table.row_activated.connect(self.model_activated)
        self.calibration_chart = CalibrationChart("Calibration of each model")
        self.calibration_chart.setMinimumHeight(MIN_CHART_LINES * self.calibration_chart.line_height)
        self.calibration_chart.hide()
        self.setLayout(create_column(self.table, (self.calibration_chart, 1000), None))

    def set_data(self, models: Sequence[ModelScores]) -> None:
        """Show a row for each of `models`."""
        rows = [model.format_cells(self._accuracy_format) for model in models]
        header = [title for title in (rows[0] if rows else ()) if any(row[title] for row in rows)]
        self.table.table_model.text_column_count = 2 if "Settings" in header else 1
        self.table.set_rows([header, *([row[title] for title in header] for row in rows)])
        curves = [
            (model.title, model.calibration.merge_sparse_bins(MIN_ROWS_PER_BIN), self.first_color_index + index)
            for index, model in enumerate(models)
            if model.calibration is not None
        ]
        self.calibration_chart.setVisible(bool(curves))
        self.calibration_chart.set_curves(curves)
