"""A question about a file that is being opened, which takes the place of the previous table until it is settled."""

from functools import partial

from PySide6.QtWidgets import QWidget

from nbgui.formatting import format_count
from nbgui.tables.spec import TableSpec
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.fit_controller import Question
from nbgui.ui.tables.read_options_dialog import ReadOptionsDialog
from nbgui.ui.tables.spec_editing import set_class_column
from nbgui.ui.widgets import ComboBox, ElidedLabel, create_button, create_column, create_paragraph, create_row

MAX_BUTTON_COUNT = 6  # further choices are in the list
PREVIEW_ROW_COUNT = 100


class QuestionPanel(QWidget):
    """The question, a button for each suggested choice, a list of all the others, and the file's first rows."""

    def __init__(self, controller: TableController, question: Question) -> None:
        super().__init__()
        self.setObjectName("question")
        self._controller = controller
        self._question = question
        request = question.request
        error = question.error
        suggestions = list(error.choices.items())
        self._other_choices = dict(suggestions[MAX_BUTTON_COUNT:]) | {
            name: set_class_column(request.spec, name) for name in error.class_columns
        }
        buttons = [
            create_button(title, partial(self._apply_spec, spec)) for title, spec in suggestions[:MAX_BUTTON_COUNT]
        ]
        list_title = "Another column…" if error.class_columns else "Another…"
        other_choices = ComboBox("Other choices", "", self._select_other, [list_title, *self._other_choices])
        other_choices.setMinimumContentsLength(18)
        read_options_button = create_button("Reading options…", self._show_read_options)
        choices = create_row(
            *buttons, other_choices, None, read_options_button, create_button("Cancel", controller.cancel_opening)
        )
        text = create_paragraph(str(error), tone="")
        text.setObjectName("question-text")
        layout = create_column(ElidedLabel(request.path.name, scale=1.4, bold=True), text, choices, spacing=12)
        self.setLayout(layout)
        other_choices.setVisible(bool(self._other_choices))
        if error.loaded_file is None:
            layout.addStretch(1)
            return
        dataset = error.loaded_file.dataset
        preview = TableView("Preview", text_column_count=len(dataset.columns))
        preview.set_data(
            dataset.column_names,
            min(dataset.row_count, PREVIEW_ROW_COUNT),
            lambda row, column: dataset.columns[column].format_cell(row),
        )
        size = f"{format_count(dataset.row_count, 'row')}, {format_count(len(dataset.columns), 'column')}."
        if error.class_columns:
            size += " You can also click the class column's heading."
            preview.header_clicked.connect(
                lambda column: self._apply_spec(self._other_choices[error.class_columns[column]])
            )
        layout.addWidget(ElidedLabel(size, "muted"))
        layout.addWidget(preview, 1)

    def _apply_spec(self, spec: TableSpec) -> None:
        self._question.retry(self._question.request.with_spec(spec))

    def _select_other(self, index: int) -> None:
        if index:
            self._apply_spec(list(self._other_choices.values())[index - 1])

    def _show_read_options(self) -> None:
        ReadOptionsDialog(self._controller, self._question.request, self._question.retry).show()
