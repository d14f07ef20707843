"""Copying and saving what the window shows: plots as PNG or SVG figures, and tables as spreadsheet cells.

A widget is a plot if its dynamic property "plot" is true. It may define `render_figure(painter, rect)`, which replaces
`QWidget.render`, and `set_exporting(is_exporting)`, which hides its selection marks.
"""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

from PySide6.QtCore import QBuffer, QPoint, QRect, Qt
from PySide6.QtGui import QColor, QImage, QKeySequence, QPaintDevice, QPainter, QRegion
from PySide6.QtWidgets import QApplication, QMenu, QTableView, QWidget
lazy from PySide6.QtSvg import QSvgGenerator

from nbgui.errors import UserError
from nbgui.formatting import format_count
from nbgui.paths import escape_formula, write_atomically
from nbgui.progress import ProgressCallback
from nbgui.ui.controller import Controller, MenuSection
from nbgui.ui.dialogs import choose_save_path
from nbgui.ui.jobs import JobRunner
from nbgui.ui.theme import get_colors
from nbgui.ui.widgets import add_menu_action, escape_mnemonics, get_target_widgets

MAX_CLIPBOARD_CELLS = 2_000_000
TYPESET_NUMBER_PATTERN = re.compile(r"[+−]?[\d.,]+(e−?\d+)?%?")
FIGURE_MARGIN = 12
FIGURE_PIXEL_RATIO = 2
COPY_JOB = "copy cells"


@dataclass(frozen=True)
class CellGrid:
    """A table of text whose cells are computed on demand."""

    header: Sequence[str]
    row_count: int
    get_cell: Callable[[int, int], str]  # of a row index and a column index

    @classmethod
    def from_rows(cls, header: Sequence[str], rows: Sequence[Sequence[object]]) -> CellGrid:
        """Create a grid of the string forms of `rows`."""
        return cls(header, len(rows), lambda row_index, column_index: str(rows[row_index][column_index]))

    def format_tsv(self, progress: ProgressCallback) -> str:
        """Return the grid as tab-separated text that a spreadsheet can paste."""
        column_indices = range(len(self.header))
        cell_count = self.row_count * len(column_indices)
        if cell_count > MAX_CLIPBOARD_CELLS:
            raise UserError(f"The clipboard takes up to {MAX_CLIPBOARD_CELLS:,} cells, got {cell_count:,}.")
        text = io.StringIO()
        writer = csv.writer(text, csv.excel_tab, lineterminator="\n")
        writer.writerow(map(_escape_cell, self.header))
        for row_index in range(self.row_count):
            progress(row_index / self.row_count)
            writer.writerow(_escape_cell(self.get_cell(row_index, column_index)) for column_index in column_indices)
        return text.getvalue()


@runtime_checkable
class CellSource(Protocol):
    """A widget whose data can be copied as cells."""

    def get_cell_grid(self) -> CellGrid:
        """Return the data that the widget shows."""


@dataclass(frozen=True)
class FigureCaption:
    """The two lines above an exported figure."""

    title: str
    model_name: str


class ExportController(Controller[None]):
    """Owns the actions that copy or save a plot or table. `get_caption` returns the current model's name."""

    def __init__(self, jobs: JobRunner, get_caption: Callable[[], str]) -> None:
        super().__init__(jobs, None)
        self._get_caption = get_caption
        self._plot_menu = QMenu("Export &plot", self.dialog_parent)
        self._plot_menu.aboutToShow.connect(self._list_plots)
        self.register_action(MenuSection.FILE_EXPORT, self._plot_menu)
        self.add_action(MenuSection.EDIT_COPY, "Cop&y table or plot", self._copy_target, QKeySequence.StandardKey.Copy)

    def add_export_actions(self, menu: QMenu, child: QWidget | None) -> None:
        """Add to `menu` the actions for the plot or table that is or contains `child`."""
        widget = _find_exportable_ancestor(child)
        if widget is None:
            return
        if widget.property("plot"):
            add_menu_action(menu, "&Copy as image", partial(self._copy_image, widget))
        if _has_cells(widget):
            add_menu_action(menu, "Copy as c&ells", partial(self._copy_cells, widget))
        if widget.property("plot"):
            add_menu_action(menu, "Save as &PNG…", partial(self._save_figure, widget, ".png"))
            add_menu_action(menu, "Save as &SVG…", partial(self._save_figure, widget, ".svg"))

    def _list_plots(self) -> None:
        for submenu in self._plot_menu.findChildren(QMenu):
            submenu.deleteLater()
        self._plot_menu.clear()
        for plot in find_visible_plots(self.dialog_parent):
            self.add_export_actions(self._plot_menu.addMenu(escape_mnemonics(plot.accessibleName())), plot)

    def _copy_target(self) -> None:
        widget = next(filter(None, map(_find_exportable_ancestor, get_target_widgets(self.dialog_parent))), None)
        if widget is None:
            self.show_message("Point at a table or a plot, and then copy it.")
        elif _has_cells(widget):
            self._copy_cells(widget)
        else:
            self._copy_image(widget)

    def _make_caption(self, plot: QWidget) -> FigureCaption:
        return FigureCaption(plot.accessibleName(), self._get_caption())

    def _copy_image(self, plot: QWidget) -> None:
        QApplication.clipboard().setImage(render_image(plot, self._make_caption(plot)))
        self.show_message(f"Copied {plot.accessibleName()} as an image.")

    def _copy_cells(self, widget: QWidget) -> None:
        grid = read_cell_grid(widget)

        def set_clipboard(text: str) -> None:
            QApplication.clipboard().setText(text)
            self.show_message(f"Copied {format_count(grid.row_count, 'row')} of cells.")

        self.jobs.submit_job(COPY_JOB, "Copying", grid.format_tsv, set_clipboard, self.show_error)

    def _save_figure(self, plot: QWidget, suffix: str) -> None:
        suggested_name = re.sub(r"\W+", "-", plot.accessibleName().lower()) + suffix
        if path := choose_save_path(plot, "Export plot", suggested_name):
            write_figure = render_figure_file(plot, path, self._make_caption(plot))
            self.write_file(path, lambda _: write_figure())


def find_visible_plots(parent: QWidget) -> list[QWidget]:
    """Return the visible plots among the descendants of `parent`."""
    return [widget for widget in parent.findChildren(QWidget) if widget.property("plot") and widget.isVisible()]


def read_cell_grid(widget: QWidget) -> CellGrid:
    """Return the data of a `CellSource` or `QTableView`."""
    if isinstance(widget, CellSource):
        return widget.get_cell_grid()
    assert isinstance(widget, QTableView)
    model = widget.model()
    column_indices = range(model.columnCount())

    def format_value(value: object) -> str:
        return "" if value is None else str(value)

    header = [format_value(model.headerData(index, Qt.Orientation.Horizontal)) for index in column_indices]
    rows = [
        [format_value(model.index(row_index, column_index).data()) for column_index in column_indices]
        for row_index in range(model.rowCount())
    ]
    return CellGrid.from_rows(header, rows)


def render_image(plot: QWidget, caption: FigureCaption | None = None) -> QImage:
    """Paint `plot` into an image at twice its size on the screen."""
    image = QImage(_get_figure_rect(plot, caption).size() * FIGURE_PIXEL_RATIO, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(FIGURE_PIXEL_RATIO)
    _paint_figure(plot, caption, image)
    return image


def encode_png(image: QImage, quality: int = -1) -> bytes:
    """Encode `image`. A `quality` of 100 skips the compression, which is faster."""
    buffer = QBuffer()
    image.save(buffer, "PNG", quality)  # type: ignore[call-overload]
    return bytes(buffer.data().data())


def render_figure_file(plot: QWidget, path: Path, caption: FigureCaption | None = None) -> Callable[[], None]:
    """Paint `plot` now, and return a function that writes it to `path` from any thread, as SVG or PNG by its suffix."""
    figure = _render_svg(plot, caption) if path.suffix.lower() == ".svg" else render_image(plot, caption)

    def write_figure() -> None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(encode_png(figure) if isinstance(figure, QImage) else figure)

    return write_figure


def _escape_cell(cell: str) -> object:
    """Replace typeset minus signs, which a spreadsheet reads as text, and neutralize formulas."""
    return escape_formula(cell.replace("−", "-") if TYPESET_NUMBER_PATTERN.fullmatch(cell) else cell)


def _has_cells(widget: QWidget) -> bool:
    return isinstance(widget, CellSource | QTableView) and not getattr(widget, "placeholder", "")


def _find_exportable_ancestor(widget: QWidget | None) -> QWidget | None:
    while widget is not None and not (widget.property("plot") or _has_cells(widget)):
        widget = widget.parentWidget()
    return widget


def _render_svg(plot: QWidget, caption: FigureCaption | None) -> bytes:
    figure_rect = _get_figure_rect(plot, caption)
    buffer = QBuffer()
    generator = QSvgGenerator()
    generator.setOutputDevice(buffer)
    generator.setResolution(plot.logicalDpiX())  # otherwise text and axes shift
    generator.setSize(figure_rect.size())
    generator.setViewBox(figure_rect)
    _paint_figure(plot, caption, generator)
    return bytes(buffer.data().data())


def _get_figure_rect(plot: QWidget, caption: FigureCaption | None) -> QRect:
    width = plot.width()
    height = plot.height()
    if caption:
        metrics = plot.fontMetrics()
        bold_title_width = round(1.2 * metrics.horizontalAdvance(caption.title))
        width = max(width, bold_title_width, metrics.horizontalAdvance(caption.model_name) + 2)
        height += 2 * metrics.height() + FIGURE_MARGIN
    return QRect(0, 0, width + 2 * FIGURE_MARGIN, height + 2 * FIGURE_MARGIN)


def _paint_figure(plot: QWidget, caption: FigureCaption | None, device: QPaintDevice) -> None:
    figure_rect = _get_figure_rect(plot, caption)
    origin = QPoint(FIGURE_MARGIN, figure_rect.height() - FIGURE_MARGIN - plot.height())
    set_exporting = getattr(plot, "set_exporting", lambda _: None)
    set_exporting(True)
    with QPainter(device) as painter:
        painter.fillRect(figure_rect, QColor(get_colors().card))
        if caption:
            _paint_caption(painter, plot, caption, figure_rect.width())
        if render_figure := getattr(plot, "render_figure", None):
            render_figure(painter, QRect(origin, plot.size()))
        else:
            QWidget.render(plot, painter, origin, QRegion(), QWidget.RenderFlag.DrawChildren)
    set_exporting(False)


def _paint_caption(painter: QPainter, plot: QWidget, caption: FigureCaption, width: int) -> None:
    font = plot.font()
    line_height = plot.fontMetrics().height()
    colors = get_colors()
    for line_index, (text, color) in enumerate([(caption.title, colors.text), (caption.model_name, colors.muted)]):
        font.setBold(line_index == 0)
        painter.setFont(font)
        painter.setPen(color)
        line_rect = QRect(FIGURE_MARGIN, FIGURE_MARGIN + line_index * line_height, width, line_height)
        painter.drawText(line_rect, Qt.AlignmentFlag.AlignLeft, text)
