"""A table view whose cells are formatted only as they come into view."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, override

from PySide6.QtCore import QAbstractTableModel, QEvent, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from nbgui.ui.export import CellGrid
from nbgui.ui.widgets import escape_tooltip, set_accessible_text

type ModelIndex = QModelIndex | QPersistentModelIndex
type CellFormatter = Callable[[int, int], str]  # takes a row and a column

ROOT_INDEX = QModelIndex()
# Plain integers, because a view requests seven roles of every cell that it paints.
DISPLAY_ROLE = Qt.ItemDataRole.DisplayRole.value
TOOLTIP_ROLE = Qt.ItemDataRole.ToolTipRole.value
ALIGNMENT_ROLE = Qt.ItemDataRole.TextAlignmentRole.value
ALIGN_LEFT = (Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter).value
ALIGN_RIGHT = (Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter).value
MEASURED_ROW_COUNT = 30
MEASURED_COLUMN_COUNT = 40
MAX_COLUMN_LINES = 28  # the widest column, in line heights
CELL_PADDING = 14


def mark_sorted_column(header: Sequence[str], column: int | None, is_descending: bool) -> list[str]:
    """Return `header` with an arrow after the title of `column`."""
    arrow = "▼" if is_descending else "▲"
    return [f"{title} {arrow}" if index == column else title for index, title in enumerate(header)]


class _CallbackModel(QAbstractTableModel):
    def __init__(self, text_column_count: int) -> None:
        super().__init__()
        self.header: Sequence[str] = ()
        self.row_count = 0
        self.text_column_count = text_column_count
        self.other_text_columns: Collection[int] = ()  # left-aligned too
        self.get_cell: CellFormatter = lambda _row, _column: ""
        self.get_tooltip: CellFormatter | None = None

    @override
    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return self.row_count

    @override
    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.header)

    @override
    def data(self, index: ModelIndex, role: int = DISPLAY_ROLE) -> Any:
        if role == DISPLAY_ROLE:
            return self.get_cell(index.row(), index.column())
        if role == ALIGNMENT_ROLE:
            return self._get_alignment(index.column())
        if role == TOOLTIP_ROLE:
            return escape_tooltip((self.get_tooltip or self.get_cell)(index.row(), index.column()))
        return None

    @override
    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY_ROLE) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        if role == DISPLAY_ROLE:
            return self.header[section]
        if role == ALIGNMENT_ROLE:
            return self._get_alignment(section)
        return escape_tooltip(self.header[section]) if role == TOOLTIP_ROLE else None

    def _get_alignment(self, column: int) -> int:
        return ALIGN_LEFT if column < self.text_column_count or column in self.other_text_columns else ALIGN_RIGHT


class TableView(QTableView):
    """A read-only table.

    The first `text_column_count` columns are left-aligned. With `fit_width`, the widest columns shrink when the
    view is too narrow; otherwise it scrolls.
    """

    row_activated = Signal(int)  # by a click, Enter or Space; the index is that of the unsorted rows
    header_clicked = Signal(int)

    def __init__(self, name: str, text_column_count: int = 1, *, fit_width: bool = False) -> None:
        super().__init__()
        self.table_model = _CallbackModel(text_column_count)
        self.first_column_padding = 0  # extra pixels, as for a check box
        self.optional_column: int | None = None  # the last one, if it should give way when the view is too narrow
        self._fit_width = fit_width
        self._column_widths: list[int] = []
        self._max_visible_rows: int | None = None
        self._sortable_rows: Sequence[Sequence[str | float]] | None = None
        self._number_format = ""
        self._row_order: Sequence[int] | None = None
        self._sort_column: int | None = None
        self._is_descending = False
        set_accessible_text(self, name)
        self.setModel(self.table_model)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setTextElideMode(Qt.TextElideMode.ElideRight)
        header.sectionPressed.disconnect()  # it would select the whole column
        header.sectionClicked.connect(self.header_clicked)
        self.header_clicked.connect(self._toggle_sorting)
        self.clicked.connect(self._activate_index)

    def set_data(self, header: Sequence[str], row_count: int, get_cell: CellFormatter, *, measure: bool = True) -> None:
        """Show `row_count` rows whose text comes from `get_cell`.

        A table of unchanged shape keeps its scroll position and, unless `measure` is set, its column widths.
        """
        model = self.table_model
        is_reshaped = (len(header), row_count) != (len(model.header), model.row_count)
        if is_reshaped:
            model.beginResetModel()
        model.header = header
        model.row_count = row_count
        model.get_cell = get_cell
        if is_reshaped:
            model.endResetModel()
        if is_reshaped or measure:
            self._measure_columns()
        self.horizontalHeader().viewport().update()
        self.viewport().update()

    def set_rows(
        self, rows: Sequence[Sequence[str | float]], number_format: str = ".4g", *, sortable: bool = False
    ) -> None:
        """Show a header, `rows[0]`, above the other rows. Floats are formatted with `number_format`."""
        self._sortable_rows = rows if sortable else None
        self._number_format = number_format
        header = [str(title) for title in rows[0]]
        order = list(range(len(rows) - 1))
        column = self._sort_column
        if sortable and column is not None and column < len(header):
            keys = [_get_sort_key(row[column], self._is_descending) for row in rows[1:]]
            order.sort(key=keys.__getitem__, reverse=self._is_descending)
            header = mark_sorted_column(header, column, self._is_descending)
        self._row_order = order

        def format_cell(row: int, column: int) -> str:
            value = rows[order[row] + 1][column]
            if isinstance(value, str):
                return value
            return f"{value:{number_format if isinstance(value, float) else ','}}"

        self.set_data(header, len(order), format_cell)

    def clear_data(self) -> None:
        """Remove all rows, and the references that `get_cell` holds."""
        self.set_data([], 0, lambda _row, _column: "")

    def fit_height(self, max_row_count: int) -> None:
        """From now on be exactly as tall as the rows, up to `max_row_count` of them."""
        self._max_visible_rows = max_row_count
        self._measure_columns()

    def get_cell_grid(self) -> CellGrid:
        """Return the cells, for the clipboard."""
        return CellGrid(self.table_model.header, self.table_model.row_count, self.table_model.get_cell)

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._apply_column_widths()

    @override
    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self._measure_columns()

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space) and self.currentIndex().isValid():
            self._activate_index(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _activate_index(self, index: QModelIndex) -> None:
        self.row_activated.emit(self._row_order[index.row()] if self._row_order else index.row())

    def _toggle_sorting(self, column: int) -> None:
        if self._sortable_rows is not None:
            self._is_descending = column == self._sort_column and not self._is_descending
            self._sort_column = column
            self.clearSelection()
            self.set_rows(self._sortable_rows, self._number_format, sortable=True)

    def _measure_columns(self) -> None:
        metrics = self.fontMetrics()
        model = self.table_model
        self.verticalHeader().setDefaultSectionSize(metrics.height() + 7)
        self._column_widths = []
        for column, title in enumerate(model.header[:MEASURED_COLUMN_COUNT]):
            texts = [title, *(model.get_cell(row, column) for row in range(min(model.row_count, MEASURED_ROW_COUNT)))]
            width = (
                max(map(metrics.horizontalAdvance, texts)) + CELL_PADDING + (0 if column else self.first_column_padding)
            )
            self._column_widths.append(min(width, MAX_COLUMN_LINES * metrics.height()))
        self._apply_column_widths()

    def _apply_column_widths(self) -> None:
        available_width = self.viewport().width() - 1
        widths = self._column_widths
        if self.optional_column is not None and self.optional_column < len(widths):
            is_hidden = sum(widths) > available_width
            self.setColumnHidden(self.optional_column, is_hidden)
            widths = widths[: self.optional_column] if is_hidden else widths
        if sum(widths) <= available_width:
            widths = [width * available_width // sum(widths) for width in widths]
        elif self._fit_width:
            widths = _shrink_widest(widths, available_width)
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)
        if self._max_visible_rows is not None:
            row_count = min(self.table_model.row_count, self._max_visible_rows)
            # A scroll bar that came and went with the height would change the width, and so the height again, forever.
            has_hidden_rows = row_count < self.table_model.row_count
            policies = Qt.ScrollBarPolicy
            self.setVerticalScrollBarPolicy(
                policies.ScrollBarAlwaysOn if has_hidden_rows else policies.ScrollBarAlwaysOff
            )
            height = (
                self.horizontalHeader().sizeHint().height() + row_count * self.verticalHeader().defaultSectionSize()
            )
            if sum(widths) > available_width:
                height += self.horizontalScrollBar().sizeHint().height()
            self.setFixedHeight(height + 2)


def _get_sort_key(value: str | float, is_descending: bool) -> tuple[bool, str | float]:
    """Return a key that puts the empty cells of a numeric column last in either direction."""
    return (value == "") != is_descending, value.casefold() if isinstance(value, str) else value


def _shrink_widest(widths: Sequence[int], total_width: int) -> list[int]:
    """Cap `widths` at the largest limit under which they sum to at most `total_width`."""
    remaining_width = total_width
    limit = 0
    for index, width in enumerate(sorted(widths)):
        limit = remaining_width // (len(widths) - index)
        if width > limit:
            break
        remaining_width -= width
    return [min(width, limit) for width in widths]
