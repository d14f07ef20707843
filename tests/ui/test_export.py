from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint
from PySide6.QtGui import QContextMenuEvent, QCursor
from PySide6.QtWidgets import QApplication, QTableWidget, QTableWidgetItem

from nbgui.errors import UserError
from nbgui.progress import ignore_progress
from nbgui.ui.export import CellGrid, FigureCaption, find_visible_plots, read_cell_grid, render_figure_file
from nbgui.ui.plots.bars import PosteriorBars
from tests.support.driving import draw_digit, visit_pages


def test_cells_use_ascii_minus_and_escape_formulas():
    grid = CellGrid.from_rows(["=name", "value"], [["=1+1", "−2.5e−3"], ["a\tb", "+4.0"]])
    assert grid.format_tsv(ignore_progress) == "'=name\tvalue\n'=1+1\t-2.5e-3\n\"a\tb\"\t+4.0\n"


def test_oversized_grid_is_refused():
    with pytest.raises(UserError, match="up to 2,000,000 cells, got 3,000,000"):
        CellGrid(["a", "b", "c"], 10**6, lambda *_: "").format_tsv(ignore_progress)


def test_any_table_view_is_read_as_cells(app):
    table = QTableWidget(1, 2)
    table.setItem(0, 1, QTableWidgetItem("x"))
    assert read_cell_grid(table).format_tsv(ignore_progress) == "1\t2\n\tx\n"


@pytest.mark.slow
def test_plot_is_copied_by_key_and_saved_from_context_menu(window, window_page, queue_dialog_paths, tmp_path):
    draw_digit(window, "7")
    bars = window.findChild(PosteriorBars)
    QCursor.setPos(bars.mapToGlobal(bars.rect().center()))
    window_page.trigger_action("Copy table")
    rows = [line.split("\t") for line in QApplication.clipboard().text().splitlines()[1:]]
    assert max(rows, key=lambda row: float(row[1]))[0] == "7"
    queue_dialog_paths(tmp_path / "plot.svg")
    position = bars.mapTo(window, QPoint(9, 9))
    window.contextMenuEvent(QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, QPoint()))
    menu = QApplication.activePopupWidget()
    for action in menu.actions():
        if "SVG" in action.text() or "image" in action.text():
            action.trigger()
    menu.close()
    window_page.wait_for_jobs()
    texts = [element.text for element in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")]
    assert texts[:2] == [bars.accessibleName(), "Edges digit model"]
    assert QApplication.clipboard().image().width() > 2 * bars.width()


@pytest.mark.slow
def test_every_plot_exports_as_png_and_svg(window, tmp_path):
    draw_digit(window, "5")
    exported_plots = set()
    for _ in visit_pages(window):
        for plot in set(find_visible_plots(window)) - exported_plots:
            exported_plots.add(plot)
            render_figure_file(plot, tmp_path / "plot.png")()
            render_figure_file(plot, tmp_path / "plot.svg", FigureCaption("<Title>", "A & B"))()
            assert np.asarray(Image.open(tmp_path / "plot.png")).std() > 1, plot.accessibleName()
            assert len(list(ElementTree.parse(tmp_path / "plot.svg").iter())) > 8, plot.accessibleName()
    assert {"Canvas", "Confusion matrix", "Decision regions"} < {plot.accessibleName() for plot in exported_plots}
