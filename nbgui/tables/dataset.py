"""A table in memory: named, typed columns from a file or a data frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal
lazy from datetime import datetime, timedelta

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import FloatArray, IntArray
from nbgui.errors import UserError
from nbgui.formatting import get_natural_sort_key
from nbgui.serialization import Record
from nbgui.tables.naming import format_names, format_shortest, match_names, quote_text
from nbgui.tables.read_options import DEFAULT_READ_OPTIONS, ColumnType, ReadOptionRequiredError, ReadOptions

UNSEEN = -1  # in a dataset aligned to a schema, the code of a category that the schema lacks
EPOCH_YEAR = 1970
SECONDS_PER_YEAR = 31_556_952  # the mean Gregorian year
SECONDS_PER_HOUR = 3600

# An alias is evaluated lazily. As a field's annotation, `pl.Series` itself would import polars.
type StringSeries = pl.Series
type NumberStyle = Literal["", "abbreviated", "duration", "time", "date"]


class Notation(Record, frozen=True, omit_defaults=True):
    """How the cells of a column were written. The field names are keys in saved models.

    The `style` fixes the unit of the values: seconds for a duration, hours for a time of day, and fractional years
    for a date. An abbreviated column has multipliers, as in 900K.
    """

    decimal: str = ""  # empty if no cell had a decimal mark
    thousands: str = ""
    unit: str = ""  # for durations, the meaning of a two-part cell: "m:s" or "h:m"
    style: NumberStyle = ""
    date_order: str = ""  # of dates such as 01/02/2024
    negative_suffix: str = ""  # "CR" if that suffix marks negative amounts; otherwise "DR" does
    separates_bounds: bool = False  # the column had opposite bounds, such as <50 and >50
    delimiter: str = ""  # between the options of a multiple-response cell

    @property
    def is_temporal(self) -> bool:
        """Whether the cells are durations, times of day or dates."""
        return self.style in ("duration", "time", "date")

    def format_value(self, value: float) -> str:
        """Format a value as a date, a time, a duration or a plain number, according to the style."""
        if self.style == "date" and 2 <= value < 9999:
            seconds = round((value - EPOCH_YEAR) * SECONDS_PER_YEAR)
            return str(datetime(EPOCH_YEAR, 1, 1) + timedelta(seconds=seconds)).removesuffix(" 00:00:00")
        if self.style == "time":
            return format_duration(round(value * SECONDS_PER_HOUR)).zfill(len("00:00:00"))
        if self.style == "duration":
            text = format_duration(value)
            return text.removeprefix("0:") if self.unit == "m:s" else text
        return format_shortest(value)


def format_duration(seconds: float) -> str:
    """Format `seconds` as h:mm:ss, with up to three decimals."""
    minutes, milliseconds = divmod(round(abs(seconds) * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    text = f"{hours}:{minutes:02}:{milliseconds / 1000:06.3f}".rstrip("0").removesuffix(".")
    return f"-{text}" if seconds < 0 else text


@dataclass(frozen=True, eq=False)
class ClassLabels:
    """The values of a column as the file spells them, for its use as the class column."""

    names: tuple[str, ...]
    codes: IntArray  # (row_count,): indices into `names`, or len(names) for a missing value
    notes: tuple[str, ...] = ()  # on the spellings that were merged


@dataclass(frozen=True, eq=False)
class Column:
    """One column of numbers, categories or text."""

    name: str
    type: ColumnType
    values: FloatArray  # (row_count,): numbers or indices into `categories`; NaN if missing, and always for text
    categories: tuple[str, ...] = ()
    strings: StringSeries | None = None  # the cells of a text column, null if missing
    notation: Notation = field(default_factory=Notation)
    missing_markers: tuple[str, ...] | None = None  # if the user or the file declared them
    labels: ClassLabels | None = None  # of a numeric column with few values, which may be classes such as 1.1 and 1.10
    unmerged_labels: ClassLabels | None = None  # if spellings such as "Polish" and "polish" were merged by a guess
    source_cells: StringSeries | None = None  # if `values` cannot reproduce them, as for dates and long identifiers
    derived: tuple[Column, ...] = ()  # the calendar parts of a date, or the indicators of a multiple-response column
    part: str = ""  # of a derived column: "weekday", "month", "hour" or the option that it indicates
    ambiguous_date: str = ""  # a cell such as 01/02/2024, if no cell of the column shows whether the day is first

    @cached_property
    def missing_count(self) -> int:
        """The number of rows without a value."""
        if self.strings is not None:
            return self.strings.null_count()
        return int(np.count_nonzero(np.isnan(self.values)))

    @property
    def is_date(self) -> bool:
        """Whether `values` holds positions in time, as fractional years."""
        return self.notation.style == "date"

    @property
    def is_multiple_response(self) -> bool:
        """Whether the cells list options, each of which has an indicator in `derived`."""
        return bool(self.notation.delimiter)

    @property
    def read_type(self) -> ColumnType:
        """The type that `ReadOptions.types` would give to read the column in this way."""
        if self.notation.style in ("date", "time"):
            return ColumnType.DATE
        return ColumnType.CHOICES if self.is_multiple_response else self.type

    def validate_date_order(self) -> None:
        """Raise `ReadOptionRequiredError` if the column's dates could have either the day or the month first."""
        if self.ambiguous_date:
            raise make_date_order_error(self.name, self.ambiguous_date)

    def encode_classes(self) -> tuple[tuple[str, ...], IntArray]:
        """Return the distinct values as the file spells them, and each row's index among them.

        The index of a missing value is the number of distinct values.
        """
        if self.labels is not None:
            return self.labels.names, self.labels.codes
        if (cells := self._cells) is not None:
            names = tuple(sorted(cells.drop_nulls().unique(), key=get_natural_sort_key))
            codes = cells.replace_strict(names, range(len(names)), default=len(names))
            return names, codes.to_numpy().astype(np.int32)
        if self.type is ColumnType.CATEGORY:
            return self.categories, np.nan_to_num(self.values, nan=len(self.categories)).astype(np.int32)
        distinct_values = np.unique(self.values[~np.isnan(self.values)])
        names = tuple(map(self.notation.format_value, distinct_values.tolist()))
        return names, np.searchsorted(distinct_values, self.values).astype(np.int32)

    def to_strings(self) -> pl.Series:
        """Return the cells as a series of strings, with null for a missing value."""
        if self._cells is not None:
            return self._cells
        if self.type is ColumnType.NUMBER and self.labels is None and not self.notation.is_temporal:
            return format_floats(self.values)
        names, codes = self.encode_classes()
        return pl.Series([*names, None], dtype=pl.String).gather(np.where(codes == UNSEEN, len(names), codes))

    def format_cell(self, row_index: int) -> str:
        """Return one cell as text, which is empty for a missing value."""
        if self._cells is not None:
            return self._cells[int(row_index)] or ""
        value = self.values[row_index]
        if np.isnan(value):
            return ""
        if self.type is ColumnType.CATEGORY:
            return "" if value == UNSEEN else self.categories[int(value)]
        if self.labels is not None:
            return self.labels.names[int(self.labels.codes[row_index])]
        return self.notation.format_value(value)

    def sample_cells(self, max_count: int) -> list[str]:
        """Return up to `max_count` cells that are not missing, evenly spaced over the column."""
        if self.strings is not None:
            cells = self.strings.drop_nulls()
            return cells.gather(sample_evenly(len(cells), max_count)).to_list()
        row_indices = np.flatnonzero(~np.isnan(self.values))
        return [self.format_cell(index) for index in row_indices[sample_evenly(len(row_indices), max_count)]]

    @property
    def _cells(self) -> pl.Series | None:
        return self.source_cells if self.strings is None else self.strings


def make_date_order_error(column_name: str, cell: str) -> ReadOptionRequiredError:
    """Create the error that asks for the order of the day and the month in `cell`."""
    message = f"In {quote_text(column_name)}, {quote_text(cell)} could have the day or the month first."
    return ReadOptionRequiredError(message, "date_order", ("dmy", "mdy"))


def format_floats(values: FloatArray) -> pl.Series:
    """Format `values` as a series of strings, with null for NaN."""
    return pl.Series(values, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")


def sample_evenly(count: int, max_count: int) -> IntArray:
    """Return up to `max_count` evenly spaced indices below `count`, in ascending order."""
    return np.linspace(0, count - 1, min(max_count, count)).round().astype(np.int64)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table of named columns, as `read_dataset` returns it.

    `dataset[name]` is the `Column` of that name, or the column of that name that is derived from one.

    Attributes
    ----------
    name : str
        The name of the file, for messages.
    columns : tuple of Column
    path : Path or None
        None for standard input and for a data frame.
    notes : tuple of str
        A sentence for each guess that changed the data.
    options : ReadOptions
        The options that were passed.
    detected_options : ReadOptions
        The options, with the detected values filled in.
    sheet_names : tuple of str
        The names of all the sheets, if the file is a workbook.
    declared_label : str or None
        The column that the file declares as the class.
    declared_ignored : mapping of str to str
        The columns that are not features by default, each with the reason.
    declared_weight : str or None
        The column that the file declares as the row weights.
    block : ndarray of shape (column_count, row_count) or None
        The array of which the columns' values are views, if there is one.
    is_aligned : bool
        Whether the columns are the features of a schema.
    """

    name: str
    columns: tuple[Column, ...]
    path: Path | None = None
    notes: tuple[str, ...] = ()
    options: ReadOptions = DEFAULT_READ_OPTIONS
    detected_options: ReadOptions = DEFAULT_READ_OPTIONS
    sheet_names: tuple[str, ...] = ()
    declared_label: str | None = None
    declared_ignored: Mapping[str, str] = field(default_factory=dict)
    declared_weight: str | None = None
    block: FloatArray | None = None
    is_aligned: bool = False

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The names of the columns, without the derived ones."""
        return tuple(column.name for column in self.columns)

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.columns[0].values) if self.columns else 0

    @cached_property
    def _all_columns(self) -> tuple[Column, ...]:
        return (*self.columns, *(derived for column in self.columns for derived in column.derived))

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self._all_columns)}

    def __contains__(self, name: object) -> bool:
        return name in self._column_indices

    def __getitem__(self, name: str) -> Column:
        return self._all_columns[self._column_indices[name]]

    def resolve_column_name(self, column: str | int) -> str:
        """Return the exact name of `column`: a name in any case and punctuation, or a number counted from 1."""
        name = str(column)
        if isinstance(column, str) and (matches := match_names([name], self.column_names)):
            return matches[name]
        if name.isdecimal() and 1 <= int(name) <= len(self.column_names):
            return self.column_names[int(name) - 1]
        raise UserError(f"{self.name} has no column {quote_text(name)}. It has {format_names(self.column_names)}.")

    def to_matrix(self, names: Sequence[str]) -> FloatArray:
        """Return the named columns as an array of shape (row_count, len(names)). Do not modify it: it may be a view."""
        indices = [self._column_indices[name] for name in names]
        if not indices:
            return np.empty((self.row_count, 0))
        are_adjacent = indices == list(range(indices[0], indices[0] + len(indices)))
        if self.block is not None and are_adjacent and indices[-1] < len(self.block):
            return self.block[indices[0] : indices[-1] + 1].T
        return np.stack([self._all_columns[index].values for index in indices]).T

    def format_cell(self, row_index: int, name: str) -> str:
        """Return one cell as text, which is empty for a missing value."""
        return self[name].format_cell(row_index)
