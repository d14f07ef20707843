"""The panel with a control for each feature of the input row."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import override

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QLineEdit

from nbgui.tables.model import TableModel
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.feature_charts import DensityChart, rank_plottable_features
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import TableState
from nbgui.ui.tables.value_editors import MessageEditor, ValueEditor
from nbgui.ui.widgets import (
    ElidedLabel,
    Label,
    create_column,
    create_paragraph,
    create_row,
    create_scroll_area,
    set_optional_text,
    wrap_layout,
)

MAX_EDITOR_COUNT = 20
MAX_SHORT_NAME_LENGTH = 16  # characters; longer names get more of the width
TALL_PANEL_LINES = 34  # from this height the chart is shown even if the editors must then scroll
MIN_CHART_LINES = 10


class RowEditor(TablePanel):
    """Editors for the input row, above the densities of the feature that was changed last if there is room.

    A wide table gets editors for the features that separate best, and a search box for the others.
    """

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self.setObjectName("table-row-editor")
        self._value_editors: list[ValueEditor] = []
        self._message_editors: list[MessageEditor] = []
        self._shown_editors: list[ValueEditor | MessageEditor] = []
        self._has_chart = False
        self._origin_label = ElidedLabel(tone="muted")
        self._origin_label.setObjectName("row-origin")
        self._search_hint = create_paragraph()
        self._search_box = QLineEdit(placeholderText="Find a feature", clearButtonEnabled=True)
        self._search_box.setAccessibleName("Find a feature")
        self._search_box.textChanged.connect(self.refresh_view)
        self._message_layout = create_column(spacing=6)
        self._value_layout = create_column(spacing=6)
        editors = create_column(self._message_layout, self._value_layout, self._search_hint, None, spacing=6)
        editors.setContentsMargins(0, 0, 4, 0)
        self._scroll_area = create_scroll_area(wrap_layout(editors))
        self._chart = DensityChart(controller, "Densities of the edited feature")
        heading = create_row(Label("Row", bold=True), (self._origin_label, 1), spacing=4)
        self._layout = create_column(heading, self._search_box, (self._scroll_area, 4), (self._chart, 3))
        self.setLayout(self._layout)

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        model = state.model
        if not previous_state or previous_state.model.schema is not model.schema:
            self._assign_editors(model)
        for editor in self._shown_editors:
            editor.show_state(state)
        self._origin_label.setText(state.input_row.origin)
        self._update_chart(state)

    @override
    def release_data(self) -> None:
        self._chart.release_data()

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._divide_height()
        if self.isVisible():
            self._update_chart(self.state)

    def _update_chart(self, state: TableState) -> None:
        model = state.model
        # A resize can arrive between a new table's state and its `show_state`, while the chart is still visible.
        if self._chart.isHidden() or len(model.classifier.statistics.text_features) == len(model.feature_names):
            self._chart.release_data()
            return
        edited_name = state.input_row.edited_feature
        feature_index = model.feature_names.index(edited_name) if edited_name in model.feature_names else None
        if feature_index is None or feature_index in model.classifier.statistics.text_features:
            feature_index = rank_plottable_features(state)[0]
        self._chart.show_feature(state, feature_index)

    def _divide_height(self) -> None:
        """Give the editors the height that they need, and the chart what is left or a part of a tall panel."""
        line_height = self.fontMetrics().height()
        editor_height = sum(editor.sizeHint().height() + 6 for editor in self._shown_editors) + line_height // 2
        if not self._search_box.isHidden():
            editor_height = self.height()
        min_height = min(TALL_PANEL_LINES * line_height, editor_height + (MIN_CHART_LINES + 2) * line_height)
        shows_chart = self._has_chart and self.height() > min_height
        self._chart.setVisible(shows_chart)
        self._scroll_area.setMaximumHeight(editor_height if shows_chart else self.maximumHeight())

    def _assign_editors(self, model: TableModel) -> None:
        names = model.feature_names
        text_features = model.classifier.statistics.text_features
        matches = [indices[0] for indices in model.schema.feature_groups.values()]  # one editor for each column
        is_wide = len(matches) > MAX_EDITOR_COUNT
        if is_wide:
            query = self._search_box.text().casefold()
            editable = set(matches)
            matches = [
                index for index in model.feature_ranking if index in editable and query in names[index].casefold()
            ]
        shown = matches[:MAX_EDITOR_COUNT]
        message_features = [index for index in shown if index in text_features]
        value_features = [index for index in shown if index not in text_features]
        self._shown_editors = [
            *self._assign_pool(self._message_editors, MessageEditor, self._message_layout, model, message_features),
            *self._assign_pool(self._value_editors, ValueEditor, self._value_layout, model, value_features),
        ]
        controls = [control for editor in self._shown_editors for control in editor.controls]
        for first, second in pairwise([self._search_box, *controls]):
            self.setTabOrder(first, second)
        self.guard_controls()
        self._has_chart = len(text_features) < len(names)
        self._search_box.setVisible(is_wide)
        self._divide_height()
        hint = "" if matches else "No feature has such a name."
        if hidden_count := len(matches) - len(shown):
            hint = f"These separate best. Find the other {hidden_count:,} by name."
        set_optional_text(self._search_hint, hint)

    def _assign_pool[E: (ValueEditor, MessageEditor)](
        self,
        editors: list[E],
        create_editor: Callable[[TableController], E],
        layout: QBoxLayout,
        model: TableModel,
        features: Sequence[int],
    ) -> list[E]:
        """Assign `editors`, and new ones as needed, to `features`. Hide the others, and return those in use."""
        while len(editors) < len(features):
            editors.append(create_editor(self.table_controller))
            layout.addWidget(editors[-1])
        has_long_names = any(len(model.feature_names[index]) > MAX_SHORT_NAME_LENGTH for index in features)
        for editor, feature_index in zip(editors, features, strict=False):
            editor.set_feature(model, feature_index, 16 if has_long_names else 8)
        for index, editor in enumerate(editors):
            editor.setVisible(index < len(features))
        return editors[: len(features)]
