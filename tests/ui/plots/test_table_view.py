"""The table view."""

import pytest
from PySide6.QtWidgets import QApplication

from nbgui.ui.plots.table_view import TableView

pytestmark = pytest.mark.usefixtures("app")


def show_table(rows, width, **options):
    table = TableView("Table", **options)
    table.set_rows(rows)
    table.resize(width, 200)
    table.show()
    return table


def test_fitted_height_shows_every_row_at_any_width():
    table = show_table([["name", "first value", "second value"], *[["a", 1, 2]] * 4], 300)
    table.fit_height(10)
    for width in range(260, 160, -4):
        table.resize(width, table.height())
        QApplication.processEvents()
        assert not table.verticalScrollBar().isVisible()
        assert table.viewport().height() >= 4 * table.rowHeight(0)


def test_narrow_table_shrinks_only_its_widest_column():
    rows = [["name", "n"], ["a very long name that cannot possibly fit", 12345]]
    table = show_table(rows, 180, fit_width=True)
    assert table.columnWidth(0) + table.columnWidth(1) <= table.viewport().width()
    assert table.columnWidth(1) > table.fontMetrics().horizontalAdvance("12,345")
