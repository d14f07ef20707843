"""Match the columns of another table to a model's schema, and convert them to its features."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray
from nbgui.errors import UserError
from nbgui.formatting import format_count
from nbgui.tables.dataset import UNSEEN, Column, Dataset
from nbgui.tables.naming import are_default_names, format_names, match_names, split_name
from nbgui.tables.read_options import DEFAULT_READ_OPTIONS, ColumnType, ReadOptions
from nbgui.tables.schema import Feature, Schema
lazy from nbgui.tables.io.cell_parser import (
    BLANK_CATEGORY,
    MAX_NUMBER_LENGTH,
    is_missing_number,
    is_word,
)
lazy from nbgui.tables.io.converters import ColumnConverter, encode_category_cells, has_extreme_values
lazy from nbgui.tables.io.value_counts import ValueCounts

MATCHED_BY_POSITION_NOTE = "Columns were matched by position, for lack of names."
ID_MAGNITUDE_MARGIN = 1.5  # a number with this many more digits than the feature had in training is an identifier
PROOF_ROW_COUNT = 3
# A plain float with a point, other than the ambiguous 1.234.
_DECIMAL_POINT_PROOF = r"\.(?:[0-9]{1,2}|[0-9]{4,})$|^[-+]?(?:0|[0-9]{4,})?\.[0-9]|\.[0-9]+[eE]"


class SchemaConverter:
    """Converts the input columns of a schema to its features, one chunk at a time.

    `missing_markers` overrides the schema's markers, by column name. `fixed_decimal` is the decimal mark that the file
    format prescribes.
    """

    def __init__(
        self,
        schema: Schema,
        options: ReadOptions = DEFAULT_READ_OPTIONS,
        missing_markers: Mapping[str, tuple[str, ...] | None] | None = None,
        fixed_decimal: str | None = None,
    ) -> None:
        self.float_column_names: set[str] = set()  # the columns that held only plain floats in the last chunk
        self._features = schema.features
        self._groups = schema.feature_groups
        self._fixed_decimal = fixed_decimal
        markers = missing_markers or {}
        self._converters = {
            name: ColumnConverter([schema.features[index] for index in indices], options, markers.get(name))
            for name, indices in self._groups.items()
        }

    @property
    def notes(self) -> list[str]:
        """A sentence for each guess and each kind of invalid cell so far."""
        return [note for converter in self._converters.values() for note in converter.notes]

    @property
    def decimal_marks(self) -> set[str]:
        """The marks that the file has proven to be decimal marks so far."""
        if self._fixed_decimal:
            return {self._fixed_decimal}
        return {mark for converter in self._converters.values() for mark in converter.decimal_marks}

    def convert_columns(self, name: str, data: Mapping[str, FloatArray | pl.Series]) -> tuple[Dataset, BoolArray]:
        """Convert the next rows, given as floats or strings by column name.

        Returns the aligned dataset called `name`, and a mask of the invalid cells of shape (row_count, feature_count).
        """
        block = np.empty((len(self._features), len(next(iter(data.values())))))
        is_invalid = np.zeros(block.shape, bool)
        self.float_column_names = self._cast_plain_columns(data, block)
        converted_names = self.float_column_names | self._copy_float_columns(data, block)
        remaining_names = [name for name in self._converters if name not in converted_names]
        for column_name in remaining_names:
            if not isinstance(cells := data[column_name], np.ndarray):
                self._converters[column_name].inspect_cells(cells, self._fixed_decimal)
        file_marks = self.decimal_marks
        strings = {}
        for column_name in remaining_names:
            cells = data[column_name]
            converter = self._converters[column_name]
            result = converter.convert_cells(cells if isinstance(cells, np.ndarray) else ValueCounts(cells), file_marks)
            indices = self._groups[column_name]
            for index, values in zip(indices, result.values, strict=True):
                block[index] = values
            if len(result.invalid_rows):
                is_invalid[indices[0], result.invalid_rows] = True
            if result.are_plain_floats:
                self.float_column_names.add(column_name)
            strings[column_name] = result.strings
        columns = tuple(
            Column(feature.name, feature.type, values, feature.categories, strings.get(feature.name), feature.notation)
            for feature, values in zip(self._features, block, strict=True)
        )
        return Dataset(name, columns, block=block, is_aligned=True), is_invalid.T

    def _copy_float_columns(self, data: Mapping[str, FloatArray | pl.Series], block: FloatArray) -> set[str]:
        """Write the columns that are already valid floats to `block`, and return their names."""
        indices = {
            name: self._groups[name][0]
            for name, converter in self._converters.items()
            if isinstance(data[name], np.ndarray) and converter.accepts_plain_floats
        }
        if not indices:
            return set()
        for name, index in indices.items():
            block[index] = data[name]
        is_extreme = has_extreme_values(block)
        return {name for name, index in indices.items() if not is_extreme[index]}

    def _cast_plain_columns(self, data: Mapping[str, FloatArray | pl.Series], block: FloatArray) -> set[str]:
        """Write the columns of unambiguous plain floats to `block`, and return their names.

        They are cast together, because the overhead of a call to polars for each would dominate in a wide table.
        """
        columns = {
            name: cells
            for name, converter in self._converters.items()
            if converter.accepts_plain_floats and not isinstance(cells := data[name], np.ndarray)
        }
        row_count = block.shape[1]
        if not columns or not row_count:
            return set()
        cells = pl.concat(columns.values(), rechunk=False)
        floats = cells.cast(pl.Float64, strict=False)
        values = floats.to_numpy().reshape(len(columns), row_count)
        is_plain = ~has_extreme_values(values)
        if floats.null_count() > cells.null_count():
            is_plain &= ~(floats.is_null() & cells.is_not_null()).to_numpy().reshape(values.shape).any(axis=1)
        converters = [self._converters[name] for name in columns]
        is_proven = np.array([bool(converter.decimal_marks) for converter in converters])
        for max_row_count in (PROOF_ROW_COUNT, row_count):
            pending = np.flatnonzero(is_plain & ~is_proven)
            is_proven[pending] = _search_columns(cells, pending, row_count, max_row_count, _DECIMAL_POINT_PROOF)
        pending = np.flatnonzero(is_plain & ~is_proven)
        is_plain[pending] = ~_search_columns(cells, pending, row_count, row_count, r"\.")

        names = list(columns)
        for index in np.flatnonzero(is_plain).tolist():
            converters[index].skip_plain_floats(row_count, has_point=bool(is_proven[index]))
            block[self._groups[names[index]][0]] = values[index]
        return {names[index] for index in np.flatnonzero(is_plain)}


def _search_columns(
    cells: pl.Series, column_indices: IntArray, row_count: int, max_row_count: int, pattern: str
) -> BoolArray:
    """Return whether `pattern` occurs in the first rows of each selected column. `cells` is column-major."""
    if not len(column_indices):
        return np.zeros(0, bool)
    indices = column_indices[:, None] * row_count + np.arange(min(row_count, max_row_count))
    matches = cells.gather(indices.ravel()).str.contains(pattern).fill_null(False)
    return np.asarray(matches.to_numpy().reshape(indices.shape).any(axis=1))


def convert_cell(schema: Schema, column_name: str, text: str) -> dict[str, float | str | None]:
    """Convert the `text` of one cell to the values of its column's features, by feature name. Missing is None."""
    features = [schema.features[index] for index in schema.feature_groups[column_name]]
    converter = ColumnConverter(features)
    cells = pl.Series([text], dtype=pl.String)
    converter.inspect_cells(cells, None)
    result = converter.convert_cells(ValueCounts(cells))
    if result.strings is not None:
        return {column_name: result.strings[0]}
    row: dict[str, float | str | None] = {}
    for feature, (value,) in zip(features, result.values, strict=True):
        if np.isnan(value) or (feature.categories and value == UNSEEN):
            row[feature.name] = None
        else:
            row[feature.name] = feature.categories[int(value)] if feature.categories else float(value)
    return row


def align_dataset(schema: Schema, dataset: Dataset) -> Dataset:
    """Return exactly the features of `schema`, in its order. A category that the schema lacks has the code `UNSEEN`."""
    if all(feature.name in dataset and _is_compatible(feature, dataset[feature.name]) for feature in schema.features):
        columns = tuple(replace(dataset[name], derived=()) for name in schema.feature_names)
        block = None if dataset.block is None else dataset.to_matrix(schema.feature_names).T
        return replace(dataset, columns=columns, block=block, is_aligned=True)
    matches, is_by_position = match_columns(schema, dataset.column_names)
    data = {
        name: _extract_data(schema.features[indices[0]], dataset[matches[name]])
        for name, indices in schema.feature_groups.items()
    }
    converter = SchemaConverter(schema)
    features, _ = converter.convert_columns(dataset.name, data)
    notes = dict.fromkeys([*dataset.notes, *[MATCHED_BY_POSITION_NOTE] * is_by_position, *converter.notes])
    return replace(dataset, columns=features.columns, notes=tuple(notes), block=features.block, is_aligned=True)


def _is_compatible(feature: Feature, column: Column) -> bool:
    """Return whether the values of `column` already mean what those of `feature` do."""
    if column.type is not feature.type or column.categories != feature.categories:
        return False
    if BLANK_CATEGORY in feature.categories and column.missing_count:
        return False
    are_markers_applied = feature.missing in (None, column.missing_markers) or feature.source is not None
    return are_markers_applied and column.notation == feature.notation


def _extract_data(feature: Feature, column: Column) -> FloatArray | pl.Series:
    """Return a typed column as the floats or strings from which to convert `feature`."""
    is_number = column.type is ColumnType.NUMBER or column.categories == ("0", "1")
    if feature.type is not ColumnType.NUMBER or feature.notation.is_temporal or column.notation.is_temporal:
        is_number = False
    if not is_number:
        return column.to_strings().replace(BLANK_CATEGORY, None)
    if not column.notation.unit:
        return column.values
    # The scientific format has no ambiguous mark.
    cells = [None if math.isnan(value) else f"{value:.16e} {column.notation.unit}" for value in column.values.tolist()]
    return pl.Series(cells, dtype=pl.String)


def encode_targets(schema: Schema, dataset: Dataset) -> IntArray | None:
    """Return each row's class index as `encode_class_cells` does, or None if `dataset` has no class column."""
    if dataset.is_aligned:
        matches = match_names([schema.label], dataset.column_names)
    else:
        matches, _ = match_columns(schema, dataset.column_names)
    if schema.label not in matches:
        return None
    names, codes = dataset[matches[schema.label]].encode_classes()
    return encode_class_cells(schema, [*names, ""])[codes]


def encode_class_cells(schema: Schema, cells: Sequence[str]) -> IntArray:
    """Return each cell's class index: the number of classes for a missing value, and `UNSEEN` for an unknown class."""
    indices = encode_category_cells(schema.classes, cells, schema.label_missing)
    return np.nan_to_num(indices, nan=len(schema.classes)).astype(np.int32)


def match_columns(
    schema: Schema, names: Sequence[str], sample: Mapping[str, Sequence[str]] | None = None, used_count: int = 0
) -> tuple[dict[str, str], bool]:
    """Map each input column of `schema`, and its class column if present, to one of `names`.

    For a file, `sample` has some cells of each column, and `used_count` is the number of columns before the empty
    last ones. Also returns whether the columns had to be matched by position.
    """
    input_names = list(schema.feature_groups)
    if not are_default_names(names):
        matches = match_names([*input_names, schema.label], names)
        absent_names = [name for name in input_names if name not in matches]
        if not absent_names:
            return matches, False
        if not are_default_names(schema.columns):
            raise UserError(f"The model needs {format_names(absent_names)}, but the table has {format_names(names)}.")
    matches = _match_by_position(schema, input_names, names, sample, used_count or len(names))
    return matches, any(name != match for name, match in matches.items())


def _match_by_position(
    schema: Schema,
    input_names: Sequence[str],
    names: Sequence[str],
    sample: Mapping[str, Sequence[str]] | None,
    used_count: int,
) -> dict[str, str]:
    """Try the training table's columns and the input columns alone, each with and without the class column."""
    required_names = {*input_names, schema.label}
    layouts = (
        schema.columns,
        [name for name in schema.columns if name != schema.label],
        input_names,
        [name for name in schema.columns if name in required_names],
    )
    candidates: list[dict[str, str]] = []
    for column_count in range(used_count, len(names) + 1):
        for layout in (layout for layout in layouts if len(layout) == column_count):
            matches = {name: match for name, match in zip(layout, names, strict=False) if name in required_names}
            if matches not in candidates and (sample is None or _is_plausible_match(schema, matches, sample)):
                candidates.append(matches)
        if candidates:
            break
    if len(candidates) == 1 or (candidates and sample is None):
        return candidates[0]
    raise UserError(
        f"Without names, {format_count(used_count, 'column')} cannot be matched safely to the model's "
        f"{len(input_names)}: {format_names(input_names)}. Add a header, or give exactly those columns in that order."
    )


def _is_plausible_match(schema: Schema, matches: Mapping[str, str], sample: Mapping[str, Sequence[str]]) -> bool:
    """Return whether the class column holds classes and each feature what it did in training, not an identifier."""

    def get_cells(name: str) -> list[str]:
        return [cell.strip() for cell in sample[matches[name]] if not is_missing_number(cell)]

    if schema.label in matches and _is_majority(encode_class_cells(schema, get_cells(schema.label)) == UNSEEN):
        return False
    mismatches = []
    for feature in schema.features:
        if feature.source is not None or feature.notation.is_temporal:
            continue
        cells = get_cells(feature.name)
        if feature.type is ColumnType.CATEGORY:
            mismatches.append(_is_majority(encode_category_cells(feature.categories, cells, feature.missing) == UNSEEN))
        elif feature.type is ColumnType.NUMBER:
            is_first = matches[feature.name] == next(iter(sample))
            if _is_majority(list(map(is_word, cells))):
                return False
            if is_first and _is_identifier(matches[feature.name], cells, feature):
                return False
            mismatches.append(False)
    return not _is_majority(mismatches)


def _is_majority(flags: Collection[bool] | BoolArray) -> bool:
    return bool(sum(flags) > len(flags) / 2)


def _is_identifier(name: str, cells: Sequence[str], feature: Feature) -> bool:
    """Return whether a column is called an id, counts 1, 2, 3, or holds integers far too large for `feature`."""
    if "id" in split_name(name):
        return True
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) <= MAX_NUMBER_LENGTH]
    if not numbers or len(numbers) < len(cells):
        return False
    magnitude = math.log10(max(min(numbers), 1))
    if feature.magnitude is not None and magnitude > max(feature.magnitude + ID_MAGNITUDE_MARGIN, 0):
        return True
    is_conclusive = len(numbers) > 2 or (len(numbers) == 2 and numbers[0] <= 1 and bool(feature.notation.decimal))
    return is_conclusive and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
