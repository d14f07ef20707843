"""A dialog in which each guess about how a file is read can be seen and overridden."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit

from nbgui.tables.read_options import DEFAULT_READ_OPTIONS, SEPARATORS
from nbgui.ui.controller import Message
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.fit_controller import Retry
from nbgui.ui.tables.training import FitRequest, FitResult
from nbgui.ui.theme import apply_stylesheet
from nbgui.ui.widgets import (
    ComboBox,
    ElidedLabel,
    create_column,
    create_paragraph,
    set_accessible_text,
    set_optional_text,
)

MISSING_TOKENS_TOOLTIP = (
    "The cells that mean a missing value, separated by commas, such as: NA, 0, -999. "
    "They replace the usual markers. Leave the box empty for the usual ones, or type a lone comma for none."
)
ENCODINGS = [
    "utf-8",
    "utf-16",
    *(f"cp{code_page}" for code_page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257)),
    *("iso8859-15", "mac-roman", "cp850", "koi8-r", "cp874", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
]
MAX_SKIPPED_LINES = 100
MAX_HEADER_ROWS = 5
BOOLEAN_TITLES: Mapping[object, str] = {True: "yes", False: "no"}


@dataclass(frozen=True)
class OptionField:
    """How one field of `ReadOptions` is shown."""

    title: str
    value_titles: Mapping[object, str]
    is_editable: bool = False  # whether another value can be typed in


OPTION_FIELDS = {
    "sheet": OptionField("Sheet", {}),
    "separator": OptionField("Separator", dict(SEPARATORS.items()), is_editable=True),
    "header": OptionField("First row holds names", BOOLEAN_TITLES),
    "encoding": OptionField("Encoding", {name: name for name in ENCODINGS}, is_editable=True),
    "decimal": OptionField("Decimal mark", {".": "point", ",": "comma"}),
    "date_order": OptionField(
        "Dates", {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}
    ),
    "skip_lines": OptionField("Lines to skip", {count: str(count) for count in range(MAX_SKIPPED_LINES + 1)}),
    "header_rows": OptionField("Rows in the header", {count: str(count) for count in range(1, MAX_HEADER_ROWS + 1)}),
    "quote": OptionField("Quotes around cells", {'"': "double", "'": "single", "": "none"}),
    "short_rows": OptionField("Rows may end early", BOOLEAN_TITLES),
    "keep_rows": OptionField("Comments and totals", {True: "read them as rows"}),
}


def parse_tokens(text: str) -> tuple[str, ...] | None:
    """Split comma-separated `text` into missing-value markers. Blank text gives None, for the default markers."""
    if not text.strip():
        return None
    cells = next(csv.reader([text], skipinitialspace=True))
    return tuple(filter(None, map(str.strip, cells)))


def format_tokens(tokens: Sequence[str] | None) -> str:
    """Return the text that `parse_tokens` turns into `tokens`."""
    if tokens is None:
        return ""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(tokens)
    return line.getvalue() or ","


class ReadOptionsDialog(QDialog):
    """Tries every change at once. One that fails stays in the form, because a second change may complete it."""

    def __init__(self, controller: TableController, request: FitRequest, retry: Retry | None = None) -> None:
        """`retry` opens a file that could not be opened, and is used until that succeeds."""
        super().__init__(controller.dialog_parent)
        self._controller = controller
        self._request = request
        self._retry = retry
        self._chosen_values = {name: getattr(request.spec.reading, name) for name in (*OPTION_FIELDS, "missing")}
        self._listed_values: dict[str, list[object]] = {}
        self._combo_boxes: dict[str, ComboBox] = {}
        self._form = QFormLayout()
        for name, option_field in OPTION_FIELDS.items():
            combo_box = self._combo_boxes[name] = ComboBox(option_field.title, "", partial(self._select_value, name))
            combo_box.setMinimumContentsLength(20)
            combo_box.setEditable(option_field.is_editable)
            self._form.addRow(option_field.title, combo_box)
        tokens_box = QLineEdit(format_tokens(request.spec.reading.missing), placeholderText="the usual: NA, ?, …")
        set_accessible_text(tokens_box, "Missing-value markers", MISSING_TOKENS_TOOLTIP)
        tokens_box.editingFinished.connect(lambda: self._apply_option("missing", parse_tokens(tokens_box.text())))
        self._form.addRow("Missing-value markers", tokens_box)
        self._error_label = create_paragraph(tone="warning")
        self._error_label.setObjectName("read-error")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.button(QDialogButtonBox.StandardButton.Close).setAutoDefault(False)
        buttons.rejected.connect(self.reject)
        hint = create_paragraph(
            "For one column's type, missing values or spellings, click its role in the column list."
        )
        title = ElidedLabel(request.path.name, bold=True)
        layout = create_column(title, self._form, hint, self._error_label, None, buttons)
        layout.setContentsMargins(14, 14, 14, 14)
        self.setLayout(layout)
        self.setWindowTitle("Reading options")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowModality(Qt.WindowModality.WindowModal)
        apply_stylesheet(self)
        self._initial_fit = controller.state.fit if controller.state else None
        controller.message_posted.connect(self._show_outcome)
        controller.question_changed.connect(self._close_for_question)
        self._update_combo_boxes()

    def _get_open_fit(self) -> FitResult | None:
        """Return the fit of this dialog's file, or None if the file has not been opened."""
        state = self._controller.state
        if state is None or state.fit.request.path != self._request.path:
            return None
        return state.fit if self._retry is None or state.fit is not self._initial_fit else None

    def _close_for_question(self) -> None:
        if self._controller.question:
            self.reject()

    def _show_outcome(self, message: Message) -> None:
        set_optional_text(self._error_label, message.text if message.is_error else "")
        QTimer.singleShot(0, self, self._update_combo_boxes)  # once the new table is in the state

    def _update_combo_boxes(self) -> None:
        result = self._get_open_fit()
        dataset = result.table.dataset if result and result.table else None
        detected_options = dataset.detected_options if dataset else DEFAULT_READ_OPTIONS
        sheet_names = dataset.sheet_names if dataset else ()
        for name, option_field in OPTION_FIELDS.items():
            titles = {sheet: sheet for sheet in sheet_names} if name == "sheet" else dict(option_field.value_titles)
            chosen_value = self._chosen_values[name]
            detected_value = getattr(detected_options, name)
            default_value = getattr(DEFAULT_READ_OPTIONS, name)
            default_title = "guess"
            if chosen_value != default_value:
                titles.setdefault(chosen_value, str(chosen_value))
            elif detected_value != default_value:
                default_title = f"guess: {titles.get(detected_value, detected_value)}"
            values = self._listed_values[name] = [default_value, *titles]
            self._combo_boxes[name].set_items([default_title, *titles.values()], values.index(chosen_value))
        self._form.setRowVisible(self._combo_boxes["sheet"], len(self._listed_values["sheet"]) > 1)

    def _select_value(self, name: str, index: int) -> None:
        values = self._listed_values[name]
        self._apply_option(name, values[index] if index < len(values) else self._combo_boxes[name].itemText(index))

    def _apply_option(self, name: str, value: object) -> None:
        if value == self._chosen_values[name]:
            return
        self._chosen_values[name] = value
        result = self._get_open_fit()
        request = result.request if result else self._request
        request = request.with_choices(reading=replace(request.spec.reading, **self._chosen_values))
        if result:
            self._controller.set_request(request)
        elif self._retry:
            self._retry(request)
