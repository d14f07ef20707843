"""The options that override what the reader detects about a file. This module does not import polars."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from msgspec import field
from msgspec.structs import replace

from nbgui.errors import UserError
from nbgui.serialization import Record
from nbgui.tables.naming import format_names, match_names

# For file dialogs only: the reader recognizes a file by its content.
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat", ".tab", ".arff", ".jsonl", ".ndjson", ".gz")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".sav", ".zsav", ".dta")
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "blanks"}
DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
STANDARD_STREAM = Path("-")

_CHOICE_TITLES = {"decimal": {".": "Decimal point", ",": "Decimal comma"}, "date_order": DATE_ORDERS}


class ColumnType(StrEnum):
    """How a column is read.

    Columns and features hold numbers, categories or text. A column that is read as `DATE` or `CHOICES` yields
    features of those three types.
    """

    NUMBER = "number"
    CATEGORY = "category"
    TEXT = "text"
    DATE = "date"  # a date, a time of day or both
    CHOICES = "choices"  # a multiple-response cell, such as "Bus;Train"


class ReadOptions(Record, frozen=True, omit_defaults=True):
    """Overrides for reading a table. A field that has its default value is detected from the file.

    The field names are the keys in saved models and projects.

    Parameters
    ----------
    separator : str, optional
        One ASCII character. A space stands for any run of spaces and tabs.
    header : bool, optional
        Whether the first row holds the column names.
    encoding : str, optional
        The name of a Python codec.
    sheet : str, optional
        The name of a worksheet, or its number counted from 1.
    decimal : {".", ","}, optional
        The decimal mark.
    skip_lines : int, optional
        The number of lines above the header, or above the first row if there is no header.
    header_rows : int, optional
        The number of header rows: the names, and any rows of units or questions below them.
    quote : {'"', "'", ""}, optional
        The quote character. With an empty string, quotes are ordinary characters.
    keep_rows : bool
        Whether to read comments, totals and repeated headers below the header as rows.
    short_rows : bool, optional
        Whether a row may omit its last cells.
    missing : tuple of str, optional
        The markers of a missing value, which replace the default ones.
    column_missing : dict of str to tuple of str
        The markers of a missing value, by column name.
    types : dict of str to ColumnType
        The types, by column name.
    keep_spellings : tuple of str
        The columns in which "Aa" and "aa" are always two values.
    merge_spellings : tuple of str
        The columns in which they are always one value.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in a date such as 01/02/2024.
    """

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    skip_lines: int | None = None
    header_rows: int | None = None
    quote: str | None = None
    keep_rows: bool = False
    short_rows: bool | None = None
    missing: tuple[str, ...] | None = None
    column_missing: dict[str, tuple[str, ...]] = field(default_factory=dict)
    types: dict[str, ColumnType] = field(default_factory=dict)
    keep_spellings: tuple[str, ...] = ()
    merge_spellings: tuple[str, ...] = ()
    date_order: str | None = None


DEFAULT_READ_OPTIONS = ReadOptions()


class ReadOptionRequiredError(UserError):
    """An ambiguity that the field `option` of `ReadOptions` resolves. `candidates` holds its likely values."""

    def __init__(self, message: str, option: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.option = option
        self.candidates = tuple(candidates)

    def get_choices(self, options: ReadOptions) -> dict[str, ReadOptions]:
        """Map a title for each way to resolve the ambiguity to `options` with that change."""
        titles = _CHOICE_TITLES.get(self.option, {})
        values: dict[str, Any] = {titles.get(value, value): value for value in self.candidates}
        values = values or {"Read it anyway": True}
        return {title: replace(options, **{self.option: value}) for title, value in values.items()}


class AmbiguousSpellingError(ReadOptionRequiredError):
    """Two spellings in the column `column_name` may be one class or two."""

    def __init__(self, message: str, column_name: str) -> None:
        super().__init__(message, "keep_spellings", [column_name])

    def get_choices(self, options: ReadOptions) -> dict[str, ReadOptions]:
        """Map the titles for keeping and for merging the spellings to `options` with that change."""
        return {
            "Separate classes": replace(options, keep_spellings=options.keep_spellings + self.candidates),
            "One class": replace(options, merge_spellings=options.merge_spellings + self.candidates),
        }


def validate_read_options(options: ReadOptions) -> None:
    """Raise `UserError` if a field of `options` has an invalid value."""
    separator = options.separator
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '\r\n"'):
        raise UserError(f"separator must be one ASCII character other than a quote or a line break, got {separator!r}.")
    if options.quote not in (None, "", '"', "'") or (options.quote and options.quote == separator):
        raise UserError(f"quote must be \", ' or empty, and differ from the separator, got {options.quote!r}.")
    if options.decimal not in (None, ".", ","):
        raise UserError(f"decimal must be a point or a comma, got {options.decimal!r}.")
    if options.date_order not in (None, *DATE_ORDERS):
        raise UserError(f"date_order must be dmy, mdy or ymd, got {options.date_order!r}.")
    for name, count in (("skip_lines", options.skip_lines), ("header_rows", options.header_rows)):
        if count is not None and count < 0:
            raise UserError(f"{name} must not be negative, got {count}.")


@dataclass(frozen=True)
class ColumnSettings:
    """What the user or the file declares about one column. None leaves a setting to be detected."""

    type: ColumnType | None = None
    missing_markers: tuple[str, ...] | None = None
    merge_spellings: bool | None = None
    is_string: bool = False  # the cells are declared as strings, so "007" is not a number

    def apply_defaults(self, defaults: ColumnSettings) -> ColumnSettings:
        """Return these settings, with the values of `defaults` for those that are None."""
        return ColumnSettings(
            self.type or defaults.type,
            defaults.missing_markers if self.missing_markers is None else self.missing_markers,
            defaults.merge_spellings if self.merge_spellings is None else self.merge_spellings,
            self.is_string or defaults.is_string,
        )


def resolve_column_settings(names: Sequence[str], options: ReadOptions) -> tuple[list[ColumnSettings], list[str]]:
    """Return the settings that `options` gives each of `names`, and a note on any unknown column in `options`."""
    requested_names = dict.fromkeys(
        [*options.types, *options.column_missing, *options.keep_spellings, *options.merge_spellings]
    )
    joint_matches = match_names(requested_names, names)
    matches = {name: joint_matches.get(name) or match_names([name], names).get(name) for name in requested_names}
    types = {matches[name]: ColumnType(column_type) for name, column_type in options.types.items()}
    markers = {matches[name]: tuple(words) for name, words in options.column_missing.items()}
    merge_flags = {matches[name]: True for name in options.merge_spellings}
    merge_flags |= {matches[name]: False for name in options.keep_spellings}
    settings = [
        ColumnSettings(types.get(name), markers.get(name, options.missing), merge_flags.get(name)) for name in names
    ]
    if unknown_names := [name for name, match in matches.items() if match is None]:
        return settings, [f"There is no column {format_names(unknown_names)}, so the choices for it were not used."]
    return settings, []
