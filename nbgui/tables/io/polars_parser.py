"""The fast path: polars parses a chunk of regular rows. A chunk with any irregular row is left to `RowValidator`."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

lazy import polars as pl

from nbgui.tables.io.csv_parser import WHITESPACE_SEPARATOR, Dialect, Row, get_used_length
from nbgui.tables.io.layout import Layout
from nbgui.tables.io.row_parser import MAX_SUMMARY_ROW_COUNT, STATISTIC_WORDS, TOTAL_WORDS

_SUMMARY_PREFIXES = tuple(word.encode() for word in TOTAL_WORDS + STATISTIC_WORDS)


@dataclass(frozen=True)
class NumericColumns:
    """The columns that polars may parse as numbers, by column index."""

    missing_markers: Mapping[int, str] = field(default_factory=dict)  # has a key for each such column
    decimal: str = "."
    integer_indices: Collection[int] = ()  # these must remain integers, because a later 1.234 would be ambiguous

    def get_dtype(self, column_index: int) -> type[pl.DataType]:
        """Return the dtype with which to parse a column."""
        if column_index not in self.missing_markers:
            return pl.String
        return pl.Int64 if column_index in self.integer_indices else pl.Float64


def build_string_frame(rows: Sequence[Row], column_count: int) -> pl.DataFrame:
    """Convert `rows` to a frame of strings, with null for an empty cell."""
    columns = zip(*rows, strict=True) if rows else [()] * column_count
    return pl.DataFrame(
        [pl.Series(str(index), [cell or None for cell in cells], pl.String) for index, cells in enumerate(columns)]
    )


def parse_regular_chunk(
    data: bytes, layout: Layout, numeric_columns: NumericColumns, *, is_final: bool
) -> pl.DataFrame | None:
    """Return a row for each line of `data`, or None if any line is irregular.

    The columns are strings, except that `numeric_columns` are numbers if all their cells allow it.
    """
    dialect = layout.dialect
    if dialect.separator == WHITESPACE_SEPARATOR or layout.column_count == 1:
        return None
    if layout.line_cell_count < get_used_length(layout.header) or (is_final and _may_end_in_summary(data)):
        return None
    has_quotes = bool(dialect.quote) and dialect.quote.encode() in data
    if has_quotes and not _are_quotes_regular(data, dialect):
        return None
    frame = None
    is_ambiguous = numeric_columns.decimal == "," and b"." in data  # 1.234 would pass for a float
    if numeric_columns.missing_markers and not is_ambiguous:
        frame = _read_csv(data, layout, numeric_columns, has_quotes)
    if frame is None:
        frame = _read_csv(data, layout, NumericColumns(), has_quotes)
    if frame is None or _has_short_rows(frame, data, dialect.separator, has_quotes):
        return None
    if _has_blank_rows(frame) or _has_repeated_header(frame, layout):
        return None
    return _resize_frame(frame, layout.column_count)


def _may_end_in_summary(data: bytes) -> bool:
    lines = data.rsplit(b"\n", MAX_SUMMARY_ROW_COUNT + 1)[-MAX_SUMMARY_ROW_COUNT - 1 :]
    return any(line[:200].lstrip(b",;|\t \"'*").lower().startswith(_SUMMARY_PREFIXES) for line in lines)


def _are_quotes_regular(data: bytes, dialect: Dialect) -> bool:
    """Return whether every quote belongs to a quoted cell that starts and ends on one line."""
    quote = dialect.quote
    separator = re.escape(dialect.separator).replace("\\\t", "\t")
    cell = f"(?:{quote}(?:[^{quote}\\n]|{quote}{quote})*{quote}|[^{quote}{separator}\\n]*)"
    return bool(pl.Series([data]).cast(pl.String).str.contains(rf"\A(?:{cell}(?:{separator}|\n))*\z").item())


def _read_csv(data: bytes, layout: Layout, numeric_columns: NumericColumns, has_quotes: bool) -> pl.DataFrame | None:
    null_values = {str(index): marker for index, marker in numeric_columns.missing_markers.items() if marker}
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=layout.dialect.separator,
            quote_char=layout.dialect.quote if has_quotes else None,
            schema={str(index): numeric_columns.get_dtype(index) for index in range(layout.line_cell_count)},
            null_values=null_values or None,
            decimal_comma=numeric_columns.decimal == ",",
        )
    except pl.exceptions.PolarsError:
        return None


def _has_short_rows(frame: pl.DataFrame, data: bytes, separator: str, has_quotes: bool) -> bool:
    """Polars pads a short row or a blank line with nulls, so only the number of separators reveals one."""
    if data.startswith(b"\n") or frame.width == 1:
        return True
    if not frame.to_series(-1).has_nulls():
        return False
    string_columns = [cells for cells in frame.get_columns() if has_quotes and cells.dtype == pl.String]
    quoted_count = sum(int(cells.str.count_matches(separator, literal=True).sum()) for cells in string_columns)
    return data.count(separator.encode()) - quoted_count != frame.height * (frame.width - 1)


def _has_blank_rows(frame: pl.DataFrame) -> bool:
    """Return whether a line has only spaces or dashes after its first cell: an empty row, a remark or a rule."""
    row_indices = pl.int_range(frame.height, eager=True)
    for column_index in range(1, frame.width):
        cells = frame.to_series(column_index)
        if cells.dtype != pl.String and not cells.has_nulls():
            return False
        if len(row_indices) < frame.height:
            cells = cells.gather(row_indices)
        is_blank = cells.str.strip_chars(" \t-=:").fill_null("") == "" if cells.dtype == pl.String else cells.is_null()
        row_indices = row_indices.filter(is_blank)
        if row_indices.is_empty():
            return False
    return True


def _has_repeated_header(frame: pl.DataFrame, layout: Layout) -> bool:
    last_index = get_used_length(layout.header) - 1
    if last_index < 0 or frame.to_series(last_index).dtype != pl.String:
        return False  # a name among floats would have stopped polars
    return bool((frame.to_series(last_index).str.strip_chars() == layout.header[last_index]).any())


def _resize_frame(frame: pl.DataFrame, column_count: int) -> pl.DataFrame | None:
    """Add or remove empty last columns, because lines may end with one separator more or less than the header."""
    if frame.width <= column_count:
        empty_columns = [pl.lit(None, pl.String).alias(str(index)) for index in range(frame.width, column_count)]
        return frame.with_columns(empty_columns) if empty_columns else frame
    if any(cells.null_count() < frame.height for cells in frame.get_columns()[column_count:]):
        return None
    return frame[:, :column_count]
