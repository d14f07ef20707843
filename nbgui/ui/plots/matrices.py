"""Square matrices as heatmaps: a confusion matrix, or correlations."""

from collections.abc import Sequence
from typing import override

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen

from nbgui.bayes.arrays import Array, divide_safely
from nbgui.formatting import format_fixed
from nbgui.ui.export import CellGrid
from nbgui.ui.plots.charts import Axis, Chart, Image, resolve_color
from nbgui.ui.plots.colormaps import Colormap, ColormapKind
from nbgui.ui.theme import get_colors

MIN_TEXT_SCALE = 0.65  # cells that would need smaller text show their value only on hovering


class MatrixChart(Chart):
    """A heatmap of values from -1 to 1 with named rows and columns, and the values in the cells where they fit."""

    row_title = ""
    column_title = ""
    decimal_count = 2

    def __init__(self, name: str, description: str = "") -> None:
        self.names: Sequence[str] = ()
        self.values: Array = np.zeros((0, 0))
        self.selected_cell: tuple[int, int] | None = None
        self._pixels: NDArray[np.uint8] = np.zeros((0, 0, 3), np.uint8)
        super().__init__(name, description)

    def set_matrix(self, names: Sequence[str], values: Array) -> None:
        """Show `values`, of shape (len(names), len(names))."""
        self.names = names
        self.values = values
        self.selected_cell = None
        self.set_data([], Axis(self.column_title, categories=names), Axis(self.row_title, categories=names))
        self.set_image(Image(self._compute_pixels, lambda x, y: self.describe_cell(*self._get_cell_at(x, y))))

    def compute_colors(self) -> NDArray[np.uint8]:
        """Return each cell's RGB color under the current theme."""
        colormap = Colormap(ColormapKind.EVIDENCE)
        return np.asarray(colormap.get_lookup_table()[colormap.compute_levels(np.nan_to_num(self.values))])

    def describe_cell(self, row: int, column: int) -> str:
        """Return the hover text of a cell."""
        row_name = f"{self.row_title} {self.names[row]}".strip()
        column_name = f"{self.column_title} {self.names[column]}".strip()
        return f"{row_name}, {column_name}: {self._format_value(self.values[row, column])}"

    def select_cell(self, row: int, column: int) -> None:
        """Outline a cell."""
        self.selected_cell = row, column
        self.viewport().update()

    @override
    def get_cell_grid(self) -> CellGrid:
        corner = " \\ ".join(filter(None, (self.row_title, self.column_title)))
        rows = [[name, *values] for name, values in zip(self.names, self.values.tolist(), strict=True)]
        return CellGrid.from_rows([corner, *self.names], rows)

    @override
    def step_highlight(self, x_direction: int, y_direction: int) -> None:
        if self.names and not self.placeholder:
            row, column = self.selected_cell or (0, 0)
            row, column = self._get_cell_at(column + x_direction, row - y_direction)
            self.select_cell(row, column)
            self.show_readout(self.describe_cell(row, column), self.map_to_widget(column, row))

    @override
    def paint_overlay(self, painter: QPainter) -> None:
        if not self.names:
            return
        painter.setClipRect(self.plot_rect)
        self._paint_values(painter)
        if self.selected_cell and not self.is_exporting:
            painter.setPen(QPen(QColor(get_colors().text), 2))
            painter.drawRect(self._get_cell_rect(*self.selected_cell).adjusted(1, 1, -1, -1))

    def _get_cell_at(self, x: float, y: float) -> tuple[int, int]:
        row, column = np.clip([round(y), round(x)], 0, len(self.names) - 1).tolist()
        return row, column

    def _get_cell_rect(self, row: int, column: int) -> QRectF:
        return QRectF(self.map_to_widget(column - 0.5, row - 0.5), self.map_to_widget(column + 0.5, row + 0.5))

    def _format_value(self, value: float) -> str:
        return format_fixed(float(value), self.decimal_count) if self.decimal_count else f"{value:,.0f}"

    def _compute_pixels(self) -> NDArray[np.uint8]:
        self._pixels = self.compute_colors()
        return self._pixels

    def _paint_values(self, painter: QPainter) -> None:
        first_rect = self._get_cell_rect(0, 0)
        metrics = painter.fontMetrics()
        extremes = np.nanmin(self.values), np.nanmax(self.values)
        text_width = max(metrics.horizontalAdvance(self._format_value(value)) for value in extremes) + 4
        text_scale = min(first_rect.width() / text_width, first_rect.height() / metrics.height() * 1.1, 1)
        if text_scale < MIN_TEXT_SCALE:
            return
        font = painter.font()
        font.setPointSizeF(font.pointSizeF() * text_scale)
        painter.setFont(font)
        for row, column in np.argwhere(self.values != 0).tolist():
            cell_rect = first_rect.translated(column * first_rect.width(), row * first_rect.height())
            if cell_rect.intersects(self.plot_rect):
                is_light = self._pixels[row, column] @ (0.3, 0.59, 0.11) > 140
                painter.setPen(QColor("#10141a" if is_light else "#ffffff"))
                painter.drawText(cell_rect, Qt.AlignmentFlag.AlignCenter, self._format_value(self.values[row, column]))


class ConfusionMatrixChart(MatrixChart):
    """Counts by true class (rows) and predicted class (columns)."""

    cell_selected = Signal(int, int)  # the true class and the predicted class
    row_title = "true"
    column_title = "predicted"
    decimal_count = 0

    def __init__(self) -> None:
        super().__init__("Confusion matrix", "How often each true class got each prediction. Click a cell to see them.")
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    @override
    def compute_colors(self) -> NDArray[np.uint8]:
        """Tint each cell by the square root of its fraction of its row, so that rare mistakes are visible too."""
        intensities = np.sqrt(divide_safely(self.values, self.values.sum(axis=1, keepdims=True)))[..., None]
        background, accent = (np.array(resolve_color(role).getRgb())[:3] for role in ("inset", "accent"))
        return np.asarray(background + intensities * (accent - background), np.uint8)

    @override
    def handle_click(self, position: QPointF) -> None:
        if self.names:
            cell = self._get_cell_at(*self.map_to_values(position))
            self.select_cell(*cell)
            self.cell_selected.emit(*cell)

    @override
    def activate_highlight(self) -> None:
        if self.selected_cell:
            self.cell_selected.emit(*self.selected_cell)
