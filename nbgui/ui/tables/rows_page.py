"""The rows with their predictions: those of the open table, of its test file, or of a file that was classified."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import override

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QLineEdit, QMenu, QPushButton

from nbgui.formatting import format_count, format_fixed
from nbgui.progress import ProgressCallback
from nbgui.tables.dataset import Dataset
from nbgui.tables.io.alignment import align_dataset
from nbgui.tables.prediction import ScoredTable, export_predictions
from nbgui.ui.dialogs import choose_save_path
from nbgui.ui.jobs import AsyncResult
from nbgui.ui.plots.table_view import TableView, mark_sorted_column
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.listing import Listing, RowQuery, Subset, create_listing
from nbgui.ui.tables.page import Page
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import CellFilter, InputRow, TableState
from nbgui.ui.widgets import (
    ComboBox,
    ElidedLabel,
    SpinBox,
    add_menu_action,
    create_button,
    create_column,
    create_paragraph,
    create_row,
    escape_tooltip,
    set_accessible_text,
    set_optional_text,
)

SEARCH_TOOLTIP = "Text to find in any cell, or a condition on one column, such as: age > 30, or P(yes) >= 80%."
HINT = "Click a row for its reasons, or double-click to explain it."
REASON_COUNT = 3
MAX_REASON_COUNT = 20
REASONS_TOOLTIP = "How many of each row's strongest reasons the export includes."
NO_ROWS_HINT = "A saved model holds no rows. Classify a file, or test on one."


@dataclass(frozen=True, eq=False)
class _ListedRows:
    listing: Listing
    features: Dataset | None  # the rows as the model takes them; None for the training table


def _list_rows(state: TableState, query: RowQuery, progress: ProgressCallback) -> _ListedRows | None:
    listing = create_listing(state)
    if listing is None:
        return None
    listing = listing.apply_query(query, progress)
    _ = listing.fields
    if isinstance(listing.source, ScoredTable):
        return _ListedRows(listing, listing.source.features)
    is_training_table = state.fit.table is not None and listing.source is state.fit.table.dataset
    return _ListedRows(listing, None if is_training_table else align_dataset(state.model.schema, listing.source))


def _format_reasons(state: TableState) -> str:
    """Name the columns, or the words of a text, that most favor the input row's most probable class."""
    has_text = bool(state.model.classifier.statistics.text_features)
    explanation = state.input_row.explanation if has_text else state.input_row.column_explanation
    if not explanation.is_possible:
        return ""
    _, log_odds = explanation.compute_log_odds(explanation.get_contrast_class(state.contrast_class))
    strongest = [index for index in np.argsort(-log_odds, kind="stable")[:REASON_COUNT] if log_odds[index] > 0]
    reasons = [f"{explanation.names[index]} ({format_fixed(float(log_odds[index]), 2, '+')})" for index in strongest]
    return f"For {state.model.class_titles[explanation.top_class]}: {', '.join(reasons) or 'only the prior'}"


class RowsPage(TablePanel):
    """A table of rows that can be searched, filtered, sorted and exported, and explains the row that is clicked."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._query = RowQuery()
        self._subsets: list[Subset | int] = []
        self._source_key: object = None
        self._result: AsyncResult[_ListedRows | None] = self.create_async_result("Listing rows", self._show_rows)
        self._summary_label = ElidedLabel(bold=True)
        self._summary_label.setObjectName("rows-summary")
        self._hint_label = create_paragraph()
        self._hint_label.setObjectName("rows-hint")
        self._reasons_label = create_paragraph(tone="")
        self._reasons_label.setObjectName("row-reasons")
        self._search_box = QLineEdit(placeholderText="Search, or a condition: column > 3", clearButtonEnabled=True)
        set_accessible_text(self._search_box, "Search rows", SEARCH_TOOLTIP)
        self._search_box.textChanged.connect(lambda text: self._update_query(search_text=text))
        self._subset_box = ComboBox("Rows to show", "", lambda index: self._update_query(subset=self._subsets[index]))
        self._subset_box.setMinimumContentsLength(14)
        self._show_all_button = create_button("Show all", lambda: controller.set_row_filter(None))
        self._close_button = create_button(
            "Close file", controller.close_classified_file, "Return to the table's rows."
        )
        self._classify_button = create_button(
            "Classify a file…", controller.choose_file_to_classify, "List another file's rows with their predictions."
        )
        self._reason_count_box = SpinBox("Reasons", REASONS_TOOLTIP, 0, MAX_REASON_COUNT, lambda _: None)
        self._reason_count_box.set_value(REASON_COUNT)
        self._reason_count_box.setSuffix(" reasons")
        self._export_button = QPushButton("Export…")
        set_accessible_text(self._export_button, "Export…", "Save the listed rows with every class's probability.")
        export_menu = QMenu(self._export_button)
        add_menu_action(export_menu, "Rows as CSV…", partial(self._export_rows, ".csv"))
        add_menu_action(export_menu, "Rows as an Excel workbook…", partial(self._export_rows, ".xlsx"))
        self._export_button.setMenu(export_menu)
        self._table = TableView("Rows")
        self._table.row_activated.connect(self._explain_row)
        self._table.doubleClicked.connect(lambda _: controller.show_page(Page.EXPLANATION))
        self._table.header_clicked.connect(self._sort_rows)
        heading = create_row((self._summary_label, 1), self._show_all_button, self._close_button, self._classify_button)
        controls = create_row((self._search_box, 1), self._subset_box, self._reason_count_box, self._export_button)
        self.setLayout(
            create_column(heading, controls, (self._table, 1), self._reasons_label, self._hint_label, spacing=6)
        )

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        set_optional_text(
            self._reasons_label, _format_reasons(state) if self._table.selectionModel().hasSelection() else ""
        )
        self._show_all_button.setVisible(state.row_filter is not None)
        self._close_button.setVisible(state.scored is not None)
        self._reason_count_box.setVisible(state.scored is not None)
        self._classify_button.setVisible(state.scored is None)
        source_key = id(state.model.schema), state.scored and state.scored.path, state.row_filter
        if source_key != self._source_key:
            self._source_key = source_key
            self._reset_query(state)
        if state.scored and state.scored.model is not state.model:
            self._clear_rows()
            self._summary_label.setText(f"Classifying {state.scored.path.name}…")
            self.table_controller.update_classified_file()
            return
        key = state.scored or (state.fit, state.evaluation), state.row_filter, self._query
        self._result.request(key, partial(_list_rows, state, self._query), coalesce=True)
        self._update_export_button()

    @override
    def release_data(self) -> None:
        self._clear_rows()

    def _clear_rows(self) -> None:
        self._result.clear()
        self._table.clear_data()
        self._update_export_button()

    def _update_export_button(self) -> None:
        """Allow exporting only what the user's current choices give."""
        is_current = not self._result.is_pending and self.state.request == self.state.fit.request
        self._export_button.setEnabled(is_current and self._result.value is not None)

    def _reset_query(self, state: TableState) -> None:
        self._clear_rows()
        self._query = RowQuery(sort_title=self._query.sort_title, is_descending=self._query.is_descending)
        subsets = [Subset.ALL, Subset.UNUSUAL if state.scored else Subset.MISTAKES]
        self._subsets = [*subsets, *range(len(state.model.classes))]
        self._subset_box.set_items([*subsets, *(f"Predicted {name}" for name in state.model.classes)], 0)
        with QSignalBlocker(self._search_box):
            self._search_box.clear()

    def _update_query(self, **changes: object) -> None:
        self._query = replace(self._query, **changes)  # type: ignore[arg-type]
        self._table.clearSelection()
        self._table.scrollToTop()
        self.refresh_view()

    def _sort_rows(self, column: int) -> None:
        if self._result.value:
            title = self._result.value.listing.fields[column].title
            is_sorted = title == self._query.sort_title
            # The most probable rows are the ones of interest, so probabilities start from the top.
            is_descending = not self._query.is_descending if is_sorted else title.startswith("P(")
            self._update_query(sort_title=title, is_descending=is_descending)

    def _show_rows(self) -> None:
        self._update_export_button()
        if self._result.value is None:
            self._table.clear_data()
            self._summary_label.setText("No rows")
            self._hint_label.setText(self._result.error or NO_ROWS_HINT)
            return
        listing = self._result.value.listing
        fields = listing.fields
        titles = [field.title for field in fields]
        sort_column = titles.index(self._query.sort_title) if self._query.sort_title in titles else None
        header = mark_sorted_column(titles, sort_column, self._query.is_descending)
        self._table.table_model.other_text_columns = {index for index, field in enumerate(fields) if field.is_text}
        self._table.set_data(
            header, len(listing.rows), lambda row, column: fields[column].format_cell(int(listing.rows[row]))
        )
        self._summary_label.setText(self._summarize_rows(listing))
        self._summary_label.setToolTip(escape_tooltip(self._summary_label.text()))
        is_held_out = listing.predictions is not None and isinstance(listing.source, Dataset)
        self._hint_label.setText(f"Predictions are held out. {HINT}" if is_held_out else HINT)

    def _summarize_rows(self, listing: Listing) -> str:
        source = listing.source
        count = format_count(source.row_count, "row")
        if len(listing.rows) < source.row_count:
            count = f"{len(listing.rows):,} of {count}"
        match self.state.row_filter:
            case None:
                return f"{count} in {source.name if isinstance(source, Dataset) else source.path.name}"
            case CellFilter(true_class, None):
                return f"{count}: true class {true_class}"
            case CellFilter(true_class, predicted_class):
                return f"{count}: true class {true_class}, predicted {predicted_class}"
            case _:
                return f"{count}: selected in Regions"

    def _explain_row(self, position: int) -> None:
        listed_rows = self._result.value
        if listed_rows is None:
            return
        listing = listed_rows.listing
        row_index = int(listing.rows[position])
        if listed_rows.features is None:
            self.table_controller.load_row(row_index)
            return
        if isinstance(listing.source, ScoredTable):
            origin = f"{row_index + 1:,} of {listing.source.path.name}"
        else:
            origin = (
                f"{row_index + 1:,} of {listing.source.name}, true class {listing.fields[1].format_cell(row_index)}"
            )
        model = self.state.model
        self.table_controller.set_input_row(
            InputRow(model, model.get_row(listed_rows.features, row_index), origin=origin)
        )

    def _export_rows(self, suffix: str) -> None:
        if self._result.value is None:
            return
        listing = self._result.value.listing
        source = listing.source
        request = self.state.fit.request
        name = (
            f"{source.path.stem}-predictions"
            if isinstance(source, ScoredTable)
            else f"{Path(source.name).stem}-held-out"
        )
        path = choose_save_path(self, "Export the rows", name + suffix)
        if path is None:
            return

        reason_count = self._reason_count_box.value()

        def write_rows(progress: ProgressCallback) -> str:
            if isinstance(source, ScoredTable):
                export_predictions(
                    source, path, reason_count, row_indices=listing.rows, inputs=request.input_paths, progress=progress
                )
            else:
                listing.export_held_out_rows(path, request.input_paths, progress)
            return f"It has {format_count(len(listing.rows), 'row')}."

        self.table_controller.write_file(path, write_rows)
