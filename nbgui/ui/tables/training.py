"""From the user's request to a fitted and evaluated model, repeating only the steps that a change affects.

Everything here runs in background jobs, and imports no Qt.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

import numpy as np

from nbgui.bayes.arrays import IntArray
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress
from nbgui.tables.column_selection import AmbiguousRoleError
from nbgui.tables.dataset import Dataset
from nbgui.tables.io.dataset_reader import read_dataset
from nbgui.tables.model import TableModel
from nbgui.tables.persistence import load_model
from nbgui.tables.plot_data import sample_plotted_rows
from nbgui.tables.preparation import PreparedTable, prepare_table, reconcile_spec
from nbgui.tables.read_options import ReadOptionRequiredError
from nbgui.tables.spec import TableSpec
from nbgui.tables.target_detection import AmbiguousTargetError
from nbgui.tables.training import TableEvaluation, evaluate, evaluate_on, fit
from nbgui.ui.panels.scores import warm_evaluation
from nbgui.ui.tables.spec_editing import extend_priors, rename_columns, set_class_column

MAX_SUGGESTED_CHOICES = 200

type FileStamp = tuple[int, int] | None  # a file's modification time and size


class SourceKind(Enum):
    """Where a table or model comes from."""

    FILE = auto()
    SAVED_MODEL = auto()
    PASTED = auto()  # in a temporary file
    EXAMPLE = auto()


@dataclass(frozen=True)
class FitRequest:
    """A file, and all of the user's choices about it."""

    path: Path
    spec: TableSpec = field(default_factory=TableSpec)
    test_path: Path | None = None  # a labeled file to evaluate on, instead of the splits
    source: SourceKind = SourceKind.FILE

    @property
    def input_paths(self) -> list[Path]:
        """The files that no output may replace."""
        return [self.path, self.test_path] if self.test_path else [self.path]

    def with_spec(self, spec: TableSpec) -> FitRequest:
        """Return a copy with another spec."""
        return replace(self, spec=spec)

    def with_choices(self, **choices: object) -> FitRequest:
        """Return a copy with some fields of the spec changed."""
        return self.with_spec(self.spec.replace_fields(**choices))


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted model, with the table that it was fitted on."""

    request: FitRequest  # with the class column filled in, and without choices that no longer apply
    stamp: FileStamp  # of the file when it was read
    model: TableModel
    table: PreparedTable | None = None  # None for a saved model
    plotted_rows: IntArray = field(default_factory=lambda: np.zeros(0, np.intp))  # the sample that charts show
    notes: tuple[str, ...] = ()  # a sentence on each choice that no longer applies
    loaded_file: LoadedFile | None = None  # before the preparation, which depends on the class column

    @property
    def spec(self) -> TableSpec:
        """The choices that the model was fitted with."""
        return self.request.spec


@dataclass(frozen=True, eq=False)
class LoadedFile:
    """A file's content, kept so that another attempt to fit need not read it again."""

    stamp: FileStamp
    dataset: Dataset


class QuestionError(UserError):
    """A guess about a file was too close to make.

    Attributes
    ----------
    choices
        The spec that each suggested choice gives, by title.
    class_columns
        Every column, if the question is which one is the class.
    loaded_file
        The file's content, if it could be read.
    """

    def __init__(
        self,
        message: str,
        choices: Mapping[str, TableSpec],
        class_columns: Sequence[str] = (),
        loaded_file: LoadedFile | None = None,
    ) -> None:
        super().__init__(message)
        self.choices = choices
        self.class_columns = class_columns
        self.loaded_file = loaded_file


def read_file_stamp(path: Path) -> FileStamp:
    """Return the stamp of `path`, or None if it cannot be read."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def fit_request(
    request: FitRequest,
    previous_result: FitResult | None = None,
    progress: ProgressCallback = ignore_progress,
    loaded_file: LoadedFile | None = None,
) -> FitResult:
    """Fit the model of `request`, reusing what `previous_result` or `loaded_file` hold of the same file.

    Raises `QuestionError` where the user must choose.
    """
    if previous_result and not request.spec.needs_refit_from(previous_result.spec):
        model = previous_result.model.apply_hyperparameters(request.spec)
        return _warm_result(replace(previous_result, request=request, model=model, notes=()))
    if request.source is SourceKind.SAVED_MODEL:
        stamp = read_file_stamp(request.path)
        model = load_model(request.path)
        return _warm_result(FitResult(request.with_spec(model.spec), stamp, model))

    table = previous_result.table if previous_result else None
    loaded_file = previous_result.loaded_file if previous_result else loaded_file
    spec = request.spec
    try:
        if not loaded_file or loaded_file.dataset.options != spec.reading:
            loaded_file, spec = _read_file(request.path, spec, loaded_file, scale_progress(progress, 0, 0.6))
            progress = scale_progress(progress, 0.6, 1)
            table = None
        spec, prior_notes = extend_priors(spec, loaded_file.dataset)
        spec, dropped_notes = reconcile_spec(spec, loaded_file.dataset)
        if not (previous_result and table) or spec.needs_preparation_from(previous_result.spec):
            table = prepare_table(loaded_file.dataset, spec, scale_progress(progress, 0, 0.2))
    except ReadOptionRequiredError as error:
        options = error.get_choices(spec.reading)
        choices = {title: spec.replace_fields(reading=reading) for title, reading in options.items()}
        raise QuestionError(str(error), choices) from None
    except AmbiguousTargetError as error:
        choices = {name: set_class_column(spec, name) for name in error.candidates[:MAX_SUGGESTED_CHOICES]}
        column_names = loaded_file.dataset.column_names if loaded_file else ()
        raise QuestionError(str(error), choices, column_names, loaded_file) from None
    except AmbiguousRoleError as error:
        choices = {
            f"Use “{name}” as the {error.field}": spec.replace_fields(**{error.field: name})
            for name in error.candidates
        }
        choices[f"No {error.field} column"] = spec.replace_fields(**{error.field: False})
        raise QuestionError(str(error), choices, loaded_file=loaded_file) from None
    spec = spec.replace_fields(label=table.schema.label)  # so that a change to the file cannot change the guess
    model = fit(table, spec, scale_progress(progress, 0.2, 1))
    notes = (*prior_notes, *dropped_notes)
    plotted_rows = sample_plotted_rows(table)
    return _warm_result(
        FitResult(request.with_spec(spec), loaded_file.stamp, model, table, plotted_rows, notes, loaded_file)
    )


def can_evaluate(result: FitResult) -> bool:
    """Return whether there are rows to evaluate on."""
    return bool(result.table or result.request.test_path)


def evaluate_fit(result: FitResult, progress: ProgressCallback) -> TableEvaluation:
    """Evaluate on the request's test file, or else by its splits."""
    progress = scale_progress(progress, 0, 0.9)
    if result.request.test_path:
        return warm_evaluation(evaluate_on(result.model, result.request.test_path, progress=progress))
    assert result.table
    return warm_evaluation(evaluate(result.table, result.spec, progress))


def differs_only_in_costs(first: FitRequest, second: FitRequest) -> bool:
    """Return whether two requests give the same probabilities because at most their costs differ."""
    return first.with_choices(costs=second.spec.costs) == second


def apply_costs(model: TableModel, evaluation: TableEvaluation) -> TableEvaluation:
    """Return `evaluation` under the model's costs. A class that only the test file has costs 1."""
    costs = model.costs
    if costs is not None:
        costs = np.append(costs, [1] * (evaluation.class_count - len(model.classes)))
    return warm_evaluation(evaluation.with_costs(costs))


def _read_file(
    path: Path, spec: TableSpec, previous_file: LoadedFile | None, progress: ProgressCallback
) -> tuple[LoadedFile, TableSpec]:
    """Read `path`. If new read options only rename the columns of `previous_file`, the spec's choices follow them."""
    stamp = read_file_stamp(path)
    dataset = read_dataset(path, spec.reading, progress)
    if previous_file is None or previous_file.stamp != stamp:
        return LoadedFile(stamp, dataset), spec
    previous_names = previous_file.dataset.column_names
    if previous_file.dataset.options.sheet != spec.reading.sheet:
        if spec.label not in dataset:
            spec = spec.replace_fields(label=None, priors="observed", costs={})
    elif previous_names != dataset.column_names and len(previous_names) == len(dataset.column_names):
        spec = rename_columns(spec, dict(zip(previous_names, dataset.column_names, strict=True)))
        if spec.reading != dataset.options:
            dataset = read_dataset(path, spec.reading, progress)
    return LoadedFile(stamp, dataset), spec


def _warm_result(result: FitResult) -> FitResult:
    """Compute the cached properties that the window would otherwise wait for."""
    _ = result.model.feature_ranking, result.model.classifier.statistics.ranges
    if result.table:
        _ = [column.missing_count for column in result.table.dataset.columns]
    return result
