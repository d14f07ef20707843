"""Turn a data set and a spec into the arrays that the engine trains on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.splits import merge_groups
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.column_selection import (
    REASON_GROUP,
    REASON_ONE_HOT,
    ColumnSelection,
    list_features,
    resolve_column_names,
    select_columns,
)
from nbgui.tables.dataset import Column, Dataset
from nbgui.tables.duplicates import find_copies
from nbgui.tables.io.cell_parser import is_number
from nbgui.tables.io.class_spellings import resolve_class_spellings
from nbgui.tables.io.dataset_reader import read_dataset
from nbgui.tables.naming import format_names, quote_text
from nbgui.tables.read_options import ColumnType, ReadOptions
from nbgui.tables.schema import Schema, build_schema
from nbgui.tables.spec import TableSpec
from nbgui.tables.subjects import Subjects, detect_subjects, read_subjects
from nbgui.tables.target_detection import AmbiguousTargetError
from nbgui.tables.tokenization import tokenize_documents

MAX_WEIGHT = 1e12


@dataclass(frozen=True, eq=False)
class PreparedTable:
    """A data set with its columns' roles assigned. It serves every model and hyperparameter.

    Attributes
    ----------
    excluded_columns
        The columns that are not features, with the reason for each.
    notes
        Everything that was done to the file and its rows.
    split_notes
        What the splits of an evaluation keep together, or fail to.
    group_column, time_column, weight_column
        The columns that have these roles, whether named in the spec or detected.
    times
        Each row's value in `time_column`.
    """

    dataset: Dataset
    schema: Schema
    training: TrainingSet
    excluded_columns: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    split_notes: Sequence[str] = ()
    group_column: str | None = None
    time_column: str | None = None
    weight_column: str | None = None
    times: FloatArray | None = None

    @property
    def class_sizes(self) -> dict[str, int]:
        """The weighted number of rows of each class."""
        return dict(zip(self.schema.classes, map(round, self.training.class_totals.tolist()), strict=True))


def prepare_table(dataset: Dataset, spec: TableSpec, progress: ProgressCallback = ignore_progress) -> PreparedTable:
    """Assign the columns their roles, and encode the rows.

    Raises
    ------
    AmbiguousTargetError, AmbiguousRoleError
        If `spec` leaves the class, group or weight column open, and the guess is close.
    """
    spec = resolve_column_names(dataset, spec)
    selection = select_columns(dataset, spec)
    dataset = resolve_class_spellings(dataset, selection.label, selection.features)
    classes, y = dataset[selection.label].encode_classes()
    notes = [*dataset.notes, *_describe_unlabeled_rows(y, len(classes)), *_describe_one_hot_siblings(selection)]

    subjects = _select_subjects(dataset, spec, selection, y, len(classes))
    excluded_columns = dict(selection.excluded_columns)
    if subjects and subjects.column_name not in (*spec.use, *spec.ignore):
        excluded_columns[subjects.column_name] = REASON_GROUP
    schema = build_schema(dataset, selection.label, list_features(dataset, selection.label, excluded_columns))
    schema = msgspec.structs.replace(schema, weight=selection.weight_column)

    weights = None
    if selection.weight_column:
        weights = read_weights(dataset[selection.weight_column])
        y = np.where(weights > 0, y, len(classes))
        notes.append(f"Each row counts as many times as its value in {quote_text(selection.weight_column)}.")
    training = _build_training_set(dataset, schema, y, weights, progress)
    if weights is not None and np.count_nonzero(training.class_totals) < 2:
        raise UserError(f"The weights in “{selection.weight_column}” must be above 0 in at least two classes.")
    notes += _describe_single_row_classes(training, classes)

    copy_ids = find_copies(training)
    groups, split_notes = _combine_groups(training, subjects, copy_ids, group_copies=spec.group_copies)
    times = read_times(dataset[spec.time]) if spec.time else None
    return PreparedTable(
        dataset,
        schema,
        replace(training, groups=groups),
        excluded_columns,
        notes,
        split_notes if times is None else _describe_time_splits(str(spec.time), times[training.rows], subjects),
        group_column=subjects.column_name if subjects else None,
        time_column=spec.time,
        weight_column=selection.weight_column,
        times=times,
    )


def prepare_table_with_classes(
    dataset: Dataset, label: str, classes: Sequence[str], y: IntArray, weights: FloatArray | None
) -> PreparedTable:
    """Prepare a data set whose columns are all features, and whose class indices `y` are given separately."""
    schema = build_schema(dataset, label, dataset.column_names, classes)
    training = _build_training_set(dataset, schema, y, weights, ignore_progress)
    return PreparedTable(dataset, schema, replace(training, groups=find_copies(training)), notes=dataset.notes)


def extract_samples(dataset: Dataset, names: Sequence[str], progress: ProgressCallback = ignore_progress) -> Samples:
    """Return the columns called `names` as the engine's samples, with any text tokenized."""
    texts = {}
    for feature, name in enumerate(names):
        if (strings := dataset[name].strings) is not None:
            texts[feature] = tokenize_documents(strings, progress)
    return Samples(dataset.to_matrix(names), texts)


def read_weights(column: Column) -> FloatArray:
    """Return a column's values as row weights, and raise `UserError` for one that is missing or negative."""
    weights = _read_numbers(column, "The weight column", "numbers")
    invalid_rows = np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT)))
    if len(invalid_rows):
        cell = column.format_cell(int(invalid_rows[0])) or "a missing value"
        raise UserError(
            f"The weights in {quote_text(column.name)} must be from 0 to {MAX_WEIGHT:g}, "
            f"got {cell} in row {invalid_rows[0] + 1:,}."
        )
    return weights


def read_times(column: Column) -> FloatArray:
    """Return each row's position in time, with NaN where it is missing."""
    column.validate_date_order()
    return _read_numbers(column, "The time column", "dates or numbers")


def _read_numbers(column: Column, role: str, expected: str) -> FloatArray:
    if column.type is ColumnType.NUMBER:
        return column.values
    if column.type is ColumnType.CATEGORY:  # a column with only two numbers is read as categories
        try:
            return np.array([*map(float, column.categories), np.nan])[column.encode_classes()[1]]
        except ValueError:
            pass
    example = next((cell for cell in column.sample_cells(100) if not is_number(cell)), "")
    raise UserError(f"{role} {quote_text(column.name)} must hold {expected}, got {quote_text(example)}.")


def _build_training_set(
    dataset: Dataset, schema: Schema, y: IntArray, weights: FloatArray | None, progress: ProgressCallback
) -> TrainingSet:
    samples = extract_samples(dataset, schema.feature_names, progress)
    category_sizes = tuple(len(feature.categories) for feature in schema.features)
    return TrainingSet(samples, y, len(schema.classes), category_sizes, weights)


def _select_subjects(
    dataset: Dataset, spec: TableSpec, selection: ColumnSelection, y: IntArray, class_count: int
) -> Subjects | None:
    if spec.group is None:
        reserved_names = {selection.label, selection.weight_column, spec.time}
        return detect_subjects(dataset, selection, y, class_count, reserved_names)
    return read_subjects(dataset[spec.group], class_count) if isinstance(spec.group, str) else None


def _combine_groups(
    training: TrainingSet, subjects: Subjects | None, copy_ids: IntArray | None, *, group_copies: bool
) -> tuple[IntArray | None, list[str]]:
    """Return the id of the group that each row stays with in a split, and notes that explain the groups."""
    groups = None
    notes = []
    if subjects:
        groups = subjects.ids
        source = (
            f"The start of {quote_text(subjects.column_name)}"
            if subjects.is_prefix
            else quote_text(subjects.column_name)
        )
        notes.append(
            f"{source} identifies {subjects.count:,} subjects. Each subject’s rows stay in one fold, "
            "so the scores are those of new subjects."
        )
    if copy_ids is None:
        return groups, notes
    row_count = len(training.rows)
    copy_count = row_count - np.count_nonzero(np.bincount(copy_ids[training.rows]))
    finding = f"{copy_count:,} of the {row_count:,} rows are duplicates of others."
    if not copy_count:
        finding = "A weighted row stands for duplicates of one observation."
    if not group_copies:
        return groups, [*notes, f"{finding} A row and its copy can fall in different folds, which inflates the scores."]
    merged = copy_ids if groups is None else merge_groups(groups, copy_ids)
    if subjects and len(np.unique(merged)) < subjects.count / 2:
        return groups, notes  # a row that many subjects have is a common pattern, not a copy
    return merged, [*notes, f"{finding} Identical rows stay in one fold."]


def _describe_time_splits(column_name: str, times: FloatArray, subjects: Subjects | None) -> list[str]:
    notes = []
    if missing_count := np.count_nonzero(np.isnan(times)):
        notes.append(
            f"The evaluation leaves out {missing_count:,} of the {len(times):,} rows: no time in “{column_name}”."
        )
    if subjects:
        notes.append(
            f"A subject in {quote_text(subjects.column_name)} can have both earlier and later rows, so these scores "
            "hold for future rows of the same subjects. For new subjects, evaluate without a time column."
        )
    return notes


def _describe_unlabeled_rows(y: IntArray, class_count: int) -> list[str]:
    rows = np.flatnonzero(y == class_count)
    if not len(rows):
        return []
    remainder = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
    return [f"Left out row {rows[0] + 1:,}{remainder}: no class."]


def _describe_single_row_classes(training: TrainingSet, classes: Sequence[str]) -> list[str]:
    names = [classes[index] for index in np.flatnonzero(training.class_totals == 1).tolist()]
    return [f"Only one row has the class {format_names(names, 3)}. Check its spelling."] if names else []


def _describe_one_hot_siblings(selection: ColumnSelection) -> list[str]:
    names = [name for name, reason in selection.excluded_columns.items() if reason == REASON_ONE_HOT]
    if not names:
        return []
    return [f"With {format_names(names, 4)}, the class column encodes one variable, so they would give it away."]


def reconcile_spec(spec: TableSpec, dataset: Dataset) -> tuple[TableSpec, list[str]]:
    """Remove from a stored spec the choices about columns and classes that the table no longer has.

    Returns the spec and a note on each removal. A missing class column raises `AmbiguousTargetError`, and a missing
    group, time or weight column stays in the spec and is refused later, because dropping it would change the scores.
    """
    if spec.label is not None and spec.label not in dataset:
        message = f"{dataset.name} no longer has the class column “{spec.label}”."
        raise AmbiguousTargetError(message, dataset.column_names)
    notes = []
    names = dict.fromkeys([*spec.ignore, *spec.use, *spec.kernel, *spec.parents, *spec.parents.values()])
    if missing_names := [name for name in names if name not in dataset]:
        notes.append(
            f"{dataset.name} no longer has {format_names(missing_names, 4)}, so the choices about that do not apply."
        )
        spec = spec.replace_fields(
            ignore=tuple(name for name in spec.ignore if name in dataset),
            use=tuple(name for name in spec.use if name in dataset),
            kernel=tuple(name for name in spec.kernel if name in dataset),
            parents={child: parent for child, parent in spec.parents.items() if child in dataset and parent in dataset},
        )
    if spec.label is None or not (spec.costs or isinstance(spec.priors, dict)):
        return spec, notes
    classes, _ = dataset[spec.label].encode_classes()
    if missing_names := [name for name in spec.costs if name not in classes]:
        notes.append(f"No row has the class {format_names(missing_names, 4)} any more, so its cost does not apply.")
        spec = spec.replace_fields(costs={name: cost for name, cost in spec.costs.items() if name in classes})
    if isinstance(spec.priors, dict):
        priors = {name: weight for name, weight in spec.priors.items() if name in classes}
        if len(priors) == len(classes) and any(priors.values()):
            return spec.replace_fields(priors=priors), notes
        notes.append("The classes are not those that your priors were set for, so the observed priors are used.")
        spec = spec.replace_fields(priors="observed")
    return spec, notes


def read_and_resolve_options(
    path: Path, stored_options: ReadOptions, options: ReadOptions, progress: ProgressCallback = ignore_progress
) -> tuple[Dataset, ReadOptions]:
    """Read a table with `options` that may name a column by its number or in another case.

    Returns the table and the options with exact names. An unknown column is refused, unless `stored_options` names
    it too: that one may have been removed from the file.
    """
    dataset = read_dataset(path, options, progress)
    stored_names = {
        *stored_options.types,
        *stored_options.column_missing,
        *stored_options.keep_spellings,
        *stored_options.merge_spellings,
    }

    def resolve_name(name: str) -> str:
        return name if name in stored_names else dataset.resolve_column_name(name)

    resolved_options = msgspec.structs.replace(
        options,
        types={resolve_name(name): column_type for name, column_type in options.types.items()},
        column_missing={resolve_name(name): markers for name, markers in options.column_missing.items()},
        keep_spellings=tuple(map(resolve_name, options.keep_spellings)),
        merge_spellings=tuple(map(resolve_name, options.merge_spellings)),
    )
    if resolved_options != options:
        dataset = read_dataset(path, resolved_options, progress)
    return dataset, resolved_options
