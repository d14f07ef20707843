"""How the file was read and what each column is used as, with the controls that override both."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import override

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QInputDialog, QLineEdit, QMenu, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from nbgui.formatting import format_count
from nbgui.tables.read_options import SEPARATORS, ReadOptions
from nbgui.tables.summaries import describe_excluded_columns
from nbgui.ui.plots.table_view import ModelIndex, TableView
from nbgui.ui.tables import spec_editing
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.read_options_dialog import MISSING_TOKENS_TOOLTIP, ReadOptionsDialog, format_tokens, parse_tokens
from nbgui.ui.tables.spec_editing import SPLIT_ROLES, ColumnRole
from nbgui.ui.tables.state import TableState
from nbgui.ui.theme import get_colors
from nbgui.ui.widgets import (
    ComboBox,
    ElidedLabel,
    Label,
    add_menu_action,
    create_button,
    create_column,
    create_paragraph,
    create_row,
    create_scroll_area,
    escape_tooltip,
    set_optional_text,
    wrap_layout,
)

NAME_COLUMN = 0
ROLE_COLUMN = 1
MISSING_COLUMN = 2
MIN_COLUMNS_FOR_SEARCH = 9
CHECK_BOX_WIDTH = 24  # pixels
MAX_NOTE_COUNT = 30
MAX_LISTED_COLUMNS = 500  # in the list of class columns; any other can be made the class in the column list
SPELLING_CHOICES = {"Guess": None, "Keep “Aa” and “aa” apart": False, "Count “Aa” and “aa” as one": True}
ROLE_TITLES = {
    ColumnRole.KERNEL: "Number, kernel density",
    ColumnRole.DATE: "Date or time",
    ColumnRole.CHOICES: "Multiple response",
    ColumnRole.GROUP: "Group: one subject's rows stay in one fold",
    ColumnRole.TIME: "Time: train on earlier rows, test on later ones",
    ColumnRole.WEIGHT: "Weight: how many times the row counts",
}
SAVED_MODEL_NOTE = "A saved model: it holds summaries, and none of the table's rows."


class _CheckBoxDelegate(QStyledItemDelegate):
    def __init__(self, table: TableView, is_checked: Callable[[int], bool]) -> None:
        super().__init__(table)
        self._is_checked = is_checked

    @override
    def initStyleOption(self, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        super().initStyleOption(option, index)
        option.features |= QStyleOptionViewItem.ViewItemFeature.HasCheckIndicator
        option.checkState = Qt.CheckState.Checked if self._is_checked(index.row()) else Qt.CheckState.Unchecked

    @override
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        """Paint the cell, and outline its check box, which would vanish in the dark theme."""
        super().paint(painter, option, index)
        item_option = QStyleOptionViewItem(option)
        self.initStyleOption(item_option, index)
        element = QStyle.SubElement.SE_ItemViewItemCheckIndicator
        rect = option.widget.style().subElementRect(element, item_option, option.widget)
        painter.save()
        painter.setPen(get_colors().muted)
        painter.drawRect(rect.adjusted(0, 0, -1, -1))
        painter.restore()


class _ColumnTable(TableView):
    """A click on a check box or a role keeps the selection, so that it can act on all the selected rows."""

    toggle_requested = Signal(int)
    menu_requested = Signal(int)

    def __init__(self) -> None:
        super().__init__("Columns", text_column_count=2, fit_width=True)
        self.setSelectionMode(TableView.SelectionMode.ExtendedSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # similar names often differ only at their ends
        self.optional_column = MISSING_COLUMN
        self.first_column_padding = CHECK_BOX_WIDTH
        self.horizontalHeader().setMinimumSectionSize(1)

    def get_affected_rows(self, row: int) -> list[int]:
        """Return the selected rows if `row` is among them, and otherwise `row` alone."""
        ranges = self.selectionModel().selection().toList()
        rows = sorted({index for row_range in ranges for index in range(row_range.top(), row_range.bottom() + 1)})
        return rows if row in rows else [row]

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = self.indexAt(event.position().toPoint())
        is_plain_click = event.button() == Qt.MouseButton.LeftButton and not event.modifiers() and index.isValid()
        if is_plain_click and event.position().x() < CHECK_BOX_WIDTH:
            self.toggle_requested.emit(index.row())
        elif is_plain_click and index.column() == ROLE_COLUMN:
            self.menu_requested.emit(index.row())
        else:
            super().mousePressEvent(event)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        row = self.currentIndex().row()
        if row >= 0 and event.key() == Qt.Key.Key_Space:
            self.toggle_requested.emit(row)
        elif row >= 0 and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.menu_requested.emit(row)
        else:
            super().keyPressEvent(event)


class ColumnList(TablePanel):
    """The table's columns, each with a check box, its role and its number of missing values."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._names: Sequence[str] = ()
        self._roles: Sequence[ColumnRole] = ()
        self._excluded_names: Collection[str] = ()
        self._search_box = QLineEdit(placeholderText="Find a column", clearButtonEnabled=True)
        self._search_box.setAccessibleName("Find a column")
        self._search_box.textChanged.connect(self.refresh_view)
        self._table = _ColumnTable()
        delegate = _CheckBoxDelegate(self._table, lambda row: self._names[row] not in self._excluded_names)
        self._table.setItemDelegateForColumn(NAME_COLUMN, delegate)
        self._table.toggle_requested.connect(self._toggle_columns)
        self._table.menu_requested.connect(self._show_role_menu)
        self.setLayout(create_column(self._search_box, (self._table, 1), spacing=4))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        if previous_state and previous_state.fit is state.fit:
            return
        table = state.fit.table
        all_names = table.dataset.column_names if table else state.model.feature_names
        self._search_box.setVisible(len(all_names) >= MIN_COLUMNS_FOR_SEARCH)
        query = "" if self._search_box.isHidden() else self._search_box.text().casefold()
        names = [name for name in all_names if query in name.casefold()]
        if names != self._names:
            self._table.clearSelection()
        if table:
            roles = [spec_editing.get_column_role(name, table, state.fit.spec) for name in names]
            missing_counts = [table.dataset[name].missing_count for name in names]
        else:
            types = {feature.name: feature.type for feature in state.model.schema.features}
            roles = [ColumnRole(types[name].value) for name in names]
            missing_counts = [0] * len(names)
        self._names = names
        self._roles = roles
        reasons = table.excluded_columns if table else {}
        self._excluded_names = set(reasons)
        menu_arrow = " ▾" if table else ""

        def format_cell(row: int, column: int) -> str:
            return (names[row], f"{roles[row]}{menu_arrow}", f"{missing_counts[row]:,}")[column]

        def format_tooltip(row: int, _column: int) -> str:
            missing_values = format_count(missing_counts[row], "missing value")
            return f"{names[row]}: {reasons.get(names[row], roles[row])}" + (f"; {missing_values}" if table else "")

        self._table.table_model.get_tooltip = format_tooltip
        header = ["Column", "Used as", "Missing"] if any(missing_counts) else ["Column", "Used as"]
        self._table.set_data(header, len(names), format_cell)

    def _get_affected_names(self, row: int) -> list[str]:
        return [self._names[index] for index in self._table.get_affected_rows(row)]

    def _toggle_columns(self, row: int) -> None:
        names = self._get_affected_names(row)
        table = self.state.fit.table
        if self._names[row] not in self._excluded_names:
            self._set_role(names, self._roles[row] if self._roles[row] in SPLIT_ROLES else ColumnRole.EXCLUDED)
        elif table:
            self.table_controller.set_spec(spec_editing.include_columns(self.state.spec, table, names))

    def _set_role(self, names: list[str], role: ColumnRole) -> None:
        if table := self.state.fit.table:
            self.table_controller.set_spec(spec_editing.set_column_role(self.state.spec, table, names, role))

    def _show_role_menu(self, row: int) -> None:
        if not self.state.fit.table:
            return
        names = self._get_affected_names(row)
        current_role = self._roles[row]
        menu = QMenu(self)
        for role in ColumnRole:
            if role in (ColumnRole.NUMBER, ColumnRole.GROUP, ColumnRole.EXCLUDED):
                menu.addSeparator()
            title = ROLE_TITLES.get(role, role.capitalize())
            if len(names) > 1:
                is_enabled = role not in (ColumnRole.CLASS, *SPLIT_ROLES)
            else:
                is_enabled = role is ColumnRole.CLASS or current_role is not ColumnRole.CLASS
            _add_choice(menu, title, partial(self._set_role, names, role), role is current_role, is_enabled)
        menu.addSeparator()
        add_menu_action(menu, "Missing-value markers…", partial(self._ask_missing_tokens, names))
        spelling_menu = menu.addMenu("Spellings")
        current_merge = spec_editing.get_spelling_merge(self.state.spec, self._names[row])
        for title, is_merged in SPELLING_CHOICES.items():
            slot = partial(self._set_spelling_merge, names, is_merged)
            _add_choice(spelling_menu, title, slot, is_merged is current_merge)
        menu.aboutToHide.connect(menu.deleteLater)
        corner = self._table.visualRect(self._table.table_model.index(row, ROLE_COLUMN)).bottomLeft()
        menu.popup(self._table.viewport().mapToGlobal(corner))

    def _set_spelling_merge(self, names: list[str], is_merged: bool | None) -> None:
        self.table_controller.set_spec(spec_editing.set_spelling_merge(self.state.spec, names, is_merged))

    def _ask_missing_tokens(self, names: list[str]) -> None:
        def apply_tokens(text: str) -> None:
            self.table_controller.set_spec(spec_editing.set_missing_tokens(self.state.spec, names, parse_tokens(text)))

        dialog = QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Missing-value markers")
        dialog.setLabelText(MISSING_TOKENS_TOOLTIP.replace(". ", ".\n"))
        dialog.setTextValue(format_tokens(self.state.spec.reading.column_missing.get(names[0])))
        dialog.textValueSelected.connect(apply_tokens)
        dialog.open()


def _add_choice(menu: QMenu, title: str, slot: Callable[[], object], is_checked: bool, is_enabled: bool = True) -> None:
    action = add_menu_action(menu, title, slot)
    action.setCheckable(True)
    action.setChecked(is_checked)
    action.setEnabled(is_enabled)


class DataPanel(TablePanel):
    """The file's name and size, how it was read, its class column, its columns, and notes on what was changed."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self.setObjectName("table-data")
        self._name_label = ElidedLabel(scale=1.2, bold=True)
        self._name_label.setObjectName("file-name")
        self._size_label = ElidedLabel(tone="muted")
        self._size_label.setObjectName("table-size")
        self._format_label = ElidedLabel(tone="muted")
        self._format_label.setObjectName("file-format")
        self._notes_label = create_paragraph()
        self._notes_label.setObjectName("file-notes")
        self._notes_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._notes_area = create_scroll_area(wrap_layout(create_column(self._notes_label)))
        self._class_box = ComboBox("Class column", "The column to predict.", lambda _: self._apply_class_column())
        change_button = create_button("Change…", self._show_read_options, "See and override how the file is read.")
        self._format_row = wrap_layout(create_row((self._format_label, 1), change_button))
        heading = create_column(self._name_label, self._size_label, spacing=0)
        class_row = create_row(Label("Class"), (self._class_box, 1))
        columns = ColumnList(controller)
        self.setLayout(create_column(heading, self._format_row, class_row, (columns, 1), self._notes_area, spacing=6))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        self.setEnabled(not state.is_loading)
        if previous_state and previous_state.fit is state.fit and previous_state.request is state.request:
            return
        model = state.model
        table = state.fit.table
        path = state.fit.request.path
        self._name_label.setText(path.name)
        self._name_label.setToolTip(escape_tooltip(str(path)))
        row_count = round(model.classifier.statistics.class_totals.sum())
        counts = {"row": row_count, "feature": len(model.schema.feature_groups), "class": len(model.classes)}
        self._size_label.setText(" · ".join(format_count(count, noun) for noun, count in counts.items()))
        self._class_box.setEnabled(table is not None)
        self._format_row.setVisible(table is not None)
        label = (state.spec.label if table else None) or model.schema.label
        names = list(dict.fromkeys([*(table.dataset.column_names[:MAX_LISTED_COLUMNS] if table else ()), label]))
        self._class_box.set_items(names, names.index(label))
        notes = [SAVED_MODEL_NOTE]
        if table:
            self._format_label.setText(_describe_format(table.dataset.detected_options))
            self._format_label.setToolTip(escape_tooltip(self._format_label.text()))
            notes = [*describe_excluded_columns(table.excluded_columns), *table.notes]
        if len(notes) > MAX_NOTE_COUNT:
            notes = [*notes[:MAX_NOTE_COUNT], f"And {len(notes) - MAX_NOTE_COUNT:,} more, which the report lists."]
        set_optional_text(self._notes_label, "\n".join(notes))
        self._notes_area.setVisible(bool(notes))
        self._fit_notes()

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_notes()

    def _fit_notes(self) -> None:
        height = min(self._notes_label.heightForWidth(self.width()), self.height() // 5)
        self._notes_area.setFixedHeight(max(height, 0) + 2)

    def _show_read_options(self) -> None:
        ReadOptionsDialog(self.table_controller, self.state.fit.request).show()

    def _apply_class_column(self) -> None:
        self.table_controller.set_spec(spec_editing.set_class_column(self.state.spec, self._class_box.currentText()))


def _describe_format(options: ReadOptions) -> str:
    """Summarize the detected read options in a few words."""
    parts = [f"sheet {options.sheet}"] if options.sheet else []
    if options.separator:
        parts.append(SEPARATORS.get(options.separator, options.separator))
    if options.header is not None:
        parts.append("header" if options.header else "no header")
    if options.decimal == ",":
        parts.append("decimal comma")
    if options.encoding and not options.encoding.lower().startswith("utf"):
        parts.append(options.encoding)
    return " · ".join(parts)
