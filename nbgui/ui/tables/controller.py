"""The Table tab's controller: its menu actions, and the tables, projects and models that it opens and saves."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import override

from PySide6.QtCore import QEvent, QMimeData, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QApplication, QCheckBox, QMessageBox

from nbgui.progress import ProgressCallback
from nbgui.ui.controller import Callback, FileHandler, FileProbe, MenuSection, Tab, UnsavedWork
from nbgui.ui.dialogs import choose_file, choose_save_path, confirm_discard, make_file_filter
from nbgui.ui.jobs import JobRunner
from nbgui.ui.settings import SettingsStore
from nbgui.ui.tables.fit_controller import FitController
from nbgui.ui.tables.page import Page
from nbgui.ui.theme import apply_stylesheet
lazy from nbgui.tables.model import Row
lazy from nbgui.tables.prediction import ScoredTable, score_file
lazy from nbgui.tables.project import PROJECT_SUFFIX, Project, format_command, format_python, load_project
lazy from nbgui.tables.read_options import DEFAULT_READ_OPTIONS, TABLE_SUFFIXES, ReadOptionRequiredError, ReadOptions
lazy from nbgui.tables.spec import TableSpec
lazy from nbgui.ui.tables import saving
lazy from nbgui.ui.tables.state import InputRow, TableState, build_input_row, choose_initial_row, transfer_input_row
lazy from nbgui.ui.tables.training import (
    FileStamp,
    FitRequest,
    FitResult,
    SourceKind,
    read_file_stamp,
)

READ_JOB = "read a project or pasted cells"
CLASSIFY_JOB = "classify a file"
PASTED_FILE_NAME = "pasted cells.tsv"
SETTINGS_KEY = "table"
STORE_DELAY_MS = 300  # after the last change, so that a dragged slider does not write the settings at every step

type Writer = Callable[[TableState, Path, ProgressCallback], str | None]


class TableController(FitController):
    """All that the user can do in the Table tab.

    An ordinary table is never unsaved: its choices are kept in the settings, and give the same model again.
    """

    page_requested = Signal(object)
    section_requested = Signal(str)

    def __init__(self, jobs: JobRunner, settings: SettingsStore) -> None:
        super().__init__(jobs)
        self.current_page = Page.EXPLANATION
        self._settings = settings
        self._saved_requests: dict[Path, FitRequest] = {}  # by table or model: what its project or model file holds
        self._suspended_state: TableState | None = None  # the user's work while a lesson is shown
        self._announced_stamp: FileStamp = None  # the last change on disk that the user was notified of
        self._unstored_state: TableState | None = None
        self._classification_options: ReadOptions | None = None
        self._store_timer = QTimer(self, interval=STORE_DELAY_MS, singleShot=True)
        self._store_timer.timeout.connect(self.store_choices)
        self.state_changed.connect(self._schedule_storing)
        self._add_actions()

    def show_page(self, page: Page) -> None:
        """Make `page` the current page."""
        if page != self.current_page:
            self.current_page = page
            self.page_requested.emit(page)

    def show_section(self, title: str) -> None:
        """Expand the open table's section that is called `title`, on the current page or beside it."""
        self.section_requested.emit(title)

    def open_table(self, path: Path) -> None:
        """Open a table with the choices that it last had."""

        def finish_opening() -> None:
            self._saved_requests.pop(path, None)
            self.file_opened.emit(path)

        def start_opening() -> None:
            self.store_choices()
            choices = self._settings.load_file_value(path, SETTINGS_KEY, saving.StoredChoices)
            choices = choices or saving.StoredChoices(TableSpec())
            self.open_request(choices.build_request(path), choices.build_row, finish_opening)

        self._replace_document(start_opening)

    def open_model(self, path: Path) -> None:
        """Open a saved model."""
        on_opened = partial(self._mark_opened, path)
        self._replace_document(
            lambda: self.open_request(FitRequest(path, source=SourceKind.SAVED_MODEL), None, on_opened)
        )

    def open_project(self, path: Path) -> None:
        """Open a project's table with its choices."""

        def open_project_table(project: Project) -> None:
            request = FitRequest(project.table_path, project.spec, project.test_path)
            choose_row = partial(build_input_row, values=project.sample, row_index=project.row_index)
            self.open_request(request, choose_row, partial(self._mark_opened, path))

        self._replace_document(
            partial(self._submit_read, f"Opening {path.name}", lambda _: load_project(path), open_project_table)
        )

    def open_pasted_cells(self, text: str) -> None:
        """Open `text` as a table."""

        def write_text(_progress: ProgressCallback) -> FitRequest:
            path = Path(tempfile.mkdtemp(dir=self._temporary_directory.name)) / PASTED_FILE_NAME
            path.write_text(text, "utf-8", "replace", newline="")
            return FitRequest(path, source=SourceKind.PASTED)

        self._replace_document(partial(self._submit_read, "Pasting", write_text, self.open_request))

    def open_example(
        self,
        path: Path,
        spec: TableSpec | None = None,
        values: Row | None = None,
        on_opened: Callback | None = None,
        test_path: Path | None = None,
    ) -> None:
        """Open a bundled table for a lesson, with `values` laid over its initial row. Nothing is asked or stored."""

        def choose_row(result: FitResult) -> InputRow:
            input_row = choose_initial_row(result)
            return replace(input_row, row_index=None).with_values(values) if values else input_row

        def start_opening() -> None:
            self.open_request(
                FitRequest(path, spec or TableSpec(), test_path, SourceKind.EXAMPLE), choose_row, on_opened
            )

        self.call_after_import(start_opening)
        self.show_tab(Tab.TABLE)

    def reload_file(self) -> None:
        """Read the open table or saved model again."""
        if self._has_table():
            self.reload_table()
        else:
            self.open_model(self.table_state.request.path)

    def choose_test_file(self) -> None:
        """Ask for a labeled file, and evaluate on it."""
        if path := self.choose_table_file("Choose a labeled file to test on"):
            self.set_test_file(path)
            self.show_page(Page.EVALUATION)

    def choose_file_to_classify(self) -> None:
        """Ask for a file, and list its rows with their predictions."""
        if path := self.choose_table_file("Choose the rows to classify"):
            self.classify_file(path, DEFAULT_READ_OPTIONS)

    def classify_file(self, path: Path, options: ReadOptions) -> None:
        """List the rows of `path` with their predictions. Where a guess about the file is close, offer each choice."""
        model = self.table_state.model
        table_path = self.table_state.fit.request.path

        def score_rows(progress: ProgressCallback) -> ScoredTable | ReadOptionRequiredError:
            try:
                return score_file(model, path, options=options, progress=progress)
            except ReadOptionRequiredError as error:
                return error.with_traceback(None)

        def show_rows(result: ScoredTable | ReadOptionRequiredError) -> None:
            state = self.table_state
            if state.fit.request.path != table_path:
                return
            if isinstance(result, ReadOptionRequiredError):
                choices = result.get_choices(options).items()
                self.close_classified_file()
                self.show_error(str(result), {title: partial(self.classify_file, path, new) for title, new in choices})
                return
            is_update = state.scored is not None and state.scored.path == path and state.scored.model is not model
            self._classification_options = options
            self.update_state(scored=result, row_filter=None)
            if not is_update:
                self.show_message(" ".join(result.notes))
                self.show_page(Page.ROWS)

        def show_failure(message: str) -> None:
            self.close_classified_file()
            self.show_error(message)

        self.jobs.submit_job(CLASSIFY_JOB, f"Classifying {path.name}", score_rows, show_rows, show_failure)

    def update_classified_file(self) -> None:
        """Classify the listed file again with the current model."""
        scored = self.table_state.scored
        if scored and self._classification_options and not self.jobs.is_running(CLASSIFY_JOB):
            self.classify_file(scored.path, self._classification_options)

    def close_classified_file(self) -> None:
        """List the table's own rows again."""
        self.jobs.discard_job(CLASSIFY_JOB)
        self.update_state(scored=None)

    def choose_table_file(self, title: str) -> Path | None:
        """Ask for a table to read."""
        return choose_file(self.dialog_parent, title, make_file_filter("Tables", *TABLE_SUFFIXES))

    def store_choices(self) -> None:
        """Write any pending change of the open table's choices to the settings."""
        if state := self._unstored_state:
            self._unstored_state = None
            self._settings.store_file_value(
                state.fit.request.path, SETTINGS_KEY, saving.StoredChoices.from_state(state)
            )

    @override
    def get_file_handlers(self) -> Sequence[FileHandler]:
        return [
            FileHandler("Projects", [".nbgui"], _is_project, self.open_project),
            FileHandler("Table models", [".json"], _is_json_object, self.open_model),
            FileHandler("Tables", TABLE_SUFFIXES, lambda _: True, self.open_table),
        ]

    @override
    def get_paste_handler(self, mime_data: QMimeData) -> Callback | None:
        text = mime_data.text()
        first_line, _, other_lines = text.strip().partition("\n")
        if other_lines and any(separator in first_line for separator in "\t,;|"):
            return partial(self.open_pasted_cells, text)
        return None

    @override
    def get_unsaved_work(self) -> Sequence[UnsavedWork]:
        state = self._suspended_state if self._suspended_state and self._settings.is_paused else self.state
        if state is None:
            return []
        if state.is_loading:
            state = replace(state, request=state.fit.request, is_loading=False)
        request = state.request
        saved_request = self._saved_requests.get(request.path)
        if request.source is SourceKind.PASTED and not saved_request:
            return [UnsavedWork("The table that you pasted", partial(self._save_pasted_cells, state))]
        if request.source is SourceKind.SAVED_MODEL and saved_request and saved_request.spec != request.spec:
            return [UnsavedWork("Your change to the table model", partial(self._save_model, state))]
        if request.source is SourceKind.FILE and saved_request and saved_request != request:
            return [UnsavedWork("Your change to the project", partial(self._save_project, state))]
        return []

    @override
    def create_snapshot(self) -> Callback:
        restore_state = self.capture_state()
        page = self.current_page
        self._suspended_state = self.state

        def restore_snapshot() -> None:
            restore_state()
            self.show_page(page)

        return restore_snapshot

    @override
    def get_model_name(self) -> str:
        return f"{self.state.model.title} on {self.state.fit.request.path.name}" if self.state else ""

    @override
    def handle_window_activated(self) -> None:
        """Offer to reload a file that another program has changed."""
        if self.state and not self.state.is_loading:
            path = self.state.fit.request.path
            if (stamp := read_file_stamp(path)) not in (None, self.state.fit.stamp, self._announced_stamp):
                self._announced_stamp = stamp
                self.show_message(f"{path.name} has changed on disk.", {"Reload": self.reload_file})

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close:
            self.store_choices()
        return False

    @cached_property
    def _temporary_directory(self) -> tempfile.TemporaryDirectory[str]:
        """Holds pasted cells until the program ends."""
        return tempfile.TemporaryDirectory(prefix="nbgui-")

    def _add_actions(self) -> None:
        def add_action(
            section: MenuSection,
            title: str,
            slot: Callback,
            *shortcuts: str | QKeySequence.StandardKey,
            condition: Callable[[], bool] = lambda: True,
        ) -> None:
            def is_enabled() -> bool:
                return self.state is not None and self.question is None and condition()

            self.add_action(section, title, slot, *shortcuts, tabs=[Tab.TABLE], is_enabled=is_enabled)

        def save_current(save: Callable[[TableState], None]) -> Callback:
            return lambda: save(self.table_state)

        save = MenuSection.FILE_SAVE
        export = MenuSection.FILE_EXPORT
        copy = MenuSection.EDIT_COPY
        has_table = self._has_table
        add_action(MenuSection.FILE_OPEN, "Re&load the table", self.reload_file, "F5")
        add_action(save, "&Save model…", save_current(self._save_model), QKeySequence.StandardKey.Save)
        add_action(save, "Save pro&ject…", save_current(self._save_project), "Ctrl+Shift+S", condition=has_table)
        add_action(save, "Save paste&d cells…", save_current(self._save_pasted_cells), condition=self._is_pasted)
        add_action(save, "&Classify a file…", self.choose_file_to_classify, "Ctrl+L")
        add_action(save, "&Test on a file…", self.choose_test_file)
        add_action(export, "&Report…", self._ask_report_options, "Ctrl+R", condition=has_table)
        add_action(export, "Export p&arameters as CSV…", self._export_parameters)
        add_action(export, "Export &evaluation as CSV…", self._export_evaluation, condition=self._has_evaluation)
        add_action(copy, "Copy as co&mmand", lambda: self._copy_code("a command", format_command), condition=has_table)
        add_action(
            copy, "Copy as P&ython", lambda: self._copy_code("a Python program", format_python), condition=has_table
        )

    def _has_table(self) -> bool:
        return self.table_state.request.source is not SourceKind.SAVED_MODEL

    def _has_evaluation(self) -> bool:
        return self._has_table() or self.table_state.request.test_path is not None

    def _is_pasted(self) -> bool:
        return self.table_state.request.source is SourceKind.PASTED

    def _replace_document(self, start_opening: Callback) -> None:
        """Call `start_opening` once any unsaved work has been discarded or successfully written."""
        self._suspended_state = None
        self.call_after_import(lambda: confirm_discard(self.dialog_parent, self.get_unsaved_work(), start_opening))
        self.show_tab(Tab.TABLE)

    def _submit_read[T](
        self, title: str, task: Callable[[ProgressCallback], T], on_success: Callable[[T], object]
    ) -> None:
        self.jobs.submit_job(READ_JOB, title, task, on_success, self.show_error)

    def _schedule_storing(self) -> None:
        request = self.table_state.fit.request
        if self._unstored_state and self._unstored_state.fit.request.path != request.path:
            self.store_choices()
        if request.source is SourceKind.FILE and not self._settings.is_paused:
            self._unstored_state = self.state
            self._store_timer.start()
            self.dialog_parent.installEventFilter(self)

    def _mark_opened(self, path: Path) -> None:
        self._mark_saved(self.table_state.fit.request, path)
        self.file_opened.emit(path)

    def _mark_saved(self, request: FitRequest, path: Path) -> None:
        self._saved_requests[request.path] = request
        if path == request.path:  # a model that is written over itself was not changed by another program
            self._announced_stamp = read_file_stamp(path)

    def _write_output(
        self,
        state: TableState,
        title: str,
        name_suffix: str,
        writer: Writer,
        on_written: Callable[[Path], object] | None = None,
        on_saved: Callback | None = None,
    ) -> None:
        """Ask for a path, and write to it. The two callbacks are called in turn, only if that succeeds."""
        path = choose_save_path(self.dialog_parent, title, state.request.path.stem.removesuffix("-model") + name_suffix)
        if not path:
            return

        def finish_writing() -> None:
            if on_written:
                on_written(path)
            if on_saved:
                on_saved()

        self.write_file(path, partial(writer, state, path), finish_writing)

    def _save_model(self, state: TableState, on_saved: Callback | None = None) -> None:
        is_document = state.request.source is SourceKind.SAVED_MODEL
        on_written = partial(self._mark_saved, state.request) if is_document else None
        self._write_output(state, "Save the table model", "-model.json", saving.write_model, on_written, on_saved)

    def _save_project(self, state: TableState, on_saved: Callback | None = None) -> None:
        if self._require_file(state):
            on_written = partial(self._mark_saved, state.request)
            self._write_output(state, "Save the project", PROJECT_SUFFIX, saving.write_project, on_written, on_saved)

    def _save_pasted_cells(self, state: TableState, on_saved: Callback | None = None) -> None:
        def switch_to_file(path: Path) -> None:
            self._mark_saved(state.request, path)
            current_state = self.table_state
            if current_state.request.path == state.request.path:
                request = replace(current_state.request, path=path, source=SourceKind.FILE)
                choose_row = partial(transfer_input_row, current_state.input_row)
                self.open_request(request, choose_row, partial(self.file_opened.emit, path))

        self._write_output(state, "Save the pasted cells", ".tsv", saving.write_pasted_cells, switch_to_file, on_saved)

    def _require_file(self, state: TableState) -> bool:
        """Return whether the table is in a file of the user's, and otherwise offer to save it."""
        if state.request.source is not SourceKind.PASTED:
            return True
        self.show_error("This needs the cells in a file.", {"Save the cells…": partial(self._save_pasted_cells, state)})
        return False

    def _export_parameters(self) -> None:
        self._write_output(self.table_state, "Export the parameters", "-parameters.csv", saving.write_parameters)

    def _export_evaluation(self) -> None:
        self._write_output(self.table_state, "Export the evaluation", "-evaluation.csv", saving.write_evaluation)

    def _ask_report_options(self) -> None:
        text = "The report summarizes the model and its evaluation. It shows a row's values only if you ask for it."
        buttons = QMessageBox.StandardButton.Save | QMessageBox.StandardButton.Cancel
        box = QMessageBox(QMessageBox.Icon.NoIcon, "Report", text, buttons, self.dialog_parent)
        check_box = QCheckBox("Include and explain the current row", box)
        box.setCheckBox(check_box)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

        def write_report() -> None:
            writer = partial(saving.write_html_report, includes_row=check_box.isChecked())
            self._write_output(self.table_state, "Write a report", "-report.html", writer)

        box.accepted.connect(write_report)
        apply_stylesheet(box)
        box.open()

    def _copy_code(self, description: str, format_project: Callable[[Project], str]) -> None:
        if self._require_file(self.table_state):
            QApplication.clipboard().setText(format_project(saving.build_project(self.table_state)))
            self.show_message(f"Copied {description} that gives the same evaluation.")


def _is_project(probe: FileProbe) -> bool:
    return _is_json_object(probe) and (probe.path.suffix.lower() == ".nbgui" or b'"nbgui project"' in probe.header)


def _is_json_object(probe: FileProbe) -> bool:
    """Return whether the file is one JSON object, and not a table in JSON Lines."""
    header = probe.header.removeprefix(b"\xef\xbb\xbf").lstrip()
    if probe.path.suffix.lower() in (".jsonl", ".ndjson") or re.search(rb"\}\s*\n\s*\{", header):
        return False
    return header.startswith(b"{") and header[1:].lstrip().startswith(b'"')
