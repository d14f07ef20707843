"""Read a file by a model's schema, in chunks, for prediction and testing."""

from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import BoolArray
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.dataset import UNSEEN, Column, Dataset
from nbgui.tables.io.alignment import MATCHED_BY_POSITION_NOTE, SchemaConverter, encode_class_cells, match_columns
from nbgui.tables.naming import match_names, quote_text
from nbgui.tables.read_options import (
    DEFAULT_READ_OPTIONS,
    STANDARD_STREAM,
    ColumnSettings,
    ColumnType,
    ReadOptions,
    resolve_column_settings,
)
from nbgui.tables.schema import Schema
lazy from nbgui.tables.io.csv_parser import get_used_length
lazy from nbgui.tables.io.layout import Layout, SchemaHints
lazy from nbgui.tables.io.reader import TableReader, open_table_reader
lazy from nbgui.tables.io.source import get_display_name
lazy from nbgui.tables.io.type_inference import ColumnBuilder
lazy from nbgui.tables.io.value_counts import ValueCounts

SAMPLE_ROW_COUNT = 200


class SchemaReader:
    """Converts the frames of `reader` to the features of `schema`.

    `row_count` counts the rows converted so far. `column_indices` has the index in the file of each input column.
    """

    def __init__(self, schema: Schema, reader: TableReader, options: ReadOptions, name: str) -> None:
        self.reader = reader
        self.row_count = 0
        self._label = schema.label
        self._name = name
        layout = reader.layout
        rows = reader.head[:SAMPLE_ROW_COUNT]
        used_count = max([get_used_length(layout.header), *map(get_used_length, rows)])
        sample = dict(zip(layout.names, zip(*rows, strict=True) if rows else [()] * layout.column_count, strict=True))
        matches, is_by_position = match_columns(schema, layout.names, sample, used_count)
        indices = {name: index for index, name in enumerate(layout.names)}
        self.column_indices = {name: indices[match] for name, match in matches.items()}
        _check_duplicate_names(schema, layout, self.column_indices)
        settings, self._notes = resolve_column_settings(layout.names, options)
        if is_by_position:
            self._notes.append(MATCHED_BY_POSITION_NOTE)
        markers = {name: settings[index].missing_markers for name, index in self.column_indices.items()}
        options = msgspec.structs.replace(options, date_order=options.date_order or layout.declared_date_order)
        self._converter = SchemaConverter(schema, options, markers, reader.fixed_decimal)

    @property
    def notes(self) -> list[str]:
        """A sentence for each guess and each kind of irregular line or cell so far."""
        return [*self.reader.notes, *self._notes, *self._converter.notes]

    @property
    def decimal_marks(self) -> set[str]:
        """The marks that the file has proven to be decimal marks so far."""
        return self._converter.decimal_marks

    @property
    def float_column_indices(self) -> set[int]:
        """The indices of the columns that held only plain floats in the last frame."""
        return {self.column_indices[name] for name in self._converter.float_column_names}

    def convert_features(self, frame: pl.DataFrame) -> tuple[Dataset, BoolArray]:
        """Return the next rows as an aligned dataset, and a (row_count, feature_count) mask of invalid cells."""
        columns = frame.get_columns()
        self.row_count += frame.height
        data = {name: columns[index] for name, index in self.column_indices.items()}
        return self._converter.convert_columns(self._name, data)

    def count_class_cells(self, frame: pl.DataFrame) -> ValueCounts | None:
        """Return the cells of the class column in `frame`, or None if the file has no such column."""
        index = self.column_indices.get(self._label)
        return None if index is None else ValueCounts(frame.to_series(index))


def _check_duplicate_names(schema: Schema, layout: Layout, column_indices: Mapping[str, int]) -> None:
    """Refuse two columns with the name of an input column, unless the training table had both too."""
    counts = Counter(layout.header)
    if layout.names == schema.columns or len(counts) == len(layout.header):
        return
    matched_counts = Counter(layout.header[index] for index in column_indices.values())
    for input_name in schema.feature_groups:
        name = layout.header[column_indices[input_name]]
        if name and counts[name] > matched_counts[name]:
            raise UserError(f"Two columns are called {quote_text(name)}. Rename the one that the model should not use.")


@contextmanager
def open_schema_reader(
    schema: Schema, path: Path, options: ReadOptions, *, keep_all_rows: bool
) -> Generator[SchemaReader]:
    """Open `path` for reading by `schema`. With `keep_all_rows`, empty rows and totals are rows too."""
    first_feature = schema.features[0]
    notation = first_feature.notation
    categories = [category for feature in schema.features if not feature.source for category in feature.categories]
    hints = SchemaHints(
        tuple(schema.feature_groups),
        schema.columns,
        values=(*schema.classes, *categories),
        is_text=first_feature.type is ColumnType.TEXT or bool(notation.delimiter) or notation.is_temporal,
        has_commas="," in (notation.decimal, notation.thousands),
    )
    with open_table_reader(path, options, hints, keep_all_rows=keep_all_rows) as reader:
        yield SchemaReader(schema, reader, options, get_display_name(path))


def read_aligned_dataset(
    schema: Schema,
    path: Path,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    progress: ProgressCallback = ignore_progress,
) -> Dataset:
    """Read a whole file as the features of `schema`, followed by its class and weight columns, if any."""
    with open_schema_reader(schema, path, options, keep_all_rows=False) as table:
        frame = pl.concat(table.reader.iter_frames(progress))
        dataset, _ = table.convert_features(frame)
        columns = list(dataset.columns)
        notes = table.notes
        if class_cells := table.count_class_cells(frame):
            columns.append(_build_class_column(schema, class_cells))
        if weight_name := _find_weight_column(schema, table.reader.layout):
            builder = ColumnBuilder([schema.weight or weight_name], options, table.reader.layout.dialect.separator)
            cells = frame.to_series(table.reader.layout.names.index(weight_name))
            columns += builder.build_columns([cells], [ColumnSettings(ColumnType.NUMBER)])
            notes += builder.notes
    sheet = table.reader.source.sheet
    return replace(
        dataset,
        columns=tuple(columns),
        declared_weight=columns[-1].name if weight_name else None,
        path=None if path == STANDARD_STREAM else path,
        notes=tuple(notes),
        options=options,
        detected_options=table.reader.detected_options,
        sheet_names=sheet.sheet_names if sheet else (),
    )


def _find_weight_column(schema: Schema, layout: Layout) -> str | None:
    return match_names([schema.weight], layout.names).get(schema.weight) if schema.weight else None


def _build_class_column(schema: Schema, cells: ValueCounts) -> Column:
    """Encode `cells` as the schema's classes, followed by any other classes as the file spells them."""
    codes = encode_class_cells(schema, cells.values).astype(float)
    codes[codes == len(schema.classes)] = np.nan
    unknown_indices = np.flatnonzero(codes == UNSEEN)
    codes[unknown_indices] = len(schema.classes) + np.arange(len(unknown_indices))
    names = (*schema.classes, *(cells.values[index] for index in unknown_indices))
    return Column(schema.label, ColumnType.CATEGORY, codes[cells.codes], names)
