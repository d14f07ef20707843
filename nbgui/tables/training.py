"""Train and evaluate on a table. The window, the commands and the library all call these functions."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from nbgui.bayes.classifier import fit_classifier
from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.model_selection import CrossValidator, cross_validate
from nbgui.bayes.splits import Splits
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress
from nbgui.tables.column_exclusion import REASON_DATES
from nbgui.tables.dataset import Column, Dataset
from nbgui.tables.diagnostics import compare_with_baseline, detect_drift, detect_leaks
from nbgui.tables.io.alignment import align_dataset, encode_targets
from nbgui.tables.io.schema_reader import read_aligned_dataset
from nbgui.tables.model import TableModel, build_engine_settings, resolve_class_costs
from nbgui.tables.naming import split_name
from nbgui.tables.preparation import PreparedTable, prepare_table, read_times, read_weights
from nbgui.tables.read_options import DEFAULT_READ_OPTIONS, ColumnType, ReadOptions
from nbgui.tables.spec import TableSpec

UNKNOWN_CLASS = "(other)"
LATEST_ROWS_SPLIT = Splits(holdout=0.2)
MIN_ROWS_FOR_DRIFT = 50
BIRTH_WORDS = frozenset({"birth", "birthday", "birthdate", "born", "dob", "geburtsdatum"})


@dataclass(frozen=True, eq=False, kw_only=True)
class TableEvaluation(Evaluation):
    """An evaluation that knows its table.

    Attributes
    ----------
    dataset : Dataset
        The table that `rows` refers to.
    class_names : sequence of str
        The name of each class index.
    notes : sequence of str
        How the rows were split, and any reasons to doubt the scores.
    """

    dataset: Dataset
    class_names: Sequence[str]
    notes: Sequence[str]

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation, table: PreparedTable, notes: Sequence[str] = ()) -> Self:
        """Attach `table` and `notes` to the engine's `evaluation`."""
        values = {field.name: getattr(evaluation, field.name) for field in fields(Evaluation)}
        return cls(**values, dataset=table.dataset, class_names=table.schema.classes, notes=notes)


def fit(
    table: Dataset | PreparedTable, spec: TableSpec | None = None, progress: ProgressCallback = ignore_progress
) -> TableModel:
    """Train a model on every row that has a class.

    Parameters
    ----------
    table : Dataset or PreparedTable
        The rows. A `PreparedTable` saves the preparation when several models are tried.
    spec : TableSpec, optional
        The choices. By default, everything is guessed.
    progress : callable, optional
        Called with the fraction done. It cancels the work by raising.

    Returns
    -------
    TableModel
    """
    spec = spec or TableSpec()
    table = _ensure_prepared(table, spec)
    classifier = fit_classifier(table.training, build_engine_settings(table, spec), progress)
    return TableModel(table.schema, spec, classifier).apply_hyperparameters(spec)


def evaluate(
    table: Dataset | PreparedTable, spec: TableSpec | None = None, progress: ProgressCallback = ignore_progress
) -> TableEvaluation:
    """Score a model on rows that it was not trained on, split as `spec` says.

    Parameters
    ----------
    table : Dataset or PreparedTable
        The rows.
    spec : TableSpec, optional
        The choices. By default, 10 stratified folds that keep subjects and copies together.
    progress : callable, optional
        Called with the fraction done. It cancels the work by raising.

    Returns
    -------
    TableEvaluation
    """
    spec = spec or TableSpec()
    table = _ensure_prepared(table, spec)
    return _run_cross_validation(table, spec, CrossValidator(table.training, spec.splits, table.times), progress)


def evaluate_on(
    model: TableModel,
    path: Path | str,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
    progress: ProgressCallback = ignore_progress,
) -> TableEvaluation:
    """Score a model on a separate file that has the class column.

    Parameters
    ----------
    model : TableModel
        The model. A class that it does not know counts as an error, in one more class at the end.
    path : path-like
        The test file. If it has the model's weight column, its rows are weighted too.
    reading : ReadOptions, optional
        Overrides of the guesses about the file.
    progress : callable, optional
        Called with the fraction done. It cancels the work by raising.

    Returns
    -------
    TableEvaluation
    """
    schema = model.schema
    class_count = len(model.classes)
    dataset = read_aligned_dataset(schema, Path(path), reading, scale_progress(progress, 0, 0.7))
    y = encode_targets(schema, dataset)
    if y is None:
        raise UserError(f"{dataset.name} has no column “{schema.label}” to score the predictions against.")
    features = align_dataset(schema, dataset)
    notes = list(dict.fromkeys([*dataset.notes, *features.notes]))
    is_tested = y != class_count
    if unlabeled_count := np.count_nonzero(~is_tested):
        notes.append(f"Left out {unlabeled_count:,} of the {len(y):,} rows of {dataset.name}: no class.")
    weights = read_weights(dataset[dataset.declared_weight]) if dataset.declared_weight else None
    rows = np.flatnonzero(is_tested if weights is None else is_tested & (weights > 0))
    y = y[rows]
    if not (y >= 0).any():
        raise UserError(f"No row of {dataset.name} has one of the model's classes in “{schema.label}”.")

    log_posterior = model.compute_log_posterior(features, scale_progress(progress, 0.7, 1))[rows]
    class_names = model.classes
    costs = model.costs
    if unknown_count := np.count_nonzero(y < 0):
        notes.append(f"In {unknown_count:,} of the rows, the class is not one of the model's. Those count as errors.")
        y = np.where(y < 0, class_count, y)
        class_names = (*class_names, UNKNOWN_CLASS)
        log_posterior = np.pad(log_posterior, ((0, 0), (0, 1)), constant_values=-np.inf)
        costs = None if costs is None else np.append(costs, 1)
    evaluation = TableEvaluation(
        y,
        log_posterior,
        rows,
        costs=costs,
        weights=None if weights is None else weights[rows],
        method=f"tested on {dataset.name}",
        dataset=dataset,
        class_names=class_names,
        notes=notes,
    )
    notes += compare_with_baseline(evaluation)
    return evaluation


def fit_and_evaluate(
    table: PreparedTable, spec: TableSpec, test_path: Path | None = None, progress: ProgressCallback = ignore_progress
) -> tuple[TableModel, TableEvaluation]:
    """Return the model of all rows, and its scores on `test_path` or else by the spec's splits."""
    if test_path:
        model = fit(table, spec, scale_progress(progress, 0, 0.5))
        return model, evaluate_on(model, test_path, progress=scale_progress(progress, 0.5, 1))
    validator = CrossValidator(table.training, spec.splits, table.times)
    evaluation = _run_cross_validation(table, spec, validator, scale_progress(progress, 0, 0.9))
    full_table = replace(table, training=validator.full_training_set)
    return fit(full_table, spec, scale_progress(progress, 0.9, 1)), evaluation


def _ensure_prepared(table: Dataset | PreparedTable, spec: TableSpec) -> PreparedTable:
    return prepare_table(table, spec) if isinstance(table, Dataset) else table


def _run_cross_validation(
    table: PreparedTable, spec: TableSpec, validator: CrossValidator, progress: ProgressCallback
) -> TableEvaluation:
    costs = resolve_class_costs(spec, table.schema.classes)
    config = build_engine_settings(table, spec)
    date_column = None if table.times is not None else _find_date_column(table)
    validation_end = 0.9 if date_column else 1
    with ThreadPoolExecutor(1) as executor:  # assigning the folds leaves a core idle
        leak_warnings = executor.submit(detect_leaks, table)
        result = cross_validate(validator, config, scale_progress(progress, 0, validation_end)).with_costs(costs)
    notes = [*table.split_notes, *leak_warnings.result()]
    evaluation = TableEvaluation.from_evaluation(result, table, notes)
    notes += compare_with_baseline(evaluation)
    if date_column:
        try:
            latest_validator = CrossValidator(table.training, LATEST_ROWS_SPLIT, read_times(date_column))
            latest = cross_validate(latest_validator, config, scale_progress(progress, validation_end, 1))
        except UserError:  # the dates are ambiguous or too few; only an explicit time column is worth an error
            return evaluation
        notes += detect_drift(evaluation, latest.with_costs(costs), date_column.name)
    return evaluation


def _find_date_column(table: PreparedTable) -> Column | None:
    """Return the first date column that most rows have, other than a date of birth."""
    if len(table.training.rows) < MIN_ROWS_FOR_DRIFT:
        return None
    for column in table.dataset.columns:
        # A spreadsheet's day numbers are dates by their column's name alone.
        is_serial_date = table.excluded_columns.get(column.name) == REASON_DATES and not column.notation.is_temporal
        is_usable = column.type is ColumnType.NUMBER and column.missing_count < table.dataset.row_count / 5
        if (column.is_date or is_serial_date) and is_usable and BIRTH_WORDS.isdisjoint(split_name(column.name)):
            return column
    return None
