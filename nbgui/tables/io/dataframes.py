"""Convert a pandas frame, a polars frame or an array to a dataset."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import FloatArray
from nbgui.errors import UserError
from nbgui.tables.dataset import Dataset, StringSeries, format_duration
from nbgui.tables.io.alignment import SchemaConverter, match_columns
from nbgui.tables.io.type_inference import ColumnBuilder, find_date_columns
from nbgui.tables.naming import format_shortest, make_unique_names
from nbgui.tables.read_options import (
    DEFAULT_READ_OPTIONS,
    ColumnSettings,
    ColumnType,
    ReadOptions,
    resolve_column_settings,
)
from nbgui.tables.schema import Schema

FRAME_NAME = "The table"
NUMERIC_KINDS = "fiu"  # NumPy's and pandas' codes for floats, integers and unsigned integers
MAX_EXACT_INTEGER = 2**53
_UNDECLARED = ColumnSettings()
_STRING = ColumnSettings(is_string=True)
_CATEGORICAL = ColumnSettings(ColumnType.CATEGORY, (), merge_spellings=False)
_DURATION = ColumnSettings(ColumnType.NUMBER)


@dataclass(frozen=True)
class FrameColumn:
    """The numbers or strings of a column, and the settings that its dtype implies."""

    data: FloatArray | StringSeries
    settings: ColumnSettings = _UNDECLARED


def convert_frame(
    X: Any, options: ReadOptions = DEFAULT_READ_OPTIONS, declared_settings: Mapping[str, ColumnSettings] | None = None
) -> Dataset:
    """Convert every column of `X` by its dtype. As in a file, a 0/1 flag is a category and sentences are text.

    `declared_settings` replaces what the dtypes imply, by column name.
    """
    header, frame_columns, block = _extract_columns(X)
    names, name_notes = make_unique_names(header, len(frame_columns), normalize_whitespace=False)
    user_settings, option_notes = resolve_column_settings(names, options)
    settings = [
        chosen.apply_defaults((declared_settings or {}).get(name, column.settings))
        for name, chosen, column in zip(names, user_settings, frame_columns, strict=True)
    ]
    builder = ColumnBuilder(names, options)
    columns = tuple(builder.build_columns([column.data for column in frame_columns], settings))
    is_view = all(column.values is source.data for column, source in zip(columns, frame_columns, strict=True))
    return Dataset(
        FRAME_NAME,
        columns,
        notes=(*name_notes, *option_notes, *builder.notes),
        options=options,
        detected_options=ReadOptions(header=bool(header)),
        declared_ignored=find_date_columns(columns),
        block=block if is_view else None,
    )


def align_frame(schema: Schema, X: Any) -> Dataset:
    """Convert `X` to the features of `schema`. Its cells mean what they did in training, however few its rows."""
    header, frame_columns, _ = _extract_columns(X)
    names, _ = make_unique_names(header, len(frame_columns), normalize_whitespace=False)
    matches, _ = match_columns(schema, names)
    columns = dict(zip(names, frame_columns, strict=True))
    converter = SchemaConverter(schema)
    dataset, _ = converter.convert_columns(FRAME_NAME, {name: columns[match].data for name, match in matches.items()})
    return replace(dataset, notes=tuple(converter.notes))


def format_frame(frame: pl.DataFrame) -> bytes:
    """Write `frame` as CSV whose cells spell the values as `convert_frame` does."""
    columns = [series if series.dtype.is_numeric() else _extract_polars(series).data for series in frame.get_columns()]
    return pl.DataFrame(dict(zip(frame.columns, columns, strict=True))).fill_nan(None).write_csv().encode()


def _extract_columns(X: Any) -> tuple[list[str], list[FrameColumn], FloatArray | None]:
    """Return the names if there are any, the columns, and for a numeric array its transpose as floats."""
    if isinstance(X, pl.DataFrame):
        return X.columns, list(map(_extract_polars, X.get_columns())), None
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        is_named = any(isinstance(name, str) for name in X.columns)  # rather than numbered by pandas
        return list(map(str, X.columns)) if is_named else [], [_extract_pandas(series) for _, series in X.items()], None
    array = np.asarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # keeps the numbers in a list of mixed rows
    if array.ndim != 2:
        raise UserError(f"X must be a table of rows and columns, got an array of {array.ndim} dimensions.")
    if array.dtype.kind == "c":
        raise UserError(f"Complex data not supported: X has the dtype {array.dtype}.")
    if array.dtype.kind in NUMERIC_KINDS:
        block = array.astype(float, copy=False).T
        return [], list(map(FrameColumn, block)), block
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]")  # `tolist` turns nanoseconds into integers
    return [], [_extract_objects(values.tolist()) for values in array.T], None


def _extract_polars(series: pl.Series) -> FrameColumn:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        values = series.cast(pl.Float64).to_numpy()
        is_rounded = dtype.is_integer() and np.fmax.reduce(np.abs(values), initial=0) > MAX_EXACT_INTEGER
        return FrameColumn(series.cast(pl.String) if is_rounded else values)  # a long identifier keeps its digits
    if dtype == pl.Boolean:
        return FrameColumn(series.cast(pl.String).str.to_titlecase(), _CATEGORICAL)
    if dtype == pl.String or dtype in (pl.Categorical, pl.Enum):
        return FrameColumn(series.cast(pl.String), _STRING if dtype == pl.String else _CATEGORICAL)
    if dtype in (pl.Date, pl.Datetime):
        date_format = "%Y-%m-%d" if dtype == pl.Date else "%Y-%m-%d %H:%M:%S%.f"  # local time, without the zone
        return FrameColumn(series.dt.to_string(date_format), ColumnSettings(ColumnType.DATE))
    return _extract_objects(series.to_list())


def _extract_pandas(series: Any) -> FrameColumn:
    if series.dtype.name == "category":
        categories = pl.Series([*map(_format_object, series.cat.categories), None], dtype=pl.String)
        return FrameColumn(categories.gather(series.cat.codes.to_numpy().astype(np.int64)), _CATEGORICAL)
    if series.dtype.kind in NUMERIC_KINDS:
        return FrameColumn(series.to_numpy(float, na_value=np.nan))
    if series.dtype.name.startswith("datetime64"):
        return _extract_polars(pl.Series(series.dt.tz_localize(None).to_numpy("datetime64[us]")))
    cells = series.astype(object).to_numpy(object, na_value=None).tolist()
    if series.dtype.name in ("str", "string"):
        return FrameColumn(pl.Series(cells, dtype=pl.String), _STRING)
    return _extract_objects(cells)


def _extract_objects(cells: list[Any]) -> FrameColumn:
    """Convert Python objects to numbers if all of them are numbers, and otherwise to strings."""
    cell_types = set(map(type, cells)) - {type(None)}
    if cell_types == {str}:
        return FrameColumn(pl.Series(cells, dtype=pl.String), _STRING)
    if bool not in cell_types and all(issubclass(cell_type, Real | Decimal) for cell_type in cell_types):
        return FrameColumn(np.array(cells, float))
    if any(issubclass(cell_type, dict | list | set | np.ndarray) for cell_type in cell_types):
        raise TypeError("Each cell of the argument must be a string or a number, not a collection.")
    is_duration = any(issubclass(cell_type, timedelta) for cell_type in cell_types)
    return FrameColumn(
        pl.Series(list(map(_format_object, cells)), dtype=pl.String), _DURATION if is_duration else _STRING
    )


def _format_object(value: object) -> str | None:
    if isinstance(value, float):
        return None if np.isnan(value) else format_shortest(value)
    if isinstance(value, timedelta):
        return format_duration(value.total_seconds())
    return None if value is None else str(value)
