"""Read one sheet of an Excel or OpenDocument workbook as comma-separated text."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import IO, Any
lazy from xml.etree.ElementTree import Element, iterparse

lazy from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from nbgui.errors import UserError
from nbgui.tables.dataset import format_duration
from nbgui.tables.io import limits
from nbgui.tables.naming import format_names, match_names, normalize_name, quote_text
from nbgui.tables.read_options import ReadOptionRequiredError

ZIP_SIGNATURE = b"PK"
MIN_SIZE_RATIO = 3  # a sheet with this many times the cells of any other is the table
MAX_HEADER_SEARCH_ROW_COUNT = 20
# What a damaged file raises, besides CalamineError. The XML parser raises a SyntaxError.
_PARSE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError, SyntaxError)
_ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and the last cell, as (row, column) from 0


@dataclass(frozen=True)
class Sheet:
    """A worksheet, or another table whose numbers are typed, as comma-separated text."""

    name: str
    text: bytes  # line 1 is the sheet's row 1
    sheet_names: tuple[str, ...] = ()  # of the whole workbook
    notes: tuple[str, ...] = ()
    duration_columns: frozenset[int] = frozenset()  # the indices of the columns that are formatted as durations


def read_sheet(file: IO[bytes], requested_name: str | None, expected_names: Collection[str] = ()) -> Sheet:
    """Read the sheet with the name or number `requested_name`, or else the one that most likely holds the table."""
    try:
        if file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE:
            _check_uncompressed_size(file)
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        if requested_name is None:
            sheet = _choose_sheet(workbook, expected_names)
        else:
            sheet = _load_sheet(workbook, _resolve_sheet_name(workbook.sheet_names, requested_name))
        merged_ranges = _find_merged_ranges(sheet, file)
    except UserError:
        raise
    except (CalamineError, *_PARSE_ERRORS):
        raise UserError("The file is damaged, has a password, or is not a workbook. Unpack a .zip first.") from None
    notes = [f"Read the sheet {quote_text(sheet.name)}, and no other."] if len(workbook.sheet_names) > 1 else []
    if any(bottom > top for (top, _), (bottom, _) in merged_ranges):
        notes.append("Gave the value of a merged cell to each of its rows.")
    rows = _read_rows(sheet, merged_ranges)
    duration_columns = frozenset(
        index
        for row in rows[:: len(rows) // 100 + 1]
        for index, value in enumerate(row)
        if isinstance(value, timedelta)
    )
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return Sheet(sheet.name, text.getvalue().encode(), tuple(workbook.sheet_names), tuple(notes), duration_columns)


def _check_uncompressed_size(file: IO[bytes]) -> None:
    """Check the archive's size and each sheet's declared dimensions before calamine allocates them."""
    with zipfile.ZipFile(file) as archive:
        limits.check_byte_count(sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as entry:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', entry.read(4096))
            if corner:
                letters = reversed(corner[1].decode())
                column_count = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters))
                limits.check_sheet_size(column_count * int(corner[2]))


def _resolve_sheet_name(names: list[str], requested_name: str) -> str:
    if matches := match_names([requested_name], names):
        return matches[requested_name]
    if requested_name.isdecimal() and 1 <= int(requested_name) <= len(names):
        return names[int(requested_name) - 1]
    message = f"There is no sheet {quote_text(requested_name)}. The workbook has {format_names(names)}."
    raise ReadOptionRequiredError(message, "sheet", names)


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    limits.check_sheet_size(sheet.height * sheet.width)
    return sheet


def _choose_sheet(workbook: CalamineWorkbook, expected_names: Collection[str]) -> CalamineSheet:
    """Return the visible sheet that has the `expected_names`, or else the one that is by far the largest."""
    worksheets = [metadata for metadata in workbook.sheets_metadata if metadata.typ == SheetTypeEnum.WorkSheet]
    visible_names = [metadata.name for metadata in worksheets if metadata.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for name in visible_names if (sheet := _load_sheet(workbook, name)).height]
    if not sheets:
        if hidden_names := [metadata.name for metadata in worksheets if metadata.name not in visible_names]:
            message = f"The visible sheets are empty. Hidden ones: {format_names(hidden_names)}."
            raise ReadOptionRequiredError(message, "sheet", hidden_names)
        raise UserError("The workbook is empty.")
    max_size = max(sheet.height * sheet.width for sheet in sheets)
    candidates = [sheet for sheet in sheets if _has_names(sheet, expected_names)]
    candidates = candidates or [sheet for sheet in sheets if sheet.height * sheet.width * MIN_SIZE_RATIO > max_size]
    if len(candidates) > 1:
        names = [sheet.name for sheet in candidates]
        raise ReadOptionRequiredError(f"The table could be on any of the sheets {format_names(names)}.", "sheet", names)
    return candidates[0]


def _has_names(sheet: CalamineSheet, names: Collection[str]) -> bool:
    normalized_names = set(map(normalize_name, names))
    rows = islice(sheet.iter_rows(), MAX_HEADER_SEARCH_ROW_COUNT) if names else ()
    return any(normalized_names <= {normalize_name(str(cell)) for cell in row} for row in rows)


def _find_merged_ranges(sheet: CalamineSheet, file: IO[bytes]) -> Sequence[CellRange]:
    try:
        return sheet.merged_cell_ranges or ()
    except MergedCellsNotSupported:
        return _parse_ods_merged_ranges(file, sheet.name)


def _parse_ods_merged_ranges(file: IO[bytes], sheet_name: str) -> list[CellRange]:
    """Return the first column of each OpenDocument cell that spans several rows, which calamine does not report."""
    with zipfile.ZipFile(file) as archive:
        content = archive.read("content.xml")
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return []
    ranges: list[CellRange] = []
    row_index = column_index = 0
    for _, element in iterparse(io.BytesIO(content)):
        tag = element.tag.removeprefix(_ODS_NAMESPACE)
        if tag in ("table-cell", "covered-table-cell"):
            if (span := _get_ods_count(element, "number-rows-spanned")) > 1:
                ranges.append(((row_index, column_index), (row_index + span - 1, column_index)))
            column_index += _get_ods_count(element, "number-columns-repeated")
        elif tag == "table-row":
            row_index += _get_ods_count(element, "number-rows-repeated")
            column_index = 0
            element.clear()
        elif tag == "table":
            if element.get(_ODS_NAMESPACE + "name") == sheet_name:
                return ranges
            ranges = []
            row_index = 0
    return []


def _get_ods_count(element: Element, attribute: str) -> int:
    return int(element.get(_ODS_NAMESPACE + attribute, 1))


def _read_rows(sheet: CalamineSheet, merged_ranges: Sequence[CellRange]) -> list[list[Any]]:
    """Return the rows from the sheet's first row and its first used column, with merged cells filled downwards."""
    if sheet.start is None:
        return []
    top, left = sheet.start
    rows: list[list[Any]] = [*[[]] * top, *sheet.to_python(preserve_errors=True)]
    for (first_row, column_index), (last_row, _) in merged_ranges:
        if top <= first_row < len(rows) and 0 <= column_index - left < sheet.width:
            for row in rows[first_row + 1 : last_row + 1]:
                row[column_index - left] = rows[first_row][column_index - left]
    return rows


def _format_cell(value: object) -> str:
    """Format a value as the spreadsheet holds it. A long identifier keeps its digits, and never becomes 4e+18."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        is_integer = value.is_integer() and abs(value) < 1e30
        return f"{Decimal(repr(value)):f}".removesuffix(".0") if is_integer else repr(value)
    if isinstance(value, timedelta):
        return format_duration(value.total_seconds())
    return str(getattr(value, "value", value))  # an error such as #DIV/0! has a `value`
