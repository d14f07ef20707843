"""Read a whole file as a dataset."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import FloatArray
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress
from nbgui.tables.dataset import Column, Dataset, format_floats
from nbgui.tables.io.cell_parser import BLANK_CATEGORY, MISSING_MARKERS
from nbgui.tables.io.csv_parser import WHITESPACE_SEPARATOR
from nbgui.tables.io.layout import Layout
from nbgui.tables.io.polars_parser import NumericColumns
from nbgui.tables.io.reader import TableReader
from nbgui.tables.io.source import TextSource, get_display_name, open_source
from nbgui.tables.io.type_inference import ColumnBuilder, find_date_columns
from nbgui.tables.naming import format_names, quote_text
from nbgui.tables.read_options import (
    DEFAULT_READ_OPTIONS,
    STANDARD_STREAM,
    ColumnSettings,
    ColumnType,
    ReadOptions,
    resolve_column_settings,
)
lazy from nbgui.tables.io.dataframes import convert_frame

PARSING_FRACTION = 0.9  # of the time; inferring the types takes the rest
MAX_OVERFLOW_FRACTION = 0.05  # an unnamed last column that is filled less often holds cells that overflowed their rows
SAMPLE_ROW_COUNT = 300
MAX_CLASS_LIKE_COUNT = 40  # a column with no more distinct fractions may be classes, whose spellings matter
MIN_MEASUREMENT_COUNT = 12
WEIGHT_REASON = "the file marks it as the rows' weights"
_INTEGER = r"-?(?:0|[1-9][0-9]{0,14})"  # no leading zeros, and no more digits than a float keeps
_INTEGER_LINES_PATTERN = re.compile(f"(?:{_INTEGER}\n)+")
_COMMA_NUMBER_PATTERN = re.compile(r"(?m)^\W{0,3}[0-9. ]+,[0-9]")


def read_dataset(
    path: Path | str, options: ReadOptions = DEFAULT_READ_OPTIONS, progress: ProgressCallback = ignore_progress
) -> Dataset:
    """Read a table in any supported format, which is recognized by its content.

    Parameters
    ----------
    path : Path or str
        A file, a directory with a subdirectory of text files for each class, or "-" for standard input.
    options : ReadOptions
        Overrides for what is otherwise detected.
    progress : callable
        Receives the completed fraction, and may raise to cancel.

    Returns
    -------
    Dataset

    Raises
    ------
    UserError
        If the file is not a valid table, or is ambiguous. The message names the cause.
    """
    path = Path(path)
    with open_source(path, options) as source:
        if isinstance(source, TextSource):
            with TableReader(source, path, options) as reader:
                dataset = _read_text_table(reader, options, progress)
        else:
            dataset = convert_frame(source.frame, options, source.settings)
            dataset = replace(
                dataset,
                notes=(*source.notes, *dataset.notes),
                declared_label=source.label,
                declared_ignored={**dataset.declared_ignored, **source.ignored},
            )
    return replace(dataset, name=get_display_name(path), path=None if path == STANDARD_STREAM else path)


def _read_text_table(reader: TableReader, options: ReadOptions, progress: ProgressCallback) -> Dataset:
    layout = reader.layout
    user_settings, option_notes = resolve_column_settings(layout.names, options)
    settings = [
        chosen.apply_defaults(layout.declared_settings[index]) if index in layout.declared_settings else chosen
        for index, chosen in enumerate(user_settings)
    ]
    buffer = ColumnBuffer(reader, settings, options.decimal)
    for frame in reader.iter_frames(scale_progress(progress, 0, PARSING_FRACTION)):
        buffer.append_frame(frame)
    block, data = buffer.collect_columns()
    overflow_reasons, overflow_notes = _find_overflow_columns(layout, data)
    column_count = layout.column_count
    while column_count > 1 and not layout.is_named(column_count - 1) and _is_blank(data[column_count - 1]):
        column_count -= 1  # a separator ended each line, or no row of an ARFF file had a weight

    builder = ColumnBuilder(
        layout.names[:column_count],
        msgspec.structs.replace(options, date_order=options.date_order or layout.declared_date_order),
        layout.dialect.separator,
        reader.fixed_decimal,
    )
    numeric_columns = reader.numeric_columns
    float_decimals = dict.fromkeys(buffer.proving_indices, numeric_columns.decimal)
    columns = []
    value_notes = []
    for index, column in enumerate(
        builder.build_columns(
            data[:column_count], settings[:column_count], float_decimals, numeric_columns.missing_markers
        )
    ):
        if not np.may_share_memory(column.values, block):
            block[index] = column.values
        if index == layout.weight_index:
            np.nan_to_num(block[index], copy=False, nan=1)
        columns.append(replace(column, values=block[index]))
        value_notes += _describe_undeclared_values(column, layout.declared_values.get(index))
        progress(PARSING_FRACTION + (1 - PARSING_FRACTION) * (index + 1) / column_count)

    reasons = {layout.names[index]: reason for index, reason in {**layout.ignore_reasons, **overflow_reasons}.items()}
    weight_name = None
    if layout.weight_index is not None and layout.weight_index < column_count:
        weight_name = layout.names[layout.weight_index]
        reasons[weight_name] = WEIGHT_REASON
        columns[layout.weight_index] = replace(columns[layout.weight_index], labels=None, unmerged_labels=None)
    marks = {column.notation.decimal for column in columns} - {""}
    decimal = marks.pop() if len(marks) == 1 else options.decimal
    return Dataset(
        "",
        tuple(columns),
        notes=(*reader.notes, *option_notes, *value_notes, *overflow_notes, *builder.notes),
        options=options,
        detected_options=msgspec.structs.replace(reader.detected_options, decimal=decimal),
        sheet_names=reader.source.sheet.sheet_names if reader.source.sheet else (),
        declared_label=None if layout.label_index is None else layout.names[layout.label_index],
        declared_ignored=find_date_columns(columns) | reasons,
        declared_weight=weight_name,
        block=block[:column_count],
    )


def _describe_undeclared_values(column: Column, declared_values: Sequence[str] | None) -> list[str]:
    values = sorted(set(column.categories) - {BLANK_CATEGORY, *declared_values}) if declared_values else []
    if not values:
        return []
    return [f"{quote_text(column.name)} holds {format_names(values, 3)}, which the header does not declare."]


def _is_blank(cells: FloatArray | pl.Series) -> bool:
    return not isinstance(cells, np.ndarray) and not cells.drop_nulls().str.strip_chars().str.len_bytes().sum()


def _find_overflow_columns(layout: Layout, data: Sequence[FloatArray | pl.Series]) -> tuple[dict[int, str], list[str]]:
    """Find the unnamed last columns that only a few rows reach. Also return a note, as those rows may be shifted."""
    reasons = {}
    notes = []
    for index in reversed(range(1, layout.column_count)):
        cells = data[index]
        if not layout.header or layout.is_named(index) or index == layout.weight_index or isinstance(cells, np.ndarray):
            break
        row_indices = cells.is_not_null().arg_true()
        if len(row_indices) > max(MAX_OVERFLOW_FRACTION * len(cells), 1):
            break
        if not _is_blank(cells):
            reasons[index] = "no name, and nearly empty"
            notes = [
                f"Row {row_indices[0] + 1:,} has a cell past the named columns, {quote_text(cells[row_indices[0]])}, "
                f"as {len(row_indices):,} of {len(cells):,} rows do. Check that they are not shifted."
            ]
    return reasons, notes


class ColumnBuffer:
    """Accumulates a reader's frames: as floats while a column holds plain numbers, and otherwise as strings."""

    def __init__(self, reader: TableReader, settings: Sequence[ColumnSettings], decimal: str | None) -> None:
        self._reader = reader
        reader.numeric_columns, self.proving_indices = _find_numeric_columns(reader, settings, decimal)
        column_count = reader.layout.column_count
        self._string_chunks: dict[int, list[pl.Series]] = {
            index: [] for index in range(column_count) if index not in reader.numeric_columns.missing_markers
        }
        self._floats = np.empty((column_count, 0))
        self._row_count = 0

    def append_frame(self, frame: pl.DataFrame) -> None:
        """Append the rows of `frame`."""
        rows = slice(self._row_count, self._row_count + frame.height)
        if rows.stop > self._floats.shape[1]:
            self._grow_capacity(rows.stop)
        for index, cells in enumerate(frame.get_columns()):
            if index not in self._string_chunks:
                numbers = cells if cells.dtype != pl.String else self._cast_to_numbers(index, cells)
                if numbers is not None:
                    self._floats[index, rows] = numbers.to_numpy()
                    continue
                self._switch_to_strings(index)
            # A chunk that was read ahead can still hold floats for a column that has just switched to strings.
            is_string = cells.dtype == pl.String
            self._string_chunks[index].append(cells if is_string else self._format_floats(cells.cast(float).to_numpy()))
        self._row_count = rows.stop

    def collect_columns(self) -> tuple[FloatArray, list[FloatArray | pl.Series]]:
        """Return an array of shape (column_count, row_count), and each column as its row there or as strings."""
        block = self._floats[:, : self._row_count]
        return block, [
            pl.concat(self._string_chunks.pop(index), rechunk=True) if index in self._string_chunks else values
            for index, values in enumerate(block)
        ]

    def _grow_capacity(self, min_row_count: int) -> None:
        """Allocate for the number of rows that the progress predicts. Untouched pages take no memory."""
        predicted_count = min_row_count / max(self._reader.fraction_read, 1e-3) * 1.05
        floats = np.empty((len(self._floats), max(int(predicted_count), min_row_count, self._row_count * 5 // 4)))
        for index in self._reader.numeric_columns.missing_markers:
            floats[index, : self._row_count] = self._floats[index, : self._row_count]
        self._floats = floats

    def _cast_to_numbers(self, column_index: int, cells: pl.Series) -> pl.Series | None:
        """Return `cells` as numbers if each is still a plain number or a missing value, and otherwise None."""
        numeric_columns = self._reader.numeric_columns
        if numeric_columns.decimal == ",":
            if cells.str.contains(".", literal=True).any():
                return None
            cells = cells.str.replace(",", ".", literal=True)
        dtype = numeric_columns.get_dtype(column_index)
        numbers = cells.cast(dtype, strict=False)
        if numbers.null_count() == cells.null_count():
            return numbers
        cells = cells.str.strip_chars()
        numbers = cells.cast(dtype, strict=False)
        unparsed_cells = cells.filter(numbers.is_null()).drop_nulls()
        return numbers if unparsed_cells.is_in(["", numeric_columns.missing_markers[column_index]]).all() else None

    def _switch_to_strings(self, column_index: int) -> None:
        self._string_chunks[column_index] = [self._format_floats(self._floats[column_index, : self._row_count])]
        markers = dict(self._reader.numeric_columns.missing_markers)
        del markers[column_index]
        self._reader.numeric_columns = replace(self._reader.numeric_columns, missing_markers=markers)

    def _format_floats(self, values: FloatArray) -> pl.Series:
        return format_floats(values).str.replace(".", self._reader.numeric_columns.decimal, literal=True)


def _find_numeric_columns(
    reader: TableReader, settings: Sequence[ColumnSettings], decimal: str | None
) -> tuple[NumericColumns, set[int]]:
    """Find the columns whose first cells lose nothing as floats, and those among them that prove the decimal mark."""
    sample = reader.head[:SAMPLE_ROW_COUNT]
    separator = reader.layout.dialect.separator
    cell_sets = [set(map(str.strip, cells)) - {""} for cells in zip(*sample, strict=True)]
    texts = ["\n".join(cells - MISSING_MARKERS) + "\n" for cells in cell_sets]  # so one search covers a whole column
    has_commas = any("," in text and _COMMA_NUMBER_PATTERN.search(text) for text in texts)
    declared_mark = decimal or reader.fixed_decimal
    mark = declared_mark or ("," if has_commas and separator != "," else ".")
    if mark == separator:
        return NumericColumns(), set()
    is_mark_certain = bool(declared_mark) or (separator in (",", WHITESPACE_SEPARATOR) and not has_commas)
    float_lines_pattern = re.compile(rf"(?:{_INTEGER}(?:\{mark}[0-9]+)?(?:[eE][-+]?[0-9]+)?\n)+")
    proof_pattern = re.compile(rf"(?m)^-?0\{mark}|\{mark}(?![0-9]{{3}}$)")  # any fraction but 1,234
    max_class_count = min(MAX_CLASS_LIKE_COUNT, max(0.8 * len(sample), MIN_MEASUREMENT_COUNT))

    missing_markers = {}
    integer_indices = set()
    proving_indices = set()
    for index, (cells, text, column_settings) in enumerate(zip(cell_sets, texts, settings, strict=False)):
        markers = cells & MISSING_MARKERS
        is_guessed = column_settings.type is None and not column_settings.is_string
        if not (is_guessed or column_settings.type is ColumnType.NUMBER) or len(markers) > 1:
            continue
        if _INTEGER_LINES_PATTERN.fullmatch(text):
            integer_indices.add(index)
        elif len(cells) <= max_class_count or not float_lines_pattern.fullmatch(text):
            continue
        elif proof_pattern.search(text):
            proving_indices.add(index)
        elif not is_mark_certain:
            continue
        missing_markers[index] = min(markers, default="")
    return NumericColumns(missing_markers, mark, () if is_mark_certain else integer_indices), proving_indices
