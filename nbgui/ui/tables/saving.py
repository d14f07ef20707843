"""The jobs that write the Table tab's files, and what it keeps in the settings. This module imports no Qt.

Each job writes the user's choices as they were when it was requested, even if their fit was still pending.
"""

import os
from pathlib import Path
from typing import Self

from nbgui.paths import write_atomically, write_csv
from nbgui.progress import ProgressCallback, scale_progress
from nbgui.serialization import Record
from nbgui.tables.persistence import save_model
from nbgui.tables.project import Project, save_project
from nbgui.tables.report import write_report
from nbgui.tables.spec import TableSpec
from nbgui.tables.summaries import tabulate_evaluation, tabulate_parameters
from nbgui.ui.tables.state import InputRow, TableState, build_input_row
from nbgui.ui.tables.training import FitRequest, FitResult, SourceKind

MAX_STORED_VALUES = 200


class StoredChoices(Record, frozen=True, omit_defaults=True):
    """What the settings keep about a table, so that it opens as it was left. The field names are stored keys."""

    spec: TableSpec
    test: str | None = None
    row: int | None = None
    values: dict[str, float | str | None] = {}  # the user's edits

    @classmethod
    def from_state(cls, state: TableState) -> Self:
        """Collect the choices of the fitted model."""
        request = state.fit.request
        edits = state.input_row.edits
        test_path = os.fsencode(request.test_path.absolute()).decode(errors="replace") if request.test_path else None
        return cls(
            request.spec, test_path, state.input_row.row_index, dict(edits) if len(edits) <= MAX_STORED_VALUES else {}
        )

    def build_request(self, path: Path) -> FitRequest:
        """Return the request that opens `path` with these choices."""
        return FitRequest(path, self.spec, Path(self.test) if self.test else None)

    def build_row(self, result: FitResult) -> InputRow:
        """Return the stored input row."""
        return build_input_row(result, self.values, self.row)


def build_project(state: TableState) -> Project:
    """Describe `state` as a project, which holds the row's index and the user's edits but no cell of the table."""
    request = state.request
    if state.is_loading:
        return Project(request.path, request.spec, request.test_path)
    input_row = state.input_row
    return Project(request.path, request.spec, request.test_path, input_row.edits, row_index=input_row.row_index)


def write_model(state: TableState, path: Path, progress: ProgressCallback) -> str:
    """Write the model, and return what the file discloses. A saved model may be written over itself."""
    input_paths = state.request.input_paths
    if state.request.source is SourceKind.SAVED_MODEL:
        input_paths = input_paths[1:]
    return " ".join(save_model(state.get_requested_fit(progress).model, path, input_paths))


def write_project(state: TableState, path: Path, _progress: ProgressCallback) -> None:
    """Write the project."""
    save_project(build_project(state), path)


def write_pasted_cells(state: TableState, path: Path, _progress: ProgressCallback) -> None:
    """Copy the pasted cells from their temporary file."""
    content = state.request.path.read_bytes()  # shutil.copyfile would name the temporary file in a write error
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_parameters(state: TableState, path: Path, progress: ProgressCallback) -> None:
    """Write the model's parameters as CSV."""
    write_csv(path, tabulate_parameters(state.get_requested_fit(progress).model), inputs=state.request.input_paths)


def write_evaluation(state: TableState, path: Path, progress: ProgressCallback) -> None:
    """Write the evaluation as CSV."""
    _, evaluation = state.get_requested_evaluation(progress)
    write_csv(path, tabulate_evaluation(evaluation), inputs=state.request.input_paths)


def write_html_report(state: TableState, path: Path, progress: ProgressCallback, *, includes_row: bool) -> None:
    """Write the report, which shows and explains the input row only if `includes_row` is set."""
    result, evaluation = state.get_requested_evaluation(scale_progress(progress, 0, 0.7))
    assert result.table
    write_report(
        path,
        build_project(state),
        result.table,
        result.model,
        evaluation,
        progress=scale_progress(progress, 0.7, 1),
        inputs=state.request.input_paths,
        explained_row=state.input_row.values if includes_row else None,
    )
