"""The part of the Table tab's controller that fits and evaluates models in the background."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal

from nbgui.paths import get_resource_path
from nbgui.progress import ProgressCallback
from nbgui.ui.controller import Callback, Controller, MessageActions
from nbgui.ui.jobs import JobRunner

# The controller is created at launch, which must not wait for the table engine. Background jobs import these.
lazy from nbgui.tables.model import Row
lazy from nbgui.tables.spec import TableSpec
lazy from nbgui.tables.training import TableEvaluation
lazy from nbgui.ui.panels.scores import ModelScores
lazy from nbgui.ui.tables.state import (
    CellFilter,
    InputRow,
    ModelRecord,
    RegionFilter,
    TableState,
    choose_initial_row,
    load_input_row,
    transfer_input_row,
)
lazy from nbgui.ui.tables.training import (
    FitRequest,
    FitResult,
    LoadedFile,
    QuestionError,
    SourceKind,
    apply_costs,
    can_evaluate,
    differs_only_in_costs,
    evaluate_fit,
    fit_request,
)

FIT_JOB = "fit a table model"
EVALUATION_JOB = "evaluate a table model"
IMPORT_JOB = "import the table engine"
MAX_HISTORY_LENGTH = 100
NO_ROWS_MESSAGE = "A saved model holds no rows. Choose a labeled file to test it on."

type RowChooser = Callable[[FitResult], InputRow]
type Retry = Callable[[FitRequest], object]
type OptionalTableState = TableState | None

# A dataclass evaluates its fields' annotations, which would resolve the lazy imports at launch. An alias defers that.
type _Request = FitRequest
type _Error = QuestionError


@dataclass(frozen=True, eq=False)
class Question:
    """A choice that the user must make before a file can be opened."""

    request: _Request
    error: _Error
    retry: Retry


class FitController(Controller[OptionalTableState]):
    """Keeps the model, the input row and the evaluation in step with the user's choices.

    The state is None until the first table has been opened.
    """

    question_changed = Signal()
    read_options_requested = Signal(object, object)  # the request of a file that could not be read, and its retry

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__(jobs, None)
        self.question: Question | None = None
        self._pending_calls: list[Callback] | None = []  # until the table engine has been imported
        self._resume_fit: Callback | None = None
        self._has_new_message = False  # whether a message was posted after the pending fit was requested
        self._gesture: object = None
        self.message_posted.connect(self._note_message)

    @property
    def table_state(self) -> TableState:
        """The state, for callers that only exist once a table is open."""
        assert self.state is not None
        return self.state

    def call_after_import(self, callback: Callback) -> None:
        """Call `callback` once the table engine has been imported, which a background job does on first use."""
        if self._pending_calls is None:
            callback()
            return
        self._pending_calls.append(callback)
        if not self.jobs.is_running(IMPORT_JOB):
            self.jobs.submit_job(IMPORT_JOB, "Loading", _import_engine, self._finish_import, self._finish_import)

    def open_default_table(self) -> None:
        """Open iris, unless a table is open or about to be."""

        def open_if_empty() -> None:
            if self.state is None and self.question is None and not self.jobs.is_running(FIT_JOB):
                self.open_request(FitRequest(get_resource_path("iris.csv"), source=SourceKind.EXAMPLE))

        self.call_after_import(open_if_empty)

    def open_request(
        self,
        request: FitRequest,
        choose_row: RowChooser | None = None,
        on_opened: Callback | None = None,
        loaded_file: LoadedFile | None = None,
    ) -> None:
        """Open a file, starting on the row that `choose_row` gives. If that fails, the current table stays."""

        def fit_file(progress: ProgressCallback) -> TableState:
            result = fit_request(request, None, progress, loaded_file)
            return TableState(result, (choose_row or choose_initial_row)(result).warm_caches(), result.request)

        def show_file(state: TableState) -> None:
            self._adopt_state(state)
            if on_opened:
                on_opened()

        def retry_request(new_request: FitRequest) -> None:
            question_file = self.question.error.loaded_file if self.question else None
            self.open_request(new_request, choose_row, on_opened, question_file)

        if self.state:
            self.update_state(request=request, is_loading=True)
        self._submit_fit(request, f"Opening {request.path.name}", fit_file, show_file, retry_request, is_opening=True)

    def reload_table(self) -> None:
        """Read the file again, with the same choices."""
        state = self.table_state
        self.open_request(state.fit.request.with_spec(state.spec), partial(transfer_input_row, state.input_row))

    def set_request(self, request: FitRequest) -> None:
        """Fit the open file again with other choices."""
        old_state = self.table_state
        gesture = self._gesture
        if old_state.is_loading:
            return

        def refit_model(progress: ProgressCallback) -> TableState:
            result = fit_request(request, old_state.fit, progress)
            evaluation = None
            if old_state.evaluation and differs_only_in_costs(old_state.fit.request, result.request):
                evaluation = apply_costs(result.model, old_state.evaluation)
            input_row = transfer_input_row(old_state.input_row, result).warm_caches()
            return TableState(result, input_row, result.request, evaluation=evaluation)

        def show_refit(new_state: TableState) -> None:
            state = self.table_state
            if state.input_row.values is not old_state.input_row.values:  # it was edited during the fit
                new_state = replace(new_state, input_row=transfer_input_row(state.input_row, new_state.fit))
            if new_state.model.classes == state.model.classes:
                new_state = replace(new_state, contrast_class=state.contrast_class)
            new_state = replace(new_state, scored=state.scored)
            if new_state.model.schema is state.model.schema:
                new_state = replace(new_state, row_filter=state.row_filter)
            if (new_state.fit.stamp, new_state.spec.label) == (state.fit.stamp, state.fit.spec.label):
                new_state = replace(new_state, history=state.history)
            if self.jobs.is_running(FIT_JOB):
                new_state = replace(new_state, request=state.request)
            self._adopt_state(new_state, gesture)

        is_quick = not any(request.spec.needs_refit_from(spec) for spec in (old_state.spec, old_state.fit.spec))
        self.update_state(request=request)
        self._submit_fit(request, "Training", refit_model, show_refit, self.set_request, coalesce=is_quick)

    def set_spec(self, spec: TableSpec) -> None:
        """Fit the open file again with `spec`."""
        self.set_request(self.table_state.request.with_spec(spec))

    def update_spec(self, **choices: object) -> None:
        """Fit the open file again with some fields of the spec changed."""
        self.set_spec(self.table_state.spec.replace_fields(**choices))

    def set_test_file(self, path: Path | None) -> None:
        """Evaluate on a labeled file, or on the splits if `path` is None."""
        self.set_request(replace(self.table_state.request, test_path=path))

    def set_dragging(self, is_dragging: bool) -> None:
        """Mark the start or the end of a drag, of which the history keeps only the last value."""
        self._gesture = object() if is_dragging else None

    def set_values(self, values: Row) -> None:
        """Change some values of the input row."""
        self.set_input_row(self.table_state.input_row.with_values(values))

    def load_row(self, row_index: int) -> None:
        """Classify one row of the training table."""
        state = self.table_state
        if state.fit.table:
            input_row = load_input_row(state.fit, row_index)
            self.set_input_row(replace(input_row, edited_feature=state.input_row.edited_feature))

    def set_input_row(self, input_row: InputRow) -> None:
        """Classify `input_row`."""
        self.update_state(input_row=input_row)

    def set_contrast_class(self, class_index: int | None) -> None:
        """Compare the predicted class with `class_index`, or with the runner-up if that is None."""
        self.update_state(contrast_class=class_index)

    def set_row_filter(self, row_filter: CellFilter | RegionFilter | None) -> None:
        """Restrict the Rows page to some of the table's rows, or remove the restriction."""
        self.update_state(row_filter=row_filter, scored=None if row_filter else self.table_state.scored)

    def cancel_opening(self) -> None:
        """Withdraw the question about a file, and return to the previous table."""
        self.jobs.discard_job(FIT_JOB)
        self._cancel_request()
        self.set_question(None)
        self.open_default_table()

    def set_question(self, question: Question | None) -> None:
        """Ask `question`, or withdraw the current one."""
        if question is not self.question:
            self.question = question
            self.question_changed.emit()

    def capture_state(self) -> Callback:
        """Return a function that restores the current state, and restarts the pending fit if there is one."""
        state = self.state
        resume_fit = self._resume_fit if self.jobs.is_running(FIT_JOB) else None

        def restore_state() -> None:
            self.set_question(None)
            if state:
                self.jobs.discard_job(FIT_JOB)
                self.show_message("")
                self.set_state(replace(state, request=state.fit.request, is_loading=False))
                self._start_evaluation()
            if resume_fit:
                resume_fit()

        return restore_state

    def _finish_import(self, _result: object) -> None:
        pending_calls = self._pending_calls or []
        self._pending_calls = None
        for callback in pending_calls:
            callback()

    def _note_message(self) -> None:
        self._has_new_message = True

    def _submit_fit(
        self,
        request: FitRequest,
        title: str,
        task: Callable[[ProgressCallback], TableState],
        on_success: Callable[[TableState], object],
        retry: Retry,
        *,
        is_opening: bool = False,
        coalesce: bool = False,
    ) -> None:
        def attempt_fit(progress: ProgressCallback) -> TableState | QuestionError:
            try:
                return task(progress)
            except QuestionError as error:
                return error.with_traceback(None)

        def handle_result(result: TableState | QuestionError) -> None:
            if isinstance(result, TableState):
                on_success(result)
            elif is_opening:
                self._cancel_request()
                self.set_question(Question(request, result, retry))
            else:
                self._cancel_request()
                actions = {title: partial(retry, request.with_spec(spec)) for title, spec in result.choices.items()}
                self.show_error(str(result), actions)

        def handle_failure(message: str) -> None:
            self._cancel_request()
            self.set_question(None)
            if request.source is not SourceKind.EXAMPLE:  # iris itself must not be retried forever
                self.open_default_table()
            self.show_error(message, self._list_remedies(request, retry) if is_opening else {})

        self._resume_fit = partial(retry, request)
        self._has_new_message = False
        self.jobs.submit_job(FIT_JOB, title, attempt_fit, handle_result, handle_failure, coalesce=coalesce)

    def _cancel_request(self) -> None:
        """Make the controls show the fitted model's choices again, unless another fit is pending."""
        if self.state and not self.jobs.is_running(FIT_JOB):
            self.update_state(request=self.state.fit.request, is_loading=False)

    def _list_remedies(self, request: FitRequest, retry: Retry) -> MessageActions:
        if request.source is SourceKind.SAVED_MODEL:
            return {}
        actions: dict[str, Callback] = {"Reading options…": partial(self.read_options_requested.emit, request, retry)}
        if request.spec != TableSpec():
            actions["Open without my choices"] = partial(retry, request.with_spec(TableSpec()))
        return actions

    def _adopt_state(self, state: TableState, gesture: object = None) -> None:
        if state.fit.notes or not self._has_new_message:
            self.show_message(" ".join(state.fit.notes))
        self.set_state(_record_model(state, gesture))
        self.set_question(None)
        self._start_evaluation(gesture)

    def _start_evaluation(self, gesture: object = None) -> None:
        self.jobs.discard_job(EVALUATION_JOB)
        state = self.table_state
        if state.evaluation:
            return
        if not can_evaluate(state.fit):
            self.update_state(evaluation_error=NO_ROWS_MESSAGE)
            return

        def show_evaluation(evaluation: TableEvaluation) -> None:
            new_state = replace(self.table_state, evaluation=evaluation, evaluation_error="")
            self.set_state(_record_model(new_state, gesture))

        def show_failure(message: str) -> None:
            self.update_state(evaluation_error=message or "The evaluation was cancelled.")

        task = partial(evaluate_fit, state.fit)
        self.jobs.submit_job(EVALUATION_JOB, "Evaluating", task, show_evaluation, show_failure)


def _import_engine(_progress: ProgressCallback) -> object:
    """Resolve the lazy import that brings in the table engine and polars."""
    return TableState


def _record_model(state: TableState, gesture: object) -> TableState:
    """Put the fitted model first in the history, with its scores if they are known."""
    request = state.fit.request
    title = f"Auto: {state.model.title}" if request.spec.model == "auto" else state.model.title
    scores = next((record.scores for record in state.history if record.request == request), ModelScores(title))
    if state.evaluation:
        scores = ModelScores.from_evaluation(title, state.evaluation)
    is_revisit = any(record.request == request and record.gesture is not gesture for record in state.history)
    other_records = [
        record
        for record in state.history
        if record.request != request and (gesture is None or record.gesture is not gesture)
    ]
    record = ModelRecord(request, scores, None if is_revisit else gesture)
    return replace(state, history=(record, *other_records[: MAX_HISTORY_LENGTH - 1]))
