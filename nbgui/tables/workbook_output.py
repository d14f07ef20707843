"""Write predictions as an Excel workbook, with numbers and dates as such and text never a formula."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import xlsxwriter

from nbgui.bayes.arrays import make_slices
from nbgui.errors import UserError
from nbgui.paths import write_atomically
from nbgui.progress import ProgressCallback
from nbgui.tables.dataset import EPOCH_YEAR, SECONDS_PER_YEAR
from nbgui.tables.io.temporal import SECONDS_PER_DAY, DateCells, detect_temporal_style
from nbgui.tables.naming import quote_text

MAX_DATA_ROWS = 2**20 - 1  # a sheet has one more, for the header
MAX_COLUMNS = 2**14
MAX_CELL_CHARACTERS = 2**15 - 1
MAX_EXACT_DIGITS = 15
BLOCK_CELL_COUNT = 100_000
TYPE_SAMPLE_ROWS = 100
MIN_COLUMN_WIDTH = 11
MAX_COLUMN_WIDTH = 45
TIME_ZONE_PATTERN = r":\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d*)$"  # a sheet's dates have none
UNIX_EPOCH_SERIAL = 25_569  # the day number that Excel gives 1970-01-01
FIRST_EXACT_SERIAL = 61  # earlier days are shifted, because Excel takes 1900 for a leap year


def check_sheet_size(row_count: int, column_count: int) -> None:
    """Raise `UserError` if a sheet cannot hold that many rows, besides the header, or that many columns."""
    if row_count > MAX_DATA_ROWS:
        raise UserError(
            f"An .xlsx sheet holds at most {MAX_DATA_ROWS:,} rows, and there are more. Save as .csv instead."
        )
    if column_count > MAX_COLUMNS:
        raise UserError(
            f"An .xlsx sheet holds at most {MAX_COLUMNS:,} columns, got {column_count:,}. Save as .csv instead."
        )


def write_workbook(
    path: Path, header: Sequence[str], columns: Sequence[pl.Series], decimal_mark: str, progress: ProgressCallback
) -> None:
    """Write one sheet with a frozen, filterable `header`.

    Text cells become numbers, with `decimal_mark`, or dates if that loses nothing. A float column is a probability.
    """
    row_count = len(columns[0])
    check_sheet_size(row_count, len(columns))
    with (
        write_atomically(path) as temporary_path,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spool_directory,
    ):
        workbook = xlsxwriter.Workbook(
            temporary_path, {"constant_memory": True, "tmpdir": spool_directory, "use_zip64": True}
        )
        sheet = workbook.add_worksheet("Predictions")
        header_format = workbook.add_format({"bold": True})
        typed_columns = []
        for index, (name, cells) in enumerate(zip(header, columns, strict=True)):
            numbers, number_format = _convert_to_numbers(cells, decimal_mark)
            texts = _select_text_cells(name, cells, numbers)
            typed_columns.append((numbers, texts))
            cell_format = workbook.add_format({"num_format": number_format}) if number_format else None
            sheet.set_column(index, index, _choose_width(name, cells), cell_format)
            sheet.write_string(0, index, name, header_format)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, row_count, len(columns) - 1)
        for rows in make_slices(row_count, max(BLOCK_CELL_COUNT // len(columns), 1)):
            _write_rows(sheet, typed_columns, rows)
            progress(0.9 * rows.stop / row_count)
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError


def _write_rows(sheet: Any, typed_columns: Sequence[tuple[pl.Series, pl.Series]], rows: slice) -> None:
    columns = [
        [
            number if text is None else text
            for number, text in zip(numbers[rows].to_list(), texts[rows].to_list(), strict=True)
        ]
        for numbers, texts in typed_columns
    ]
    for row_index, row in enumerate(zip(*columns, strict=True), rows.start + 1):
        for column_index, value in enumerate(row):
            if isinstance(value, str):
                sheet.write_string(row_index, column_index, value)
            elif value is not None:
                sheet.write_number(row_index, column_index, value)


def _convert_to_numbers(cells: pl.Series, decimal_mark: str) -> tuple[pl.Series, str]:
    """Return each cell as a sheet's number, null where it stays text, and the column's number format."""
    if cells.dtype != pl.String:
        return cells.fill_nan(None), "0.0000"
    cells = cells.str.strip_chars()
    if dates := _convert_dates(cells):
        return dates
    # A column of codes, such as 02134 or a card number, would lose digits.
    if cells.str.contains(rf"^[-+]?(0\d+|\d{{{MAX_EXACT_DIGITS + 1},}})$|^\+\d{{7,}}$").any():
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True), ""
    number_pattern = rf"[-+]?(\d+|\d*{re.escape(decimal_mark)}\d+)([eE][-+]?\d{{1,2}})?"
    is_percent = cells.str.contains(f"^{number_pattern} ?%$").any()
    numerals = cells.str.extract(f"^({number_pattern}){' ?%' if is_percent else ''}$")
    numbers = numerals.str.replace(decimal_mark, ".", literal=True).cast(pl.Float64, strict=False)
    return (numbers / 100, "0.0#%") if is_percent else (numbers, "")


def _convert_dates(cells: pl.Series) -> tuple[pl.Series, str] | None:
    """Return a sheet's serial number for each date, and their format; None unless `cells` are unambiguous dates."""
    sample = cells.drop_nulls().head(TYPE_SAMPLE_ROWS).to_list()
    if not sample or detect_temporal_style("", sample) != "date":
        return None
    dates = DateCells(cells)
    if len(dates.possible_orders) > 1:
        return None
    years = dates.to_years(next(iter(dates.possible_orders), ""))
    serials = np.round((years - EPOCH_YEAR) * SECONDS_PER_YEAR, 2) / SECONDS_PER_DAY + UNIX_EPOCH_SERIAL
    serials[cells.str.contains(TIME_ZONE_PATTERN).fill_null(False).to_numpy() | (serials < FIRST_EXACT_SERIAL)] = np.nan
    has_times = (serials % 1 > 0).any()
    return pl.Series(serials, nan_to_null=True), "yyyy-mm-dd hh:mm:ss" if has_times else "yyyy-mm-dd"


def _select_text_cells(name: str, cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return the cells that are not `numbers`, with null elsewhere, and refuse one that is too long for a sheet."""
    if cells.dtype != pl.String:
        return pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    if (cells.str.len_chars() > MAX_CELL_CHARACTERS).any():
        raise UserError(
            f"An .xlsx cell holds at most {MAX_CELL_CHARACTERS:,} characters, and {quote_text(name)} has a longer one. "
            "Save as .csv instead."
        )
    return cells.set(numbers.is_not_null(), None)


def _choose_width(name: str, cells: pl.Series) -> int:
    texts = cells.head(TYPE_SAMPLE_ROWS).drop_nulls().to_list() if cells.dtype == pl.String else []
    return min(max(len(name) + 4, MIN_COLUMN_WIDTH, *(len(text) + 1 for text in texts)), MAX_COLUMN_WIDTH)
