"""The controls that edit one value of the input row: a number, a category or a message."""

import math
from itertools import accumulate

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QSizePolicy, QSlider, QTextEdit, QWidget

from nbgui.errors import UserError
from nbgui.tables.dataset import Notation
from nbgui.tables.io.alignment import convert_cell
from nbgui.tables.io.cell_parser import MAX_MAGNITUDE
from nbgui.tables.model import Cell, Row, TableModel
from nbgui.tables.plot_data import choose_decimal_count, compute_axis_range
from nbgui.tables.tokenization import find_token_spans
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.state import TableState
from nbgui.ui.theme import get_class_color, with_opacity
from nbgui.ui.widgets import ComboBox, ElidedLabel, create_column, create_row, escape_tooltip, set_accessible_text

SLIDER_STEP_COUNT = 200
MAX_LISTED_CATEGORIES = 1000  # only a column of ids has more
MESSAGE_TOOLTIP = "Type a message. Each word takes the color of the class that it favors, stronger if it counts more."
MESSAGE_LINE_COUNT = 4
LONE_MESSAGE_LINE_COUNT = 11  # where the message is the only feature
MAX_COLORED_CHARACTERS = 3000
FULL_COLOR_LOG_ODDS = 1.5  # gets the strongest color, unless another word's log-odds is larger
MIN_OPACITY = 0.04
MAX_OPACITY = 0.75


class ValueEditor(QWidget):
    """A slider and a text box, or a list of categories, for one column. It can be assigned to another column.

    Dates, durations and multiple responses are typed as the file writes them.
    """

    def __init__(self, controller: TableController) -> None:
        super().__init__()
        self._controller = controller
        self._name = ""
        self._notation = Notation()
        self._limits = 0.0, 1.0
        self._decimal_count = 2
        self._value: Cell = math.inf  # which no row has, so that the first value is shown
        self._categories: tuple[str, ...] = ()
        self._name_label = ElidedLabel()
        self._slider = QSlider(Qt.Orientation.Horizontal)
        self._slider.setMaximum(SLIDER_STEP_COUNT)
        self._text_box = QLineEdit(placeholderText="missing", alignment=Qt.AlignmentFlag.AlignRight)
        self._category_box = ComboBox("", "", self._apply_category)
        self.controls = self._slider, self._text_box, self._category_box
        self._slider.valueChanged.connect(self._apply_slider_position)
        self._text_box.textEdited.connect(self._apply_text)
        self._text_box.editingFinished.connect(self._write_text)
        self._layout = create_row(
            self._name_label, (self._slider, 9), (self._text_box, 6), (self._category_box, 15), spacing=6
        )
        self.setLayout(self._layout)
        for widget in (self._name_label, *self.controls):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def set_feature(self, model: TableModel, feature_index: int, name_stretch: int) -> None:
        """Edit the feature `feature_index`, giving its name `name_stretch` parts of the width to the controls' 15."""
        feature = model.schema.features[feature_index]
        self._name = feature.column_name
        self._notation = feature.notation
        self._limits = compute_axis_range(model, feature_index)
        self._value = math.inf
        self._categories = () if feature.notation.delimiter else feature.categories[:MAX_LISTED_CATEGORIES]
        self._decimal_count = 0 if feature.categories else choose_decimal_count(model, feature_index)
        self._name_label.setText(self._name)
        self._name_label.setToolTip(escape_tooltip(self._name))
        self._layout.setStretch(0, name_stretch)
        set_accessible_text(self._text_box, self._name, "Type a value, or leave the box empty for a missing one.")
        for control in self.controls:
            control.setAccessibleName(self._name)
        self._category_box.setVisible(bool(self._categories))
        self._text_box.setVisible(not self._categories)
        self._slider.setVisible(not feature.categories)
        is_long = feature.notation.is_temporal or bool(feature.notation.delimiter)
        self._layout.setStretchFactor(self._slider, 4 if is_long else 9)
        self._layout.setStretchFactor(self._text_box, 15 if feature.categories else 11 if is_long else 6)

    def show_state(self, state: TableState) -> None:
        """Show the input row's value."""
        value = state.input_row.values.get(self._name)
        if self._notation.delimiter:
            value = state.model.schema.format_cell(self._name, state.input_row.values)
        if value == self._value:
            return
        self._value = value
        if self._categories:
            items = ["(missing)", *self._categories]
            if value is not None and value not in self._categories:
                items.append(str(value))
            self._category_box.set_items(items, 0 if value is None else items.index(str(value), 1))
            return
        self._write_text()
        if isinstance(value, float | int) and not self._slider.isSliderDown():
            low, high = self._limits
            with QSignalBlocker(self._slider):
                self._slider.setValue(round(min(max((value - low) / (high - low), 0), 1) * SLIDER_STEP_COUNT))

    def _apply_category(self, index: int) -> None:
        self._controller.set_values({self._name: self._category_box.currentText() if index else None})

    def _apply_slider_position(self, position: int) -> None:
        low, high = self._limits
        self._value = round(low + (high - low) * position / SLIDER_STEP_COUNT, self._decimal_count)
        if self._notation.style == "date":  # a whole day
            self._value = (self._parse_text(self._notation.format_value(self._value)[:10]) or {}).get(self._name)
        self._write_text()
        self._controller.set_values({self._name: self._value})

    def _apply_text(self, text: str) -> None:
        values = self._parse_text(text)
        if values is not None:
            cursor_position = self._text_box.cursorPosition()
            self._controller.set_values(values)
            self._text_box.setText(text)  # as it was typed, until the box loses the focus
            self._text_box.setCursorPosition(cursor_position)
        self._mark_invalid(values is None)

    def _parse_text(self, text: str) -> Row | None:
        """Return the values of the column's features, or None if `text` is not valid."""
        if self._notation.is_temporal or self._notation.delimiter:
            try:
                values = convert_cell(self._controller.table_state.model.schema, self._name, text)
            except UserError:
                return None
            return None if text.strip() and all(value is None for value in values.values()) else values
        try:
            number = float(text.replace(",", ".").replace("−", "-")) if text.strip() else None
        except ValueError:
            return None
        return {self._name: number} if number is None or abs(number) <= MAX_MAGNITUDE else None

    def _write_text(self) -> None:
        value = self._value
        if isinstance(value, float | int) and math.isfinite(value):
            self._text_box.setText(
                self._notation.format_value(value) if self._notation.is_temporal else f"{value + 0.0:.12g}"
            )
        else:
            self._text_box.setText(value if isinstance(value, str) else "")
        self._text_box.setCursorPosition(0)
        self._mark_invalid(False)

    def _mark_invalid(self, is_invalid: bool) -> None:
        if bool(self._text_box.property("invalid")) != is_invalid:
            self._text_box.setProperty("invalid", is_invalid)
            self._text_box.style().polish(self._text_box)


class MessageEditor(QWidget):
    """A box for a text feature, in which each word takes the color of the class that it favors."""

    def __init__(self, controller: TableController) -> None:
        super().__init__()
        self._controller = controller
        self._name = ""
        self._feature_index = 0
        self._text = ""
        self._name_label = ElidedLabel()
        self._text_box = QPlainTextEdit(placeholderText="Type a message", tabChangesFocus=True)
        self._text_box.textChanged.connect(self._apply_text)
        self.controls = (self._text_box,)
        self.setLayout(create_column(self._name_label, self._text_box, spacing=2))

    def set_feature(self, model: TableModel, feature_index: int, _name_stretch: int) -> None:
        """Edit the feature `feature_index`."""
        self._feature_index = feature_index
        self._name = model.feature_names[feature_index]
        self._name_label.setText(self._name)
        set_accessible_text(self._text_box, self._name, MESSAGE_TOOLTIP)
        line_count = MESSAGE_LINE_COUNT if len(model.feature_names) > 1 else LONE_MESSAGE_LINE_COUNT
        self._text_box.setFixedHeight(line_count * self.fontMetrics().lineSpacing() + 12)

    def show_state(self, state: TableState) -> None:
        """Show the input row's text, and color its words."""
        text = str(state.input_row.values.get(self._name) or "")
        if text != self._text:
            self._text = text
            with QSignalBlocker(self._text_box):
                self._text_box.setPlainText(text)
        self._text_box.setExtraSelections(self._create_highlights(state))

    def _apply_text(self) -> None:
        self._text = self._text_box.toPlainText()
        self._controller.set_values({self._name: self._text})

    def _create_highlights(self, state: TableState) -> list[QTextEdit.ExtraSelection]:
        explanation = state.input_row.explanation
        if not explanation.is_possible:
            return []
        contrast_class = explanation.get_contrast_class(state.contrast_class)
        _, term_log_odds = explanation.compute_log_odds(contrast_class)
        log_odds_by_word = {
            term.word: log_odds
            for term, log_odds in zip(explanation.sources, term_log_odds.tolist(), strict=True)
            if term.word and term.features == (self._feature_index,)
        }
        full_log_odds = max([FULL_COLOR_LOG_ODDS, *map(abs, log_odds_by_word.values())])
        text = self._text_box.toPlainText()[:MAX_COLORED_CHARACTERS]
        # Qt counts in UTF-16 code units, of which an emoji takes two.
        offsets = [0, *accumulate(len(character.encode("utf-16-le", "surrogatepass")) // 2 for character in text)]
        highlights = []
        for span in find_token_spans(text):
            log_odds = log_odds_by_word.get(span.word, 0)
            if (opacity := MAX_OPACITY * abs(log_odds) / full_log_odds) < MIN_OPACITY:
                continue
            cursor = QTextCursor(self._text_box.document())
            cursor.setPosition(offsets[span.start])
            cursor.setPosition(offsets[span.stop], QTextCursor.MoveMode.KeepAnchor)
            highlight = QTextEdit.ExtraSelection()
            highlight.cursor = cursor
            color = get_class_color(explanation.top_class if log_odds > 0 else contrast_class)
            highlight.format.setBackground(with_opacity(color, opacity))
            highlights.append(highlight)
        return highlights
